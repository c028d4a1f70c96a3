"""Keep the history within its token budget."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from elelem.engine import history
from elelem.engine.driver import TokenCounter, ToolSpec
from elelem.engine.hooks import call_hook
from elelem.engine.log import note
from elelem.engine.messages import Message
from elelem.engine.tokens import byte_length, count_tokens, message_tokens
from elelem.engine.transcript import RunTranscript

if TYPE_CHECKING:
    from elelem.engine.options import RunSetup


class Overflow:
    """What a `compact` or `after_compact` hook gets. It edits `messages`, or returns new ones."""

    def __init__(
        self,
        transcript: RunTranscript,
        count: TokenCounter,
        budget: int,
        round: int,
        tools: tuple[ToolSpec, ...],
    ) -> None:
        self.messages = list(transcript.messages)
        self.tokens = transcript.tokens(count)
        self.budget, self.round, self.tools = budget, round, tools
        self._count, self._preface_tokens = count, transcript.preface_tokens(count)

    def recount(self, messages: Sequence[Message] | None = None) -> int:
        """The size of the prompt with these messages, by default the edited `self.messages`."""
        messages = self.messages if messages is None else messages
        return self._preface_tokens + sum(message_tokens(m, self._count) for m in messages)

    def drop_oldest(self) -> list[Message]:
        """The default: drop whole units that are not pinned, oldest first, until the rest fits."""
        units = list(history.units(self.messages))
        pinned, excess = _pinned(units), self.recount() - self.budget
        kept: list[Message] = []
        for index, unit in enumerate(units):
            if excess > 0 and index not in pinned:
                excess -= sum(message_tokens(message, self._count) for message in unit)
            else:
                kept += unit
        if len(kept) < len(self.messages):
            note("history_dropped", f"dropped {len(self.messages) - len(kept)} messages")
        return kept


def _pinned(units: list[list[Message]]) -> set[int]:
    """A leading system message, the newest prompt, and what the model has yet to answer."""
    pinned = {0} if units and units[0][0].role == "system" else set()
    answered = exchange_kept = False
    for index in reversed(range(len(units))):
        head = units[index][0]
        if head.injection:
            if not answered:
                pinned.add(index)
        elif head.role == "user":
            return pinned | {index}
        elif head.role == "assistant":
            answered = True
            if head.tool_calls and not exchange_kept:
                exchange_kept = True
                pinned.add(index)
    return pinned


def exceeds(transcript: RunTranscript, count: TokenCounter, limit: float) -> bool:
    if count is count_tokens and transcript.tokens(byte_length) <= limit:
        return False
    return transcript.tokens(count) > limit


async def fit(
    transcript: RunTranscript, setup: RunSetup, round: int, tools: tuple[ToolSpec, ...]
) -> None:
    budget, count, options = setup.budget, setup.counter, setup.options
    if budget is not None and exceeds(transcript, count, budget):
        draft = transcript.copy()  # so that a failing hook changes nothing
        compact = options.get("compact") or Overflow.drop_oldest
        for name, hook in (("compact", compact), ("after_compact", options.get("after_compact"))):
            if hook:
                overflow = Overflow(draft, count, budget, round, tools)
                returned = await call_hook(name, hook, overflow)
                draft.rewrite(
                    overflow.messages if returned is None else returned, repair=setup.repairs
                )
        transcript.rewrite(draft.messages)
        if exceeds(transcript, count, budget):
            note("over_budget", f"sending {transcript.tokens(count)} tokens, over {budget}")
    window = setup.profile.context_window
    if window and exceeds(transcript, count, 0.9 * window):
        note("context_nearly_full", f"{transcript.tokens(count)} of {window} tokens")
