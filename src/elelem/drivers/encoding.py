"""What the protocols share on the way out: a history that is checked and encoded once."""

import re
from abc import ABC, abstractmethod
from binascii import b2a_base64
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import msgspec

from elelem.drivers.quirks import Quirks
from elelem.engine.capabilities import check_content
from elelem.engine.driver import ModelRequest, ToolSpec
from elelem.engine.errors import InvalidRequest, UnsupportedParameter
from elelem.engine.history_rules import validate
from elelem.engine.log import note
from elelem.engine.messages import Document, Image, Message, well_formed
from elelem.engine.profile import ModelProfile

Json = dict[str, Any]

CONTINUE = Message.user("Continue.")
MAX_CACHE_MARKS = 4
CACHE_CONTROL = {"short": {"type": "ephemeral"}, "long": {"type": "ephemeral", "ttl": "1h"}}
_RESERVED = {"messages", "input", "model", "stream", "tools", "tool_choice"}


def dump(value: Any) -> bytes:
    try:
        try:
            return msgspec.json.encode(value)
        except UnicodeEncodeError:
            return msgspec.json.encode(_mended(value))
    except (TypeError, UnicodeEncodeError) as error:
        raise InvalidRequest(f"the request holds something that is not JSON: {error}") from None


def _mended(value: Any) -> Any:
    """The value without lone surrogates, as a tool's description or a file's name may have."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {_mended(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(item) for item in value]
    return value


def dump_items(items: Sequence[Json]) -> bytes:
    """The items with commas between them and no brackets."""
    return dump(items)[1:-1]


class EncodedHistory(ABC):
    """A conversation in one protocol's form.

    It waits in the memo of its last message, and the next round takes it from there and adds only
    what is new. Taking it out makes that round its one owner, so concurrent runs never share one.
    """

    def __init__(self, model: str, quirks: Quirks) -> None:
        self.model, self.quirks = model, quirks
        self.pieces: list[bytes] = []
        self.role = ""
        self.cache_hints: dict[int, str] = {}  # by piece; -1 is the system prompt
        self.previous_prompt_end: int | None = None
        self._key = (type(self), model, quirks)
        self._memo_key = (self._key, "message")
        self._before_last: tuple[Message, ...] = ()
        self._call_ids: set[str] = set()
        self._tools: tuple[ToolSpec, ...] = ()
        self._encoded_tools = b""

    @classmethod
    def body(
        cls, request: ModelRequest, quirks: Quirks, profile: ModelProfile, fields: Json
    ) -> bytes:
        """The request's body: `fields`, the caller's extra ones, the tools and the history."""
        messages = request.messages or (CONTINUE,)
        self, done = cls._take(messages, request.model, quirks)
        validate(messages[done:], self._call_ids)
        check_content(request.model, profile, messages[done:])
        self.extend(messages[done:])
        if request.tools is not self._tools:
            self._tools = request.tools
            self._encoded_tools = dump([self.tool(spec) for spec in request.tools])
        fields = {name: value for name, value in fields.items() if value is not None}
        extra = request.params.get("extra") or {}
        if reserved := _RESERVED & extra.keys():
            raise UnsupportedParameter(f"extra cannot set {min(reserved)}; use its own option")
        head = [dump(_merged(fields, extra))[:-1]]
        if request.tools:
            head += [b',"tools":', self._encoded_tools]
        body = b"".join([*head, *self.render(request, profile), b"}"])
        self._before_last = messages[:-1]  # without its holder, so that there is no cycle
        messages[-1].memo[self._key] = self
        return body

    @classmethod
    def _take(cls, messages: tuple[Message, ...], model: str, quirks: Quirks) -> tuple[Self, int]:
        key = (cls, model, quirks)
        for index in reversed(range(len(messages))):
            if earlier := messages[index].memo.pop(key, None):
                if earlier._before_last == messages[:index]:
                    return earlier, index + 1
                break
        return cls(model, quirks), 0

    def once(self, message: Message, encode: Callable[[Message], bytes]) -> bytes:
        """A message's encoding, kept for when the history before it is rewritten."""
        encoded: bytes | None = message.memo.get(self._memo_key)
        if encoded is None:
            encoded = message.memo[self._memo_key] = encode(message)
        return encoded

    def own_data(self, message: Message, protocol: str) -> Any:
        data = message.provider_data
        mine = data is not None and (data.protocol, data.model) == (protocol, self.model)
        return data.items if data and mine else None

    def call_id(self, given: str | None) -> str:
        """The id if every service takes it, else a digest, the same for a call and its result."""
        given, length = given or "", self.quirks.call_id_length
        if re.fullmatch(f"[A-Za-z0-9]{{{length}}}" if length else "[A-Za-z0-9_-]{1,40}", given):
            return given
        from hashlib import sha512

        digest = base64(sha512(given.encode("utf-8", "surrogatepass")).digest())
        return re.sub("[+/=]", "", digest)[: length or 24]

    def cache_marks(self, has_system: bool, end: int) -> dict[int, str]:
        """The lifetime of the cache mark for each piece that gets one; -1 is the system prompt."""
        marks = {at: hint for at, hint in self.cache_hints.items() if at >= 0 or has_system}
        if len(marks) > MAX_CACHE_MARKS:
            note("cache_hints_capped", f"kept the last {MAX_CACHE_MARKS} of {len(marks)}")
            marks = dict(list(marks.items())[-MAX_CACHE_MARKS:])
        # A mark looks back only so far, so the previous prompt's end gets one of its own.
        for at in (end, -1 if has_system else None, self.previous_prompt_end):
            if self.quirks.cache_marks and at is not None and len(marks) < MAX_CACHE_MARKS:
                marks.setdefault(at, "short")
        last_long = max((at for at in marks if marks[at] == "long"), default=-2)
        return {at: "long" if at <= last_long else "short" for at in marks}  # long ones come first

    @abstractmethod
    def extend(self, messages: Sequence[Message]) -> None:
        """Add whole units to `pieces`."""

    @abstractmethod
    def tool(self, spec: ToolSpec) -> Json: ...

    @abstractmethod
    def render(self, request: ModelRequest, profile: ModelProfile) -> list[bytes]:
        """The fields that hold the history, each after a comma."""


def _merged(fields: Json, extra: Mapping[str, Any]) -> Json:
    for name, value in extra.items():
        if value is None:
            fields.pop(name, None)
        elif isinstance(value, Mapping) and isinstance(fields.get(name), dict):
            fields[name] = {**fields[name], **value}
        else:
            fields[name] = value
    return fields


def tool_name(name: str) -> str:
    """A name that a model made up must not make every later request invalid."""
    return re.sub("[^A-Za-z0-9_-]", "_", name[:64])


def result_text(message: Message) -> str:
    return f"Error: {whole_text(message)}" if message.is_error else whole_text(message)


def whole_text(message: Message) -> str:
    texts = [message.text, *(getattr(part, "text", "") for part in message.parts)]
    return "\n\n".join(filter(None, texts))


def as_user_text(system: Message) -> str:
    return f"<system>\n{whole_text(system)}\n</system>"


def base64(data: bytes | None) -> str:
    return b2a_base64(data or b"", newline=False).decode()


def data_url(part: Image | Document) -> str:
    return f"data:{part.media_type};base64,{base64(part.data)}"


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
