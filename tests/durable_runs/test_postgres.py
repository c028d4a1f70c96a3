import itertools
import json
import random
import signal
import time

import psycopg
import pytest

from support.agent import wait_until
from support.durable import refusal, result, run
from support.postgres import PASSWORD, Postgres

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400), pytest.mark.xdist_group("postgres")]


@pytest.fixture(scope="module")
def server():
    with Postgres() as server:
        yield server


@pytest.fixture
def url(server, project):
    url = project.env["ELELEM_DATABASE_URL"] = server.new_database()
    return url


def finished_steps(url):
    """The idempotency key of every step that the database holds."""
    query = """
        SELECT workflow_uuid, output FROM elelem.operation_outputs WHERE output IS NOT NULL
        UNION ALL SELECT workflow_uuid, output FROM elelem.workflow_output WHERE output IS NOT NULL
    """
    with psycopg.connect(url) as connection:
        rows = [(id, json.loads(output)) for id, output in connection.execute(query)]
    return {f"{id.partition(':')[0]}:{step['call']['path']}" for id, step in rows if "call" in step}


class Runs:
    """One run after another, each started again until it has given its result."""

    LABELS = tuple("abcdefghijkm")
    STEPS = 3 + 2 * len(LABELS) + 2

    def __init__(self, project, name, *flags):
        self._project, self._flags = project, (*flags, "--workers", "4")
        self._ids = (f"{name}{number}" for number in itertools.count())
        self.id, self.completed = next(self._ids), 0
        self.start()

    def start(self):
        if any(note[2].startswith(f"{self.id}:") for note in self._project.notes()):
            self.process = self._project.start("resume", self.id)
        else:
            arguments = run("nested", *self._flags, run_id=self.id, xs=self.LABELS)
            self.process = self._project.start(*arguments)

    def collect(self):
        ended = self.process.finish()
        if ended.returncode == -signal.SIGKILL or "cannot use the database" in ended.stderr:
            return  # the second only befalls a command that starts while the server is down
        left = [f"{label}''" for label in self.LABELS]
        assert result(ended) == {"first": "l'''", "left": left, "right": "r''"}
        self.id, self.completed = next(self._ids), self.completed + 1

    def keep_going(self):
        if not self.process.alive:
            self.collect()
            self.start()


def test_fifty_kills_and_a_database_crash_repeat_no_finished_step(project, server, url):
    chance = random.Random(8)
    project.env["PAUSE"] = "0.15"
    workers = [project.worker("--concurrency", "2") for _ in range(3)]
    series = [Runs(project, "here"), Runs(project, "queued", "--queue")]
    seen_finished = {}

    def wait_for_a_new_call(pids):
        before = len(project.notes())

        def happened():
            for runs in series:
                runs.keep_going()
            return [note for note in project.notes()[before:] if note[3] in pids()]

        return wait_until(happened, 120)[-1][3]

    def look():
        keys, now = finished_steps(url), time.time()
        seen_finished.update({key: now for key in keys if key not in seen_finished})

    for kill in range(50):
        victim = chance.choice(["worker", "worker", "here", "here", "queued"])
        if victim == "here":
            for _ in range(chance.randint(1, 3)):
                wait_for_a_new_call(lambda: [series[0].process.pid])
        else:
            busy = wait_for_a_new_call(lambda: [worker.pid for worker in workers])
        time.sleep(chance.uniform(0, 0.25))  # anywhere from inside a task to past its record
        if victim == "worker":
            [index] = [index for index, worker in enumerate(workers) if worker.pid == busy]
            workers[index].kill()
            workers[index] = project.worker()
        else:
            series[victim == "queued"].process.kill()
        look()
        if kill == 25:
            server.crash()
            server.start()

    for runs in series:
        runs.keep_going()
        runs.collect()
    assert all(worker.alive for worker in workers)
    notes = project.notes()
    assert not [note for note in notes if note[4] > seen_finished.get(note[2], float("inf"))]
    keys = {note[2] for note in notes}
    assert keys == finished_steps(url)
    assert len(keys) == sum(runs.completed for runs in series) * Runs.STEPS
    assert len(seen_finished) > 50 and len(notes) > len(keys), "the kills must have hit something"


def test_a_database_restart_repeats_nothing_and_lets_no_second_runner_in(project, server, url):
    project.hold("a", "q")
    worker = project.worker()
    here = project.start(*run("twice", x="a"))
    queued = project.start(*run("twice", "--queue", run_id="q", x="q"))
    project.reach("a", "q")
    server.crash()
    assert "cannot use the database" in refusal(project.elelem("runs"))
    here.until("The database does not answer")
    project.release("q")
    server.start()
    assert "running in another process" in refusal(project.elelem("resume", "r"))
    project.release("a")
    assert (result(here.finish()), result(queued.finish())) == ("a''", "q''")
    assert set(project.calls().values()) == {1} and worker.alive


def test_an_approval_counts_after_every_process_has_gone(project, server, url):
    worker = project.worker()
    waiting = project.elelem(*run("ask", "--queue", x="$ELELEM_DATABASE_URL"))
    assert waiting.returncode == 3
    worker.signal(signal.SIGTERM)
    assert worker.finish().returncode == 0
    server.crash()
    server.start()

    project.worker()
    racers = [project.start("approve", "--run", "r", "--reason", str(n)) for n in range(3)]
    ends = [racer.finish() for racer in racers]
    [winner] = [n for n, ended in enumerate(ends) if ended.returncode == 0]
    assert result(ends[winner]) == {"approved": True, "feedback": str(winner)}
    assert list(project.calls().values()) == [1, 1]

    files = [path for path in project.user.home.parent.rglob("*") if path.is_file()]
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]
    dump = server.dump(url)
    assert "[redacted]" in dump and PASSWORD not in dump


def test_silent_processes_lose_their_work_and_cannot_record_it_later(project, url):
    project.hold("a", "q")
    worker = project.worker()
    here = project.start(*run("twice", x="a"))
    queued = project.start(*run("twice", "--queue", run_id="q", x="q"))
    project.reach("a", "q")
    worker.signal(signal.SIGSTOP), here.signal(signal.SIGSTOP)
    project.worker()
    project.release("q")
    assert result(queued.finish()) == "q''"

    heir = project.start("resume", "r")
    wait_until(lambda: project.calls()["a"] == 2)
    worker.signal(signal.SIGCONT), here.signal(signal.SIGCONT)
    assert "another process has taken over" in here.finish().stderr
    project.release("a")
    assert result(heir.finish()) == "a''"
    assert project.calls() == {"a": 2, "a'": 1, "q": 2, "q'": 1}


def test_a_wrong_password_or_database_gets_one_line(project, server):
    for url in (server.url("missing"), server.url("postgres").replace(PASSWORD, "wr0ng")):
        line = refusal(project.elelem("runs", env={"ELELEM_DATABASE_URL": url}))
        assert "cannot use the database" in line and PASSWORD not in line and "wr0ng" not in line
