"""Which failures the history may have caused. A server's words only set the order of the tries."""

from __future__ import annotations

import re

from elelem.engine.errors import (
    ContextExceeded,
    ElelemError,
    ProviderError,
    RateLimited,
    StreamCut,
    StreamingRequired,
    Unauthenticated,
    UnsupportedContent,
)

FILTERED = "content_filter"
BAD_CALL_CODES = ("tool_use_failed", "output_parse_failed")
# A 403 or a 404 may be about the history too: a firewall's rule, or no route that reads images.
_OTHER_STATUSES = (401, 402, 407, 408, 429, 529)
_OTHER_CODES = ("unreachable", "timeout", "start_timeout", "model_not_found", *BAD_CALL_CODES)
_SIZE = r"(?i)too[ _](?:long|large|big|many)|exceed|overflow|context[ _](?:length|window|size)"


def may_be_the_history(error: ElelemError) -> bool:
    if not isinstance(error, ProviderError):
        return isinstance(error, UnsupportedContent)
    if isinstance(error, ContextExceeded | StreamCut):
        return True
    if isinstance(error, RateLimited | StreamingRequired) or error.code in _OTHER_CODES:
        return False
    if isinstance(error, Unauthenticated):
        return error.status == 403
    if error.status is None:
        return bool(error.code or error.transient)
    return error.status >= 400 and error.status not in _OTHER_STATUSES


def may_pass(error: ElelemError) -> bool:
    """Whether the same request may well be accepted a moment later."""
    return isinstance(error, ProviderError) and bool(error.transient or status_of(error) >= 500)


def is_too_large(error: ElelemError) -> bool:
    return isinstance(error, ContextExceeded) or status_of(error) == 413


def hints_at_size(error: ElelemError) -> bool:
    return is_too_large(error) or (may_be_the_history(error) and bool(re.search(_SIZE, str(error))))


def status_of(error: ElelemError) -> int:
    return getattr(error, "status", None) or 0
