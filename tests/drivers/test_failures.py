import time
from email.utils import formatdate

import pytest

from elelem import errors
from elelem.drivers.failures import failure, retry_after


@pytest.mark.parametrize(
    ("message", "window"),
    [
        ("This model's maximum context length is 8192 tokens. However, you sent 9000", 8192),
        (
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
            32768,
        ),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200000),
        ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", 200000),
        (
            "input token count (1200000) exceeds the maximum number of tokens allowed (1048576)",
            1048576,
        ),
        ("request (5000 tokens) exceeds the available context size (4096 tokens)", 4096),
        ("Your input exceeds the context window of this model.", None),
        ("Please reduce the length of the messages or completion.", None),
    ],
)
def test_an_overflow_is_recognised_with_its_window(message, window):
    error = failure({"error": {"message": message}}, 400)
    assert (type(error), error.context_window) == (errors.ContextExceeded, window)


@pytest.mark.parametrize(
    ("status", "body", "kind", "transient", "quoted"),
    [
        (429, {"error": {"code": "insufficient_quota"}}, errors.RateLimited, None, "credit"),
        (429, "reduce the length of the messages", errors.RateLimited, "rate_limited", "reduce"),
        (402, "", errors.ProviderError, None, "credit"),
        (400, {"error": {"message": "max_tokens is too large"}}, errors.ProviderError, None, "max"),
        (413, {"error": {"type": "request_too_large"}}, errors.ProviderError, None, "too_large"),
        (400, [{"error": {"message": "API key not valid"}}], errors.Unauthenticated, None, "key"),
        (422, {"message": {"detail": ["extra field"]}}, errors.ProviderError, None, "extra field"),
        (400, {"error": {"metadata": {"raw": "cause"}}}, errors.ProviderError, None, "cause"),
        (400, {"error": "Streaming is required"}, errors.StreamingRequired, None, "streaming=True"),
        (502, "<h1>Bad Gateway</h1>", errors.ProviderError, "server_error", ": Bad Gateway;"),
        (529, None, errors.ProviderError, "server_error", "529"),
        (408, {}, errors.ProviderError, "timeout", "408"),
        (409, [], errors.ProviderError, "server_error", "409"),
        (301, "", errors.ProviderError, None, "base URL"),
    ],
)
def test_error_bodies_of_every_shape(status, body, kind, transient, quoted):
    error = failure(body, status)
    assert (type(error), error.status, error.transient) == (kind, status, transient)
    assert quoted in str(error)


def test_the_servers_verdict_outranks_the_status():
    assert failure("", 500, {"x-should-retry": "false"}).transient is None
    assert failure("", 400, {"x-should-retry": "true"}).transient


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "9", "retry-after-ms": "soon"}, 9),
        ({"retry-after": "1", "retry-after-ms": "0"}, 1),
        ({"retry-after-ms": "0"}, 0),
        ({"x-ms-retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "1e99"}, 86400),
        *(({"retry-after": junk}, None) for junk in ("-1", "nan", "soon", formatdate(0))),
    ],
)
def test_retry_after(headers, seconds):
    assert retry_after(headers) == seconds


def test_retry_after_as_a_date():
    assert 3000 < retry_after({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600


def google(*details):
    message = "You exceeded your current quota"
    return [{"error": {"code": 429, "message": message, "details": list(details)}}]


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        (google({"retryDelay": "17s"}), 17),
        (google({"retryDelay": "0.5s"}), 0.5),
        ({"error": {"metadata": {"raw": '{"retryDelay": "9s"}'}}}, 9),
        ({"error": {"message": "Please try again in 1m2.5s. Need more?"}}, 62.5),
        ({"error": {"message": "Please try again in 250ms."}}, 0.25),
        ({"error": {"message": "Please retry after 20 seconds."}}, 20),
        ({"error": {"message": "Try again in a while"}}, None),
    ],
)
def test_a_wait_that_is_named_in_the_body(body, seconds):
    assert failure(body, 429).retry_after == seconds


@pytest.mark.parametrize(
    ("body", "transient"),
    [
        (google({"violations": [{"quotaId": "RequestsPerMinutePerProject"}]}), "rate_limited"),
        (google({"violations": [{"quotaId": "RequestsPerDayPerProject"}]}), None),
        ({"error": {"message": "Request too large for m: Limit 30000, Requested 41000"}}, None),
        ({"error": {"type": "exceeded_current_quota_error"}}, None),
        ({"error": {"message": "Rate limit exceeded: free-models-per-day"}}, None),
    ],
)
def test_a_quota_that_is_used_up_is_not_waited_for(body, transient):
    assert failure(body, 429).transient == transient
