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

MAX_RETRY_AFTER = 24 * 3600.0
_QUOTED_CHARACTERS = 4000
_TRANSIENT_CODES: dict[str, Transience] = {
    "rate_limit_error": "rate_limited",
    "rate_limit_exceeded": "rate_limited",
    "overloaded_error": "server_error",
    "api_error": "server_error",
    "server_error": "server_error",
    "timeout_error": "timeout",
}
_OVERFLOW = (
    "context_length_exceeded|exceed_context_size_error|exceeds the context window"
    "|maximum context length|prompt is too long|input token count.{0,40}exceeds the maximum"
    "|exceeds the available context size|reduce the length of the messages|exceed context limit"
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
    if "insufficient_quota" in said or status == 402:
        kind = RateLimited if status != 402 else ProviderError
        transient, advice = None, "check the account's credit"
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
    text = f"answered {status}" if status else "reported an error"
    if detail := (message or code or "").rstrip("."):
        text += f": {detail}"
    error = kind(
        f"{text}; {advice}" if advice else text,
        status=status,
        code=code,
        retry_after=retry_after(headers),
        transient=transient,
    )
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
    message = str(body.get("message") or body.get("detail") or "")
    if isinstance(metadata := body.get("metadata"), dict) and metadata.get("raw"):
        message += f": {metadata['raw']}"
    code = body.get("code")
    status = code if isinstance(code, int) and 400 <= code < 600 else None
    names = (code, body.get("type"), body.get("status"))
    name = next((name for name in names if isinstance(name, str) and name != "error"), None)
    return message[:_QUOTED_CHARACTERS], name, status


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks for. Junk, or a time in the past, counts as absent."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if not (value := headers.get(name)):
            continue
        try:
            seconds = float(value) * unit
        except ValueError:
            seconds = _seconds_until(value)
        if seconds >= 0:
            return min(seconds, MAX_RETRY_AFTER)
    return None


def _seconds_until(date: str) -> float:
    from email.utils import mktime_tz, parsedate_tz

    try:
        parts = parsedate_tz(date)
        return mktime_tz(parts) - time.time() if parts else -1
    except (ValueError, OverflowError):
        return -1
