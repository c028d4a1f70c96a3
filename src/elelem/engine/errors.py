"""Every error that the library raises. Each can be matched whatever the provider."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from elelem.engine.response import Response
    from elelem.engine.usage import Usage

Transience = Literal["rate_limited", "server_error", "timeout", "transport"]


class ElelemError(Exception):
    """The base class of every error that the library raises.

    A failure in mid-run carries the run so far as `partial`.
    """

    partial: Response[Any] | None = None


class InvalidRequest(ElelemError, ValueError):
    """The caller's options, prompt, tools or other input cannot be used."""


class InvalidTranscript(InvalidRequest):
    """The history is not well formed, as when a call has no result."""


class MalformedPart(InvalidRequest):
    """An image, audio clip or document lacks something that it needs."""


class UnsupportedContent(InvalidRequest):
    """The model is known not to read this kind of content."""


class UnsupportedParameter(InvalidRequest):
    """The model is known not to accept this option or value."""


class OutputExceedsContext(InvalidRequest):
    """The room asked for the reply leaves none for the prompt."""


class InvalidRetryConfig(InvalidRequest):
    """`Retry` was given settings that contradict each other."""


class InvalidDecision(InvalidRequest):
    """`resume` did not get exactly one decision for each pending call. Nothing ran."""


class InvalidPause(InvalidRequest):
    """`loads` was given text that this version cannot read as a stopped run."""


class AlreadyResumed(ElelemError):
    """This response was resumed before, or had nothing to resume."""


class MaxRoundsExceeded(ElelemError):
    """The model still wanted tools in the last allowed round."""


class RunTimeout(ElelemError, TimeoutError):
    """The run outlasted its `timeout`."""


class HookFailed(ElelemError):
    """A handler or hook raised, which ends the run. The exception is the `__cause__`."""


class ResponseTruncated(ElelemError):
    """A typed answer was cut off by the output limit or the context window."""


class ResponseRefused(ElelemError):
    """The model declined to give a typed answer."""


class SchemaMismatch(ElelemError):
    """The reply does not fit the type that was asked for."""


class ToolError(ElelemError):
    """A tool's failure whose text the model is to see. Other exceptions show only their class."""


class ProviderError(ElelemError):
    """A round failed at the provider or on the way there.

    `transient` says why trying again could help, and is None when it cannot. `usage` is what the
    failed attempt is known to have consumed, and `cost` what the provider reported for it.
    """

    cost: float | None = None
    advice = ""  # what the message ends by telling a person to do

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        code: str | None = None,
        retry_after: float | None = None,
        transient: Transience | None = None,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.retry_after = status, code, retry_after
        self.transient, self.usage = transient, usage

    def reword_advice(self, advice: str) -> None:
        """Put other advice in place of the message's own, if it has any."""
        before, found, after = str(self).rpartition(f"; {self.advice}")
        if self.advice and found:
            self.args, self.advice = (f"{before}; {advice}{after}",), advice

    def without_advice(self) -> str:
        """The message, for a failure that was overcome, so that nobody need act."""
        return (self.advice and str(self).rpartition(f"; {self.advice}")[0]) or str(self)


class Unauthenticated(ProviderError):
    """The key is missing or was refused (401, 403)."""


class NotFound(ProviderError):
    """The provider has no such model or address (404)."""


class RateLimited(ProviderError):
    """The provider got too many requests, or no quota is left (429)."""


class ContextExceeded(ProviderError):
    """The prompt does not fit the model's context window.

    `context_window` is the limit, if the provider named it.
    """

    context_window: int | None = None


class StreamingRequired(ProviderError):
    """The provider gives this reply only as a stream."""


class TransportError(ProviderError):
    """The server could not be reached, fell silent or sent something unreadable."""


class StreamCut(TransportError):
    """The reply ended before its end marker."""
