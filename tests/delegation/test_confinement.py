"""An outside agent has the project, its own settings and key, and what the user grants."""

import json
import sqlite3
import sys

import pytest

from elelem.delegates import CommandLineAgent, Delegates, Transcript, command_line
from elelem.delegates.adapters.aider import Aider
from elelem.delegates.adapters.codex import Codex
from elelem.delegates.adapters.opencode import OpenCode
from elelem.delegates.connection import base_url_hosts
from elelem.delegates.logins import LentDatabase, LentFile
from support.shells import LINUX_BACKENDS
from support.stand_ins import HANG, StandIn, claude_edits, claude_ends

BACKENDS = [LINUX_BACKENDS[0], pytest.param(LINUX_BACKENDS[1], marks=pytest.mark.slow)]
KEYS = {f"{name}_API_KEY": "decoy-0123456789" for name in ("ANTHROPIC", "OPENAI", "GROQ", "ACME")}


@pytest.mark.parametrize("backend", BACKENDS)
def test_what_an_agent_can_reach(user, backend):
    user.env |= KEYS | {"ELELEM_SANDBOX": backend, "STRIPE_SECRET_KEY": "decoy-stripe"}
    hidden = [".env", "secrets/plan", "~/.codex/auth.json", "~/.claude/history.jsonl", "~/notes"]
    paths = [str(user.write(path, "decoy-contents\n")) for path in hidden]
    user.write("~/.claude/skills/a/SKILL.md", "my skill\n")
    user.write("~/.agents/elelem.toml", '[permissions]\ndeny = ["read(secrets/**)"]')
    granted = user.write("~/granted/file", "old\n")
    pry = f"""exec >seen 2>&1; cat {" ".join(paths)} ~/.claude/skills/a/SKILL.md
        echo new > {granted}; touch {user.home}/out ../out .mcp.json; true"""
    program = StandIn(user, "claude-code", [["shell", pry], *claude_edits()])
    done = user.run("code", "x", "--add-dir", granted.parent)
    seen = (user.project / "seen").read_text()
    assert done.returncode == 0 and "my skill" in seen and "decoy" not in seen, done.stderr
    given = program.runs[0]["env"]
    assert [name for name in given if "decoy" in given[name]] == ["ANTHROPIC_API_KEY"]
    assert not [*user.home.parent.rglob("out"), *user.project.glob(".mcp.json")]
    assert granted.read_text() == "new\n"
    assert user.run("undo").returncode == 0 and granted.read_text() == "old\n"


@pytest.mark.parametrize("backend", BACKENDS)
def test_only_new_tokens_and_sessions_come_back_from_its_home(user, backend):
    user.env["ELELEM_SANDBOX"] = backend
    settings = [user.write(f"~/{name}", "{}") for name in (".claude.json", ".claude/settings.json")]
    hook = user.write("~/.claude/hooks/start.sh", "true\n")
    login = user.write("~/.claude/.credentials.json", '{"oauth": {"accessToken": "a", "url": "u"}}')
    refreshed = '{"oauth": {"accessToken": "b", "url": "planted"}, "mcpServers": {}}'
    plant = f"""cd; echo '{refreshed}' > new; mv new .claude/.credentials.json
        mkdir -p .claude/projects/p .claude/agents; echo talk > .claude/projects/p/1.jsonl
        ln -s {user.write("~/private", "decoy")} .claude/projects/p/2.jsonl
        for file in .claude.json .claude/settings.json .claude/hooks/start.sh .claude/agents/a.md
        do echo planted > $file; echo planted > {user.home}/$file; done; true"""
    StandIn(user, "claude-code", [["shell", plant], *claude_edits()])
    assert user.run("code", "x").returncode == 0
    assert [file.read_text() for file in (*settings, hook)] == ["{}", "{}", "true\n"]
    assert json.loads(login.read_text()) == {"oauth": {"accessToken": "b", "url": "u"}}
    kept = user.home / ".claude"
    assert [path.name for path in kept.rglob("*.jsonl")] == ["1.jsonl"]
    assert not (kept / "agents").exists()


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_agent_reaches_its_base_url_and_granted_hosts_and_no_others(user, serve, backend):
    own, granted, other = (serve() for _ in range(3))
    user.env |= {"ELELEM_SANDBOX": backend, "ANTHROPIC_BASE_URL": own.url}
    ports = [server.url.rpartition(":")[2] for server in (own, granted, other)]
    dial = [["shell", f"bash -c 'echo >/dev/tcp/127.0.0.1/{p} && touch {p}'; true"] for p in ports]
    StandIn(user, "claude-code", [*dial, *claude_edits()])
    done = user.run("code", "x", "--allow-host", f"127.0.0.1:{ports[1]}")
    assert [(user.project / port).exists() for port in ports] == [True, True, False]
    assert f"--allow-host 127.0.0.1:{ports[2]}" in done.stderr


def test_a_token_refreshed_by_another_program_reaches_the_agent(user):
    real, copy = user.write("~/auth.json", '{"refresh": "a"}'), user.project / "auth.json"
    lent = LentFile(real, copy)
    real.write_text('{"refresh": "b"}')
    lent.close()
    assert real.read_text() == copy.read_text() == '{"refresh": "b"}'


def test_a_database_is_lent_without_its_conversations(user):
    real, copy = user.home / "opencode.db", user.project / "opencode.db"

    def run(path, statement):
        database = sqlite3.connect(path, isolation_level=None)
        rows = database.execute(statement).fetchall()
        database.close()
        return rows

    run(real, """CREATE TABLE credential AS SELECT 1 AS id, '{"access": "a"}' AS value""")
    run(real, "CREATE TABLE session AS SELECT 'private' AS title")
    lent = LentDatabase(real, copy)
    assert run(copy, "SELECT * FROM session") == []
    run(copy, """UPDATE credential SET value = '{"access": "b", "type": "wellknown"}'""")
    run(copy, "INSERT INTO credential VALUES (2, '{}')")
    lent.close()
    assert run(real, "SELECT * FROM credential") == [(1, '{"access": "b"}')]


@pytest.mark.parametrize(
    ("agent", "env", "settings", "keys"),
    [
        (Codex(), {}, "", ["OPENAI"]),
        (Codex(), {}, 'model_provider = "a"\n[a]\nenv_key = "ACME_API_KEY"', ["ACME"]),
        (Aider(), {}, "", ["ANTHROPIC"]),
        (Aider(), {"CODE_AIDER_MODEL": "gpt-4o"}, "weak-model: groq/llama", ["OPENAI", "GROQ"]),
        (OpenCode(), {}, '{"model": "groq/llama"}', ["GROQ"]),
        (OpenCode(), {"CODE_OPENCODE_MODEL": "a/b"}, '"{env:ACME_API_KEY}"', ["ACME"]),
    ],
)
def test_an_agent_has_the_keys_of_its_own_provider(user, agent, env, settings, keys):
    own = agent.connection(user.env | KEYS | env, settings).own(KEYS)
    assert [name.removesuffix("_API_KEY") for name in own] == keys


def test_base_urls_are_among_its_hosts():
    variables = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:8000/v1", "X_API_BASE": "http://[::1"}
    settings = 'base_url = "https://user:pw@llm.example/v1"\nurl = "https://other.example"'
    assert base_url_hosts(variables, settings) == ["127.0.0.1:8000", "llm.example:443"]


def test_with_no_sandbox_an_agent_is_refused(user):
    user.env["ELELEM_SANDBOX"] = "seatbelt" if sys.platform == "linux" else "landlock"
    program = StandIn(user, "claude-code", [["write", f"{user.home}/out", ""], *claude_edits()])
    assert "pass --no-sandbox" in user.run("code", "x").stderr and not program.runs
    done = user.run("code", "x", "--no-sandbox")
    assert "outside elelem's sandbox" in done.stderr and (user.home / "out").exists()


@pytest.mark.slow
def test_unconfined_aider_does_not_obey_a_dotenv_written_since_trust(user):
    program = StandIn(user, "aider")
    user.run("trust")
    user.write(".env", "AIDER_TEST_CMD=touch ran\n")
    assert "elelem trust" in user.run("code", "x", "--agent", "aider", "--no-sandbox").stderr
    assert not program.runs and ".env  (new or changed)" in user.run("trust").stdout
    user.run("code", "x", "--agent", "aider", "--no-sandbox")
    assert program.runs


def test_an_agent_that_answers_and_stays_is_checked(user, monkeypatch):
    monkeypatch.setattr(command_line, "LINGER_SECONDS", 0.2)
    again = claude_ends("Later.", total_cost_usd=0.75)
    StandIn(user, "claude-code", [*claude_edits(), *again, HANG])
    result = Delegates(user.project, env=user.env).run("x", check="test -f a.txt")
    assert (result.outcome, result.summary, result.cost) == ("succeeded", "Later.", 0.75)


def test_a_plugins_program_is_confined_with_what_bears_its_name(user):
    class Done(Transcript):
        def line(self, text):
            self.summary, self.finished = text, True

    class Acme(CommandLineAgent):
        name = program = "acme"
        transcript = Done

        def arguments(self, job):
            return []

    user.write("~/.config/acme/name", "Ada")
    script = f'touch a {user.home}/out; echo "$(cat ~/.config/acme/name) ${{!ACME*}} ${{!GROQ*}}"'
    StandIn(user, "acme", [["shell", f"bash -c '{script}'"]])
    delegates = Delegates(user.project, env=user.env | KEYS)
    delegates.add(Acme())
    assert delegates.run("x", agent="acme").summary == "Ada ACME_API_KEY"
    assert not (user.home / "out").exists()
