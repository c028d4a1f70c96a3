"""The last filter before a provider: whatever road a known secret took, it stops here."""

from __future__ import annotations

import json
from collections.abc import Callable

from msgspec.structs import replace

from elelem.base.secrets import Redactor
from elelem.engine.driver import ModelRequest, ToolSpec
from elelem.engine.messages import Message, Text


class OutgoingFilter:
    """What it has seen comes back as the same objects, so drivers keep their encodings."""

    def __init__(self, redact: Redactor) -> None:
        self._redact = redact
        self._generation = -1
        self._given = self._sent = ModelRequest(model="", messages=())

    def __call__(self, request: ModelRequest) -> ModelRequest:
        given, sent = self._given, self._sent
        if self._generation != self._redact.generation:
            self._generation = self._redact.generation
            given = sent = ModelRequest(model="", messages=())
        known = len(given.messages)
        if request.messages[:known] != given.messages:
            known = 0
        is_same_system, are_same_tools = (
            request.system == given.system,
            request.tools is given.tools,
        )
        self._given, self._sent = (
            request,
            replace(
                request,
                system=sent.system if is_same_system else self._redact(request.system),
                tools=sent.tools if are_same_tools else self._tools(request.tools),
                messages=(*sent.messages[:known], *map(self._message, request.messages[known:])),
            ),
        )
        return self._sent

    def _message(self, message: Message) -> Message:
        if message.role == "assistant":  # a provider's own words, which it may have signed
            return message
        return with_texts(message, self._redact)

    def _tools(self, tools: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
        def filtered(tool: ToolSpec) -> ToolSpec:
            schema = json.loads(self._redact(json.dumps(tool.schema, ensure_ascii=False)))
            return replace(tool, description=self._redact(tool.description), schema=schema)

        text = repr(tools)
        return tools if self._redact(text) == text else tuple(map(filtered, tools))


def with_texts(message: Message, change: Callable[[str], str]) -> Message:
    """The same object, if nothing changes."""
    text = change(message.text)
    parts = tuple(Text(change(p.text)) if isinstance(p, Text) else p for p in message.parts)
    is_same = text == message.text and parts == message.parts
    return message if is_same else replace(message, text=text, parts=parts)
