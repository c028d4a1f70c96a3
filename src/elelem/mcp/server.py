"""One server's life: started, used from any event loop, started again if it dies, and stopped."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from elelem.host.text import one_line
from elelem.mcp.catalog import Catalog
from elelem.mcp.config import SIGN_IN_SECONDS, Config, McpError, OpenUrl, SessionExpired
from elelem.mcp.forms import Ask
from elelem.mcp.process import running
from elelem.mcp.redaction import ServerLog, ServerSecrets

if TYPE_CHECKING:
    from mcp.client.oauth import Challenge

    from elelem.mcp.connection import McpConnection

T = TypeVar("T")
_NO_EXTRA = "MCP needs an extra: run `pip install '.[mcp]'` in elelem's checkout"


class McpServer:
    """Any thread may read the attributes and call the public methods. The rest runs on `loop`."""

    def __init__(
        self, config: Config, loop: asyncio.AbstractEventLoop, open_url: OpenUrl | None = None
    ) -> None:
        self.config, self.name, self.open_url = config, config.name, open_url
        self.state: Literal["starting", "ready", "failed", "disabled", "stopped"] = "starting"
        self.problem = ""
        self.catalog = Catalog()
        self.listeners: set[Callable[[], object]] = set()
        self._loop = loop
        self._secrets = ServerSecrets(config.secrets)
        self._log = ServerLog(self._secrets)
        self._challenge: Challenge | None = None
        self._askers: list[Ask | None] = []
        self._life: asyncio.Task[None] | None = None
        self._connection: McpConnection | None = None
        self._settled = asyncio.Event()
        self._has_run = False

    def redact(self, text: str) -> str:
        return self._secrets.redact(text)

    @property
    def log(self) -> str:
        """The end of its stderr."""
        return self._log.text()

    def start(self) -> None:
        """Start it, ending the connection that it has now, if any."""
        self._loop.call_soon_threadsafe(self._start)

    async def settle(self) -> None:
        """Wait until it is ready or has failed, which its start timeout bounds."""
        await self._on_loop(self._settled.wait())

    async def use(self, work: Callable[[McpConnection], Awaitable[T]], ask: Ask | None = None) -> T:
        """`ask` puts the server's questions to the user meanwhile, on the caller's event loop."""
        home = asyncio.get_running_loop()

        async def ask_at_home(question: str) -> str | None:
            assert ask
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(ask(question), home))

        return await self._on_loop(self._use(work, ask_at_home if ask else None))

    async def sign_in(self, open_url: OpenUrl) -> None:
        self._require_oauth("sign in to")
        from elelem.mcp import oauth

        await self._on_loop(oauth.sign_in(self.config, self._secrets, self._challenge, open_url))
        self._challenge = None

    async def sign_out(self) -> None:
        self._require_oauth("sign out of")
        from elelem.mcp import oauth

        await self._on_loop(oauth.sign_out(self.config, self._secrets))

    async def stop(self) -> None:
        await self._on_loop(self._stop())

    def _require_oauth(self, action: str) -> None:
        if self.config.problem or not self.config.entry.url or not find_spec("mcp"):
            cause = self.config.problem or (_NO_EXTRA if self.config.entry.url else "it has no url")
            raise McpError(f"cannot {action} the MCP server {self.name}: {cause}")

    async def _on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    def _start(self) -> None:
        if self.state == "stopped":
            return
        self._settled.clear()
        self.state, self.problem, self._connection = "starting", "", None
        self._life = self._loop.create_task(self._live(self._life))

    async def _stop(self) -> None:
        self.state, self.problem = "stopped", "it has been stopped"
        self._settled.set()
        await _finish(self._life)

    async def _use(self, work: Callable[[McpConnection], Awaitable[T]], ask: Ask | None) -> T:
        self._askers.append(ask)
        try:
            with contextlib.suppress(SessionExpired):
                connection = await self._connected()
                return await connection.attempt(work)
            await connection.let_attempts_end()
            if connection is self._connection:
                self._start()
            return await (await self._connected()).attempt(work)
        except McpError as error:
            raise McpError(f"The MCP server {self.name} failed: {self._told(error)}") from None
        finally:
            self._askers.remove(ask)

    async def _connected(self) -> McpConnection:
        if self.state == "failed" or (self._connection and self._connection.lost):
            self._start()
        await self._settled.wait()
        if self.state != "ready" or self._connection is None:
            raise McpError(self.problem or f"it is {self.state}")
        return self._connection

    async def _live(self, earlier: asyncio.Task[None] | None) -> None:
        await _finish(earlier)  # it may hold a port or a lock that this one needs
        self._log.clear()
        if self.config.entry.disabled:
            self.state = "disabled"
            self._settled.set()
            return
        async with contextlib.AsyncExitStack() as stack:
            try:
                await self._serve(stack)
            except Exception as error:
                if self._life is asyncio.current_task() and self.state != "stopped":
                    self.problem, self._connection = self._told(error), None
                    self.problem += self._where_it_ran()
                    self.problem += f"; {self.config.warning}" if self.config.warning else ""
                    self.state = "failed"
                    self._settled.set()

    async def _serve(self, stack: contextlib.AsyncExitStack) -> None:
        entry = self.config.entry
        if self.config.problem or not find_spec("mcp"):
            raise McpError(self.config.problem or _NO_EXTRA)
        process = None
        if entry.command:
            process = await stack.enter_async_context(running(self.config, self._log))
            self._has_run = True
        # The SDK takes as long to load as many servers take to start, so the two overlap.
        connection_class = await asyncio.to_thread(_connection_class)
        connection = connection_class(
            self.config,
            process,
            secrets=self._secrets,
            askers=self._askers,
            open_url=self.open_url,
            on_challenge=self._challenged,
        )

        def publish(catalog: Catalog) -> None:
            deadline.reschedule(None)
            self.catalog, self._connection = catalog, connection
            for listener in list(self.listeners):
                listener()
            self.state = "ready"
            self._settled.set()

        try:
            patience = entry.start_timeout + (SIGN_IN_SECONDS if self.open_url else 0)
            async with asyncio.timeout(patience) as deadline:
                await connection.run(publish)
        except TimeoutError:
            raise McpError(
                f'it did not start in {entry.start_timeout:g} s; "startTimeout" allows more'
            ) from None

    def _where_it_ran(self) -> str:
        if not self._has_run:
            return ""
        if self.config.confinement:
            return (
                " (it uses the project's files, so it runs in the sandbox; "
                "--allow-host and --add-dir grant it more)"
            )
        if self.config.is_moved:
            return ' (it starts outside the project; "cwd": "." runs it there, in the sandbox)'
        return ""

    def _challenged(self, challenge: Challenge | None) -> None:
        self._challenge = challenge

    def _told(self, error: Exception) -> str:
        return one_line(self.redact(str(error) or type(error).__name__), 2000)


def _connection_class() -> type[McpConnection]:
    """Slow to import, so this is called off the event loop."""
    from elelem.mcp.connection import McpConnection

    return McpConnection


async def _finish(task: asyncio.Task[None] | None) -> None:
    if task:
        if not task.cancelling():
            task.cancel()
        await asyncio.wait([task])
