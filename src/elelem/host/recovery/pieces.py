"""The pieces of a history that can be left out of a request, and what stands in their place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from elelem.base.secrets import Redactor
from elelem.base.text import clip, counted
from elelem.engine.messages import Audio, Document, Image, Message, Part, Text, ToolCall

NOTE = "[Note: "
REFUSED = "the provider refused it"
SHORTENED_TO = 2000  # characters
_MEDIA = {Image: "image", Audio: "audio clip", Document: "document"}
_TEXTS = {"tool": "tool result", "assistant": "reply text"}


class Piece(Struct, frozen=True):
    """`key` is a digest of the content, so it holds in any process and wherever the piece moves.

    `index` is its message's. A long text is two pieces: all of it, and just its middle.
    """

    key: str
    kind: Literal["media", "reasoning", "text", "middle"]
    what: str
    index: int
    characters: int = 0


class Pieces:
    """Takes messages apart. A digest is the same before and after secrets are blanked.

    `own` are the texts of the user's present request, which are never pieces.
    """

    def __init__(self, redact: Redactor, own: Collection[str]) -> None:
        self._redact, self._own = redact, {redact(text) for text in own}

    def of(self, messages: Sequence[Message]) -> list[Piece]:
        return [piece for at, each in enumerate(messages) for piece in self.within(each, at)]

    def within(self, message: Message, index: int) -> Iterator[Piece]:
        for part in message.parts:
            if not isinstance(part, Text):
                yield Piece(_digest(part), "media", _MEDIA[type(part)], index)
        if message.reasoning or message.provider_data:
            yield Piece(self._reasoning_key(message), "reasoning", "reasoning block", index)
        texts = [(self._call_key(c), "call's arguments", _json(c)) for c in message.tool_calls]
        if not self.is_own(message):
            what = _TEXTS.get(message.role, "earlier message")
            texts.append((self._text_key(message), what, _text(message)))
        for key, what, text in texts:
            if text:
                yield Piece(key, "text", what, index, len(text))
            if len(text) > 2 * SHORTENED_TO:
                yield Piece(f"{key}-", "middle", what, index, len(text))

    def is_own(self, message: Message) -> bool:
        if message.role != "user":
            return False
        text = self._redact(message.text)
        is_summary = text.startswith("[") and not text.startswith(NOTE)
        return text in self._own or (is_summary and any(f"]\n{own}" in text for own in self._own))

    def without(self, message: Message, keys: Container[str]) -> Message:
        """The same object, if none of its pieces is among `keys`."""
        parts = tuple(
            in_place_of(part, REFUSED) if _is_media(part) and _digest(part) in keys else part
            for part in message.parts
        )
        calls = tuple(self._call_without(call, keys) for call in message.tool_calls)
        text, key = message.text, "" if self.is_own(message) else self._text_key(message)
        if key in keys or f"{key}-" in keys:
            shortened = "" if key in keys else clip(_text(message), SHORTENED_TO) + "\n"
            what = "The middle of this text" if shortened else "This text"
            text = f"{shortened}[{what} was left out: {REFUSED}]"
            parts = tuple(
                new for old, new in zip(message.parts, parts, strict=True) if _is_media(old)
            )
        sent = replace(message, text=text, parts=parts, tool_calls=calls)
        if sent != message:
            sent = replace(sent, provider_data=None)  # it describes, or signs, the whole reply
        if message.role == "assistant" and self._reasoning_key(message) in keys:
            sent = replace(sent, reasoning="", provider_data=None)
        return message if sent == message else sent

    def _call_without(self, call: ToolCall, keys: Container[str]) -> ToolCall:
        key = self._call_key(call)
        if key in keys and call.arguments:
            return replace(call, arguments={"note": f"[The arguments were left out: {REFUSED}]"})
        if f"{key}-" in keys:
            shortened = {
                name: clip(value, SHORTENED_TO) if isinstance(value, str) else value
                for name, value in call.arguments.items()
            }
            return replace(call, arguments=shortened)
        return call

    def _text_key(self, message: Message) -> str:
        return _digest((message.role, self._redact(_text(message))))

    def _call_key(self, call: ToolCall) -> str:
        return _digest((call.name, self._redact(_json(call))))

    def _reasoning_key(self, message: Message) -> str:
        # Not of the provider's data, which the engine may have dropped.
        ids = [call.id for call in message.tool_calls]
        return _digest((self._redact(message.reasoning), self._redact(message.text), ids))


def in_place_of(part: Part, why: str) -> Text:
    what = _MEDIA[type(part)]
    return Text(f"[{'An' if what[0] in 'aeiou' else 'A'} {what} was left out: {why}]")


def described(pieces: Iterable[Piece]) -> str:
    """Such as "2 images, the middle of 1 tool result"."""
    counts = Counter((piece.kind == "middle", piece.what) for piece in pieces)
    return ", ".join(
        ("the middle of " if is_middle else "")
        + (f"the arguments of {counted(n, 'call')}" if "arguments" in what else counted(n, what))
        for (is_middle, what), n in counts.items()
    )


def first_new(messages: Sequence[Message]) -> int:
    """Where the messages begin that no accepted request has held: at the latest reply."""
    replies = (at for at in reversed(range(len(messages))) if messages[at].role == "assistant")
    return next(replies, 0)


def _is_media(part: Part) -> bool:
    return not isinstance(part, Text)


def _text(message: Message) -> str:
    texts = (message.text, *(part.text for part in message.parts if isinstance(part, Text)))
    return "\n\n".join(filter(None, texts))


def _json(call: ToolCall) -> str:
    return msgspec.json.encode(call.arguments).decode() if call.arguments else ""


def _digest(value: object) -> str:
    from hashlib import sha256

    return sha256(msgspec.msgpack.encode(value)).hexdigest()[:16]
