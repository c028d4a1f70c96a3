"""Read in a server's refusal how the request should have been put.

Only what a driver chooses by itself is changed, and the effort. A refusal of the content, or of an
option such as the temperature, stays an error.
"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from elelem.drivers.dialect import Dialect
from elelem.drivers.encoding import dump
from elelem.engine.driver import ModelRequest
from elelem.engine.errors import ProviderError
from elelem.engine.profile import EFFORTS, ModelProfile

Remedies = Iterator[tuple[Dialect, str]]

_UNKNOWN = (
    "unsupported|not support|unknown|unrecognized|unexpected|not permitted|not allowed|extra"
    "|unavailable"
)
_WANTED = "missing|required|must"
# The words of a refusal, the quirk that it calls for, and what the user is told.
_QUIRKS: tuple[tuple[str, str, Any, str], ...] = (
    ("stream_options|include_usage", "stream_usage", False, "asking for no token counts"),
    ("cache_control", "cache_marks", False, "placing no cache marks"),
    (r"reasoning[. ]summar|\bdisplay\b", "reasoning_summary", False, "not showing its thinking"),
    (r"\bstrict\b", "strict_field", False, "sending tools that are not strict"),
    (r"\binclude['\"`:)]", "encrypted_reasoning", False, "not asking for encrypted reasoning"),
    ("thought_signature", "thought_signatures", True, "signing calls with a placeholder"),
    ("role 'user' after role 'tool'", "user_after_tool", False, "putting a reply after results"),
    ("tool call id .* length of 9", "call_id_length", 9, "shortening the ids of calls"),
)
# A chat template raises these, which llama.cpp's server reports as an error of its own.
_TEMPLATE_QUIRKS: tuple[tuple[str, str, Any, str], ...] = (
    ("roles must alternate", "alternating_roles", True, "making roles alternate"),
    (
        "system (role|messages?) (is |are )?not supported",
        "system_role",
        False,
        "sending no system role",
    ),
    ("only supports single tool.calls", "parallel_calls", False, "sending one call a message"),
    ("tool call ids .* length 9", "call_id_length", 9, "shortening the ids of calls"),
)
_MOST_TOKENS = (
    r"(?:\d > |at most |less than or equal to `?|<= ?|\[1, ?|maximum (?:value )?(?:is|of) )"
    r"(\d{3,7})"
)
_FOREIGN_REASONING = (
    "encrypted.content|signature. in .(redacted_)?thinking|corrupted thought signature"
    "|in the latest assistant message cannot be modified"
)
_LEVELS_FOLLOW = (
    r"\b(?:(?:supported|valid|allowed) (?:values|levels|efforts|options)"
    "|one of|expected|should be|must be)"
)


def remedies(
    error: ProviderError, dialect: Dialect, request: ModelRequest, profile: ModelProfile
) -> Remedies:
    """Dialects that may get the request accepted, each with what it does, the likeliest first."""
    said = f"{error.code or ''} {error}".lower()
    if dialect.protocol.PROTOCOL == "openai-chat" and error.status in (400, 404, 422):
        yield from _to_responses(said, dialect)
    if dialect.protocol.PROTOCOL == "openai-chat" and error.status in (400, 422, 500):
        for words, quirk, value, deed in _TEMPLATE_QUIRKS:
            if re.search(words, said):
                yield _with_quirk(dialect, quirk, value, deed)
    if error.status in (400, 422) and type(error) is ProviderError:
        yield from _other_fields(said, dialect, request, profile)
    if dialect.may_use_chat and _lacks_responses(said, error.status):
        chat = dialect.speaking("openai_chat")
        yield _with_quirk(chat, "responses", False, "using chat completions")


def _other_fields(
    said: str, dialect: Dialect, request: ModelRequest, profile: ModelProfile
) -> Remedies:
    request, profile = dialect.fit(request, profile)
    yield from _output_limit(said, dialect, profile)
    yield from _reasoning_sent_back(said, dialect, request)
    for words, quirk, value, deed in _QUIRKS:
        if re.search(words, said):
            yield _with_quirk(dialect, quirk, value, deed)
    if re.search("response_format|json_schema", said) and re.search(_UNKNOWN, said):
        yield _with_quirk(dialect, "schema_format", False, "putting the schema in the prompt")
    if "verified to stream" in said:
        yield dialect.with_limits(streaming=False), "not streaming (`streaming = false`)"
    if dialect.protocol.PROTOCOL == "anthropic":
        yield from _thinking(said, dialect, request, profile)
    yield from _effort(said, dialect, request, profile)


def _with_quirk(dialect: Dialect, quirk: str, value: Any, deed: str) -> tuple[Dialect, str]:
    setting = f"`quirks = {{ {quirk} = {dump(value).decode()} }}`"
    return dialect.with_quirks(**{quirk: value}), f"{deed} ({setting})"


def _to_responses(said: str, dialect: Dialect) -> Remedies:
    if not re.search("/responses|responses (api|endpoint)|operationnotsupported", said):
        return
    if dialect.quirks.responses is not False:
        responses = dialect.speaking("openai_responses").with_limits(needs_responses=True)
        yield responses, "using the Responses API"
    elif "reasoning_effort" in said:
        yield replace(dialect, tools_need_no_effort=True), "using tools with the effort none"


def _lacks_responses(said: str, status: int | None) -> bool:
    if status in (400, 404) and "responses" in said:
        return status == 404 or bool(re.search(_UNKNOWN, said))
    servers_words = said.partition("; check the")[0]  # our own advice names the model too
    return status in (405, 501) or (
        status == 404 and not re.search("model|deployment", servers_words)
    )


def _output_limit(said: str, dialect: Dialect, profile: ModelProfile) -> Remedies:
    if not re.search("max_(completion_|output_)?tokens", said):
        return
    if most := re.search(_MOST_TOKENS, said):
        limit = int(most[1])
        usual = profile.default_output_tokens and min(profile.default_output_tokens, limit)
        limited = dialect.with_limits(max_output_tokens=limit, default_output_tokens=usual)
        yield limited, f"limiting replies to {limit:,} tokens (`max_output_tokens = {limit}`)"
    elif (field := dialect.quirks.max_tokens_field) in said and re.search(_UNKNOWN, said):
        other = "max_completion_tokens" if field == "max_tokens" else "max_tokens"
        yield _with_quirk(dialect, "max_tokens_field", other, f"sending {other}")


def _reasoning_sent_back(said: str, dialect: Dialect, request: ModelRequest) -> Remedies:
    if re.search(_FOREIGN_REASONING, said):
        data = (message.provider_data for message in request.messages)
        refused = dialect.refused_reasoning | {dump(each.items) for each in data if each}
        yield replace(dialect, refused_reasoning=refused), "leaving out the reasoning so far"
    field = re.search(r"\breasoning_content\b|\breasoning(?=['\"`:])", said)
    if not field:
        return
    if re.search(_UNKNOWN, said):
        yield _with_quirk(dialect, "echo_reasoning", False, "not sending reasoning back")
    elif re.search(_WANTED, said):
        dialect = dialect.with_quirks(reasoning_field=field[0])
        echoing, deed = _with_quirk(dialect, "echo_reasoning", True, f"sending {field[0]} back")
        yield echoing, deed
        yield _with_quirk(echoing, "blank_reasoning", " ", "giving each reply some reasoning")


def _thinking(
    said: str, dialect: Dialect, request: ModelRequest, profile: ModelProfile
) -> Remedies:
    if "thinking" not in said or not re.search(f"{_UNKNOWN}|does not match", said):
        return
    effort = request.params.get("reasoning_effort")
    if effort == "none":
        off = "disabled" if profile.thinking_off == "between_tools" else "between_tools"
        if off in said:
            yield dialect.with_limits(thinking_off=off), f'setting `thinking_off = "{off}"`'
        yield _without_effort(dialect, request, profile)
    elif effort and "adaptive" in said:
        kind = "budget" if profile.thinking == "adaptive" else "adaptive"
        yield dialect.with_limits(thinking=kind), f'setting `thinking = "{kind}"`'
    else:
        yield dialect.with_limits(efforts=(), thinks_by_default=False), "asking for no thinking"


def _effort(said: str, dialect: Dialect, request: ModelRequest, profile: ModelProfile) -> Remedies:
    sent = request.params.get("reasoning_effort")
    words = "effort|thinking[_ ]level|think value|support thinking|reasoning is mandatory"
    if not sent or not re.search(words, said):
        return
    listing = re.split(_LEVELS_FOLLOW, said, maxsplit=1)[1:]
    listed = set(re.findall(r"\w+", "".join(listing))) - {sent}
    if efforts := tuple(effort for effort in EFFORTS if effort in listed):
        yield _with_efforts(dialect, request, replace(profile, efforts=efforts))
    elif re.search(rf"\b{sent}\b|mandatory", said):
        yield _without_effort(dialect, request, profile)
    else:
        yield _with_efforts(dialect, request, replace(profile, efforts=()))


def _without_effort(
    dialect: Dialect, request: ModelRequest, profile: ModelProfile
) -> tuple[Dialect, str]:
    """Give up the level that was sent. Few models take `minimal`, so it is no stand-in."""
    refused = (request.params.get("reasoning_effort"), "minimal")
    efforts = tuple(effort for effort in profile.efforts if effort not in refused)
    return _with_efforts(dialect, request, replace(profile, efforts=efforts))


def _with_efforts(
    dialect: Dialect, request: ModelRequest, profile: ModelProfile
) -> tuple[Dialect, str]:
    nearest = profile.nearest_effort(request.params.get("reasoning_effort") or "none")
    deed = f"sending the effort {nearest}" if nearest else "sending no effort"
    return dialect.with_limits(efforts=profile.efforts), deed
