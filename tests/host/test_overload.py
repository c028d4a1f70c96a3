import asyncio
import json
import signal
import subprocess

import pytest

from elelem.errors import ProviderError
from elelem.events import Retrying
from elelem.host.events import ReplyDiscarded
from elelem.testing import ScriptedDriver, Turn
from support.cli import ELELEM
from support.waiting import skip_waits


@pytest.fixture
def waits(monkeypatch):
    return skip_waits(monkeypatch)


@pytest.fixture
def served(agent, serve, user):
    """A Session whose provider comes from the settings, and its server."""

    def start(*turns, setting=""):
        server = serve(*turns)
        table = f'[providers.mine]\nbase_url = "{server.url}"\nmodel = "m"\n{setting}'
        user.write("~/.agents/elelem.toml", table)
        session = agent()
        session.use("mine")
        return session, server

    return start


def stream(*events):
    return {"raw": "".join(f"data: {json.dumps(event)}\n\n" for event in events)}


BUSY = {"error": {"code": "server_is_overloaded", "message": "Later."}}
BUSY_MIDWAY = stream({"choices": [{"delta": {"content": "half"}}]}, BUSY)


@pytest.mark.parametrize(
    "fault", [{"status": 429}, {"status": 503}, {"status": 529}, stream(BUSY), BUSY_MIDWAY]
)
def test_overload_is_ridden_out_and_each_wait_is_announced(fault, served, waits):
    session, _ = served(*[fault] * 8, {"text": "whole"})
    seen, discarded = [], []
    session.on(Retrying, seen.append).on(ReplyDiscarded, discarded.append)
    assert session.turn("go") == "whole"
    assert [(e.failure.number, e.failure.delay) for e in seen] == list(enumerate(waits, 1))
    assert len(waits) == 8 and min(waits) >= 0.25 and 7.5 <= waits[-1] <= 15
    assert len(discarded) == (8 if fault is BUSY_MIDWAY else 0)
    assert [message.text for message in session.conversation.messages] == ["go", "whole"]


@pytest.mark.parametrize("faults", [[{"status": 529}], [BUSY_MIDWAY, *[{"status": 503}] * 20]])
def test_patience_ends_after_ten_minutes(faults, served, waits):
    session, _ = served(*faults * 100)
    with pytest.raises(ProviderError):
        session.turn("go")
    assert 600 <= sum(waits) <= 615


@pytest.mark.parametrize(
    ("faults", "setting", "requests"),
    [
        ([{"status": 500}], "", 4),
        ([{"status": 502}], "", 4),
        ([{"text": "half", "cut_after": 2}], "", 4),
        ([{"status": 529}], "attempts = 2", 2),
        ([BUSY_MIDWAY], "attempts = 1", 1),
        ([BUSY_MIDWAY, {"status": 529}, {"status": 529}], "attempts = 3", 3),
        ([{"status": 429, "headers": {"retry-after": "3600"}}], "", 1),
    ],
)
def test_other_failures_and_a_users_attempts_bind(faults, setting, requests, served, waits):
    session, server = served(*faults * 9, setting=setting)
    with pytest.raises(ProviderError):
        session.turn("go")
    assert len(server.requests) == requests


def test_a_gateway_that_has_answered_before_is_waited_for(served, waits):
    session, _ = served({"text": "one"}, {"status": 502, "repeat": 6}, {"text": "two"})
    assert (session.turn("go"), session.turn("again")) == ("one", "two")


def test_it_waits_as_told_but_never_spins(served, waits):
    told = [{"status": 429, "headers": {"retry-after": str(n)}} for n in (200, 0, 0, 0, 0)]
    session, _ = served(*told, {"text": "hi"})
    assert session.turn("go") == "hi" and waits == [200, 0, 0, 1, 1]


def test_a_driver_without_retry_and_a_summary_get_the_same_patience(agent, waits):
    busy = ProviderError("busy", status=529, transient="server_error")
    session, seen = agent(), []
    session.provider = ScriptedDriver(*[busy] * 6, "hi", *[Turn("Ha", error=busy)] * 6, "Brief.")
    session.on(Retrying, seen.append).turn("go")
    asyncio.run(session.compact())
    assert len(seen) == 12 and "Ha" not in session.conversation.messages[0].text


def test_a_wait_can_be_interrupted(served):
    session, server = served({"status": 429, "headers": {"retry-after": "500"}})
    session.on(Retrying, lambda event: session.cancel())
    assert asyncio.run(session.aturn("go")).status == "interrupted"
    assert (len(server.requests), session.spending.cost) == (1, 0)


@pytest.mark.slow
def test_ask_shows_a_wait_and_ctrl_c_ends_it(user, model):
    model({"status": 529, "headers": {"retry-after": "500"}})
    pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([ELELEM, "ask", "go"], env=user.env, cwd=user.project, **pipes) as ask:
        shown = ask.stderr.readline()
        ask.send_signal(signal.SIGINT)
        ask.communicate()
    assert "; " not in shown.splitlines()[0]  # no advice, since nobody need act
    assert shown.startswith("Trying again in 500.0 s") and ask.returncode == 130


def test_a_failure_that_is_tried_again_gives_no_advice(agent, waits):
    busy = ProviderError("busy; try later", transient="server_error")
    busy.advice = "try later"
    session, seen = agent(busy, "Done."), []
    session.on(Retrying, seen.append).turn("go")
    assert [(each.failure.error, each.failure.delay) for each in seen] == [("busy", *waits)]
