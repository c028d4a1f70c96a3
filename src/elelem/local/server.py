"""Start and stop the process that serves a local model."""

from __future__ import annotations

import asyncio
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from pathlib import Path

import msgspec

from elelem.engine.log import note
from elelem.errors import ProviderError
from elelem.local.template import Template

_QUOTED_LINES, _LINE_CHARACTERS = 5, 500
_LOG_PREFIX = r"^[\d.]+ [A-Z] |\x1b\[[\d;]*m"
_ADDS_NOTHING = r"failed to load model|exiting due to model loading error"


class ServerAddress(msgspec.Struct, frozen=True):
    url: str
    key: str
    file: str
    context_window: int
    template: Template

    def __repr__(self) -> str:
        return f"Endpoint({self.url!r})"


class Turnstile:
    """An async lock for callers that may be on different event loops."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        while not self._lock.acquire(blocking=False):
            await asyncio.sleep(0.05)

    async def __aexit__(self, *exception: object) -> None:
        self._lock.release()


class ModelServer:
    """llama.cpp's server on loopback, behind a random key. It cannot outlive this process.

    With no `context_window`, it takes one that suits the model and the machine's memory.
    """

    def __init__(
        self, model: str, cache: Path, context_window: int | None, say: Callable[[str], None]
    ) -> None:
        self.model, self.cache, self.context_window, self.say = model, cache, context_window, say
        self._process: subprocess.Popen[bytes] | None = None
        self._endpoint: ServerAddress | None = None
        self._starting = Turnstile()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    async def start(self) -> ServerAddress:
        """Return where it listens, once it does. A server that died is started again."""
        async with self._starting:
            try:
                if not (self._endpoint and self.running):
                    self.stop()
                    self._endpoint = await self._launch()
                return self._endpoint
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        if self._process:
            self._end()
        self._process = self._endpoint = None

    async def _launch(self) -> ServerAddress:
        key = secrets.token_urlsafe(32)
        errors, for_errors = os.pipe()
        self._log = _ServerLog(errors, key)
        try:
            # -P keeps the project's files off the import path. In a process group of its own, the
            # server survives a Ctrl-C that only interrupts one turn.
            process = self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "elelem.local.server_process"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=for_errors,
                process_group=0,
            )
        finally:
            os.close(for_errors)
        self._end = weakref.finalize(self, _kill, process)
        assert process.stdin and process.stdout
        settings = {"model": self.model, "cache": str(self.cache), "key": key}
        process.stdin.write(msgspec.json.encode(settings | {"context_window": self.context_window}))
        process.stdin.write(b"\n")
        process.stdin.flush()
        while line := await asyncio.to_thread(process.stdout.readline):
            match json.loads(line):
                case {"say": text}:
                    self.say(text)
                case {"error": text, "see_log": True}:
                    raise ProviderError(text + await asyncio.to_thread(self._log.last_words))
                case {"error": text}:
                    raise ProviderError(text)
                case found:
                    return msgspec.convert(found | {"key": key}, ServerAddress)
        raise self.died()

    def died(self) -> ProviderError:
        status = self._process.wait() if self._process else 0
        how = f"{signal.strsignal(-status)}, signal {-status}" if status < 0 else f"status {status}"
        advice = "choose another model with --model"
        if status == -signal.SIGKILL:
            how += ", perhaps for lack of memory"
            advice = "close other programs, or choose a smaller --context-window or --model"
        said = self._log.last_words()
        return ProviderError(f"the local model's process ended ({how}); {advice}{said}")


class _ServerLog:
    """Copies what the process prints to elelem's log, without the key, and keeps the end of it."""

    def __init__(self, pipe: int, key: str) -> None:
        self._lines: deque[str] = deque(maxlen=50)
        self._reader = threading.Thread(target=self._read, args=(pipe, key), daemon=True)
        self._reader.start()

    def _read(self, pipe: int, key: str) -> None:
        with open(pipe, errors="replace") as printed:
            for line in printed:
                words = re.sub(_LOG_PREFIX, "", line).replace(key, "[redacted]").split()
                if text := " ".join(words)[:_LINE_CHARACTERS]:
                    self._lines.append(text)
                    note("local_server", text)

    def last_words(self) -> str:
        """A sentence to end an error with, once the process is ending."""
        self._reader.join(5)
        lines = list(dict.fromkeys(self._lines.copy()))
        lines = [line for line in lines if not re.search(_ADDS_NOTHING, line)] or lines
        return f". It said: {' | '.join(lines[-_QUOTED_LINES:])}" if lines else ""


def _kill(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()
