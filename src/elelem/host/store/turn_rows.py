"""Moves the rows of a conversation's turns: aside for undo, back for redo, and into a fork.

An undone turn's rows stay in their tables, under the key that `aside` gives. Each function takes
the `run` of an open transaction, or of the database if it only reads.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from elelem.engine.messages import Message
from elelem.engine.state import new_id

Run = Callable[..., list[Any]]
# A prompt begins a turn. A note tells the model that a turn's changes are undone, or in place.
MarkKind = Literal["prompt", "undone", "in_place"]

_BY_POSITION = ("messages", "turn_marks", "seen_before", "proofs")
_INHERITED = (*_BY_POSITION, "seen_files", "started_calls", "baselines", "undone_turns")
_WITH_UNDONE = "conversation BETWEEN ?1 AND ?1 || ' ~'"


class Mark(Struct, frozen=True):
    """What the message at `position` says of a turn. `cwd` is the folder that a turn began in."""

    position: int
    turn: str
    kind: MarkKind
    cwd: str | None = None


class UndoneTurn(Struct, frozen=True):
    """A turn whose messages were taken back, from `position` on."""

    number: int
    turn: str
    position: int  # -1 once the messages before it are no longer those that it had
    follows: str | None  # the turn before it
    had_files: bool  # whether its changes to files were undone when its messages were
    cwd: str | None  # the folder that it ended in


def aside(conversation: str, number: int) -> str:
    return f"{conversation} {number}"


def marks(run: Run, conversation: str) -> list[Mark]:
    query = "SELECT position, turn, kind, cwd FROM turn_marks WHERE conversation = ? ORDER BY 1"
    return [Mark(*row) for row in run(query, conversation)]


def add_mark(run: Run, conversation: str, mark: Mark) -> None:
    row = conversation, mark.position, mark.turn, mark.kind, mark.cwd
    run("INSERT INTO turn_marks VALUES (?, ?, ?, ?, ?)", *row)


def undone(run: Run, conversation: str) -> list[UndoneTurn]:
    """The next one to redo comes last."""
    rows = run(
        "SELECT number, turn, position, follows, had_files, cwd FROM undone_turns"
        " WHERE conversation = ? ORDER BY number",
        conversation,
    )
    return [UndoneTurn(*row) for row in rows]


def save_seen(run: Run, conversation: str, position: int, path: bytes, digest: str) -> None:
    """The digest that this replaces is kept, for when the message at `position` is undone."""
    query = "SELECT digest FROM seen_files WHERE conversation = ? AND path = ?"
    earlier = next((each for (each,) in run(query, conversation, path)), None)
    if earlier != digest:
        row = conversation, position, path, earlier
        run("INSERT OR IGNORE INTO seen_before VALUES (?, ?, ?, ?)", *row)
        run("REPLACE INTO seen_files VALUES (?, ?, ?)", conversation, path, digest)


def set_aside(run: Run, conversation: str, turn: UndoneTurn) -> None:
    key, start = aside(conversation, turn.number), turn.position
    _take_back_seen(run, conversation, key, start)
    for table in ("messages", "turn_marks", "proofs"):
        first = start + 1 if table == "proofs" else start  # a proof comes after its turn
        query = f"UPDATE {table} SET conversation = ? WHERE conversation = ? AND position >= ?"
        run(query, key, conversation, first)
    run(
        "UPDATE messages SET replaced_at = NULL WHERE conversation = ? AND replaced_at > ?",
        *(conversation, start),
    )
    row = turn.number, turn.turn, start, turn.follows, turn.had_files, turn.cwd
    run("INSERT INTO undone_turns VALUES (?, ?, ?, ?, ?, ?, ?)", conversation, *row)


def _take_back_seen(run: Run, conversation: str, key: str, start: int) -> None:
    """What the model saw in messages that it no longer has, it has not seen."""
    since = "FROM seen_before WHERE conversation = ? AND position >= ?"
    oldest = dict(run(f"SELECT path, digest {since} ORDER BY position DESC", conversation, start))
    for path, digest in oldest.items():
        query = "UPDATE seen_files SET conversation = ? WHERE conversation = ? AND path = ?"
        run(query, key, conversation, path)
        if digest is not None:
            run("INSERT INTO seen_files VALUES (?, ?, ?)", conversation, path, digest)
    run(f"DELETE {since}", conversation, start)


def bring_back(run: Run, conversation: str, turn: UndoneTurn, start: int) -> None:
    """Put an undone turn at the conversation's end, which is `start`."""
    key = aside(conversation, turn.number)
    [(first, compacted_at)] = run(
        "SELECT position, replaced_at FROM messages WHERE conversation = ? AND kind = 'prompt'", key
    )
    if start == turn.position:
        query = "UPDATE messages SET replaced_at = ? WHERE conversation = ? AND replaced_at IS NULL"
        run(query, compacted_at, conversation)
    else:  # a summary would leave out what has been said since, so the messages return in full
        run("DELETE FROM messages WHERE conversation = ? AND kind = 'rewrite'", key)
        run("UPDATE messages SET replaced_at = NULL WHERE conversation = ?", key)
        _rename_clashing_calls(run, conversation, key)
        run("UPDATE undone_turns SET position = -1 WHERE conversation = ?", conversation)
    for table in ("messages", "turn_marks", "proofs"):
        run(
            f"UPDATE OR REPLACE {table} SET conversation = ?, position = position + ?"
            " WHERE conversation = ?",
            *(conversation, start - first, key),
        )
    for path, digest in run("SELECT path, digest FROM seen_files WHERE conversation = ?", key):
        save_seen(run, conversation, start, path, digest)
    drop_undone(run, conversation, turn)


def _rename_clashing_calls(run: Run, conversation: str, key: str) -> None:
    """Some servers number their calls, so the turns since may have used the same ids."""
    query = "SELECT position, body FROM messages WHERE conversation = ? ORDER BY position"
    decode = msgspec.json.Decoder(Message).decode
    used = {call.id for _, body in run(query, conversation) for call in decode(body).tool_calls}
    ids: dict[str | None, str] = {}
    for position, body in run(query, key):
        renamed = message = decode(body)
        if calls := message.tool_calls:
            ids = {call.id: f"call_{new_id()}" if call.id in used else call.id for call in calls}
            used.update(ids.values())
            calls = tuple(replace(call, id=ids[call.id]) for call in calls)
            if calls != message.tool_calls:  # the provider's own data holds the old ids
                renamed = replace(message, tool_calls=calls, provider_data=None)
        elif message.role == "tool":
            renamed = replace(message, tool_call_id=ids[message.tool_call_id])
        if renamed != message:
            row = msgspec.json.encode(renamed).decode(), key, position
            run("UPDATE messages SET body = ? WHERE conversation = ? AND position = ?", *row)


def drop_undone(run: Run, conversation: str, turn: UndoneTurn) -> None:
    for table in (*_BY_POSITION, "seen_files"):
        run(f"DELETE FROM {table} WHERE conversation = ?", aside(conversation, turn.number))
    run("DELETE FROM undone_turns WHERE conversation = ? AND number = ?", conversation, turn.number)


def copy(run: Run, conversation: str, fork: str) -> None:
    for table in _INHERITED:
        _, *others = (column for _, column, *_ in run(f"PRAGMA table_info({table})"))
        run(
            f"INSERT INTO {table} SELECT ?2 || substr(conversation, length(?1) + 1),"
            f" {', '.join(others)} FROM {table} WHERE {_WITH_UNDONE}",
            *(conversation, fork),
        )
    run("INSERT INTO forks VALUES (?, ?)", fork, _origin(run, conversation))


def delete(run: Run, conversation: str) -> None:
    for table in _INHERITED:
        run(f"DELETE FROM {table} WHERE {_WITH_UNDONE}", conversation)


def family(run: Run, conversation: str) -> list[str]:
    """The conversations that have the same beginning as this one, which may have been deleted."""
    query = (
        "SELECT id FROM conversations"
        " WHERE id = ?1 OR id IN (SELECT conversation FROM forks WHERE origin = ?1)"
    )
    return [id for (id,) in run(query, _origin(run, conversation))]


def turns_of(run: Run, conversation: str) -> set[str]:
    """Those whose prompts it has, undone or not."""
    query = f"SELECT turn FROM turn_marks WHERE {_WITH_UNDONE} AND kind = 'prompt'"
    return {turn for (turn,) in run(query, conversation)}


def _origin(run: Run, conversation: str) -> str:
    rows = run("SELECT origin FROM forks WHERE conversation = ?", conversation)
    return rows[0][0] if rows else conversation
