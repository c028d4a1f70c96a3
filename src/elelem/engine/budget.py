"""Keep the history within its token budget."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from elelem.engine import history_rules
from elelem.engine.driver import TokenCounter, ToolSpec
from elelem.engine.hooks import call_hook
from elelem.engine.log import note
from elelem.engine.messages import Message
from elelem.engine.tokens import byte_length, count_tokens, message_tokens
from elelem.engine.transcript import RunTranscript


class Overflow:
    """A history that is over its token budget, as a `compact` or `after_compact` hook gets it.

    The hook edits `messages`, or returns new ones.
    """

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
        """The messages less the oldest that can go, so that the rest fit. It is the default."""
        units = list(history_rules.units(self.messages))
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


class Budget(Struct, frozen=True, kw_only=True):
    """How many tokens a prompt may have, if that is known, and what shortens a longer one."""

    limit: int | None
    window: int | None
    count: TokenCounter
    compact: Callable[[Overflow], object]
    after_compact: Callable[[Overflow], object] | None
    repairs: bool

    def is_exceeded(self, transcript: RunTranscript) -> bool:
        return self.limit is not None and self._is_over(transcript, self.limit)

    async def fit(self, transcript: RunTranscript, round: int, tools: tuple[ToolSpec, ...]) -> None:
        if self.limit is not None and self._is_over(transcript, self.limit):
            draft = transcript.copy()  # so that a failing hook changes nothing
            for name, hook in (("compact", self.compact), ("after_compact", self.after_compact)):
                if hook:
                    overflow = Overflow(draft, self.count, self.limit, round, tools)
                    returned = await call_hook(name, hook, overflow)
                    kept = overflow.messages if returned is None else returned
                    draft.rewrite(kept, repair=self.repairs)
            transcript.trim(draft.messages)
            if self.is_exceeded(transcript):
                tokens = transcript.tokens(self.count)
                note("over_budget", f"sending {tokens} tokens, over {self.limit}")
        if self.window and self._is_over(transcript, 0.9 * self.window):
            note("context_nearly_full", f"{transcript.tokens(self.count)} of {self.window} tokens")

    def _is_over(self, transcript: RunTranscript, limit: float) -> bool:
        if self.count is count_tokens and transcript.tokens(byte_length) <= limit:
            return False
        return transcript.tokens(self.count) > limit
