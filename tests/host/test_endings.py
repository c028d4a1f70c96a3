"""A reply that is cut, empty or a call written as text never ends a turn as done."""

import asyncio

import pytest

from elelem import Allow
from elelem.drivers import Anthropic, Finish, OpenAIChat, OpenAIResponses
from elelem.events import ToolCallDelta
from elelem.host.recovery.written_calls import is_a_call
from elelem.testing import Turn, call
from support.wire import chunk, sse

JSON = '{"name": "read", "arguments": {"path": "a.py"}}'
TAGGED = f"<tool_call>\n{JSON}\n</tool_call>"
FENCED = '```tool_code\nread(path="a.py")\n```'
AS_A_TAG = "<read><path>a.py</path></read>"
TOOLS = {"read": ["path"], "write": ["path", "content"], "list": ["path"], "code": ["task"]}
CALLS = [
    TAGGED,
    f"<tool_call>{JSON}",
    f"The bug may be in a.py.{TAGGED}",
    f"<think>It would look like this.</think>\r\n{TAGGED}",
    f"Let me check what format it uses, with `read`.\n{TAGGED}",
    f"I'll read the example file.\n{TAGGED}\nThen I can go on.",
    '<TOOL_CALL>{"name": "made_up", "arguments": {"text": "```\\nx\\n```"}}</TOOL_CALL>',
    "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a.py</arg_value>\n</tool_call>",
    "<function=read>\n<parameter=path>\na.py\n</parameter>\n</function>",
    "<function=write>\n<parameter=content>\n```\nfor example\n```\n</parameter>\n</function>",
    '<function_calls>\n<invoke name="read">\n</invoke>\n</function_calls>',
    f"[TOOL_CALLS][{JSON}]",
    '[TOOL_CALLS]read[ARGS]{"path": "a.py"}',
    '<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path":"a.py"}<|call|>',
    f"<|python_tag|>{JSON}",
    JSON,
    f"[{JSON}]",
    '{"name": "list"}',
    '{"type": "function", "function": {"name": "read", "arguments": "{}"}}',
    f"```json\n{JSON}\n```",
    f"I will read the file first.\n\n```json\n{JSON}\n```",
    f"Let me look: {JSON}",
    '[read(path="a.py"), list(path=".")]',
    FENCED,
    f"I will read it first.\n{FENCED}",
    AS_A_TAG,
    f"The bug may be in a.py.\n\n{AS_A_TAG}",
    f"Let me read it.\n```xml\n{AS_A_TAG}\n```",
    "<write>\r\n<file_path>a.html</file_path>\r\n<content><p>Hi</p></content>\r\n</write>",
    '<read path="a.py" />',
    '<list>{"path": "."}</list>',
    "<list></list>",
    "<read>a.py</read>",
]
ANSWERS = [
    "<list><item>one</item></list>",
    "Use <code>len(rows)</code>",
    "<reader><path>a.py</path></reader>",
    f"The old format is `{AS_A_TAG}`",
    f"For example:\n{AS_A_TAG}",
    "[list(row) for row in zip(*rows)]",
    f"Gemma's calls look like this:\n{FENCED}",
    '{"name": "list", "description": "Lists.", "parameters": {"type": "object"}}',
    "The parser now handles <tool_call> tags and [TOOL_CALLS] too.",
    f"Qwen writes `<tool_call>{JSON}</tool_call>`",
    f"Qwen writes <tool_call>{JSON}</tool_call> when it calls a tool.",
    f"A call looks like this:\n\n```\n{TAGGED}\n```",
    f"For example:\n{TAGGED}",
    f"{TAGGED}\nis the format that the parser expects.",
    f"I added this fixture:\n```json\n{JSON}\n```",
    f"```json\n{JSON}\n```\nThat is the request in the log.",
    f"Let me show you:\n```json\n{JSON}\n```",
    f"I'll explain. A call looks like this:\n```json\n{JSON}\n```",
    f"The log has:\n> <tool_call>{JSON}</tool_call>",
    f"The request was: {JSON}",
    '{"name": "left-pad", "arguments": []}',
    '{"name": "read", "version": "1.0.0"}',
    '{"name": "read", "description": "Reads.", "parameters": {"properties": {}}}',
]


@pytest.mark.parametrize("text", CALLS + ANSWERS, ids=range(len(CALLS + ANSWERS)))
def test_a_written_call_is_told_from_an_answer_that_shows_one(text):
    assert is_a_call(text, TOOLS) == (text in CALLS)


@pytest.mark.parametrize(
    "reply",
    [
        *(Turn("Half", finish=why) for why in ("length", "content_filter", "paused", None)),
        Turn("Half", finish="context_exceeded"),
        Turn(" \n\u200b", reasoning="Hm."),
        Turn("<think>Hm.</think>"),
        Turn(TAGGED),
        Turn(FENCED),
        Turn(AS_A_TAG),
    ],
    ids=lambda turn: f"{turn.finish}-{len(turn.text)}",
)
def test_no_answer_is_asked_for_again_and_is_never_done(agent, reply):
    session = agent(*[reply] * 20)
    result = asyncio.run(session.aturn("go"))
    assert (result.status, result.exit_status, result.text) == ("stopped", 1, "")
    assert 2 <= len(session.provider.requests) <= 8


@pytest.mark.parametrize(
    "rest", [" the whole answer.", "the first half of the whole answer.", None], ids=range(3)
)
def test_a_cut_reply_goes_on_and_is_given_once(agent, rest):
    whole = "This is the first half of the whole answer."
    session = agent(Turn("This is the first half of", finish="length"), "", rest or whole)
    assert session.turn("go") == whole


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>\nHm.\n</think>\n\n    pass", "    pass"),
        (" <THINKING>Hm.</THINKING><think></think> It ends at </think>.", "It ends at </think>."),
        ("Use <think>x</think> tags.", "Use <think>x</think> tags."),
    ],
    ids=range(3),
)
def test_leading_reasoning_is_in_the_history_but_not_in_the_answer(agent, reply, answer):
    session = agent(reply)
    assert session.turn("go") == answer and session.conversation.messages[-1].text == reply


def test_cut_words_before_a_call_are_no_part_of_the_answer(agent):
    session = agent(Turn("I will no", finish="length"), call("list"), TAGGED, "Done.")
    assert session.turn("go") == "Done."


def test_a_cut_typed_answer_is_asked_for_anew(agent):
    session = agent(Turn("[1, 2", finish="length"), "[1, 2, 3]")
    assert asyncio.run(session.aturn("go", into=list[int])).value == [1, 2, 3]


@pytest.mark.parametrize("reason", ["length", "paused", None])
def test_a_call_that_was_cut_before_its_arguments_does_not_run(agent, reason):
    session = agent(Turn(deltas=[ToolCallDelta(0, "a", "list"), Finish(reason)]), "Done.")
    session.turn("go")
    assert "was not run" in session.provider.requests[1].messages[-1].text


def test_giving_up_in_words_is_not_done(agent):
    result = asyncio.run(agent("I could not finish: I found no sound step.").aturn("go"))
    assert (result.status, result.exit_status) == ("blocked", 1) and "no sound" in result.text


def test_a_sub_agent_that_was_cut_can_wait_for_approval_and_go_on(agent):
    write = call("write", path="a", content="a")
    cut = Turn("It is", finish="length")
    session = agent(call("task", prompt="write"), cut, write, cut, " written.", "Done.")
    assert asyncio.run(session.aturn("go")).status == "waiting"
    assert asyncio.run(session.adecide(Allow())).text == "Done."
    assert session.provider.requests[-1].messages[-1].text == "It is written."


def ended(protocol, word):
    """A whole reply, "Hello.", with `word` where the protocol says why it ended."""
    text = {"type": "text", "text": "Hello."}
    events = {
        OpenAIChat: [chunk(word, content="Hello."), "[DONE]"],
        OpenAIResponses: [
            {"type": "response.output_text.delta", "delta": "Hello."},
            {"type": "response.completed", "response": {"status": word}},
        ],
        Anthropic: [
            {"type": "content_block_start", "index": 0, "content_block": text},
            {"type": "message_delta", "delta": {"stop_reason": word}},
            {"type": "message_stop"},
        ],
    }
    return {"raw": sse(*events[protocol])}


@pytest.mark.parametrize("protocol", [OpenAIChat, OpenAIResponses, Anthropic])
@pytest.mark.parametrize(
    ("word", "is_whole"),
    [
        *((word, True) for word in (None, "stop", "normal", "FINISHED")),
        *((word, False) for word in ("abort", "insufficient_system_resource", "incomplete")),
    ],
)
def test_only_a_finish_reason_that_tells_of_trouble_cuts(agent, serve, protocol, word, is_whole):
    server, session = serve(ended(protocol, word), {"text": " More."}), agent()
    session.provider = protocol(base_url=server.url, model="any")
    assert session.turn("go") == ("Hello." if is_whole else "Hello. More.")
