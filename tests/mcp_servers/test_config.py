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
        ('{"a": {"command": "x"}}', 'must hold {"mcpServers"'),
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
        ({"command": "${NOPE}"}, "NOPE is not set"),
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


def test_variables_expand_once_and_all_but_paths_are_secret(user, monkeypatch):
    monkeypatch.setenv("A", "${HOME}-0123")
    args = ["${env:A}", "${HOME}/x", "${NOPE:-by default}", "$A", "pg://me:pass-word@db"]
    config = described({"command": "x", "args": args, "env": {"API_KEY": "written-out"}})
    assert config.entry.args[:4] == ("${HOME}-0123", f"{user.home}/x", "by default", "$A")
    assert config.secrets == {"${HOME}-0123", "pass-word", "written-out"}
    assert "written-out" not in repr(config)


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
