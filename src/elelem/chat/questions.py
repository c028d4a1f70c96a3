"""Approvals and other questions, which borrow the input line one at a time.

A key meant for a message must never answer one. So a question gets the keys only when the line is
empty and the keyboard has been still, and its answer takes Enter. Nor may an answer go
astray as a message, so a question is not shown while the line is empty and still takes messages.
"""

from __future__ import annotations

import contextlib
import time
from collections import deque
from concurrent.futures import Future, InvalidStateError
from typing import TYPE_CHECKING

from msgspec import Struct
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from elelem.base.text import counted
from elelem.chat import tool_calls
from elelem.chat.picker import Picker
from elelem.chat.screen import Screen
from elelem.host.io import LASTING
from elelem.host.text import one_line, visible

if TYPE_CHECKING:
    from elelem.host.access import Question

QUIET_SECONDS = 0.4
Reply = Future[str | None]


class Asked(Struct):
    shown: list[str]  # printed once, in the scrollback
    title: str
    choices: str
    call_id: str | None
    reply: Reply
    since: float | None = None
    picker: Picker | None = None
    rules: tuple[str, ...] = ()  # what `always` would add


def for_approval(screen: Screen, question: Question) -> Asked:
    shown = tool_calls.preview(screen, question)
    height = sum(len(row) // screen.width + 1 for row in shown)
    long = f" (all {counted(height, 'line')} above)" if height > screen.height - 5 else ""
    always = ""
    if question.always:
        tab = "; Tab edits that" if question.rules else ""
        always = f", a (always for {one_line(question.always, 200)} {LASTING}{tab})"
    asker = f" for [{question.asker}]" if question.asker else ""
    title = f"Allow {one_line(question.call.name, 60)}{asker}{long}?"
    once = "" if question.kind == "tests" else " (once)"
    choices = f"Type y{once}{always}, n or why not, then Enter"
    return Asked(shown, title, choices, question.call.id, Future(), rules=question.rules)


def for_text(screen: Screen, prompt: str) -> Asked:
    shown = screen.wrapped(visible(prompt).rstrip(), "yellow")
    return Asked(shown, "Type your answer, then Enter", "", None, Future())


def for_choice(title: str, picker: Picker) -> Asked:
    choices = "Up and Down move · typing filters · Enter picks · Esc cancels"
    return Asked([], visible(title), choices, None, Future(), picker=picker)


class QuestionQueue:
    """Any thread may append to `waiting`. The rest is for the input line's thread."""

    def __init__(self, screen: Screen, buffer: Buffer) -> None:
        self._screen, self._buffer = screen, buffer
        self.waiting: deque[Asked] = deque()
        self.draft: Document | None = None  # set aside for as long as a question has the keys

    @property
    def current(self) -> Asked | None:
        """The question that has the keys."""
        return None if self.draft is None else self.waiting[0]

    @property
    def picker(self) -> Picker | None:
        """The list that has the keys."""
        return self.current.picker if self.current else None

    @property
    def offers_rules(self) -> bool:
        return bool(self.current and self.current.rules) and self._buffer.text.strip() in ("", "a")

    def edit_rules(self) -> None:
        """Put the answer that `a` stands for on the line, with the cursor inside its last rule."""
        text = f"a {', '.join(self.waiting[0].rules)}"
        self._buffer.reset(Document(text, len(text) - 1))

    def attend(self, last_key: float | None) -> None:
        """Drop those that are settled, and bring up the next. `last_key` is None if it is busy."""
        while self.waiting and self.waiting[0].reply.done():
            settled = self.waiting.popleft()
            if self.draft is not None:
                draft, self.draft = self.draft, None
                # Half an answer, if the turn was stopped. A list's filter is no message.
                unsent = "" if settled.picker else self._buffer.text
                self._buffer.reset(Document(f"{draft.text}\n{unsent}".strip()) if unsent else draft)
        if not self.waiting:
            return
        asked, now = self.waiting[0], time.monotonic()
        asked.since = asked.since or now
        is_quiet = last_key is not None and now - max(asked.since, last_key) >= QUIET_SECONDS
        if self._buffer.text:
            self._show(asked)
        elif is_quiet or asked.picker:  # a list is no surprise: the user has just asked for it
            self.take_keys()

    def take_keys(self) -> None:
        if self.waiting and self.waiting[0].since is not None and self.draft is None:
            self._show(self.waiting[0])
            self.draft = self._buffer.document
            self._buffer.reset()

    def _show(self, asked: Asked) -> None:
        if asked.shown:
            self._screen.keep_live()  # what a command has printed comes before a question about it
            self._screen.previewed.update([asked.call_id] if asked.call_id else [])
            self._screen.rows(asked.shown)
            asked.shown = []

    def rows(self) -> list[str]:
        wrapped = self._screen.wrapped
        if asked := self.current:
            choices = wrapped(asked.choices, "yellow") if asked.choices else []
            options = asked.picker.rows(self._screen, self._buffer.text) if asked.picker else []
            return ["", *wrapped(asked.title, "yellow", "bold"), *options, *choices]
        if self._buffer.text:
            waits = "A question waits. Finish your message, or press Ctrl-O to answer first."
            return ["", *wrapped(waits, "yellow")]
        return ["", "", ""]


def settle(reply: Reply | None, value: str | None) -> bool:
    """Whether anybody was still waiting for it."""
    with contextlib.suppress(InvalidStateError):
        if reply:
            reply.set_result(value)
            return True
    return False
