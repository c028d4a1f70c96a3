"""Calls a person back to the terminal when a long turn ends or waits for them."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from typing import TYPE_CHECKING, TextIO

from elelem.host.events import ApprovalAsked, ApprovalDecided, ChildEvent, TurnFinished, TurnStarted

if TYPE_CHECKING:
    from elelem.engine.events import Event
    from elelem.host.session import Session

# Fixed words, so that nothing from a model or a project is ever inside an escape sequence.
_ENDED, _WAITS = "elelem has finished", "elelem waits for your answer"


def ring_for(session: Session) -> None:
    """Does nothing unless stderr or stdout is a terminal."""
    streams = [sys.__stderr__] if session.settings.json else [sys.__stdout__, sys.__stderr__]
    if terminal := next((stream for stream in streams if stream and stream.isatty()), None):
        bell = Bell(session, terminal)
        for kind in (TurnStarted, TurnFinished, ApprovalAsked, ApprovalDecided, ChildEvent):
            session.on(kind, bell.hear)


class Bell:
    """A turn is long by the time since the person last started it or answered it."""

    def __init__(self, session: Session, terminal: TextIO) -> None:
        self._session, self._terminal = session, terminal
        self._turns = 0  # with those of sub-agents, which a command may run outside any other
        self._since = time.monotonic()
        self._timer: threading.Timer | None = None

    def hear(self, event: Event) -> None:
        match event:
            case ChildEvent(_, inner):
                self.hear(inner)
            case TurnStarted():
                self._since = self._since if self._turns else time.monotonic()
                self._turns += 1
            case TurnFinished(result):
                self._turns = max(self._turns - 1, 0)
                if not self._turns:
                    self._cancel_timer()
                    if result.status != "interrupted" and self._seconds_left() <= 0:
                        self._ring(_WAITS if result.status == "waiting" else _ENDED)
            case ApprovalAsked() if self._turns and self._session.approver and not self._timer:
                # A question that comes early rings too, once the turn has become long.
                self._timer = threading.Timer(self._seconds_left(), self._ring, [_WAITS])
                self._timer.daemon = True
                self._timer.start()
            case ApprovalDecided() if self._timer or event.answer:
                self._cancel_timer()
                self._since = time.monotonic()

    def _seconds_left(self) -> float:
        left = self._since + self._session.settings.notify_after - time.monotonic()
        return min(left, threading.TIMEOUT_MAX)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _ring(self, words: str) -> None:
        how, notification = self._session.settings.notify, ""
        if how == "off":
            return
        if how == "desktop" and os.environ.get("TERM") != "dumb":
            notification = f"\x1b]9;{words}\a"
            if os.environ.get("TMUX"):
                notification = f"\x1bPtmux;\x1b{notification}\x1b\\"
        with contextlib.suppress(OSError):  # the terminal has gone
            self._terminal.buffer.write(f"{notification}\a".encode())
            self._terminal.buffer.flush()
