"""Who hears a Session's events."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import isasyncgenfunction, iscoroutine, iscoroutinefunction, isgeneratorfunction
from typing import Any

from elelem.engine.events import Event
from elelem.engine.hooks import Handlers
from elelem.host.errors import HostError

Listener = tuple[type[Event], Callable[[Any], object]]


class Listeners:
    """Those that a setup added go when the setups run again. All others stay."""

    def __init__(self) -> None:
        self._of_setups: list[Listener] = []
        self._lasting: list[Listener] = []
        self.in_setups = False
        self._index()

    def add(self, kind: type[Event], handler: Callable[[Any], object]) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Event) and callable(handler)):
            raise HostError(
                "session.on takes a class of event, such as TurnFinished, and a function"
            )
        for function in (handler, type(handler).__call__):
            if iscoroutinefunction(function) or isasyncgenfunction(function):
                raise _must_block(handler)
            if isgeneratorfunction(function):
                raise HostError("session.on got a handler that uses yield, so it would never run")
        (self._of_setups if self.in_setups else self._lasting).append((kind, handler))
        self._index()

    def tell(self, event: Event) -> None:
        for handler in self._by_kind[type(event)]:
            returned = handler(event)
            if returned is not None and iscoroutine(returned):  # a lambda may hide an async call
                returned.close()
                raise _must_block(handler)

    @contextmanager
    def running_setups(self, *, anew: bool) -> Iterator[None]:
        """If the setups fail, their earlier listeners come back."""
        earlier, self._of_setups = self._of_setups, [] if anew else list(self._of_setups)
        self.in_setups = True
        self._index()
        try:
            yield
        except BaseException:
            self._of_setups = earlier
            self._index()
            raise
        finally:
            self.in_setups = False

    def _index(self) -> None:
        self._by_kind = Handlers((*self._of_setups, *self._lasting))


def _must_block(handler: object) -> HostError:
    return HostError(
        f"session.on got the async handler {getattr(handler, '__name__', handler)}, which would "
        "never be awaited; use a plain def, and start a task from it if need be"
    )
