"""Nothing of a run is lost: its calls, what its tools yield, its messages, its system prompt."""

import asyncio
import itertools
import json

import pytest

from elelem import Message, ToolCall, ToolResult, tool
from elelem.engine import generators
from elelem.engine.history_rules import validate
from elelem.errors import SchemaMismatch, ToolError
from elelem.testing import call
from support.engine import WIRE_DRIVERS, allow_all, auto, echo, on_the_wire, results, scripted


@pytest.mark.slow
@pytest.mark.parametrize("driver", WIRE_DRIVERS)
def test_every_one_of_600_calls_runs(serve, driver):
    async def say(text: str):
        return text

    calls = [{"name": "say", "arguments": {"text": str(n)}} for n in range(600)]
    server = serve({"tool_calls": calls}, {"text": "ok"})
    response = on_the_wire(server, driver, tools=[say], auto_tools=True).run("go")
    assert (results(response), response.text) == ([str(n) for n in range(600)], "ok")


def lines():
    yield "one\n"
    yield "two"
    return "three"


async def rows():
    yield {"n": 1}
    yield {"n": 2}


def fails():
    yield "one"
    raise ToolError("no more")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lines, "one\ntwo\nthree"),
        (rows, '[{"n": 1}, {"n": 2}]'),
        (fails, "no more"),
        (lambda: map(abs, [-1, 2]), "[1, 2]"),
        (lambda: {"all": (n for n in [1])}, '{"all": [1]}'),
        (lambda: iter(["a", ToolResult("b")]), "a\nb"),
        (lambda: itertools.count(), "The tool was stopped, as it yielded over 9 values."),
    ],
)
def test_a_tool_may_yield(function, expected, monkeypatch):
    monkeypatch.setattr(generators, "MAX_PIECES", 9)
    request = auto(call("f"), "ok", tools=[tool(function, name="f")])
    assert results(request.run("go")) == [expected]


def test_what_was_yielded_before_an_interrupt_reaches_the_model():
    saved, running = [], []

    async def slow():
        yield "half"
        running[0].cancel()
        await asyncio.Event().wait()

    async def main():
        running.append(asyncio.current_task())
        await request.arun("go")

    request = auto(call("slow"), tools=[slow], checkpoint=lambda c: saved.append(c.dumps()))
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert results(request.loads(saved[-1]))[0].startswith("half\nInterrupted")


@pytest.mark.parametrize(("first", "second"), [("A", "B"), ("A", None), (None, "B")])
def test_a_loaded_run_keeps_its_own_system_prompt(first, second):
    request = scripted(call("echo"), "[1]", tools=[echo], system=first)
    saved = request.run_into("go", list[int]).dumps()
    paused = request.replace(system=second).loads(saved)
    paused.resume(allow_all(paused))
    before, after = request.driver.requests
    assert before.system == after.system


def summarise(overflow):
    return [Message.user("gist"), *overflow.messages[-2:]] if overflow.round else None


def remind(round):
    return [*round.messages, Message.user("hurry")] if round.number == 3 else None


@pytest.mark.parametrize("hooks", [{}, {"compact": summarise}, {"before_round": remind}])
def test_the_budget_trims_only_what_is_sent(hooks):
    texts = [f"{n}" * 300 for n in range(4)]
    turns = [ToolCall("same", "echo", {"text": text}) for text in texts]
    history = [Message.assistant("", [ToolCall("same", "echo")]), Message.result("same", "old")]
    request = scripted(*turns, "ok", tools=[echo], max_context_tokens=900, token_counter=len)
    request = request.replace(**hooks)
    response = request.run("task", history=history)
    while response.tool_calls:
        response = request.loads(response.dumps()).resume(allow_all(response))
    new = response.new_messages
    assert [m.text for m in new if m.text and m.text != "hurry"] == ["task", *texts, "ok"]
    assert any(m.text == "hurry" for m in new) == ("before_round" in hooks)
    assert len(request.driver.requests[-1].messages) <= 4
    validate([*history, *new])
    validate(response.messages)
    assert hooks or response.messages == new


DRAFT, ANSWER = '{"a": "a much longer draft"}', '{"a": "b"}'


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>Maybe {DRAFT}</think>\n{ANSWER}",
        f"<THINKING>\r\n```json\r\n{DRAFT}\r\n```\r\n</THINKING>\r\n```json\r\n{ANSWER}\r\n```",
        f'Maybe {DRAFT}, or {{"a": [</think> So: {ANSWER}',
        f"[THINK]{DRAFT}[/THINK]{ANSWER}",
        f"<think>{DRAFT}</think>Well.<think>{DRAFT}</think>{ANSWER}",
        f"{ANSWER}<think>{DRAFT}</think>",
        f"With no <think> tags: {ANSWER}",
    ],
)
def test_a_draft_among_the_thoughts_is_not_the_answer(reply):
    assert scripted(reply).run_into("go", dict[str, str]).value == {"a": "b"}


@pytest.mark.parametrize("around", ["%s", "Here: %s", "<think>no</think>```\n%s\n```"])
def test_tags_inside_the_answer_are_its_text(around):
    value = {"a": "<think>x</think>", "b": "</think>"}
    assert scripted(around % json.dumps(value)).run_into("go", dict[str, str]).value == value


@pytest.mark.parametrize("reply", [f"<think>{DRAFT}</think>", f"<think>{DRAFT}"])
def test_thoughts_alone_are_no_answer(reply):
    with pytest.raises(SchemaMismatch):
        scripted(reply, repair_response=False).run_into("go", dict[str, str])
