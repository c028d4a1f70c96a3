import itertools
import signal

import pytest

from support.agent import wait_until
from support.durable import PLUGIN, result, run


def most_at_once(notes):
    return max(itertools.accumulate(1 if note[0] == "start" else -1 for note in notes))


def test_workers_perform_the_tasks_within_their_shared_limits(project):
    labels = list("abcdef")
    limits = ("--concurrency", "2", "--total-concurrency", "3")
    workers = [project.worker(*limits), project.worker()]
    assert "2 tasks at once, 3 in all workers" in workers[1].stderr
    project.hold(*labels)
    runner = project.start(*run("each", "--queue", xs=labels))
    wait_until(lambda: len(project.calls()) >= 3)
    assert project.show()["state"] == "running"
    project.release(*labels)
    assert result(runner.finish()) == [f"{label}''" for label in labels]
    assert most_at_once(project.notes(None)) == 3
    assert {note[3] for note in project.notes()} == {worker.pid for worker in workers}
    for worker in workers:
        assert most_at_once([note for note in project.notes(None) if note[3] == worker.pid]) <= 2


@pytest.mark.slow
def test_the_rate_holds_for_all_workers_together(project):
    project.worker("--rate", "3/3600"), project.worker()
    runner = project.start(*run("each", "--queue", xs=list("abcdef")))
    wait_until(lambda: len(project.show()["steps"]) >= 3 if project.calls() else False)
    assert project.calls().total() == 3
    project.worker("--rate", "0")
    assert len(result(runner.finish())) == 6


@pytest.mark.slow
def test_a_dead_workers_tasks_are_taken_over_and_a_killed_runner_resumes(project):
    project.hold("a'")
    doomed = project.worker()
    runner = project.start(*run("twice", "--queue", x="a"))
    project.reach("a'")
    runner.kill(), doomed.kill()
    project.release("a'")
    heir = project.worker()
    assert result(project.elelem("resume", "r")) == "a''"
    assert project.calls() == {"a": 1, "a'": 2}
    assert "1 task went back in the queue" in heir.stderr


@pytest.mark.slow
def test_sigterm_finishes_what_is_running_and_takes_no_more(project):
    project.hold("a")
    worker = project.worker()
    runner = project.start(*run("twice", "--queue", x="a"))
    project.reach("a")
    worker.signal(signal.SIGTERM)
    worker.until("Finishing 1 task")
    project.release("a")
    assert worker.finish().returncode == 0
    assert project.calls() == {"a": 1}
    project.worker()
    assert result(runner.finish()) == "a''"
    assert project.calls() == {"a": 1, "a'": 1}


@pytest.mark.slow
def test_a_second_signal_leaves_at_once_and_records_nothing(project):
    project.hold("a")
    worker = project.worker()
    project.start(*run("twice", "--queue", x="a"))
    project.reach("a")
    worker.signal(signal.SIGTERM)
    worker.until("Finishing").signal(signal.SIGTERM)
    assert worker.finish().returncode == 130
    assert project.show()["steps"] == []


def test_a_worker_that_lacks_a_plugin_does_not_fail_the_run(project):
    project.user.write("other.py", "def register(registry): pass")
    unfit = project.worker("--plugin", "other.py")
    ended = project.elelem(*run("twice", "--queue", x="a"))
    assert ended.returncode == 1 and "a plugin for the task 'work'" in ended.stderr
    unfit.kill()
    project.user.write("other.py", PLUGIN)
    project.worker("--plugin", "other.py")
    assert result(project.elelem("resume", "r")) == "a''"


def test_a_queued_command_waits_for_a_person_and_runs_in_the_runs_project(project):
    project.worker(cwd=project.user.home)
    waiting = project.elelem(*run("command", "--queue", "--no-sandbox", line="pwd"))
    assert waiting.returncode == 3
    assert result(project.elelem("approve", "--run", "r")).strip() == str(project.user.project)


@pytest.mark.slow
def test_cancelling_a_run_empties_its_queue(project):
    project.hold("a", "b", "c")
    project.worker("--concurrency", "1")
    runner = project.start(*run("each", "--queue", xs=list("abc")))
    wait_until(project.calls)
    project.elelem("runs", "cancel", "r")
    assert "was cancelled" in runner.finish().stderr
    project.release("a", "b", "c")
    assert result(project.elelem(*run("twice", "--queue", run_id="next", x="z"))) == "z''"
    assert project.calls().total() == 3


def test_a_worker_without_the_project_refuses_to_work_on_it(project):
    runner = project.start(*run("command", "--queue", "--yes", line="touch made"))
    runner.until("Run r")
    plugin = project.user.write("~/tasks.py", PLUGIN)
    project.user.project.rename(project.user.project.with_name("moved"))
    project.worker("--plugin", str(plugin), cwd=project.user.home)
    assert "which the worker does not have" in runner.finish().stderr
    assert not (project.user.home / "made").exists()
