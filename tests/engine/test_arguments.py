"""Arguments that a model sends in the wrong type, and the types that tools may ask for."""

import json
import random
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path
from typing import Annotated, NamedTuple, NotRequired, TypedDict

import msgspec
import pytest
from pydantic import AfterValidator, Field

from elelem import ToolCall, tool
from elelem.engine.arguments import converted
from elelem.errors import InvalidRequest
from support.engine import allow_all, auto, results, scripted

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
STRINGS = {"type": "array", "items": STRING}


def record(**fields):
    return {"type": "object", "properties": fields}


SHAPES = {"oneOf": [record(kind={"const": "a"}, n=INTEGER), record(kind={"const": "b"}, n=STRING)]}


def convert(schema, value, name="x"):
    root = record(**{name: schema}) | {"$defs": {"n": INTEGER, "loop": {"$ref": "#/$defs/loop"}}}
    return converted({name: value}, root)[name]


@pytest.mark.parametrize(
    ("schema", "sent", "expected"),
    [
        (STRINGS, ' ["a", "2"]', ["a", "2"]),
        (INTEGER, "2", 2),
        (INTEGER, "-2.0", -2),
        (INTEGER, "12345678901234567890123", 12345678901234567890123),
        ({"type": "number"}, "2.5", 2.5),
        ({"type": "boolean"}, "False", False),
        ({"type": ["integer", "null"]}, "null", None),
        ({"anyOf": [STRINGS, {"type": "null"}]}, "[]", []),
        ({"allOf": [{"$ref": "#/$defs/n"}]}, "2", 2),
        ({"enum": [1, 2]}, "2", 2),
        ({"items": record(n=INTEGER, s=STRING)}, [{"n": "1", "s": "1"}], [{"n": 1, "s": "1"}]),
        (record(all={"type": "array", "items": INTEGER}), '{"all": "[\\"1\\"]"}', {"all": [1]}),
        ({"prefixItems": [STRING, INTEGER]}, ["1", "1", "1"], ["1", 1, "1"]),
        ({"items": [STRING], "additionalItems": INTEGER}, ["1", "1"], ["1", 1]),
        ({"additionalProperties": INTEGER}, {"any": "1"}, {"any": 1}),
        (SHAPES, {"kind": "a", "n": "1"}, {"kind": "a", "n": 1}),
    ],
)
def test_text_is_read_as_what_the_schema_asks_for(schema, sent, expected):
    assert repr(convert(schema, sent)) == repr(expected)


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        (STRING, "2"),
        (STRING, 2),
        (STRING, {"a": 1}),
        ({}, "[1]"),
        ({"type": ["integer", "string"]}, "2"),
        ({"anyOf": [STRINGS, STRING]}, '["a"]'),
        ({"anyOf": [INTEGER, {}]}, "2"),
        ({"enum": [1, "2"]}, "2"),
        ({"$ref": "https://example.invalid/n"}, "2"),
        ({"$ref": "#/$defs/loop"}, "2"),
        (INTEGER, "2.5"),
        (INTEGER, "007"),
        (INTEGER, "1e30"),
        (INTEGER, "true"),
        ({"type": "boolean"}, "1"),
        (STRINGS, "a"),
        (STRINGS, '["a"'),
        (SHAPES, {"kind": "b", "n": "1"}),
        (SHAPES, {"n": "1"}),
        pytest.param(STRINGS, "[" * 200 + "]" * 200, id="deep"),
        pytest.param(STRINGS, "[" * 9000 + "]" * 9000, id="deeper"),
    ],
)
def test_what_is_in_doubt_stays_as_it_was_sent(schema, sent):
    assert repr(convert(schema, sent)) == repr(sent)


def test_an_object_as_content_becomes_its_json():
    assert convert(STRING, {"é": "1"}, "content") == '{\n  "é": "1"\n}\n'
    assert convert({"type": ["string", "object"]}, {"a": 1}, "content") == {"a": 1}
    assert convert(STRING, ["a line"], "content") == ["a line"]


def test_no_schema_breaks_it_and_twice_is_the_same_as_once():
    keys = [
        "type",
        "properties",
        "items",
        "prefixItems",
        "anyOf",
        "oneOf",
        "allOf",
        "enum",
        "const",
        "$ref",
        "required",
        "x",
    ]
    atoms = ["integer", "array", "object", "#", "#/anyOf/0", "2", "[1]", '{"x":"1"}', 1, None]
    dice = random.Random(0)

    def some(depth):
        kind = dice.randrange(3) if depth else 0
        if kind == 0:
            return dice.choice(atoms)
        items = [some(depth - 1) for _ in range(dice.randrange(4))]
        return items if kind == 1 else {dice.choice(keys): item for item in items}

    for _ in range(2000):
        schema, sent = record(x=some(4)), {"x": some(2)}
        before = json.dumps(sent)
        once = converted(sent, schema)
        assert json.dumps(sent) == before and converted(once, schema) == once


def test_every_decision_is_made_on_the_converted_call_and_the_reply_stays_as_sent():
    seen = []

    def pay(amount: int, to: list[str]):
        return repr((amount, to))

    sent = ToolCall("1", "pay", {"amount": "200", "to": '["a"]'})
    paying = tool(pay, needs_approval=lambda call: call.arguments["amount"] > 100)
    request = auto(sent, "ok", tools=[paying])
    paused = request.loads(request.run("go").dumps())
    assert paused.tool_calls[0].arguments == {"amount": 200, "to": ["a"]}
    response = paused.resume(allow_all(paused))
    assert results(response) == ["(200, ['a'])"] and response.messages[1].tool_calls == (sent,)
    auto(sent, "ok", tools=[pay], review=seen.append).run("go")
    assert seen[0].arguments["amount"] == 200


def taking(annotation):
    def take(x):
        return repr(x)

    take.__annotations__ = {"x": annotation}
    return tool(take)


def outcome(annotation, value):
    sent = ToolCall("1", "take", {"x": value})
    return results(auto(sent, "ok", tools=[taking(annotation)]).run("go"))[0]


Positive = Annotated[int, Field(gt=0)]


@dataclass
class InDataclass:
    n: Positive


@dataclass
class AsDefault:
    n: int = Field(1, gt=0)


class InTypedDict(TypedDict):
    n: NotRequired[Positive]


class InStruct(msgspec.Struct, rename={"count": "n"}):
    count: Positive | None


@dataclass
class BesideMeta:
    n: Annotated[int, Field(gt=0), msgspec.Meta(lt=9)]


@pytest.mark.parametrize("kind", [InDataclass, AsDefault, InTypedDict, InStruct, BesideMeta])
def test_a_rule_inside_a_record_is_stated_and_enforced(kind):
    assert '"exclusiveMinimum": 0' in json.dumps(taking(kind).schema)
    assert outcome(kind, {"n": -5}).startswith("Invalid arguments for take: x.n")
    assert outcome(list[kind] | None, [{"n": -5}]).startswith("Invalid arguments")
    assert outcome(kind, {"n": "5"}).endswith(("=5)", ": 5}"))
    assert scripted('{"n": -5}', '{"n": 5}').run_into("go", kind).rounds == 2


def test_rules_of_both_libraries_hold_together_or_the_type_is_refused():
    assert "maximum of 9" in outcome(BesideMeta, {"n": 9})
    assert "Invalid arguments" in outcome(Annotated[list[InStruct], Field(min_length=1)], [])
    with pytest.raises(InvalidRequest, match="AfterValidator cannot be enforced"):
        taking(Annotated[InStruct, AfterValidator(print)])


class Span(NamedTuple):
    start: datetime


class Meeting(TypedDict):
    at: dict[str, list[datetime | None]]
    span: Span
    pair: tuple[str, time]


def test_a_times_format_is_stated_wherever_it_stands():
    moment = {"type": "string", "format": "date-time"}
    assert taking(datetime).schema["properties"]["x"] == moment
    assert outcome(datetime, "2026-01-02T03:04:05") == repr(datetime(2026, 1, 2, 3, 4, 5))
    fields = taking(Meeting).schema["properties"]["x"]["properties"]
    assert fields["at"]["additionalProperties"]["items"]["anyOf"] == [moment, {"type": "null"}]
    assert fields["span"]["prefixItems"] == [moment]
    assert fields["pair"]["prefixItems"] == [STRING, {"type": "string", "format": "time"}]


@dataclass
class Copy:
    source: str | Path


def test_a_union_may_hold_several_kinds_of_text_or_record():
    assert taking(str | Path).schema["properties"]["x"] == STRING
    assert outcome(str | Path, "2") == "'2'"
    assert outcome(list[int | Path], [1, "a"]) == repr([1, Path("a")])
    assert outcome(Copy | Span | InDataclass, {"source": "a"}) == "Copy(source='a')"
    assert outcome(str | Path, 2).startswith("Invalid arguments")
