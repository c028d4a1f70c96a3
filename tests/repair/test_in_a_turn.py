"""The `repair` tool in a Session, and the ranking that every model is told of."""

import asyncio

import pytest

from elelem.host.events import FirstCheckFinished
from elelem.repair import in_session, small_changes
from elelem.repair.in_session import RepairTool
from elelem.repair.result_text import read_found
from elelem.testing import call
from support.calc_project import BUG, CHECK, FIX, write_project

slow = pytest.mark.slow
EDIT = {"path": "calc.py", "old": "    return a - b", "new": "    return a + b"}


@pytest.fixture(autouse=True)
def calc(project, monkeypatch):
    monkeypatch.setattr(small_changes, "_LEAST_PRIORITY", 0.6)
    write_project(project.user)


def turn(project, *replies, model=None, **flags):
    session = project.session(*replies, **flags)
    RepairTool(session).offer(model)
    return session, asyncio.run(session.aturn("Go"))


def results(session):
    return [message.text for message in session.conversation.messages if message.role == "tool"]


def notes(session):
    return [message.text for message in session.conversation.messages if message.role == "user"]


@slow
def test_the_search_needs_no_consent_and_its_edit_waits_for_it(project):
    session, result = turn(project, call("repair"), call("edit", **EDIT), check=CHECK)
    summary, [edit] = read_found(results(session)[0])
    assert (edit.path, edit.old, edit.new) == tuple(EDIT.values())
    assert "calc.py:2 (add)" in summary
    assert [question.call.name for question in result.waiting] == ["edit"]
    assert (project.root / "calc.py").read_text() == BUG


@slow
def test_with_nothing_found_the_turn_is_blocked_and_names_the_places(project):
    project.write(calc=BUG.replace("a - b", "None"))
    _, result = turn(project, call("repair"), check=CHECK, yes=True)
    assert (result.status, result.changes) == ("blocked", ())
    assert "The likeliest places are calc.py:2 (add)" in result.reason


def test_any_other_command_is_a_question(project):
    _, result = turn(project, call("repair", command=CHECK))
    assert [(question.kind, question.preview.splitlines()[-1]) for question in result.waiting] == [
        ("command", CHECK)
    ]


def test_with_no_sandbox_it_is_a_question_even_under_yes(project):
    _, result = turn(project, call("repair", command=CHECK), yes=True, sandbox=False)
    assert "There is no sandbox" in result.waiting[0].warning


@slow
def test_a_first_check_that_falls_silent_is_stopped_and_the_mend_is_proven(project, monkeypatch):
    monkeypatch.setattr(in_session, "PATIENCE", 3)
    project.write(calc=BUG.replace("return a - b", "while a:\n        pass\n    return a + b"))
    session = project.session(
        call("edit", path="calc.py", old="while a", new="while a < 0"),
        "Done.",
        check=CHECK,
        yes=True,
    )
    RepairTool(session).offer(None)
    session.on(FirstCheckFinished, (first := []).append)

    result = asyncio.run(session.aturn("Go"))
    assert "Timed out after 3 s with no output" in first[0].result.describe()
    assert result.proof.verdict == "proven"


@slow
def test_a_first_check_that_was_only_slow_proves_nothing(project, monkeypatch):
    monkeypatch.setattr(in_session, "PATIENCE", 0.3)
    project.write(calc=BUG.replace("a - b", "a + b"))
    harmless = call("edit", path="calc.py", old="2 * a", new="a * 2")
    _, result = turn(project, harmless, "Done.", check=f"sleep 1; {CHECK}", yes=True)
    assert (result.status, result.proof.fixed) == ("done", ())
    assert result.proof.verdict != "proven"


@pytest.mark.parametrize("check", [CHECK, pytest.param("python3 -m pytest -q", marks=slow)])
def test_a_model_is_told_where_the_fault_is_likeliest(project, check):
    helper = (
        "def add(a, b):\n    return _sum(a, b) if a else b\n\n\ndef _sum(a, b):\n    return a - b\n"
    )
    project.write(calc=BUG.replace("def add(a, b):\n    return a - b\n", helper))
    session = project.session("No idea.", call("edit", **FIX), "Done.", check=check, yes=True)
    assert asyncio.run(session.aturn("Go")).proof.verdict == "proven"
    _, note, feedback = notes(session)
    for message in (note, feedback):
        places = message.partition("by a rough ranking: ")[2].partition(".\n")[0]
        assert sorted(places.split(", ")) == ["calc.py:2 (add)", "calc.py:6 (_sum)"]


def test_a_reply_that_gives_up_is_not_handed_back(project):
    session = project.session("I could not finish: the edit was denied.", check="false")
    assert asyncio.run(session.aturn("Go")).status == "blocked"
    assert len(session.provider.requests) == 1
