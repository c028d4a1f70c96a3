"""Typed answers: ask for JSON of a shape, and read it from the reply."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from elelem.engine.driver import FinishReason, JsonSchema
from elelem.engine.errors import ResponseRefused, ResponseTruncated, SchemaMismatch
from elelem.engine.json_types import Json, JsonType
from elelem.engine.messages import Message
from elelem.engine.mismatch import Mismatch
from elelem.engine.options import RunSetup

_OPENING = re.compile(r"[{[]")
_INSIDE = re.compile(r'"(?>(?:[^"\\]+|\\.)*)"?|[][{}]')
_THINKING = r"(?:think|thinking|thought|reasoning|analysis|scratchpad)"
_THINKING_TAG = re.compile(rf"</?{_THINKING}\s*>|\[/?think\]", re.IGNORECASE)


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
    """The whole text. Else, past any thinking: the rest, its code fence, or its longest span."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        problem = error
    text = _without_thinking(text)
    fenced = re.sub(r"\A\w*\s", "", text.partition("```")[2].rpartition("```")[0])
    spans = (text[start:end] for start, end in _bracketed(text))
    for candidate in (text, fenced, max(spans, key=len, default="")):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(candidate)
    raise Mismatch(f"it is not valid JSON ({problem})")


def _without_thinking(text: str) -> str:
    """Some servers leave reasoning in the text, in tags. Their template may hold the first tag."""
    answer = ""
    while tag := _first_tag(text):
        before, text = text[: tag.start()], text[tag.end() :]
        if "/" in tag[0]:
            answer = ""
            continue
        answer += before
        closing = re.escape(f"{tag[0][0]}/{tag[0][1:-1].strip()}")
        if end := re.search(rf"{closing}\s*[]>]", text, re.IGNORECASE):
            text = text[end.end() :]
        elif not answer.strip():
            return ""  # the model never got as far as an answer
    return answer + text


def _first_tag(text: str) -> re.Match[str] | None:
    """The first tag of thinking that is not in a string of valid JSON."""
    tag = _THINKING_TAG.search(text)
    for start, end in _bracketed(text):
        if tag is None or tag.start() <= start:
            break
        if tag.start() < end:
            try:
                msgspec.json.decode(text[start:end])
            except msgspec.DecodeError:
                break
            tag = _THINKING_TAG.search(text, end)
    return tag


def _bracketed(text: str) -> Iterator[tuple[int, int]]:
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
            yield start, at
    if depth:
        yield start, len(text)


def _closed(schema: Any) -> Any:
    """The schema with no room for fields that it does not name."""
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {key: _closed(value) for key, value in schema.items()}
    is_record = schema.get("type") == "object" and "properties" in schema
    return {"additionalProperties": False} | closed if is_record else closed
