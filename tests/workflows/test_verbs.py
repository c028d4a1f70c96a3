import json
import os
import pty
import select
import signal

import pyte
import pytest

from support.agentlang import CASES, same_json

PROGRAM = """
task work(text: String) -> String {}
task approve(question: String) -> Obj{approved: Bool, feedback: String} {}
pipeline main(text: String) -> String { let done = work(text); return done; }
pipeline gate() -> Obj{} { let a = work("slow"); let answer = approve("Ship?"); return answer; }
test "good" { let a = work("a"); assert a == "a"; }
test "bad" { assert false, "why"; }
"""
PLUGIN = """
import os, time
def work(args, agent):
    print("chatter")
    if args["text"] == "fail":
        raise ValueError("no luck with " + os.environ["MY_API_KEY"] + "\\x1b[2J")
    while args["text"] == "slow" and not os.path.exists("go"):
        time.sleep(0.01)
    return args["text"]
def register(registry):
    registry.register_task("work", work)
"""


@pytest.fixture
def job(user):
    user.write("job.agent", PROGRAM)
    user.write("tasks.py", PLUGIN)
    return "run", "job.agent", "--plugin", "tasks.py"


@pytest.mark.slow
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_conformance_through_the_command_line(user, folder):
    case, file = json.loads((folder / "case.json").read_text()), str(folder / "program.agent")
    expect, plugin = case["expect"], folder / "plugin.py"
    arguments = {
        "check": ["check", file],
        "test": ["run", file, "--test"],
        "run": ["run", file, str(case["pipeline"]), "--input", json.dumps(case["input"])],
    }[case["mode"]]
    done = user.run(*arguments, *(["--plugin", str(plugin)] if plugin.exists() else []))
    if not expect["ok"]:
        assert (done.returncode, done.stdout) == (1, "")
        start = f"{file}:{expect['line'] or ''}" if case["mode"] == "check" else "Execution error: "
        assert done.stderr.startswith(start)
    elif case["mode"] == "test":
        verdicts = [line.startswith("  PASS") for line in done.stdout.splitlines()[:-2]]
        assert verdicts == [test["passed"] for test in expect["result"]]
    else:
        assert done.returncode == 0
        assert case["mode"] == "check" or same_json(
            json.loads(done.stdout)["result"], expect["result"]
        )


NOISY = """
import os
print("loading")
os.system("echo child of loading")
def work(args, agent):
    os.system("echo child of work")
    os.chdir("..")
    return args["text"]
def register(registry):
    registry.register_task("work", work)
"""


@pytest.mark.parametrize(
    ("arguments", "stdout"),
    [
        (["main", "--input", '{"text": "a"}'], '{\n  "result": "a"\n}\n'),
        (
            ["--test"],
            "  PASS: good\n  FAIL: bad — Assertion failed: why\n\n1 passed, 1 failed, 2 total\n",
        ),
    ],
)
def test_a_plugin_that_prints_and_changes_folder_spoils_no_output(user, job, arguments, stdout):
    user.write("tasks.py", NOISY)
    done = user.run(*job, *arguments, "--output-trace", "t.json")
    assert done.stdout == stdout
    assert sorted(done.stderr.splitlines()) == ["child of loading", "child of work", "loading"]
    assert json.loads((user.project / "t.json").read_text())["trace"][-1]["type"] == "task_end"


def test_the_repl_loads_a_path_as_a_shell_would_spell_it(user):
    user.write("~/my jobs/job.agent", PROGRAM)
    user.write("tasks.py", NOISY)
    done = user.run("repl", "--plugin", "tasks.py", input='load "~/my jobs/job.agent"\n')
    assert done.stdout.startswith("> Loaded")


def test_a_trace_never_replaces_the_program(user, job):
    done = user.run(*job, "--test", "--output-trace", "./job.agent")
    assert (done.returncode, (user.project / "job.agent").read_text()) == (2, PROGRAM)


def test_stdout_is_only_the_result(user, job):
    done = user.run(*job, "--input", '{"text": "é"}', "main")
    assert (done.returncode, done.stderr) == (0, "chatter\n")
    assert done.stdout == '{\n  "result": "\\u00e9"\n}\n'


def test_a_failed_run_leaves_a_trace_with_no_key_in_it(user, job):
    user.env |= {"MY_API_KEY": "sk-0123456789", "AGENTLANG_TRACE_LIVE": "On"}
    for name in ("t.json", "t.HTML"):
        done = user.run(*job, "main", "--input", '{"text": "fail"}', "--output-trace", name)
        assert (done.returncode, done.stdout) == (1, "")
        assert done.stderr.endswith(
            "Execution error: Task 'work' failed after 1 attempts. "
            "Last error: ValueError: no luck with [redacted]\\x1b[2J\n"
        )
        assert done.stderr.startswith("[trace] ")
        assert "no luck with [redacted]" in (user.project / name).read_text()
    assert json.loads((user.project / "t.json").read_text())["trace"][-1]["type"] == "task_error"
    assert (user.project / "t.HTML").read_text().startswith("<!doctype html>")


def test_a_key_that_only_the_settings_name_is_blanked_on_stderr(user, job):
    user.env |= {"WORK_LLM": "sesame-0123456789", "AGENTLANG_TRACE_LIVE": "1"}
    user.write("~/.agents/elelem.toml", '[providers.work]\nkey_env = "WORK_LLM"')
    done = user.run(*job, "main", "--input", '{"text": "sesame-0123456789"}')
    assert "[redacted]" in done.stderr and "sesame" not in done.stderr


@pytest.mark.parametrize("name", ["t.json", "t.html"])
@pytest.mark.parametrize("key", ["sesame-" + "0123456789" * 10, "sesame&<pässword>"])
def test_a_trace_blanks_a_key_that_it_would_cut_or_escape(user, job, name, key):
    user.env["MY_API_KEY"] = key
    done = user.run(*job, "main", "--input", json.dumps({"text": key}), "--output-trace", name)
    assert done.returncode == 0, done.stderr
    written = (user.project / name).read_text()
    assert "[redacted]" in written and "sesame" not in written


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["main", "--input", "[]"], 2, "Invalid --input: it must be a JSON object"),
        (["main", "--input", '{"text": NaN}'], 2, "Invalid --input: NaN"),
        (["main", "--workers", "0"], 2, "at least 1"),
        ([], 2, "name the pipeline"),
        (["mian"], 1, "Execution error: job.agent has no pipeline or workflow 'mian'; did you"),
        (["main", "--adapter", "live"], 1, "Execution error: --adapter live needs OPENAI_API_KEY"),
        (["main", "--plugin", "absent.py"], 1, "Execution error: there is no plugin file"),
        (["gate", "--output-trace", "no/t.json"], 1, "cannot write the trace"),
    ],
)
def test_bad_command_lines(user, job, arguments, status, message):
    done = user.run(*job, *arguments)
    assert (done.returncode, done.stdout) == (status, "") and message in done.stderr


def test_run_refuses_as_check_does_before_loading_any_plugin(user):
    user.write("bad.agent", "pipeline main() -> Bool {\n  assert 1;\n  return nope;\n}")
    user.write("mark.py", "open('loaded', 'w')\ndef register(registry): pass")
    checked = user.run("check", "bad.agent")
    ran = user.run("run", "bad.agent", "main", "--plugin", "mark.py")
    assert checked.returncode == ran.returncode == 1
    assert checked.stderr.startswith("bad.agent:2:10: ") and "\nbad.agent:3:10: " in checked.stderr
    assert ran.stderr == f"Execution error: bad.agent has 2 errors\n{checked.stderr}"
    assert not (user.project / "loaded").exists()


def test_tests(user, job):
    done = user.run(*job, "--test")
    assert done.returncode == 1
    assert done.stdout == (
        "  PASS: good\n  FAIL: bad — Assertion failed: why\n\n1 passed, 1 failed, 2 total\n"
    )


def test_an_abandoned_handler_does_not_delay_exit_and_big_numbers_print(user, job):
    big = f"""pipeline big() -> Number {{
        let a = work("slow") timeout 0.1 on_fail use ""; return {"9" * 4000} + 1; }}"""
    user.write("job.agent", PROGRAM + big)
    assert user.run(*job, "big").stdout.split()[2] == "1" + "0" * 4000


def test_ctrl_c_ends_a_run_and_keeps_its_trace(user, job):
    with user.start(*job, "gate", "--output-trace", "t.json") as process:
        assert process.stderr.readline() == "chatter\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert json.loads((user.project / "t.json").read_text())["trace"][-1]["task"] == "work"


def test_the_repl(user, job):
    user.write("bad.agent", "@")
    lines = ["list", "LOAD job.agent", "load bad.agent", 'Run main {"text": "a   b"}', "run main {"]
    lines += ["list", "what", "clear", "run main", "quit", "help"]
    done = user.run("repl", "--plugin", "tasks.py", input="\n".join(lines))
    assert done.returncode == 0 and done.stdout.count("> ") == len(lines) - 1
    assert '{\n  "result": "a   b"\n}' in done.stdout and "pipelines: main, gate" in done.stdout
    assert done.stderr.count("No program is loaded") == 2
    for message in ("bad.agent:1:1", "Invalid input", "The commands are"):
        assert message in done.stderr


def test_a_terminal_shows_progress_and_asks_for_approval(user, job):
    ours, theirs = pty.openpty()

    screen = pyte.Screen(80, 24)
    stream = pyte.ByteStream(screen)

    def read_until(text):
        while not any(text in line for line in screen.display):
            assert select.select([ours], [], [], 60)[0], screen.display
            stream.feed(os.read(ours, 4096))

    with user.start(*job, "gate", stdin=theirs, stderr=theirs, env={"TERM": "xterm"}) as process:
        try:
            read_until("1 running")
            user.write("go", "")
            read_until("Approve? (y, n, or what to change) ")
            os.write(ours, b"not on a Friday\n")
            read_until("2 tasks done")
            result = json.load(process.stdout)["result"]
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert result == {"approved": False, "feedback": "not on a Friday"}
    assert [line[:8] for line in screen.display[:3]] == ["chatter ", "Ship?   ", "Approve?"]


def test_yes_does_not_stand_in_for_a_person(user, job):
    user.write("go", "")
    done = user.run(*job, "gate", "--yes", input="y\n")
    assert done.returncode == 1 and "no terminal to ask on" in done.stderr
