"""Ask the model once: pass its deltas on, and account for what it used."""

from __future__ import annotations

import asyncio
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from elelem.engine.driver import Finish, ModelRequest
from elelem.engine.errors import ElelemError, ProviderError
from elelem.engine.events import Event, RawDelta, Retrying, ToolCallDelta
from elelem.engine.messages import Message
from elelem.engine.reply import ReplyDraft
from elelem.engine.usage import FailedAttempt, Usage

if TYPE_CHECKING:
    from elelem.engine.loop import ActiveRun


async def call_provider(
    run: ActiveRun, request: ModelRequest
) -> tuple[Message, Finish, float | None]:
    state = run.state
    draft = ReplyDraft(run.setup.options.get("max_argument_bytes", 1 << 20))
    earlier_failures, state.finish_reason = len(state.failures), None
    try:
        await _relay(run, request, draft)
    except ProviderError as error:
        failure = FailedAttempt(
            number=len(state.failures) - earlier_failures + 1,
            reason=error.transient,
            error=str(error),
            status=error.status,
            streamed=draft.has_output,
            usage=error.usage or Usage(),
        )
        _record_failure(run, failure)
        raise
    except asyncio.CancelledError:
        if said := "".join(draft.text).strip():  # unsigned reasoning and half calls are not kept
            state.text = said
            with suppress(ElelemError):
                await run.record(Message.assistant(said))
        raise
    finally:
        state.text, state.reasoning = "".join(draft.text), "".join(draft.reasoning)
    finish = draft.finish or Finish(None)
    state.rounds += 1
    state.usage += finish.usage
    state.finish_reason, state.model = finish.reason, finish.model or request.model
    return draft.message(run.transcript.call_ids), finish, _charge(run, finish.usage)


async def _relay(run: ActiveRun, request: ModelRequest, draft: ReplyDraft) -> None:
    handlers, driver = run.handlers, run.setup.driver
    wants_raw = bool(handlers[RawDelta])
    try:
        async with aclosing(driver.stream(request)) as deltas:
            async for delta in deltas:
                draft.add(delta)
                kind = type(delta)
                if kind is Retrying:
                    assert isinstance(delta, Retrying)
                    _record_failure(run, delta.failure)
                elif wants_raw and kind is not ToolCallDelta:
                    await handlers.emit(RawDelta(delta))
                if handlers[kind]:
                    assert isinstance(delta, Event)
                    await handlers.emit(delta)
                if wants_raw and kind is ToolCallDelta:
                    await handlers.emit(RawDelta(delta))
    except ElelemError:
        raise
    except Exception as error:
        name = type(driver).__name__
        raise ProviderError(f"the driver {name} raised {type(error).__name__}: {error}") from error


def _record_failure(run: ActiveRun, failure: FailedAttempt) -> None:
    run.state.failures += (failure,)
    _charge(run, failure.usage)


def _charge(run: ActiveRun, usage: Usage) -> float | None:
    pricing, state = run.setup.profile.pricing, run.state
    cost = pricing.cost(usage) if pricing else None
    state.cost = None if cost is None or state.cost is None else state.cost + cost
    return cost
