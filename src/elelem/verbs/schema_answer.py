"""`ask --schema`: a turn whose reply must be JSON that fits a JSON Schema."""

from __future__ import annotations

import itertools
import json
from pathlib import Path
from typing import Any

from elelem.base.user_text import NotUtf8, read_user_text
from elelem.engine.errors import InvalidRequest, SchemaMismatch
from elelem.engine.typed_answers import ExpectedAnswer
from elelem.host.errors import HostError, UsageError
from elelem.host.events import TurnResult, TurnStarted
from elelem.host.session import Session
from elelem.host.text import visible

MAX_SCHEMA_CHARACTERS = 1 << 20
_TRIES = 3


class SchemaAnswer:
    """It is asked for in words, since few services hold a reply to a schema beside tool calls."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema, self._expected = schema, ExpectedAnswer(schema, strict=False)

    @classmethod
    def from_file(cls, name: str) -> SchemaAnswer:
        try:
            text = read_user_text(Path(name), "it", MAX_SCHEMA_CHARACTERS + 1)
            if len(text) > MAX_SCHEMA_CHARACTERS:
                raise ValueError("it is over 1 MiB")
            if not isinstance(schema := json.loads(text), dict):
                raise ValueError('it must be an object, such as {"type": "array"}')
            return cls(schema)
        except OSError as error:
            raise UsageError(
                f"--schema {name}: {error.strerror}; name a JSON Schema file"
            ) from None
        except (NotUtf8, InvalidRequest, ValueError, RecursionError) as error:
            raise UsageError(f"--schema {name}: {error}; correct the file") from None

    @property
    def wish(self) -> str:
        schema = json.dumps(self._schema, ensure_ascii=False, separators=(",", ":"))
        return f"\n\nGive your final answer as JSON alone, fitting this JSON Schema: {schema}"

    def require_in(self, session: Session) -> None:
        def keep_for_approve(event: TurnStarted) -> None:
            session.conversation.state.setdefault("pending", {})["schema"] = self._schema

        def object_to(result: TurnResult) -> str | None:
            if not (problem := self._problem(result)):
                return None
            if next(failures) >= min(_TRIES, session.settings.check_retries + 1):
                raise HostError(f"{problem}; loosen the schema, or try another model")
            return f"That is wrong, as {problem}\nAnswer again with only the corrected JSON."

        failures = itertools.count(1)
        session.on(TurnStarted, keep_for_approve).before_done(object_to)

    def printed(self, result: TurnResult) -> str:
        """Nothing, unless the turn came to an answer."""
        if result.status not in ("done", "check_failed") or self._problem(result):
            return ""
        value = self._expected.read(result.text, None)
        text = json.dumps(value, ensure_ascii=False)
        return text if visible(text) == text else json.dumps(value)

    def _problem(self, result: TurnResult) -> str | None:
        try:
            self._expected.read(result.text, None)
        except SchemaMismatch as error:
            return str(error)
        return None
