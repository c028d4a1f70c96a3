"""Our requests against the SDKs' own types, and our reading of a stream against theirs."""

import json
from collections.abc import Iterator

import anthropic as anthropic_sdk
import openai
import pydantic
import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from elelem import Audio, Document, Image, JsonSchema, Message, ToolSpec
from elelem.drivers import (
    SERVICES,
    Anthropic,
    OpenAIChat,
    OpenAIResponses,
    anthropic,
    openai_chat,
    openai_responses,
)
from support.streams import CHAT, MESSAGES, RESPONSES, STREAMS
from support.wire import ask, assemble, awkward_history, body, decode

pytestmark = pytest.mark.xdist_group("sdks")
SCHEMA = {"type": "object", "properties": {"x": {"type": "string"}}}
PROMPT = [{"role": "user", "content": "hi"}]
PLAIN_TEXT = ToolSpec("v", "Takes text.", SCHEMA, grammar='start: "a"+')
COMMON = {
    "system": "rules",
    "tools": (ToolSpec("t", "A tool.", SCHEMA, True), ToolSpec("u", "", SCHEMA), PLAIN_TEXT),
    "json_schema": JsonSchema("answer", SCHEMA, True),
    "max_output_tokens": 99,
    "reasoning_effort": "low",
    "parallel_tool_calls": False,
    "quirks": SERVICES["openai"],
}
SAMPLING = {"temperature": 0.5, "top_p": 0.5}
CASES = {
    "chat": (
        openai_chat,
        CompletionCreateParamsStreaming,
        SAMPLING | {"seed": 1, "stop": ["x"], "frequency_penalty": 0.5, "presence_penalty": 0.5},
        [Audio(b"x", "wav"), Document(file_id="f")],
    ),
    "responses": (
        openai_responses,
        ResponseCreateParamsStreaming,
        SAMPLING,
        [Document(file_id="f")],
    ),
    "messages": (
        anthropic,
        MessageCreateParamsStreaming,
        {"stop": ["x"]},
        [Document(b"text", "text/plain", "a.txt")],
    ),
}


def exhausted(value):
    """pydantic checks an Iterable's items only as they are read."""
    if isinstance(value, dict):
        return {key: exhausted(item) for key, item in value.items()}
    return [exhausted(item) for item in value] if isinstance(value, list | Iterator) else value


@pytest.mark.parametrize("name", CASES)
def test_request_bodies_fit_the_official_types(name):
    protocol, official, options, parts = CASES[name]
    adapter = pydantic.TypeAdapter(official)
    reply, _ = assemble(decode(protocol, STREAMS[protocol]))
    prompt = Message.user("look", Image(url="https://example.com/a.png", detail="low"), *parts)
    rich = [prompt, reply, *(Message.result(call.id, "ok") for call in reply.tool_calls)]
    choices = [{"force_tool": "t"}, *({"tool_choice": c} for c in ("auto", "none", "required"))]
    for number, history in enumerate([rich, *map(awkward_history, range(60))]):
        sent = body(protocol, *history, **COMMON, **options, **choices[number % 4])
        for message in sent.get("messages", ()):  # only a server that sent it gets it back
            message.pop("reasoning_content", None)
        # Validation drops a field that the type lacks, so equality also rules those out.
        assert exhausted(adapter.validate_python(sent)) == sent


def ours(kind, server):
    message, finish = ask(kind(base_url=server.url))
    calls = [(call.id, call.name, call.arguments) for call in message.tool_calls]
    return message, (message.text, calls, finish.usage.input_tokens, finish.usage.output_tokens)


def test_chat_reads_as_the_sdk_does(serve):
    server = serve({"raw": CHAT, "repeat": 2})
    with (
        openai.OpenAI(api_key="k", base_url=server.url) as client,
        client.chat.completions.stream(model="m", messages=PROMPT) as stream,
    ):
        final = stream.get_final_completion()
    message, usage = final.choices[0].message, final.usage
    calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls]
    theirs = (message.content, calls, usage.prompt_tokens, usage.completion_tokens)
    assert ours(OpenAIChat, server)[1] == theirs


def test_responses_read_as_the_sdk_does(serve):
    server = serve({"raw": RESPONSES, "repeat": 2})
    with (
        openai.OpenAI(api_key="k", base_url=server.url) as client,
        client.responses.stream(model="m", input="hi") as stream,
    ):
        final = stream.get_final_response()
    calls = [(c.call_id, c.name, json.loads(c.arguments)) for c in final.output[2:]]
    message, read = ours(OpenAIResponses, server)
    assert read == (final.output_text, calls, final.usage.input_tokens, final.usage.output_tokens)
    assert message.provider_data.items[0] == final.output[0].to_dict()


def test_messages_read_as_the_sdk_does(serve):
    server = serve({"raw": MESSAGES, "repeat": 2})
    with (
        anthropic_sdk.Anthropic(api_key="k", base_url=server.url) as client,
        client.messages.stream(model="m", max_tokens=9, messages=PROMPT) as stream,
    ):
        final = stream.get_final_message()
    usage, calls = final.usage, [(c.id, c.name, c.input) for c in final.content[3:]]
    sent = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
    message, read = ours(Anthropic, server)
    assert read == (final.content[2].text, calls, sent, usage.output_tokens)
    assert message.provider_data.items[:2] == [block.to_dict() for block in final.content[:2]]
