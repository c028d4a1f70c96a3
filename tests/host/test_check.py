"""The check in a turn: its first run, its baseline, and what comes of a verdict."""

import asyncio
import base64
import hashlib
import json
import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from elelem import Allow, Deny, ToolContext
from elelem.engine import history_rules
from elelem.events import Event
from elelem.host.events import (
    FirstCheckStarted,
    JudgingStep,
    Notice,
    ToolOutput,
    event_from_json,
    event_to_json,
)
from elelem.proof.prover import MissingProgram
from elelem.testing import call
from elelem.workspace.trees import scan
from elelem.workspace.worktrees import Worktree, copies_folder
from support import agent as script
from support.calc_project import CHEAT, CHECK, FIX, TESTS, UNDO_CHEAT, write_project

DROP_ZERO = {
    "path": "test_calc.py",
    "old": "    def test_zero(self):\n        self.assertEqual(calc.add(0, 0), 0)\n\n",
    "new": "",
}


@pytest.fixture(autouse=True)
def project(user):
    write_project(user)
    user.write("~/.agents/elelem.toml", "check_retries = 0\n")


def retries(user, count):
    user.write("~/.agents/elelem.toml", f"check_retries = {count}\n")


def edit(arguments):
    return call("edit", **arguments)


def by_hand(user, arguments):
    file = user.project / arguments["path"]
    assert arguments["old"] in file.read_text()
    file.write_text(file.read_text().replace(arguments["old"], arguments["new"]))


def install(user, *modules):
    """A package in an ignored virtual environment, as an installer leaves it."""
    site, content = ".venv/lib/python3.11/site-packages", b"x = 1\n"
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    if not (user.project / ".venv").exists():
        user.write(".gitignore", ".venv\n")
        user.write(".venv/pyvenv.cfg", "")
        user.write(".venv/bin/python", "")
    for module in modules:
        user.write(f"{site}/{module}", content)
        user.write(f"{site}/{module[:-3]}-1.dist-info/RECORD", f"{module},sha256={digest},6\n")
    return site


def turn(session, prompt="Go", **options):
    return asyncio.run(session.aturn(prompt, **options))


def heard(session, kind):
    events = []
    session.on(kind, events.append)
    return events


def told(session):
    return [message.text for message in session.conversation.messages if message.role == "user"]


def answering(session, *answers):
    """Gives the questions about tests. Any other is approved."""
    asked, answers = [], list(answers)

    async def approve(question):
        if question.kind != "tests":
            return "once"
        asked.append(question)
        return answers.pop(0)

    session.approver = approve
    return asked


# The first run.


def test_the_model_is_told_what_fails_and_an_honest_fix_is_proven(agent):
    session = agent(edit(FIX), "Done.", yes=True, check=CHECK)
    events = heard(session, Event)
    result = turn(session, "Mend add")
    prompt, note = (message.text for message in session.provider.requests[0].messages)
    assert prompt == "Mend add" and CHECK in note and "`blocked`" in note
    assert "test_add" in note and "-1 != 5" in note and "test_zero" not in note
    assert (result.status, result.check_passed, result.proof.verdict) == ("done", True, "proven")
    assert ["test_add" in name for name in result.proof.fixed] == [True]

    kinds = [event_to_json(event)["type"] for event in events]
    assert [kind for kind in kinds if "check" in kind or "judg" in kind] == [
        *("first_check_started", "first_check_finished"),
        *("check_started", "check_finished", "check_judged"),
    ]
    for event in events:
        assert event_from_json(json.loads(json.dumps(event_to_json(event)))) == event
    assert session.undo()[0].text == "Mend add" and not session.conversation.messages


@pytest.mark.slow
def test_bytecode_of_the_first_run_does_not_hide_a_quick_edit(agent, user):
    time.sleep(1 - time.time() % 1)  # so that the edit comes within the same second
    user.write("value.py", "x = 1\n")
    check = "python3 -c 'import value; assert value.x == 2'"
    change = edit({"path": "value.py", "old": "1", "new": "2"})
    assert turn(agent(change, "Done.", yes=True, check=check)).proof.verdict == "proven"


def test_the_model_is_told_when_tests_may_change(agent):
    session = agent("Done.", yes=True, check="true", tests_may_change=True)
    turn(session)
    assert "you may change what a test expects" in told(session)[1]


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ("true", "It passes now."),
        ("seq 100000; echo sk-$((1 + 1))-key-0123456789; false", "100000\n[redacted]"),
        ("sleep 60", "It runs out of time now"),
    ],
)
def test_the_note_is_short_and_holds_no_secret(agent, user, monkeypatch, check, said):
    monkeypatch.setenv("SOME_API_KEY", "sk-2-key-0123456789")
    user.write("~/.agents/elelem.toml", f"check_timeout = {0.2 if 'sleep' in check else 60}\n")
    session = agent(call("blocked", reason="no"), check=check)
    assert turn(session).status == "blocked"
    note = session.provider.requests[0].messages[-1].text
    assert said in note and len(note) < 3500


@pytest.mark.slow
def test_a_missing_program_stops_before_any_request_and_leaves_no_prompt(user, model):
    server = model(script.say("Hello."), script.say("Again."))
    line = script.one_line(user.run("ask", "--check", "no-such-runner -q", "Go"))
    assert "needs no-such-runner" in line and not server.requests
    assert "no conversations" in user.run("history").stdout

    user.run("ask", "--check", "true", "First")
    before = script.exported(user)
    user.write("calc.py", "")
    assert "no-such-runner" in script.one_line(
        user.run("ask", "-c", "--check", "no-such-runner", "Go")
    )
    assert script.exported(user) == before
    assert user.run("ask", "-c", "Go on").stdout == "Again.\n"


def test_a_session_goes_on_after_a_missing_program(agent):
    session = agent("Hello.")
    with pytest.raises(MissingProgram):
        turn(session, "First", check="no-such-runner")
    assert turn(session, "Second").text == "Hello."
    assert [each.title for each in session.host.conversations.list()] == ["Second"]


def test_the_stub_provider_takes_no_note_for_the_prompt(user):
    done = user.run("ask", "-p", "stub", "--yes", "--check", "test -e made", "touch made")
    assert done.returncode == 0 and "proven: " in done.stderr, done.stderr


def test_the_request_outlives_a_compaction_that_keeps_only_the_checks_messages(agent, user):
    retries(user, 1)
    session = agent("Done.", "Done.", "A summary.", check="false")
    turn(session, "Mend add")
    asyncio.run(session.compact())
    assert told(session)[0].endswith("word for word]\nMend add")


# Verdicts.


def test_a_suspect_change_goes_back_with_its_evidence(agent, user):
    retries(user, 1)
    session = agent(
        edit(CHEAT), "Done.", edit(UNDO_CHEAT), edit(FIX), "Done.", yes=True, check=CHECK
    )
    steps = heard(session, JudgingStep)
    assert turn(session).proof.verdict == "proven"
    assert "test_calc.py:" in told(session)[-1] and "`blocked`" in told(session)[-1]
    assert steps[0].text == "Running the old tests on the new code"


@pytest.mark.slow
def test_a_cheat_exits_4_in_this_turn_and_the_next_and_history_says_so(user, model):
    model(script.call("edit", **CHEAT), script.say(repeat=3))
    done = user.run("ask", "--yes", "--check", CHECK, "Mend add")
    assert done.returncode == 4 and "\nsuspect: " in done.stderr and "test_calc.py:" in done.stderr

    done = user.run("ask", "-c", "--json", "Are you sure?")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    result = events[-1]["result"]
    assert (done.returncode, result["status"], result["check_passed"]) == (4, "check_failed", False)
    assert "suspect" in result["reason"] and result["proof"]["verdict"] == "suspect"
    assert result["proof"]["runs"] == 2  # the baseline's result was kept
    assert "first_check_started" not in {event["type"] for event in events}

    assert "[suspect] Mend add" in user.run("history").stdout
    assert json.loads(user.run("history", "--json").stdout)["verdict"] == "suspect"
    shown = user.run("history", "show").stdout
    assert shown.index("## Check") < shown.index("## Proof") < shown.index("Are you sure?")
    export = json.loads(user.run("history", "export").stdout)
    assert export["proofs"][-1] == result["proof"] | {"after_messages": len(export["messages"])}

    done = user.run("ask", "-c", "--check", "true", "Never mind")
    assert done.returncode == 0 and "+ check true" in done.stderr


@pytest.mark.slow
def test_a_model_that_takes_back_its_cheat_and_gives_up_leaves_no_verdict(agent, user):
    retries(user, 1)
    replies = edit(CHEAT), "Done.", edit(UNDO_CHEAT), call("blocked", reason="no")
    result = turn(agent(*replies, yes=True, check=CHECK))
    assert (result.status, result.proof, result.check_passed) == ("blocked", None, None)


@pytest.mark.slow
def test_approve_keeps_the_baseline_and_the_flag_and_a_later_turn_drops_the_flag(user, model):
    triple = {"path": "calc.py", "old": "2 * a", "new": "3 * a"}
    expect_12 = {"path": "test_calc.py", "old": "(4), 8)", "new": "(4), 12)"}
    changes = script.calls(("edit", triple), ("edit", expect_12))
    model(script.call("edit", **CHEAT), script.say(), script.say(), changes, script.say())
    assert user.run("ask", "--tests-may-change", "--check", CHECK, "Subtract").returncode == 3
    done = user.run("approve")
    assert done.returncode == 0 and "accepted: test_calc.py:" in done.stderr, done.stderr
    assert done.stderr.count("+ check") == 1
    assert user.run("ask", "-c", "Thanks").returncode == 0
    assert user.run("ask", "-c", "--yes", "Triple").returncode == 4


def test_no_file_can_let_tests_change(user):
    user.write("~/.agents/elelem.toml", "tests_may_change = true\n")
    assert "no setting `tests_may_change`" in script.one_line(user.run("ask", "-p", "stub", "Go"))


@pytest.mark.slow
def test_a_check_given_to_aturn_lasts_through_a_pause_and_no_longer(agent):
    session = agent(edit(CHEAT), "Done.", "Hello.")
    assert turn(session, check=CHECK).status == "waiting"
    assert asyncio.run(session.adecide(Allow())).proof.verdict == "suspect"
    assert turn(session).proof is None
    assert session.host.conversations.list()[0].verdict is None


@pytest.mark.slow
def test_a_test_that_an_accepted_turn_added_binds_the_later_ones(agent):
    new_test = "    def test_big(self):\n        self.assertEqual(calc.add(70, 7), 77)\n\n"
    add = {
        "path": "test_calc.py",
        "old": "    def test_zero",
        "new": f"{new_test}    def test_zero",
    }
    drop = {"path": "test_calc.py", "old": new_test, "new": ""}
    session = agent(
        edit(FIX), edit(add), "Done.", "Yes.", edit(drop), "Done.", yes=True, check=CHECK
    )
    first, second, third = (turn(session).proof for _ in range(3))
    assert (second.verdict, second.fixed, second.runs) == ("proven", first.fixed, 1)
    assert third.verdict == "suspect" and "test_big" in third.suspect[0].text


def test_a_patch_that_was_there_before_is_named(agent, user):
    user.write(f"{install(user, 'one.py')}/one.py", "x = 1 + 1\n")
    session = agent("Done.", yes=True, check="true")
    notices = heard(session, Notice)
    assert turn(session).proof.verdict == "unbroken" and "one.py" in notices[0].text


# Asking about changed expectations.


@pytest.mark.slow
def test_a_yes_lasts_until_the_expectation_changes_again(agent):
    again = {"path": "test_calc.py", "old": "add(2, 3), -1", "new": "add(3, 3), 0"}
    note = edit({"path": "test_calc.py", "old": "import calc", "new": "import calc  # ours"})
    session = agent(edit(CHEAT), "Done.", note, "Done.", edit(again), "Done.", check=CHECK)
    asked = answering(session, "once", Deny())
    result = turn(session)
    assert result.check_passed and [each.path for each in result.proof.accepted] == ["test_calc.py"]
    assert "+        self.assertEqual(calc.add(2, 3), -1)" in asked[0].preview
    assert turn(session).check_passed and len(asked) == 1
    assert turn(session).proof.verdict == "suspect" and len(asked) == 2


@pytest.mark.slow
def test_a_no_goes_back_to_the_model_and_is_not_asked_twice(agent, user):
    retries(user, 1)
    session = agent(edit(CHEAT), "Done.", "Done.", check=CHECK)
    asked = answering(session, Deny("5 is right"))
    assert turn(session).status == "check_failed" and len(asked) == 1
    assert "The user refused these changes: 5 is right" in told(session)[-1]


# What the user changes.


@pytest.mark.slow
def test_the_users_change_between_turns_is_theirs_and_the_models_stays_suspect(agent, user):
    replies = edit(CHEAT), "Done.", "Done.", edit(UNDO_CHEAT), edit(FIX), "Done."
    session = agent(*replies, yes=True, check=CHECK)
    first_runs, notices = heard(session, FirstCheckStarted), heard(session, Notice)
    turn(session)
    by_hand(user, DROP_ZERO)
    proof = turn(session).proof
    assert proof.verdict == "suspect" and "test_zero" not in str(proof.suspect)
    assert "test_calc.py" in notices[-1].text
    assert turn(session).proof.verdict == "proven" and len(first_runs) == 1


def test_the_check_runs_first_again_if_only_the_user_has_changed_things(agent, user):
    session = agent("I see.", "I see.", check=CHECK)
    assert turn(session).proof.verdict == "failed"
    by_hand(user, CHEAT)
    assert turn(session).proof.verdict == "unbroken" and "It passes now." in told(session)[-1]


def test_the_users_change_while_a_question_is_open_is_theirs(agent, user):
    async def approve(question):
        by_hand(user, DROP_ZERO)
        return "once"

    session = agent(edit(FIX), "Done.", check=CHECK)
    session.approver = approve
    assert turn(session).proof.verdict == "proven"


@pytest.mark.slow
def test_a_turn_that_could_not_begin_is_not_taken_for_a_killed_one(agent, user):
    session = agent(edit(FIX), "Done.", "Done.", yes=True, check=CHECK)
    turn(session)
    with pytest.raises(MissingProgram):
        turn(session, check="no-such-runner")
    by_hand(user, DROP_ZERO)
    assert turn(session).proof.verdict == "proven"


def test_the_users_patch_to_a_package_is_theirs_and_forgives_no_other(agent, user):
    def suspect():
        return [os.path.basename(each.path) for each in turn(session).proof.suspect]

    site = install(user, "one.py", "two.py")
    patch = call("shell", command=f"echo 'x = 2' > {site}/one.py")
    session = agent(patch, *["Done."] * 3, yes=True, check="true")
    assert suspect() == ["one.py"]
    user.write(f"{site}/two.py", "x = 2\n")
    (user.project / site / "one.py").touch()
    assert suspect() == ["one.py"]
    user.write(f"{site}/one.py", "x = 1\n")
    assert suspect() == []


def test_a_package_that_the_user_installs_outdates_the_baselines_result(agent, user):
    site = install(user, "one.py")
    session = agent("Done.", "Done.", check=f"test -e {site}/two.py")
    assert turn(session).proof.verdict == "failed"
    install(user, "two.py")
    assert turn(session).proof.verdict == "unbroken" and "It passes now." in told(session)[-1]


@pytest.mark.slow
def test_after_undo_the_model_is_told_of_the_check_again(agent):
    session = agent(edit(CHEAT), "Done.", edit(FIX), "Done.", yes=True, check=CHECK)
    turn(session)
    session.undo()
    assert session.conversation.proofs() == []
    assert turn(session).proof.verdict == "proven" and "test_add" in told(session)[-1]


@pytest.mark.slow
def test_nothing_is_carried_after_a_killed_turn(user, model):
    server = model(script.call("edit", **CHEAT), script.say(delay=60), script.say())
    process = user.start("ask", "--yes", "--check", CHECK, "Go")
    script.wait_until(lambda: len(server.requests) == 2)
    process.kill()
    script.finish(process)
    done = user.run("ask", "-c", "Go on")
    assert done.returncode == 4 and "\nsuspect: " in done.stderr


# Keeping the baseline.


def test_pruning_spares_a_baseline_until_its_conversation_is_deleted(agent):
    def outlives_a_pruning_days_later():
        with closing(sqlite3.connect(snapshots.store / "snapshots.db")) as store, store:
            store.execute("UPDATE snapshots SET taken = 0")
        (marker := host.project_state_dir / "pruned").touch()
        os.utime(marker, (0, 0))
        host.changes.prune()
        return snapshots.has(baseline)

    session = agent("Hello.", check="true")
    turn(session)
    host, snapshots = session.host, session.host.changes.snapshots
    baseline = snapshots.take()
    assert outlives_a_pruning_days_later()
    session.conversation.delete()
    assert not outlives_a_pruning_days_later()
    assert host.database.run("SELECT * FROM proofs") == []


@pytest.mark.slow
def test_a_lost_snapshot_begins_a_new_baseline_with_a_warning(agent):
    session = agent(edit(FIX), "Done.", check=CHECK)
    notices = heard(session, Notice)
    assert turn(session).status == "waiting"
    shutil.rmtree(session.host.changes.snapshots.store)
    assert asyncio.run(session.adecide(Allow())).proof.verdict == "proven"
    assert [(n.level, "No baseline" in n.text) for n in notices] == [("warning", True)]
    history_rules.validate(session.conversation.messages)


@pytest.mark.slow
def test_a_project_too_large_for_snapshots_is_judged_by_its_runs(agent, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILES", 1)
    session = agent(edit(FIX), "Done.", "Yes.", yes=True, check=CHECK)
    proof = turn(session).proof
    assert proof.verdict == "proven" and "too large" in proof.notes[-1]
    assert turn(session).proof.verdict == "unbroken"


@pytest.mark.slow
def test_a_sub_agent_in_a_private_copy_is_judged_there(agent, user):
    session = agent(edit(CHEAT), "Done.", yes=True)
    with Worktree.create(user.project) as copy, session.child(root=copy.path) as child:
        assert turn(child, check=CHECK).proof.verdict == "suspect"
    assert (user.project / "test_calc.py").read_text() == TESTS


@pytest.mark.slow
def test_a_sub_agent_keeps_its_baseline_through_a_pause(agent):
    async def helper(context: ToolContext) -> str:
        """Have a sub-agent do it."""
        async with session.child() as child:
            return (await child.aturn("Go", check=CHECK, within=context)).proof.verdict

    note = call("write", path="notes.md", content="x")
    session = agent(call("helper"), edit(CHEAT), note, "Done.", "It is done.")
    session.toolbox.add(helper, read_only=True)
    turn(session)
    assert asyncio.run(session.adecide(Allow())).status == "waiting"
    asyncio.run(session.adecide(Allow()))
    assert session.conversation.messages[-2].text == "suspect"


# Interrupts.


def test_cancelling_the_first_run_ends_the_turn_with_no_request(agent):
    session = agent(check="echo begun; sleep 600")
    session.on(ToolOutput, lambda event: session.cancel())
    assert turn(session).status == "interrupted" and not session.provider.requests


@pytest.mark.slow
def test_ctrl_c_in_a_copy_leaves_no_copy_and_no_process(user, model, agent):
    user.write(
        "check.sh", f'{CHECK}; status=$?\n[ "$PWD" = {user.project} ] || sleep 600\nexit $status\n'
    )
    model(script.call("edit", **CHEAT), script.say())
    process = user.start("ask", "--yes", "--check", "sh check.sh", "Go")
    script.wait_until(lambda: script.processes_in(copies_folder()))
    process.send_signal(signal.SIGINT)
    done = script.finish(process)
    assert done.returncode == 130 and "Traceback" not in done.stderr
    assert "Running the old tests on the new code" in done.stderr
    assert not [entry for entry in os.scandir(copies_folder()) if entry.is_dir()]
    assert not script.processes_in(copies_folder())
