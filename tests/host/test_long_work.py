import asyncio
import json

import pytest

from elelem import ModelProfile
from elelem.engine.history_rules import validate
from elelem.errors import ContextExceeded, ProviderError
from elelem.events import ToolStarted
from elelem.host.events import Compacted
from elelem.testing import ScriptedDriver, call
from support import agent as mock


def length(request):
    texts = [m.text + json.dumps([c.arguments for c in m.tool_calls]) for m in request.messages]
    return len(request.system) + sum(map(len, texts))


def small_model(limit, work, summarise=lambda: "The summary.", window=None):
    """A model that refuses more than `limit` characters."""
    work = iter(work)

    def reply(request):
        validate(request.messages)
        if length(request) > limit:
            return ContextExceeded("too long", status=400)
        return next(work) if request.tools else summarise()

    return ScriptedDriver(*[reply] * 500, profile=ModelProfile(context_window=window))


def with_dump(session):
    def dump(size: int) -> str:
        """Give text."""
        return "word " * (size // 5)

    session.toolbox.add(dump, read_only=True)
    return session


def test_compaction_comes_before_the_window_fills(agent):
    session, seen = with_dump(agent()), []
    work = [*(call("dump", size=4000 + n) for n in range(30)), "Done."]
    session.provider = driver = small_model(32_000, work, window=8000)
    session.on(Compacted, seen.append)
    assert session.turn("Keep this request.") == "Done."
    assert seen and all(event.tokens_after < event.tokens_before for event in seen)
    assert max(map(length, driver.requests)) <= 32_000
    first = driver.requests[-1].messages[0].text
    assert "The summary." in first and first.endswith("Keep this request.")
    again = agent(conversation=session.conversation.id).conversation
    assert again.messages == session.conversation.messages and len(again.everything()) == 62


def test_a_history_twice_an_unknown_window_is_summarised_in_parts(agent):
    session = agent(*["x " * 2000] * 10)
    for _ in range(10):
        session.turn("more")
    session.provider = driver = small_model(20_000, ["Done."])
    assert session.turn("the last prompt") == "Done."
    assert driver.requests[-1].messages[-1].text == "the last prompt"
    assert len(driver.requests) < 15


def test_last_results_over_the_keep_budget_shrink_and_keep_their_calls(agent):
    session = with_dump(agent())
    work = [
        call("dump", size=3000),
        [call("dump", size=40_000), call("dump", size=40_000)],
        "Done.",
    ]
    session.provider = driver = small_model(32_000, work, window=8000)
    assert session.turn("go") == "Done."
    assert [m.role for m in driver.requests[-1].messages] == ["user", "assistant", "tool", "tool"]


def test_a_failed_compaction_leaves_the_history_whole_and_is_bounded(agent):
    session = agent(*["x " * 2000] * 10)
    for _ in range(10):
        session.turn("more")
    before = list(session.conversation.messages)
    session.provider = driver = small_model(20_000, [], lambda: ProviderError("down"), window=5000)
    with pytest.raises(ContextExceeded, match="down"):
        session.turn("again")
    assert session.conversation.messages[:-1] == before and len(driver.requests) < 10


def test_max_rounds_stops_cleanly_and_resumably(user, model):
    server = model(*(mock.call("write", path=name, content="") for name in "abc"), mock.say())
    stopped = user.run("ask", "--yes", "--max-rounds", "2", "go")
    assert stopped.returncode == 1 and "--max-rounds" in stopped.stderr and "-c" in stopped.stderr
    assert len(server.requests) == 2 and len(list(user.project.iterdir())) == 2
    assert user.run("ask", "-c", "--yes", "continue").stdout == "Done.\n"


def test_a_repeated_failing_call_is_told_then_stopped(agent):
    session = agent(*(call("read", path="absent") for _ in range(20)))
    result = asyncio.run(session.aturn("go"))
    assert (result.status, result.rounds) == ("stopped", 5)
    assert "Do not repeat" in session.provider.requests[3].messages[-1].text


def test_steering_joins_at_the_next_round(agent):
    session = agent(call("list"), "Done.")
    session.on(ToolStarted, lambda event: session.steer("also this"))
    session.turn("go")
    assert [m.text for m in session.provider.requests[1].messages if m.role == "user"] == [
        "go",
        "also this",
    ]


def test_cancel_stops_only_the_turn(agent):
    session = agent(call("shell", command="sleep 100"), "Again.", yes=True)
    session.on(ToolStarted, lambda event: session.cancel())
    assert asyncio.run(session.aturn("go")).status == "interrupted"
    assert session.turn("next") == "Again."
    validate(session.conversation.messages)


def test_a_failing_call_is_a_repeat_whatever_it_prints_and_whatever_goes_with_it(agent):
    session = agent(*([call("list"), call("flaky")] for _ in range(20)))
    seconds = iter(range(20))
    session.toolbox.add(lambda: {"error": f"in {next(seconds)} s"}, name="flaky", read_only=True)
    result = asyncio.run(session.aturn("go"))
    assert (result.status, result.rounds) == ("stopped", 5)
