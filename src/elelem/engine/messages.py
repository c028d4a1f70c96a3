"""A conversation as plain, immutable data."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import force_setattr, replace

Role = Literal["system", "user", "assistant", "tool"]


def well_formed(text: str) -> str:
    """Replace lone surrogates, which no JSON body may hold, with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Text(Struct, frozen=True, tag="text"):
    """A piece of text among the parts of a message."""

    text: str

    def __post_init__(self) -> None:
        force_setattr(self, "text", well_formed(self.text))


class Image(Struct, frozen=True, tag="image", omit_defaults=True):
    """An image: bytes with their media type, or a URL for the provider to fetch."""

    data: bytes | None = None
    media_type: str | None = None
    url: str | None = None
    detail: Literal["auto", "low", "high"] | None = None


class Audio(Struct, frozen=True, tag="audio"):
    """An audio clip in a prompt."""

    data: bytes
    format: Literal["wav", "mp3"]


class Document(Struct, frozen=True, tag="document", omit_defaults=True):
    """A file in a prompt: bytes with a media type and a name, or the provider's id for it."""

    data: bytes | None = None
    media_type: str | None = None
    name: str | None = None
    file_id: str | None = None


Part = Text | Image | Audio | Document


class ToolCall(Struct, frozen=True, omit_defaults=True):
    """A call that the model asked for.

    If its arguments were unusable, `arguments` is empty, so that the history stays valid, and
    `problem` says what was wrong. Such a call runs only if `Allow` supplies arguments.
    """

    id: str
    name: str
    arguments: dict[str, Any] = {}
    problem: str | None = None

    def copy(self) -> ToolCall:
        """The same call with arguments that share nothing with this one's."""
        return replace(self, arguments=msgspec.json.decode(msgspec.json.encode(self.arguments)))


class ToolResult(Struct, frozen=True, omit_defaults=True, tag="result"):
    """The result of a tool call.

    `metadata` is JSON for the caller, and is never sent to the model.
    """

    text: str = ""
    is_error: bool = False
    images: tuple[Image, ...] = ()
    metadata: dict[str, Any] = {}

    def __post_init__(self) -> None:
        force_setattr(self, "text", well_formed(self.text))
        force_setattr(self, "images", tuple(self.images))

    @classmethod
    def of(cls, value: object) -> ToolResult:
        """The result for whatever a tool returned: text as it is, data as JSON."""
        match value:
            case ToolResult():
                return value
            case None | str():
                return cls(value or "")
            case bytes():
                return cls(value.decode(errors="replace"))
            case Image():
                return cls(images=(value,))
            case list() | tuple() if any(isinstance(item, Image) for item in value):
                results = [cls.of(item) for item in value]
                text = "\n".join(result.text for result in results if result.text)
                return cls(text, images=tuple(image for r in results for image in r.images))
        import json  # unlike msgspec it takes lone surrogates, as file names may have

        data = msgspec.to_builtins(value, enc_hook=_plain)
        return cls(data if isinstance(data, str) else json.dumps(data, ensure_ascii=False))


def _plain(value: Any) -> Any:
    if isinstance(value, Iterator):
        return list(value)
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


class ProviderData(Struct, frozen=True, omit_defaults=True):
    """What a provider wants back with a reply, such as signed reasoning. Only its driver opens it.

    `bound` data is valid only after the exact prompt that produced it. The engine notes that
    prompt's fingerprint in `prefix`, and drops the data once the prompt has been rewritten.
    """

    protocol: str
    model: str
    items: Any
    bound: bool = False
    prefix: int | None = None


class Injection(Struct, frozen=True):
    """Which tool call added a message."""

    tool: str
    call_id: str
    phase: str
    round: int


class Message(Struct, frozen=True, omit_defaults=True, dict=True):
    """One message of a conversation.

    `parts` follow `text`: any kind from a user, images from a tool.
    """

    role: Role
    text: str = ""
    parts: tuple[Part, ...] = ()
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    provider_data: ProviderData | None = None
    cache: Literal["short", "long"] | None = None
    injection: Injection | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "text", well_formed(self.text))
        force_setattr(self, "reasoning", well_formed(self.reasoning))

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """Room for what is derived from this message, so that it is encoded and counted once."""
        return {}

    @classmethod
    def system(cls, text: str) -> Message:
        """A message of instructions to the model."""
        return cls("system", text)

    @classmethod
    def user(cls, *content: str | Part) -> Message:
        """A message from the user, of text and other parts in this order."""
        text = content[0] if content and isinstance(content[0], str) else None
        rest = content if text is None else content[1:]
        return cls("user", text or "", tuple(Text(p) if isinstance(p, str) else p for p in rest))

    @classmethod
    def assistant(cls, text: str = "", tool_calls: Iterable[ToolCall] = ()) -> Message:
        """A reply from the model."""
        return cls("assistant", text, tool_calls=tuple(tool_calls))

    @classmethod
    def result(cls, call_id: str, result: ToolResult | str) -> Message:
        """The message that answers a tool call."""
        result = ToolResult.of(result)
        return cls(
            "tool", result.text, result.images, tool_call_id=call_id, is_error=result.is_error
        )


Prompt = str | Part | Sequence[str | Part] | Message | None
History = Iterable[Message] | None
