"""Looks, prefixes, modes, changed rules, and the way out of the sandbox."""

import asyncio
import subprocess

import pytest

from elelem import Allow, coding_tools
from elelem.events import ToolFinished, ToolStarted
from elelem.host.access import Access, Always
from elelem.host.errors import HostError
from elelem.host.events import ToolOutput
from elelem.host.io import approval
from elelem.testing import call
from elelem.workspace import bash_syntax
from elelem.workspace.command_analysis import parse
from support.shells import LINUX_BACKENDS, count_running, sleeper

COMMIT = 'git commit -m "$(cat <<\'EOF\'\nIt\'s (a) `fix`: 100% \\n $HOME "#1"\n\nMore\nEOF\n)"'


def run(session, command, **more):
    return session.toolbox.run("shell", {"command": command, **more})


def verdict(session, command):
    return session.judge("shell", Access("command", command=command))


def answering(session, *answers):
    asked, left = [], list(answers)

    async def approve(question):
        asked.append(question)
        return approval(left.pop(0))

    session.approver = approve
    return asked


def test_a_look_runs_once_and_a_change_waits_with_all_behind_it(user, agent):
    user.write("a", "")
    calls = [call("shell", command=each) for each in ("ls", "echo b | tee b", "ls")]
    session, heard = agent(calls, "Done."), []
    for kind in (ToolStarted, ToolOutput, ToolFinished):
        session.on(kind, heard.append)
    assert len(asyncio.run(session.aturn("go")).waiting) == 2
    assert list(map(type, heard)) == [ToolStarted, ToolOutput, ToolFinished]
    asyncio.run(session.adecide(Allow()))
    assert [m.text for m in session.conversation.messages if m.role == "tool"] == ["a", "b", "a\nb"]


def test_a_slow_look_is_shown_as_it_runs_and_starts_once(agent, monkeypatch):
    monkeypatch.setattr("elelem.host.turn.looks._UNSHOWN_SECONDS", 0)
    session, heard = agent(call("shell", command="sleep 0.05; touch a"), "Done."), []
    for kind in (ToolStarted, ToolFinished):
        session.on(kind, heard.append)
    assert len(answering(session, "y")) == 0 and session.turn("go")
    assert list(map(type, heard)) == [ToolStarted, ToolFinished]


@pytest.mark.parametrize("rule", ['ask = ["shell(cat *)"]', 'ask = ["read(a)"]', 'deny = ["read"]'])
def test_rules_come_before_a_look(user, agent, rule):
    user.write("~/.agents/elelem.toml", f"[permissions]\n{rule}")
    assert run(agent(), "cat a").metadata["needs_approval"]


def test_what_always_offers(agent):
    consent = agent()._consent
    for command, offer in {
        "cd sub && pytest -q a.py 2>&1 | tail -5": ["pytest *"],
        f"git add -A && {COMMIT}": ["git add *", "git commit *"],
        "timeout 60 .venv/bin/python -m pip install x": [
            "timeout *",
            ".venv/bin/python -m pip install *",
        ],
        "uv run python manage.py test": ["uv run python manage.py *"],
        "npm run build -- --watch": ["npm run build *"],
        **{each: [] for each in ("python -c 1", "python", "bash -c ls", "uv run python -c 1")},
        **{each: [] for each in ("rm -r a", "sudo make a", "make a > b", "git -C a push", "$x")},
    }.items():
        words, rules = consent.offer_of_always("shell", Access("command", command=command))
        assert list(rules) == [f"shell({each})" for each in offer], command
        assert offer or words == "this command"


def test_always_covers_the_prefix_or_what_the_user_made_of_it(agent):
    session = agent()
    asked = answering(session, "a", "a shell(mkdir -p *), shell(ln *)")
    for command in ("touch a", "touch b", "mkdir -p c", "mkdir -p d", "ln a e"):
        assert not run(session, command).is_error
    assert [question.always for question in asked] == ["`touch *`", "`mkdir *`"]
    assert verdict(session, "mkdir f") == verdict(session, "touch a; rm a") == "ask"
    session.permissions.remove("shell(touch *)")
    assert verdict(session, "touch a") == "ask"
    assert not isinstance(approval("a shell script would be better"), Always)


def test_allow_rules_cover_commands_as_models_write_them(user, agent):
    rules = '["shell(git status *)", "shell(git commit *)", "shell(python3 *)"]'
    user.write("~/.agents/elelem.toml", f"[permissions]\nallow = {rules}")
    session = agent()
    for command in (f"cd {user.project} && git status", COMMIT, "python3 - <<'PY'\nprint(1)\nPY"):
        assert verdict(session, command) == "allow", command
    for command in ("git status | cat > a", "git status; ./cat", "cd $(rm a) && git status"):
        assert verdict(session, command) == "ask", command


def test_accepting_edits_leaves_commands_to_ask(agent):
    session = agent()
    session.mode = "edits"
    assert not session.toolbox.run("write", {"path": "a", "content": ""}).is_error
    assert verdict(session, "touch b") == "ask"


def test_leaving_plan_mode_does_not_free_a_command_that_it_let_through(user, agent):
    session = agent(call("shell", command="touch a"), "Done.", plan=True)
    session.on(ToolStarted, lambda event: setattr(session, "mode", "ask"))
    session.turn("go")
    assert not (user.project / "a").exists()


@pytest.mark.parametrize("backend", LINUX_BACKENDS)
def test_a_new_rule_binds_the_sandbox_at_once_and_outlives_a_reload(
    user, agent, monkeypatch, backend
):
    monkeypatch.setenv("ELELEM_SANDBOX", backend)
    user.write("notes/a.txt", "the private words\n")
    session = agent()
    assert "private words" in run(session, "cat notes/a.txt").text
    session.permissions.add("deny", "read(notes/**)")
    assert "private words" not in run(session, "rev notes/a.txt | rev; cat notes/a.txt").text
    session.reload()
    assert session.toolbox.run("read", {"path": "notes/a.txt"}).is_error
    session.permissions.remove("read(notes/**)")
    assert run(session, "cat notes/a.txt").metadata["exit_status"] == 0


def test_saving_a_rule_keeps_comments_and_gives_no_trust(user, agent):
    text = '# Ours\n[permissions]\ndeny = [\n  "edit(a)",  # why\n]\n'
    file = user.write(".agents/elelem.toml", text)
    session = agent()
    with pytest.raises(HostError, match="elelem trust"):
        session.permissions.add("allow", "edit", "project")
    session.permissions.add("deny", "edit(b)", "project")
    assert "# why" in file.read_text() and not session.host.trust.covers()
    session.permissions.remove("edit(b)", save=True)
    assert file.read_text() == text

    session.host.trust.grant()
    user.write(".claude/settings.json", "{}")
    session.permissions.add("allow", "shell(make *)", "project")
    session.permissions.add("ask", "fetch", "user")
    assert session.host.trust.untrusted() == [".claude/settings.json"]
    assert [each[:3] for each in agent().permissions.listed() if each.file] == [
        ("deny", "edit(a)", "project file"),
        ("ask", "fetch", "user file"),
        ("allow", "shell(make *)", "project file"),
    ]


@pytest.mark.parametrize("backend", LINUX_BACKENDS)
def test_unconfined_asks_every_time_and_is_undone(user, agent, monkeypatch, backend):
    user.write("~/.agents/elelem.toml", '[permissions]\nallow = ["shell"]')
    given = {"SSH_AUTH_SOCK": "/agent", "OPENAI_API_KEY": "key", "ELELEM_SANDBOX": backend}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    command = "echo $SSH_AUTH_SOCK ${OPENAI_API_KEY-none} | tee inside > ~/outside"
    leaving = call("shell", command=command, unconfined="to \x1b[2Jdeploy")
    session = agent(leaving, "Done.", yes=True)
    [waiting] = asyncio.run(session.aturn("go")).waiting
    assert waiting.preview == command and "deploy" in waiting.warning and not waiting.always
    assert "\x1b" not in waiting.warning
    asyncio.run(session.adecide(Allow()))
    assert (user.home / "outside").read_text() == "/agent none\n"
    session.undo()
    assert not (user.project / "inside").exists()
    asked = answering(session, "a", "a shell(*)", "n")
    assert [run(session, "true", unconfined="x").is_error for _ in "abc"] == [False, False, True]
    assert len(asked) == 3 and run(session, "echo ${SSH_AUTH_SOCK-none}").text == "none"


def test_where_unconfined_is_refused(user, agent):
    user.write("~/.agents/elelem.toml", '[permissions]\ndeny = ["shell(git push *)"]')
    assert "plan mode" in run(agent(plan=True), "true", unconfined="x").text
    assert "deny rule" in run(agent(yes=True), "git push", unconfined="x").text
    with agent(yes=True).child() as child:
        assert "cannot leave the sandbox" in run(child, "true", unconfined="x").text
    assert not any("unconfined" in tool.schema["properties"] for tool in coding_tools())


def test_a_job_is_stopped_however_the_line_is_dressed(agent):
    session, nap = agent(yes=True), sleeper()
    lines = ("kill %1 2>/dev/null || true", "kill -s TERM %2 &>/dev/null; echo after", "kill %3 %4")
    for _ in range(4):
        run(session, nap, background=True)
    assert "call of its own" in run(session, "true; kill %1 2>/dev/null").text
    assert run(session, "kill -0 %1").text.endswith("[Still running.]")
    results = [run(session, line) for line in lines]
    assert not any(each.is_error for each in results) and results[1].text.endswith("after")
    assert count_running(nap) == 0
    assert not run(session, "kill %9 || true").is_error and run(session, "kill %9").is_error
    assert run(session, "sleep 9 & kill %1; echo own").text.startswith("own")


def test_a_long_line_in_a_here_document_is_judged_as_short_ones_are():
    assert parse(f"cat > a <<EOF\n{'$x ' * 40_000}\nEOF\nls $y").understood
    parsed = parse(f"cat <<EOF\n{'$x ' * 20_000}$(git push){' $(a)' * 10_000}\nEOF")
    assert not parsed.understood and ("git", "push") in [each.words for each in parsed.simple]
    assert not parse(f"$x {'a ' * 1000}<<EOF\n$x\nEOF").understood


def test_old_bash_gets_the_same_text_without_a_here_document():
    line = COMMIT.replace("git commit -m", "printf %s")
    rewritten = bash_syntax.for_old_bash(line)
    outputs = [subprocess.check_output(["/bin/bash", "-c", each]) for each in (line, rewritten)]
    assert "<<" not in rewritten and outputs[0] == outputs[1]
    expanding = 'echo "$(cat <<EOF\n$HOME\nEOF\n)"'
    assert bash_syntax.for_old_bash(expanding) == expanding
