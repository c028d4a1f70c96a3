"""The model's plan."""

import asyncio
import json

import pytest

from elelem.drivers import Anthropic, OpenAIChat, OpenAIResponses
from elelem.host.events import PlanChanged, PlanStep
from elelem.host.io import Input
from elelem.host.plan import latest_plan
from elelem.testing import call

WORDS = 'Mend "naïve" [x] parsing'
PLAN = (PlanStep("Read", "completed"), PlanStep(WORDS, "in_progress"))
TODOS = [{"content": step.content, "status": step.status} for step in PLAN]
TODO, OTHER = call("todo", todos=TODOS), call("todo", todos=[{"content": "Other"}])


class Person(Input):
    def ask(self, prompt):
        return None


def listen(session):
    plans = []
    session.on(PlanChanged, lambda event: plans.append(event.steps))
    return plans


@pytest.mark.parametrize(
    "made",
    [
        TODO,
        call("TodoWrite", todos=[{**each, "activeForm": "Doing", "id": "1"} for each in TODOS]),
        call(
            "update_plan",
            explanation="Why",
            plan=[{"step": step.content, "status": step.status} for step in PLAN],
        ),
    ],
    ids=lambda made: made.name,
)
def test_each_form_works_in_plan_mode_with_no_question(agent, made):
    session = agent(made, "Done.", plan=True)
    plans = listen(session)
    assert session.turn("go") == "Done."
    assert plans == [PLAN] and latest_plan(session.conversation.messages) == PLAN


@pytest.mark.parametrize(
    "todos, problem",
    [
        ("soon", "whole plan"),
        ([{"status": "pending"}], "Step 1 needs"),
        ([{"content": "a", "status": "maybe"}], "pending, in_progress, completed"),
        (["a"] * 101, "at most 100"),
    ],
    ids=["text", "blank", "status", "long"],
)
def test_a_bad_plan_is_refused_and_the_last_one_stays(agent, todos, problem):
    session = agent(TODO, call("todo", todos=todos), "Done.")
    session.turn("go")
    assert problem in session.conversation.messages[-2].text
    assert latest_plan(session.conversation.messages) == PLAN


def test_it_survives_compactions_and_a_resume(agent):
    session = agent(OTHER, TODO, "Done.", "A summary.", "More.", "Another summary.")
    session.turn("go")
    asyncio.run(session.compact())
    session.turn("more")
    asyncio.run(session.compact())
    later = agent("Fine.", conversation=session.conversation.id)
    plans = listen(later)
    later.turn("and now")
    sent = "".join(each.text for each in later.provider.requests[0].messages)
    assert sent.count(f"- [completed] Read\n- [in_progress] {WORDS}") == 1
    assert plans == [PLAN] and "Other" not in sent


def test_it_follows_undo_and_a_new_conversation(agent):
    session = agent(TODO, "1", OTHER, "2", "3", "4")
    session.turn("one")
    session.turn("two")
    plans = listen(session)
    session.undo()
    session.turn("three")
    session.switch()
    session.turn("four")
    assert plans == [PLAN, ()]


def test_a_sub_agents_plan_is_its_own(agent):
    session = agent(TODO, call("task", prompt="a"), OTHER, "A", "Done.")
    plans = listen(session)
    session.turn("go")
    assert plans == [PLAN] and latest_plan(session.conversation.messages) == PLAN


@pytest.mark.parametrize(
    "driver, name, path",
    [(OpenAIResponses, "gpt-5.5", "/v1"), (OpenAIChat, "m", "/v1"), (Anthropic, "claude-x", "")],
    ids=["responses", "chat", "anthropic"],
)
def test_todo_is_terse_on_the_wire(user, agent, serve, driver, name, path):
    server, session = serve({"text": "Done."}), agent(input=Person())
    session.provider = driver(model=name, base_url=server.url + path, api_key="k")
    session.turn("Go.")
    tools = [json.dumps(tool, separators=(",", ":")) for tool in server.requests[0].body["tools"]]
    [todo] = [tool for tool in tools if '"name":"todo"' in tool]
    assert len(todo) <= 330 and server.requests[0].size - len(str(user.project)) < 5_450
