"""The offer to accept a finished plan.

It is no question: the line goes on taking messages. Its keys are not text, so no message accepts.
"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from prompt_toolkit.application import get_app

from elelem.chat.questions import QUIET_SECONDS
from elelem.chat.screen import Screen

if TYPE_CHECKING:
    from elelem.host.events import TurnResult
    from elelem.host.session import Session

ACCEPTING_KEYS = {"c-y": "/plan accept", "c-t": "/plan accept ask"}


class PlanOffer:
    def __init__(self, screen: Screen, session: Session) -> None:
        self._screen, self._session = screen, session
        self._planned: object = None
        self._since, self._cut_text = 0.0, ""

    def turn_finished(self, result: TurnResult) -> None:
        has_answered = result.status in ("done", "check_failed") and result.text.strip()
        is_plan = self._session.mode == "plan" and has_answered  # a plan leaves the check failing
        self._planned = self._turn() if is_plan and self._session.commands.get("plan") else None

    def renew(self) -> None:
        """The line is free again."""
        self._since, self._cut_text = time.monotonic(), get_app().clipboard.get_data().text

    def withdraw(self) -> None:
        self._planned = None

    @property
    def stands(self) -> bool:
        return (
            self._planned is not None
            and self._session.mode == "plan"
            and self._planned == self._turn()
            and time.monotonic() - self._since >= QUIET_SECONDS
        )

    @property
    def has_keys(self) -> bool:
        """After Ctrl-U or the like, Ctrl-Y is meant to bring the text back."""
        return self.stands and self._cut_text == get_app().clipboard.get_data().text

    def rows(self) -> list[str]:
        if not self.stands:
            return []
        unasked = "everything" if self._session.settings.yes else "edits"
        accept, ask = ("Ctrl-Y", "Ctrl-T") if self.has_keys else ACCEPTING_KEYS.values()
        choices = {
            accept: f"accept, with {unasked} unasked",
            ask: "accept, and still be asked",
            "Esc": "keep planning, or just type what to change",
        }
        screen, column = self._screen, len(ask)
        rows = [screen.fit(f"  {key:<{column}}  {what}") for key, what in choices.items()]
        title = screen.paint("Go ahead with this plan?", "yellow", "bold")
        return [title, *(screen.paint(row, "yellow") for row in rows)]

    def _turn(self) -> object:
        conversation = self._session.conversation
        return conversation.id, conversation.turn_id
