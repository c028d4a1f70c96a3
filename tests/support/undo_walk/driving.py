"""Starts the worker, talks to it, and pauses its commands."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

from ..agent import processes_in
from .looking import GATE
from .model import require

# A command says that it has got this far, and waits.
TELL = f"echo > {GATE}/paused"
WAIT = f"read _ < {GATE}/go"


class Killed(Exception):
    pass


class Worker:
    """`sabotage` is Python that breaks elelem before each Session starts."""

    def __init__(self, sabotage=""):
        self._sabotage, self._pid, self._heard = sabotage, None, b""
        program = [sys.executable, "-BP", Path(__file__).with_name("worker.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._process = subprocess.Popen(program, env={"LANG": "C.UTF-8"}, cwd="/", **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.__exit__(*_)

    @contextlib.contextmanager
    def serving(self, user, backend):
        self._root = user.project
        self._start = {"env": user.env, "root": str(user.project), "sandbox": backend != "none"}
        user.write(f"{GATE}/.gitignore", "*\n")
        pipes = [user.project / GATE / name for name in ("paused", "go")]
        for pipe in pipes:
            os.mkfifo(pipe)
        self._paused, self._go = (os.open(pipe, os.O_RDWR | os.O_NONBLOCK) for pipe in pipes)
        try:
            yield
        finally:
            with contextlib.suppress(Killed):
                self.kill()
            os.close(self._paused)
            os.close(self._go)

    def ask(self, **order):
        """The answer, or `paused`. Raises `Killed` once nothing of that elelem is running."""
        if not self._pid:
            self._send(self._start | {"sabotage": self._sabotage})
            self._pid = self.hear()["pid"]
        self._send(order)
        return self.hear()

    def hear(self):
        answers = self._process.stdout.fileno()
        while b"\n" not in self._heard:
            ready = select.select([answers, self._paused], [], [], 60)[0]
            require(ready, "elelem hangs")
            if answers not in ready:
                os.read(self._paused, 1)
                return {"paused": True}
            require(data := os.read(answers, 1 << 16), "the worker has gone")
            self._heard += data
        line, self._heard = self._heard.split(b"\n", 1)
        answer = json.loads(line)
        if "crashed" in answer:
            with contextlib.suppress(Killed):
                self.hear()
        require("crashed" not in answer, "elelem crashed", answer.get("crashed"))
        if "ended" in answer:
            self._pid = None
            self._end_its_commands()
            raise Killed
        return answer

    def go_on(self):
        os.write(self._go, b"\n")

    def kill(self):
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            while True:
                self.hear()

    def close_session(self):
        with contextlib.suppress(Killed):
            self.ask(do="close")

    def _send(self, order):
        self._process.stdin.write(json.dumps(order).encode() + b"\n")

    def _end_its_commands(self):
        while left := processes_in(self._root):
            for pid in left:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.005)
        for pipe in (self._paused, self._go):
            with contextlib.suppress(BlockingIOError):
                os.read(pipe, 100)
