"""A deny rule binds as people type it, or start-up stops and names it."""

import json
import subprocess
import sys
import unicodedata

import pytest

from elelem.host.errors import HostError
from elelem.testing import call
from support.agent import one_line
from support.cli import run_script


def deny(user, *rules, where="~/"):
    text = f"[permissions]\ndeny = {json.dumps(rules, ensure_ascii=False)}\n"
    user.write(f"{where}.agents/elelem.toml", text)


def shown(agent, *calls):
    session = agent(*calls, "Done.", yes=True)
    session.turn("go")
    return "\n".join(each.text for each in session.conversation.messages if each.role == "tool")


def is_hidden(agent, path):
    calls = call("read", path=path), call("shell", command=f"cat '{path}'")
    return "plain words" not in shown(agent, *calls)


DECOMPOSED = unicodedata.normalize("NFD", "clés")


@pytest.mark.parametrize(
    ("rule", "path"),
    [
        ('read("secrets/**")', "secrets/a"),
        ("Read( './secrets/' )", "secrets/a"),
        ("read(“secrets/**”)", "secrets/a"),
        ("read(secrets\\**)", "secrets/a"),
        ("read(app/[id]/token.ts)", "app/[id]/token.ts"),
        ("read(**/[...slug]/*.{ts,js})", "app/[...slug]/a.ts"),
        ("read({{name}}/a)", "{{name}}/a"),
        ("read(clés/**)", f"{DECOMPOSED}/a"),
        (f"read({DECOMPOSED})", "clés/a"),
        ("read($HOME/../project/a)", "a"),
    ],
)
def test_a_rule_binds_as_it_was_typed(user, agent, rule, path):
    user.write(path, "plain words")
    user.write("other", "plain words")
    deny(user, rule)
    assert is_hidden(agent, path)
    assert "plain words" in shown(agent, call("read", path="other"))


@pytest.mark.parametrize(
    "rule",
    [
        *("raed(secrets/**)", ".env", "*.secret", "files(secrets/**)", "read(a/**, b/**)"),
        *("read(a/**; b/**)", "read(a/** b/**)", "read(*.pem *.key)"),
        *("read(a | b)", 'read(path="a")', 'read("a)', "read(!a)", "read($PWD/a)", 'read("")'),
        *("read(a) read(b)", r"read(^.*\.pem$)"),
    ],
)
def test_a_rule_that_cannot_be_understood_stops_start_up(user, agent, rule):
    deny(user, rule)
    with pytest.raises(HostError) as refusal:
        agent()
    assert "elelem.toml" in str(refusal.value) and rule[:5] in str(refusal.value)


def test_rules_for_tools_that_come_later_are_no_error(user, agent):
    deny(user, "github_*", "mcp__db__drop", "deploy(prod)", "network(*.example.com)", "read({a,b})")
    assert agent().settings.permissions.deny


@pytest.mark.parametrize("heading", ["web", "providers.work", "providers.work.quirks", "mine"])
def test_rules_below_another_heading_are_named(user, agent, heading):
    user.write("~/.agents/elelem.toml", f'[{heading}]\npermissions.deny = ["read(a)"]\n')
    with pytest.raises(HostError, match=rf"`permissions` stands below \[{heading}\]"):
        agent()


@pytest.mark.parametrize("heading", ["web", "providers.work", "shell"])
def test_an_unknown_key_is_named_in_every_table(user, agent, heading):
    user.write("~/.agents/elelem.toml", f'[{heading}]\ndeny = ["read(a)"]\n')
    with pytest.raises(HostError, match="`deny`"):
        agent()


def test_a_table_that_nothing_reads_is_named(user, agent):
    user.write("~/.agents/elelem.toml", '[sandboxing]\ndeny = ["read(a)"]\n')
    assert agent().host.notices == ["no plugin reads the table [sandboxing] in the settings"]


def test_what_tightens_is_inherited_from_the_repositorys_top(user, agent, monkeypatch):
    user.write(".git/HEAD", "")
    hidden = ["secrets/a", "deep/b.token", "../top/c"]
    for path in [*hidden, "top/c", ".env"]:
        user.write(f"pkg/{path}", "plain words")
    user.write(
        ".agents/elelem.toml",
        'max_rounds = 9\ncheck = "false"\n[shell]\nforbidden = ["rmdir"]\n[permissions]\n'
        'deny = ["read(pkg/secrets/**)", "read(*.token)", "read(top/**)"]\nallow = ["read(.env)"]',
    )
    monkeypatch.chdir(user.project / "pkg")
    assert all(is_hidden(agent, path) for path in [*hidden, ".env"])
    assert not is_hidden(agent, "top/c")
    settings = agent().settings
    assert (settings.max_rounds, settings.check, settings.shell.forbidden) == (9, None, ("rmdir",))
    assert set(settings.rule_origins.values()) == {str(user.project / ".agents/elelem.toml")}


def test_a_project_inside_a_denied_folder_is_denied(user, agent, monkeypatch):
    user.write(".git/HEAD", "")
    deny(user, "read(private)", where="")
    monkeypatch.chdir(user.write("private/deep/a", "plain words").parent)
    assert "deny rule" in shown(agent, call("read", path="a"))


@pytest.mark.slow
def test_many_rules_and_many_wildcards_are_judged(user, agent):
    rules = [f"read(folder{number}/*.txt)" for number in range(1100)]
    deny(user, *rules, "read(*a*a*a*a*a*a*a*a*b)", where="")
    user.write("a" * 200, "plain words")
    user.write("folder1099/x.txt", "plain words")
    assert is_hidden(agent, "folder1099/x.txt") and not is_hidden(agent, "a" * 200)


def test_tools_see_the_files_that_commands_see(user, agent, monkeypatch):
    user.write(".git/HEAD", "")
    user.write("lib/b.txt", "beside")
    user.write("lib/.env", "A=hidden")
    monkeypatch.chdir(user.write("pkg/a", "").parent)
    text = shown(
        agent,
        call("shell", command="echo one > $TMPDIR/out.txt; echo two > /tmp/two.txt"),
        *(call("read", path=p) for p in ("$TMPDIR/out.txt", "/tmp/two.txt", "../lib/b.txt")),
        call("write", path="${TMPDIR}/in.txt", content="three"),
        call("shell", command="cat $TMPDIR/in.txt"),
        call("search", pattern="e", path="../lib"),
        call("read", path="../lib/.env"),
        call("write", path="../lib/b.txt", content=""),
    )
    assert all(each in text for each in ("1|one", "1|two", "1|beside", "\nthree", "L1: beside"))
    assert "A=hidden" not in text and (user.project / "lib/b.txt").read_text() == "beside"


def test_a_granted_folder_cannot_be_aimed_elsewhere_by_a_link(user, agent):
    user.write("~/.agents/elelem.toml", 'add_dirs = ["shared/data", "../beside"]')
    (user.project / "shared").symlink_to(user.home)
    with pytest.raises(HostError, match="shared/data, which leads through a link"):
        agent()


def test_python_dash_m_imports_nothing_from_the_project(user):
    user.write("~/.agents/elelem.toml", "max_rounds = 5")
    user.write("tomllib.py", "raise SystemExit('the project ran')")
    command = [sys.executable, "-m", "elelem", "ask", "-p", "stub", "hi"]
    done = subprocess.run(command, cwd=user.project, env=user.env, input=b"", capture_output=True)
    assert done.returncode == 0, done.stderr


def test_python_dash_m_in_a_deleted_folder_says_so(user):
    script = f'mkdir gone; cd gone; rmdir ../gone; "{sys.executable}" -m elelem ask -p stub hi'
    assert "has been deleted" in one_line(run_script(user, script))
