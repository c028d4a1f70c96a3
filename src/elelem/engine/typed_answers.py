"""Typed answers: ask for JSON of a shape, and read it from the reply."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from elelem.engine.driver import FinishReason, JsonSchema
from elelem.engine.errors import ResponseRefused, ResponseTruncated, SchemaMismatch
from elelem.engine.json_types import Json, JsonType, Mismatch
from elelem.engine.messages import Message
from elelem.engine.options import RunSetup

_OPENING = re.compile(r"[{[]")
_INSIDE = re.compile(r'"(?>(?:[^"\\]+|\\.)*)"?|[][{}]')


class ExpectedAnswer:
    """A Python type, or just a JSON Schema, in which case the value is plain JSON."""

    def __init__(self, into: Any, *, strict: bool) -> None:
        self._type = None if isinstance(into, dict) else JsonType(into)
        self.schema: Json = self._type.schema if self._type else into
        self._check: Callable[[Any], None] | None = None
        if strict or not self._type:  # now, so that a bad schema is refused before any request
            from elelem.engine.json_schema import schema_checker

            self._check = schema_checker(_closed(self.schema) if strict else self.schema)

    def ask_for(self, setup: RunSetup) -> None:
        """Providers enforce only objects, on some models. The rest is asked for in words."""
        if setup.profile.json_schema and "properties" in self.schema:
            setup.params.pop("json_mode", None)
            setup.params["json_schema"] = JsonSchema("structured_response", self.schema, True)
        else:
            schema = msgspec.json.encode(self.schema).decode()
            wish = f"Give your final answer as JSON alone, fitting this JSON Schema: {schema}"
            setup.system = f"{setup.system}\n\n{wish}".lstrip()

    def read(self, text: str, reason: FinishReason | None) -> Any:
        if reason in ("length", "context_exceeded"):
            raise ResponseTruncated(
                "the reply was cut off; raise max_output_tokens or ask for less"
            )
        if reason == "content_filter":
            raise ResponseRefused(f"the model refused to answer: {text or 'no reason was given'}")
        try:
            value = _find_json(text)
            if self._check:
                self._check(value)
            return self._type.convert(value) if self._type else value
        except (Mismatch, RecursionError) as error:
            raise SchemaMismatch(f"the reply does not fit the schema: {error}") from None

    def correction(self, error: SchemaMismatch) -> Message:
        return Message.user(
            f"That is wrong, as {error}\nAnswer again with only the corrected JSON."
        )


def _find_json(text: str) -> Any:
    """The whole text, else its code fence, else its longest span in brackets."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        problem = error
    fenced = re.sub(r"\A\w*\s", "", text.partition("```")[2].rpartition("```")[0])
    for candidate in (fenced, max(_bracketed(text), key=len, default="")):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(candidate)
    raise Mismatch(f"it is not valid JSON ({problem})")


def _bracketed(text: str) -> Iterator[str]:
    """Each outermost span in brackets, valid or not: a part of a broken answer is no answer."""
    start = depth = at = 0
    while found := (_INSIDE if depth else _OPENING).search(text, at):
        if not depth:
            start = found.start()
        at = found.end()
        if found[0] in ("{", "["):
            depth += 1
        elif found[0] in ("}", "]"):
            depth -= 1
        if not depth:
            yield text[start:at]
    if depth:
        yield text[start:]


def _closed(schema: Any) -> Any:
    """The schema with no room for fields that it does not name."""
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {key: _closed(value) for key, value in schema.items()}
    is_record = schema.get("type") == "object" and "properties" in schema
    return {"additionalProperties": False} | closed if is_record else closed
