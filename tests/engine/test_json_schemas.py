import json
import socket
from dataclasses import dataclass

import pytest

from elelem import tool
from elelem.errors import InvalidRequest, SchemaMismatch
from elelem.testing import call
from support.engine import auto, results, scripted

PAIR = {"prefixItems": [{"type": "integer"}, {"type": "string"}], "items": False}
LETTERS = {"type": "string", "pattern": r"^\p{L}+$"}
OPTIONAL = {"anyOf": [{"type": "object", "required": ["a"]}, {"type": "null"}]}


def calling(schema, value):
    taking = {"type": "object", "properties": {"x": schema}}
    made = tool(lambda x: "ran", name="f", schema=taking)
    return auto(call("f", x=value), "ok", tools=[made])


@pytest.mark.parametrize(
    ("schema", "right", "wrong", "told"),
    [
        (PAIR, [1, "a"], ["a", "a"], "arguments.x[0]: must be integer"),
        (PAIR, [1.0, "a"], [1, "a", 2], "arguments.x[2]: no value is allowed here"),
        (LETTERS, "Größe", "a1", r'arguments.x: "a1" does not match "^\p{L}+$"'),
        ({"enum": [*"abcdef"]}, "f", "g", 'must be one of ["a","b","c","d","e","f"]'),
        (OPTIONAL, None, {}, '"a" is a required property'),
        ({"maxLength": 5}, "short", "long" * 9999, "is longer than 5 characters"),
        ({"type": "string", "format": "date"}, "soon", 1, "must be string"),
    ],
    ids=["prefix", "length", "letters", "enum", "union", "long", "format"],
)
def test_arguments_are_checked_and_the_model_is_told_what_would_fit(schema, right, wrong, told):
    assert results(calling(schema, right).run("hi")) == ["ran"]
    [refusal] = results(calling(schema, wrong).run("hi"))
    assert told in refusal
    assert len(refusal) < 500


@dataclass
class Place:
    at: tuple[int, str]


def test_a_tuple_under_strict_validation_takes_right_values_only():
    def answer(text):
        return scripted(text, strict_validation=True, repair_response=False).run_into("hi", Place)

    assert answer('{"at": [1, "a"]}').value == Place((1, "a"))
    for wrong in (["a", 1], [1], [1, "a", 2]):
        with pytest.raises(SchemaMismatch, match=r"\$\.at"):
            answer(json.dumps({"at": wrong}))


def test_a_schema_may_name_an_older_draft():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    assert scripted("[1]", '["a"]').run_into("hi", schema).value == ["a"]


@pytest.mark.parametrize(
    ("schema", "told"),
    [
        ({"pattern": "("}, r"pattern: .* is not a .regex"),
        ({"type": "strng"}, r'type: .*"string"'),
        ({"items": [{}]}, r"name its draft in \$schema"),
        ({"$ref": "#/$defs/missing"}, "refers to something that is not in it"),
    ],
)
def test_a_bad_schema_is_an_error_that_says_where(schema, told):
    request = scripted("1")
    with pytest.raises(InvalidRequest, match=told):
        request.run_into("hi", schema)
    assert request.driver.requests == []
    with pytest.raises(InvalidRequest, match=f"the tool f cannot be used: .*{told}") as caught:
        calling(schema, "a").run("hi")
    assert "cannot be used" in results(caught.value.partial)[0]


def test_a_reference_to_a_server_or_a_file_is_never_fetched(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        served = f"http://127.0.0.1:{server.getsockname()[1]}/any.json"
        for address in (served, (tmp_path / "any.json").as_uri()):
            with pytest.raises(InvalidRequest, match="nothing is fetched"):
                calling({"$ref": address}, 1).run("hi")
            for keyword in ("$ref", "$schema"):
                with pytest.raises(InvalidRequest, match="nothing is fetched"):
                    scripted("1").run_into("hi", {keyword: address})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
