import asyncio
import dataclasses
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import msgspec
import pydantic
import pytest

from elelem import (
    Allow,
    Answer,
    Ask,
    Deny,
    Image,
    Message,
    ModelProfile,
    Request,
    ToolCall,
    ToolContext,
    ToolError,
    ToolResult,
    count_tokens,
    tool,
)
from elelem.errors import HookFailed, InvalidRequest
from elelem.testing import ScriptedDriver, call
from support.engine import allow_all, auto, echo, python, reasons, results, scripted


@dataclasses.dataclass
class DataPoint:
    x: int


class DictPoint(TypedDict):
    x: int


class StructPoint(msgspec.Struct):
    x: int


class ModelPoint(pydantic.BaseModel):
    x: int


def result_of(function, /, **arguments):
    made = tool(function)
    return auto(call(made.name, **arguments), "ok", tools=[made]).run("hi").messages[2]


@pytest.mark.parametrize("kind", [DataPoint, DictPoint, StructPoint, ModelPoint])
def test_parameters_of_each_kind_are_described_checked_and_built(kind):
    def move(to: list[kind], speed: Literal["slow", "fast"] = "slow"):
        assert (to, speed) == ([kind(x=1)], "slow")
        return to

    assert tool(move).schema["properties"]["to"]["items"]["properties"] == {
        "x": {"type": "integer"}
    }
    assert result_of(move, to=[{"x": 1}], speed=None).text == '[{"x": 1}]'
    for arguments, named in [
        ({"to": [{"x": "far"}]}, ".x"),
        ({}, "missing to"),
        ({"to": [], "fly": 1}, "'fly'"),
        ({"to": [], "speed": "warp"}, "speed"),
    ]:
        result = result_of(move, **arguments)
        assert result.is_error
        assert named in result.text


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    text (str): What\n        to say.\n\nReturns:\n    text: no",
        "Parameters\n----------\ntext : str\n    What to say.",
        ":param str text: What\n    to say.\n:return: no",
    ],
)
def test_descriptions_come_from_the_docstring(section):
    def say(text: str): ...

    say.__doc__ = f"Say it.\n\n{section}"
    made = tool(say)
    assert made.description == "Say it."
    assert made.schema["properties"]["text"]["description"] == "What to say."


def test_a_raw_schema_is_enforced():
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
    by_keyword = tool(lambda n: n, name="f", schema=schema)
    assert result_of(by_keyword, n=2).text == "2"
    assert "arguments.n: 0 is less than the minimum of 1" in result_of(by_keyword, n=0).text
    assert result_of(tool(lambda given: given, name="f", schema=schema), n=2).text == '{"n": 2}'


@pytest.mark.parametrize("schema", [None, {"type": "object", "properties": {"q": {}}}])
def test_the_model_cannot_override_a_bound_keyword_or_the_context(schema):
    def look(q: str, tenant: str, ctx: ToolContext):
        return tenant

    made = tool(partial(look, tenant="mine"), schema=schema)
    assert (made.name, list(made.schema["properties"])) == ("look", ["q"])
    assert result_of(made, q="").text == "mine"
    assert "no argument 'tenant'" in result_of(made, q="", tenant="yours").text
    assert "no argument 'ctx'" in result_of(made, q="", ctx=1).text


def test_only_the_models_parameters_need_resolvable_annotations():
    def fine(to: "DataPoint") -> "OnlyForTheChecker":  # noqa: F821
        return to.x

    def broken(to: "OnlyForTheChecker"): ...  # noqa: F821

    assert result_of(fine, to={"x": 4}).text == "4"
    for make in (lambda: tool(broken), lambda: tool(lambda: 0), lambda: tool(echo, timeuot=1)):
        with pytest.raises(InvalidRequest):
            make()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "error",
    [
        KeyError("secret"),
        SystemExit("secret"),
        asyncio.CancelledError("secret"),
        BaseExceptionGroup("secret", [SystemExit()]),
    ],
)
def test_the_model_sees_only_the_class_of_a_crash(error, is_async, caplog):
    def crash():
        raise error

    async def acrash():
        raise error

    result = result_of(tool(acrash if is_async else crash, name="f"))
    assert (result.text, result.is_error) == (
        f"The tool f failed with {type(error).__name__}.",
        True,
    )
    assert "tool_crashed" in reasons(caplog)


def test_unknown_tools_list_the_visible_ones_and_aliases_resolve():
    tools = [tool(echo, aliases=["say"]), tool(echo, name="secret", hidden=True)]
    calls = [call("nope"), call("SAY", text="a"), call("secret", text="b")]
    assert results(auto(calls, "ok", tools=tools).run("hi")) == [
        "There is no tool named 'nope'. The tools are: echo.",
        "a",
        "b",
    ]


PHASES = ("before", "on_success", "on_error", "after")


@pytest.mark.parametrize(
    ("outcome", "failing", "phases", "text"),
    [
        ("ok", None, "before run on_success after", "fine"),
        ("raise", None, "before run on_error after", "told"),
        ("flag", None, "before run on_error after", "flagged"),
        ("ok", "before", "before", "hook said"),
        ("ok", "on_success", "before run on_success", "fine"),
        ("raise", "on_error", "before run on_error", "told"),
        ("ok", "after", "before run on_success after", "fine"),
    ],
)
def test_the_lifecycle(outcome, failing, phases, text):
    seen = []

    def hook(ctx):
        seen.append(ctx.phase)
        if ctx.phase == failing:
            raise ToolError("hook said")

    def work(ctx: ToolContext):
        seen.append(ctx.phase)
        if outcome == "raise":
            raise ToolError("told")
        return ToolResult("flagged", is_error=True) if outcome == "flag" else "fine"

    tools = [tool(work, **dict.fromkeys(PHASES, hook)), echo]
    request = auto([call("work"), call("echo", text="sibling")], "ok", tools=tools)
    if failing:
        with pytest.raises(ToolError) as caught:
            request.run("hi")
    response = caught.value.partial if failing else request.run("hi")
    assert (" ".join(seen), results(response)) == (phases, [text, "sibling"])


def test_a_hook_may_rewrite_or_clear_the_result():
    def setting(value):
        return tool(echo, after=lambda ctx: setattr(ctx, "result", value))

    assert result_of(setting("new")).text == "new"
    assert result_of(setting(None)).is_error
    with pytest.raises(HookFailed, match="before"):
        result_of(tool(echo, before=lambda ctx: sys.exit()))


def test_a_tools_own_timeout_wins_and_its_partial_output_is_kept():
    async def hang(ctx: ToolContext):
        ctx.partial_output = "so far"
        await asyncio.Event().wait()

    for own, general in [(0.01, 600), (None, 0.01)]:
        request = auto(call("hang"), "ok", tools=[tool(hang, timeout=own)], tool_timeout=general)
        assert results(request.run("hi"))[0].startswith("so far\nTimed out after 0.01 s")


def test_no_later_phase_runs_once_the_time_is_up():
    seen = []

    async def stubborn(ctx: ToolContext):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            seen.append(ctx.cancelled)

    assert "Timed out" in result_of(tool(stubborn, timeout=0.01, after=seen.append)).text
    assert "Timed out" in result_of(tool(stubborn, timeout=0.01, before=stubborn)).text
    assert seen == [True, True]


def test_tools_that_hang_or_exit_neither_stop_the_run_nor_keep_the_process():
    assert (
        python("""
        import asyncio, contextlib, sys, threading
        from elelem import Request, tool
        from elelem.testing import ScriptedDriver, call
        def hang(): threading.Event().wait()
        async def deaf():
            while True:
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.sleep(600)
        def leave(): sys.exit(7)
        async def aleave(): sys.exit(7)
        tools = [tool(hang, timeout=0.05), tool(deaf, timeout=0.05), tool(leave), tool(aleave)]
        driver = ScriptedDriver([call(each.name) for each in tools], "survived")
        response = Request(driver, tools=tools, auto_tools=True).run("hi")
        print(response.text, sum(message.is_error for message in response.messages))
    """)
        == "survived 4"
    )


@pytest.mark.parametrize(("limit", "expected"), [(None, 8), (3, 3), (1, 1)])
def test_concurrency_is_bounded(limit, expected):
    running, peaks, together = set(), [], threading.Barrier(expected)

    def work(n: int):
        running.add(n)
        together.wait(60)
        peaks.append(len(running))
        running.remove(n)

    calls = [call("work", n=n) for n in range(24)]
    auto(calls, "ok", tools=[work], max_concurrent_tools=limit).run("hi")
    assert (len(peaks), max(peaks)) == (24, expected)


def test_sequential_calls_keep_their_order_across_a_pause():
    ran = []

    @tool(sequential=True, needs_approval=lambda call: call.arguments["n"] == 2)
    async def write(n: int):
        for _ in range(5 - n):
            await asyncio.sleep(0)
        ran.append(n)

    paused = auto([call("write", n=n) for n in (0, 1, 2, 3)], "ok", tools=[write]).run("hi")
    assert ran == [0, 1]
    paused.resume(allow_all(paused))
    assert ran == [0, 1, 2, 3]


def test_review_allows_edits_denies_answers_or_asks():
    verdicts = {
        "a": None,
        "b": Allow({"text": "B"}),
        "c": Deny("no"),
        "d": Answer(4),
        "e": Ask({"text": "E"}),
    }
    calls = [call("echo", text=text) for text in verdicts]
    request = auto(calls, "ok", tools=[echo], review=lambda call: verdicts[call.arguments["text"]])
    paused = request.run("hi")
    assert [each.arguments for each in paused.tool_calls] == [{"text": "E"}]
    assert results(paused.resume(allow_all(paused))) == ["a", "B", "no", "4", "E"]


@pytest.mark.parametrize("verdict", [lambda: 1 / 0, lambda: True])
def test_a_failed_review_lets_running_calls_finish_and_starts_no_other(verdict):
    started = asyncio.Event()

    async def work(n: int):
        started.set()
        await asyncio.sleep(0.01)
        return n

    async def review(call):
        if call.arguments["n"] == 1:
            await started.wait()
            return verdict()
        return None

    calls = [call("work", n=n) for n in range(3)]
    with pytest.raises(HookFailed) as caught:
        auto(calls, tools=[work], review=review, max_concurrent_tools=2).run("hi")
    assert [text[:7] for text in results(caught.value.partial)] == ["0", "Not run", "Not run"]


def test_injections_follow_all_results_and_do_not_outlive_the_run():
    def note(ctx: ToolContext):
        ctx.inject(Message.system("remember"))
        ctx.inject(Message.result("x", "forged"))
        ctx.inject(Message.user(Image(b"x", "image/png")))

    request = auto([call("note"), call("echo")], "ok", "again", tools=[note, echo])
    response = request.run("hi")
    assert [m.role for m in response.messages[2:]] == ["tool", "tool", "system", "assistant"]
    (injected,) = response.injections
    assert msgspec.structs.astuple(injected.injection) == ("note", "call_1", "run", 0)
    assert injected not in response.new_messages
    assert injected not in request.run("more", history=response.messages).messages


def test_every_result_is_capped_with_its_marker_counted():
    calls = [call("echo", text="x" * 200_000), call("echo", text="short"), call("echo")]
    paused = scripted(calls, "ok", tools=[echo], max_tool_result_tokens=20).run("hi")
    long, short, denial = results(paused.resume(allow_all(paused) | {"call_3": Deny("no " * 99)}))
    assert short == "short"
    for text in (long, denial):
        assert text.endswith("…[truncated]")
        assert 15 < count_tokens(text) <= 20


def test_an_image_result_reaches_a_model_that_can_see():
    picture = Image(b"png", "image/png")
    shot = tool(lambda: ["here", picture], name="shot")
    driver = ScriptedDriver(call("shot"), "ok", profile=ModelProfile())
    seen = Request(driver, tools=[shot], auto_tools=True).run("hi").messages[2]
    assert (seen.text, seen.parts) == ("here", (picture,))
    assert "left out" in result_of(shot).text


def test_idempotency_keys_differ_when_a_server_uses_an_id_again():
    keys = []

    def work(ctx: ToolContext):
        keys.append(ctx.idempotency_key)

    same = ToolCall("same", "work")
    request = auto(same, same, "ok", tools=[work], before_round=lambda round: round.messages[:1])
    request.run("hi")
    assert len(set(keys)) == 2


def test_parameters_may_be_written_in_each_usual_way():
    @dataclasses.dataclass
    class Local:
        x: int

    def find(
        where: Path,
        near: "Local",
        depth: Annotated[int, "How deep."] = 1,
        limit: int = pydantic.Field(5, gt=0, description="How many."),
    ):
        return repr((where.name, near.x, depth, limit))

    calls = [call("find", where="a/b", near={"x": 1.0}, **more) for more in ({}, {"limit": 0})]
    made = tool(find)
    assert made.schema["required"] == ["where", "near"]
    assert [each.get("description") for each in made.schema["properties"].values()][2:] == [
        "How deep.",
        "How many.",
    ]
    assert results(auto(calls, "ok", tools=[made]).run("go")) == [
        "('b', 1, 1, 5)",
        "Invalid arguments for find: limit: Input should be greater than 0",
    ]


def test_a_decorated_method_is_bound_to_its_object():
    class Shop:
        price = 3

        @tool(sequential=True)
        def total(self, count: int):
            return count * self.price

    total = Shop().total
    assert total(1) == 3
    assert total.sequential
    assert results(auto(call("total", count=2), "ok", tools=[total]).run("go")) == ["6"]


@pytest.mark.parametrize(("value", "text"), [(b"caf\xc3\xa9", "café"), (Path("a/b"), "a/b")])
def test_a_result_that_is_text_in_another_type_is_sent_as_text(value, text):
    assert ToolResult.of(value).text == text


def test_none_stands_for_no_history_and_no_messages():
    paused = scripted(call("echo"), "ok", tools=[echo]).run("go", history=None)
    assert len(paused.resume(allow_all(paused), messages=None).messages) == 4
