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
from typing import TYPE_CHECKING, Any

from elelem.base.secrets import without_secrets
from elelem.delegates.agent import Agent, AgentUsage, Job, Report
from elelem.delegates.connection import Connection
from elelem.delegates.home_files import HomeFiles, text_of
from elelem.delegates.places import project_folders
from elelem.workspace.paths import AGENT_CONFIG

if TYPE_CHECKING:
    from elelem.base.processes import Program
    from elelem.delegates.launch import Launch

Event = dict[str, Any]
LINGER_SECONDS = 5.0  # how long a program may stay after its last word
_LOADS_CODE = ("PYTHONPATH", "NODE_PATH", "NODE_OPTIONS")
_SETTINGS_FORMATS = (".json", ".jsonc", ".toml", ".yml", ".yaml")


class Transcript:
    """A reader of one run's output, free of I/O. Nothing that is printed can make it raise."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.summary = self.error = ""
        self.finished = False  # it said that it had reached the end
        self.has_answered = False  # nothing more is expected, so it is stopped if it stays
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
    """An agent that is a program, followed by its output. It runs in the sandbox.

    There it has only the files of `home`, and the secrets and hosts of `connection`. Left unset,
    for a program `tool` they are `~/.tool/*` and `~/.config/tool/*`, and the variables `TOOL_*`.
    """

    program: str
    model_variable = ""
    transcript: type[Transcript]
    confined = True
    home: HomeFiles | None = None

    def __init_subclass__(cls) -> None:
        # Nothing is known of what another `work` does.
        cls.confined = vars(cls).get("confined", cls.confined and "work" not in vars(cls))

    def connection(self, env: Mapping[str, str], settings: str) -> Connection:
        """How it reaches its provider. The base URLs in these variables and settings are added."""
        return Connection((re.sub(r"\W", "_", Path(self.program).name).upper() + "_*",))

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
            # Away from the project, whose settings and code even `--version` may load.
            env = {name: env[name] for name in without_secrets(env) if name not in _LOADS_CODE}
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

    async def prepare(self, job: Job) -> tuple[list[str], Mapping[str, str]]:
        """The arguments and the environment, for an adapter that must first ask the program."""
        return self.arguments(job), self.environment(job)

    async def work(self, job: Job) -> Report:
        from elelem.base.processes import CannotStart

        launch = await self._launch(job)
        try:
            async with launch.started(job) as process:
                return await _follow(process, self.transcript(job))
        except CannotStart as error:
            return Report(error=f"cannot start {launch.command[0]}: {error}")

    async def _launch(self, job: Job) -> "Launch":
        from elelem.delegates.launch import Launch

        arguments, env = await self.prepare(job)
        model = self.model(job.env)
        name = Path(self.program).name
        home = self.home or HomeFiles(settings=(f".{name}/*", f".config/{name}/*"))
        settings = self.settings_text(home, env, job.folder)
        return Launch(
            agent=self.name,
            command=[self.locate(job.env) or self.program, *arguments]
            + (["--model", model] if model else []),
            env=env,
            stdin=f"Task: {job.prompt}",  # a leading / or ! would be a command of the program's
            home=home,
            connection=self.connection(env, settings),
            settings=settings,
        )

    def settings_text(self, home: HomeFiles, env: Mapping[str, str], folder: Path) -> str:
        """The user's settings for it, and those of the project's that no command can change."""
        paths = [real for _, real in home.find(home.settings, env)]
        for name in set(self.config_files) & set(AGENT_CONFIG):
            for above in project_folders(folder, env):
                paths += [above / name, *sorted((above / name).glob("*"))]
        return "\n".join(text_of(path) for path in paths if path.suffix in _SETTINGS_FORMATS)


async def _follow(process: "Program", transcript: Transcript) -> Report:
    from elelem.base.processes import follow

    loop, lingered = asyncio.get_running_loop(), False
    timer: asyncio.TimerHandle | None = None

    def dismiss() -> None:
        nonlocal lingered
        lingered = True
        process.stop()

    def hear(line: str) -> bool:
        nonlocal timer
        transcript.line(line)
        if timer and not transcript.has_answered:
            timer.cancel()
            timer = None
        elif transcript.has_answered and not timer:
            timer = loop.call_later(LINGER_SECONDS, dismiss)
        return transcript.unauthorized

    try:
        status = await follow(process, hear, transcript.stderr_line)
    finally:
        if timer:
            timer.cancel()
    return transcript.report(0 if lingered else status)
