"""One connection to a server, through the official SDK."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import httpx2
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError, Challenge
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)
from pydantic import ValidationError

from elelem.base.text import clip
from elelem.base.version import __version__
from elelem.engine.messages import Image, Text, ToolResult, well_formed
from elelem.host.text import one_line
from elelem.mcp import content, forms
from elelem.mcp.catalog import Catalog, RemotePrompt, RemoteTool
from elelem.mcp.config import SIGN_IN_SECONDS, Config, McpError, OpenUrl, SessionExpired
from elelem.mcp.process import ServerProcess
from elelem.mcp.redaction import ServerSecrets
from elelem.mcp.transports import over_http, over_pipes

T = TypeVar("T")
MAX_LISTED = 10_000
_MAX_DESCRIPTION = 4000
_LAST_ANSWER_SECONDS = 5
_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)


class McpConnection:
    _client: Client

    def __init__(
        self,
        config: Config,
        process: ServerProcess | None,
        *,
        secrets: ServerSecrets,
        askers: Sequence[forms.Ask | None],
        open_url: OpenUrl | None,
        on_challenge: Callable[[Challenge | None], object],
    ) -> None:
        """`askers` has an item for each use in hand, and its owner keeps it up to date."""
        self._config, self._entry, self._process = config, config.entry, process
        self._secrets, self._askers = secrets, askers
        self._open_url, self._on_challenge = open_url, on_challenge
        self._wake = asyncio.Event()
        self._status = 0  # of the last HTTP reply, which the SDK's errors leave out
        self._broken = ""
        self._asking = asyncio.Lock()
        self._questions: set[asyncio.Task[Any]] = set()
        self._attempts: set[asyncio.Future[None]] = set()
        if process:
            process.ended.add_done_callback(lambda _: self._wake.set())

    @property
    def lost(self) -> str:
        """Why it is of no more use, if so."""
        if not (self._process and self._process.ended.done()):
            return self._broken
        lines = self._process.log.text().splitlines()
        last_words = [one_line(line) for line in lines if line.strip()]
        return ": ".join([self._process.ended.result(), *last_words[-1:]])

    async def run(self, publish: Callable[[Catalog], object]) -> None:
        """Publish the catalog, and again when it changes. Ends only by raising."""
        try:
            async with contextlib.AsyncExitStack() as stack:
                await self._connect(stack)
                while not self.lost:
                    self._wake.clear()
                    publish(await self._catalog())
                    await self._wake.wait()
                    await asyncio.sleep(0 if self.lost else 0.05)  # changes come in bursts
        except Exception as error:
            self._broken = self._explain(error)
        raise McpError(self.lost)

    async def attempt(self, work: Callable[[McpConnection], Awaitable[T]]) -> T:
        done = asyncio.get_running_loop().create_future()
        self._attempts.add(done)
        try:
            async with asyncio.timeout(self._entry.call_timeout):
                return await work(self)
        except SessionNotFoundError:
            raise SessionExpired("it has forgotten the session") from None
        except Exception as error:
            told = self._explain(error)
            if isinstance(error, ConnectionClosedError) and self._entry.type == "sse":
                self._broken = told
                self._wake.set()
            raise McpError(told) from None
        finally:
            self._attempts.remove(done)
            done.set_result(None)
            if len(self._askers) == 1:  # nobody is left who wants the answers
                for question in self._questions:
                    question.cancel()

    async def let_attempts_end(self) -> None:
        """A call that is cut off cannot be sent again, but one that is refused can."""
        if self._attempts:
            await asyncio.wait(self._attempts, timeout=_LAST_ANSWER_SECONDS)

    async def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        arguments = json.loads(well_formed(json.dumps(arguments, ensure_ascii=False)))
        result = await self._client.call_tool(tool, arguments)
        return content.tool_result(result, self._secrets.redact)

    async def prompt(self, name: str, arguments: dict[str, str]) -> list[Text | Image]:
        result = await self._client.get_prompt(name, arguments)
        return content.prompt_parts(result, self._secrets.redact)

    async def read(self, uri: str) -> ToolResult:
        result = await self._client.read_resource(uri)
        return content.joined(result.contents, self._secrets.redact)

    async def resources(self) -> list[tuple[str, str]]:
        """Each URI or URI template, and what it is."""
        client, redact = self._client, self._secrets.redact
        fixed = await _listed(client.list_resources, "resources")
        templates = await _optional(_listed(client.list_resource_templates, "resource_templates"))
        found = [(str(r.uri), r) for r in fixed] + [(r.uri_template, r) for r in templates]
        return [(redact(uri), one_line(redact(r.description or r.name))) for uri, r in found]

    async def _connect(self, stack: contextlib.AsyncExitStack) -> None:
        process = self._process
        # The handshake comes first, since many servers exit or fall silent on anything else.
        for mode in ("legacy", "auto"):
            if process:
                transport = over_pipes(process)
            else:
                transport = over_http(self._config, self._open_url, self._replied)
            client = Client(
                transport,
                mode=mode,
                client_info=types.Implementation(name="elelem", version=__version__),
                # The start and each call have their own limits. This is for later listings.
                read_timeout_seconds=self._entry.call_timeout
                + self._entry.start_timeout
                + SIGN_IN_SECONDS,
                message_handler=self._notified,
                elicitation_callback=self._elicit,
                elicitation_capabilities=types.ElicitationCapability(),
                validate_tool_results=False,  # the call has run: its result is still worth having
                cache=None,
            )
            try:
                self._client = await stack.enter_async_context(client)
                return
            except Exception as error:
                if mode == "auto" or type(_innermost(error)) is not MCPError:
                    raise

    async def _replied(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code
        token = response.request.headers.get("authorization", "").partition(" ")[2]
        self._secrets.add(token)

    async def _catalog(self) -> Catalog:
        client, redact = self._client, self._secrets.redact
        offers = client.server_capabilities

        def described(text: str | None) -> str:
            return clip(redact(text or "").strip(), _MAX_DESCRIPTION)

        tools = {
            each.name: RemoteTool(
                each.name,
                described(each.description or each.title),
                json.loads(redact(json.dumps(each.input_schema, ensure_ascii=False))),
            )
            for each in (await _listed(client.list_tools, "tools") if offers.tools else ())
        }
        prompts = {
            each.name: RemotePrompt(
                each.name,
                described(each.description or each.title),
                {argument.name: bool(argument.required) for argument in each.arguments or ()},
            )
            for each in (
                await _optional(_listed(client.list_prompts, "prompts")) if offers.prompts else ()
            )
        }
        has_resources = offers.resources and (
            await _optional(_listed(client.list_resources, "resources", pages=1))
            or await _optional(_listed(client.list_resource_templates, "resource_templates", 1))
        )
        return Catalog(
            tuple(tools[name] for name in sorted(tools)),
            tuple(prompts[name] for name in sorted(prompts)),
            bool(has_resources),
            described(client.instructions),
        )

    async def _notified(self, message: object) -> None:
        if isinstance(message, _CHANGES):
            self._wake.set()

    async def _elicit(self, context: object, params: Any) -> types.ElicitResult:
        ask = self._askers[-1] if self._askers else None
        if ask is None:
            return types.ElicitResult(action="decline")
        opening = self._secrets.redact(f"The MCP server {self._config.name} asks: {params.message}")
        async with self._asking:
            question = asyncio.create_task(forms.fill(opening, params.requested_schema, ask))
            self._questions.add(question)
            try:
                await asyncio.wait([question])
            finally:
                self._questions.discard(question)
                question.cancel()
        if question.cancelled():
            return types.ElicitResult(action="cancel")
        answers = question.result()
        return types.ElicitResult(
            action="decline" if answers is None else "accept", content=answers
        )

    def _explain(self, outer: BaseException) -> str:
        error, name = _innermost(outer), self._config.name
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            error = error.__cause__
        match error:
            case AuthorizationRequiredError():
                self._on_challenge(error.challenge)
                if error.reason == "insufficient_scope" and error.challenge:
                    scopes = " ".join(error.challenge.scopes)
                    return (
                        f"it wants more rights ({scopes}); use /mcp login {name} in this chat, "
                        f'or add them to its "oauth" "scopes" and run `elelem mcp login {name}`'
                    )
                return f"it wants you to sign in; run `elelem mcp login {name}`"
            case ConnectionClosedError():
                return self.lost or "the connection closed"
            case RequestTimeoutError() | TimeoutError():
                return f'no answer in {self._entry.call_timeout:g} s; "callTimeout" allows more'
            case httpx2.HTTPStatusError():
                return f"it answered HTTP {error.response.status_code}; check its url and headers"
            case httpx2.RequestError():
                return f"cannot reach it ({str(error) or type(error).__name__})"
            case MCPError() if self._status >= 400:
                return (
                    f"it answered HTTP {self._status} ({error.message}); check its url and headers"
                )
            case MCPError():
                return error.message
            case ValidationError():
                first = error.errors()[0]
                where = ".".join(map(str, first["loc"]))
                return f"its answer is not valid MCP: {where}: {first['msg']}"
        return self.lost or str(error) or type(error).__name__


async def _listed(fetch: Callable[..., Awaitable[Any]], field: str, pages: int = 0) -> list[Any]:
    """All of a paged list, or only so many pages."""
    found: list[Any] = []
    cursor = None
    for number in range(1, MAX_LISTED):
        page = await fetch(cursor=cursor)
        found += getattr(page, field)
        if len(found) > MAX_LISTED:
            break
        if not (cursor := page.next_cursor) or number == pages:
            return found
    raise McpError(f"it lists over {MAX_LISTED:,} {field}")


async def _optional(listing: Awaitable[list[Any]]) -> list[Any]:
    """Many servers announce lists that they then refuse."""
    try:
        return await listing
    except ConnectionClosedError:
        raise
    except (MCPError, ValidationError):
        return []


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
