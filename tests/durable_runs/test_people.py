import os
import pty

import pytest

from support.agent import call, say, wait_until
from support.durable import PROGRAM, refusal, result, run

YES = {"approved": True, "feedback": ""}


def test_a_run_waits_with_no_process_and_an_answer_carries_it_on(project):
    waiting = project.elelem(*run("ask", x="a"))
    assert (waiting.returncode, waiting.stdout) == (3, "")
    assert "Ship a'?" in waiting.stderr and "elelem approve --run r" in waiting.stderr
    again = project.elelem("resume", "r")
    assert again.returncode == 3 and "Ship a'?" in again.stderr
    shown = project.show()
    assert (shown["state"], shown["waiting"]) == ("waiting", ["Ship a'?"])

    denied = project.elelem("deny", "--run", "r", "--reason", "too soon")
    assert result(denied) == {"approved": False, "feedback": "too soon"}
    assert "nothing is waiting" in refusal(project.elelem("approve", "--run", "r"))
    assert project.calls() == {"a": 1, "a'": 1}


def test_of_answers_that_race_one_counts(project):
    project.elelem(*run("ask", x="a"))
    verbs = ["approve", "deny", "approve", "deny"]
    racers = [project.start(v, "--run", "r", "--reason", str(n)) for n, v in enumerate(verbs)]
    ends = [racer.finish() for racer in racers]
    [winner] = [n for n, ended in enumerate(ends) if ended.returncode == 0]
    assert result(ends.pop(winner)) == {"approved": winner % 2 == 0, "feedback": str(winner)}
    assert all("nothing" in refusal(ended) for ended in ends)
    assert project.calls()["a'"] == 1


def test_an_answer_covers_only_what_was_waiting(project):
    project.elelem(*run("ask_twice"))
    second = project.elelem("approve", "--run", "r")
    assert second.returncode == 3 and "Second?" in second.stderr and "First?" not in second.stderr
    assert result(project.elelem("deny", "--run", "r")) is False


@pytest.mark.slow
def test_a_waiting_branch_holds_up_no_other_and_can_be_answered_meanwhile(project):
    project.hold("c")
    runner = project.start(*run("ask_each", xs=["a", "b", "c"]))
    project.reach("c")
    answered = project.elelem("approve", "--run", "r")
    assert answered.returncode == 0 and "goes on in another process" in answered.stderr
    project.release("c")
    assert runner.finish().returncode == 3
    assert project.calls() == {"a": 1, "b": 1, "c": 1, "a'": 1, "b'": 1}
    no = {"approved": False, "feedback": ""}
    assert result(project.elelem("deny", "--run", "r")) == [YES, YES, no]


def test_on_a_terminal_it_asks(project):
    keyboard, terminal = pty.openpty()
    runner = project.start(*run("ask", x="a"), stdin=os.ttyname(terminal))
    wait_until(lambda: "Approve?" in runner.stderr)
    os.write(keyboard, b"y\n")
    assert result(runner.finish()) == YES
    os.close(keyboard), os.close(terminal)


def test_a_command_waits_unless_there_is_yes(project):
    made = project.user.project / "made"
    for run_id in ("denied", "approved", "unasked"):
        line = f"echo {run_id} | tee -a made"
        waiting = project.elelem(*run("command", "--no-sandbox", run_id=run_id, line=line))
        assert waiting.returncode == 3 and line in waiting.stderr
    denied = project.elelem("deny", "--run", "denied", "--reason", "no", "--yes")
    assert result(denied) == "Task 'shell' was denied by the user: no"
    assert not made.exists()
    assert result(project.elelem("approve", "--run", "approved")).strip() == "approved"
    assert result(project.elelem("resume", "unasked", "--yes")).strip() == "unasked"
    assert made.read_text().split() == ["approved", "unasked"]


def test_a_code_task_waits_and_then_runs_on_a_worker(project, model):
    server = model(call("write", path="made.txt", content="hi"), say())
    project.user.write(
        "flow.agent",
        "task code(goal: String) -> Obj{ok: Bool, summary: String, files: List[String]} {}"
        'pipeline main() -> List[String] { let done = code("Greet"); return done.files; }',
    )
    project.worker()
    waiting = project.elelem(*run("main", "--queue", "-p", "openai-chat"))
    assert waiting.returncode == 3 and "Greet" in waiting.stderr and not server.requests
    assert result(project.elelem("approve", "--run", "r")) == ["made.txt"]
    assert (project.user.project / "made.txt").read_text() == "hi"


@pytest.mark.parametrize("how", [(), pytest.param(("--queue",), marks=pytest.mark.slow)])
def test_a_run_that_waited_between_its_changes_is_one_turn(project, how):
    folder = project.user.project
    program = """
    pipeline both() -> Bool {
      let first = shell("echo 1 > one");
      let answer = approve("Go on?");
      let second = shell("echo 2 > two");
      return second.ok;
    }"""
    project.user.write("flow.agent", PROGRAM + program)
    if how:
        project.worker()
    assert project.elelem(*run("both", "--yes", *how)).returncode == 3
    mine = project.user.write("mine", "")
    assert result(project.elelem("approve", "--run", "r")) is True
    diff = wait_until(lambda: "+2" in (shown := project.elelem("diff").stdout) and shown)
    assert "+1" in diff and "mine" not in diff
    assert '"run both", 2 files' in wait_until(lambda: project.elelem("undo").stdout)
    assert mine.exists() and not (folder / "one").exists() and not (folder / "two").exists()
