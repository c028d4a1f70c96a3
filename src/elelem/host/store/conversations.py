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
from elelem.host.store import turn_rows
from elelem.host.store.database import Database, StateUnusable
from elelem.host.store.turn_rows import Mark, MarkKind, UndoneTurn
from elelem.host.text import one_line
from elelem.proof.verdict import Proof

_KILLED = "Interrupted before its result was saved; it may have been partly or wholly done."
UNREAD = ""  # matches no file's digest, so the file must be read before it is overwritten
_FORK = "(fork) "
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

    def of_all_projects(self, limit: int) -> Sequence[tuple[str, str, str, float]]:
        """The folder, id, title and time of the last change of each. The latest first."""
        query = (
            "SELECT project, id, title, updated FROM conversations ORDER BY updated DESC LIMIT ?"
        )
        rows = self.database.run(query, limit)
        return [(os.fsdecode(folder), id, title, used) for folder, id, title, used in rows]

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
        if not found:
            self._say_where(id)
        if len(found) != 1 or not id.strip():
            problem = "more than one conversation" if found else "no conversation"
            raise HostError(f"this project has {problem} named {id!r}; see `elelem history`")
        conversation = Conversation(self, found[0][0])
        conversation.refresh()
        return conversation

    def _say_where(self, id: str) -> None:
        """It is never opened from here: its paths and its records for undo are that folder's."""
        found = self.database.run(
            "SELECT id, project FROM conversations WHERE id BETWEEN ? AND ? LIMIT 2",
            *(one_line(id).lower() + end for end in ("", "~")),
        )
        if len(found) == 1 and id.strip():
            folder = os.fsdecode(found[0][1])
            way_out = "; go there to use it"
            if not os.path.isdir(folder):
                way_out = ", which has been moved or deleted; give the folder that path again"
            raise HostError(f"this project has no conversation {id}: it is in {folder}{way_out}")

    def having(self, turn: str) -> Sequence[Conversation]:
        """The one in which a turn was taken, and the forks that inherited it."""
        run = self.database.run
        family = turn_rows.family(run, turn.partition(":")[0])
        return [self.open(id) for id in family if turn in turn_rows.turns_of(run, id)]

    def turns_of_family(self, id: str, *, but_its_own: bool = False) -> set[str]:
        """Those of a conversation, and of all that it is related to by forks."""
        run = self.database.run
        family = (each for each in turn_rows.family(run, id) if not (but_its_own and each == id))
        return {turn for each in family for turn in turn_rows.turns_of(run, each)}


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
        self.next_turn_id = _new_turn_id(id)  # for what a hook changes just before that turn
        self._next = 0
        self._updated: float | None = None

    @property
    def turn_id(self) -> str:
        """Names the latest turn, which began with the user's last prompt. No name is reused."""
        last = self._last_prompts(1)
        return last[0].turn if last else f"{self.id}:"

    @property
    def latest_prompt(self) -> str:
        last = self._last_prompts(1)
        return self._read(f"position = {last[0].position:d}")[0].text if last else ""

    @property
    def has_begun(self) -> bool:
        """Whether it is stored, even if all its turns have been undone."""
        return self._updated is not None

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

    def prompts(self) -> dict[str, Message]:
        """The prompt that began each turn, by the turn's id, oldest first."""
        turns = (mark.turn for mark in self.marks() if mark.kind == "prompt")
        return dict(zip(turns, self._read("kind = 'prompt'"), strict=True))

    def latest_turn(self) -> list[Message]:
        """The latest prompt and all that was said after it, whatever has been compacted since."""
        start = next((mark.position for mark in self._last_prompts(1)), 0)
        return self._read(f"kind != 'rewrite' AND position >= {start:d}")

    def marks(self) -> list[Mark]:
        return turn_rows.marks(self._database.run, self.id)

    def undone_turns(self) -> list[UndoneTurn]:
        """The next one to bring back comes last."""
        return turn_rows.undone(self._database.run, self.id)

    def messages_of(self, undone: UndoneTurn) -> list[Message]:
        return Conversation(self.owner, turn_rows.aside(self.id, undone.number)).everything()

    def all_turns(self) -> set[str]:
        """The ids of its turns, the undone ones included."""
        return turn_rows.turns_of(self._database.run, self.id)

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
            with self._saving(message.text) as run:
                self._insert("prompt" if starts_turn else "message", [message])
                if starts_turn:
                    turn, self.next_turn_id = self.next_turn_id, _new_turn_id(self.id)
                    turn_rows.add_mark(run, self.id, Mark(self._next, turn, "prompt", self._cwd))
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

    def add_note(
        self, note: Message, kind: MarkKind, turns: Sequence[str], unread: Sequence[str] = ()
    ) -> None:
        """Say where the changes of `turns` stand. The `unread` files may not be overwritten."""
        self._answer_open_calls(NOT_RUN)
        with self._database.transaction() as run:  # what is unsaved belongs to the next prompt
            self._insert("message", [note])
            for turn in turns:
                turn_rows.add_mark(run, self.id, Mark(self._next, turn, kind))
            for path in set(unread) - self.seen.keys():
                turn_rows.save_seen(run, self.id, self._next, os.fsencode(path), UNREAD)
        self._next += 1
        self.messages.append(note)
        self.seen.update(dict.fromkeys(set(unread) - self.seen.keys(), UNREAD))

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

    def reread_pause(self) -> None:
        """With the secrets that have been learnt since it was read."""
        for (pause,) in self._database.run("SELECT pause FROM conversations WHERE id = ?", self.id):
            self.pause = pause and self.owner.redact.unsealed(pause)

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

    def rewind(self, *, had_files: bool = False) -> Message | None:
        """Take back the latest turn, and return its prompt. The turn is kept for `bring_back`."""
        if not (last := self._last_prompts(2)):
            return None
        start, follows = last[0], last[1].turn if last[1:] else None
        prompt = self._read(f"position = {start.position:d}")[0]
        with self._moving_turn(start.cwd) as run:
            number = max((each.number for each in self.undone_turns()), default=0) + 1
            turn = UndoneTurn(number, start.turn, start.position, follows, had_files, self._cwd)
            turn_rows.set_aside(run, self.id, turn)
        return prompt

    def bring_back(self) -> None:
        """Put the turn that was taken back last at the end. No call may be open."""
        turn = self.undone_turns()[-1]
        with self._moving_turn(turn.cwd) as run:
            turn_rows.bring_back(run, self.id, turn, self._next)

    def withdraw_prompt(self) -> None:
        """Take back a turn that could not begin, and with it a conversation that has no other."""
        if self.rewind():
            with self._database.transaction() as run:
                turn_rows.drop_undone(run, self.id, self.undone_turns()[-1])
        if not self._next and not self.undone_turns():
            self._delete_rows()
            self._updated, self.flags, self.state = None, {}, {}

    def fork(self) -> Conversation:
        """A new conversation with all that this one has. Calls that wait stay with this one."""
        fork = self.owner.new()
        with self.held(), self._database.transaction() as run:
            if not self.has_begun:
                raise HostError("this conversation is empty, so there is nothing to fork")
            [(title,)] = run("SELECT title FROM conversations WHERE id = ?", self.id)
            run(
                "INSERT INTO conversations SELECT ?1, project, ?2, ?3, ?3, flags, state, NULL"
                " FROM conversations WHERE id = ?4",
                *(fork.id, _FORK + title.removeprefix(_FORK), time.time(), self.id),
            )
            turn_rows.copy(run, self.id, fork.id)
        fork.refresh()
        return fork

    @property
    def _cwd(self) -> str:
        """As JSON, since a folder's name need not be UTF-8."""
        return json.dumps(self.state.get("cwd", "."))

    @contextmanager
    def _moving_turn(self, cwd: str | None) -> Iterator[turn_rows.Run]:
        """The model goes on in `cwd`, where the messages that it then has left it."""
        state = self.state | ({"cwd": json.loads(cwd)} if cwd else {})
        state.pop("pending", None)
        with self._saving() as run:
            yield run
            run("DELETE FROM started_calls WHERE conversation = ?", self.id)
            saved = self.owner.redact(json.dumps(state))
            run("UPDATE conversations SET pause = NULL, state = ? WHERE id = ?", saved, self.id)
        self._updated = None
        self.refresh()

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
            turn_rows.delete(run, self.id)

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
        unsaved = {path: self.seen[path] for path in self.seen.unsaved if path in self.seen}
        self.seen.clear()
        self.seen.update({os.fsdecode(path): digest for path, digest in seen} | unsaved)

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
                turn_rows.save_seen(run, self.id, self._next, os.fsencode(path), self.seen[path])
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

    def _last_prompts(self, count: int) -> list[Mark]:
        """The latest first."""
        rows = self._database.run(
            "SELECT position, turn, kind, cwd FROM turn_marks"
            " WHERE conversation = ? AND kind = 'prompt' ORDER BY position DESC LIMIT ?",
            *(self.id, count),
        )
        return [Mark(*row) for row in rows]


def _new_turn_id(conversation: str) -> str:
    return f"{conversation}:{os.urandom(6).hex()}"


def _in_call_order(messages: Sequence[Message]) -> list[Message]:
    """Results are saved as they arrive, but sent in the order of their calls."""
    ordered: list[Message] = []
    for head, *results in units(messages):
        ids: list[str | None] = [call.id for call in head.tool_calls]
        ordered += [head, *sorted(results, key=lambda result: ids.index(result.tool_call_id))]
    return ordered
