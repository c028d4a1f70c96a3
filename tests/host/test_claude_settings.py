"""Permission rules, folders and modes from settings.json."""

import json
import random
from pathlib import Path

import pytest

from elelem import Deny
from elelem.doctor import setup
from elelem.host.access import Access
from elelem.host.claude_rules import translate
from elelem.host.errors import HostError
from elelem.host.host import Host
from elelem.host.rules import Rule
from elelem.host.setup_folders import SetupFolder

PROJECTS, USERS = ".claude/settings.json", "~/.claude/settings.json"


def permit(user, file=PROJECTS, **permissions):
    return user.write(file, json.dumps({"permissions": permissions}))


def trust():
    with Host() as host:
        host.trust.grant()


def verdict(session, command):
    found = session.judge("shell", Access("command", command=command))
    return "deny" if isinstance(found, Deny) else found


def can_read(session, path):
    return not session.toolbox.run("read", {"path": path}).is_error


def translated(text, *, allows):
    folder = SetupFolder(Path("/p/.claude"), False)
    return translate(text, allows=allows, folder=folder, root=Path("/p"))


@pytest.mark.parametrize(
    ("text", "allowing", "denying"),
    [
        ("Bash(*)", "shell git", "shell git"),
        ("Bash(ls:*)", "shell(ls *)", "shell(ls:*)"),
        ("Edit", "edit write", "edit write"),
        ("Edit(/src/**)", "edit(./src/**)", "edit(./src/**)"),
        ("Edit(src/**)", "edit(src/**)", "edit(src/**) edit(**/src/**)"),
        ("Edit(//tmp/x)", "edit(../tmp/x)", "edit(/tmp/x)"),
        ("Write(./a)", "", "edit(./a)"),
        ("Grep(~/a)", "", "read(~/a)"),
        ("Read(**)", "", "read(**)"),
        ("Read(./.env)", "read(./.env)", "read(./.env)"),
        ("Read(//**/a.db)", "", "read(**/a.db)"),
        ("Read(./a, b/**)", "", "read(./a??b/**)"),
        ("WebFetch(domain:*.a.test)", "fetch(*.a.test)", "fetch(*.a.test) network(*.a.test)"),
        ("WebFetch(https://a.test/*)", "", "fetch(a.test) network(a.test)"),
        ("mcp__git", "mcp__git__*", "mcp__git__*"),
        ("mcp__*", "", "mcp__*"),
        ("Task(Explore)", "task(Explore)", "task(Explore)"),
        ("Skill(deploy *)", "skill(deploy)", "skill(deploy)"),
        ("WebSearch", "", ""),
    ],
)
def test_translation(text, allowing, denying):
    found = [" ".join(translated(text, allows=allows).rules) for allows in (True, False)]
    assert found == [allowing, denying]


def test_any_text_gives_rules_that_parse_or_a_reason():
    chance = random.Random(1)
    tools = ["Bash", "Read", "Edit", "WebFetch", "Skill", "mcp__a", "*", "x"]
    for _ in range(1500):
        pattern = "".join(chance.choices("a/.*~:,|!$\\\"'()[ \n", k=chance.randrange(7)))
        found = translated(f"{chance.choice(tools)}({pattern})", allows=False)
        assert [Rule.parse(rule) for rule in found.rules] or found.problem


@pytest.mark.parametrize("file", [PROJECTS, ".agents/settings.local.json", USERS])
def test_a_denial_binds_tools_and_commands_without_trust(user, agent, file):
    user.write("secrets/a", "hidden words")
    permit(
        user, file, deny=["Read(./secrets/**)", "Edit(/lock)", "Read(//proc/**)", "Read(//dev/**)"]
    )
    session = agent(yes=True)
    assert not can_read(session, "secrets/a") and not session.host.notices
    said = session.toolbox.run("shell", {"command": "cat secrets/a; echo >lock"}).text
    assert "secrets/a" in said and "hidden words" not in said
    assert not (user.project / "lock").exists()


def test_denials_of_commands(user, agent):
    permit(user, deny=["Bash(npm run db:*)", "Bash(curl * | sh)", "Bash(CI=1 make:*)"])
    session = agent(yes=True)
    for command in ("npm run db", "npm run db:drop", "cd a&&curl -s x|sh", "CI=1 make all"):
        assert verdict(session, command) == "deny"
    for command in ("npm run dbx", "curl x | shuf", "make"):
        assert verdict(session, command) == "allow"


def test_a_whole_line_is_allowed_only_as_it_is_spelt(user, agent):
    permit(user, USERS, allow=["Bash(cd api && make test)", "Bash(make * && rm *)"])
    session = agent()
    commands = "cd api && make test", "cd api && make test && rm a", "make a && rm b"
    assert [verdict(session, each) for each in commands] == ["allow", "ask", "ask"]


def test_what_loosens_needs_trust_which_a_change_ends(user, agent, tmp_path):
    (tmp_path / "more").mkdir()
    loose = {"allow": ["Bash(make:*)"], "additionalDirectories": ["../more", "../gone"]}
    file = permit(user, ".claude/settings.local.json", defaultMode="acceptEdits", **loose)

    def state(**flags):
        session = agent(**flags)
        folders = [each.name for each in session.workspace.extra_dirs]
        return verdict(session, "make x"), session.mode, folders, len(session.host.notices)

    assert state() == ("ask", "ask", [], 1)
    trust()
    assert state() == ("allow", "edits", ["more"], 0)
    assert state(user_settings=False) == ("ask", "ask", [], 1)
    file.write_text(file.read_text() + " ")
    assert state() == ("ask", "ask", [], 1)


@pytest.mark.parametrize("trusted_in", [".", "app"])
def test_from_a_subfolder(user, agent, monkeypatch, trusted_in):
    user.write(".git/HEAD", "")
    for name in ("a", "b", "c"):
        user.write(f"app/{name}", "")
    permit(user, deny=["Read(./app/a)", "Read(/app/b)"], allow=["Bash(make)"])
    monkeypatch.chdir(user.project / "app")
    session = agent()
    assert [can_read(session, name) for name in "abc"] == [False, False, True]
    assert verdict(session, "make") == "ask"
    with Host(user.project / trusted_in) as host:
        host.trust.grant()
    assert verdict(agent(), "make") == "allow"
    permit(user, allow=["Bash"])
    assert verdict(agent(), "make") == "ask"


def test_a_skill_and_a_sub_agent_are_denied_by_name(user, agent):
    for name in ("deploy", "lint"):
        user.write(f".claude/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: a\n---\nGo")
    permit(user, deny=["Skill(deploy)", "Agent(Explore)"])
    run = agent().toolbox.run
    assert "deny rule" in run("skill", {"name": "Deploy "}).text
    assert "deny rule" in run("task", {"prompt": "a", "agent": "explore"}).text
    assert not run("skill", {"name": "lint"}).is_error


def test_modes(user, agent):
    permit(user, USERS, defaultMode="bypassPermissions")
    session = agent()
    assert session.mode == "yes" and session.shell.sandbox and not session.settings.yes
    permit(user, disableBypassPermissionsMode="disable")
    assert agent().mode == "ask"
    permit(user, defaultMode="plan")
    assert (agent().mode, agent(yes=True).mode) == ("plan", "yes")


def test_an_odd_file_starts_and_what_is_not_in_force_is_named(user, agent):
    user.write(
        PROJECTS,
        '\ufeff{"model": "opus", // mine\r\n "permissions": {"deny": ["Bash(a //b)"]},'
        '"permisions": {"deny": ["Read"]}, "permissions": {"allow": ["Bash(for", 7],'
        '"deny": ["WebSearch", "Raed(a)", "mcp__none",],}}',
    )
    session = agent()
    assert verdict(session, "a //b") == "deny"
    assert ["Raed(a)" in each or "permisions" in each for each in session.host.notices] == [
        True
    ] * 2
    listed = setup.section(setup.survey(session.host), user.project)
    assert "Set-up (2 in force, 6 not)" in listed
    assert "not in force  the deny rule WebSearch: elelem has no WebSearch tool" in listed


@pytest.mark.parametrize(
    "text", ['{"permissions": {"deny": [', "[]", "[" * 200_000, b"\xff"], ids=list("abcd")
)
def test_a_file_that_cannot_be_read_stops_start_up(user, agent, text):
    user.write(PROJECTS, text)
    with pytest.raises(HostError, match=r"settings\.json"):
        agent()


def test_linked_settings_cannot_be_written(user, agent):
    real = [permit(user, f"{name}/settings.json") for name in ("mine", "ours")]
    (user.home / ".claude").symlink_to(user.project / "mine")
    (user.project / ".claude").symlink_to("ours")
    session = agent(yes=True)
    for path in (PROJECTS, "mine/settings.json", "ours/settings.local.json", "mine/hooks/a"):
        assert session.toolbox.run("write", {"path": path, "content": "x"}).is_error
    session.toolbox.run("shell", {"command": "echo x | tee mine/settings.json ours/settings.json"})
    assert all(json.loads(each.read_text()) for each in real)


def test_two_backslashes_bind_as_one(user, agent):
    user.write("secrets/a", "")
    assert not can_read(agent(permissions={"deny": [r"read(secrets\\**)"]}), "secrets/a")
