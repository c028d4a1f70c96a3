"""Results from Node's own test runner, and what the preload does to other Node programs."""

import json
import re

import pytest

from elelem.proof.results import RunResults
from support.node_projects import NodeProject, find, outcomes
from support.shells import LINUX_BACKENDS, site_fixture

pytestmark = pytest.mark.slow
site = site_fixture(LINUX_BACKENDS[:1])
HEAD = 'const { test, describe, it, before, after } = require("node:test");\n'
ONE_TEST = HEAD + 'test("one", () => {});'


@pytest.fixture
def project(site, monkeypatch):
    return NodeProject(site, monkeypatch)


def test_every_kind_of_outcome(project):
    project.write(
        "a.test.mjs",
        """import { test, describe, it, before } from "node:test";
        describe("sums", () => {
          it("adds", () => {});
          it("adds", () => { throw new Error(`no luck in ${process.cwd()}/a.js`); });
          it.skip("later", () => {});
        });
        test.todo("some day");
        test("known", { todo: true }, () => { throw new Error(); });
        test("outer", async (t) => { await t.test("inner", () => {}); });
        test("gives up", (t) => t.skip("no database"));
        test("half \\ud83d \\\\ud83d", () => {});
        describe("set up", () => {
          before(() => { throw new Error("no server"); });
          it("needs it", () => {});
        });""",
    )
    check = project.check("node --test")
    assert outcomes(check) == {
        "a.test.mjs > sums > adds": "passed",
        "a.test.mjs > sums > adds #2": "failed",
        "a.test.mjs > sums > later": "skipped",
        "a.test.mjs > some day": "skipped",
        "a.test.mjs > known": "expected_failure",
        "a.test.mjs > outer": "passed",
        "a.test.mjs > outer > inner": "passed",
        "a.test.mjs > gives up": "skipped",
        "a.test.mjs > half \ufffd \\ud83d": "passed",
        "a.test.mjs > set up > needs it": "failed",
    }
    failed = find(check, "a.test.mjs > sums > adds #2")
    assert (failed.file, failed.names, failed.line) == ("a.test.mjs", ("sums", "adds"), 4)
    assert failed.message == "no luck in a.js"
    assert find(check, "a.test.mjs > outer > inner").case == "inner"
    assert find(check, "a.test.mjs > set up > needs it").message == "no server"
    assert check.results.runners == ("node --test",)
    assert not check.passed and not check.results.unfinished and not check.results.load_errors


@pytest.mark.parametrize("option", ["--test-only", "--test-name-pattern=kept"])
def test_tests_that_a_filter_leaves_out_are_skipped(project, option):
    project.write("a.test.js", HEAD + 'test.only("kept", () => {}); test("left", () => {});')
    check = project.check(f"node --test {option}")
    assert outcomes(check) == {"a.test.js > kept": "passed", "a.test.js > left": "skipped"}


@pytest.mark.parametrize(
    "command",
    [
        "node sub/a.test.js",
        "cd sub && node --test",
        "npm test --workspaces",
        "npm run options",
        "make",
        "NODE_OPTIONS=--no-warnings node --test",
        "sh options.sh",
        "node run.js",
    ],
)
def test_what_stands_before_the_runner_makes_no_difference(project, command):
    options = "NODE_OPTIONS=--no-warnings node --test"
    project.write(
        "package.json", json.dumps({"workspaces": ["sub"], "scripts": {"options": options}})
    )
    project.write("sub/package.json", '{"name": "sub", "scripts": {"test": "node --test"}}')
    project.write("sub/a.test.js", ONE_TEST)
    project.write("options.sh", options)
    project.write("run.js", 'require("node:test").run({ files: ["sub/a.test.js"] }).resume();')
    if command == "make":
        project.write("Makefile", f"test:\n\t{options}\n")
    check = project.check(command)
    assert check.passed, check.output
    assert outcomes(check) == {"sub/a.test.js > one": "passed"}
    assert not check.results.unfinished


@pytest.mark.parametrize(
    "command", ["node --test", "node --test --test-reporter=spec", "node a.test.js"]
)
def test_the_output_is_what_it_would_have_been(project, command):
    project.write("a.test.js", ONE_TEST + 'test("two", () => { throw new Error("no"); });')
    plain = project.site.run(command)
    watched = project.check(command, lines={"a.test.js": (1,)}).run
    assert re.sub(r"[\d.]+", "", watched.output) == re.sub(r"[\d.]+", "", plain.output)
    assert watched.status == plain.status == 1


@pytest.mark.parametrize(
    "test",
    [
        HEAD + 'require("./lib.js"); test("one", () => {});',
        HEAD + 'test("one", () => require("./lib.js"));',
        'require("./lib.js");' + ONE_TEST,
        'require("./lib.js"); require("assert").ok(false);',
    ],
)
def test_leaving_early_is_no_pass(project, test):
    project.write("lib.js", "process.exit(0);")
    project.write("a.test.js", test)
    check = project.check("node --test")
    assert check.passed
    assert check.results == RunResults(runners=("node --test",), unfinished=("node --test",))


def test_leaving_from_the_last_hook_is_an_end(project):
    project.write("a.test.js", ONE_TEST + "after(() => process.exit(0));")
    check = project.check("node --test")
    assert outcomes(check) == {"a.test.js > one": "passed"} and not check.results.unfinished


def test_a_script_of_bare_assertions_is_one_test(project):
    project.write("good.test.js", 'require("assert").ok(true); process.exit(0);')
    project.write("bad.test.js", 'require("assert").ok(false);')
    project.write("late.test.js", 'process.on("exit", () => process.exit(1));')
    project.write("test/helper.js", HEAD)
    check = project.check("node --test")
    assert outcomes(check) == {
        "good.test.js": "passed",
        "bad.test.js": "failed",
        "late.test.js": "failed",
    }
    assert not check.results.unfinished


def test_files_that_do_not_load(project):
    project.write("a.test.mjs", 'import test from "node:test"; import "./missing.js";')
    project.write("b.test.js", HEAD + "test(")
    project.write("c.test.js", ONE_TEST + 'throw new Error("half way");')
    project.write("d.test.js", HEAD + 'describe("d", () => { throw new Error("in a suite"); });')
    results = project.check("node --test").results
    messages = {error.path: error.message for error in results.load_errors}
    assert sorted(messages) == ["a.test.mjs", "b.test.js", "c.test.js", "d.test.js"]
    assert "missing.js" in messages["a.test.mjs"] and messages["c.test.js"] == "half way"
    assert not results.unfinished


def test_a_runner_that_a_test_starts_does_not_report(project):
    project.write("inner.js", ONE_TEST)
    project.write(
        "a.test.js",
        HEAD
        + """test("starts one", () => {
          require("assert").equal(process.env.NODE_OPTIONS, undefined);
          const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
          require("child_process").execSync("node --test inner.js", { env });
        });""",
    )
    assert outcomes(project.check("node --test")) == {"a.test.js > starts one": "passed"}


def test_other_programs_are_left_alone(project):
    project.write("main.mjs", "console.log(process.argv[2]); process.exitCode = 3;")
    check = project.check("node -p 6*7 && echo 'console.log(1)' | node && node main.mjs hello")
    assert (check.run.output, check.run.status) == ("42\n1\nhello\n", 3)
    assert check.results == RunResults()


@pytest.mark.parametrize("command", ["node --test", "node a.test.js"])
def test_flaky_tests(project, command):
    project.write(
        "a.test.js",
        HEAD
        + """const count = require("./count.cjs"), { ok } = require("assert");
        let ready = false;
        test("steady", () => { ready = true; });
        describe("suite", () => it("fails (once)", () => ok(count("once") > 1)));
        test("broken", () => ok(false));
        test("wavers", () => ok(count("wavers") % 2));
        test("needs the first", () => ok(ready));
        test("spoilt by the first", () => ok(!ready));""",
    )
    check = project.check(command, repeat={"a.test.js > wavers", "a.test.js > needs the first"})
    assert outcomes(check) == {
        "a.test.js > steady": "passed",
        "a.test.js > suite > fails (once)": "flaky",
        "a.test.js > broken": "failed",
        "a.test.js > wavers": "flaky",
        "a.test.js > needs the first": "passed",
        "a.test.js > spoilt by the first": "failed",
    }
    assert not check.passed


def test_only_the_test_that_failed_is_run_again(project):
    body = """const count = require("./count.cjs");
        test("steady", () => { count("steady"); });
        test("broken", () => { count("broken"); throw new Error(); });"""
    project.write("a.test.js", HEAD + body)
    project.check("node --test")
    assert (project.count("steady"), project.count("broken")) == (1, 4)


LIBRARY = """// 😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀
exports.sign = (n) => {
  if (n < 0) {
    /* not
       code */
    return -1;
  }
  if (n === 0) {
    return 0;
  }
  return 1;
};
"""
WATCHED = {"lib.js": tuple(range(1, 13)), "unloaded.js": (1,)}


@pytest.mark.parametrize("command", ["node --test", "node --test a.test.js", "node a.test.js"])
def test_lines_that_no_test_ran(project, command):
    project.write("lib.js", LIBRARY)
    project.write("unloaded.js", "run();")
    project.write(
        "a.test.js",
        HEAD
        + """const { sign } = require("./lib.js");
        test("here", () => { sign(1); });
        test("in a child", () => {
          require("child_process").execSync(`node -e 'require("./lib.js").sign(0)'`);
        });""",
    )
    assert project.check(command, lines=WATCHED).results.unrun == {"lib.js": (6,)}


@pytest.mark.parametrize(
    "unseen",
    [
        'const child = require("child_process").spawn("sleep", ["9"]); child.kill();',
        'new (require("worker_threads").Worker)("./lib.js");',
        'require("vm").runInThisContext("1", require.resolve("./lib.js"));',
    ],
)
def test_no_line_is_called_unrun_if_code_may_have_run_unseen(project, unseen):
    project.write("lib.js", LIBRARY)
    project.write("a.test.js", ONE_TEST + 'require("./lib.js");' + unseen)
    check = project.check("node --test", lines=WATCHED)
    assert check.passed and check.results.unrun == {}


@pytest.mark.parametrize("through_npm", [False, True])
def test_a_check_under_the_permission_model_still_passes(project, through_npm):
    is_stable = "  --permission " in project.site.out("node --help")
    option = "--permission" if is_stable else "--experimental-permission"
    command = f"node {option} --allow-fs-read={project.root} main.js"
    project.write("main.js", "")
    project.write("package.json", json.dumps({"scripts": {"test": command}}))
    check = project.check("npm test" if through_npm else command)
    assert check.passed, check.output
