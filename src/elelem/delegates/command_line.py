"""What the agents that are command-line programs have in common."""

import abc
import asyncio
import collections
import contextlib
import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from elelem.delegates.agent import Agent, AgentUsage, Job, Report

Event = dict[str, Any]


class Transcript:
    """A reader of one run's output, free of I/O. Nothing that is printed can make it raise."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.summary = self.error = ""
        self.finished = False  # it said that it had reached the end
        self.unauthorized = False  # stops the program at once: retries cannot mend a key
        self.usage = AgentUsage()
        self.cost: float | None = None
        self._refused: dict[str, None] = {}
        self._stderr: collections.deque[str] = collections.deque(maxlen=5)

    def line(self, text: str) -> None:
        """Read a line of standard output, by default a JSON event."""
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            return
        if isinstance(event, dict):
            self.event(event)

    def event(self, event: Event) -> None:
        """Read one JSON event, which is what a subclass usually overrides."""

    def stderr_line(self, text: str) -> None:
        if text.strip():
            self._stderr.append(text.strip()[:2000])

    def wrote(self, path: str) -> None:
        """Note that the agent wrote a file."""
        self._refused.pop(path, None)
        self.job.note("write", path)

    def refused(self, path: str) -> None:
        """Note that an edit was not allowed. A later write of the same file makes up for it."""
        self._refused[path] = None

    def spend(self, input: float, output: float, cached: float = 0, cost: object = None) -> None:
        """Add to the tokens and the cost so far."""
        self.usage = AgentUsage(
            self.usage.input_tokens + round(input),
            self.usage.output_tokens + round(output),
            self.usage.cached_tokens + round(cached),
        )
        if cost is not None:
            self.cost = (self.cost or 0) + amount(cost)
        self.job.spent(self.usage, self.cost)

    def report(self, status: int) -> Report:
        """The agent's account, once its program has exited with this status."""
        error = self.error
        if not error and (status or not (self.finished or self._refused)):
            error = f"it exited with status {status}" if status else "it stopped before the end"
            error = ": ".join(filter(None, (error, " ".join(self._stderr))))
        return Report(self.summary, error, tuple(self._refused), self.unauthorized)


def amount(data: object, *keys: str) -> float:
    """The count or price found by following `keys`, or 0."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, int | float) and 0 <= data < 1e15 else 0


class CommandLineAgent(Agent):
    """An agent that is a program, followed by its output."""

    program: str
    model_variable = ""
    transcript: type[Transcript]

    @abc.abstractmethod
    def arguments(self, job: Job) -> list[str]:
        """The program's arguments, without the prompt, which goes to standard input."""

    def environment(self, job: Job) -> Mapping[str, str]:
        return job.env

    def locate(self, env: Mapping[str, str]) -> str | None:
        return shutil.which(self.program, path=env.get("PATH", ""))

    def available(self, env: Mapping[str, str]) -> bool:
        return self.locate(env) is not None

    def model(self, env: Mapping[str, str]) -> str | None:
        return env.get(self.model_variable, "").strip() or None

    async def version(self, env: Mapping[str, str]) -> str | None:
        from elelem.base.processes import run_program

        lines: list[str] = []
        if program := self.locate(env):
            # Away from the project, whose settings even `--version` may read.
            with tempfile.TemporaryDirectory() as empty, contextlib.suppress(TimeoutError):
                async with asyncio.timeout(15):
                    await run_program(
                        [program, "--version"],
                        cwd=Path(empty),
                        env=env,
                        on_stdout=lambda line: lines.append(line[:200]),
                        on_stderr=lambda line: None,
                    )
        found = re.search(r"\d+\.\d[\w.-]*", "\n".join(lines))
        return found[0] if found else None

    async def work(self, job: Job) -> Report:
        from elelem.base.processes import run_program

        transcript = self.transcript(job)

        def hear(line: str) -> bool:
            transcript.line(line)
            return transcript.unauthorized

        command = [self.locate(job.env) or self.program, *self.arguments(job)]
        if model := self.model(job.env):
            command += ["--model", model]
        status = await run_program(
            command,
            cwd=job.folder,
            env=self.environment(job),
            stdin=f"Task: {job.prompt}",  # a leading / or ! would be a command of the program's
            on_stdout=hear,
            on_stderr=transcript.stderr_line,
        )
        return transcript.report(status)
