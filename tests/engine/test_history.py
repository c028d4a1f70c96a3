import asyncio
import random

import pytest

from elelem import (
    Allow,
    Answer,
    Audio,
    Deny,
    Document,
    Image,
    Message,
    ModelProfile,
    ProviderData,
    Request,
    ToolCall,
    ToolContext,
    count_tokens,
    tool,
)
from elelem.engine.history_rules import repair, validate
from elelem.errors import ElelemError, HookFailed, InvalidTranscript, ProviderError
from elelem.events import (
    AssistantMessage,
    MessageInjected,
    RoundFinished,
    TextDelta,
    ToolCallDelta,
    ToolFinished,
    ToolStarted,
)
from elelem.testing import ScriptedDriver, Turn, call
from support.engine import WIRE_DRIVERS, auto, echo, on_the_wire, python, reasons, scripted

user, assistant, result = Message.user, Message.assistant, Message.result


def exchange(call_id, text="r"):
    return [assistant("", [ToolCall(call_id, "echo")]), result(call_id, text)]


def texts(messages):
    return [message.text[:4] for message in messages]


def test_tokens_are_o200k_and_the_tables_load_only_near_a_limit():
    assert (
        python("""
        import sys
        from elelem import Request, count_tokens
        from elelem.testing import ScriptedDriver
        Request(ScriptedDriver("ok"), context_window=100_000).run("hi")
        print("toktok" in sys.modules, count_tokens("hello world"), count_tokens(""))
    """)
        == "False 2 0"
    )


def test_whole_units_go_oldest_first_and_the_pinned_stay(caplog):
    history = [
        Message.system("rule"),
        user("old " * 50),
        *exchange("a", "x" * 200),
        assistant("end"),
    ]
    request = scripted("ok", max_context_tokens=100, token_counter=len)
    assert request.over_budget("new", history=history)
    response = request.run("new", history=history)
    assert texts(response.messages) == ["rule", "end", "new", "ok"]
    assert texts(response.new_messages) == ["new", "ok"]
    assert "history_dropped" in reasons(caplog)


def test_one_long_turn_shrinks_and_keeps_its_prompt_and_newest_exchange(caplog):
    turns = [call("echo", text=f"{n}" * 300) for n in range(4)]
    request = auto(*turns, "ok", tools=[echo], max_context_tokens=400, token_counter=len)
    request.run("task")
    assert texts(request.driver.requests[-1].messages) == ["task", "", "3333"]
    assert "over_budget" in reasons(caplog)


def test_an_injection_stays_until_it_is_answered():
    def note(ctx: ToolContext):
        ctx.inject("note")

    request = auto(call("note"), call("echo"), "ok", tools=[note, echo], max_context_tokens=1)
    request.replace(token_counter=len).run("task")
    assert ["note" in texts(each.messages) for each in request.driver.requests] == [0, 1, 0]


def test_a_history_twice_the_window_is_made_to_fit():
    def server(asked):
        assert 500 < sum(count_tokens(message.text) for message in asked.messages) <= 800
        return "ok"

    history = [m for n in range(20) for m in (user("go"), *exchange(f"c{n}", "word " * 100))]
    request = scripted(server, context_window=1000, output_reserve=200)
    assert request.run("more", history=history).text == "ok"


@pytest.mark.parametrize(
    ("options", "budget"),
    [
        ({"context_window": 10_000}, 5904),
        ({"context_window": 10_000, "max_output_tokens": 1000}, 9000),
        ({"context_window": 10_000, "max_output_tokens": 1000, "output_reserve": 0}, 10_000),
        ({"context_window": 10_000, "max_context_tokens": 77}, 77),
    ],
)
def test_the_budget(options, budget):
    request = scripted(token_counter=len, **options)
    room = budget - len("user") - 4
    assert not request.over_budget("x" * room)
    assert request.over_budget("x" * (room + 1))


def test_no_budget_and_a_nearly_full_window_are_logged(caplog):
    assert not scripted().over_budget("x" * 10**6)
    scripted("ok", context_window=100, output_reserve=1, token_counter=len).run("x" * 85)
    assert reasons(caplog) == ["no_budget", "context_nearly_full"]


@pytest.mark.parametrize(
    "part", [Image(url="u"), Audio(b"x" * 99_999, "wav"), Document(file_id="f")]
)
def test_media_counts(part):
    assert scripted(profile=ModelProfile(), max_context_tokens=50).over_budget(part)


def test_compact_replaces_the_default_and_after_compact_follows_a_recount():
    seen = []

    async def compact(overflow):
        seen.append((overflow.tokens, overflow.budget, overflow.round))
        return [user("gist"), overflow.messages[-1]]

    def after(overflow):
        seen.append(overflow.tokens)
        overflow.messages.insert(1, assistant("seen"))

    request = scripted(
        "ok", max_context_tokens=50, token_counter=len, compact=compact, after_compact=after
    )
    response = request.run("new", history=[user("x" * 100)])
    assert (seen, texts(response.messages)) == ([(119, 50, 0), 23], ["gist", "seen", "new", "ok"])
    assert texts(response.new_messages) == ["new", "ok"]


@pytest.mark.parametrize(
    ("hooks", "error"),
    [
        ({"compact": lambda overflow: overflow.messages.clear() or 1 / 0}, HookFailed),
        ({"after_compact": lambda overflow: 1 / 0}, HookFailed),
        ({"compact": lambda overflow: overflow.messages[1:]}, InvalidTranscript),
    ],
)
def test_failed_compaction_leaves_the_history_intact(hooks, error):
    history = exchange("a")
    with pytest.raises(error) as caught:
        scripted(max_context_tokens=1, token_counter=len, **hooks).run("new", history=history)
    assert caught.value.partial.messages == [*history, user("new")]


def test_each_message_is_counted_once_however_many_rounds_follow():
    counted = []

    def count(text):
        counted.append(text)
        return 1

    request = auto(*[call("echo")] * 10, "ok", tools=[echo], token_counter=count)
    request.replace(max_context_tokens=10**6).run("the prompt")
    assert counted.count("the prompt") == 1


def test_continuing_does_not_repeat_the_system_prompt():
    request = scripted("a", "b", system="rule")
    response = request.run("2", history=request.run("1").messages)
    assert (texts(response.messages), texts(response.new_messages)) == ([*"1a2b"], [*"2b"])


@pytest.mark.parametrize(
    ("history", "left"),
    [
        (exchange("a")[:1], 0),
        (exchange("a")[1:], 0),
        ([*exchange("a"), result("a", "r")], 2),
        (exchange("a") * 2, 2),
        (exchange(""), 0),
        ([exchange("a")[0], user("between"), result("a", "r")], 1),
    ],
)
def test_a_broken_history_is_refused_or_repaired(history, left):
    request = scripted("ok")
    with pytest.raises(InvalidTranscript, match="repair_transcript"):
        request.run("hi", history=history)
    assert (
        len(request.replace(repair_transcript=True).run("hi", history=history).messages) == left + 2
    )


def test_repair_makes_any_history_valid_and_invents_nothing():
    for seed in range(300):
        dice = random.Random(seed)
        pool = [user("u"), assistant("a"), *exchange("a"), *exchange("b")]
        pool.append(assistant("two", [ToolCall(dice.choice("abc"), "echo") for _ in range(2)]))
        history = dice.choices(pool, k=8)
        repaired = repair(history)
        validate(repaired)
        assert repair(repaired) == repaired
        rest = iter((m.role, m.text) for m in history)
        assert all((m.role, m.text) in rest for m in repaired)


def test_signed_reasoning_is_dropped_once_what_came_before_it_changes():
    signed = Turn("a", deltas=[ProviderData("p", "m", ["signed"], bound=True)])
    request = scripted(signed, "b", "c", "d")
    history = request.run("1").messages
    request.run("2", history=history)
    request.run("2", history=[user("edited"), history[1]])
    request.replace(system="other").run("2", history=history)
    kept = [each.messages[1].provider_data is not None for each in request.driver.requests[1:]]
    assert kept == [True, False, False]


async def troubled_run(dice):
    """The history that a run leaves after a random mix of everything that can go wrong."""
    saved, task, fuse = [], asyncio.current_task(), dice.randrange(1, 60)

    async def trouble(_=None):
        nonlocal fuse
        fuse -= 1
        if fuse == 0:
            if dice.random() < 0.4:
                raise ValueError
            task.cancel()
        await asyncio.sleep(0)

    async def work(ctx: ToolContext):
        await trouble()
        if dice.random() < 0.3:
            ctx.inject(dice.choice([user, assistant, Message.system])("note"))
        if dice.random() < 0.2:
            await ctx.arun(scripted(call("echo"), "child", tools=[echo]), "task")
        return dice.choice(["", "x" * 300])

    def turn(_):
        calls = [
            ToolCall(dice.choice(["", "", "same"]), dice.choice(["work", "alone", "ask", "nope"]))
            for _ in range(dice.choice([0, 1, 1, 2, 2, 3, 4]))
        ]
        broken = [ToolCallDelta(9, "cut", "work", '{"x": ')] * (dice.random() < 0.2)
        error = ProviderError("down") if dice.random() < 0.08 else None
        return Turn(dice.choice(["", " ", "text"]), calls, deltas=broken, error=error)

    async def checkpoint(moment):
        saved.append(moment.dumps())
        await trouble()

    request = Request(
        ScriptedDriver(*[turn] * 9),
        tools=[
            work,
            tool(work, name="alone", sequential=True, before=trouble),
            tool(work, name="ask", needs_approval=True, after=trouble),
        ],
        auto_tools=dice.random() < 0.6,
        max_rounds=dice.randint(2, 6),
        max_concurrent_tools=dice.randint(1, 3),
        max_context_tokens=dice.choice([1, 700, 1200, None]),
        token_counter=len,
        checkpoint=checkpoint,
    )
    for kind in (
        TextDelta,
        AssistantMessage,
        RoundFinished,
        ToolStarted,
        ToolFinished,
        MessageInjected,
    ):
        request = request.on(kind, trouble)
    try:
        response = await request.arun("go", history=[user("old"), *exchange("old")])
        while response.tool_calls:
            response = request.loads(response.dumps()) if dice.random() < 0.5 else response
            choices = [Allow(), Allow(), Allow({"x": 1}), Deny(), Answer("")]
            decisions = {each.id: dice.choice(choices) for each in response.tool_calls}
            response = await response.aresume(decisions, messages=dice.choice([(), "also"]))
        return "finished", response.messages
    except ElelemError as error:
        return type(error).__name__, error.partial.messages
    except asyncio.CancelledError:
        return "cancelled", request.loads(saved[-1]).messages if saved else []


def test_whatever_goes_wrong_every_driver_and_the_server_accept_the_history(serve):
    server = serve({"text": "ok", "repeat": 10_000})
    requests = [on_the_wire(server, driver) for driver in WIRE_DRIVERS]

    async def main():
        endings = set()
        for seed in range(400):
            ending, history = await asyncio.create_task(troubled_run(random.Random(seed)))
            endings.add(ending)
            try:
                validate(history)
            except InvalidTranscript as error:
                pytest.fail(f"seed {seed}, {ending}: {error}")
            for request in requests if seed < 60 else ():
                assert (await request.arun("go on", history=history)).text == "ok", seed
        for request in requests:
            await request.driver.aclose()
        return endings

    expected = {"finished", "cancelled", "HookFailed", "ProviderError", "MaxRoundsExceeded"}
    assert asyncio.run(main()) == expected
