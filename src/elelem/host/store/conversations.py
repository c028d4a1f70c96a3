"""Conversations, saved message by message."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from elelem.base.locks import claimed
from elelem.base.secrets import Redactor, missing_key
from elelem.engine.history_rules import units
from elelem.engine.messages import Message, ToolCall
from elelem.engine.tool_execution import NOT_RUN, failed
from elelem.host.errors import HostError
from elelem.host.flags import Flags
from elelem.host.store.database import Database, StateUnusable
from elelem.host.text import one_line
from elelem.proof.verdict import Proof

_KILLED = "Interrupted before its result was saved; it may have been partly or wholly done."
_STAMP_SECONDS = 1  # renewing `updated` doubles the pages that a message writes
_LATEST_VERDICT = """
    SELECT verdict FROM proofs WHERE conversation = conversations.id AND NOT EXISTS (
        SELECT 1 FROM messages WHERE conversation = proofs.conversation
        AND position >= proofs.position AND kind = 'prompt'
    ) ORDER BY position DESC LIMIT 1
"""


class Summary(Struct, frozen=True):
    id: str
    title: str
    created: float
    updated: float
    waiting: bool
    verdict: str | None  # on its latest turn


class Conversations:
    """One project's conversations."""

    def __init__(self, database: Database, root: Path, redact: Redactor) -> None:
        self.database, self.project, self.redact = database, os.fsencode(root), redact

    def new(self) -> Conversation:
        """It is stored with its first message."""
        return Conversation(self, os.urandom(5).hex())

    def list(self, limit: int = -1) -> Sequence[Summary]:
        """The latest first."""
        rows = self.database.run(
            f"SELECT id, title, created, updated, pause IS NOT NULL, ({_LATEST_VERDICT})"
            " FROM conversations WHERE project = ? ORDER BY updated DESC LIMIT ?",
            self.project,
            limit,
        )
        return [
            Summary(id, title, made, used, bool(waits), verdict)
            for id, title, made, used, waits, verdict in rows
        ]

    def latest(self) -> Conversation:
        for summary in self.list(1):
            return self.open(summary.id)
        raise HostError("this project has no conversation yet; start one with `elelem ask`")

    def open(self, id: str) -> Conversation:
        """By its id, or by the start of it."""
        found = self.database.run(
            "SELECT id FROM conversations WHERE id BETWEEN ? AND ? AND +project = ? LIMIT 2",
            *(one_line(id).lower() + end for end in ("", "~")),
            self.project,
        )
        if len(found) != 1 or not id.strip():
            problem = "more than one conversation" if found else "no conversation"
            raise HostError(f"this project has {problem} named {id!r}; see `elelem history`")
        conversation = Conversation(self, found[0][0])
        conversation.refresh()
        return conversation


class SeenFiles(dict[str, str]):
    """The digest of each file as the agent last saw it. Changes are saved with the next message."""

    def __init__(self) -> None:
        self.unsaved: set[str] = set()

    def __setitem__(self, path: str, digest: str) -> None:
        super().__setitem__(path, digest)
        self.unsaved.add(path)


class Conversation:
    """`messages` is what the model is sent. Compaction shortens that, but `everything` stays.

    `state` is JSON that the host and plugins keep with the conversation.
    """

    def __init__(self, owner: Conversations, id: str) -> None:
        self.id, self.owner, self._database = id, owner, owner.database
        self.messages: list[Message] = []
        self.flags: Flags = {}
        self.state: dict[str, Any] = {}
        self.seen = SeenFiles()
        self.pause: str | None = None
        self._next = 0
        self._updated: float | None = None

    @property
    def turn_id(self) -> str:
        """Names the latest turn, which began with the user's last prompt."""
        return f"{self.id}:{self._last_prompt()}"

    @property
    def latest_prompt(self) -> str:
        position = self._last_prompt()
        return "" if position is None else self._read(f"position = {position:d}")[0].text

    @property
    def open_calls(self) -> list[ToolCall]:
        answered = set()
        for message in reversed(self.messages):
            if message.role != "tool":
                return [call for call in message.tool_calls if call.id not in answered]
            answered.add(message.tool_call_id)
        return []

    def everything(self) -> list[Message]:
        """All that was said, whatever has been compacted since."""
        return self._read("kind != 'rewrite'")

    def proofs(self) -> list[tuple[int, Proof]]:
        """Each turn's proof, after the number of messages in `everything` that came before it."""
        rows = self._database.run(
            "SELECT (SELECT count(*) FROM messages WHERE conversation = ?1 AND kind != 'rewrite'"
            " AND position < proofs.position), proof FROM proofs WHERE conversation = ?1"
            " ORDER BY position",
            self.id,
        )
        return [(count, msgspec.convert(json.loads(proof), Proof)) for count, proof in rows]

    def add_proof(self, proof: Proof) -> None:
        text = self.owner.redact(json.dumps(msgspec.to_builtins(proof), ensure_ascii=False))
        row = self.id, self._next, proof.verdict, text.encode(errors="replace").decode()
        self._database.run("REPLACE INTO proofs VALUES (?, ?, ?, ?)", *row)

    def add(self, message: Message, *, starts_turn: bool = False) -> None:
        # A save that failed earlier, as on a full disk, must not leave the history invalid.
        if message.role != "tool":
            self._answer_open_calls(NOT_RUN)
        elif all(call.id != message.tool_call_id for call in self.open_calls):
            raise HostError("a result cannot be saved, since its call was not")
        if starts_turn or time.time() - (self._updated or 0) > _STAMP_SECONDS:
            with self._saving(message.text):
                self._insert("prompt" if starts_turn else "message", [message])
        else:
            with self._saving_seen() if self.seen.unsaved else nullcontext():
                self._insert("message", [message])
        self._next += 1
        self.messages.append(message)
        if message.role == "tool" and self.messages[-2].role == "tool" and not self.open_calls:
            start = len(self.messages) - 2
            while self.messages[start].role == "tool":
                start -= 1
            self.messages[start:] = _in_call_order(self.messages[start:])

    def mark_started(self, call: ToolCall) -> None:
        statement = "INSERT OR IGNORE INTO started_calls VALUES (?, ?)"
        try:
            self._database.run(statement, self.id, call.id)
        except StateUnusable:
            if mark := self._start_mark(call):
                mark.touch()

    def _start_mark(self, call: ToolCall) -> Path | None:
        """An empty file, which even a full disk takes, says what the database could not."""
        path, name = self._database.path, crc32(ascii(call.id).encode())
        return path and path.with_name("locks") / f"{self.id}-started-{name:08x}"

    def close_open_calls(self, why_not_run: str = NOT_RUN) -> None:
        """Answer the calls that a killed process or an abandoned pause left open."""
        if self.pause:
            self.set_pause(None)
        self._answer_open_calls(why_not_run)

    def _answer_open_calls(self, why_not_run: str) -> None:
        for call in self.open_calls:
            query = "SELECT 1 FROM started_calls WHERE conversation = ? AND call = ?"
            mark = self._start_mark(call)
            started = self._database.run(query, self.id, call.id) or (mark and mark.exists())
            self.add(Message.result(call.id, failed(_KILLED if started else why_not_run)))
            if mark:
                mark.unlink(missing_ok=True)

    def set_pause(self, pause: str | None) -> None:
        with self._saving() as run:
            saved = pause and self.owner.redact.sealed(pause)
            run("UPDATE conversations SET pause = ? WHERE id = ?", saved, self.id)
        self.pause = pause

    def check_keys_of(self, waiting: ToolCall) -> None:
        """A call must run as it was shown, or not at all."""
        if name := missing_key(repr(waiting.arguments)):
            raise HostError(
                f"the waiting {waiting.name} call holds the value of {name}, which is never "
                f"saved; set {name} as it was and approve again, or deny the call"
            )

    def rewrite(self, messages: Sequence[Message]) -> None:
        """From now on the model is sent these instead."""
        with self._saving() as run:
            run(
                "UPDATE messages SET replaced_at = ?"
                " WHERE conversation = ? AND replaced_at IS NULL",
                self._next,
                self.id,
            )
            self._insert("rewrite", messages)
        self._next += len(messages)
        self.messages = list(messages)

    def rewind(self) -> Message | None:
        """Take back the latest turn, and return its prompt."""
        position = self._last_prompt()
        if position is None:
            return None
        prompt = self._read(f"position = {position:d}")[0]
        with self._saving() as run:
            where = "WHERE conversation = ? AND"
            run(f"DELETE FROM messages {where} position >= ?", self.id, position)
            run(
                f"UPDATE messages SET replaced_at = NULL {where} replaced_at > ?", self.id, position
            )
            run(f"DELETE FROM proofs {where} position > ?", self.id, position)
            run("DELETE FROM started_calls WHERE conversation = ?", self.id)
            run("UPDATE conversations SET pause = NULL WHERE id = ?", self.id)
        self._updated = None
        self.refresh()
        return prompt

    def withdraw_prompt(self) -> None:
        """Take back a turn that could not begin, and with it a conversation that has no other."""
        self.rewind()
        if not self._next:
            self._delete_rows()
            self._updated, self.flags, self.state = None, {}, {}

    def save(self) -> None:
        """Store `state` and `flags`, if the conversation has begun."""
        if self._updated is not None:
            with self._saving() as run:
                texts = (self.owner.redact(json.dumps(each)) for each in (self.flags, self.state))
                run("UPDATE conversations SET flags = ?, state = ? WHERE id = ?", *texts, self.id)

    def delete(self) -> None:
        with self.held():
            self._delete_rows()
        self._database.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def _delete_rows(self) -> None:
        with self._database.transaction() as run:
            run("DELETE FROM conversations WHERE id = ?", self.id)
            for table in ("messages", "started_calls", "seen_files", "baselines", "proofs"):
                run(f"DELETE FROM {table} WHERE conversation = ?", self.id)

    def close_storage(self) -> None:
        """For a conversation that has a database of its own, in memory."""
        self._database.close()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Be the only one to work on this conversation, starting from its latest state."""
        lock: AbstractContextManager[None] = nullcontext()
        if path := self._database.path:
            self._database.run("SELECT 1")  # makes the state folder
            refusal = f"another elelem is working on conversation {self.id}; wait for it to stop"
            lock = claimed(path.with_name("locks") / self.id, HostError(refusal))
        with lock:
            self.refresh()
            yield

    def refresh(self) -> None:
        """Catch up with what other processes have saved."""
        run = self._database.run
        rows = run("SELECT updated, flags, state, pause FROM conversations WHERE id = ?", self.id)
        if not rows and self._updated is not None:
            raise HostError(f"conversation {self.id} has been deleted; start a new one")
        last = run("SELECT max(position) FROM messages WHERE conversation = ?", self.id)[0][0]
        following = 0 if last is None else last + 1
        if not rows or (rows[0][0], following) == (self._updated, self._next):
            return
        self._next = following
        self._updated, flags, state, pause = rows[0]
        self.pause = pause and self.owner.redact.unsealed(pause)
        self.flags, self.state = json.loads(flags), json.loads(state)
        self.messages = self._read("replaced_at IS NULL")
        seen = run("SELECT path, digest FROM seen_files WHERE conversation = ?", self.id)
        self.seen.update((os.fsdecode(path), digest) for path, digest in seen)

    @contextmanager
    def _saving(self, title: str = "") -> Iterator[Any]:
        now, redact = time.time(), self.owner.redact
        with self._saving_seen() as run:
            if self._updated is None:
                run(
                    "INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?, '{}', NULL)",
                    *(self.id, self.owner.project, one_line(redact(title), 80), now, now),
                    redact(json.dumps(self.flags)),
                )
            else:
                run("UPDATE conversations SET updated = ? WHERE id = ?", now, self.id)
            yield run
        self._updated = now

    @contextmanager
    def _saving_seen(self) -> Iterator[Any]:
        unsaved = [path for path in list(self.seen.unsaved) if path in self.seen]
        with self._database.transaction() as run:
            for path in unsaved:
                row = self.id, os.fsencode(path), self.seen[path]
                run("INSERT OR REPLACE INTO seen_files VALUES (?, ?, ?)", *row)
            yield run
        self.seen.unsaved.difference_update(unsaved)

    def _insert(self, kind: str, messages: Sequence[Message]) -> None:
        for position, message in enumerate(messages, self._next):
            body = self.owner.redact(msgspec.json.encode(message).decode())
            row = self.id, position, kind, body
            self._database.run("INSERT INTO messages VALUES (?, ?, ?, ?, NULL)", *row)

    def _read(self, condition: str) -> list[Message]:
        query = (
            f"SELECT body FROM messages WHERE conversation = ? AND {condition} ORDER BY position"
        )
        decode = msgspec.json.Decoder(Message).decode
        return _in_call_order([decode(body) for (body,) in self._database.run(query, self.id)])

    def _last_prompt(self) -> int | None:
        rows = self._database.run(
            "SELECT position FROM messages WHERE conversation = ? AND kind = 'prompt'"
            " ORDER BY position DESC LIMIT 1",
            self.id,
        )
        return rows[0][0] if rows else None


def _in_call_order(messages: Sequence[Message]) -> list[Message]:
    """Results are saved as they arrive, but sent in the order of their calls."""
    ordered: list[Message] = []
    for head, *results in units(messages):
        ids: list[str | None] = [call.id for call in head.tool_calls]
        ordered += [head, *sorted(results, key=lambda result: ids.index(result.tool_call_id))]
    return ordered
