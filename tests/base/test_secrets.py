import json
import random
import string

import pytest

from elelem.base.secrets import Redactor, is_secret_name, missing_key, without_secrets
from elelem.delegates.scrub import Scrubber
from elelem.mcp import config
from support.agent import say

VALUE = "c0rrect-horse-battery"
SECRET_NAMES = """
    PGPASSWORD GITHUB_PAT OPENAI_APIKEY STRIPE_SECRET_KEY MYSQL_PWD NPM_TOKEN npm_config__authToken
    SENTRY_DSN DB_PASS GPG_PASSPHRASE SLACK_WEBHOOK_URL API_KEY2 API_TOKEN_2 OPENAIKEY
    DB_PASSWORD_PROD
    clientSecret X-Api-Key Authorization Cookie
"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_every_part_of_elelem_agrees_on_a_secret(name, tmp_path):
    environ = {name: VALUE}
    assert without_secrets(environ) == {}
    assert Redactor(environ)(f"a {VALUE}.") == "a [redacted]."
    assert Scrubber(environ).line(f"a {VALUE}.", 100) == "a [redacted]."
    server = config.describe("s", {"command": "x", "env": environ}, tmp_path, tmp_path)
    assert server.secrets == {VALUE}


@pytest.mark.parametrize(
    "name",
    ["PWD", "OLDPWD", "PATH", "KEYMAP", "MONKEY", "GIT_AUTHOR_NAME", "MAX_TOKENS", "COMPASS"],
)
def test_a_look_alike_name_is_no_secret(name):
    assert not is_secret_name(name)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("POSTGRES_PASSWORD", "postgres"),
        ("DB_PASS", "abc123"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-XXXX/agent.1"),
        ("TLS_KEY", "/etc/tls/server.key"),
        ("DEPLOY_KEY", "~/.ssh/id_deploy"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "./config/account.json"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("HOST_AUTH_METHOD", "scram-sha-256"),
        ("AUTH_URL", "http://localhost:3000"),
        ("AUTH_SERVICE", "auth-service"),
        ("AUTH_EMAIL", "dev2@example.com"),
        ("AUTH_CLIENT_ID", "0oa1b2c3d4e5f6g7h8"),
        ("CACHE_KEY_PREFIX", "my-project"),
        ("CORS_ALLOW_HEADERS", "Content-Type"),
    ],
)
def test_ordinary_values_are_withheld_but_never_blanked(name, value):
    assert without_secrets({name: value}) == {}
    assert Redactor({name: value})(f"see {value}") == f"see {value}"


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ("postgres://app:s3cr3t%21pass@db/app", "s3cr3t!pass"),
        ("https://db/app?password=s3cr3t-pass&x=1", "s3cr3t-pass"),
        ("redis://:first-pass1@a,redis://:second-pass2@b", "first-pass1"),
        ("redis://:first-pass1@a,redis://:second-pass2@b", "second-pass2"),
        ("AKIA" + "A1" * 8, "AKIA" + "A1" * 8),
        ("sk_" + "a1" * 12, "sk_" + "a1" * 12),
        ("sk-" + "a1" * 12, "sk-" + "a1" * 12),
        ("Bearer abcdef0123456789", "abcdef0123456789"),
    ],
)
def test_a_key_under_an_innocent_name_is_known_by_its_shape(value, secret):
    assert without_secrets({"THING": value}) == {}
    assert Redactor({"THING": value})(f"<{secret}>") == "<[redacted]>"


@pytest.mark.parametrize("name", ["GH_TOKENS", "SECRET_KEY_BASE", "OTEL_EXPORTER_OTLP_HEADERS"])
def test_under_a_doubtful_name_a_random_value_is_a_secret(name):
    environ = {name: "a1b2c3d4e5f6g7h8"}
    assert without_secrets(environ) == {} and Redactor(environ)(environ[name]) == "[redacted]"


def test_a_port_is_no_password_and_the_databases_password_may_hold_anything():
    registry = "https://host:8080/packages/@scope"
    assert Redactor({"REGISTRY": registry})(registry) == registry
    redact = Redactor({"ELELEM_DATABASE_URL": "postgresql://u:my long/pass@h/db"})
    assert redact("it is my long/pass") == "it is [redacted]"


def test_a_key_that_starts_with_a_slash_is_no_path():
    key = "/K7MDENG/bPxRfiCYzz0123456789"
    assert Redactor({"AWS_SECRET_ACCESS_KEY": key})(key) == "[redacted]"


def test_sealed_json_holds_no_secret_and_comes_back_whole():
    chance = random.Random(13)
    alphabet = string.ascii_letters + string.digits + '"\\é-_ '
    for _ in range(200):
        keys = ["k" + "".join(chance.choices(alphabet, k=12)) + "9" for _ in range(3)]
        environ = {"A_KEY": keys[0], "B_TOKEN": keys[0] + keys[1], "PGPASSWORD": keys[2]}
        words = chance.choices([*keys, "plain", "[redacted]"], k=6)
        text = json.dumps({"command": "".join(words)}, ensure_ascii=False)
        redact = Redactor(environ)
        sealed = redact.sealed(text)
        assert redact(sealed) == sealed and redact.unsealed(sealed) == text


def test_a_mark_is_filled_only_under_its_own_seal_and_names_what_is_missing():
    sealed = Redactor({"A_KEY": VALUE}).sealed(json.dumps({"x": VALUE}))
    assert missing_key(Redactor({}).unsealed(sealed)) == "A_KEY"
    forged = "0" * 16 + sealed[16:]
    assert VALUE not in Redactor({"A_KEY": VALUE}).unsealed(forged)


def test_what_the_sandbox_hides_is_not_saved(user, model):
    model(say())
    environ = {name: f"{VALUE}-{name}" for name in ("PGPASSWORD", "GITHUB_PAT", "OPENAI_APIKEY")}
    assert user.run("ask", " ".join(environ.values()), env=environ).returncode == 0
    saved = b"".join(path.read_bytes() for path in user.home.rglob("*") if path.is_file())
    assert b"[redacted] [redacted] [redacted]" in saved and VALUE.encode() not in saved
