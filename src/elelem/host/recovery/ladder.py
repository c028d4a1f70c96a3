"""After a refusal, try smaller requests in turn until one is accepted."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import aclosing

from msgspec.structs import replace

from elelem.engine.driver import Delta, Driver, Finish, ModelRequest
from elelem.engine.errors import ContextExceeded, ElelemError, ProviderError, UnsupportedContent
from elelem.engine.events import Event, Retrying
from elelem.engine.messages import Message
from elelem.engine.retry_policy import is_overload
from elelem.host.errors import HostError
from elelem.host.recovery.left_out import LeftOut
from elelem.host.recovery.refusals import (
    FILTERED,
    hints_at_size,
    may_be_the_history,
    may_pass,
    status_of,
)
from elelem.host.recovery.search import Group, Search
from elelem.host.turn.compaction import size

_MEDIA_WORDS = "(?i)image|audio|document|pdf|media|vision"
_SECOND_LOOKS = 2  # at a failure that may have passed by itself


class Ladder:
    """One round's tries. Each reply is held back whole, and only that of the last try is used.

    `wants_a_summary` is set when compaction is the better way, if `may_summarise` allows it.
    """

    def __init__(
        self,
        driver: Driver,
        request: ModelRequest,
        refusal: ElelemError,
        left_out: LeftOut,
        *,
        before_each: Callable[[], None],
        emit: Callable[[Event], None],
    ) -> None:
        self._driver, self._request, self._refusal = driver, request, refusal
        self._left_out, self._before_each, self._emit = left_out, before_each, emit
        self._messages = request.messages
        self._search = Search(self._messages, left_out.candidates(self._messages), self._send)
        self._reply: list[Delta] = []
        self.wants_a_summary = False
        # No try waits again for a failure that has outlasted its retries once.
        self._waited_out = {_kind_of(refusal)} if may_pass(refusal) else set()

    async def climb(
        self, *, is_large: bool, may_summarise: bool, no_summary: ElelemError | None
    ) -> list[Delta] | None:
        """The reply, or None if no request was accepted or a summary is wanted.

        `no_summary` is why one that was wanted before could not be made.
        """
        refusal, search = self._refusal, self._search
        is_filtered = getattr(refusal, "code", None) == FILTERED and not status_of(refusal)
        if is_filtered and await self._send(()):  # it was that reply, not the request
            return self._reply
        may_summarise = may_summarise and not may_pass(refusal) and not is_filtered
        # After an outage a summary may work another time. After a refusal it never will.
        is_last_way = isinstance(no_summary, HostError) or bool(
            no_summary and may_be_the_history(no_summary)
        )
        if is_last_way and hints_at_size(refusal):
            is_found = await search.among_all()
        else:
            is_found = await self._find(is_large=is_large, may_summarise=may_summarise)
        if not is_found:
            return None
        for _ in range(_SECOND_LOOKS if may_pass(refusal) else 0):
            if await self._send(()):
                return self._reply
        await search.narrow()
        is_media = all(piece.kind == "media" for piece in search.found)
        if (is_media or may_summarise) and await search.is_the_amount():
            if not is_media:
                self.wants_a_summary = True
                return None
            await search.narrow()
        await search.shorten()
        self._left_out.add(self._messages, search.found, refusal)
        return self._reply

    async def _find(self, *, is_large: bool, may_summarise: bool) -> bool:
        refusal, search = self._refusal, self._search
        if status_of(refusal) == 503:  # nearly always overload, whatever the text
            return await search.among_media()
        is_size, is_overflow = hints_at_size(refusal), isinstance(refusal, ContextExceeded)
        names_media = status_of(refusal) == 413 or re.search(_MEDIA_WORDS, str(refusal))
        if (names_media or not is_size) and await search.among_media():
            return True
        half = 2 * size(self._messages)  # in characters
        if await search.among_unanswered_prompts(at_least=half if is_size else 0):
            return True
        if may_summarise and (is_size or is_large):
            self.wants_a_summary = True
            return False
        if is_overflow:  # the older history is for a summary
            return await search.among_new_results()
        return (
            await search.among_media() or await search.among_the_rest() or await search.among_all()
        )

    async def _send(self, pieces: Group) -> bool:
        self._before_each()
        messages: Sequence[Message] = self._left_out.trial(self._messages, pieces)
        request, reply = replace(self._request, messages=(*messages,)), list[Delta]()
        try:
            async with aclosing(self._driver.stream(request)) as deltas:
                async for delta in deltas:
                    if not isinstance(delta, Retrying):
                        reply.append(delta)
                    elif (delta.failure.status or 0, delta.failure.reason) in self._waited_out:
                        return False
                    else:
                        reply.clear()
                        self._emit(Retrying(replace(delta.failure, streamed=False)))
        except (ProviderError, UnsupportedContent) as error:
            if not may_be_the_history(error):
                raise
            if isinstance(error, ProviderError) and is_overload(error, answered=True):
                self._waited_out.add(_kind_of(error))
            return False
        if any(isinstance(delta, Finish) and delta.reason == FILTERED for delta in reply):
            return False
        self._reply = reply
        return True


def _kind_of(error: ElelemError) -> tuple[int, str | None]:
    return status_of(error), getattr(error, "transient", None)
