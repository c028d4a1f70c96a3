import asyncio
import contextlib
import time

import pytest

from elelem import Deny, Session
from elelem.host.events import ToolOutput
from elelem.host.host import Host
from elelem.testing import ScriptedDriver, call
from support.shells import without_pausing


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:
        yield lambda **flags: stack.enter_context(Session(stack.enter_context(Host(**flags))))


def run(session, name, **arguments):
    return session.toolbox.run(name, arguments)


def test_hooks_see_real_names(user, start):
    session, calls = start(yes=True), []
    session.toolbox.before(lambda call: calls.append((call.name, call.arguments)))
    run(session, "SAVE_FILE", FilePath="a/b.txt", content="x")
    assert calls == [("write", {"path": "a/b.txt", "content": "x"})]
    assert run(session, "glob", pattern="*.txt").text == "a/b.txt"
    assert run(session, "LS", recursive=True).text == "a/b.txt"


@pytest.mark.parametrize(
    "command",
    [
        "ls && touch x",
        "ls; touch x",
        "ls | touch x",
        "ls\ntouch x",
        "ls $(touch x)",
        "ls > x",
        "lsof; touch x",
    ],
)
def test_an_allowed_program_brings_no_other_with_it(user, start, command):
    user.write("~/.agents/elelem.toml", '[permissions]\nallow = ["shell(ls *)"]')
    session = start()
    assert not run(session, "shell", command="ls -a").is_error
    assert run(session, "shell", command=command).metadata["needs_approval"]
    assert not (user.project / "x").exists()


def test_git_is_judged_as_a_command_and_its_arguments_stay_text(user, start):
    user.write("~/.agents/elelem.toml", '[permissions]\ndeny = ["shell(git push *)"]')
    session = start(yes=True)
    for arguments in (
        {"args": ["push"]},
        {"args": "git push"},
        {"command": "push", "args": ["-f"]},
    ):
        assert "deny rule" in run(session, "GIT_COMMAND", **arguments).text
    result = run(session, "git", args=["-c", "a.b=$(touch x); y", "config", "a.b"])
    assert result.text == "$(touch x); y"
    assert not (user.project / "x").exists()


def test_a_denied_file_is_in_no_search(user, start):
    user.write("~/.agents/elelem.toml", '[permissions]\ndeny = ["read(private.txt)"]')
    user.write("private.txt", "word secret")
    user.write("public.txt", "word")
    found = run(start(), "SEARCH_FILES", pattern="WORD", max_matches=9).text
    assert found == "public.txt:L1: word\n[Not searched: 1 denied to reading.]"


def test_a_background_command_is_read_awaited_and_stopped(user, start):
    session = start(yes=True)
    waiting = "echo ready; until test -e go; do sleep 0.01; done; echo over; exit 3"
    assert "%1" in run(session, "shell", command=waiting, background=True).text
    run(session, "shell", command="sleep 600", background=True)
    session.mode = "ask"
    while "ready" not in run(session, "shell", command="output %1").text:
        time.sleep(0.01)
    assert run(session, "shell", command="jobs").text == f"%1 {waiting}\n%2 sleep 600"
    assert "Still running" in run(session, "shell", command="wait %1", timeout=0.01).text
    user.write("go", "")
    ended = run(session, "shell", command="wait %1")
    assert (ended.text, ended.is_error) == ("over\n[Exit status 3.]", True)
    assert "Stopped" in run(session, "shell", command="kill %2").text
    assert not session.shell.background


def test_the_model_cannot_outlast_coder_timeout(start, monkeypatch):
    monkeypatch.setenv("CODER_TIMEOUT", "200")
    result = run(start(yes=True), "shell", command="sleep 600", timeout=900)
    assert result.is_error and "after 0.2 s" in result.text and "raise timeout" not in result.text


def test_an_interrupted_command_keeps_its_output(start):
    session = start(yes=True)
    session.provider = ScriptedDriver(call("shell", command="echo partial; sleep 600"))
    session.on(ToolOutput, lambda event: session.cancel())
    assert asyncio.run(session.aturn("go")).status == "interrupted"
    assert session.conversation.messages[-1].text.startswith("partial\n")


def test_live_output_is_bounded(start):
    session, pieces = start(yes=True), []
    session.on(ToolOutput, lambda event: pieces.append(event.text))
    result = run(session, "shell", command="yes | head -c 9000000")
    assert 10**6 < len("".join(pieces)) < 3 * 10**6
    assert "left out" in result.text


@pytest.mark.parametrize("answer", ["once", Deny()])
def test_the_user_may_grant_what_the_sandbox_refused(user, start, answer):
    outside = user.write("~/notes/a", "before")
    session, warnings = start(), []

    async def approve(question):
        warnings.append(question.warning)
        return answer if question.warning else "once"

    session.approver = approve
    run(session, "shell", command=f"echo after > {outside}")
    assert len(warnings) == 2 and str(outside.parent) in warnings[1]
    assert outside.read_text() == ("after\n" if answer == "once" else "before")


def test_a_command_that_could_read_a_denied_file_asks_even_with_yes(user, start, monkeypatch):
    monkeypatch.setenv("ELELEM_SANDBOX", "landlock")
    with without_pausing():
        session = start(yes=True)
        if not session.shell.confined:
            pytest.skip(session.shell.problem)
        assert not run(session, "shell", command="touch a").is_error
        user.write(".env", "KEY=value")
        assert run(session, "shell", command="cp .env b").metadata["needs_approval"]
    assert not (user.project / "b").exists()


def test_plan_mode_changes_nothing(user, start):
    session = start(plan=True, yes=True)
    assert run(session, "write", path="a", content="").is_error
    assert run(session, "shell", command="touch a").is_error
    run(session, "shell", command="touch a", background=True)
    assert run(session, "shell", command="wait %1").is_error
    assert not list(user.project.iterdir())


def test_status_shows_the_latest_commands_and_file_operations(user, start):
    session = start(yes=True, sandbox=False)
    for number in range(11):
        run(session, "shell", command=f"echo n{number}.")
        run(session, "write", path=f"d/f{number}.", content="")
    run(session, "shell", command="mkfs.absent")
    run(session, "cd", path="d")
    run(session, "shell", command="seq 3000; exit 2")
    session.reload()
    status = session.context.render("CODER_STATUS")
    assert f"Current directory: {user.project}/d\nAllowed directory: {user.project}\n" in status
    assert [n for n in range(11) if f"$ echo n{n}.\n  n{n}." in status] == list(range(2, 11))
    assert [n for n in range(11) if f"Z write d/f{n}." in status] == list(range(3, 11))
    assert (
        "  3000\n  [exit status 2]" in status and "  1500\n" not in status and "mkfs" not in status
    )
    session.switch()
    assert "Recent commands: none" in session.context.render("CODER_STATUS")


def test_help_and_settings(user, start, monkeypatch):
    monkeypatch.setenv("CODE_MODE", "native")
    session = start(plan=True)
    settings = session.context.render("CODE_SETTINGS").splitlines()
    assert {"mode: native", "changes: refused", f"allowed directory: {user.project}"} < set(
        settings
    )
    assert "elelem undo" in session.context.render("CODE_HELP")


def test_coder_enabled_false_takes_the_tools_away(user, start, monkeypatch):
    monkeypatch.setenv("CODER_ENABLED", "false")
    user.write("a", "text")
    session = start(yes=True)
    session.provider = driver = ScriptedDriver(call("READ_FILE", filepath="a"), "done")
    session.turn("go")
    assert not {"read", "shell"} & {tool.name for tool in driver.requests[0].tools}
    assert "CODER_ENABLED" in session.conversation.messages[-2].text


def tool_calls(*calls):
    return {"tool_calls": [{"name": name, "arguments": arguments} for name, arguments in calls]}


def test_edits_that_build_on_each_other_wait_and_land_in_order(user, model):
    file = user.write("sub/f", b"a\r\nb\r\n")
    model(
        tool_calls(
            ("cd", {"path": "sub"}),
            ("edit", {"path": "f", "old": "a\nb", "new": "a\nx\nb"}),
            ("edit", {"path": "f", "old": "x", "new": "y"}),
        ),
        {"text": "done"},
    )
    asked = user.run("ask", "go")
    assert asked.returncode == 3 and "+x" in asked.stdout + asked.stderr
    assert file.read_bytes() == b"a\r\nb\r\n"
    assert user.run("approve").returncode == 0
    assert file.read_bytes() == b"a\r\ny\r\nb\r\n"


@pytest.mark.parametrize("read_first", [True, False])
def test_a_change_made_while_approval_waits_survives_it(user, model, read_first):
    user.write("f", "old")
    server = model(
        *[tool_calls(("read", {"path": "f"}))] * read_first,
        tool_calls(("write", {"path": "f", "content": "the agent's"})),
        {"text": "done"},
    )
    assert user.run("ask", "go").returncode == 3
    file = user.write("f", "mine")
    assert user.run("approve").returncode == 0
    assert file.read_text() == "mine"
    assert "Read it again" in server.requests[-1].body["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("command", "made"),
    [
        ("cat <<'EOF' | apply_patch\n%s\nEOF", "p"),
        ("applypatch <<'EOF'\n%s\nEOF", "p"),
        ("applypatch '%s'", "p"),
        ("cd deep && apply_patch <<'EOF'\n%s\nEOF", "deep/p"),
    ],
    ids=["cat", "heredoc", "argument", "cd"],
)
def test_every_form_of_a_patch_takes_a_workdir(user, start, command, made):
    patch = "*** Begin Patch\n*** Add File: p\n+p\n*** End Patch"
    user.write("it's here/deep/keep", "")
    assert not run(start(yes=True), "shell", command=command % patch, workdir="it's here").is_error
    assert (user.project / "it's here" / made).read_text() == "p\n"


def test_a_command_may_come_as_codex_sends_it(user, start):
    session, patch = start(yes=True), "*** Begin Patch\n*** Add File: p\n+p\n*** End Patch"
    user.write("a b/keep", "")
    for command in (["bash", "-lc", "touch x; touch y"], ["touch", "z z"], ["apply_patch", patch]):
        assert run(session, "shell", command=command, workdir="a b/keep").is_error
        assert not run(session, "shell", command=command, workdir="a b", timeout_ms=60_000).is_error
    assert {path.name for path in (user.project / "a b").iterdir()} == {
        "keep",
        "p",
        "x",
        "y",
        "z z",
    }
    assert not list(user.project.glob("[xyz]*"))


def test_in_plan_mode_a_failing_check_is_not_handed_back(start):
    session = start(plan=True, check="false")
    session.provider = ScriptedDriver("The plan.")
    result = asyncio.run(session.aturn("Plan it."))
    assert (result.status, result.text) == ("check_failed", "The plan.")
