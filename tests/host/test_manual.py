import subprocess
import sys

import pytest

from elelem.base.secrets import Redactor, without_secrets
from support.agent import call, say, sent
from support.cli import run_script
from support.docs import blocks


def test_the_ask_page(user, model):
    user.write("test_it.py", "def test_it():\n    pass\n")
    model(say(repeat=4))
    result = run_script(user, "set -e\n" + "".join(blocks("docs/ask.md", "sh")))
    assert result.returncode == 0, result.stderr
    assert "\nunbroken: " in result.stderr and '"version": 1' in result.stdout


def test_the_consent_page(user, model):
    [rules], [script] = blocks("docs/consent.md", "toml"), blocks("docs/consent.md", "sh")
    user.write("~/.agents/elelem.toml", rules)
    file = user.write("app.py", "greet()\n")
    model(call("edit", path="app.py", old="greet", new="welcome"), say())
    assert run_script(user, script).returncode == 0 and file.read_text() == "welcome()\n"


def test_the_settings_page(user, agent):
    user.write("~/.agents/elelem.toml", blocks("docs/settings.md", "toml")[0])
    session = agent()
    assert (session.provider_name, session.settings.effort) == ("anthropic", "high")
    assert session.toolbox.run("shell", {"command": "terraform apply"}).text.startswith("Refused")


def run_example(user, containing):
    """Run the one example in plugins.md that has this text. Its own asserts are the test."""
    [example] = [code for code in blocks("docs/plugins.md") if containing in code]
    command = [sys.executable, "-c", example]
    run = subprocess.run(command, env=user.env, cwd=user.project, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_the_example_that_runs_tools_and_records_changes(user):
    run_example(user, "session.recording(")
    assert (user.project / "VERSION").exists()
    assert user.run("undo").returncode == 0
    assert not (user.project / "VERSION").exists()
    assert (user.project / "docs/a.txt").read_text() == "one"


def test_the_example_of_questions(user):
    run_example(user, "ApprovalAsked")
    assert (user.project / "note.txt").read_text() == "hi\n"


def test_the_example_of_events_as_json(user):
    run_example(user, "event_from_json")


def test_the_example_of_before_done(user, model):
    [plugin] = [code for code in blocks("docs/plugins.md") if "before_done" in code]
    user.write("~/.agents/plugins/changelog.py", plugin)
    server = model(say(), call("write", path="CHANGELOG.md", content="Tidied.\n"), say())
    assert user.run("ask", "--yes", "tidy up").returncode == 0
    assert sent(server, 1)[-1]["content"] == "Describe your change in CHANGELOG.md."

    (user.project / "CHANGELOG.md").unlink()
    server = model(say(repeat=9))
    result = user.run("ask", "--yes", "tidy up")
    assert (result.returncode, len(server.requests)) == (1, 4)
    assert "a plugin still objects" in result.stderr


@pytest.mark.parametrize(
    ("name", "value", "blanked"),
    [
        ("PGPASSWORD", "s3cret-pw", True),
        ("NPM_TOKEN", "abcd1234", True),
        ("PLAIN", "ghp_A1b2C3d4E5f6G7h8", True),
        ("PGPASSWORD", "postgres", False),
        ("PGPASSWORD", "abc-123", False),
        ("SIGNING_KEY", "~/keys/signing", False),
        ("AUTH_METHOD", "client-certificate", False),
        ("TOKEN_URL", "https://login.example/token", False),
        ("PASSWORD_FILE", "passwords.txt", False),
    ],
)
def test_the_rule_for_secrets(name, value, blanked):
    assert without_secrets({name: value}) == {}
    assert Redactor({name: value})(value) == ("[redacted]" if blanked else value)
