"""What stops a turn that would otherwise go on: rounds, cost, and going in circles."""

from __future__ import annotations

from typing import Any

from elelem.engine.messages import Message, ToolCall
from elelem.host.errors import LimitReached
from elelem.host.model import ChosenModel
from elelem.host.settings import Settings
from elelem.host.turn.circling import Circling


class Limits:
    def __init__(self, settings: Settings, model: ChosenModel) -> None:
        self._settings, self._model = settings, model
        self.rounds = 0
        self._earlier_charges = len(model.spending.charges)
        self._circling = Circling()

    @property
    def cost(self) -> float | None:
        """Of the turn so far. The price list is loaded only for a caller that reads this."""
        spending = self._model.spending
        is_read = self._settings.json or spending.prices_each_turn
        return spending.cost_since(self._earlier_charges, may_load=is_read)

    def hand_over(self, pending: dict[str, Any]) -> None:
        """A turn that waits may go on in another process, where the limit on cost still holds."""
        if self._settings.max_cost:
            spending = self._model.spending.overall
            pending["spent"] = spending.id, spending.settle()[0] + spending.elsewhere

    def take_over(self, pending: dict[str, Any]) -> None:
        spending = self._model.spending.overall
        spender, dollars = pending.get("spent", (spending.id, 0.0))
        if spender != spending.id:
            spending.elsewhere = max(spending.elsewhere, dollars)

    def note_result(self, call: ToolCall, result: Message) -> None:
        self._circling.note_result(call, result)

    def check(self) -> str | None:
        """Before a round: raise to stop, or return something that the model should be told."""
        settings = self._settings
        if self.rounds >= settings.max_rounds:
            raise LimitReached(f"reached the limit of {settings.max_rounds} rounds (--max-rounds)")
        self._model.check_cost()
        return self._on_circling()

    def _on_circling(self) -> str | None:
        if (what := self._circling.after_round()) is None:
            return None
        if self._circling.is_hopeless:
            raise LimitReached(what)
        return (
            f"[Note: {what}. Do not repeat it: try another way, or explain. "
            "If you are waiting for something, run `sleep` between looks.]"
        )
