"""Run another program under a supervisor. However it or elelem ends, its whole tree ends."""

import asyncio
import contextlib
import marshal
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

from elelem.base.threads import to_the_end

LINE_LIMIT = 64 << 20  # an event can hold a whole file; a longer line is skipped
_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
_NEEDED_BY_PYTHON = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_END_SECONDS = 8  # for a process out of the supervisor's reach that holds a pipe

Listener = Callable[[str], object]  # returning True stops the program


class CannotStart(Exception):
    """The message is the system's reason, such as "Permission denied"."""


class Program(Protocol):
    """A running program, in the sandbox or outside it."""

    stdin: asyncio.StreamWriter | None
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    status: asyncio.Task[int]
    stopped: bool

    def stop(self) -> None: ...

    async def end(self, reading: Awaitable[object]) -> None: ...


class SupervisedProcess:
    """Made by `start_program`. `status` is the program's own, and negative for a signal."""

    def __init__(
        self,
        supervisor: asyncio.subprocess.Process,
        reports: asyncio.StreamReader,
        lifeline: asyncio.StreamWriter,
    ) -> None:
        assert supervisor.stdout and supervisor.stderr
        self.stdin = supervisor.stdin
        self.stdout, self.stderr = supervisor.stdout, supervisor.stderr
        self.status = asyncio.create_task(_exit_status(reports))
        self.stopped = False
        self._supervisor, self._lifeline = supervisor, lifeline

    def stop(self) -> None:
        """Have the tree sent SIGTERM, and a second later SIGKILL. This does not wait."""
        self.stopped = True
        with contextlib.suppress(OSError):  # the supervisor has ended already
            self._lifeline.write_eof()

    async def end(self, reading: Awaitable[object]) -> None:
        """Stop it, and wait for that even if cancelled. `reading` is what drains its output."""
        self.stop()
        ending = asyncio.gather(
            reading, self.status, self._supervisor.wait(), return_exceptions=True
        )
        try:
            await to_the_end(asyncio.wait([ending], timeout=_END_SECONDS))
        finally:
            self._lifeline.close()


async def start_program(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: IO[bytes] | int = asyncio.subprocess.PIPE,
) -> SupervisedProcess:
    """`command[0]` is a path, and `env` is all that it gets. The caller must `end` it."""
    plan = marshal.dumps((list(map(str, command)), str(cwd.absolute()), dict(env)))
    ours, theirs = socket.socketpair()
    with theirs:
        reports, lifeline = await asyncio.open_unix_connection(sock=ours)
        starting = asyncio.create_subprocess_exec(
            *_SUPERVISOR,
            str(theirs.fileno()),
            cwd="/",
            env={name: os.environ[name] for name in _NEEDED_BY_PYTHON if name in os.environ},
            stdin=stdin,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # out of reach of the terminal and its Ctrl-C
            limit=LINE_LIMIT,
        )
        launch = asyncio.create_task(starting)
        try:
            # If it were cancelled while starting, asyncio would kill the supervisor.
            supervisor = await to_the_end(launch)
            theirs.close()
            lifeline.write(plan)
            if (problem := await _next_report(reports)) != "":
                raise CannotStart(problem or "its supervisor ended early")
        except BaseException:
            lifeline.close()
            if not launch.exception():
                ending = asyncio.create_task(launch.result().communicate())
                await to_the_end(asyncio.wait([ending], timeout=_END_SECONDS))
            raise
    return SupervisedProcess(supervisor, reports, lifeline)


async def start_with_input(
    command: Sequence[str], *, cwd: Path, env: Mapping[str, str], text: str
) -> SupervisedProcess:
    env = {**env, "PWD": str(cwd)}  # OpenCode believes PWD over its real directory
    with tempfile.TemporaryFile() as file:
        file.write(text.encode(errors="replace"))
        file.seek(0)
        return await start_program(command, cwd=cwd, env=env, stdin=file)


async def run_program(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: str = "",
    on_stdout: Listener,
    on_stderr: Listener,
) -> int:
    """Start a program and `follow` it."""
    try:
        process = await start_with_input(command, cwd=cwd, env=env, text=stdin)
    except CannotStart as error:
        on_stderr(f"cannot start {command[0]}: {error}")
        return 127
    return await follow(process, on_stdout, on_stderr)


async def follow(process: Program, on_stdout: Listener, on_stderr: Listener) -> int:
    """Hear a program line by line. Returns the exit status, as a shell would give it."""

    async def hear(stream: asyncio.StreamReader, listener: Listener) -> None:
        while not stream.at_eof():
            try:
                line = await stream.readline()
            except ValueError:
                continue
            heard = line and not process.stopped
            if heard and listener(line.decode(errors="replace").rstrip("\r\n")) is True:
                process.stop()

    hearing = asyncio.gather(hear(process.stdout, on_stdout), hear(process.stderr, on_stderr))
    try:
        await asyncio.shield(hearing)
        status = await asyncio.shield(process.status)
        return 128 - status if status < 0 else status
    finally:
        await process.end(hearing)


async def _next_report(reports: asyncio.StreamReader) -> str | None:
    """None if the supervisor is gone."""
    try:
        return (await reports.readuntil(b"\n")).decode().strip()
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


async def _exit_status(reports: asyncio.StreamReader) -> int:
    return int(await _next_report(reports) or -signal.SIGKILL)
