"""The protocol's methods."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, Client, RequestError, schema
from acp.connection import StreamEvent

from elelem.acp import threads
from elelem.acp.editor_session import EditorSession
from elelem.base.version import __version__
from elelem.engine.messages import well_formed
from elelem.host.errors import HostError
from elelem.host.failures import explain
from elelem.host.host import Host
from elelem.host.store.conversations import Conversations

_INVALID_PARAMS, _FAILED, _NOT_FOUND = -32602, -32603, -32002
_EDITORS_CHOICE = ("latest", "resume", "json")
_PAGE = 100


class EditorAgent:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._sessions: dict[str, EditorSession] = {}

    def on_connect(self, client: Client) -> None:
        self._client = client

    def observe(self, event: StreamEvent) -> None:
        """An editor drops updates to a session whose id it has not been told yet."""
        result = event.message.get("result")
        if event.direction == "outgoing" and isinstance(result, dict):
            session = self._sessions.get(result.get("sessionId", ""))
            if session:
                session.updates.start()

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
            session_capabilities=schema.SessionCapabilities(
                list=schema.SessionListCapabilities(),
                close=schema.SessionCloseCapabilities(),
                additional_directories=schema.SessionAdditionalDirectoriesCapabilities(),
            ),
        )
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=capabilities,
            agent_info=schema.Implementation(name="elelem", version=__version__),
            auth_methods=[],
        )

    async def new_session(self, **given: Any) -> schema.NewSessionResponse:
        session = await self._open(None, **given)
        return schema.NewSessionResponse(session_id=session.id, modes=session.modes)

    async def load_session(self, session_id: str, **given: Any) -> schema.LoadSessionResponse:
        session = await self._open(session_id, **given)
        with self._explained():
            await session.replay()
        return schema.LoadSessionResponse(modes=session.modes)

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        if cursor and not (cursor.isdecimal() and len(cursor) < 10):
            raise RequestError(_INVALID_PARAMS, "the cursor is not one that elelem gave")
        start = int(cursor or 0)
        with self._explained():
            found = self._saved(cwd, start + _PAGE + 1)[start:]
        sessions = [
            schema.SessionInfo(
                session_id=id,
                cwd=well_formed(folder),
                title=title,
                updated_at=datetime.fromtimestamp(updated, UTC).isoformat(),
            )
            for folder, id, title, updated in found[:_PAGE]
        ]
        following = str(start + _PAGE) if len(found) > _PAGE else None
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=following)

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with self._explained():
            return schema.PromptResponse(stop_reason=await self._session(session_id).prompt(prompt))

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        session = self._session(session_id)
        with self._explained(_INVALID_PARAMS):
            session.set_mode(mode_id)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    async def close_session(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.pop(session_id, None):
            await session.aclose()

    async def aclose(self) -> None:
        async with contextlib.AsyncExitStack() as closing:
            for session in self._sessions.values():
                session.cancel()
                closing.push_async_callback(session.aclose)

    async def _open(
        self,
        id: str | None,
        cwd: str,
        mcp_servers: Sequence[Any] | None = None,
        additional_directories: Sequence[str] | None = None,
        **_: Any,
    ) -> EditorSession:
        with self._explained(), contextlib.ExitStack() as on_failure:
            host = on_failure.enter_context(self._host_at(cwd, additional_directories or ()))
            with self._explained(_NOT_FOUND):
                conversation = threads.begin(host) if id is None else threads.load(host, id)
            if id in self._sessions:
                await self.close_session(id)
                conversation.refresh()
            session = EditorSession(self._client, id or conversation.id, host, conversation)
            self._sessions[session.id] = session
            on_failure.pop_all()
            session.add_servers(mcp_servers or ())
        return session

    def _saved(self, cwd: str | None, limit: int) -> Sequence[tuple[str, str, str, float]]:
        host = self._host
        if not cwd:
            return host.conversations.of_all_projects(limit)
        if not os.path.isabs(cwd):
            raise RequestError(_INVALID_PARAMS, f"{cwd!r} is not a folder's absolute path")
        if not os.path.isdir(cwd):
            return []
        found = Conversations(host.database, Path(cwd).resolve(), host.redact).list(limit)
        return [(cwd, each.id, each.title, each.updated) for each in found]

    def _host_at(self, cwd: str, extra: Sequence[str] = ()) -> Host:
        for folder in (cwd, *extra):
            if not (os.path.isabs(folder) and os.path.isdir(folder)):
                raise RequestError(_INVALID_PARAMS, f"{folder!r} is not a folder's absolute path")
        flags = {k: v for k, v in self._host.flags.items() if k not in _EDITORS_CHOICE}
        if extra:
            flags["add_dirs"] = [*flags.get("add_dirs", ()), *extra]
        return Host(cwd, **flags)

    def _session(self, id: str) -> EditorSession:
        if id not in self._sessions:
            raise RequestError(_NOT_FOUND, f"the session {id!r} is not open; load it first")
        return self._sessions[id]

    @contextlib.contextmanager
    def _explained(self, code: int = _FAILED) -> Iterator[None]:
        """Editors show an error's message, so that is where the cause goes."""
        try:
            yield
        except RequestError:
            raise
        except Exception as error:
            code = code if isinstance(error, HostError) else _FAILED
            raise RequestError(code, self._host.redact(explain(error))) from error
