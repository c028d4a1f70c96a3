"""The model's honest way out."""

import asyncio
import json
from dataclasses import dataclass

import pytest

from elelem import Allow
from elelem.engine import history_rules
from elelem.host.errors import HostError
from elelem.testing import call
from support import agent as script

WHY = "the tests need a database"


def turn(session, prompt="Go", **options):
    return asyncio.run(session.aturn(prompt, **options))


def write(name):
    return call("write", path=name, content="x")


def results(session):
    return [message.text for message in session.conversation.messages if message.role == "tool"]


def test_ask_exits_1_with_the_reason_and_can_go_on(user, model):
    blocked = script.call("blocked", reason=f"{WHY}\x1b[2J")
    server = model(blocked, blocked, script.say("Thanks."))
    done = user.run("ask", "Go")
    assert (done.returncode, done.stdout, len(server.requests)) == (1, "", 1)
    assert done.stderr.endswith(f"Blocked: {WHY}\\x1b[2J\n")

    done = user.run("ask", "-c", "--json", "Try again")
    result = json.loads(done.stdout.splitlines()[-1])["result"]
    assert (done.returncode, result["status"], result["reason"]) == (1, "blocked", f"{WHY}\x1b[2J")
    assert user.run("ask", "-c", "Here it is").stdout == "Thanks.\n"


@pytest.mark.parametrize("flags", [{}, {"plan": True}, {"yes": True}])
def test_it_needs_no_approval_and_no_hook_or_check_follows(agent, flags):
    @dataclass
    class Answer:
        text: str

    session, objections = agent(call("blocked", reason=WHY), **flags), []
    session.before_done(objections.append)
    result = turn(session, into=Answer, check="false")
    assert (result.status, result.reason, result.exit_status) == ("blocked", WHY, 1)
    assert (result.value, result.check_passed, result.rounds, objections) == (None, None, 1, [])


def test_the_calls_before_it_run_and_those_after_it_do_not(agent, user):
    reply = [write("a"), call("blocked", reason=WHY), write("b"), call("blocked", reason="other")]
    session = agent(reply, write("c"), "Done.", yes=True)
    result = turn(session)
    assert (result.reason, [change.path for change in result.changes]) == (WHY, ["a"])
    assert [text.startswith("Not run") for text in results(session)] == [False, False, True, True]
    history_rules.validate(session.conversation.messages)
    assert turn(session).status == "done" and (user.project / "c").exists()


def test_a_later_call_asks_nobody(agent):
    assert turn(agent([call("blocked", reason=WHY), write("a")])).status == "blocked"


def test_it_keeps_its_place_behind_a_call_that_waits(agent):
    session = agent([write("a"), call("blocked", reason=WHY), write("b")])
    assert turn(session).status == "waiting"
    result = asyncio.run(session.adecide(Allow()))
    assert (result.status, [change.path for change in result.changes]) == ("blocked", ["a"])


def test_a_blocked_sub_agent_ends_only_itself_and_its_parent_is_told(agent):
    session = agent(call("task", prompt="Do it"), call("blocked", reason=WHY), "I did it myself.")
    assert turn(session).status == "done"
    assert results(session) == [f"The sub-agent is blocked: {WHY}"]


def test_it_takes_a_reason_and_a_running_turn(agent):
    session = agent(call("blocked", reason=" "), "Done.")
    assert turn(session).status == "done" and "reason is blank" in results(session)[0]
    with pytest.raises(HostError, match="no turn is running"):
        session.block(WHY)
