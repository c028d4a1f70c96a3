"""The built-in tasks `shell` and `code`."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from support.agent import wait_until
from support.stand_ins import HANG, StandIn, claude_ends, commit_all

PROGRAM = """
type Change = Obj{ok: Bool, summary: String, files: List[String]};
task shell(command: String) -> Obj{ok: Bool, output: String} {}
task code(goal: String, check: String) -> Change {}
agent scribe { tools: [] }
agent claude_code { tools: [] }
pipeline sh(commands: List[String]) -> List[Obj{}] {
  let results = parallel map command in commands max_concurrency 1 shell(command);
  return results;
}
pipeline hang() -> Obj{} { let r = shell("sleep 600") timeout 1; return r; }
pipeline one(check: String) -> Change { let r = code("add a greeting", check); return r; }
pipeline external() -> Change {
  parallel { let r = code("add a greeting", "git show HEAD") by claude_code; } join;
  return r;
}
pipeline each(goal: String) -> String {
  try { let r = code(goal, "echo $$ $PWD > check.log; test ! -e bad") by scribe; }
  catch why { return why; }
  if r.ok { return "merged"; }
  return r.summary;
}
pipeline many(goals: List[String]) -> List[String] {
  let results = parallel map goal in goals each(goal);
  return results;
}
"""
# A delegate that writes one line of a file, once every branch has started.
SCRIBE = """
import asyncio
from elelem.delegates import Agent, Report

class Scribe(Agent):
    name, folders = "scribe", set()
    async def work(self, job):
        self.folders.add(job.folder)
        while len(self.folders) < 3:
            await asyncio.sleep(0.01)
        name, line, text = next(l for l in job.prompt.splitlines() if l[:4] == "set ").split()[1:]
        file = job.folder / name
        lines = file.read_text().splitlines() if file.exists() else [""]
        lines[int(line)] = text
        file.write_text("\\n".join(lines) + "\\n")
        return Report("wrote it")

def register(registry):
    registry.get_service("delegates").add(Scribe())
"""


@pytest.fixture
def run(user):
    user.write("job.agent", PROGRAM)
    return lambda name, *flags, **input: user.run(
        "run", "job.agent", name, "--input", json.dumps(input), *flags
    )


def result(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["result"]


def test_shell_is_confined_and_one_undo_takes_back_the_run(run, user):
    commands = ["echo hi | tee a", "touch b; exit 3", f"touch {user.home}/escaped"]
    first, second, _ = result(run("sh", "--yes", commands=commands))
    assert (first, second) == ({"ok": True, "output": "hi\n"}, {"ok": False, "output": ""})
    assert not (user.home / "escaped").exists()
    assert user.run("undo").returncode == 0
    assert [path.name for path in user.project.iterdir()] == ["job.agent"]


def test_shell_obeys_consent(run, user):
    rules = '[permissions]\nallow = ["shell(echo *)"]\ndeny = ["shell(mkdir *)"]'
    user.write("~/.agents/elelem.toml", rules)
    assert result(run("sh", commands=["echo hi"]))[0]["ok"]
    assert "pass --yes" in run("sh", commands=["touch a"]).stderr
    assert "deny rule" in run("sh", "--yes", commands=["true && mkdir a"]).stderr
    user.env["CODER_ENABLED"] = "false"
    assert "CODER_ENABLED" in run("sh", "--yes", commands=["touch a"]).stderr
    assert not (user.project / "a").exists()


@pytest.mark.slow
def test_a_timeout_ends_the_command(run):
    assert "HandlerTimeoutError" in run("hang", "--yes").stderr


def test_an_approval_from_elsewhere_covers_one_call(run, user):
    script = """if True:
        from elelem.agentlang import load
        from elelem.agentlang.calls import TaskCall
        from elelem.host.host import Host

        host = Host()
        from elelem.workflows.options import RunOptions
        from elelem.workflows.workflow_run import WorkflowRun
        call = TaskCall("1", "shell", {"command": "echo x >> log"})
        with WorkflowRun(host, load("job.agent"), RunOptions()) as run:
            assert run.question(call).preview == "Run this command?\\necho x >> log"
            with run.approved():
                assert run.runner.perform(call).value["ok"]
            assert "needs approval" in run.runner.perform(call).error"""
    subprocess.run([sys.executable, "-c", script], cwd=user.project, env=user.env, check=True)
    assert (user.project / "log").read_text() == "x\n"


def test_branches_that_start_together_share_one_tool_tasks(run, user):
    script = """if True:
        import time
        from concurrent.futures import ThreadPoolExecutor

        from elelem.agentlang import load
        from elelem.host.host import Host
        from elelem.workflows import tool_tasks
        from elelem.workflows.options import RunOptions
        from elelem.workflows.workflow_run import WorkflowRun

        class SlowToMake(tool_tasks.ToolTasks):
            def __init__(self, *given):
                time.sleep(0.1)
                super().__init__(*given)

        tool_tasks.ToolTasks, program = SlowToMake, load("job.agent")
        with WorkflowRun(Host(), program, RunOptions()) as run, ThreadPoolExecutor(4) as pool:
            handlers = pool.map(run.runner.handler, [program.declared.tasks["code"]] * 4)
            assert len({handler.__self__ for handler in handlers}) == 1"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=user.project, env=user.env)
    assert ended.returncode == 0


@pytest.mark.slow
def test_code_is_native_by_default_and_ok_means_the_check_passed(run, user, model):
    def attempt(text):
        write = {"name": "write", "arguments": {"path": f"{text}.txt", "content": text}}
        return {"tool_calls": [write]}, {"text": "Added it."}

    server = model(*attempt("hello"), *attempt("bye"))
    assert "pass --yes" in run("one", check="true").stderr and not server.requests
    done = result(run("one", "--yes", check="grep hello hello.txt"))
    assert done == {"ok": True, "summary": "Added it.", "files": ["hello.txt"]}
    failed = result(run("one", "--yes", check="echo wrong; false"))
    assert not failed["ok"] and "wrong" in failed["summary"]


@pytest.mark.slow
def test_by_names_a_delegate(run, user):
    assert "'claude-code' is not installed" in run("external", "--yes").stderr
    program = StandIn(user, "claude-code", [["write", "hi.txt", "hi"], *claude_ends()])
    commit_all(user)
    assert "pass --yes" in run("external").stderr and not program.runs
    done = run("external", "--yes")
    assert result(done) == {"ok": True, "summary": "Done.", "files": ["hi.txt"]}
    assert "runs in elelem's sandbox" in done.stderr


def test_ctrl_c_ends_a_delegate(run, user):
    program = StandIn(user, "claude-code", [HANG])
    with user.start("run", "job.agent", "external", "--yes") as process:
        wait_until(lambda: program.runs)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and "Traceback" not in process.stderr.read()
    wait_until(lambda: not program.is_running)


@pytest.fixture
def scribe(run, user):
    if not shutil.which("git"):
        pytest.skip("merging within a file needs git")
    user.write("scribe.py", SCRIBE)
    user.write("notes", "".join(f"{n}\n" for n in range(9)))
    return lambda *goals: result(run("many", "--yes", "--plugin", "scribe.py", goals=goals))


@pytest.mark.slow
def test_parallel_branches_merge_their_own_worktrees(scribe, user):
    first, second, third = scribe("set notes 0 top", "set notes 8 end", "set bad 0 x")
    assert first == second == "merged" and "failed" in third
    assert (user.project / "notes").read_text().split() == ["top", *"1234567", "end"]
    assert not (user.project / "bad").exists() and not (user.project / "check.log").exists()
    assert not list(user.home.rglob("worktree-*"))
    assert user.run("undo").returncode == 0
    assert (user.project / "notes").read_text().split() == [*"012345678"]


@pytest.mark.slow
def test_a_clash_is_a_catchable_failure(scribe, user):
    one, two, other = scribe("set notes 4 one", "set notes 4 two", "set new 0 x")
    assert other == "merged" and "merged" in (one, two)
    assert "clashes with other changes to notes" in (two if one == "merged" else one)
    assert (user.project / "notes").read_text().split()[4] == ("one" if one == "merged" else "two")
