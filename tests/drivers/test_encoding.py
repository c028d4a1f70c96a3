import json
import re

import pytest
from msgspec.structs import replace

from elelem import Audio, Document, Image, JsonSchema, Message, ToolCall, ToolResult, ToolSpec
from elelem.drivers import SERVICES, Quirks, anthropic, encoding, openai_chat, openai_responses
from elelem.drivers.schemas import strict_schema
from elelem.engine.history_rules import units
from elelem.errors import InvalidTranscript, UnsupportedContent, UnsupportedParameter
from support.streams import STREAMS, TEXT, THOUGHT
from support.wire import assemble, awkward_history, body, chunk, decode, refusal, sse

each_protocol = pytest.mark.parametrize("protocol", STREAMS, ids=lambda module: module.PROTOCOL)
HI = Message.user("hi")


def exchange(reply):
    return [HI, reply, *(Message.result(call.id, "ok") for call in reply.tool_calls)]


def rich_reply(protocol):
    return assemble(decode(protocol, STREAMS[protocol]))[0]


@pytest.mark.parametrize("service", SERVICES)
def test_chat_services_accept_any_valid_history(service):
    quirks = SERVICES[service]
    for seed in range(100):
        sent = body(openai_chat, *awkward_history(seed), quirks=quirks)
        refused = refusal("chat", sent, service)
        assert refused is None or refused.rule == "image_count"  # an encoder drops no content
        roles = " ".join(message["role"] for message in sent["messages"])
        assert roles.endswith(("user", "tool"))
        assert quirks.system_anywhere or re.match("(system )*user(?!.*system)", roles)
        assert quirks.user_after_tool or "tool user" not in roles
        for message in sent["messages"]:
            assert message["content"] or message["role"] == "tool" or message["tool_calls"]
            for call in message.get("tool_calls", ()):
                form = "[a-zA-Z0-9]{9}" if service == "mistral" else "[a-zA-Z0-9_-]{1,40}"
                assert re.fullmatch(form, call["id"])
                assert re.fullmatch("[a-z_]+", call["function"]["name"])


def test_responses_accepts_any_valid_history():
    for seed in range(300):
        sent = body(openai_responses, *awkward_history(seed))
        assert refusal("responses", sent) is None
        assert all(item.get("content", True) for item in sent["input"])


def test_anthropic_accepts_any_valid_history():
    for seed in range(500):
        sent = body(anthropic, *awkward_history(seed), system=["", "be brief"][seed % 2])
        assert refusal("messages", sent) is None
        roles = " ".join(message["role"] for message in sent["messages"])
        assert re.fullmatch("(user assistant )*user", roles)
        blocks = [block for message in sent["messages"] for block in message["content"]]
        blocks = [*sent.get("system", ()), *blocks]
        assert all(message["content"] for message in sent["messages"])
        assert all(block.get("text", "x").strip() for block in blocks)
        assert all(re.fullmatch("[a-zA-Z0-9_-]+", block.get("id", "x")) for block in blocks)
        marked = [block for block in blocks if "cache_control" in block]
        lifetimes = [block["cache_control"].get("ttl", "5m") for block in marked]
        assert 1 <= len(marked) <= 4 and lifetimes == sorted(lifetimes)
        assert all(block["type"] != "thinking" for block in marked)


@each_protocol
def test_a_history_encodes_the_same_however_it_grew(protocol):
    for seed in range(60):
        history = []
        for unit in units(awkward_history(seed)):
            history += unit
            for messages in (history, history, [HI, *history], history):
                assert body(protocol, *messages) == body(protocol, *map(replace, messages))


@each_protocol
def test_a_round_checks_and_encodes_only_what_is_new(protocol, monkeypatch):
    seen, validate = [], encoding.validate
    monkeypatch.setattr(
        encoding, "validate", lambda new, ids: seen.append(len(new)) or validate(new, ids)
    )
    history = [Message.user("go")]
    for turn in range(5):
        history += exchange(Message.assistant("", [ToolCall(f"c{turn}", "t")]))[1:]
        body(protocol, *history)
    assert seen == [3, 2, 2, 2, 2]
    with pytest.raises(InvalidTranscript, match="used twice"):
        body(protocol, *history, *history[1:3])


@each_protocol
def test_calls_are_sent_as_the_caller_edited_them(protocol):
    reply = rich_reply(protocol)
    edited = replace(reply.tool_calls[0], arguments={"x": "edited"})
    sent = str(body(protocol, *exchange(replace(reply, tool_calls=(edited, reply.tool_calls[1])))))
    assert "edited" in sent and '"é"' not in sent and "'é'" not in sent


@each_protocol
def test_reasoning_goes_only_to_the_model_that_made_it(protocol):
    for source in STREAMS:
        model = "other" if source is protocol else "m"
        sent = json.dumps(body(protocol, *exchange(rich_reply(source)), model=model))
        assert "sealed" not in sent and "think" not in sent


def test_anthropic_gets_its_thinking_back_first_and_results_in_one_message():
    _, reply, results = body(anthropic, *exchange(rich_reply(anthropic)), HI)["messages"]
    assert reply["content"][:2] == [
        {"type": "thinking", "thinking": "think", "signature": "sig"},
        {"type": "redacted_thinking", "data": "sealed"},
    ]
    assert [block["type"] for block in results["content"]] == ["tool_result", "tool_result", "text"]


def test_anthropic_caches_the_system_prompt_and_the_ends_of_the_last_two_prompts():
    history = [Message.user("1"), Message.assistant("2")] * 2 + [Message.user("3")]
    sent = body(anthropic, *history, system="rules")
    marked = ["cache_control" in message["content"][-1] for message in sent["messages"]]
    assert marked == [False, False, True, False, True] and "cache_control" in sent["system"][0]
    assert "cache_control" not in str(body(anthropic, *history, quirks=Quirks(cache_marks=False)))


def test_a_late_system_message_leaves_anthropics_prefix_alone():
    sent = body(anthropic, Message.system("first"), HI, Message.system("later"))
    assert [block["text"] for block in sent["system"]] == ["first"]
    assert "later" in sent["messages"][0]["content"][1]["text"]


def test_responses_items_are_replayed_in_order():
    sent = body(openai_responses, *exchange(rich_reply(openai_responses)))
    _, thought, said, one, two, *_ = sent["input"]
    assert thought == THOUGHT and sent["store"] is False
    assert (said["id"], said["phase"], said["content"][0]["text"]) == ("msg", "commentary", TEXT)
    assert (one["id"], one["call_id"], two["arguments"]) == ("fc1", "a", "{}")


def test_responses_reasoning_and_ids_are_dropped_together():
    unsealed = STREAMS[openai_responses].replace('"sealed"', "null")
    without_calls = replace(rich_reply(openai_responses), tool_calls=())
    for reply in (assemble(decode(openai_responses, unsealed))[0], without_calls):
        items = body(openai_responses, *exchange(reply))["input"]
        assert not any("id" in item for item in items) and items[1]["content"] == TEXT


def test_chat_echoes_what_each_service_needs_back():
    detail = {"type": "reasoning.text", "index": 0}
    signed = {"google": {"thought_signature": "sig"}}
    call = {"id": "a", "function": {"name": "t", "arguments": ""}, "extra_content": signed}
    stream = sse(
        chunk(reasoning="h", reasoning_details=[detail | {"text": "h"}]),
        chunk(reasoning="m", reasoning_details=[detail | {"text": "m", "signature": "s"}]),
        chunk("stop", tool_calls=[call]),
    )
    history = exchange(assemble(decode(openai_chat, stream))[0])
    reply = body(openai_chat, *history)["messages"][1]
    assert reply["reasoning_details"] == [detail | {"text": "hm", "signature": "s"}]
    assert reply["tool_calls"][0]["extra_content"] == signed
    assert reply["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "reasoning_content" not in reply
    reply = body(openai_chat, *history, quirks=SERVICES["deepseek"])["messages"][1]
    assert reply["reasoning_content"] == "hm"


def test_chat_shows_a_tools_images_after_all_the_results():
    reply = Message.assistant("", [ToolCall("a", "t"), ToolCall("b", "t")])
    shot = Message.result("a", ToolResult("broke", True, (Image(b"png", "image/png"),)))
    _, _, first, _, shown = body(openai_chat, HI, reply, shot, Message.result("b", ""))["messages"]
    assert first["content"] == "Error: broke"
    assert shown["content"][1]["image_url"] == {"url": "data:image/png;base64,cG5n"}


def test_unset_options_stay_off_the_wire():
    assert body(openai_chat, tool_choice="auto", parallel_tool_calls=True).keys() == {
        "model",
        "stream",
        "stream_options",
        "messages",
    }
    assert body(openai_responses).keys() == {"model", "stream", "store", "input"}
    assert body(anthropic).keys() == {"model", "stream", "max_tokens", "messages"}


@each_protocol
def test_extra_fields_are_sent_but_cannot_replace_the_conversation(protocol):
    sent = body(protocol, temperature=1, extra={"top_k": 3, "temperature": None})
    assert sent["top_k"] == 3 and "temperature" not in sent
    with pytest.raises(UnsupportedParameter, match="extra cannot set model"):
        body(protocol, extra={"model": "other"})


@pytest.mark.parametrize(
    "part", [Audio(b"x", "wav"), Document(file_id="f"), Image(b"x", "image/tiff")]
)
def test_anthropic_refuses_media_that_it_cannot_read(part):
    with pytest.raises(UnsupportedContent):
        body(anthropic, Message.user(part))


def shape(**properties):
    return {"type": "object", "properties": properties}


def test_strict_dialects():
    schema = shape(
        size={"type": "integer", "minimum": 1, "default": 3},
        default={"oneOf": [{"enum": ["a"]}, {"$ref": "#/$defs/P", "description": "x"}]},
    ) | {"$defs": {"P": shape()}}
    untouched = json.dumps(schema)
    openai, claude = strict_schema(schema, "openai"), strict_schema(schema, "anthropic")
    assert openai["required"] == ["size", "default"] and "required" not in claude
    assert openai["properties"] == {
        "size": {"type": "integer", "minimum": 1, "description": '{"default":3}'},
        "default": {"anyOf": [{"enum": ["a"], "type": "string"}, {"$ref": "#/$defs/P"}]},
    }
    assert claude["properties"]["size"]["description"] == '{"minimum":1,"default":3}'
    assert claude["$defs"]["P"]["additionalProperties"] is False
    assert json.dumps(schema) == untouched


def test_only_openai_can_hold_a_recursive_type_strictly():
    tree = shape(children={"type": "array", "items": {"$ref": "#/$defs/T"}})
    schema = {"$ref": "#/$defs/T", "$defs": {"T": tree}}
    assert strict_schema(schema, "openai")["type"] == "object"
    assert strict_schema(schema, "anthropic") is None


@each_protocol
@pytest.mark.parametrize(
    "loose", [{}, True, {"type": "object"}, {"type": "array"}, {"allOf": [{"type": "string"}]}]
)
def test_a_schema_that_cannot_be_strict_is_sent_loose(protocol, loose):
    schema = shape(field=loose)
    tools, answer = (ToolSpec("t", "", schema, True),), JsonSchema("answer", schema, True)
    sent = json.dumps(body(protocol, tools=tools, json_schema=answer))
    assert '"strict": true' not in sent and sent.count("field") == 2


def test_a_lone_surrogate_is_replaced_wherever_it_lies():
    sent = body(openai_chat, system="a\ud83d", extra={"k\udc80": [("\ud83c\udf0d", "\udc80")]})
    assert sent["messages"][0]["content"] == "a\ufffd" and sent["k\ufffd"] == [["🌍", "\ufffd"]]
