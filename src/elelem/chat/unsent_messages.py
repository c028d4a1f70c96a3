"""What the user has sent that the agent has not taken yet."""

from __future__ import annotations

import contextlib
from collections import deque
from typing import TYPE_CHECKING

from elelem.base.text import counted
from elelem.chat.screen import Screen
from elelem.host.attachments import with_attachments
from elelem.host.chat_loop import command_in
from elelem.host.text import one_line, visible

if TYPE_CHECKING:
    from elelem.engine.messages import Message
    from elelem.host.session import Session

_ECHOED_LINES = 12


class UnsentMessages:
    """A line is printed to the scrollback when it is taken, so that the order there is true."""

    def __init__(self, screen: Screen, session: Session) -> None:
        self._screen, self._session = screen, session
        self.lines: deque[str] = deque()  # each waits for a turn of its own
        self._steering: list[Message] = []  # these wait for the running turn's next round

    def send(self, text: str, *, in_turn: bool) -> None:
        # A command waits for the turn's end, and so must whatever was typed after it.
        if not in_turn or self.lines or command_in(self._session, text):
            self.lines.append(text)
            return
        message = with_attachments(self._session, text)
        with self._screen.lock:
            self._session.steer(message)
            self._steering.append(message)

    def joined(self, message: Message) -> None:
        with self._screen.lock:
            if any(message is each for each in self._steering):
                self._steering = [each for each in self._steering if each is not message]
                self.echo(message.text)

    def turn_ended(self) -> None:
        """Messages that no round took go first in line."""
        while self._steering:
            message = self._steering.pop()
            self.lines.appendleft(message.text)
            with contextlib.suppress(ValueError):
                self._session.steering.remove(message)

    def rows(self) -> list[str]:
        screen, texts = self._screen, (*(each.text for each in self._steering), *self.lines)
        return [screen.paint(screen.fit(f"  queued: {one_line(text)}"), "dim") for text in texts]

    def echo(self, text: str) -> None:
        screen, lines = self._screen, visible(text).strip("\n").split("\n")
        shown = "\n".join(
            f"{line[:2000]}…" if line[2000:] else line for line in lines[:_ECHOED_LINES]
        )
        rows = screen.wrapped(shown, "bold", first=screen.paint("> ", "cyan", "bold"), rest="  ")
        if more := len(lines[_ECHOED_LINES:]):
            rows.append(screen.paint(f"  … {counted(more, 'more line')}", "dim"))
        with screen.lock:
            screen.gap()
            screen.rows(rows)
            screen.gap()
