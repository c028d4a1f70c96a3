import asyncio
import json

import pytest

from elelem import Allow, Deny
from elelem.host.access import Access
from elelem.host.io import Input
from elelem.testing import call


def rules(user, where="~/", **lists):
    lines = [f"{name} = {json.dumps(value)}" for name, value in lists.items()]
    user.write(f"{where}.agents/elelem.toml", "\n".join(["[permissions]", *lines]))


def fate(agent, name, arguments, **flags):
    """What becomes of one call: it waits, is refused, or ran."""
    session = agent(call(name, **arguments), "Done.", **flags)
    if asyncio.run(session.aturn("go")).status == "waiting":
        return "waits"
    return "refused" if session.conversation.messages[2].is_error else "ran"


def shell(agent, command, **flags):
    return fate(agent, "shell", {"command": command}, **flags)


@pytest.mark.parametrize(
    "command",
    [
        "ls && touch x",
        "ls; touch x",
        "ls | tee x",
        "ls\ntouch x",
        "ls $(touch x)",
        "ls > x",
        "lsof",
        "PATH=. ls",
        "$(echo ls)",
        "ls '",
    ],
)
def test_an_allowed_command_carries_no_other_with_it(user, agent, command):
    rules(user, allow=["shell(ls *)"])
    assert agent().judge("shell", Access("command", command=command)) == "ask"


def test_every_part_allowed_runs(user, agent):
    rules(user, allow=["shell(ls *)", "shell(wc *)"])
    assert shell(agent, "ls -a | wc -l 2>/dev/null") == "ran"


def test_deny_beats_ask_beats_allow_and_yes(user, agent):
    rules(user, allow=["shell"], ask=["shell(touch *)"], deny=["shell(touch b*)"])
    assert shell(agent, "true") == "ran"
    assert shell(agent, "touch a", yes=True) == "waits"
    assert shell(agent, "true && env /usr/bin/touch b", yes=True) == "refused"


def test_a_shell_rule_binds_the_git_tool_and_aliases(user, agent):
    rules(user, deny=["EXECUTE_SHELL(git version *)"])
    assert fate(agent, "git", {"args": ["version"]}, yes=True) == "refused"
    assert fate(agent, "bash", {"command": "git version"}, yes=True) == "refused"


def test_a_path_rule_binds_every_tool_of_its_kind(user, agent):
    rules(user, allow=["edit(src/**)"], deny=["edit(*.lock)", "read(secrets/**)"])
    user.write("secrets/a", "decoy")
    assert fate(agent, "write", {"path": "src/a", "content": ""}) == "ran"
    assert fate(agent, "write", {"path": "src/../a", "content": ""}) == "waits"
    assert fate(agent, "write", {"path": "src/x.lock", "content": ""}, yes=True) == "refused"
    assert fate(agent, "READ_FILE", {"filepath": "./secrets/a"}, yes=True) == "refused"


def test_an_untrusted_project_can_only_tighten(user, agent):
    rules(user, "", allow=["shell"], deny=["write"])
    assert shell(agent, "touch x") == "waits"
    assert fate(agent, "write", {"path": "a", "content": ""}, yes=True) == "refused"
    user.run("trust")
    assert shell(agent, "touch x") == "ran"


def test_plan_is_enforced_by_the_sandbox(user, agent):
    assert shell(agent, "ls", plan=True) == "ran"
    assert shell(agent, "touch x", plan=True, yes=True) == "refused"
    assert shell(agent, "touch x", plan=True, sandbox=False) == "refused"
    assert fate(agent, "write", {"path": "x", "content": ""}, plan=True, yes=True) == "refused"
    assert not list(user.project.iterdir())


def test_the_originals_variables(user, agent, monkeypatch):
    monkeypatch.setenv("CODER_ENABLED", "TRUE")
    assert shell(agent, "touch x") == "waits"
    monkeypatch.setenv("CODER_FORBIDDEN_COMMANDS", "curl, touch")
    assert shell(agent, "true; TOUCH x", yes=True) == "refused"
    monkeypatch.setenv("CODER_TIMEOUT", "200")
    assert fate(agent, "shell", {"command": "sleep 100", "timeout": 500}, yes=True) == "refused"
    monkeypatch.setenv("CODER_ALLOWED_DIRECTORY", str(user.write("sub/a", "").parent))
    assert fate(agent, "read", {"path": "a"}) == "ran"
    assert fate(agent, "list", {"path": ".."}) == "refused"
    monkeypatch.setenv("CODER_ENABLED", "false")
    assert fate(agent, "read", {"path": "a"}) == "refused"


def test_control_operators_can_be_banned(user, agent):
    user.write(".agents/elelem.toml", "shell.operators = false")
    assert shell(agent, "true && true", yes=True) == "refused"
    assert shell(agent, "echo 'a;b'", yes=True) == "ran"


def test_consent_judges_the_arguments_that_hooks_leave(user, agent):
    rules(user, allow=["shell(ls)"])
    session = agent(call("shell", command="ls"))
    session.toolbox.before(lambda call: call.arguments.update(command="touch x"))
    [question] = asyncio.run(session.aturn("go")).waiting
    assert question.preview == "touch x"


@pytest.mark.parametrize(
    ("access", "flags", "expected"),
    [
        (Access(), {}, "ask"),
        (Access(), {"yes": True}, "allow"),
        (Access(), {"plan": True}, "deny"),
        (Access(warning="leaves the sandbox"), {"yes": True}, "ask"),
        (Access("network", subject="host"), {}, "ask"),
        (Access("network", subject="host"), {"yes": True}, "deny"),
        (Access("network", subject="host"), {"network": True}, "allow"),
        (Access("network", subject="host"), {"network": True, "plan": True}, "deny"),
    ],
)
def test_other_kinds_of_access(agent, access, flags, expected):
    verdict = agent(**flags).judge("thing", access)
    assert ("deny" if isinstance(verdict, Deny) else verdict) == expected


class Person(Input):
    def __init__(self, *answers):
        self.answers, self.prompts = list(answers), []

    def ask(self, prompt):
        self.prompts.append(prompt)
        return self.answers.pop(0)


def test_a_person_is_asked_once_always_or_says_why_not(user, agent):
    person = Person("always", "y", "use make", "")
    writes = [call("write", path=name, content="new\n") for name in "ab"]
    session = agent(*writes, *[call("shell", command="touch x")] * 3, "Done.", input=person)
    assert session.turn("go") == "Done."
    assert len(person.prompts) == 4 and "+new" in person.prompts[0]
    outcomes = [m for m in session.conversation.messages if m.role == "tool"]
    assert [m.is_error for m in outcomes] == [False, False, False, True, True]
    assert "use make" in outcomes[3].text


def test_search_does_not_get_around_a_rule_about_reading(user, agent):
    user.write("private/a", "a decoy word")
    rules(user, ask=["read(private/**)"])
    assert "private" not in agent().toolbox.run("search", {"pattern": "decoy"}).text
    assert fate(agent, "search", {"pattern": "decoy", "path": "private"}) == "waits"
    rules(user, deny=["read"])
    assert fate(agent, "search", {"pattern": "decoy"}) == "refused"


def test_a_call_does_not_run_on_other_files_than_were_judged(user, agent):
    user.write("src/keep", "")
    rules(user, allow=["edit(docs/**)"])
    waits, allowed = (call("write", path=path, content="x") for path in ("a", "docs/b"))
    session = agent([waits, call("cd", path="src"), allowed], "Done.")
    assert asyncio.run(session.aturn("go")).status == "waiting"
    asyncio.run(session.adecide(Allow({"path": "edited", "content": "x"})))
    assert sorted(p.name for p in user.project.rglob("*")) == ["edited", "keep", "src"]
    assert "leads to src/docs/b" in session.conversation.messages[-2].text


def test_a_deny_rule_binds_as_it_was_meant(user, agent):
    rules(user, deny=["Bash(touch:*)", "github_push"])
    assert fate(agent, "shell", {"command": "touch a"}, yes=True) == "refused"


@pytest.mark.parametrize("owner", ["home", "project"])
def test_linked_settings_and_plugins_are_protected_under_their_real_names(user, agent, owner):
    user.write("dot[files]/plugins/mine.py", "def register(registry): pass")
    (getattr(user, owner) / ".agents").symlink_to(user.project / "dot[files]")
    fates = [
        fate(agent, "write", {"path": f"dot[files]/{name}", "content": ""}, yes=True)
        for name in ("plugins/new.py", "elelem.toml", "notes.md")
    ]
    assert fates == ["refused", "refused", "ran"]


def test_what_the_user_saves_at_a_question_is_not_undone(user, agent):
    class Busy(Person):
        def ask(self, prompt):
            user.write(f"mine{len(self.prompts)}", "by hand")
            return super().ask(prompt)

    writes = [call("write", path=name, content="x") for name in "ab"]
    session = agent(*writes, "Done.", input=Busy("y", "y"))
    session.turn("go")
    assert [change.path for change in session.undo()[1].files] == ["a", "b"]
    assert sorted(p.name for p in user.project.iterdir()) == ["mine0", "mine1"]


def test_the_folder_is_saved_as_soon_as_it_changes(user, agent):
    user.write("src/keep", "")
    session = agent(
        call("cd", path="src"), lambda _: session.host.conversations.latest().state["cwd"]
    )
    assert session.turn("go") == "src"


def test_a_rule_with_no_pattern_is_neither_wider_nor_narrower_than_it_seems(user, agent):
    rules(user, allow=["CLAUDE_CODE", "edit(**)"], deny=["shell"])
    assert fate(agent, "git", {"args": ["init"]}, yes=True) == "refused"
    assert fate(agent, "write", {"path": "d/a", "content": ""}) == "ran"
    judge = agent().judge
    verdicts = [judge("code", Access(subject=s)) for s in ("claude-code", "codex")]
    assert verdicts == ["allow", "ask"]


def test_a_home_secret_is_not_read_under_its_real_name(user, agent):
    (user.home / ".ssh").symlink_to(user.write("ssh/config", "decoy").parent)
    assert fate(agent, "read", {"path": "ssh/config"}) == "refused"


def test_a_reload_says_what_does_not_take_effect(user, agent, monkeypatch):
    session = agent(provider="stub")
    user.write("~/.agents/elelem.toml", "network = true")
    events = []
    monkeypatch.setattr(session.output, "event", events.append)
    session.reload()
    assert "until you restart" in events[0].text
