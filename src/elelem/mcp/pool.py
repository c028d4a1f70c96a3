"""Connections belong to the process, on one thread, so they outlast turns, loops and reloads."""

from __future__ import annotations

import asyncio
import atexit
import logging
import threading
from collections.abc import Hashable, Iterable
from concurrent.futures import Future, wait

from elelem.base.threads import start_loop_thread
from elelem.mcp.config import Config, OpenUrl
from elelem.mcp.server import McpServer

_EXIT_SECONDS = 3


class Pool:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._held: dict[Hashable, list[McpServer]] = {}
        self._stopping: set[Future[None]] = set()

    def hold(
        self, owner: Hashable, configs: Iterable[Config], open_url: OpenUrl | None = None
    ) -> list[McpServer]:
        """Make these the owner's servers. New ones start, and those that nobody holds stop."""
        with self._lock:
            before = self.servers()
            held = self._held[owner] = [self._server(each, before, open_url) for each in configs]
            if not held:
                del self._held[owner]
            for server in before - self.servers():
                stopping = asyncio.run_coroutine_threadsafe(server.stop(), self._started_loop())
                self._stopping.add(stopping)
                stopping.add_done_callback(self._stopping.discard)
            return held

    def release(self, owner: Hashable) -> set[McpServer]:
        """Gives the servers that are stopping because of it."""
        with self._lock:
            before = self.servers()
            self.hold(owner, ())
            return before - self.servers()

    def servers(self) -> set[McpServer]:
        with self._lock:
            return {server for held in self._held.values() for server in held}

    def _server(self, config: Config, known: set[McpServer], open_url: OpenUrl | None) -> McpServer:
        for server in known:
            if server.config == config and server.open_url == open_url:
                return server
        server = McpServer(config, self._started_loop(), open_url)
        server.start()
        return server

    def _started_loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            self._loop = start_loop_thread()
            atexit.register(self._close)
            sdk_log = logging.getLogger("mcp")
            sdk_log.propagate = False
            sdk_log.addHandler(_Redacted())
        return self._loop

    def _close(self) -> None:
        for owner in list(self._held):
            self.release(owner)
        wait(list(self._stopping), _EXIT_SECONDS)


class _Redacted(logging.Handler):
    """Passes on the SDK's log without secrets or tracebacks, which may quote parts of them."""

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        for server in POOL.servers():
            text = server.redact(text)
        record.msg, record.args, record.exc_info = text, None, None
        if logging.root.handlers:
            logging.root.handle(record)


POOL = Pool()
