"""What an attempt may be billed for, where the provider has not said."""

from collections.abc import Sequence

from msgspec.structs import replace

from elelem.engine.driver import Delta, ModelRequest
from elelem.engine.errors import ProviderError, StreamCut
from elelem.engine.events import ReasoningDelta, TextDelta, ToolCallDelta
from elelem.engine.tokens import estimate, message_tokens, tools_tokens
from elelem.engine.usage import FailedAttempt, Usage

_SILENCES = ("timeout", "start_timeout")


def estimated(request: ModelRequest, deltas: Sequence[Delta], reported: Usage) -> Usage:
    """`reported`, made up to what was sent and what has come."""
    sent = reported.input_tokens or (
        estimate(request.system)
        + tools_tokens(request.tools, estimate)
        + sum(message_tokens(message, estimate) for message in request.messages)
    )
    written = "".join(map(_written, deltas)).encode(errors="replace").decode()
    made = max(reported.output_tokens, estimate(written) if written else 0)
    return replace(reported, input_tokens=sent, output_tokens=made)


def failed_attempt(
    error: ProviderError,
    request: ModelRequest,
    deltas: Sequence[Delta],
    *,
    number: int,
    delay: float = 0.0,
) -> FailedAttempt:
    """`deltas` came before the error. A refusal is free, but work that has begun is not."""
    usage, streamed = error.usage or Usage(), has_output(deltas)
    if streamed or isinstance(error, StreamCut) or (error.code in _SILENCES and not error.status):
        usage = estimated(request, deltas, usage)
    return FailedAttempt(
        number=number,
        reason=error.transient,
        error=error.without_advice() if delay else str(error),  # then it is tried again anyway
        status=error.status,
        delay=delay,
        streamed=streamed,
        usage=usage,
        cost=error.cost,
    )


def has_output(deltas: Sequence[Delta]) -> bool:
    return any(isinstance(delta, TextDelta | ReasoningDelta | ToolCallDelta) for delta in deltas)


def _written(delta: Delta) -> str:
    if isinstance(delta, ToolCallDelta):
        return delta.name + delta.arguments
    return delta.text if isinstance(delta, TextDelta | ReasoningDelta) else ""
