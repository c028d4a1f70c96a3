import asyncio

import msgspec
import pytest

from elelem import (
    Deny,
    Image,
    ModelProfile,
    ProviderData,
    Request,
    ToolContext,
    ToolResult,
    Usage,
    events,
)
from elelem.drivers import Retry
from elelem.errors import HookFailed, InvalidRequest, ProviderError
from elelem.events import (
    Event,
    MessageInjected,
    RunFailed,
    RunFinished,
    TextDelta,
    ToolFinished,
    ToolStarted,
)
from elelem.testing import ScriptedDriver, Turn, call
from support.engine import allow_all, auto, echo, results, scripted


def test_all_fourteen_come_in_order_though_tools_finish_out_of_order():
    second_done, seen = asyncio.Event(), []

    async def work(n: int, ctx: ToolContext):
        await second_done.wait() if n == 1 else second_done.set()
        ctx.inject(f"note {n}")
        seen.append(f"ran {n}")

    def record(event):
        about = getattr(event, "call", None)
        injected = event.message.text if isinstance(event, MessageInjected) else ""
        seen.append(f"{type(event).__name__} {about.id if about else injected}".strip())

    driver = ScriptedDriver(
        ProviderError("busy", transient="server_error"),
        Turn("t", [call("work", n=1), call("work", n=2)], reasoning="r"),
        "done",
    )
    request = Request(Retry(driver, first_delay=0), tools=[work], auto_tools=True).on(Event, record)
    request.run("hi")
    assert seen == [
        "RunStarted", "RoundStarted", "Retrying",
        "RawDelta", "ReasoningDelta", "RawDelta", "TextDelta",
        "ToolCallDelta", "RawDelta", "ToolCallDelta", "RawDelta", "RawDelta",
        "AssistantMessage", "RoundFinished",
        "ToolStarted call_1", "ToolStarted call_2", "ran 2", "ran 1",
        "ToolFinished call_1", "ToolFinished call_2",
        "MessageInjected note 1", "MessageInjected note 2",
        "RoundStarted", "RawDelta", "TextDelta", "RawDelta",
        "AssistantMessage", "RoundFinished", "RunFinished",
    ]  # fmt: skip
    with pytest.raises(ProviderError):
        request.run("again")
    assert seen[-3:] == ["RunStarted", "RoundStarted", "RunFailed"]
    assert {each.split()[0] for each in seen} - {"ran"} == set(events.__all__) - {"Event"}


def test_handlers_are_blocking_or_async_run_in_order_and_can_be_cleared():
    seen = []

    async def first(event):
        await asyncio.sleep(0)
        seen.append(1)

    request = scripted("a", "b", "c").on(TextDelta, first).on(TextDelta, lambda _: seen.append(2))
    request = request.on(RunFinished, lambda _: seen.append(3))
    for each in (request, request.off(TextDelta), request.off()):
        each.run("hi")
    assert seen == [1, 2, 3, 3]
    with pytest.raises(InvalidRequest):
        request.on("text", print)


def test_handlers_and_callers_cannot_change_what_runs():
    def meddle(event):
        made = getattr(getattr(event, "message", None), "tool_calls", ())
        for each in [event.call] if hasattr(event, "call") else made:
            each.arguments["text"] = "changed"

    paused = scripted(call("echo", text="x"), "ok", tools=[echo]).on(Event, meddle).run("hi")
    paused.tool_calls[0].arguments["text"] = "changed"
    response = paused.resume(allow_all(paused))
    assert results(response) == ["x"]
    assert response.messages[1].tool_calls[0].arguments == {"text": "x"}


def test_a_denied_call_gets_both_events():
    seen = []
    request = scripted(call("echo"), "ok", tools=[echo])
    request = request.on(ToolStarted, seen.append).on(ToolFinished, seen.append)
    request.run("hi").resume({"call_1": Deny()})
    assert [type(each) for each in seen] == [ToolStarted, ToolFinished]
    assert (seen[1].result.text, seen[1].result.is_error) == ("tool call denied", True)


def test_when_tool_started_fails_nothing_runs_and_the_calls_are_stripped():
    seen = []
    request = auto(Turn("kept", [call("echo")]), tools=[echo]).on(ToolStarted, lambda _: 1 / 0)
    request = request.on(ToolStarted, seen.append).on(RunFailed, seen.append)
    with pytest.raises(HookFailed) as caught:
        request.on(RunFailed, lambda _: [][0]).run("hi")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert seen == [RunFailed(caught.value)]
    last = caught.value.partial.messages[-1]
    assert (last.text, last.tool_calls) == ("kept", ())


@pytest.mark.parametrize("kind", [ToolFinished, MessageInjected])
def test_results_survive_a_failing_handler(kind):
    def work(n: int, ctx: ToolContext):
        ctx.inject("note")
        return n

    request = auto([call("work", n=1), call("work", n=2)], tools=[work])
    with pytest.raises(HookFailed, match=kind.__name__) as caught:
        request.on(kind, lambda _: 1 / 0).run("hi")
    assert results(caught.value.partial) == ["1", "2"]


def test_async_for_reads_a_run_and_its_resumption():
    async def main():
        stream = scripted(Turn("a", [call("echo")]), "b", tools=[echo]).stream("hi")
        texts = [e.text async for e in stream if isinstance(e, TextDelta)]
        stream = stream.response.stream(allow_all(stream.response))
        texts += [e.text async for e in stream if isinstance(e, TextDelta)]
        assert (texts, stream.response.finished) == (["a", "b"], True)
        with pytest.raises(ProviderError):
            [e async for e in scripted().stream("hi")]

    asyncio.run(main())


def test_leaving_a_stream_cancels_its_run_even_when_the_reader_lags():
    async def main():
        request = auto(Turn(deltas=[TextDelta("x")] * 2000), "never")
        async with request.stream("hi") as stream:
            async for _ in stream:
                break
        assert not [t for t in asyncio.all_tasks() if "_produce" in repr(t.get_coro())]
        with pytest.raises(InvalidRequest):
            _ = stream.response

    asyncio.run(main())


def test_the_events_of_a_round_survive_json():
    def look(ctx: ToolContext):
        ctx.inject("more")
        return ToolResult("seen", images=[Image(b"\xff", "image/png")], metadata={"n": [1]})

    signed = ProviderData("p", "m", [{"signature": "s"}], bound=True)
    first = Turn("ü", [call("look")], "hm", deltas=[signed], usage=Usage(3, 2))
    busy = ProviderError("busy \ud83d", status=503, transient="server_error")
    driver = Retry(ScriptedDriver(busy, first, "ok", profile=ModelProfile()), first_delay=0)
    seen = []
    Request(driver, tools=[look], auto_tools=True).on(Event, seen.append).run("hi")
    kinds = {getattr(events, name) for name in events.__all__}
    kinds -= {Event, events.RawDelta, RunFinished, RunFailed}
    assert kinds <= set(map(type, seen))
    for event in seen:
        if type(event) in kinds:
            assert msgspec.json.decode(msgspec.json.encode(event), type=type(event)) == event


@pytest.mark.parametrize("kind", [TextDelta, events.ReasoningDelta])
def test_a_character_that_the_server_split_is_announced_whole(kind):
    seen = []
    pieces = [kind("a\ud83d"), kind("\ude00b"), kind("\ud83d"), kind("c"), kind("\ud83d")]
    response = scripted(Turn(deltas=pieces)).on(kind, seen.append).run("hi")
    whole = response.text or response.reasoning
    assert "".join(event.text for event in seen) == whole == "a😀b\ufffdc\ufffd"
    assert msgspec.json.decode(msgspec.json.encode(seen), type=list[kind]) == seen
