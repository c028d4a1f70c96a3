"""An agent task's finished rounds, kept so that it can go on after a crash."""

import json
from collections.abc import Callable
from typing import Protocol

import msgspec

from elelem.agentlang import ExecutionError
from elelem.agentlang.calls import CallContext
from elelem.engine.messages import Message

_VERSION = 1


class Journal(Protocol):
    """Both are called on the run's event loop. `key` is the call's idempotency key."""

    def load(self, key: str) -> str | None: ...
    def save(self, key: str, rounds: str) -> None: ...


class _Rounds(msgspec.Struct, frozen=True):
    version: int
    messages: list[Message]


class SavedRounds:
    """Turns messages into a journal's text, and back. With no journal, nothing is kept."""

    def __init__(self, journal: Journal | None, redact: Callable[[str], str]) -> None:
        self._journal, self._redact = journal, redact

    def load(self, call: CallContext) -> list[Message]:
        if not self._journal or not (text := self._journal.load(call.idempotency_key)):
            return []
        if json.loads(text)["version"] != _VERSION:
            raise ExecutionError("this task's rounds were saved by a newer elelem; upgrade")
        return msgspec.json.decode(text, type=_Rounds).messages

    def save(self, call: CallContext, messages: list[Message]) -> None:
        if self._journal:
            text = msgspec.json.encode(_Rounds(_VERSION, messages)).decode()
            self._journal.save(call.idempotency_key, self._redact(text))
