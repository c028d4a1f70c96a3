"""No secret reaches a provider or saved state, by whatever road; ordinary values do."""

import asyncio
import base64
import random
import string

import pytest

from elelem import Allow
from elelem.base import secrets
from elelem.base.secrets import Redactor
from elelem.delegates.scrub import without_known_secrets
from elelem.testing import call
from elelem.workspace.secret_files import secrets_of
from support import agent as script
from support.cli import run_script

VALUE, OLD = "v4lue-0f-the-Secret", "0ld-value-0f-the-Secret"
GIT = "git -c user.name=A -c user.email=a@example.com"


def sent(session):
    return repr(session.provider.requests[-1])


def saved(user):
    return b"".join(path.read_bytes() for path in user.home.glob(".local/state/elelem/state.db*"))


def after(agent, *calls, **flags):
    session = agent(*calls, "Done.", **{"yes": True} | flags)
    session.turn("go")
    return session


@pytest.mark.parametrize(
    "road",
    [
        call("read", path="deep/compose.yml"),
        call("search", pattern="PASSWORD"),
        call("shell", command="cat deep/compose.yml; exit 1"),
        call("shell", command="seq 2221 | head -c 9990; tail -c 20 deep/compose.yml; seq 9999"),
    ],
)
def test_a_value_of_a_secret_file_is_blanked_wherever_it_turns_up(user, agent, road):
    user.write("deep/.env", f"\ufeffDEBUG=development\r\nexport DB_PASSWORD='{VALUE}' # mine\r\n")
    user.write("deep/compose.yml", f"mode: development\nPASSWORD: {VALUE}\n")
    session = after(agent, road, call("read", path="deep/compose.yml", limit=1))
    assert VALUE[:8] not in sent(session) and VALUE[:8].encode() not in saved(user)
    assert "[redacted]" in sent(session) and "mode: development" in sent(session)


def test_git_gives_away_no_version_of_a_secret_file(user, agent):
    user.write(".agents/elelem.toml", '[permissions]\ndeny = ["read(private/**)"]')
    user.write("private/plan.txt", "we launch on a Tuesday\n")
    steps = [f"echo TOKEN={v} > .env; git add -A; {GIT} commit -qm next" for v in (OLD, VALUE)]
    assert run_script(user, "; ".join(["git init -q", *steps])).returncode == 0
    commands = "git show HEAD~:.env", "git log -p", "git grep TOKEN HEAD HEAD~"
    text = sent(after(agent, *(call("shell", command=command) for command in commands)))
    assert not any(each in text for each in (OLD, VALUE, "Tuesday")) and "read(private" in text


def test_git_gives_away_no_line_of_a_denied_file_and_keeps_those_of_others(user, agent):
    user.write(".agents/elelem.toml", '[permissions]\ndeny = ["read(private/**)"]')
    user.write("private/plan.txt", "we launch on a Tuesday\nall rights reserved\n")
    user.write("public.txt", "we launch soon\nall rights reserved\n")
    assert run_script(user, f"git init -q; git add -A; {GIT} commit -qm one").returncode == 0
    commands = [
        "git show HEAD:private/plan.txt",
        "git grep -n launch HEAD",
        "git log -p --color=always --no-prefix -- private/ | tail -3",
        "git log -p -- . | grep -A1 soon",
        "wait %1",
    ]
    started = call("shell", command=commands[0], background=True)
    text = sent(after(agent, started, *(call("shell", command=command) for command in commands)))
    assert "Tuesday" not in text and "public.txt:1:we launch soon" in text
    assert text.count("all rights reserved") == 1


def test_the_environment_readable_files_urls_and_tracebacks(user, agent, monkeypatch):
    monkeypatch.setenv("GITHUB_PAT", OLD)
    user.write(".envrc", f"use flake\nexport STRIPE_KEY={VALUE}\n")
    user.write("urls", "https://me:hunter22@example.com postgres://postgres:postgres@db\n")
    session = agent(call("read", path=".envrc"), call("read", path="urls"), call("fails"), "Done.")

    def fails() -> str:
        """Raises."""
        raise RuntimeError(f"bad key {OLD}")

    session.toolbox.add(fails, read_only=True)
    session.instructions["mine"] = f"The key is {VALUE}."
    session.turn(f"My token is {OLD}")
    text = sent(session)
    assert not any(each in text for each in (VALUE, OLD, "hunter22"))
    assert all(each in text for each in ("use flake", "me:[redacted]@", "postgres:postgres@db"))


def test_a_users_command_and_a_mention_are_filtered(user, model):
    user.write("a/b/.env", f"API_KEY={VALUE}\n")
    user.write("c/.envrc", f"export TOKEN={OLD}\n")
    user.write("~/.aws/credentials", "aws_secret_access_key = wJ4lrXUtnFEMI1K7MDENGbPxRfi\n")
    server = model(script.say())
    user.run(input="!cat a/b/.env ~/.aws/credentials\nSee @c/.envrc\n")
    text = repr(server.requests[0].body)
    assert text.count("[redacted]") == 3 and not any(v in text for v in (VALUE, OLD, "wJ4lr"))


def test_the_mark_is_never_written_in_a_secrets_place(user, agent):
    user.write(".env", f"PASSWORD={VALUE}\n")
    file = user.write("compose.yml", f"port: 1\npassword: {VALUE}\n")
    after(
        agent,
        call("read", path="compose.yml"),
        call("write", path="compose.yml", content="port: 2\npassword: [redacted]\n"),
        call("edit", path="compose.yml", old="port: 1", new="port: 3"),
    )
    assert file.read_text() == f"port: 3\npassword: {VALUE}\n"


def test_a_plugins_own_call_gets_the_real_text(user, agent):
    user.write(".env", f"PASSWORD={VALUE}\n")
    user.write("a", VALUE)
    assert VALUE in agent().toolbox.run("read", {"path": "a"}).text


def test_a_waiting_call_keeps_a_files_secret_out_of_the_store_and_still_runs(user, agent):
    user.write(".env", f"PASSWORD={VALUE}\n")
    first = after(agent, call("write", path="a", content=VALUE), yes=False)
    assert VALUE.encode() not in saved(user)
    secrets._learnt.clear()
    asyncio.run(agent("Done.", conversation=first.conversation.id).adecide(Allow()))
    assert (user.project / "a").read_text() == VALUE


def test_a_value_that_the_example_file_has_too_is_no_secret(user, agent):
    for name in (".env", ".env.example"):
        user.write(name, "SECRET_KEY=change-me-in-production\n")
    assert "change-me-in" in sent(after(agent, call("read", path=".env.example")))


def test_a_private_key_is_blanked_line_by_line_and_a_certificate_is_not():
    rng = random.Random(0)
    key, certificate = (base64.encodebytes(rng.randbytes(300)).decode() for _ in range(2))
    blocks = (("CERTIFICATE", certificate), ("RSA PRIVATE KEY", key))
    text = "".join(f"-----BEGIN {kind}-----\n{body}-----END {kind}-----\n" for kind, body in blocks)
    secrets.learn(secrets_of(text, is_denied=True))
    blanked = Redactor({})(text)
    assert certificate in blanked and not any(line in blanked for line in key.split())


def test_the_short_last_line_of_a_private_key_is_blanked():
    text = f"-----BEGIN PRIVATE KEY-----\n{'Ab3x' * 16}\n6lqZUjju\n-----END PRIVATE KEY-----\n"
    assert "6lqZUjju" in secrets_of(text, is_denied=True).values()


def test_a_secret_that_a_command_has_cut_short_is_blanked_and_a_common_start_is_not():
    key = "sk-ant-api03-zq81Hs7dPw0aLmx3Vb7Kq"
    redact = Redactor({"API_KEY": key, "JWT_TOKEN": "eyJhbGciOiJIUzI1NiJ9.e30aaaaaaaaa.b1"})
    cut = f"KEY={key[:-1]}\n'{key[:26]}...'\n{key[:-5]}"
    assert redact(cut) == "KEY=[redacted]\n'[redacted]...'\n[redacted]"
    ordinary = f"sk-ant-api03-...\neyJhbGciOiJIUzI1NiJ9...\n{key[:26]}Other\n"
    assert redact(ordinary) == ordinary


def test_an_edit_of_the_mark_is_told_what_the_mark_stands_for(user, agent):
    user.write(".env", f"PASSWORD={VALUE}\n")
    user.write("compose.yml", f"password: {VALUE}\n")
    edit = call("edit", path="compose.yml", old="password: [redacted]", new="password: $PASSWORD")
    assert "stands for a secret in the file" in sent(after(agent, edit))


@pytest.mark.parametrize("seed", range(3))
def test_a_secret_is_found_however_its_line_is_written(seed):
    rng = random.Random(seed)
    shapes = ["{n}={v}", 'export {n}="{v}"', "{n} = '{v}'  # note", "  {n}: {v}", '"{n}": "{v}",']
    for _ in range(200):
        letters = string.ascii_letters + string.digits + "-_!*+/.@^&"
        value = "x1" + "".join(rng.choices(letters, k=rng.randrange(8, 50)))
        line = rng.choice(shapes).format(n=rng.choice(["API_KEY", "db.password", "Token"]), v=value)
        text = rng.choice(["\n", "\r\n"]).join(["PORT=8000", line, "HOST=db.example.com", ""])
        assert set(secrets_of(text, is_denied=False).values()) == {value}, text


def test_a_variable_that_commands_get_is_still_not_sent_or_saved(user, agent, monkeypatch):
    user.write("~/.agents/elelem.toml", '[shell]\npass_env = ["DEPLOY_TOKEN"]')
    monkeypatch.setenv("DEPLOY_TOKEN", VALUE)
    session = after(agent, call("shell", command="echo is $DEPLOY_TOKEN"))
    assert "is [redacted]" in sent(session) and VALUE.encode() not in saved(user)


def test_an_agent_that_is_handed_a_task_is_told_no_secret(user):
    user.write(".env", f"API_KEY={VALUE}\n")
    prompt = f"Use {VALUE} with https://me:hunter22@example.com"
    told = without_known_secrets(prompt, user.project)
    assert told == "Use [redacted] with https://me:[redacted]@example.com"
