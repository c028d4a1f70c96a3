"""A user's program, written from the 0.1.0 manual's pages on tools, undo, agents and workflows.

Frozen. It changes the current folder.
"""

import asyncio
import importlib
import sys
from pathlib import Path

from elelem import Request, coding_tools, mcp_tools
from elelem.agentlang import (
    ExecutionError,
    InputError,
    ProgramError,
    Trace,
    current_call,
    load,
    loads,
)
from elelem.delegates import CommandLineAgent, DelegateError, Delegates, Transcript
from elelem.errors import ElelemError
from elelem.testing import ScriptedDriver, call
from elelem.workspace.paths import Workspace
from elelem.workspace.shell import Shell
from elelem.workspace.snapshots import Conflict, Snapshots
from elelem.workspace.worktrees import Worktree


def error_of(kind, function, *arguments, **options):
    try:
        function(*arguments, **options)
    except kind as error:
        return error
    raise AssertionError(f"{kind.__name__} was not raised")


def folder(name):
    Path(name).mkdir()
    return Path(name).resolve()


def the_coding_tools():
    project, extra = folder("tools"), folder("extra")
    tools = coding_tools(
        project,
        read_only=False,
        network=False,
        sandbox=True,
        add_dirs=[extra],
        read_denied=["*.private"],
        forbidden=["terraform apply"],
        timeout=60,
    )
    calls = [
        call("write", path="src/greet.py", content="print('helo')\n"),
        call("edit", path="src/greet.py", old="helo", new="hello", all=True),
        call("read", path="src/greet.py", offset=1, limit=1),
        call("list", path="."),
        call("search", pattern="hello", path=".", glob="*.py"),
        call("cd", path="src"),
        call("shell", command="cat greet.py", timeout=60, background=False),
        call("git", args=["--version"]),
        call("READ_FILE", filepath="greet.py"),
    ]
    request = Request(ScriptedDriver(calls, "Fixed."), tools=tools, auto_tools=True)
    results = [message.text for message in request.run("Fix it").messages[4:-1]]
    line = "print('hello')"
    wanted = [f"1|{line}", "src/", f"src/greet.py:L1: {line}", "", line, "git version", line]
    for part, result in zip(wanted, results, strict=True):
        assert part in result, (part, result)


def the_shell():
    async def use(shell):
        result = await shell.run("echo hi > inside && cat inside", timeout=60)
        assert "hi" in result.describe() and result.blocked is None
        assert all(callable(method) for method in (shell.start, shell.read, shell.stop))

    project = folder("shell")
    with Shell(Workspace(project)) as shell:
        asyncio.run(use(shell))
    assert (project / "inside").read_text() == "hi\n"


def snapshots_and_worktrees():
    project = folder("snapshots")
    notes, ignored = project / "notes.txt", project / "ignored.txt"
    notes.write_text("one\n")
    ignored.write_text("mine\n")
    (project / ".gitignore").write_text("ignored.txt\n")
    snapshots = Snapshots(project, Path("store").resolve())
    before = snapshots.take()
    with Worktree.create(project, Path("worktrees").resolve()) as tree:
        (tree.path / "notes.txt").write_text("two\n")
        assert notes.read_text() == "one\n"
        tree.apply()
    after = snapshots.take(since=before)
    assert "-one\n+two\n" in snapshots.diff(before, after)
    assert len(snapshots.changes(before, after)) == 1
    assert not snapshots.uncovered(before, after)
    assert snapshots.include(after, [ignored])
    snapshots.prune([before, after])

    notes.write_text("three\n")
    assert list(error_of(Conflict, snapshots.revert, before, after).paths) == ["notes.txt"]
    notes.write_text("two\n")
    snapshots.revert(before, after)
    assert notes.read_text() == "one\n"


def workflows():
    def double(args, agent):
        current_call().note("doubling")
        assert callable(current_call().add_usage) and current_call().idempotency_key
        return 2 * args["n"]

    Path("double.agent").write_text("""
        task double(n: Number) -> Number {}
        pipeline main(ns: List[Number]) -> List[Number] {
          let doubled = parallel map n in ns double(n);
          return doubled;
        }""")
    program, trace, handlers = load("double.agent"), Trace(), {"double": double}
    assert program.run("main", {"ns": [1, 2]}, handlers, observers=[trace]) == [2, 4]
    assert trace.as_json()["trace"][0]["type"] == "pipeline_call"
    assert asyncio.run(program.arun("main", {"ns": [3]}, handlers)) == [6]
    error_of(InputError, program.run, "main", {"ns": "many"}, handlers)
    error_of(ExecutionError, program.run, "main", {"ns": [1]}, {"double": lambda *_: "two"})
    [wrong] = error_of(ProgramError, loads, "pipeline p() -> Bool { return x; }").diagnostics
    assert (wrong.line, wrong.column) == (1, 31) and "x" in wrong.message


def other_agents():
    importlib.import_module("elelem.delegates.adapters")

    class Lines(Transcript):
        pass

    class Ours(CommandLineAgent):
        pass

    delegates = Delegates(folder("agents"), on_status=print, trusted=True)
    assert "nobody" in str(error_of(DelegateError, delegates.run, "anything", agent="nobody"))


def mcp_servers():
    def connect():
        with mcp_tools({"gone": {"command": sys.executable, "args": ["-c", ""]}}, ask=input):
            pass

    assert "gone" in str(error_of(ElelemError, connect))


the_coding_tools()
the_shell()
snapshots_and_worktrees()
workflows()
other_agents()
mcp_servers()
print("finished")
