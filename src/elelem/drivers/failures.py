"""Turn what a provider says about a failure into one of the library's errors."""

import re
import time
from collections.abc import Mapping
from typing import Any

from elelem.engine.errors import (
    ContextExceeded,
    NotFound,
    ProviderError,
    RateLimited,
    StreamingRequired,
    Transience,
    Unauthenticated,
)
from elelem.engine.retry_policy import OVERLOAD_CODES

MAX_RETRY_AFTER = 24 * 3600.0
_QUOTED_CHARACTERS = 4000
_TRANSIENT_CODES: dict[str, Transience] = {
    "rate_limit_error": "rate_limited",
    "rate_limit_exceeded": "rate_limited",
    "too_many_requests": "rate_limited",
    "throttlingException": "rate_limited",
    "RESOURCE_EXHAUSTED": "rate_limited",
    **dict.fromkeys(OVERLOAD_CODES, "server_error"),
    "internal_error": "server_error",
    "internal_server_error": "server_error",
    "api_error": "server_error",
    "server_error": "server_error",
    "timeout_error": "timeout",
}
# Gemini says "exceeded your current quota" of a minute's limit too, so those words decide nothing.
_NO_CREDIT = (
    "insufficient[_ ](?:quota|balance)|exceeded_current_quota|billing_hard_limit|billing_not_active"
    "|usage_limit_reached|spend(?:ing)?[_ ]limit"
)
_NONE_TODAY = r"quotaId\W+\w*PerDay|free-models-per-day|, limit: 0\b"
_DELAY_IN_A_BODY = (
    r"retryDelay\W+(\d[\d.]*s)",
    r"(?i)(?:try again|retry) (?:in|after) ((?:\d[\d.]* ?(?:ms|milli|h|m|s)[a-z]* ?)+)",
)
_SECONDS_IN = {"ms": 0.001, "milli": 0.001, "h": 3600, "m": 60, "s": 1}
_OVERFLOW = (
    "context_length_exceeded|exceed_context_size_error|exceeds the context window"
    "|maximum context length|prompt (is )?too long|input token count.{0,40}exceeds the maximum"
    "|exceeds the available context size|reduce the length of the messages|exceed context limit"
    "|input is too long"
)
_WINDOW = (
    r"(?:maximum context length is|context size \(|tokens allowed \(|tokens >|\d >"
    r"|configured limit of|while limit is) ?(\d{3,9})|(\d{3,9}) maximum context length"
)


def failure(
    body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
) -> ProviderError:
    """The error for an HTTP failure, or, without `status`, for one reported inside a 200."""
    headers = headers or {}
    message, code, inner_status = _read(body)
    status = status or inner_status
    said = f"{code} {message}".lower()
    kind, advice = ProviderError, ""
    transient = _TRANSIENT_CODES.get(code or "") or _transience(status)
    whole = str(body)[: 4 * _QUOTED_CHARACTERS]
    if not status and not transient and re.search("overloaded|at capacity", said):
        transient, code = "server_error", "overloaded"
    if re.search(_NO_CREDIT, said) or status == 402:
        kind = RateLimited if status != 402 else ProviderError
        transient, advice = None, "check the account's credit"
    elif status == 413 and not re.search(_OVERFLOW, said):  # Groq calls it a rate limit
        transient, advice = None, "send less"
    elif status == 429 and "request too large" in said:  # over a whole minute's allowance
        kind, transient, advice = ContextExceeded, None, "shorten the conversation"
    elif transient == "rate_limited" and re.search(_NONE_TODAY, whole):
        kind, transient, advice = RateLimited, None, "no quota is left today, so use another model"
    elif transient == "rate_limited":
        kind, advice = RateLimited, "wait and try again"
    elif re.search(_OVERFLOW, said):
        kind, transient, advice = ContextExceeded, None, "shorten the conversation"
    elif status in (401, 403) or code == "authentication_error" or "api key not valid" in said:
        kind, transient, advice = Unauthenticated, None, "check the API key"
    elif status == 404 or code in ("not_found_error", "model_not_found"):
        kind, advice = NotFound, "check the model's name and the base URL"
    elif re.search("streaming is required|only supports? stream|stream must be set to true", said):
        kind, advice = StreamingRequired, "pass streaming=True"
    elif status and 300 <= status < 400:
        advice = "correct the base URL"
    elif status == 407:
        advice = "check the user name and password in the proxy's address"
    elif transient:
        advice = "try again later"
    if verdict := headers.get("x-should-retry"):
        transient = {"true": transient or "server_error", "false": None}.get(verdict, transient)
    wait = retry_after(headers)
    if transient and not wait:
        wait = _delay_in(whole) or wait
    if transient and wait and wait >= 60:
        advice = f"it asks for a wait of {wait:.0f} s"
    text = f"answered {status}" if status else "reported an error"
    if detail := (message or code or "").rstrip("."):
        text += f": {detail}"
    error = kind(
        f"{text}; {advice}" if advice else text,
        status=status,
        code=code,
        retry_after=wait,
        transient=transient,
    )
    error.advice = advice
    if isinstance(error, ContextExceeded) and (window := re.search(_WINDOW, said)):
        error.context_window = int(window[1] or window[2])
    return error


def _transience(status: int | None) -> Transience | None:
    if status == 429:
        return "rate_limited"
    if status == 408:
        return "timeout"
    return "server_error" if status and (status == 409 or status >= 500) else None


def _read(body: Any) -> tuple[str, str | None, int | None]:
    """The message, the code and any HTTP status in an error body of any known shape."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    if not isinstance(body, dict):
        text = str(body or "")[:_QUOTED_CHARACTERS]
        return re.sub(r"<[^<>]*>", " ", text).strip(), None, None
    message = str(body.get("message") or body.get("Message") or body.get("detail") or "")
    if isinstance(metadata := body.get("metadata"), dict) and metadata.get("raw"):
        message += f": {metadata['raw']}"
    if message and isinstance(param := body.get("param"), str) and param not in message:
        message = f"{message.rstrip('.')} ({param})"
    code = body.get("code")
    status = code if isinstance(code, int) and 400 <= code < 600 else None
    names = (code, body.get("type"), body.get("status"))
    name = next((name for name in names if isinstance(name, str) and name != "error"), None)
    return message[:_QUOTED_CHARACTERS], name, status


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks for. Junk, or a time in the past, counts as absent."""
    asked = None
    for name, unit in (("retry-after-ms", 1e-3), ("x-ms-retry-after-ms", 1e-3), ("retry-after", 1)):
        if asked or not (value := headers.get(name)):  # Azure sends 0 ms beside the real wait
            continue
        try:
            seconds = float(value) * unit
        except ValueError:
            seconds = _seconds_until(value)
        if seconds >= 0:
            asked = min(seconds, MAX_RETRY_AFTER)
    return asked


def _delay_in(body: str) -> float:
    """The longer of Google's `retryDelay` and a wait in words, such as "try again in 1m2.5s"."""
    durations = [found[1] for form in _DELAY_IN_A_BODY if (found := re.search(form, body))]
    return min(max(map(_seconds, durations), default=0), MAX_RETRY_AFTER)


def _seconds(duration: str) -> float:
    parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|milli|h|m|s)", duration.lower())
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)


def _seconds_until(date: str) -> float:
    from email.utils import mktime_tz, parsedate_tz

    try:
        parts = parsedate_tz(date)
        return mktime_tz(parts) - time.time() if parts else -1
    except (ValueError, OverflowError):
        return -1
