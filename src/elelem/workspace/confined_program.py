"""A program in the sandbox that elelem talks to, over standard streams of its own."""

import asyncio
import os
import shlex
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from elelem.base.processes import LINE_LIMIT
from elelem.base.threads import to_the_end
from elelem.workspace.shell import ENDED_WITH_ITS_SANDBOX, Shell

_NO_DEADLINE = 1e9
_END_SECONDS = 0.5


class ConfinedProcess:
    """Made by `start_confined`. When the program ends, so does all else in its shell."""

    stdin: asyncio.StreamWriter | None = None
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    status: asyncio.Task[int]

    def __init__(self, shell: Shell, on_note: Callable[[str], None]) -> None:
        self.stopped = False
        self._shell, self._on_note = shell, on_note
        self._stopping = asyncio.Event()
        # The program's ends of the pipes. While we hold them, no stream ends before it is opened.
        self._far_ends: list[int] = []

    def stop(self) -> None:
        self.stopped = True
        self._stopping.set()

    async def end(self, reading: Awaitable[object]) -> None:
        """Stop it, and wait for that even if cancelled. `reading` is what drains its output."""
        self.stop()
        await to_the_end(asyncio.gather(reading, self.status, return_exceptions=True))

    async def _reader(self, path: Path) -> asyncio.StreamReader:
        os.mkfifo(path)
        pipe = os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0)
        self._far_ends.append(os.open(path, os.O_WRONLY))
        reader = asyncio.StreamReader(LINE_LIMIT)
        protocol = asyncio.StreamReaderProtocol(reader)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
        return reader

    async def _writer(self, path: Path) -> asyncio.StreamWriter:
        os.mkfifo(path)
        self._far_ends.append(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        pipe = os.fdopen(os.open(path, os.O_WRONLY), "wb", 0)
        loop = asyncio.get_running_loop()
        protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
        transport, _ = await loop.connect_write_pipe(lambda: protocol, pipe)
        return asyncio.StreamWriter(transport, protocol, None, loop)

    async def _run(self, command: Sequence[str], cwd: Path, read_only: bool) -> int:
        running = asyncio.create_task(
            self._shell.run(command, timeout=_NO_DEADLINE, cwd=cwd, read_only=read_only)
        )
        stopping = asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
            if not running.done():  # a cancelled command would not say what it was refused
                self._shell.end_commands()
                await asyncio.wait([running], timeout=_END_SECONDS)
            if not running.done():  # it had not yet started
                return -signal.SIGTERM
            result = running.result()
            for note in filter(None, (result.output.strip(), *result.notes)):
                if not (self.stopped and note == ENDED_WITH_ITS_SANDBOX):
                    self._on_note(note)
            return -signal.SIGKILL if result.status is None else result.status
        finally:
            running.cancel()
            stopping.cancel()
            await to_the_end(asyncio.wait([running]))
            self._shell.end_commands()
            self._close_far_ends()

    def _close_far_ends(self) -> None:
        while self._far_ends:
            os.close(self._far_ends.pop())


async def start_confined(
    shell: Shell,
    command: Sequence[str],
    *,
    cwd: Path,
    on_note: Callable[[str], None],
    variables: Mapping[str, str] = {},
    stdin: str | None = None,
    read_only: bool = False,
) -> ConfinedProcess:
    """Start a program in a shell of its own, from `Shell.apart`. The caller must `end` it.

    With no text for `stdin`, the process has a stream to write to. `variables` must hold no
    secret, since they go on a command line. `status` raises if the sandbox refuses to start.
    """
    process = ConfinedProcess(shell, on_note)
    source, out, err = (shell.tmp / f".std{name}" for name in ("in", "out", "err"))
    try:
        process.stdout, process.stderr = await process._reader(out), await process._reader(err)
        if stdin is None:
            process.stdin = await process._writer(source)
        else:
            source.write_bytes(stdin.encode(errors="replace"))
    except BaseException:
        process._close_far_ends()
        raise
    steps = [shlex.join(["export", f"{name}={value}"]) for name, value in variables.items()]
    steps.append(f'exec "$@" <{source} >{out} 2>{err}')
    wrapped = ["/bin/sh", "-c", "; ".join(steps), "sh", *command]
    process.status = asyncio.create_task(process._run(wrapped, cwd, read_only))
    return process


def installation_of(program: str) -> list[Path]:
    """What must be readable for a program to run, wherever it is installed."""
    real = Path(os.path.realpath(program))
    # npm puts a package's dependencies beside it.
    packages = [folder for folder in real.parents if folder.name == "node_modules"]
    environments = [path.parent.parent for path in (Path(program), real)]
    return [real, *packages[-1:], *(e for e in environments if (e / "pyvenv.cfg").exists())]
