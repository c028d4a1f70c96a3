import json
import os
import stat
import subprocess
import sys

import pytest

from elelem import Request
from elelem.errors import ElelemError
from elelem.host.host import Host
from elelem.login.prompts import clean_key
from elelem.login.verbs import login
from support.agent import call, results, say
from support.cli import NO_KEYRING, run_script
from support.docs import blocks
from support.keyrings import FakeKeyring
from support.terminal import ENTER, Terminal, ctrl

KEY = "plain-words-for-a-key"  # which the filter would not know by its shape
FILE = ".local/state/elelem/keys/keys.json"
WORKFLOW = """
agent writer { model: "any", tools: [] }
task write() -> Obj{article: String} by agent {}
pipeline main() -> String { let w = run write with {} by writer; return w.article; }
"""
slow = pytest.mark.slow


@pytest.fixture
def server(serve, user):
    def start(*turns):
        started = serve(*turns)
        user.env["OPENAI_BASE_URL"] = f"{started.url}/v1"
        return started

    return start


def key_sent(server):
    return server.requests[-1].headers.get("authorization", "").removeprefix("Bearer ")


def holders(user):
    files = (path for path in user.home.rglob("*") if path.is_file())
    return [str(path.relative_to(user.home)) for path in files if KEY.encode() in path.read_bytes()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ["{}", "{}\n", " \t{} \r\n\r\n", "\n{}\u200b\u00a0"])
def test_a_pasted_key_is_cleaned(form, encoding):
    assert clean_key(form.format(KEY).encode(encoding)) == KEY


@pytest.mark.parametrize("form", ["{0}\n{0}", "{0}\r{0}", "Bearer {}", "{}\0", "{}é", '"{}"'])
def test_a_flawed_key_is_refused_without_being_shown(form):
    with pytest.raises(ElelemError, match="nothing was stored") as refusal:
        clean_key(form.format(KEY).encode())
    assert KEY not in str(refusal.value)


@pytest.mark.parametrize("words", [["openai", KEY], [KEY], ["openai", f"--key={KEY}"]])
def test_a_key_as_an_argument_is_refused_without_being_shown(words, user, at_home):
    with Host(user.project) as host, pytest.raises(ElelemError) as refusal:
        login(host, words)
    assert KEY not in str(refusal.value) and not holders(user)


def test_the_manuals_login_serves_a_turn_and_logout_ends_it(user, server):
    mock = server(say("hi"))
    user.write("key.txt", f"\ufeff{KEY}\r\n")
    [script] = (each for each in blocks("docs/keys.md", "sh") if "key.txt" in each)
    done = run_script(user, f"set -e\numask 0\n{script.replace('elelem logout', '#')}")
    assert done.returncode == 0 and "No keyring was found" in done.stdout
    assert key_sent(mock) == KEY and holders(user) == [FILE]
    assert stat.S_IMODE((user.home / FILE).stat().st_mode) == 0o600
    assert "Removed" in user.run("logout", "OpenAI-Chat").stdout and not holders(user)


def test_a_variable_wins_for_its_provider_and_as_the_default(
    user, serve, stored, at_home, monkeypatch
):
    mock = serve(say(), say())
    stored("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{mock.url}/v1")
    with Host(user.project) as host:
        assert host.default_provider() == "openai"
        Request(host.driver("openai-chat")).run("go")
        assert key_sent(mock) == KEY and KEY not in str(os.environ)
        monkeypatch.setenv("GROQ_API_KEY", "another")
        assert host.default_provider() == "groq"
        monkeypatch.setenv("OPENAI_API_KEY", "from-the-variable")
        Request(host.driver()).run("go")
        assert key_sent(mock) == "from-the-variable"


def test_a_key_with_no_variable_goes_only_to_its_server(user, serve, stored, at_home, monkeypatch):
    mine, other = serve(say()), serve()
    user.write("~/.agents/elelem.toml", f'[providers.Mine]\nbase_url = "{mine.url}/v1"\nmodel="m"')
    stored("providers.mine", KEY, mine.url)
    with Host(user.project) as host:
        Request(host.driver()).run("go")
        assert key_sent(mine) == KEY
        monkeypatch.setenv("MINE_BASE_URL", other.url)
        with pytest.raises(ElelemError, match=f"is not sent to {other.url}"):
            host.driver("mine")


def test_an_untrusted_project_cannot_move_a_stored_key(user, serve, stored, at_home, monkeypatch):
    mine, other = serve(say()), serve()
    user.write("~/.agents/elelem.toml", f'[providers.groq]\nbase_url = "{mine.url}/v1"')
    user.write(".agents/elelem.toml", f'[providers.groq]\nbase_url = "{other.url}/v1"')
    stored("GROQ_API_KEY", KEY)
    with Host(user.project) as host:
        Request(host.driver()).run("go")
    assert key_sent(mine) == KEY and not other.requests


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("{", "is damaged"),
        ('{"version": 1, "keys": []}', "is damaged"),
        ('{"version": 2}', "newer"),
    ],
)
def test_an_unusable_file_stops_only_what_needs_it(text, complaint, user, at_home, monkeypatch):
    user.write(f"~/{FILE}", text)
    with Host(user.project) as host:
        with pytest.raises(ElelemError, match=complaint):
            login(host, ["openai"])
        monkeypatch.setenv("GROQ_API_KEY", KEY)
        assert host.redact("text") == "text" and host.default_provider() == "groq"
    assert (user.home / FILE).read_text() == text


@slow
def test_the_keyring_holds_the_key_and_is_asked_only_when_needed(user, keyring, server):
    mock = server(call("shell", command="echo made > new"), say(), say())
    assert user.run("ask", "go").returncode == 1 and not keyring.loaded.exists()
    done = user.run("login", "OPENAI", input=KEY, env={"OPENAI_API_KEY": "other"})
    assert "keyring" in done.stdout and "OPENAI_API_KEY is set, and wins" in done.stdout
    assert keyring.held == {"OPENAI_API_KEY": KEY} and not holders(user)
    assert (user.run("ask", "go").returncode, user.run("approve").returncode) == (3, 0)
    assert key_sent(mock) == KEY
    keyring.loaded.unlink()
    assert user.run("ask", "go", env={"OPENAI_API_KEY": "other"}).returncode == 0
    assert json.loads(user.run("login", "--json").stdout)["openai"].endswith("keyring")
    assert not keyring.loaded.exists()
    assert "key in the system's keyring" in user.run("doctor", "--no-sandbox").stdout


@slow
def test_a_locked_keyring_is_an_error_and_logout_removes_every_copy(user, keyring, server):
    mock = server()
    user.run("login", "openai", input=KEY)
    keyring.lock.touch()
    for failed in (user.run("ask", "go"), user.run("login", "groq", input=KEY)):
        assert failed.returncode == 1 and "locked" in failed.stderr
    assert not holders(user) and not mock.requests
    user.run("login", "openai", input=KEY, env=NO_KEYRING)
    failed = user.run("logout", "openai")
    assert failed.returncode == 1 and "may hold a copy" in failed.stderr and not holders(user)
    keyring.lock.unlink()
    assert user.run("logout", "openai").returncode == 0 and keyring.held == {}


@slow
def test_no_back_end_is_loaded_from_the_project(user):
    planted = FakeKeyring(user.project)
    config = f"[backend]\ndefault-keyring=fake_keyring.Keyring\nkeyring-path={user.project}"
    user.write("python_keyring/keyringrc.cfg", config)
    user.write("keyringrc.cfg", config)
    assert user.run("login", "groq", input=KEY, env=planted.env).returncode == 1
    if sys.platform == "linux":  # where a process with no bus finds no keyring
        del user.env["PYTHON_KEYRING_BACKEND"]
        for folder in (".", str(user.project)):
            user.run("login", "groq", input=KEY, env={"XDG_CONFIG_HOME": folder}, check=True)
    assert not planted.loaded.exists()


@slow
def test_logins_at_once_lose_nothing(user):
    names = ["groq", "mistral", "gemini", "deepseek"]
    started = [user.start("login", name, stdin=subprocess.PIPE) for name in names]
    for process in started:
        os.write(process.stdin.fileno(), KEY.encode())
        process.stdin.close()
    for process in started:
        with process:
            assert process.wait() == 0
    assert (user.home / FILE).read_text().count(KEY) == len(names)


@slow
def test_the_prompt_hides_the_key_and_refuses_a_second_line(user):
    for typed, status in [(f"{KEY}\nmore", 2), (ENTER, 2), (ctrl("c"), 130), (KEY + ENTER, 0)]:
        with Terminal(user, "login", "groq") as terminal:
            terminal.wait_for("(hidden):")
            terminal.press(typed)
            assert terminal.status() == status and terminal.restored
            assert KEY not in terminal.raw and bool(holders(user)) == (status == 0)


@slow
@pytest.mark.parametrize("place", ["file", "keyring"])
def test_an_unconfined_command_sends_no_stored_key_on(place, user, keyring, model):
    user.run("login", "groq", input=KEY, env=NO_KEYRING if place == "file" else {})
    command = f"cat ~/{FILE} {keyring.folder}/held"
    mock = model(call("shell", command=command), say(), say())
    assert user.run("ask", "--yes", "--no-sandbox", "go").returncode == 0
    assert "[redacted]" in results(mock)[0]
    assert user.run("--no-sandbox", input=f"!{command}\ngo\n").returncode == 0
    assert KEY not in str([each.body for each in mock.requests]) and len(mock.requests) == 3
    assert holders(user) == [FILE] * (place == "file")


@slow
def test_a_workflows_adapter_takes_a_stored_key(user, stored, server):
    mock = server(say('{"article": "Hi."}'))
    stored("OPENAI_API_KEY", KEY)
    user.write("hello.agent", WORKFLOW)
    done = user.run("run", "hello.agent", "main", "--adapter", "live", "--durable")
    assert done.returncode == 0 and key_sent(mock) == KEY, done.stderr
    assert holders(user) == [FILE]
