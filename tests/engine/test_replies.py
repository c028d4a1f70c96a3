import asyncio
import json

import pytest

from elelem import tool
from elelem.errors import ProviderError, StreamCut
from elelem.events import ReasoningDelta, TextDelta, ToolCallDelta
from elelem.testing import Turn, call
from support.engine import WIRE_DRIVERS, auto, echo, on_the_wire, reasons, results, scripted


def calls_from(*fragments, **options):
    turn = Turn(deltas=[ToolCallDelta(*fragment) for fragment in fragments])
    return scripted(turn, **options).run("hi").tool_calls


@pytest.mark.parametrize("index", [0, None])
def test_a_new_id_at_a_used_index_starts_a_new_call(index):
    calls = calls_from((index, "a", "f", '{"x": 1}'), (index, "b", "g", '{"x": 2}'))
    assert [(c.id, c.name, c.arguments) for c in calls] == [
        ("a", "f", {"x": 1}),
        ("b", "g", {"x": 2}),
    ]


def test_fragments_join_by_sparse_index_and_calls_need_an_id_of_their_own(caplog):
    calls = calls_from(
        (7, "b", "f", '{"x"'), (2, "a", "f", " "), (7, "", "", ": 1}"), (8, "", "f"), (9, "a", "f")
    )
    assert [(c.id, c.arguments) for c in calls] == [("a", {}), ("b", {"x": 1})]
    assert reasons(caplog).count("call_dropped") == 2


def test_different_calls_that_share_an_id_are_all_kept():
    calls = calls_from((0, "a", "f", '{"x": 1}'), (1, "a", "f", '{"x": 2}'), (2, "a", "g"))
    assert [(c.id, c.arguments) for c in calls] == [("a", {"x": 1}), ("a_2", {"x": 2}), ("a_3", {})]


def test_the_size_and_nesting_of_calls_are_capped():
    big = json.dumps({"x": "y" * (1 << 20)})
    assert "over the limit" in calls_from((0, "a", "f", big))[0].problem
    assert calls_from((0, "a", "f", big), max_argument_bytes=2 << 20)[0].problem is None
    assert "nest" in calls_from((0, "a", "f", '{"x":' + "[" * 200 + "]" * 200 + "}"))[0].problem


@pytest.mark.parametrize("driver", WIRE_DRIVERS)
def test_blank_arguments_run_and_broken_ones_are_quoted_and_never_replayed(serve, driver):
    calls = [{"name": "echo", "arguments": text} for text in ("", '{"text": "hal')]
    server = serve({"tool_calls": calls}, {"text": "ok"})
    response = on_the_wire(server, driver, tools=[echo], auto_tools=True).run("hi")
    blank, broken = results(response)
    assert blank == ""
    assert "incomplete" in broken
    assert broken.endswith('{"text": "hal')
    assert [each.arguments for each in response.messages[1].tool_calls] == [{}, {}]


@pytest.mark.parametrize("arguments", ["", '{"text": "hal'])
def test_a_call_cut_by_the_length_limit_does_not_run(arguments):
    cut = Turn(deltas=[ToolCallDelta(0, "a", "echo", arguments)], finish="length")
    assert "length limit" in results(auto(cut, "ok", tools=[echo]).run("hi"))[0]


def test_a_cut_stream_raises_with_its_text_which_stays_out_of_the_history(serve):
    event = {"choices": [{"index": 0, "delta": {"content": "half"}}]}
    with pytest.raises(StreamCut) as caught:
        on_the_wire(serve({"raw": f"data: {json.dumps(event)}\n\n"})).run("hi")
    partial = caught.value.partial
    assert (partial.text, len(partial.messages), partial.failures[0].streamed) == ("half", 1, True)


def test_a_driver_that_crashes_gives_a_provider_error():
    with pytest.raises(ProviderError, match="KeyError"):
        scripted(KeyError()).run("hi")


def interrupted(request):
    """The messages that the checkpoint heard of, in a run that cancels itself."""
    heard = []
    request = request.replace(checkpoint=lambda at: at.message and heard.append(at.message))

    async def main():
        await asyncio.create_task(request.arun("hi", context=None), name="run")

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    return heard


async def interrupt(_=None):
    next(task for task in asyncio.all_tasks() if task.get_name() == "run").cancel()
    await asyncio.Event().wait()


def test_an_interrupt_gives_each_call_one_truthful_result():
    tools = [tool(echo, sequential=True), tool(interrupt, sequential=True)]
    calls = [call("echo", text="done"), call("interrupt"), call("echo")]
    _, *answers = interrupted(auto(calls, tools=tools))
    assert [each.text.split()[0] for each in answers] == ["done", "Interrupted", "Not"]


def test_an_interrupt_keeps_text_but_not_unsigned_reasoning():
    turn = Turn("said", reasoning="thought")
    assert interrupted(scripted(turn).on(ReasoningDelta, interrupt)) == []
    (kept,) = interrupted(scripted(turn).on(TextDelta, interrupt))
    assert (kept.text, kept.reasoning, kept.provider_data) == ("said", "", None)
