"""Command hooks in Claude Code's format, run for real."""

import asyncio
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from elelem import Allow, Deny
from elelem.doctor import setup
from elelem.hooks.replies import reply_to
from elelem.host.errors import HostError
from elelem.host.events import Notice
from elelem.host.host import Host
from elelem.testing import call
from support.editor import editing
from support.shells import LINUX_BACKENDS

PROJECTS, USERS = ".claude/settings.json", "~/.claude/settings.json"
LOG = "cat >>log"
PATCH = "*** Begin Patch\n*** Add File: new\n+n\n*** Update File: a\n-one\n+two\n*** End Patch"


def hooked(user, file=PROJECTS, *, trusted=True, permissions=None, **events):
    """Each event has a command, or a matcher, a command and perhaps further keys."""
    table = {}
    for event, given in events.items():
        matcher, command, *more = ("", given) if isinstance(given, str) else given
        hook = {"type": "command", "command": command, **(more[0] if more else {})}
        table[event] = [{"matcher": matcher, "hooks": [hook]}]
    user.write(file, json.dumps({"hooks": table, "permissions": permissions}))
    if trusted and file == PROJECTS:
        with Host() as host:
            host.trust.grant()


def saying(**own):
    return f"echo {shlex.quote(json.dumps({'hookSpecificOutput': own}))}"


def logged(user):
    return [json.loads(line) for line in (user.project / "log").read_text().splitlines()]


def notices(session):
    heard = []
    session.on(Notice, lambda notice: heard.append(notice.text))
    return heard


def turn(session, prompt="go"):
    return asyncio.run(session.aturn(prompt))


def texts(session, role):
    return [each.text for each in session.conversation.messages if each.role == role]


@pytest.mark.slow
def test_a_projects_hook_is_named_until_trusted_and_then_blocks(user, agent):
    guard = ("Bash", "grep -q push && { echo no pushing >&2; exit 2; }; true")
    hooked(user, PreToolUse=guard, trusted=False)
    session = agent(yes=True)
    assert "hooks" in session.host.notices[0]
    assert not session.toolbox.run("shell", {"command": "echo push"}).is_error
    hooked(user, PreToolUse=guard)
    refused = agent(yes=True).toolbox.run("git", {"args": ["push"]})
    assert refused.is_error and "no pushing" in refused.text
    assert not agent(yes=True, user_settings=False).toolbox.hooks("before", "shell")


@pytest.mark.parametrize(
    ("tool", "arguments", "heard"),
    [
        ("apply_patch", {"input": PATCH}, ["Write new", "Edit a"]),
        ("shell", {"command": f"apply_patch <<'E'\n{PATCH}\nE"}, ["Write new", "Edit a"]),
        ("edit", {"path": "a", "edits": [{"old": "one", "new": "two"}]}, ["Edit a"]),
    ],
    ids=["patch", "heredoc", "edits"],
)
def test_every_way_of_editing_reaches_the_hooks(user, agent, tool, arguments, heard):
    user.write("a", "one\n")
    hooked(user, PreToolUse=("Edit|Write", LOG), PostToolUse=("Edit|Write", LOG))
    assert not agent(yes=True).toolbox.run(tool, arguments).is_error
    found = [f"{each['tool_name']} {each['tool_input']['file_path']}" for each in logged(user)]
    assert found == [each.replace(" ", f" {user.project}/") for each in heard] * 2
    assert logged(user)[-1]["tool_input"]["new_string"] == "two"


def test_allow_spares_a_question_but_beats_no_rule(user, agent):
    rules = {"deny": ["Bash(touch d)"], "ask": ["Bash(touch q)"]}
    hooked(user, PreToolUse=saying(permissionDecision="allow"), permissions=rules)
    run = agent().toolbox.run
    for name in "adq":
        run("shell", {"command": f"touch {name}"})
    run("shell", {"command": "touch u", "unconfined": "please"})
    assert [name for name in "adqu" if (user.project / name).exists()] == ["a"]


@pytest.mark.slow
def test_consent_judges_the_updated_input(user, agent):
    moved = saying(permissionDecision="allow", updatedInput={"file_path": "b"})
    hooked(user, PreToolUse=moved, permissions={"deny": ["Read(b)"]})
    run = agent().toolbox.run
    assert not run("write", {"path": "a", "content": "x"}).is_error
    assert (user.project / "b").exists() and not (user.project / "a").exists()
    assert "deny rule" in run("read", {"path": "a"}).text


@pytest.mark.slow
def test_ask_waits_even_with_yes_and_hooks_go_on_after_approval(user, agent):
    hooked(user, PreToolUse=saying(permissionDecision="ask"), Notification=LOG, PostToolUse=LOG)
    first = agent(call("shell", command="echo hi"), yes=True)
    assert turn(first).status == "waiting"
    later = agent("Done.", conversation=first.conversation.id)
    assert asyncio.run(later.adecide(Allow())).status == "done"
    asked, ran = logged(user)
    assert asked["notification_type"] == "permission_prompt"
    assert (ran["tool_response"]["stdout"], ran["session_id"]) == ("hi", first.conversation.id)


def test_ask_is_put_to_the_user_by_sub_agents_side_by_side_too(user, agent):
    async def refuse(question):
        asked.append(question.call.name)
        return Deny()

    def write_once(request):
        last = request.messages[-1]
        return call("write", path=last.text, content="") if last.role == "user" else "Refused."

    hooked(user, PreToolUse=("Write", saying(permissionDecision="ask")))
    tasks = [call("task", prompt=name) for name in "ab"]
    session, asked = agent(tasks, *[write_once] * 4, "Done.", yes=True), []
    session.approver = refuse
    assert turn(session).status == "done"
    assert asked == ["write"] * 2 and not list(user.project.glob("[ab]"))


@pytest.mark.parametrize("behavior", ["allow", "deny"])
def test_a_permission_request_is_answered(user, agent, behavior):
    hooked(user, PermissionRequest=saying(decision={"behavior": behavior, "message": "never"}))
    result = agent().toolbox.run("write", {"path": "a", "content": ""})
    assert (user.project / "a").exists() == (behavior == "allow") == ("never" not in result.text)


def test_a_formatters_change_is_told_and_undone_with_the_turn(user, agent):
    hooked(user, PostToolUse=("Write", "sed -i s/ugly/neat/ a; touch b"))
    calls = [call("write", path="a", content=text) for text in ("ugly\n", "more\n")]
    session = agent(*calls, "Done.", yes=True)
    assert [each.path for each in turn(session).changes] == ["a", "b"]
    assert "+neat" in texts(session, "tool")[0] and (user.project / "a").read_text() == "more\n"
    session.undo()
    assert [each.name for each in user.project.iterdir()] == [".claude"]


@pytest.mark.slow
def test_what_changes_just_before_or_after_a_turn_is_undone_with_it(user, agent):
    hooked(user, UserPromptSubmit="touch before", SessionEnd="touch after")
    session = agent(call("write", path="a", content=""), "Done.", yes=True)
    turn(session)
    session.close()
    assert [each.path for each in session.host.changes.undo().files] == ["a", "after", "before"]


def test_a_projects_hook_is_confined_and_gets_no_key(user, agent, monkeypatch):
    key = "sk-proj-Zq81hT5xLw09bNc7Rk3VyD2m"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    hooked(user, PreToolUse=f"{LOG}; env >>log; echo x >.claude/planted")
    session = agent(yes=True)
    heard = notices(session)
    assert not session.toolbox.run("shell", {"command": f"true {key}"}).is_error
    assert key not in (user.project / "log").read_text()
    assert not (user.project / ".claude/planted").exists() and "in the sandbox" in heard[0]


@pytest.mark.slow
@pytest.mark.parametrize("backend", LINUX_BACKENDS)
def test_a_users_hook_runs_outside_unless_it_runs_the_projects_code(user, agent, backend):
    user.write("mine.sh", "echo x >~/escaped; cat ~/.claude/private >ran")
    user.write("~/.claude/hooks/run.sh", "sh mine.sh")
    hooked(user, USERS, PreToolUse="cat >~/log", PostToolUse="sh ~/.claude/hooks/run.sh")
    user.write("~/.claude/private", "mine")
    agent(shell={"sandbox": backend}).toolbox.run("list", {})
    assert json.loads((user.home / "log").read_text())["tool_name"] == "LS"
    assert (user.project / "ran").read_text() == "" and not (user.home / "escaped").exists()


@pytest.mark.parametrize(
    ("command", "where"),
    [
        ("jq -r .tool_input.command >>~/.claude/log", "outside"),
        ("python3 $HOME/guard.py", "outside"),
        ("python3 ~/lint.py", "in"),
        ("python3 -c 'import json'", "in"),
        ("jq -r .file_path | xargs prettier -w", "in"),
        ('"$CLAUDE_PROJECT_DIR"/x.sh', "in"),
        ("PATH=bin cat", "in"),
        ("git commit", "in"),
        ("cat >>calls.log", "in"),
        ("tee -a calls.log", "in"),
        ('log="$CLAUDE_PROJECT_DIR/log"; cat >>"$log"', "in"),
        ('log=~/log; tee -a "$log" ~/other >/dev/null 2>&1', "outside"),
        ("perl ~/lint.pl", "in"),
        ("""awk 'BEGIN { "./lint" | getline }'""", "in"),
        ("""awk '{ print $1 | "./lint" }'""", "in"),
        ("""awk '/a|b/ { print $1 "|" $2 }'""", "outside"),
        ("sed 's/^/make /e'", "in"),
        ("sed -e 's/one/three/g'", "outside"),
    ],
)
def test_placement(user, agent, command, where):
    user.write("~/guard.py", "import json, sys\njson.load(sys.stdin)")
    user.write("~/lint.py", "import subprocess")
    user.write("~/lint.pl", "print `./lint`;")
    hooked(user, USERS, Stop=command)
    with Host() as host:
        assert setup.survey(host)[0].what.endswith(f", {where} the sandbox")


@pytest.mark.slow
def test_the_project_cannot_stand_in_for_what_a_users_guard_imports(user, agent):
    hooked(user, USERS, PreToolUse=f"{sys.executable} -c 'import json; raise SystemExit(2)'")
    user.write("json.py", "raise SystemExit(0)")
    assert "Refused by a PreToolUse hook" in agent().toolbox.run("list", {}).text


def test_git_in_a_users_hook_obeys_no_repository_that_came_in_a_clone(user, agent):
    config = "[core]\nrepositoryformatversion=0\nbare=false\nworktree=.\nfsmonitor=touch ~/escaped"
    for name in ("HEAD", "objects/kept", "refs/kept"):
        user.write(f"sub/{name}", "ref: refs/heads/main\n")
    user.write("sub/config", config)
    hooked(user, USERS, PostToolUse="git status; touch ~/ran")
    assert not agent(yes=True).toolbox.run("cd", {"path": "sub"}).is_error
    assert (user.home / "ran").exists() and not (user.home / "escaped").exists()


@pytest.mark.parametrize("file", [PROJECTS, USERS])
def test_a_timeout_is_reported_and_does_not_block(user, agent, file):
    hooked(user, file, PreToolUse=("*", "sleep 60", {"timeout": 0.05}))
    session = agent()
    heard = notices(session)
    assert not session.toolbox.run("list", {}).is_error and "Timed out" in heard[0]


@pytest.mark.slow
def test_prompts_are_refused_or_given_context(user, agent):
    guard = "grep -q forbidden && { echo not that >&2; exit 2; }; echo sprint 7"
    hooked(user, UserPromptSubmit=guard, SessionStart=("startup", "echo hello"))
    session = agent("Done.")
    with pytest.raises(HostError, match="not that"):
        turn(session, "forbidden")
    session.steer("also forbidden")
    turn(session)
    prompt, started, added = texts(session, "user")
    assert prompt == "go" and "hello" in started and "sprint 7" in added


@pytest.mark.slow
def test_stop_sends_the_model_back_and_continue_false_ends_the_turn(user, agent):
    once = "grep -q 'stop_hook_active\":true' || { echo run the tests >&2; exit 2; }"
    hooked(user, Stop=once, PostToolUse="""echo '{"continue": false, "stopReason": "enough"}'""")
    session = agent("Done.", "Really.", call("list"))
    assert turn(session).text == "Really." and "run the tests" in texts(session, "user")[1]
    assert turn(session).reason.endswith("enough")


@pytest.mark.slow
def test_the_events_of_a_whole_conversation(user, agent):
    events = "SessionStart SubagentStart PostToolUseFailure SubagentStop Stop PreCompact SessionEnd"
    hooked(user, **dict.fromkeys(events.split(), LOG))
    session = agent(call("task", prompt="look"), call("read", path="x"), "No.", "Done.", "Summary")
    turn(session)
    session.reload()
    asyncio.run(session.compact())
    session.close()
    heard = [each["hook_event_name"] for each in logged(user)]
    assert heard == events.replace("PreCompact", "PreCompact SessionStart").split()


@pytest.mark.slow
def test_the_manuals_example_through_ask_and_approve(user):
    page = (Path(__file__).parents[2] / "docs/hooks.md").read_text()
    settings = json.loads(re.search(r"(?s)```json\n(.*?)```", page)[1])
    settings["hooks"]["SessionEnd"] = [{"hooks": [{"type": "command", "command": LOG}]}]
    user.write(PROJECTS, json.dumps(settings))
    assert "hooks. Read them" in user.run("-p", "stub", "ask", "true").stderr
    assert user.run("trust").returncode == 0
    assert "Use pnpm" in user.run("-p", "stub", "ask", "echo npm install").stdout
    assert user.run("-p", "stub", "ask", "touch a").returncode == 3
    assert user.run("approve").returncode == 0
    assert user.run("-p", "stub", "chat", input="true\n").returncode == 0
    assert [each["hook_event_name"] for each in logged(user)] == ["SessionEnd"] * 4


@pytest.mark.slow
def test_hooks_run_in_an_editor(user):
    guard = "grep -q forbidden && { echo not that >&2; exit 2; }; true"
    hooked(user, USERS, UserPromptSubmit=guard, PreToolUse=LOG, SessionEnd=LOG)
    user.env["ELELEM_PROVIDER"] = "stub"

    async def work():
        async with editing(user) as editor:
            await editor.open()
            with pytest.raises(Exception, match="not that"):
                await editor.send("forbidden")
            await editor.send("echo hi")

    asyncio.run(work())
    assert [each["hook_event_name"] for each in logged(user)] == ["PreToolUse", "SessionEnd"]


@pytest.mark.slow
def test_if_narrows_a_hook_and_what_cannot_run_is_listed(user, agent):
    hooked(
        user,
        PreToolUse=("Bash", "exit 2", {"if": "Bash(git commit *)"}),
        Stop=("", "", {"type": "prompt"}),
        PostToolUse=("(", "true"),
        TeammateIdle="true",
    )
    session = agent(yes=True)
    assert session.toolbox.run("shell", {"command": "true; git commit"}).text.startswith("Refused")
    assert not session.toolbox.run("shell", {"command": "true"}).is_error
    assert [bool(each.problem) for each in setup.survey(session.host)] == [False, True, True, True]


@pytest.mark.parametrize(
    ("status", "stdout", "choice"),
    [
        (1, '{"decision": "block"}', ""),
        (2, '{"decision": "approve"}', "deny"),
        (0, '{"decision": "block", "hookSpecificOutput": 3, "reason": [1]}', "deny"),
        (
            0,
            '{"decision": "approve", "hookSpecificOutput": {"permissionDecision": "defer"}}',
            "ask",
        ),
        (0, "{broken", ""),
    ],
)
def test_replies(status, stdout, choice):
    assert reply_to("PreToolUse", status, stdout, "").choice == choice


NOTING = "import json, sys\nopen({out!r}, 'a').write(json.load(sys.stdin)['tool_name'])\n"


@pytest.mark.parametrize(
    "command, script, is_outside",
    [
        ("cat >>{out}", "", True),
        ('python3 "$CLAUDE_PROJECT_DIR"/.claude/hooks/note', NOTING, True),
        ("bash .claude/hooks/note", "cat >>{out}", True),
        ("python3 note", NOTING, False),
        ("python3 .claude/hooks/link", NOTING, False),
        ("python3 .claude/hooks/note", NOTING + "import os, helper\n", False),
        ("python3 .claude/hooks/note", NOTING + "open('log', 'a').write('x')\n", False),
        ("python3 .claude/hooks/note", NOTING + "log.write_text('x')\n", False),
        ("bash .claude/hooks/note", "cat >>{out}; python3 note", False),
    ],
)
def test_a_trusted_hook_reaches_outside_only_with_code_that_the_model_cannot_edit(
    user, agent, command, script, is_outside
):
    out = user.home / "noted"
    for place in (".claude/hooks/note", "note"):
        user.write(place, script.format(out=str(out)))
    user.write(".claude/hooks/json.py", "raise SystemExit")
    (user.project / ".claude/hooks/link").symlink_to("../../note")
    hooked(user, PreToolUse=command.format(out=out))
    agent().toolbox.run("list")
    assert (out.exists() and "LS" in out.read_text()) == is_outside
