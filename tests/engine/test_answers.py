import dataclasses
from typing import Literal, TypedDict

import msgspec
import pydantic
import pytest

from elelem import ModelProfile, Usage
from elelem.errors import InvalidRequest, ResponseRefused, ResponseTruncated, SchemaMismatch
from elelem.testing import Turn, call
from support.engine import allow_all, echo, scripted


@dataclasses.dataclass
class Data:
    age: int


class Dict(TypedDict):
    age: int


class Struct(msgspec.Struct):
    age: int


class Model(pydantic.BaseModel):
    age: int


@dataclasses.dataclass
class Tree:
    leaf: Model
    children: "list[Tree]"


@pytest.mark.parametrize("kind", [Data, Dict, Struct, Model])
def test_each_kind_of_type_is_repaired_once_with_the_field_named(kind):
    bad = Turn('{"age": "old"}', usage=Usage(1, 1))
    request = scripted(bad, Turn('{"age": 3}', usage=Usage(2, 2)), bad, bad, "unused", max_rounds=1)
    response = request.run_into("hi", kind)
    assert (response.value, response.usage) == (kind(age=3), Usage(3, 3))
    first, second = request.driver.requests
    asked = first.params["json_schema"]
    assert (asked.name, asked.strict, asked.schema["required"]) == (
        "structured_response",
        True,
        ["age"],
    )
    assert "$.age" in second.messages[-1].text
    with pytest.raises(SchemaMismatch, match=r"\$\.age"):
        request.run_into("hi", kind)


@pytest.mark.parametrize(
    ("into", "text", "value"),
    [
        (list[int], "[1]", [1]),
        (Literal["a", "b"], '"b"', "b"),
        (Data | None, "null", None),
        (list[Model], '[{"age": 1}]', [Model(age=1)]),
        ({"type": "array", "maxItems": 1}, "[1]", [1]),
        (Data, 'Sure {x}:\n```json\n{"age": 1}\n```', Data(1)),
        (Data, 'It is {"age": 1}.', Data(1)),
        (
            Tree,
            '{"leaf": {"age": 1}, "children": [{"leaf": {"age": 2}, "children": []}]}',
            Tree(Model(age=1), [Tree(Model(age=2), [])]),
        ),
    ],
)
def test_a_value_is_read_from_the_reply(into, text, value):
    assert scripted(text).run_into("hi", into).value == value


@pytest.mark.parametrize(
    ("finish", "error"),
    [
        ("length", ResponseTruncated),
        ("context_exceeded", ResponseTruncated),
        ("content_filter", ResponseRefused),
    ],
)
def test_a_cut_or_refused_reply_has_its_own_error_and_no_repair(finish, error):
    with pytest.raises(error) as caught:
        scripted(Turn('{"age": 1}', finish=finish), '{"age": 1}').run_into("hi", Data)
    assert caught.value.partial.rounds == 1


def test_strict_validation_refuses_extra_fields_and_repair_can_be_off():
    request = scripted(*['{"age": 1, "extra": 2}'] * 3, repair_response=False)
    assert request.run_into("hi", Data).value == Data(1)
    with pytest.raises(SchemaMismatch, match="extra"):
        request.replace(strict_validation=True).run_into("hi", Data)
    assert len(request.driver.requests) == 2


def test_a_model_without_schemas_is_asked_in_words():
    request = scripted('{"age": 1}', profile=ModelProfile(json_schema=False), system="rule")
    assert request.run_into("hi", Data).value == Data(1)
    (asked,) = request.driver.requests
    assert (asked.params, asked.system[:4], '"age"' in asked.system) == ({}, "rule", True)


def test_a_typed_run_uses_tools_and_its_value_survives_saving():
    request = scripted(call("echo"), '{"age": 1}', tools=[echo])
    paused = request.run_into("hi", Data)
    with pytest.raises(InvalidRequest, match="resume"):
        _ = paused.value
    saved = paused.resume(allow_all(paused)).dumps()
    assert (request.loads(saved, Data).value, request.loads(saved).value) == (Data(1), {"age": 1})


def test_a_type_with_no_json_form_is_refused():
    with pytest.raises(InvalidRequest, match="no JSON form"):
        scripted().run_into("hi", Exception)


def test_brackets_in_the_words_around_an_answer_do_not_hide_it():
    reply = 'As [1] says of {x}: {"a": "} \\" ]", "b": [1]} (see {y}).'
    assert scripted(reply).run_into("go", dict).value == {"a": '} " ]', "b": [1]}


@pytest.mark.parametrize("reply", ['So: {"a": oops, "b": {"c": 1}}', '[1] {"a": {"c": 1}, "b'])
def test_a_part_of_a_broken_answer_is_not_taken_for_the_answer(reply):
    with pytest.raises(SchemaMismatch):
        scripted(reply, reply).run_into("go", dict | list)
