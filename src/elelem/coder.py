"""The agent for a Python program: a Host and its Session behind one object."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from elelem.base.long_work import POLL_SECONDS
from elelem.base.threads import call_off_loop, run_blocking
from elelem.engine.decisions import Allow, Decision, Deny
from elelem.engine.driver import Driver
from elelem.engine.errors import InvalidRequest
from elelem.engine.events import Event
from elelem.engine.messages import Prompt
from elelem.engine.options import unknown_option
from elelem.host.access import Always, Approval, Approver, Question
from elelem.host.errors import HostError
from elelem.host.events import Notice, TurnResult
from elelem.host.host import Host
from elelem.host.io import NullOutput
from elelem.host.no_provider import LOCAL_DOWNLOAD, NoProvider
from elelem.host.session import Session
from elelem.host.settings import FLAG_NAMES

if TYPE_CHECKING:
    from elelem.engine.tools import Tool
    from elelem.host.store.changes import TurnChanges

E = TypeVar("E", bound=Event)
T = TypeVar("T")
_GIVEN_DRIVER = "python"  # the provider's name in a saved conversation
_CHOOSE_A_MODEL = (
    'no model is chosen. Pass `driver=`, or `provider=` such as "anthropic", or set a key such as '
    "ANTHROPIC_API_KEY or OPENAI_API_KEY. For a server of your own, pass "
    "`driver=OpenAIChat(base_url=URL, model=ID)`. For the local model, which downloads "
    f'{LOCAL_DOWNLOAD} once and needs the extra `[local]`, pass `provider="local"`.'
)
_at_work: ContextVar[tuple[Coder, ...]] = ContextVar("at_work", default=())


class Coder:
    """A coding agent in one project, with the sandbox, consent, proof and undo of `elelem ask`.

    Give a `driver`, or a `provider` and `model` by name. Further keywords are the global flags
    and settings, such as `plan`, `max_cost` or `resume`. The user's own settings and plugins
    count only with `user_settings`.
    """

    def __init__(
        self,
        root: Path | str = ".",
        *,
        driver: Driver | None = None,
        provider: str | None = None,
        model: str | None = None,
        yes: bool = False,
        check: str | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        allow: Iterable[str] = (),
        ask: Iterable[str] = (),
        deny: Iterable[str] = (),
        listeners: Iterable[Callable[[Event], object]] = (),
        approver: Callable[[Question], object] | None = None,
        user_settings: bool = False,
        **flags: Any,
    ) -> None:
        for name in flags.keys() - FLAG_NAMES:
            raise unknown_option(name, [*signature(Coder).parameters, *FLAG_NAMES])
        if driver is not None and (provider or not isinstance(driver, Driver)):
            raise InvalidRequest("give either a Driver as `driver`, or a name as `provider`")
        if driver is not None and not (model or driver.model):
            raise InvalidRequest("name a `model`, here or in the driver")
        for name, functions in {"tools": tools, "listeners": listeners}.items():
            if not isinstance(functions, Iterable) or isinstance(functions, str):
                raise InvalidRequest(f"`{name}` takes a list of functions, even for one")
        if approver is not None and not callable(approver):
            raise InvalidRequest("`approver` takes a function; to approve all, pass yes=True")
        rules = dict(flags.pop("permissions", None) or {})
        for kind, given in {"allow": allow, "ask": ask, "deny": deny}.items():
            rules[kind] = [*rules.get(kind, ()), *([given] if isinstance(given, str) else given)]
        self._host = Host(
            root,
            provider=_GIVEN_DRIVER if driver else provider,
            model=model,
            yes=yes,
            check=check,
            permissions=rules,
            user_settings=user_settings,
            **flags,
        )
        self._lock = threading.Lock()
        self._takes_work = self._is_open = True
        own_tools = list(tools)

        def setup(session: Session) -> None:
            if driver:
                session.provider = driver
            if driver and model:
                session.options["model"] = model
            for each in own_tools:
                session.toolbox.add(each)

        try:
            self._host.registry.setup("coder", setup)
            self._session = self._host.session(output=_Listening(listeners))
        except BaseException:
            self._host.database.close()
            raise
        self._session.spending.prices_each_turn = True
        self._session.approver = approver and _as_approver(approver)
        for text in self._host.notices:
            self._session.emit(Notice(text, "warning"))

    @property
    def session(self) -> Session:
        """The Session behind it, for all else: hooks, instructions, steering, what was spent."""
        return self._session

    @property
    def waiting(self) -> list[Question]:
        """The calls that wait for `resume`."""
        return self._session.waiting

    def on(self, kind: type[E], handler: Callable[[E], object]) -> Self:
        """Call a handler for each event of this kind."""
        self._session.on(kind, handler)
        return self

    def run(self, prompt: Prompt, *, check: str | None = None, into: Any = None) -> TurnResult:
        """Take a turn. `check` holds for this turn alone, and `into` asks for a typed `value`."""
        return run_blocking(self.arun(prompt, check=check, into=into))

    async def arun(
        self, prompt: Prompt, *, check: str | None = None, into: Any = None
    ) -> TurnResult:
        """`run`, in an event loop."""
        if not (prompt.strip() if isinstance(prompt, str) else prompt):
            raise InvalidRequest("the prompt is empty; say what to do")
        async with self._alone():
            return await self._session.aturn(prompt, check=check, into=into)

    def resume(
        self, decisions: Decision | Mapping[str, Decision] | None = None, *, into: Any = None
    ) -> TurnResult:
        """Go on with a waiting turn: one decision for all, one by each id, or the approver's."""
        return run_blocking(self.aresume(decisions, into=into))

    async def aresume(
        self, decisions: Decision | Mapping[str, Decision] | None = None, *, into: Any = None
    ) -> TurnResult:
        """`resume`, in an event loop."""
        async with self._alone():
            return await self._session.adecide(decisions, into=into)

    def cancel(self) -> bool:
        """Stop the running turn, which returns as `interrupted`. Any thread may call this."""
        return self._session.cancel()

    def diff(self) -> str:
        """What the last turn changed, as a unified diff."""
        conversation = self._session.conversation
        return self._between_turns(lambda: self._host.changes.diff(conversation.turn_id))

    def undo(self) -> TurnChanges | None:
        """Take back the last turn, files and messages. None if it changed no file."""
        return self._between_turns(self._session.undo)[1]

    def redo(self) -> TurnChanges | None:
        """Bring back the turn that was taken back last."""
        return self._between_turns(self._session.redo)[1]

    def close(self) -> None:
        """Stop any turn and its commands. A `driver` that was given stays open."""
        run_blocking(self.aclose())

    async def aclose(self) -> None:
        """`close`, in an event loop."""
        if not self._is_open:
            return
        self._takes_work = False  # first, so that no caller who waits for a turn gets one
        self.cancel()
        async with self._alone(to_close=True):
            if self._is_open:
                self._is_open = False
                with self._host:
                    await self._session.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    @asynccontextmanager
    async def _alone(self, *, may_wait: bool = True, to_close: bool = False) -> AsyncIterator[None]:
        """Callers take turns. They may be on different event loops, so no asyncio lock serves."""
        while not self._lock.acquire(blocking=False):
            if self in _at_work.get() or not may_wait:
                raise HostError("this Coder is in a turn; let that end first, or call `cancel`")
            await asyncio.sleep(POLL_SECONDS)
        token = _at_work.set((*_at_work.get(), self))
        try:
            if not (self._takes_work or to_close):
                raise HostError("this Coder is closed; make another, with resume= to go on")
            yield
        except NoProvider as error:
            error.args = (_CHOOSE_A_MODEL,)
            raise
        finally:
            _at_work.reset(token)
            self._lock.release()

    def _between_turns(self, work: Callable[[], T]) -> T:
        """Waiting would make "the last turn" another than the caller meant."""

        async def alone() -> T:
            async with self._alone(may_wait=False):
                return work()

        return run_blocking(alone())


class _Listening(NullOutput):
    """An Output is attached before the setups run, so the listeners miss no notice."""

    def __init__(self, listeners: Iterable[Callable[[Event], object]]) -> None:
        self._listeners = listeners

    def attach(self, session: Session) -> None:
        for listener in self._listeners:
            session.on(Event, listener)


def _as_approver(function: Callable[[Question], object]) -> Approver:
    async def approve(question: Question) -> Approval:
        answer = await call_off_loop(function, question)
        if answer is True or answer == Allow():
            return "once"
        if answer is False or answer is None:
            return Deny()
        if isinstance(answer, Deny | Always) or answer in ("once", "always"):
            approval: Approval = answer
            return approval
        raise InvalidRequest(
            f'the approver returned {answer!r}; return True, False, "always" or Deny(reason)'
        )

    return approve
