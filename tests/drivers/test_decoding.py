import json
import random

import pytest

from elelem import ToolCall, Usage
from elelem.drivers import anthropic, decoding, openai_chat, openai_responses
from elelem.drivers.sse import EventParser
from elelem.errors import ContextExceeded, ProviderError, StreamCut, TransportError
from support.streams import STREAMS, TEXT, block
from support.wire import assemble, body, chunk, decode, sse

each_protocol = pytest.mark.parametrize("protocol", STREAMS, ids=lambda module: module.PROTOCOL)
STOP = [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}]


def read(protocol, *events):
    return assemble(decode(protocol, sse(*events)))


def whole_call(id, name, arguments, **more):
    return chunk(
        tool_calls=[{"id": id, "function": {"name": name, "arguments": arguments}, **more}]
    )


@each_protocol
def test_every_protocol_gives_the_same_reply(protocol):
    message, finish = assemble(decode(protocol, STREAMS[protocol]))
    assert (message.text, message.reasoning) == (TEXT, "think")
    assert message.tool_calls == (ToolCall("a", "one", {"x": "é"}), ToolCall("b", "two"))
    assert (finish.reason, finish.model) == ("tool_calls", "served")
    assert finish.usage == Usage(100, 20, 5, 60, 30)


@each_protocol
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_stream_split_at_any_byte_decodes_the_same(protocol, newline):
    data = ("\ufeff" + STREAMS[protocol] + ": bye\n").replace("\n", newline).encode()
    expected = decode(protocol, STREAMS[protocol])
    assert decode(protocol, *(data[at : at + 1] for at in range(len(data)))) == expected
    for at in range(len(data)):
        assert decode(protocol, data[:at], data[at:]) == expected


@each_protocol
def test_a_stream_that_ends_early_is_a_cut(protocol):
    data = STREAMS[protocol].encode()
    end = data.index(b'"tool_calls"}') if protocol is openai_chat else len(data)
    for at in [*range(0, end, 7), end - 1]:
        with pytest.raises(StreamCut):
            decode(protocol, data[:at])


@each_protocol
def test_a_damaged_stream_gives_a_reply_or_a_provider_error(protocol):
    rng, junk = random.Random(1), [None, 1, -1.5, True, "", "x", [], [1], [{}], {}, {"type": 1}]
    lines = [line[6:] for line in STREAMS[protocol].split("\n") if line.startswith("data: {")]

    def damage(value):
        if rng.random() < 0.02:
            return rng.choice(junk)
        if isinstance(value, dict):
            return {key: damage(item) for key, item in value.items() if rng.random() > 0.02}
        return [damage(item) for item in value] if isinstance(value, list) else value

    outcomes = set()
    for _ in range(1200):
        events = [damage(json.loads(line)) for line in lines if rng.random() > 0.03]
        data = bytearray("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
        if rng.random() < 0.2:
            data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            message, _ = assemble(decode(protocol, bytes(data)))
        except ProviderError:
            outcomes.add("error")
            continue
        outcomes.add("reply")
        results = [message.result(call.id, "ok") for call in message.tool_calls]
        assert body(protocol, message.user("hi"), message, *results)
    assert outcomes == {"error", "reply"}


def test_events_match_a_plain_reading_of_random_bytes():
    rng = random.Random(2)
    atoms = [b"data", b"data:", b"data: ", b":", b" ", b"x", b"\n", b"\n", b"\r", b"\r\n", b"\x0c"]
    for _ in range(2000):
        stream = b"".join(rng.choices(atoms, k=25))
        expected, data = [], []
        for line in stream.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")[:-1]:
            name, _, value = line.partition(b":")
            if name == b"data":
                data.append(value.removeprefix(b" "))
            elif not line and data:
                expected, data = [*expected, b"\n".join(data)], []
        cuts = sorted(rng.choices(range(len(stream)), k=6))
        parser = EventParser()
        pieces = [stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert [event for piece in pieces for event in parser.feed(piece)] == expected


def test_an_endless_reply_is_refused(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_REPLY_BYTES", 2**20)
    with pytest.raises(TransportError, match="over 1 MiB"):
        decode(openai_chat, *["x" * 2**16] * 17)


@pytest.mark.parametrize("place", [{"index": 0}, {}])
def test_a_new_id_starts_a_new_call(place):
    calls = whole_call("a", "one", '{"x":1}', **place), whole_call("b", "two", '{"y":2}', **place)
    message, finish = read(openai_chat, *calls, chunk("stop"))
    assert message.tool_calls == (ToolCall("a", "one", {"x": 1}), ToolCall("b", "two", {"y": 2}))
    assert finish.reason == "tool_calls"


def test_a_repeated_id_and_name_continue_the_call():
    calls = whole_call("a", "one", '{"x"'), whole_call("a", "one", ":1}")
    assert read(openai_chat, *calls, "[DONE]")[0].tool_calls == (ToolCall("a", "one", {"x": 1}),)


def test_a_call_that_the_server_gave_no_id_is_kept():
    message, _ = read(openai_chat, whole_call("", "one", "{}", index=0), "[DONE]")
    assert [call.name for call in message.tool_calls] == ["one"]
    start = {"type": "content_block_start", "content_block": {"type": "tool_use", "name": "one"}}
    message, _ = read(anthropic, start | {"index": 0}, start | {"index": 1}, *STOP)
    assert [call.name for call in message.tool_calls] == ["one", "one"]


def test_half_a_surrogate_pair_in_each_delta_makes_one_character():
    halves = (f"data: {json.dumps(chunk(content=half))}\n\n" for half in ("\ud83c", "\udf0d"))
    assert assemble(decode(openai_chat, *halves, sse("[DONE]")))[0].text == "🌍"


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        (["[DONE]"], "stop"),
        ([chunk("tool_calls")], "stop"),
        ([chunk("model_length")], "length"),
        ([chunk("novel"), "[DONE]"], None),
        ([chunk(refusal="no"), chunk("stop")], "content_filter"),
        ([{"choices": [{"index": 0}]}, {"choices": None}, chunk("stop")], "stop"),
    ],
)
def test_chat_finish_reasons(events, reason):
    assert read(openai_chat, *events)[1].reason == reason


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": "hm", "content": "yes"},
        {"reasoning": "hm", "reasoning_content": "hm", "content": "yes"},
        {"content": [{"thinking": [{"type": "text", "text": "hm"}]}, {"text": "yes"}]},
    ],
)
def test_chat_reasoning_in_each_dialect(delta):
    message, _ = read(openai_chat, chunk("stop", **delta))
    assert (message.reasoning, message.text) == ("hm", "yes")


def test_chat_usage_in_each_dialect():
    counts = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4}
    early = {"usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    for event in ({"x_groq": {"usage": counts}}, {"choices": [{"usage": counts}]}):
        assert read(openai_chat, early, event, "[DONE]")[1].usage == Usage(9, 2, 0, 4)


def test_responses_without_indexes_or_done_events():
    item = {"type": "function_call", "call_id": "a", "name": "one", "arguments": ""}
    message, _ = read(
        openai_responses,
        {"type": "response.output_item.added", "item": item},
        {"type": "response.function_call_arguments.delta", "item_id": "?", "delta": '{"x":1}'},
        {"type": "response.completed", "response": {"output": [item | {"arguments": '{"x":1}'}]}},
    )
    assert message.tool_calls == (ToolCall("a", "one", {"x": 1}),)


def test_responses_text_is_delivered_once_when_items_end_late():
    item = {"type": "message", "content": [{"type": "output_text", "text": "a"}]}
    delta = {"type": "response.output_text.delta", "delta": "a"}
    done = {"type": "response.output_item.done", "item": item}
    end = {"type": "response.completed", "response": {}}
    assert read(openai_responses, delta, delta, done, done, end)[0].text == "aa"


def test_unsigned_thinking_is_not_kept_for_replay():
    thinking = block(0, {"type": "thinking"}, {"type": "thinking_delta", "thinking": "hm"})
    message, _ = read(anthropic, *thinking, *STOP)
    assert (message.reasoning, message.provider_data) == ("hm", None)


def test_signed_thinking_is_bound_to_its_prompt():
    assert assemble(decode(anthropic, STREAMS[anthropic]))[0].provider_data.bound


@pytest.mark.parametrize(
    ("protocol", "event", "transient"),
    [
        (openai_chat, {"error": {"type": "server_error"}}, "server_error"),
        (openai_chat, chunk("error") | {"error": {"code": 429}}, "rate_limited"),
        (openai_chat, {"error": {"code": "invalid_prompt"}}, None),
        (openai_responses, {"type": "error", "code": "rate_limit_exceeded"}, "rate_limited"),
        (
            openai_responses,
            {"type": "response.failed", "response": {"error": {"code": "server_error"}}},
            "server_error",
        ),
        (anthropic, {"type": "error", "error": {"type": "overloaded_error"}}, "server_error"),
        (
            anthropic,
            {"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}},
            None,
        ),
    ],
)
def test_an_error_inside_a_stream_is_classified(protocol, event, transient):
    with pytest.raises(ProviderError) as caught:
        read(protocol, event)
    assert caught.value.transient == transient


def test_an_overflow_inside_a_stream_is_an_overflow():
    with pytest.raises(ContextExceeded):
        read(openai_responses, {"type": "error", "error": {"code": "context_length_exceeded"}})
