"""Run `elelem` in real processes that start quickly, and watch the tasks of durable runs.

Importing DBOS takes a second, so each process is forked from one that has imported it already.
"""

import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from collections import Counter

from support.agent import wait_until

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "elelem.workflows.durable_runs.runner",
        "elelem.workflows.durable_runs.worker",
        "elelem.workflows.verbs",
        "elelem.host.session",
        "psycopg",
    ]
)

# `work` notes each call in calls.log, and holds while the file hold-LABEL exists.
PLUGIN = """
import json, os, time
from elelem.agentlang import current_call

HERE = os.path.dirname(__file__)

def note(what, label):
    line = [what, label, current_call().idempotency_key, os.getpid(), time.time()]
    with open(f"{HERE}/calls.log", "a") as log:
        log.write(json.dumps(line) + "\\n")

def work(args, agent):
    note("start", label := args["label"])
    time.sleep(float(os.environ.get("PAUSE", 0)))
    while os.path.exists(f"{HERE}/hold-{label}"):
        time.sleep(0.01)
    note("end", label)
    if label.startswith("bad") or os.path.exists(f"{HERE}/fail-{label}"):
        raise ValueError(label)
    return os.environ[label[1:]] if label.startswith("$") else f"{label}'"

def register(registry):
    registry.register_task("work", work)
"""
PROGRAM = """
type Answer = Obj{approved: Bool, feedback: String};
task work(label: String) -> String {}
task approve(question: String) -> Answer {}
task shell(command: String) -> Obj{ok: Bool, output: String} {}

pipeline twice(x: String) -> String { let a = work(x); let b = work(a); return b; }
pipeline each(xs: List[String]) -> List[String] {
  let ys = parallel map x in xs twice(x);
  return ys;
}
pipeline loop(x: String, until: String) -> String {
  while x != until { let x = work(x); }
  return x;
}
pipeline nested(xs: List[String]) -> Obj{first: String, left: List[String], right: String} {
  let first = loop("l", "l'''");
  parallel { let left = each(xs); let right = twice("r"); } join;
  return { first: first, left: left, right: right };
}
pipeline forgiving(xs: List[String]) -> List[String] {
  try { let lost = each(["bad"]); } catch why { }
  let ys = each(xs);
  return ys;
}
pipeline ask(x: String) -> Answer {
  let a = work(x);
  let answer = approve("Ship " + a + "?");
  let b = work(a);
  return answer;
}
pipeline ask_each(xs: List[String]) -> List[Answer] {
  let answers = parallel map x in xs max_concurrency 1 ask(x);
  return answers;
}
pipeline ask_twice() -> Bool {
  let a = approve("First?");
  let b = approve("Second?");
  return b.approved;
}
pipeline command(line: String) -> String {
  try { let ran = shell(line); return ran.output; } catch why { return why; }
}
"""


def _elelem(arguments, env, cwd, files):
    for descriptor, path in enumerate(files):
        os.dup2(os.open(path, os.O_RDWR | os.O_NOCTTY), descriptor)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    from elelem.cli import main

    sys.exit(main(arguments))


class Process:
    def __init__(self, arguments, env, cwd, stdin, stem):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        self._out.touch(), self._err.touch()
        self._arguments, files = arguments, [stdin, self._out, self._err]
        self._process = _FORKS.Process(target=_elelem, args=(arguments, env, cwd, files))
        self._process.start()
        self.pid = self._process.pid

    @property
    def stderr(self):
        return self._err.read_text()

    @property
    def alive(self):
        return self._process.is_alive()

    def signal(self, number):
        if self.alive:
            os.kill(self.pid, number)

    def kill(self):
        self._process.kill()
        self._process.join()

    def until(self, text):
        wait_until(lambda: text in self.stderr or not self.alive)
        assert text in self.stderr
        return self

    def finish(self):
        self._process.join(100)
        assert not self.alive, self.stderr
        status, out = self._process.exitcode, self._out.read_text()
        return subprocess.CompletedProcess(self._arguments, status, out, self.stderr)


class Project:
    """A user's project with PROGRAM and PLUGIN in it. Kills what it started on leaving."""

    def __init__(self, user):
        self.user, self.env, self._started = user, user.env, []
        self._numbers = itertools.count()
        user.write("flow.agent", PROGRAM)
        user.write("tasks.py", PLUGIN)
        self._log = user.write("calls.log", "")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._started:
            process.kill()

    def start(self, *arguments, env=None, cwd=None, stdin=os.devnull):
        stem = self.user.home.parent / f"process-{next(self._numbers)}"
        env, cwd = self.env | (env or {}), cwd or self.user.project
        self._started.append(Process(list(arguments), env, cwd, stdin, stem))
        return self._started[-1]

    def elelem(self, *arguments, **options):
        return self.start(*arguments, **options).finish()

    def worker(self, *arguments, **options):
        return self.start("worker", *arguments, **options).until("is ready")

    def show(self, run_id="r"):
        return json.loads(self.elelem("runs", "show", run_id, "--json").stdout)

    def hold(self, *labels):
        for label in labels:
            self.user.write(f"hold-{label}", "")

    def release(self, *labels):
        for label in labels:
            (self.user.project / f"hold-{label}").unlink()

    def notes(self, what="start"):
        """Each is [what, label, idempotency key, process id, time]."""
        lines = self._log.read_text().split("\n")[:-1]
        return [note for note in map(json.loads, lines) if what in (None, note[0])]

    def calls(self):
        return Counter(note[1] for note in self.notes())

    def reach(self, *labels):
        wait_until(lambda: set(labels) <= set(self.calls()))


def run(name, *flags, run_id="r", **input):
    """The arguments that start one of PROGRAM's pipelines."""
    given = ("--plugin", "tasks.py", "--run-id", run_id, "--input", json.dumps(input))
    return "run", "flow.agent", name, "--durable", *given, *flags


def result(ended):
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)["result"]


def refusal(ended, status=1):
    """The one line that a command failed with."""
    assert (ended.returncode, ended.stdout) == (status, ""), ended.stderr
    [line] = ended.stderr.splitlines()
    return line
