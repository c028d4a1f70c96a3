"""A stdio server's process: its lines, its log, and the reason why it ended."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import shutil
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from elelem.base import programs
from elelem.base.processes import CannotStart, Program, start_program
from elelem.mcp.config import Config, McpError
from elelem.mcp.redaction import ServerLog

MAX_MESSAGE_BYTES = 64 << 20
_CHUNK_BYTES = 256 << 10
_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "SHELL", "TERM", "TMPDIR", "USER")
_GRACE_SECONDS = 1


class ServerProcess:
    """`ended` gives the reason, once there will be no more lines."""

    def __init__(self, process: Program, log: ServerLog) -> None:
        assert process.stdin
        self._loop = asyncio.get_running_loop()
        self._process, self._stdin, self.log = process, process.stdin, log
        self.on_line: Callable[[bytes], object] = lambda line: log.add(line + b"\n")
        self.ended: asyncio.Future[str] = self._loop.create_future()
        self._reading = asyncio.gather(
            self._read_messages(), self._read_stderr(), process.status, return_exceptions=True
        )
        self._reading.add_done_callback(lambda _: self._end())
        # A child of its own may keep the pipes open.
        process.status.add_done_callback(lambda _: self._loop.call_later(0.2, self._end))

    def write(self, line: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(line + b"\n")

    async def close(self) -> None:
        """The end of its input asks it to exit, and it has a moment to do so."""
        self._stdin.close()
        try:
            await asyncio.wait([self._process.status], timeout=_GRACE_SECONDS)
        finally:
            await self._process.end(self._reading)

    async def _read_stderr(self) -> None:
        while data := await self._process.stderr.read(_CHUNK_BYTES):
            self.log.add(data)

    async def _read_messages(self) -> None:
        partial = bytearray()
        while data := await self._process.stdout.read(_CHUNK_BYTES):
            if self.ended.done():
                continue
            *lines, rest = data.split(b"\n")
            for line in lines:
                self.on_line(bytes(partial + line))
                partial.clear()
            partial += rest
            if len(partial) > MAX_MESSAGE_BYTES:
                self.ended.set_result("it sent a message of over 64 MiB")
        self._loop.call_later(_GRACE_SECONDS, self._end)

    def _end(self) -> None:
        if self.ended.done():
            return
        if not self._process.status.done():
            self.ended.set_result("it closed its output")
        elif refusal := self._process.status.exception():  # of the sandbox
            self.ended.set_result(str(refusal))
        elif (status := self._process.status.result()) < 0:
            self.ended.set_result(f"it was killed by signal {-status}")
        else:
            self.ended.set_result(f"it exited with status {status}")


@contextlib.asynccontextmanager
async def running(config: Config, log: ServerLog) -> AsyncIterator[ServerProcess]:
    """Its stderr, and whatever on its stdout is not a message, go to `log`."""
    entry = config.entry
    folder = _own_folder(config) if config.is_moved else config.root / os.path.expanduser(entry.cwd)
    if not folder.is_dir():
        raise McpError(f'its "cwd", {folder}, is not a folder')
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment |= {"PATH": programs.path_outside(config.root)} | entry.env
    command = [_program(config, folder), *entry.args]
    async with contextlib.AsyncExitStack() as stack:
        try:
            if config.confinement:
                started = await stack.enter_async_context(
                    config.confinement.started(
                        command, folder, environment, lambda note: log.add(f"{note}\n".encode())
                    )
                )
            else:
                started = await start_program(command, cwd=folder, env=environment)
        except CannotStart as error:
            raise McpError(f"cannot run {entry.command}: {error}") from None
        process = ServerProcess(started, log)
        stack.push_async_callback(process.close)
        yield process


def _own_folder(config: Config) -> Path:
    """Many programs look for code in the folders above theirs too."""
    if config.state_dir.is_relative_to(config.root):
        return Path("/")
    folder = config.state_dir / "mcp-folders" / re.sub(r"\W", "_", config.name)[:100]
    config.state_dir.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _program(config: Config, folder: Path) -> str:
    """A server may run outside the sandbox, so a bare name is never looked for in the project."""
    name = os.path.expanduser(config.entry.command)
    if "/" in name:
        return str(folder / name)
    path = config.entry.env.get("PATH")
    if found := shutil.which(name, path=path) if path else programs.find(name, config.root):
        return found
    if " " in name:
        raise McpError('"command" is one program; put its arguments in "args"')
    where = "only inside the project" if not path and shutil.which(name) else "not"
    raise McpError(f'{name} is {where} on PATH; give its whole path as "command"')
