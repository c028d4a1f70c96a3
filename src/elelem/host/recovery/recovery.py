"""A turn's ways on from a failed round: a smaller request, a summary, or a word to the model."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from elelem.engine.driver import Delta, Driver, ModelRequest
from elelem.engine.errors import ContextExceeded, ElelemError, ProviderError
from elelem.engine.events import RoundFinished
from elelem.engine.messages import Message
from elelem.host.errors import LimitReached
from elelem.host.events import Notice
from elelem.host.recovery import refusals
from elelem.host.recovery.driver import RecoveringDriver
from elelem.host.recovery.left_out import LeftOut
from elelem.host.recovery.pieces import NOTE
from elelem.host.text import one_line
from elelem.host.turn.compaction import size
from elelem.host.turn.parts import TurnParts

_MOST_SUMMARIES = _MOST_BAD_CALLS = 3  # in a row
_LARGE_WITHOUT_A_WINDOW = 50_000  # tokens
_WORTH_A_SUMMARY = 500  # tokens


class Recovery:
    """A summary that answers a refusal is on trial: it is saved only once the server takes it."""

    def __init__(self, parts: TurnParts, add: Callable[[Message], None]) -> None:
        self._model, self._window, self._saver = parts.model, parts.window, parts.saver
        self._add, self._emit, self._hooks = add, parts.emit, parts.hooks
        self._left_out = LeftOut(parts.conversation, parts.model, parts.emit)
        self._may_compact_ahead = True
        self._start_over()

    def _start_over(self) -> None:
        self._first: ProviderError | None = None  # the refusal that led to a summary
        self._whole: list[Message] = []
        self._on_trial: list[Message] | None = None
        self._summaries = self._bad_calls = 0
        self._wants_a_summary = self._has_tried_all = False
        self._no_summary: ElelemError | None = None  # why there is none

    @property
    def is_trying_a_summary(self) -> bool:
        return self._on_trial is not None

    def around(self, driver: Driver) -> Driver:
        self._driver = RecoveringDriver(driver, self._left_out, self._mend, self._accepted)
        return self._driver

    def measure(self, messages: Sequence[Message]) -> None:
        self._window.measure(self._left_out.applied(messages))

    def note_round(self, round: RoundFinished) -> None:
        self._window.correct(round)
        if round.finish_reason == "context_exceeded":
            self._window.learn(ContextExceeded(""))

    async def compacted_if_full(self, messages: Sequence[Message]) -> list[Message] | None:
        if not (self._may_compact_ahead and self._window.nearly_full) or self._first:
            return None
        try:
            shorter = await self._left_out.compacted(self._window, messages)
        except LimitReached:
            raise
        except ElelemError as error:
            self._may_compact_ahead = False
            self._emit(Notice(f"Could not compact the conversation: {error}", "warning"))
            return None
        await self._save_summary(shorter)
        self._may_compact_ahead = not self._window.nearly_full
        return shorter

    async def history_after(self, error: ProviderError, history: list[Message]) -> list[Message]:
        """What to ask with next. With no way left, this raises the server's first refusal."""
        if error.code in refusals.BAD_CALL_CODES:
            return await self._told_of_a_bad_call(error, history)
        if self._wants_a_summary and self._summaries < _MOST_SUMMARIES:
            self._wants_a_summary = False
            if not self._first:
                self._first, self._whole = error, history
            if shorter := await self._summarised(error, history):
                return shorter
        if not self._first:
            self._shorten_later(error, history)
            raise error
        if self._on_trial:
            self._emit(Notice("The summary did not help, so the conversation stays as it was."))
        if not isinstance(self._first, ContextExceeded):
            self._window.unlearn()
        self._on_trial = None
        self.measure(self._whole)
        if not refusals.may_be_the_history(error):
            raise error
        if self._has_tried_all:
            self._shorten_later(self._first, self._whole)
            raise self._given_up(self._first)
        self._has_tried_all, self._summaries = True, _MOST_SUMMARIES
        self._driver.known_refusal = self._first
        return self._whole  # for the smaller requests that the summary came before

    async def _summarised(
        self, error: ProviderError, history: list[Message]
    ) -> list[Message] | None:
        self._summaries += 1
        self._window.learn(error if isinstance(error, ContextExceeded) else ContextExceeded(""))
        try:
            self._on_trial = await self._left_out.compacted(self._window, history)
        except LimitReached:
            raise
        except ElelemError as failure:
            self._no_summary = failure
            return None
        return self._on_trial

    async def _mend(
        self, driver: Driver, request: ModelRequest, refusal: ElelemError
    ) -> list[Delta] | None:
        from elelem.host.recovery.ladder import Ladder

        if self._on_trial and (refusals.hints_at_size(refusal) or str(refusal) == str(self._first)):
            self._wants_a_summary = refusals.hints_at_size(refusal)
            return None
        left_out, window = self._left_out, self._window
        ladder = Ladder(
            driver, request, refusal, left_out, before_each=self._model.check_cost, emit=self._emit
        )
        may_summarise = not self._first and self._has_much_to_summarise(refusal, request.messages)
        is_large = window.used > (window.size or 2 * _LARGE_WITHOUT_A_WINDOW) / 2
        reply = await ladder.climb(
            is_large=is_large, may_summarise=may_summarise, no_summary=self._no_summary
        )
        if reply:
            self.measure(request.messages)
            self._saver.save_state()
            return reply
        self._has_tried_all |= not ladder.wants_a_summary
        is_plain = refusals.status_of(refusal) in (400, 413, 422)
        self._wants_a_summary = may_summarise and (ladder.wants_a_summary or is_plain)
        return None

    def _has_much_to_summarise(self, refusal: ElelemError, messages: Sequence[Message]) -> bool:
        if isinstance(refusal, ContextExceeded):
            return True
        others = [each for each in messages if not self._left_out.pieces.is_own(each)]
        return isinstance(refusal, ProviderError) and size(others) >= _WORTH_A_SUMMARY

    def _shorten_later(self, error: ProviderError, messages: Sequence[Message]) -> None:
        """A prompt that is most of a request that is too large would have to be summarised next."""
        if not refusals.is_too_large(error):
            return
        sent = self._left_out.applied(messages)
        for message in filter(self._left_out.pieces.is_own, messages):
            if 2 * size([message]) > size(sent):
                self._left_out.add_prompt(message)

    async def _accepted(self) -> None:
        shorter = self._on_trial
        self._start_over()
        if shorter:
            await self._save_summary(shorter)

    async def _save_summary(self, shorter: list[Message]) -> None:
        self._saver.rewrite(shorter)
        await self._saver.catch_up()  # a hook may read the saved conversation
        try:
            await self._hooks.compacted(is_manual=False)
        except LimitReached:
            raise
        except ElelemError as error:
            self._emit(Notice(f"The conversation was compacted, but {error}", "warning"))

    async def _told_of_a_bad_call(
        self, error: ProviderError, history: list[Message]
    ) -> list[Message]:
        count = self._bad_calls + 1
        await self._accepted()  # the model did reply
        if count > _MOST_BAD_CALLS:
            raise error
        self._bad_calls, said = count, one_line(str(error), 600)
        self._emit(Notice(f"The provider could not read the model's tool call: {said}", "warning"))
        note = Message.user(
            f"{NOTE}your tool call was not run, because the provider could not read it ({said}). "
            "Call again, with the name of a tool that is offered and valid JSON arguments.]"
        )
        self._add(note)
        return [*history, note]

    def _given_up(self, first: ProviderError) -> ProviderError:
        if not isinstance(first, ContextExceeded):
            return first
        outcome = f"failed ({self._no_summary})" if self._no_summary else "did not help"
        return ContextExceeded(
            f"the conversation does not fit {self._model.id}, and compacting it {outcome}; "
            f"shorten the prompt, or use a model with a larger window. The provider said: {first}"
        )
