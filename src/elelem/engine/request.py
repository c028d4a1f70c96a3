"""A driver, options and handlers: everything about a run but its prompt."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, cast, overload

from elelem.base.threads import run_blocking
from elelem.engine.capabilities import check_content, check_params
from elelem.engine.driver import Driver
from elelem.engine.errors import InvalidRequest
from elelem.engine.events import Event
from elelem.engine.hooks import Handlers
from elelem.engine.loop import ActiveRun
from elelem.engine.messages import History, Message, Prompt
from elelem.engine.options import Options, RunSetup, merged
from elelem.engine.response import Response
from elelem.engine.state import RunState
from elelem.engine.state_json import decode
from elelem.engine.tools import Tool

if TYPE_CHECKING:
    from elelem.engine.event_stream import EventStream
    from elelem.engine.typed_answers import ExpectedAnswer

T = TypeVar("T")
E = TypeVar("E", bound=Event)


class _Given(TypedDict, total=False):
    history: History
    context: Any


class Request:
    """A driver, options and event handlers: everything about a run but its prompt.

    It is immutable, so one request can serve any number of runs at once.
    """

    __slots__ = ("_driver", "_handlers", "_options")

    def __init__(self, driver: Driver, **options: Unpack[Options]) -> None:
        if not isinstance(driver, Driver):
            raise InvalidRequest(f"a Request needs a Driver such as OpenAIChat(), not {driver!r}")
        self._driver, self._options, self._handlers = driver, merged({}, options), Handlers()

    @property
    def driver(self) -> Driver:
        """The driver that talks to the model."""
        return self._driver

    @property
    def options(self) -> Options:
        """A read-only view of the options that are set."""
        return cast(Options, MappingProxyType(self._options))

    def replace(self, **options: Unpack[Options]) -> Request:
        """A request with these options changed. None unsets one."""
        return self._with(merged(self._options, options), self._handlers)

    def with_tools(self, *tools: Tool | Callable[..., Any]) -> Request:
        """A request with these tools too. One with a name already in use takes its place."""
        return self.replace(tools=(*(self._options.get("tools") or ()), *tools))

    def on(self, kind: type[E], handler: Callable[[E], object]) -> Request:
        """A request that also calls this blocking or async handler for each such event."""
        if not (isinstance(kind, type) and issubclass(kind, Event) and callable(handler)):
            raise InvalidRequest("on() takes a class from elelem.events, and a function")
        return self._with(self._options, Handlers((*self._handlers.registered, (kind, handler))))

    def off(self, kind: type[Event] = Event) -> Request:
        """A request without the handlers of one kind of event, or of all."""
        kept = tuple(each for each in self._handlers.registered if not issubclass(each[0], kind))
        return self._with(self._options, Handlers(kept))

    def run(
        self, prompt: Prompt = None, *, history: History = None, context: Any = None
    ) -> Response[None]:
        """Run the model loop until it finishes, or stops for decisions on its calls."""
        return run_blocking(self.arun(prompt, history=history, context=context))

    async def arun(
        self, prompt: Prompt = None, *, history: History = None, context: Any = None
    ) -> Response[None]:
        """The async form of `run`."""
        return await self._start(prompt, history, context, None).advance()

    @overload
    def run_into(self, prompt: Prompt, into: type[T], **given: Unpack[_Given]) -> Response[T]: ...
    @overload
    def run_into(self, prompt: Prompt, into: object, **given: Unpack[_Given]) -> Response[Any]: ...
    def run_into(
        self, prompt: Prompt, into: Any, *, history: History = None, context: Any = None
    ) -> Response[Any]:
        """Like `run`, but the finished response's `value` is of this type."""
        return run_blocking(self.arun_into(prompt, into, history=history, context=context))

    @overload
    async def arun_into(
        self, prompt: Prompt, into: type[T], **given: Unpack[_Given]
    ) -> Response[T]: ...
    @overload
    async def arun_into(
        self, prompt: Prompt, into: object, **given: Unpack[_Given]
    ) -> Response[Any]: ...
    async def arun_into(
        self, prompt: Prompt, into: Any, *, history: History = None, context: Any = None
    ) -> Response[Any]:
        """The async form of `run_into`."""
        return await self._start(prompt, history, context, into).advance()

    @overload
    def stream(self, prompt: Prompt, into: type[T], **given: Unpack[_Given]) -> EventStream[T]: ...
    @overload
    def stream(
        self, prompt: Prompt = None, into: object = None, **given: Unpack[_Given]
    ) -> EventStream[Any]: ...
    def stream(
        self,
        prompt: Prompt = None,
        into: Any = None,
        *,
        history: History = None,
        context: Any = None,
    ) -> EventStream[Any]:
        """Run, and read the events with `async for`."""
        from elelem.engine.event_stream import EventStream

        return EventStream(self._start(prompt, history, context, into).advance)

    @overload
    def loads(self, text: str | bytes, into: type[T], *, context: Any = None) -> Response[T]: ...
    @overload
    def loads(
        self, text: str | bytes, into: object = None, *, context: Any = None
    ) -> Response[Any]: ...
    def loads(self, text: str | bytes, into: Any = None, *, context: Any = None) -> Response[Any]:
        """Make a response again from `dumps`. A typed run without `into` gives plain JSON."""
        saved = decode(text)
        expected = _expected(into or saved.answer_schema, self._options)
        run = ActiveRun(
            RunSetup(self._driver, self._options), self._handlers, saved, context, expected
        )
        run.restore()
        return run.response()

    def over_budget(self, prompt: Prompt = None, *, history: History = None) -> bool:
        """Whether this run would have to drop or compact history. False if there is no budget."""
        run = self._start(prompt, history, None, None)
        setup = run.setup
        run.transcript.preface(setup.system, setup.tools.specs)
        return setup.budget.is_exceeded(run.transcript)

    def _start(self, prompt: Prompt, history: History, context: Any, into: Any) -> ActiveRun:
        setup = RunSetup(self._driver, self._options)
        messages = [each for each in history or () if not getattr(each, "injection", None)]
        if prompt:
            messages.append(_as_message(prompt))
        expected = _expected(into, self._options)
        fresh = RunState(model=setup.model, answer_schema=expected.schema if expected else None)
        run = ActiveRun(setup, self._handlers, fresh, context, expected)
        run.transcript.rewrite(messages, repair=setup.repairs)
        if not fresh.messages:
            raise InvalidRequest("the prompt is empty, and there is no history to go on with")
        fresh.seeded = len(fresh.messages) - 1 if prompt else len(fresh.messages)
        check_content(setup.model, setup.profile, fresh.messages)
        if "tool_provider" not in self._options:
            check_params(setup.model, setup.profile, setup.params, setup.tools.specs)
        return run

    def _with(self, options: Options, handlers: Handlers) -> Request:
        request = Request(self._driver)
        request._options, request._handlers = options, handlers
        return request


def _as_message(prompt: Prompt) -> Message:
    if isinstance(prompt, Message):
        return prompt
    content: Sequence[Any] = prompt if isinstance(prompt, list | tuple) else [prompt]
    if any(isinstance(each, Message) for each in content):
        raise InvalidRequest("the prompt is one message; pass a conversation as history=")
    return Message.user(*content)


def _expected(into: Any, options: Options) -> ExpectedAnswer | None:
    if into is None:
        return None
    from elelem.engine.typed_answers import ExpectedAnswer

    return ExpectedAnswer(into, strict=options.get("strict_validation", False))
