"""Every kind of question is announced as asked, and then as decided."""

import asyncio
import json
import os
import pty

import pytest

from elelem import Allow, Deny
from elelem.host.access import UserAnswer
from elelem.host.events import ApprovalAsked, ApprovalDecided
from elelem.host.io import Input
from elelem.testing import call
from support import agent as mock

WRITE = call("write", path="a", content="new\n")
LISTENER = """
import json
from elelem.host.events import ApprovalAsked, ApprovalDecided, event_to_json

def note(event):
    with open("heard.jsonl", "a") as log:
        log.write(json.dumps(event_to_json(event)) + "\\n")

def register(registry):
    registry.setup("listener", lambda s: s.on(ApprovalAsked, note).on(ApprovalDecided, note))
"""
PROGRAM = """
task approve(question: String) -> Obj{approved: Bool, feedback: String} {}
task shell(command: String) -> Obj{ok: Bool, output: String} {}
pipeline ship() -> Bool { let a = approve("Ship it?"); return a.approved; }
pipeline build() -> Bool { let ran = shell("true"); return ran.ok; }
"""


class Person(Input):
    def __init__(self, *answers):
        self.answers = list(answers)

    def ask(self, prompt):
        return self.answers.pop(0)


class Heard(list):
    def __init__(self, session):
        session.on(ApprovalAsked, self.append).on(ApprovalDecided, self.append)

    @property
    def answers(self):
        """Each question's kind and answer, given that each was asked and then decided."""
        asked, decided = self[::2], self[1::2]
        assert [type(e) for e in self] == [ApprovalAsked, ApprovalDecided] * len(decided)
        assert [e.question.id for e in asked] == [e.question.id for e in decided]
        assert len({e.question.id for e in asked}) == len(asked)
        assert all(e.question.answer is None for e in asked)
        return [(e.question.kind, e.answer) for e in decided]


def logged(user):
    events = map(json.loads, (user.project / "heard.jsonl").read_text().splitlines())
    return [(e["type"], e["question"]["id"], e["question"]["answer"]) for e in events]


@pytest.mark.parametrize("reloads", [0, 2])
def test_approvals_grants_interviews_and_sub_agents_are_heard(user, agent, reloads):
    outside = user.write("~/notes/a", "before")
    session = agent(
        WRITE,
        call("interview", question="Tabs?"),
        call("shell", command=f"echo after > {outside}"),
        call("task", prompt="make b"),
        call("shell", command="touch b"),
        "Refused.",
        "Done.",
        input=Person("always", "spaces", "y", "no", "use make"),
    )
    heard = Heard(session)
    for _ in range(reloads):
        session.reload()
    assert session.turn("go") == "Done."
    assert heard.answers == [
        ("write", UserAnswer(True, always=True)),
        ("interview", UserAnswer(True, "spaces")),
        ("command", UserAnswer(True)),
        ("grant", UserAnswer(False)),
        ("command", UserAnswer(False, "use make")),
    ]


@pytest.mark.parametrize(
    ("decision", "answer"), [(Allow(), UserAnswer(True)), (Deny("no"), UserAnswer(False, "no"))]
)
@pytest.mark.parametrize("turns", [[WRITE], [call("task", prompt="write"), WRITE, "Tried."]])
def test_a_call_that_waits_is_decided_under_the_same_id(agent, turns, decision, answer):
    session = agent(*turns, "Done.")
    heard = Heard(session)
    [question] = asyncio.run(session.aturn("go")).waiting
    assert heard == [ApprovalAsked(question)] and session.waiting == [question]
    assert asyncio.run(session.adecide({question.id: decision})).status == "done"
    assert heard.answers == [("write", answer)]


@pytest.mark.parametrize("leave", [lambda s: s.turn("never mind"), lambda s: s.undo()])
def test_a_question_that_is_left_behind_is_withdrawn(agent, leave):
    session = agent(WRITE, "Fine.")
    heard = Heard(session)
    session.turn("go")
    leave(session)
    assert heard.answers == [("write", None)]


def test_an_interrupt_withdraws_the_open_question(agent):
    session = agent(WRITE)
    heard = Heard(session)

    async def never_answer(question):
        session.cancel()
        await asyncio.Event().wait()

    session.approver = never_answer
    assert asyncio.run(session.aturn("go")).status == "interrupted"
    assert heard.answers == [("write", None)]


def test_saved_calls_are_put_to_whoever_is_there_now(user, agent):
    (first := agent(WRITE)).turn("go")
    second = call("write", path="b", content="")
    session = agent(second, "Done.", conversation=first.conversation.id, input=Person("a"))
    heard = Heard(session)
    assert asyncio.run(session.adecide()).status == "done"
    assert heard.answers == [("write", UserAnswer(True, always=True))]
    assert (user.project / "b").exists()


def test_a_plugin_hears_an_approval_across_two_processes(user, model):
    user.write("~/.agents/plugins/listener.py", LISTENER)
    model(mock.call("write", path="a", content=""), mock.say())
    assert [user.run(*words).returncode for words in (["ask", "go"], ["approve"])] == [3, 0]
    [(_, id, _), decided] = logged(user)
    assert decided == ("approval_decided", id, {"approved": True, "text": "", "always": False})


@pytest.mark.parametrize("flags", [[], ["--durable"]])
def test_a_workflows_question_on_a_terminal_is_heard(user, flags):
    user.write("~/.agents/plugins/listener.py", LISTENER)
    user.write("job.agent", PROGRAM)
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys:
        keys.write(b"too soon\n")
        ended = mock.finish(user.start("run", "job.agent", "ship", *flags, stdin=terminal))
        os.close(terminal)
    assert json.loads(ended.stdout) == {"result": False}, ended.stderr
    no = {"approved": False, "text": "too soon", "always": False}
    assert logged(user) == [("approval_asked", "1", None), ("approval_decided", "1", no)]


@pytest.mark.slow
def test_a_durable_runs_question_is_heard_once_across_two_processes(user):
    user.write("~/.agents/plugins/listener.py", LISTENER)
    user.write("job.agent", PROGRAM)
    assert user.run("run", "job.agent", "build", "--run-id", "r").returncode == 3
    assert json.loads(user.run("approve", "--run", "r").stdout) == {"result": True}
    yes = {"approved": True, "text": "", "always": False}
    assert logged(user) == [("approval_asked", "1", None), ("approval_decided", "1", yes)]
