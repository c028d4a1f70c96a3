"""What stops a turn that would otherwise go on: rounds, cost, and going in circles."""

from __future__ import annotations

from elelem.engine.messages import Message, ToolCall
from elelem.host.errors import LimitReached
from elelem.host.model import ChosenModel
from elelem.host.settings import Settings

_TOLD_AFTER, _STOPPED_AFTER = 3, 5


class Limits:
    def __init__(self, settings: Settings, model: ChosenModel) -> None:
        self._settings, self._model = settings, model
        self.rounds = 0
        self._earlier_charges = len(model.spending.charges)
        self._calls: list[tuple[str, object, bool]] = []  # this round's, and whether each failed
        self._earlier: list[tuple[str, object, bool]] = []
        self._repeats = 0

    @property
    def cost(self) -> float | None:
        """Of the turn so far. The price list is loaded only for a caller that reads this."""
        spending = self._model.spending
        is_read = self._settings.json or spending.prices_each_turn
        return spending.cost_since(self._earlier_charges, may_load=is_read)

    def note_result(self, call: ToolCall, result: Message) -> None:
        # Not the result's text: a test run's has its duration in it.
        self._calls.append((call.name, call.arguments, result.is_error))

    def check(self) -> str | None:
        """Before a round: raise to stop, or return something that the model should be told."""
        settings = self._settings
        if self.rounds >= settings.max_rounds:
            raise LimitReached(f"reached the limit of {settings.max_rounds} rounds (--max-rounds)")
        self._model.check_cost()
        return self._on_circling()

    def _on_circling(self) -> str | None:
        calls, self._calls = self._calls, []
        if not calls:
            return None
        nothing_new = all(call in self._earlier for call in calls)
        self._repeats, self._earlier = self._repeats + 1 if nothing_new else 1, calls
        failing = next((name for name, _, failed in calls if failed), None)
        what = f"the same {failing} call has failed {self._repeats} times in a row"
        if failing and self._repeats >= _STOPPED_AFTER:
            raise LimitReached(what)
        if failing and self._repeats == _TOLD_AFTER:
            return f"[Note: {what}. Do not repeat it: try another way, or explain.]"
        return None
