import asyncio
import os

import pytest

from elelem.mcp.config import McpError, describe
from elelem.mcp.process import running
from elelem.mcp.redaction import ServerLog, ServerSecrets
from support.agent import processes_in, wait_until


def ending(user, command, *args, **entry):
    """The reason why the server ended, and its log."""
    config = describe("s", {"command": command, "args": args, **entry}, user.project, user.home)
    log = ServerLog(ServerSecrets(frozenset()))

    async def run():
        async with running(config, log) as process:
            return await process.ended

    return asyncio.run(run()), log.text()


def left_running(user):
    return set(processes_in(user.project.parent)) - {os.getpid()}


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("exit 127", "it exited with status 127"),
        ("exit 137", "it exited with status 137"),
        ("kill -9 $$", "it was killed by signal 9"),
        ("exec sleep 60 >&-", "it closed its output"),
        ("trap '' TERM; setsid sleep 60 >&- & exit 3", "it exited with status 3"),
    ],
)
@pytest.mark.slow
def test_the_reason_and_last_words_are_kept_and_nothing_is_left(user, script, reason):
    assert ending(user, "/bin/sh", "-c", f"echo bye >&2; {script}") == (reason, "bye")
    assert not left_running(user)


@pytest.mark.parametrize(
    ("command", "argument", "cause"),
    [
        ("./absent", "", "No such file"),
        ("./plain", "", "Permission denied"),
        ("/bin/sh", "\0", "null byte"),
    ],
)
def test_a_program_that_cannot_run_is_named_with_the_cause(user, command, argument, cause):
    user.write("plain", "")
    with pytest.raises(McpError, match=f"cannot run {command}: .*{cause}"):
        ending(user, command, argument)


def test_the_supervisor_adds_nothing_to_the_environment(user, monkeypatch):
    monkeypatch.delenv("LANG")  # Python would now set LC_CTYPE
    monkeypatch.setenv("LD_LIBRARY_PATH", "/nowhere")
    _, log = ending(user, "/usr/bin/env", env={"GIVEN": "1"})
    assert {line.partition("=")[0] for line in log.splitlines()} == {"HOME", "PATH", "GIVEN"}


@pytest.mark.parametrize("cwd", ["~", "."], ids=["outside", "confined"])
def test_a_child_in_a_session_of_its_own_ends_after_kill_9(user, configure, cwd):
    script = "trap '' TERM; (setsid sh -c 'touch up; exec sleep 60' &); exec sleep 60"
    configure(odd={"command": "/bin/sh", "args": ["-c", script], "cwd": cwd})
    with user.start("mcp") as process:
        try:
            wait_until(((user.home if cwd == "~" else user.project) / "up").exists)
        finally:
            process.kill()
    wait_until(lambda: not left_running(user))


@pytest.mark.parametrize("delay", [0, 0.001, 0.01, 0.05])
def test_a_start_that_is_cancelled_leaves_nothing(user, delay):
    config = describe("s", {"command": "/bin/sh", "args": ["-c", "cat"]}, user.project, user.home)

    async def run():
        async with asyncio.timeout(delay), running(config, ServerLog(ServerSecrets(frozenset()))):
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(run())
    assert not left_running(user)
