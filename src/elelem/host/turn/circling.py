"""Notice when a turn's calls go round and round, and bring nothing new."""

from __future__ import annotations

import re
from collections import Counter, deque

from elelem.engine.messages import Message, ToolCall

_TOLD_AFTER, _STOPPED_AFTER = 3, 5  # times that a call is made
_FEWEST_ROUNDS = 10  # before calls that work are stopped
_LONGEST_CIRCLE = 8  # in rounds
_WAITS = r"\bsleep +[\d.$]|^\s*jobs\b"
_DURATION = r"\b\d+(?:\.\d+)? ?m?s\b"


class Circling:
    """A call is new if no recent round had it with that result. A new one starts the count anew.

    So a test that runs again after each edit never counts twice, however it ends.
    """

    def __init__(self) -> None:
        self._round: dict[int, tuple[str, bool]] = {}  # each call's name, and whether it failed
        self._recent = deque[set[int]](maxlen=_LONGEST_CIRCLE)
        self._times = Counter[int]()  # since the last new call, as are the next two
        self._rounds = 0
        self._was_told = self._has_waited = False
        self.is_hopeless = False

    def note_result(self, call: ToolCall, result: Message) -> None:
        # Not a failure's text, nor a command's durations: a test run's differ each time.
        text = "" if result.is_error else result.text
        if call.name == "shell":
            waits = re.search(_WAITS, str(call.arguments.get("command", "")))
            self._has_waited |= bool(waits) or "[Still running.]" in text
            text = re.sub(_DURATION, "", text)
        arguments = repr(sorted(call.arguments.items()))
        key = hash((call.name, arguments, result.is_error, text, result.parts))
        self._round[key] = call.name, result.is_error

    def after_round(self) -> str | None:
        """What is being repeated, when it is time to say so, and again once it `is_hopeless`."""
        calls, self._round = self._round, {}
        if not calls:
            return None
        if self._has_waited or set(calls).difference(*self._recent):
            self._times.clear()
            self._rounds, self._was_told, self._has_waited = 0, False, False
        self._recent.append(set(calls))
        self._times.update(calls.keys())
        self._rounds += 1
        times = min(self._times[key] for key in calls)
        failing = next((name for name, failed in calls.values() if failed), None)
        has_had_its_time = bool(failing) or self._rounds >= _FEWEST_ROUNDS
        self.is_hopeless = times >= _STOPPED_AFTER and has_had_its_time and self._was_told
        if not self.is_hopeless and (self._was_told or times < _TOLD_AFTER):
            return None
        self._was_told = True
        if failing:
            return f"the same {failing} call has failed {times} times in a row"
        name, _ = next(iter(calls.values()))
        return f"the same {name} call has been repeated {times} times with the same result"
