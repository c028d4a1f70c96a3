import json
import random
from pathlib import Path

import pytest

from elelem.mcp.config import McpError, describe, read
from elelem.mcp.tools import Names, _accepted
from support.docs import blocks

SERVERS = {"a": {"url": "https://example.test//mcp/*x*/", "headers": {"X": 'a,}"\\'}}}
CLEAN = json.dumps({"mcpServers": SERVERS}, indent=2)


def described(entry):
    return describe("a", entry, Path(), Path())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "// it's \"mine\n" + CLEAN.replace("\n", " /* a\nb */ // c\r"),
        CLEAN.replace("}\n", "}, // last\n"),
        CLEAN.replace("mcpServers", "servers"),
        json.dumps({"$schema": "x", **SERVERS}),
        CLEAN.replace("mcpServers", "MCP_servers"),
    ],
)
def test_files_as_people_save_them_read_alike(user, text):
    assert read(user.write("mcp.json", text)) == SERVERS


@pytest.mark.parametrize(
    "text, cause",
    [
        ('/* a\nb */ {\n"mcpServers": {"a": {} "b": {}}}', "line 3, column 24: .*',' delimiter"),
        ("{'mcpServers': {}}", "line 1, column 2: .*double quotes"),
        (r'{"mcpServers": {"a": {"args": ["\d+"]}}}', "line 1, column 33: .*escape"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ('{"mcpServer": {"a": {"command": "x"}}}', 'must hold {"mcpServers"'),
        ("[]", "must hold"),
        ('{"mcpServers": {"a": {"url": "x"}, "a": {}}}', '"a" is given twice'),
        ("[" * 100_000, "nests too deep"),
        (" " * 2_000_000, "over 1 MiB"),
        ('"\\' * 300_000, "not valid JSON"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_named_with_its_cause(user, text, cause):
    with pytest.raises(McpError, match=f"mcp.json.*{cause}"):
        read(user.write("mcp.json", text))


def test_no_string_is_mistaken_for_a_comment_or_a_trailing_comma(user):
    draw = random.Random(1)
    for _ in range(300):
        words = ["".join(draw.choices('/*,]}"\\\n a', k=draw.randrange(8))) for _ in range(4)]
        servers = {words[0]: {"args": words[1:]}}
        assert read(user.write("m.json", json.dumps({"mcpServers": servers}))) == servers


@pytest.mark.parametrize(
    "entry, cause",
    [
        ("npx", "must be an object"),
        ({}, 'either a "command" or a "url"'),
        ({"command": "x", "url": "http://a"}, "either"),
        ({"command": "x", "arg": []}, 'did you mean "args"'),
        ({"command": "x", "args": "-y"}, "Expected `array`, got `str` - at `args`"),
        ({"url": "example.test/mcp"}, "must start with https://"),
        ({"url": "http://a", "type": "ws"}, '"type" is'),
        ({"url": "http://a", "headers": {"K": "a\nb: c"}}, "one line"),
        ({"url": "http://a", "oauth": {"clientSecret": "s"}}, '"issuer"'),
        ({"url": "http://a", "headers": {"K": "${input:key}"}}, "only ${VAR}"),
    ],
)
def test_a_bad_entry_has_a_problem(entry, cause):
    assert cause in described(entry).problem


def test_other_clients_spellings_and_keys_are_accepted():
    entry = {"Command": " x ", "ARGS": [1], "env": {"A": True}, "autoApprove": [], "timeout": 5}
    assert described(entry) == described({"command": "x", "args": ["1"], "env": {"A": "true"}})
    assert described({"type": "Streamable-HTTP", "url": "http://a"}).entry.type == "http"
    assert described({"enabled": False, "command": "${NOPE}"}).entry.disabled
    assert described({"disabled": "true", "command": "x"}).entry.disabled


def test_variables_expand_once_as_in_other_clients(user, monkeypatch):
    monkeypatch.setenv("A", "${HOME} 0123")
    wanted = {
        "${env:A}": "${HOME} 0123",
        "${userHome}${/}x": f"{user.home}/x",
        "${NOPE:-by default}": "by default",
        "${NOPE:-${HOME}}": str(user.home),
        "${workspaceFolder}/${workspaceFolderBasename}": "/the/project/project",
        "$A ${UNSET} ${env:GONE}": "$A ${UNSET} ",
    }
    entry = {"command": "x", "args": list(wanted), "env": {"API_KEY": "${UNSET_KEY}"}}
    config = describe("a", entry, Path("/the/project"), Path())
    assert config.entry.args == tuple(wanted.values()) and not (config.problem or config.secrets)
    assert "UNSET is not set and the variable GONE is not set" in config.warning


@pytest.mark.parametrize(
    "name, value, entry, is_secret",
    [
        ("AWS_REGION", "us-east-1", {"env": {"AWS_REGION": "$"}}, False),
        ("SITE", "https://acme.example/wiki", {"args": ["--site", "$"]}, False),
        ("ACCOUNT_ID", "0f3a9c1b7d5e4f6a8b2c", {"args": ["$"]}, False),
        ("V", "s3cr3t-words", {"args": ["$"]}, True),
        ("MY_TOKEN", "plain-words", {"args": ["$"]}, True),
        ("V", "0f3a9c1b7d5e4f6a8b2c", {"args": ["$"]}, True),
        ("V", "plain-words", {"env": {"API_KEY": "a $"}}, True),
        ("V", "plain-words", {"args": ["--token", "$"]}, True),
        ("V", "plain-words", {"args": ["http://a/?api_key=$"]}, True),
        ("V", "plain-words", {"args": ["--header", "Authorization: Basic $"]}, True),
        ("V", "plain-words", {"args": ["pg://me:$@db"]}, True),
    ],
)
def test_only_secrets_are_secret(monkeypatch, name, value, entry, is_secret):
    monkeypatch.setenv(name, value)
    config = described(
        json.loads(json.dumps(entry).replace("$", f"${{{name}}}")) | {"command": "x"}
    )
    assert (value in config.secrets) == is_secret and value not in repr(config)


def test_scopes_may_be_one_string():
    entry = {"serverUrl": "http://a", "oauth": {"scopes": "read  write"}}
    assert described(entry).entry.oauth.scopes == ("read", "write")


def test_the_manuals_entries_are_valid(user, monkeypatch):
    monkeypatch.setenv("TRACKER_TOKEN", "t")
    entries = read(user.write("mcp.json", blocks("docs/mcp.md", "json")[1]))
    assert [described(entry).problem for entry in entries.values()] == ["", "", ""]


def test_names_are_always_valid_and_distinct():
    draw, names = random.Random(2), Names()
    pairs = {
        tuple("".join(draw.choices("aA_.é", k=draw.choice([0, 1, 2, 70]))) for _ in range(2))
        for _ in range(2000)
    }
    given = [names.of(*pair, lambda name: name == "a_a") for pair in sorted(pairs)]
    assert len({name.lower() for name in given}) == len(pairs) and "a_a" not in given
    assert all(len(name) <= 64 and name.isascii() and "." not in name for name in given)


def test_a_schema_is_a_plain_object_at_the_top():
    either = {"oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}, True]}
    assert _accepted(either) == {"type": "object", "properties": {"a": {}, "b": {}}}
