"""Start and stop the process that serves a local model."""

from __future__ import annotations

import asyncio
import json
import secrets
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path

import msgspec

from elelem.errors import ProviderError


class ServerAddress(msgspec.Struct, frozen=True):
    url: str
    key: str
    file: str
    calls_tools: bool

    def __repr__(self) -> str:
        return f"Endpoint({self.url!r})"


class ModelServer:
    """llama.cpp's server on loopback, behind a random key. It cannot outlive this process."""

    def __init__(
        self, model: str, cache: Path, context_window: int, say: Callable[[str], None]
    ) -> None:
        self.model, self.cache, self.context_window, self.say = model, cache, context_window, say
        self._process: subprocess.Popen[bytes] | None = None
        self._endpoint: ServerAddress | None = None
        self._starting = threading.Lock()  # callers may be on different event loops

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    async def start(self) -> ServerAddress:
        """Return where it listens, once it does. A server that died is started again."""
        while not self._starting.acquire(blocking=False):
            await asyncio.sleep(0.05)
        try:
            if not (self._endpoint and self.running):
                self.stop()
                self._endpoint = await self._launch()
            return self._endpoint
        except BaseException:
            self.stop()
            raise
        finally:
            self._starting.release()

    def stop(self) -> None:
        if self._process:
            self._end()
        self._process = self._endpoint = None

    async def _launch(self) -> ServerAddress:
        # -P keeps the project's files off the import path. In a process group of its own, the
        # server survives a Ctrl-C that only interrupts one turn.
        process = self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "elelem.local.server_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._end = weakref.finalize(self, _kill, process)
        assert process.stdin and process.stdout
        key = secrets.token_urlsafe(32)
        settings = {"model": self.model, "cache": str(self.cache), "key": key}
        process.stdin.write(msgspec.json.encode(settings | {"context_window": self.context_window}))
        process.stdin.write(b"\n")
        process.stdin.flush()
        while line := await asyncio.to_thread(process.stdout.readline):
            match json.loads(line):
                case {"say": text}:
                    self.say(text)
                case {"error": text}:
                    raise ProviderError(text)
                case found:
                    return ServerAddress(key=key, **found)
        raise self.died()

    def died(self) -> ProviderError:
        status = self._process.wait() if self._process else 0
        return ProviderError(
            f"the local model's process ended with status {status}, perhaps for lack of memory; "
            "close other programs, or choose a smaller model with --model"
        )


def _kill(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()
