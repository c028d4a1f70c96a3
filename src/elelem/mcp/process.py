"""A stdio server's process, which ends with elelem however that ends."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import cast

from elelem.base import programs
from elelem.mcp.config import Config, McpError

MAX_MESSAGE_BYTES = 64 << 20
_LOG_BYTES = 32 << 10
_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "SHELL", "TERM", "TMPDIR", "USER")
_GRACE_SECONDS = 1
# Its input is a pipe that only elelem holds, so even kill -9 ends the read.
_WATCHER = 'read _; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"'


class ServerProcess(asyncio.SubprocessProtocol):
    """`ended` gives the reason, once there will be no more lines."""

    def __init__(self, log: bytearray) -> None:
        self._loop = asyncio.get_running_loop()
        self._log, self._partial = log, bytearray()
        self.on_line: Callable[[bytes], object] = lambda line: self.note(line + b"\n")
        self.ended: asyncio.Future[str] = self._loop.create_future()
        self.exited = asyncio.Event()

    def write(self, line: bytes) -> None:
        if not self.stdin.is_closing():
            self.stdin.write(line + b"\n")

    def note(self, data: bytes) -> None:
        self._log += data
        del self._log[:-_LOG_BYTES]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self.stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.note(data)
        elif not self.ended.done():
            *lines, rest = data.split(b"\n")
            for line in lines:
                whole, self._partial = bytes(self._partial + line), bytearray()
                self.on_line(whole)
            self._partial += rest
            if len(self._partial) > MAX_MESSAGE_BYTES:
                self.ended.set_result("it sent a message of over 64 MiB")

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._loop.call_later(_GRACE_SECONDS, self._end)

    def process_exited(self) -> None:
        self.exited.set()
        self._loop.call_later(0.2, self._end)  # a child of its own may keep the pipes open

    def connection_lost(self, exc: Exception | None) -> None:
        self._end()

    def _end(self) -> None:
        if self.ended.done():
            return
        status = self._transport.get_returncode()
        if status is None:
            self.ended.set_result("it closed its output")
        elif status < 0:
            self.ended.set_result(f"it was killed by signal {-status}")
        else:
            self.ended.set_result(f"it exited with status {status}")


@contextlib.asynccontextmanager
async def running(config: Config, log: bytearray) -> AsyncIterator[ServerProcess]:
    """Its stderr, and whatever on its stdout is not a message, go to the end of `log`."""
    entry = config.entry
    folder = config.root / os.path.expanduser(entry.cwd)
    if not folder.is_dir():
        raise McpError(f'its "cwd", {folder}, is not a folder')
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    try:
        transport, process = await asyncio.get_running_loop().subprocess_exec(
            lambda: ServerProcess(log),
            _program(config, folder),
            *entry.args,
            env=environment | {"PATH": programs.path_outside(config.root)} | entry.env,
            cwd=folder,
            start_new_session=True,  # out of reach of the terminal and its Ctrl-C
        )
    except OSError as error:
        raise McpError(f"cannot run {entry.command}: {error.strerror}") from None
    group = transport.get_pid()
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER, "sh", str(group)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        cwd="/",
        start_new_session=True,
    ) as watcher:
        try:
            yield process
        finally:
            process.stdin.close()
            for number in (signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(TimeoutError, asyncio.CancelledError):
                    await asyncio.wait_for(process.exited.wait(), _GRACE_SECONDS)
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, number)
            watcher.kill()
            transport.close()


def _program(config: Config, folder: Path) -> str:
    """A server is not sandboxed, so a bare name never finds what a command could have planted."""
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
