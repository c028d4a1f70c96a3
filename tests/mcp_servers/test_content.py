import asyncio
import base64
import json

import pytest
from mcp import types

from elelem import Text
from elelem.mcp import content, forms
from support.mcp_server import PNG


def image(data, media_type="image/png"):
    return types.ImageContent(data=base64.b64encode(data).decode(), mime_type=media_type)


def test_what_a_provider_would_refuse_is_named_instead():
    audio = types.AudioContent(data="AAAA", mime_type="audio/wav")
    broken = types.ImageContent(data="é", mime_type="image/png")
    blocks = [audio, broken, image(PNG + bytes(5 << 20)), image(b"<svg/>", "image/svg+xml")]
    result = content.joined([*blocks, *[image(PNG)] * 21], str)
    assert len(result.images) == 20
    assert [line.partition(", which")[0] for line in result.text.splitlines()] == [
        "[Left out: 3 bytes of audio/wav",
        "[Left out: 0 bytes of image/png",
        "[Left out: 5,242,928 bytes of image/png",
        "<svg/>",
        "[Left out: all but the first 20 of 21 images.]",
    ]


def test_a_dialogue_names_its_speakers():
    turns = [
        types.PromptMessage(role=role, content=types.TextContent(text=text))
        for role, text in (("user", "Hi"), ("assistant", "Yes?"))
    ]
    parts = content.prompt_parts(types.GetPromptResult(messages=turns), str)
    assert parts == [Text("[user]\nHi\n[assistant]\nYes?")]


def test_a_form_takes_each_kind_of_field_and_asks_again_after_a_bad_answer():
    fields = {
        "size": {"type": "string", "oneOf": [{"const": "Big", "title": "Large"}]},
        "sides": {"type": "array", "items": {"enum": ["rice", "beans"]}},
        "hot": {"type": "boolean"},
        "tip": {"type": "number"},
        "note": {"type": "string"},
    }
    typed = iter(["Yes", "huge", "big", "rice, BEANS", "n", "nan", "1.5", ""])

    async def ask(question):
        return next(typed)

    answers = asyncio.run(forms.fill("Order?", {"properties": fields}, ask))
    assert answers == {"size": "Big", "sides": ["rice", "beans"], "hot": False, "tip": 1.5}


@pytest.mark.parametrize(
    ("data", "texts", "kept"),
    [
        ({"a": 1, "b": 2}, ['{\n  "b": 2,\n  "a": 1\n}'], []),
        ({"result": "hé"}, ["hé"], []),
        ({"result": [{"a": 1}, "x", 2]}, ['{"a":1}', "x", "2"], []),
        ({"rows": 2}, ["Only the first page is shown."], ["Only the first page is shown."]),
    ],
)
def test_text_beside_structured_data_is_kept_unless_it_is_a_copy(data, texts, kept):
    blocks = [types.TextContent(text=text) for text in texts]
    result = types.CallToolResult(content=blocks, structured_content=data)
    first, *rest = content.tool_result(result, str).text.split("\n")
    assert (json.loads(first), rest) == (data, kept)
