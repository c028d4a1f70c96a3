"""A user's program, written from the 0.1.0 manual's pages on the library. Frozen.

Its argument is the address of a model server that answers "Hello." to everything.
"""

import asyncio
import contextlib
import logging
import sys
from dataclasses import dataclass

import httpx2
import msgspec

from elelem import (
    Allow,
    Answer,
    Ask,
    Audio,
    Deny,
    Document,
    Driver,
    Finish,
    Image,
    JsonSchema,
    Message,
    ModelProfile,
    ModelRequest,
    Pricing,
    Request,
    ToolContext,
    ToolResult,
    errors,
    events,
    set_default_token_counter,
    tool,
)
from elelem.drivers import (
    MODELS,
    SERVICES,
    Anthropic,
    Decorator,
    OpenAIChat,
    OpenAIResponses,
    Quirks,
    Retry,
    TextTools,
)
from elelem.plugins.tracing import traced
from elelem.steps import RoundStep, RunStep, ToolStep
from elelem.testing import Scene, ScriptedDriver, Turn, call, check_driver

URL = sys.argv[1]


@contextlib.contextmanager
def raises(kind):
    caught = []
    try:
        yield caught
    except kind as error:
        caught.append(error)
    assert caught, f"{kind.__name__} was not raised"


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def count_words(text):
    return len(text.split())


def options_and_responses():
    driver = ScriptedDriver(Turn("Paris.", reasoning="Easy."), "Rome.", model="atlas")
    request = Request(
        driver,
        system=["Be brief.", "Be right."],
        context_window=10_000,
        timeout=60,
        max_rounds=3,
        force_final_answer=True,
        temperature=0,
        top_p=1,
        seed=7,
        frequency_penalty=0,
        presence_penalty=0,
        reasoning_effort="low",
        max_output_tokens=100,
        stop=["END"],
        tool_choice="auto",
        parallel_tool_calls=False,
        extra={"top_k": 5},
        max_concurrent_tools=2,
        tool_timeout=60,
        max_tool_result_tokens=1000,
        max_argument_bytes=1000,
        output_reserve=100,
        token_counter=count_words,
        repair_transcript=True,
    ).with_tools(add)
    first = request.run("The capital of France?")
    assert (first.text, first.reasoning, first.finish_reason) == ("Paris.", "Easy.", "stop")
    assert (first.finished, first.model, first.rounds, first.cost) == (True, "atlas", 1, None)
    assert not first.tool_calls and not first.injections and not first.failures
    assert first.billed == first.usage + first.wasted

    stored = msgspec.json.encode(first.new_messages)
    history = msgspec.json.decode(stored, type=list[Message])
    whole = request.replace(temperature=None, streaming=False)
    second = asyncio.run(whole.arun("And of Italy?", history=history))
    assert (second.text, len(second.messages)) == ("Rome.", 4)
    assert driver.streamed == [True, False]
    assert isinstance(driver.requests[0], ModelRequest)

    shaped = JsonSchema("anything", {"type": "object"}, False)
    for option in ({"json_mode": True}, {"json_schema": shaped}, {"generation": {"seed": 1}}):
        assert Request(ScriptedDriver("{}"), **option).run("JSON, please").text == "{}"
    parts = Image(b"...", "image/png"), Audio(b"...", "wav"), Document(file_id="file-1")
    for part in (*parts, Document(b"...", "application/pdf", "a.pdf")):
        with raises(errors.UnsupportedContent):
            request.run(["What is this?", part])
    with ScriptedDriver("Hello.").installed():
        assert Request(ScriptedDriver.current).run("Hi").text == "Hello."
    assert ScriptedDriver.current is None


def decisions():
    driver = ScriptedDriver([call("add", a=n, b=n) for n in range(4)], "Done.")
    request = Request(driver, tools=[add])
    stopped = request.run("Add")
    paused = request.loads(stopped.dumps())
    assert not paused.finished and paused.pause_id == stopped.pause_id
    with raises(errors.InvalidDecision):
        paused.resume({})
    with raises(errors.InvalidPause):
        request.loads("{}")
    decided = {
        "call_1": Allow(),
        "call_2": Allow(arguments={"a": 20, "b": 22}),
        "call_3": Deny("not that"),
        "call_4": Answer("six"),
    }
    texts = [message.text for message in paused.resume(decided, messages="Thanks.").messages]
    assert texts[2:4] == ["0", "42"] and "not that" in texts[4]
    assert texts[5:] == ["six", "Thanks.", "Done."]
    with raises(errors.AlreadyResumed):
        paused.resume(decided)

    driver = ScriptedDriver(call("add", a=1, b=2))
    reviewed = Request(driver, tools=[add], auto_tools=True, review=lambda call: Ask())
    assert [(c.name, c.arguments) for c in reviewed.run("Add").tool_calls] == [
        ("add", {"a": 1, "b": 2})
    ]


def tools_and_hooks():
    seen, stages, steps = [], set(), []

    def look(where: str, ctx: ToolContext) -> ToolResult:
        """Look somewhere."""
        assert ctx.call.name and ctx.idempotency_key and ctx.messages and ctx.phase
        assert (ctx.round, ctx.context, ctx.cancelled) == (0, "mine", False)
        ctx.partial_output = "half"
        ctx.inject(Message.user("Look again."))
        return ToolResult(text=f"saw {where}", is_error=False, images=(), metadata={"n": 1})

    def refuse() -> str:
        """Fail."""
        raise errors.ToolError("no way")

    @contextlib.contextmanager
    def around(step):
        yield
        steps.append(step)

    looking = tool(
        look,
        name="peek",
        description="Peek.",
        timeout=60,
        sequential=True,
        strict=False,
        aliases=["glance"],
        hidden=False,
        needs_approval=lambda call: False,
        before=lambda ctx: seen.append("before"),
        on_success=lambda ctx: seen.append(ctx.result.text),
        after=lambda ctx: seen.append("after"),
    )
    refusing = tool(refuse, on_error=lambda ctx: seen.append(str(ctx.error)))
    driver = ScriptedDriver(call("GLANCE", where="up"), call("refuse"), "Done.")
    response = Request(
        driver,
        tool_provider=lambda round: [looking, refusing],
        auto_tools=True,
        checkpoint=lambda checkpoint: stages.add(checkpoint.dumps() and checkpoint.stage),
        around=around,
    ).run("Look", context="mine")
    assert seen == ["before", "saw up", "after", "no way"]
    assert [message.text for message in response.injections] == ["Look again."]
    assert stages >= {"message", "tool_start", "tool_end"}
    round, used, run = steps[0], steps[1], steps[-1]
    assert isinstance(round, RoundStep) and round.request and round.reply and round.finish
    assert isinstance(used, ToolStep) and used.call and used.name and used.result.text == "saw up"
    assert isinstance(run, RunStep) and (run.model, run.response.text) == ("mock-model", "Done.")


def the_events():
    fields = {
        events.RunStarted: "model messages tools",
        events.RoundStarted: "round model",
        events.ToolCallDelta: "index id name arguments",
        events.RawDelta: "delta",
        events.ReasoningDelta: "text",
        events.TextDelta: "text",
        events.AssistantMessage: "message",
        events.RoundFinished: "round model usage total_usage cost call_count finish_reason",
        events.ToolStarted: "call",
        events.ToolFinished: "call result",
        events.MessageInjected: "message",
        events.RunFinished: "response",
        events.RunFailed: "error",
        events.Retrying: "failure",
    }

    def remind(ctx: ToolContext) -> str:
        """Add a reminder."""
        ctx.inject(Message.user("Remember."))
        return "ok"

    busy = errors.ProviderError("busy")
    busy.transient = "server_error"
    cut = Turn("Half a", error=errors.StreamCut("cut"))
    driver = ScriptedDriver(busy, call("remind"), Turn("Done.", reasoning="Hm."), cut, "Again.")
    retrying = Retry(
        driver,
        attempts=2,
        first_delay=0,
        max_delay=1,
        jitter=False,
        respect_retry_after=True,
        max_retry_after=1,
    )
    heard = []
    request = Request(retrying, tools=[remind], auto_tools=True).on(events.Event, heard.append)
    [failure] = request.run("Go").failures
    assert (failure.number, failure.reason, failure.delay) == (1, "server_error", 0)
    assert all(hasattr(failure, name) for name in ("error", "status", "streamed", "usage"))
    with raises(errors.StreamCut) as caught:
        request.run("Go")
    assert caught[0].partial.text == "Half a"
    for kind, names in fields.items():
        event = next(event for event in heard if isinstance(event, kind))
        assert all(hasattr(event, name) for name in names.split()), kind

    async def read():
        async with request.off(events.Event).stream("Hi") as stream:
            pieces = [event.text async for event in stream if isinstance(event, events.TextDelta)]
        return pieces, stream.response.text

    assert asyncio.run(read()) == (["Again."], "Again.")


def the_errors():
    families = {
        errors.ElelemError: """InvalidRequest InvalidDecision InvalidPause AlreadyResumed
            MaxRoundsExceeded RunTimeout HookFailed ToolError SchemaMismatch ResponseTruncated
            ResponseRefused ProviderError""",
        errors.InvalidRequest: """UnsupportedParameter UnsupportedContent InvalidTranscript
            MalformedPart OutputExceedsContext InvalidRetryConfig InvalidDecision InvalidPause""",
        errors.ProviderError: """Unauthenticated NotFound RateLimited ContextExceeded
            StreamingRequired TransportError StreamCut""",
    }
    for base, names in families.items():
        for name in names.split():
            assert issubclass(getattr(errors, name), base), name
    with raises(errors.MaxRoundsExceeded) as caught:
        Request(ScriptedDriver(call("add", a=1, b=1)), tools=[add], max_rounds=1).run("Add")
    assert [c.name for c in caught[0].partial.tool_calls] == ["add"]
    with raises(errors.HookFailed) as caught:
        Request(ScriptedDriver("Hi")).on(events.TextDelta, lambda event: 1 / 0).run("Hi")
    assert isinstance(caught[0].__cause__, ZeroDivisionError)


def budgets():
    set_default_token_counter(count_words)
    records, rounds = [], []
    handler = logging.Handler()
    handler.emit = records.append
    logging.getLogger("elelem").addHandler(handler)
    history = [Message.user("word " * 500), Message.assistant("Noted.")]
    small = Request(ScriptedDriver("One.", "Two."), max_context_tokens=100)
    assert small.over_budget("Next", history=history)
    assert [m.text for m in small.run("Next", history=history).messages][:2] == ["Noted.", "Next"]
    assert "history_dropped" in [record.reason for record in records]

    def summarise(overflow):
        assert overflow.recount() == overflow.tokens > overflow.budget == 100
        assert overflow.round == 0 and not overflow.tools and overflow.drop_oldest()
        return [Message.user("Earlier, many words."), overflow.messages[-1]]

    hooked = small.replace(
        compact=summarise, after_compact=lambda overflow: None, before_round=rounds.append
    )
    assert hooked.run("Next", history=history).messages[0].text == "Earlier, many words."
    assert rounds[0].number == 0
    assert all(hasattr(rounds[0], name) for name in ("messages", "usage", "cost", "context"))


def typed_answers():
    @dataclass
    class City:
        name: str

    driver = ScriptedDriver('{"name": 1}', call("add", a=1, b=1), '{"name": "Oslo"}', "{}")
    request = Request(driver, tools=[add], strict_validation=True)
    paused = request.loads(request.run_into("Norway's capital?", City).dumps(), City)
    assert paused.resume({c.id: Allow() for c in paused.tool_calls}).value == City("Oslo")
    with raises(errors.SchemaMismatch):
        asyncio.run(request.replace(repair_response=False).arun_into("Sweden's?", City))


def drivers_over_http():
    options = {
        "api_key": "dummy",
        "model": "any-id",
        "headers": {"x-team": "search"},
        "timeout": 60,
        "connect_timeout": 60,
        "start_timeout": 60,
        "trust_env": False,
    }
    pricing = Pricing(input=3, output=15, cache_read=0.3, cache_write=4, cache_write_long=6)
    for driver in (
        OpenAIChat(base_url=f"{URL}/v1", quirks="openai", **options),
        OpenAIChat(base_url=f"{URL}/v1", streaming=False, **options),
        OpenAIResponses(base_url=f"{URL}/v1", **options),
        Anthropic(base_url=URL, **options),
    ):
        response = Request(driver, pricing=pricing).run("Hi")
        assert (response.text, round(response.cost, 9)) == ("Hello.", 0.0045)
        assert (response.usage.input_tokens, response.usage.output_tokens) == (1000, 100)

    async def with_a_client_of_ours():
        sent = []

        async def note(request):
            sent.append(request.headers["x-team"])

        async with httpx2.AsyncClient(event_hooks={"request": [note]}) as client:
            driver = OpenAIChat(base_url=f"{URL}/v1", http_client=client, **options)
            assert (await Request(driver).arun("Hi")).text == "Hello."
            assert list(await driver.list_models()) == ["mock"]
            await driver.aclose()
            assert not client.is_closed
        assert sent == ["search", "search"]

    asyncio.run(with_a_client_of_ours())

    quirks = Quirks(
        host="llm.example",
        key_header="authorization",
        max_tokens_field="max_tokens",
        seed_field="seed",
        stream_usage=False,
        strict_field=True,
        schema_format=True,
        user_after_tool=True,
        echo_reasoning=False,
        thought_signatures=False,
        system_anywhere=False,
        trailing_assistant=False,
        call_id_length=9,
        reasoning_summary=True,
        cache_marks=True,
    )
    small = ModelProfile(context_window=8192, images=False)
    driver = OpenAIChat(base_url=URL, quirks=quirks, profiles={"my-model": small})
    assert driver.profile("my-model:q4").context_window == 8192
    assert driver.profile("o3-2025-04-16").nearest_effort("low") == "low" and "o3" in MODELS
    services = "openai azure anthropic cerebras deepseek gemini groq mistral ollama openrouter"
    assert set(SERVICES) >= set(services.split())


def drivers_of_our_own():
    class Parrot(Driver):
        model = "parrot"

        async def stream(self, request):
            yield events.TextDelta(request.messages[-1].text)
            yield Finish("stop")

    class Counted(Decorator):
        rounds = 0

        def stream(self, request):
            self.rounds += 1
            return self.inner.stream(request)

    driver = Counted(Parrot())
    assert traced(Request(driver), provider="groq").run("Hello").text == "Hello"
    assert driver.rounds == 1

    def weather(city: str, days: int = 1) -> str:
        """Tell the weather."""

    written = TextTools(ScriptedDriver("weather Oslo\ndays: 3"), grammar=False)
    [asked] = Request(written, tools=[weather]).run("Rain?").tool_calls
    assert asked.arguments == {"city": "Oslo", "days": 3}

    skip = ["listing", "cancelling", "features", "media", "errors", "cuts"]
    check_driver(lambda endpoint: Counted(OpenAIChat(base_url=endpoint.url)), skip=skip)
    with raises(AssertionError):
        check_driver(lambda endpoint: Parrot(), models=["parrot"], skip=skip)
    fields = "text call input_tokens output_tokens status cut hang retry_after"
    assert all(hasattr(Scene, name) for name in fields.split())


options_and_responses()
decisions()
tools_and_hooks()
the_events()
the_errors()
budgets()
typed_answers()
drivers_over_http()
drivers_of_our_own()
print("finished")
