"""Count tokens, offline."""

import re
from collections.abc import Iterable

import msgspec

from elelem.engine.driver import TokenCounter, ToolSpec
from elelem.engine.log import note
from elelem.engine.messages import Audio, Document, Image, Message, Part, Text

TRUNCATED = "…[truncated]"
_MAX_CHARACTERS_PER_TOKEN = 64
_default_counter: TokenCounter | None = None


def count_tokens(text: str) -> int:
    """The number of tokens in a text, by `o200k_base`, whose tables load at the first call."""
    import toktok

    # BPE is quadratic in an unbroken run. Cutting one changes its count by a token or so.
    pieces = re.findall(r"(?s).{1,2000}(?:\Z|(?<=\n)(?=\S)|(?<=\S)(?= ))|.{1,2000}", text)
    return sum(toktok.batch_count(pieces, "o200k_base", threads=1))


def estimate(text: str) -> int:
    """Near enough for most tokenizers, and free. A provider's own counts correct it."""
    return len(text) // 4 + 1 if text.isascii() else len(text.encode()) // 3


def byte_length(text: str) -> int:
    """Never less than `count_tokens`, and free: far from a limit, the tables need not load."""
    return len(text) if text.isascii() else len(text.encode())


def set_default_token_counter(counter: TokenCounter | None) -> None:
    """Set the token counter for wherever neither the request nor its driver has one."""
    global _default_counter
    _default_counter = counter


def default_counter() -> TokenCounter:
    return _default_counter or count_tokens


def message_tokens(message: Message, count: TokenCounter) -> int:
    tokens: int | None = message.memo.get(count)
    if tokens is None:
        texts = [message.role, message.text, message.reasoning, message.tool_call_id]
        for call in message.tool_calls:
            texts += [call.name, _json(call.arguments)]
        if message.provider_data:
            texts.append(_json(message.provider_data.items))
        tokens = 4 + sum(count(text) for text in texts if text)
        tokens += sum(_part_tokens(part, count) for part in message.parts)
        message.memo[count] = tokens
    return tokens


def tools_tokens(tools: Iterable[ToolSpec], count: TokenCounter) -> int:
    return sum(8 + count(t.name) + count(t.description) + count(_json(t.schema)) for t in tools)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _part_tokens(part: Part, count: TokenCounter) -> int:
    """Media is priced by each provider in its own way. These are estimates on the high side."""
    match part:
        case Text():
            return count(part.text)
        case Image():
            return 85 if part.detail == "low" else 1600
        case Audio():
            return 1 + len(part.data) // (1000 if part.format == "wav" else 250)
        case Document(data=bytes(data), media_type=str(kind)) if kind.startswith("text/"):
            return count(data.decode(errors="replace"))
        case Document():
            return max(1600, len(part.data or b"") // 50)


def cap_text(text: str, limit: int, count: TokenCounter) -> str:
    """Keep as much of the head as fits in `limit` tokens together with the marker."""
    if count is count_tokens and byte_length(text) <= limit:
        return text
    head = text[: limit * _MAX_CHARACTERS_PER_TOKEN]
    if len(head) == len(text) and count(text) <= limit:
        return text
    fits, too_long = 0, len(head) + 1
    while too_long - fits > 1:
        middle = (fits + too_long) // 2
        if count(head[:middle] + TRUNCATED) <= limit:
            fits = middle
        else:
            too_long = middle
    note("result_capped", f"kept {fits} of {len(text)} characters")
    return head[:fits] + TRUNCATED
