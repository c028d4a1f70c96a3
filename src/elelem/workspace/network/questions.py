"""Connections that wait for a person. They are asked about while a command is being waited for."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

from elelem.workspace.network.ticket import Ticket

if TYPE_CHECKING:
    from elelem.workspace.network.hosts import Endpoint
    from elelem.workspace.network.rules import Ruling


class _OpenQuestion:
    def __init__(self, ticket: Ticket, endpoint: "Endpoint", ruling: "Ruling") -> None:
        self.ticket, self.endpoint, self.ruling = ticket, endpoint, ruling
        self.clients: list[Callable[[], bool]] = []  # each tells whether it has gone
        self.closed = threading.Event()
        self.was_given_up = False

    @property
    def is_abandoned(self) -> bool:
        return all(has_gone() for has_gone in self.clients)


class HostQuestions:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[tuple[Ticket, str], _OpenQuestion] = {}
        self._attending: list[asyncio.AbstractEventLoop] = []
        self._asking: asyncio.Task[None] | None = None
        self._seconds, self._since = 0.0, 0.0
        self._is_closed = False

    def wait_for_answer(
        self, ticket: Ticket, endpoint: "Endpoint", ruling: "Ruling", has_gone: Callable[[], bool]
    ) -> bool:
        """On a connection's thread. Parallel connections share one question.

        False if they had all gone before it was answered.
        """
        with self._lock:
            if self._is_closed or ruling.subject in ticket.answers:
                return True
            new = _OpenQuestion(ticket, endpoint, ruling)
            question = self._open.setdefault((ticket, ruling.subject), new)
            question.clients.append(has_gone)
            if self._attending:
                self._attending[-1].call_soon_threadsafe(self._begin_asking)
        question.closed.wait()
        return not question.was_given_up

    def seconds_asking(self) -> float:
        """A clock that runs only while a question is on the screen."""
        return self._seconds + (time.monotonic() - self._since if self._since else 0)

    def waiting(self, ticket: Ticket) -> list["Endpoint"]:
        with self._lock:
            return [each.endpoint for each in self._open.values() if each.ticket is ticket]

    @contextlib.asynccontextmanager
    async def attended(self, ticket: Ticket | None) -> AsyncIterator[None]:
        """Put questions meanwhile. One that is open at the end stays, unless it is `ticket`'s."""
        loop = asyncio.get_running_loop()
        with self._lock:
            self._attending.append(loop)
        self._begin_asking()
        try:
            with ticket.waited_for() if ticket else contextlib.nullcontext():
                yield
            # Another command's question is not snatched from a person who is reading it.
            while self._is_asking_here and not (ticket and self.waiting(ticket)):
                assert self._asking
                await asyncio.wait([self._asking], timeout=0.05)
        finally:
            with self._lock:
                self._attending.remove(loop)
                own = [each for each in self._open.values() if each.ticket is ticket]
            asking = self._asking if self._is_asking_here else None
            if asking and (own or not self._attending):
                asking.cancel()
                await asyncio.wait([asking])
            for question in own:
                if question.is_abandoned:
                    if question.ruling.outcome == "new":
                        question.ticket.wanted.append(question.ruling.subject)
                    self._give_up(question)
            self._begin_asking()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for question in list(self._open.values()):
            self._settle(question)

    @property
    def _is_asking_here(self) -> bool:
        asking = self._asking
        return bool(
            asking and not asking.done() and asking.get_loop() is asyncio.get_running_loop()
        )

    def _begin_asking(self) -> None:
        is_free = self._asking is None or self._asking.done()
        if self._open and is_free and asyncio.get_running_loop() in self._attending:
            self._asking = asyncio.create_task(self._ask_all())

    async def _ask_all(self) -> None:
        while question := next(iter(list(self._open.values())), None):
            ticket, ruling = question.ticket, question.ruling
            if question.is_abandoned and not ticket.is_waited_for:
                self._give_up(question)
                continue
            # An "always" for another command may have decided it since.
            if ticket.rules().judge(question.endpoint) == ruling and ticket.gatekeeper.can_ask:
                self._since = time.monotonic()
                try:
                    answer = await ticket.gatekeeper.ask(ticket.command, question.endpoint, ruling)
                except Exception as error:  # an approver's
                    answer = f"the question failed with {error!r}"
                finally:
                    self._seconds, self._since = self.seconds_asking(), 0.0
                ticket.answers[ruling.subject] = answer
            self._settle(question)

    def _give_up(self, question: _OpenQuestion) -> None:
        question.was_given_up = True
        question.ticket.note(
            f"The sandbox held the connection to {question.endpoint} for the user's answer, "
            "and the command gave up first."
        )
        self._settle(question)

    def _settle(self, question: _OpenQuestion) -> None:
        with self._lock:
            self._open.pop((question.ticket, question.ruling.subject), None)
        question.closed.set()
