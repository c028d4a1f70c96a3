import asyncio
import json

import pytest

from elelem import Allow, Coder, Finish, ModelProfile, Pricing, Usage
from elelem.errors import StreamCut
from elelem.events import RoundFinished, TextDelta
from elelem.host.errors import HostError
from elelem.testing import ScriptedDriver, Turn, call
from support.waiting import skip_waits

DOLLAR_A_MILLION = ModelProfile(pricing=Pricing(input=1, output=1))
MILLION = Usage(1_000_000)


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    skip_waits(monkeypatch)


def priced(session, *turns):
    session.provider = ScriptedDriver(*turns, profile=DOLLAR_A_MILLION)
    return session


def take(session):
    return asyncio.run(session.aturn("go"))


def reporting(dollars):
    return Turn(calls=[call("list")], deltas=[Finish("tool_calls", Usage(1000), cost=dollars)])


def broken(text="half", usage=None):
    return Turn(text, error=StreamCut("cut", transient="transport", usage=usage))


def test_the_round_that_crosses_the_limit_is_the_last(agent):
    session = priced(agent(max_cost=2.5), *[Turn(calls=[call("list")], usage=MILLION)] * 9)
    result = take(session)
    assert (result.status, result.rounds) == ("stopped", 3)
    assert result.cost == session.spending.cost == 3


@pytest.mark.parametrize("in_a_new_session", [False, True])
def test_the_limit_holds_across_an_approval(agent, in_a_new_session):
    turns = [Turn(calls=[call("write", path=name, content="")], usage=MILLION) for name in "abcd"]
    session = priced(agent(max_cost=2.5), *turns)
    statuses = [take(session).status]
    while statuses[-1] == "waiting":
        if in_a_new_session:
            later = agent(conversation=session.conversation.id, max_cost=2.5)
            session = priced(later, *session.provider.turns)
        statuses.append(asyncio.run(session.adecide(Allow())).status)
    assert statuses == ["waiting"] * 3 + ["stopped"]


@pytest.mark.parametrize("model", ["gpt-4o", "on-no-list"])
def test_a_reported_cost_beats_the_list(model, agent):
    session = agent(provider="openrouter", max_cost=0.9)
    session.provider = ScriptedDriver(*[reporting(0.5)] * 9, model=model)
    result = take(session)
    assert (result.status, result.rounds, result.cost) == ("stopped", 2, 1)


def test_with_no_price_the_limit_allows_one_request_and_no_call(agent, user):
    writing = call("write", path="made", content="")
    session = agent(writing, provider="openai-chat", max_cost=1, yes=True)
    for _ in range(2):
        with pytest.raises(HostError, match="price of mock-model, which is not known"):
            take(session)
    assert len(session.provider.requests) == 1 and not (user.project / "made").exists()


@pytest.mark.parametrize("reply", [broken("word" * 100_000), broken(usage=Usage(100_000))])
def test_broken_replies_count_and_are_not_asked_for_over_the_limit(reply, agent):
    session = priced(agent(max_cost=0.15), *[reply] * 9)
    result = take(session)
    assert (result.status, len(session.provider.requests)) == ("stopped", 2)
    assert result.cost == pytest.approx(0.2, abs=0.01) and session.spending.is_estimated


def test_a_broken_reply_of_an_unlisted_model_costs_what_its_whole_ones_do(agent):
    turns = broken("", Usage(2000)), reporting(0.5)
    result = take(agent(*turns, provider="openrouter", max_cost=1))
    assert (result.status, result.cost) == ("stopped", 1.5)


def test_a_reply_with_no_usage_is_not_free(agent):
    assert take(priced(agent(), "word" * 10_000)).cost == pytest.approx(0.012, abs=0.002)


def test_an_interrupted_reply_counts(agent):
    class Stalling(ScriptedDriver):
        async def stream(self, request):
            yield TextDelta("word" * 100_000)
            await asyncio.Event().wait()

    session = agent()
    session.provider = Stalling(profile=DOLLAR_A_MILLION)
    result = take(session.on(TextDelta, lambda event: session.cancel()))
    assert result.status == "interrupted" and result.cost == pytest.approx(0.1, abs=0.01)


def test_summaries_and_sub_agents_count(agent):
    session = priced(agent(), *[Turn("Done.", usage=MILLION)] * 3)
    take(session)
    asyncio.run(session.compact())
    with session.child() as child:
        assert take(child).cost == child.spending.cost == 1
    assert session.spending.cost == 3


def test_a_users_price_beats_the_list(agent, serve, user):
    server = serve({"text": "hi", "usage": [1_000_000, 0]})
    user.write(
        "~/.agents/elelem.toml",
        f'[providers.mine]\nbase_url = "{server.url}"\nmodel = "gpt-4o"\n'
        '[providers.mine.models."gpt-4o"]\npricing = { input = 7, output = 9 }',
    )
    session, rounds = agent(), []
    session.on(RoundFinished, rounds.append).use("mine")
    assert take(session).cost == rounds[0].cost == 7


@pytest.mark.slow
def test_json_gives_the_cost_of_a_listed_model(user, model):
    model({"text": "hi", "usage": [100_000, 0]})
    printed = user.run("ask", "--json", "--model", "gpt-4o", "go").stdout
    events = {event["type"]: event for event in map(json.loads, printed.splitlines())}
    assert events["round_finished"]["cost"] == events["turn_finished"]["result"]["cost"] == 0.25


def test_a_coder_gives_the_listed_cost(agent, user):
    driver = ScriptedDriver(Turn("hi", usage=Usage(100_000)), model="gpt-4o")
    with Coder(user.project, driver=driver) as coder:
        assert coder.run("go").cost == 0.25
