"""Whether a reply with no calls is a whole answer, and what to tell the model if it is not."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from elelem.engine.events import Event
from elelem.engine.messages import Message
from elelem.engine.response import Response
from elelem.host.errors import LimitReached
from elelem.host.events import Notice
from elelem.host.recovery.pieces import NOTE
from elelem.host.recovery.refusals import FILTERED

if TYPE_CHECKING:
    from elelem.host.recovery.written_calls import Parameters

UNFINISHED = "I could not finish"
REASONING_TAGS = ("think", "thinking", "thought")
_MOST_TRIES = 3  # further ones, with no call in between
_CUT: dict[str | None, str] = {
    "length": "hit its length limit",
    "context_exceeded": "ran into the end of the context window",
    "paused": "was paused by the provider",
    None: "did not come to a proper end",
}
_GO_ON = "your reply was cut off. Go on from exactly where it stopped, and repeat nothing."
_BE_BRIEF = "your reply was cut off before it was of use. Reply again, more briefly."
_SAY_SOMETHING = "your reply was empty. Go on with the task, or give your final answer."
_CALL_PROPERLY = (
    "your reply holds a tool call written as text, so nothing was run. Make a real tool call, "
    "or if you only meant to show one, say so."
)
_SHORTEST_OVERLAP, _LONGEST_OVERLAP = 12, 2000  # characters
_SAME_OPENING = 60


class Ending:
    """`text` is the latest answer, joined from its parts if it was cut and went on."""

    def __init__(self, emit: Callable[[Event], None], *, is_typed: bool) -> None:
        self.text, self._is_typed = "", is_typed
        self._emit, self._start, self._tries = emit, "", 0

    @property
    def admits_failure(self) -> bool:
        return self.text.startswith(f"{UNFINISHED}: ")

    def start_over(self) -> None:
        self._start, self._tries = "", 0

    def objection(self, response: Response[Any], tools: Parameters) -> Message | None:
        """What the model is to be told. Raises `LimitReached` when asking again is of no use."""
        text = without_reasoning(response.text)
        reason, is_typed = response.finish_reason, self._is_typed
        if reason == FILTERED:  # the driver has asked again already
            raise LimitReached("the provider refused to give a reply (its content filter)")
        start, self._start = self._start, ""
        self.text, is_empty = _joined(start, text), _is_empty(text)
        if reason in _CUT and not (is_typed and reason in (None, "paused")):  # its value is whole
            problem = f"the model's reply {_CUT[reason]}"
            self._start = start if is_empty or is_typed else self.text
            advice = _GO_ON if self._start else _BE_BRIEF
        elif is_empty:
            problem, advice = "the model gave an empty reply", _GO_ON if start else _SAY_SOMETHING
            self._start = start
        elif tools and not is_typed and _is_a_call(self.text, tools):
            problem, advice = "the model wrote a tool call as text", _CALL_PROPERLY
        else:
            self.start_over()
            return None
        self._tries += 1
        if self._tries > _MOST_TRIES:
            raise LimitReached(f"{problem}, and gave no whole answer in {self._tries} tries")
        self._emit(Notice(f"{problem.capitalize()}, so it is asked to go on.", "warning"))
        return Message.user(f"{NOTE}{advice}]")


def without_reasoning(text: str) -> str:
    """Some servers leave it at the start of the text. The history keeps it."""
    tags = "|".join(REASONING_TAGS)
    thoughts = re.match(rf"(?is)(?:\s*<({tags})>.*?(?:</\1>|\Z))+(?:\s*\n| *)", text)
    return text[thoughts.end() :] if thoughts else text


def _is_empty(text: str) -> bool:
    return not any(each.isprintable() and not each.isspace() for each in text)


def _is_a_call(text: str, tools: Parameters) -> bool:
    if not any(mark in text for mark in ("<", "[", "{", "tool_c")):
        return False
    from elelem.host.recovery.written_calls import is_a_call

    return is_a_call(text, tools)


def _joined(start: str, rest: str) -> str:
    """A model that is told to go on may begin anew, or repeat its last words."""
    if rest.lstrip().startswith(start.strip()[:_SAME_OPENING]):
        return rest
    for length in range(min(len(start), len(rest), _LONGEST_OVERLAP), _SHORTEST_OVERLAP - 1, -1):
        if start.endswith(rest[:length]):
            return start + rest[length:]
    return start + rest
