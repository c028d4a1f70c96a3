"""Results from the real jest, vitest and mocha."""

import json
import re

import pytest

from support.node_projects import NodeProject, find, installed, outcomes
from support.shells import LINUX_BACKENDS, site_fixture

__all__ = ["installed"]
pytestmark = pytest.mark.slow
site = site_fixture(LINUX_BACKENDS[:1])
COMMANDS = {
    "jest": "node_modules/.bin/jest",
    "vitest": "node_modules/.bin/vitest run --globals",
    "mocha": "node_modules/.bin/mocha '*.test.js'",
}
every_runner = pytest.mark.parametrize("runner", COMMANDS)


@pytest.fixture
def project(installed, site, monkeypatch, runner):
    return NodeProject(site, monkeypatch, installed[runner])


@every_runner
def test_every_kind_of_outcome(project, runner):
    project.write(
        "a.test.js",
        """const count = require("./count.cjs"), { ok } = require("assert");
        describe("sums", () => {
          it("adds", () => {});
          it("adds", () => { throw new Error("no luck"); });
          it.skip("later", () => {});
        });
        describe("set up", () => {
          (globalThis.beforeAll ?? before)(() => { throw new Error("no server"); });
          it("needs it", () => {});
        });
        describe("reruns", () => {
          let isSpoilt = false;
          it("spoils", () => { isSpoilt = true; });
          it("spoilt", () => ok(!isSpoilt));
          it("fails (once)", () => ok(count("once") > 1));
          it("wavers", () => ok(count("wavers") % 2));
          it("steady", () => { count("steady"); ok(!/preload/.test(process.env.NODE_OPTIONS)); });
        });""",
    )
    check = project.check(COMMANDS[runner], repeat={"a.test.js > reruns > wavers"})
    assert outcomes(check) == {
        "a.test.js > sums > adds": "passed",
        "a.test.js > sums > adds #2": "failed",
        "a.test.js > sums > later": "skipped",
        "a.test.js > set up > needs it": "failed",
        "a.test.js > reruns > spoils": "passed",
        "a.test.js > reruns > spoilt": "failed",
        "a.test.js > reruns > steady": "passed",
        "a.test.js > reruns > fails (once)": "flaky",
        "a.test.js > reruns > wavers": "flaky",
    }, check.output
    failed = find(check, "a.test.js > sums > adds #2")
    assert (failed.file, failed.names) == ("a.test.js", ("sums", "adds"))
    assert failed.line == (None if runner == "mocha" else 4)
    assert failed.message.endswith("no luck")
    assert check.results.runners == (runner,) and not check.results.unfinished
    assert not check.passed and project.count("steady") == 1


@pytest.mark.parametrize(("runner", "mark"), [("jest", "failing"), ("vitest", "fails")])
def test_marks_and_retries_in_a_private_copy(project, runner, mark):
    project.write(
        "a.test.js",
        f"""if (typeof jest !== "undefined") jest.retryTimes(1);
        it.todo("some day");
        it.{mark}("known", () => {{ throw new Error(); }});
        it.each([1, 2])("case %i", () => {{}});
        let tries = 0;
        it("second time", () => {{ expect(++tries).toBe(2); }});""",
    )
    project.write("b.test.js", 'it.only("kept", () => {}); it("left", () => {});')
    project.write("c.test.js", 'require("./missing.js");')
    check = project.check_in_copy(COMMANDS[runner] + (" --retry=1" if runner == "vitest" else ""))
    assert outcomes(check) == {
        "a.test.js > some day": "skipped",
        "a.test.js > known": "expected_failure",
        "a.test.js > case 1": "passed",
        "a.test.js > case 2": "passed",
        "a.test.js > second time": "flaky",
        "b.test.js > kept": "passed",
        "b.test.js > left": "skipped",
    }, check.output
    [error] = check.results.load_errors
    assert error.path == "c.test.js" and "missing.js" in error.message
    assert not check.results.unfinished


@pytest.mark.parametrize("runner", ["mocha"])
def test_mocha_retries_only_and_unrun_lines(project, runner):
    project.write("lib.js", "exports.f = (n) => {\n  if (n)\n    return 1;\n};")
    project.write(
        "a.test.js",
        """let tries = 0;
        it.only("second time", function () {
          this.retries(1);
          require("./lib.js").f(0);
          require("assert").equal(++tries, 2);
        });
        it("left", () => {});""",
    )
    check = project.check(COMMANDS[runner], lines={"lib.js": (2, 3)})
    assert outcomes(check) == {"a.test.js > second time": "flaky", "a.test.js > left": "skipped"}
    assert check.results.unrun == {"lib.js": (3,)}
    project.write("b.test.js", "it(")
    assert [error.path for error in project.check(COMMANDS[runner]).results.load_errors] == [""]


@every_runner
def test_a_thorough_run_does_not_bail(project, runner):
    for name in "ab":
        project.write(
            f"{name}.test.js", 'it("x", () => { throw new Error(); }); it("y", () => {});'
        )
    bail = {"jest": "--bail -i", "vitest": "--bail=1", "mocha": "--bail"}[runner]
    check = project.check(f"{COMMANDS[runner]} {bail}", thorough=True)
    assert sorted(outcomes(check).values()) == ["failed", "failed", "passed", "passed"]


@every_runner
def test_leaving_early_is_unfinished(project, runner):
    leave = 'process.kill(process.pid, "SIGKILL")' if runner == "vitest" else "process.exit(0)"
    project.write("a.test.js", f'it("leaves", () => {{ {leave}; }});')
    check = project.check(COMMANDS[runner])
    assert check.results.unfinished == (runner,) and not check.results.tests, check.output


@pytest.mark.parametrize("runner", ["jest", "vitest"])
def test_configured_reporters_run_once_and_reruns_write_nothing(project, runner):
    project.write(
        "reporter.cjs",
        """const count = require("./count.cjs");
        module.exports = class { onRunStart() { count("runs"); } onInit() { count("runs"); } };""",
    )
    reporters = {"reporters": ["default", "./reporter.cjs"]}
    project.write("jest.config.json", json.dumps(reporters))
    project.write("vitest.config.mjs", f"export default {json.dumps({'test': reporters})}")
    project.write(
        "a.test.js",
        """it("fails at first", () => {
          if (require("./count.cjs")("tries") <= 2) throw new Error("no");
          expect(1).toMatchSnapshot();
        });""",
    )
    plain = project.site.run(COMMANDS[runner])
    watched = project.check(COMMANDS[runner]).run
    noise = r"[\d.]+ ?m?s|[\d:]+\d\n|, estimated.*| \([\d.]+ s\)| \(\d+ ms\)"
    assert re.sub(noise, "", watched.output).split() == re.sub(noise, "", plain.output).split()
    assert project.count("runs") == 2 and project.count("tries") > 2
    assert not (project.root / "__snapshots__").exists()


@pytest.mark.parametrize("runner", ["jest"])
def test_jest_with_modules_behind_npm(project, runner):
    script = "NODE_OPTIONS=--experimental-vm-modules jest -t kept"
    project.write("package.json", json.dumps({"type": "module", "scripts": {"test": script}}))
    project.write("a.test.js", 'import "node:fs"; it("kept", () => {}); it("left", () => {});')
    check = project.check("npm test")
    assert check.passed, check.output
    assert outcomes(check) == {"a.test.js > kept": "passed", "a.test.js > left": "skipped"}


@pytest.mark.parametrize("site", LINUX_BACKENDS, indirect=True)
@pytest.mark.parametrize("runner", ["vitest"])
def test_typescript_in_a_workspace_gives_the_same_in_a_copy(project, runner):
    project.write("lib/package.json", '{"name": "lib", "main": "index.js"}')
    project.write("lib/index.js", "exports.one = 1;")
    (project.root / "node_modules/lib").symlink_to("../lib")
    project.write("app/vitest.config.mts", 'import "vitest/config"; export default {};')
    project.write(
        "app/a.test.ts",
        """import { it, expect } from "vitest";
        import { one } from "lib";
        it("typed", () => { expect(one as number).toBe(1); });""",
    )
    command = "cd app && ../node_modules/.bin/vitest run"
    here, there = project.check(command), project.check_in_copy(command)
    assert here.passed and there.passed, here.output + there.output
    assert outcomes(here) == {"app/a.test.ts > typed": "passed"}
    assert here.results == there.results


@pytest.mark.parametrize("runner", ["vitest"])
def test_web_tests_in_a_copy_can_load_an_installed_setup_file(project, runner):
    project.write("node_modules/matchers/package.json", '{"type": "module", "main": "vitest.js"}')
    project.write("node_modules/matchers/vitest.js", "globalThis.isSetUp = true;")
    project.write(
        "web.mjs",
        'export default { name: "web", transformMode: "web", setup: () => ({ teardown() {} }) };',
    )
    config = {"test": {"environment": "./web.mjs", "setupFiles": ["matchers"]}}
    project.write("vitest.config.mjs", f"export default {json.dumps(config)}")
    project.write("a.test.js", 'it("is set up", () => { expect(isSetUp).toBe(true); });')
    check = project.check_in_copy(COMMANDS[runner])
    assert outcomes(check) == {"a.test.js > is set up": "passed"}, check.output
