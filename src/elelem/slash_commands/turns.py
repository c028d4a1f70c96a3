"""/diff, /undo, /redo and /rewind."""

import asyncio
import contextlib
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import islice
from typing import get_args

from elelem.base.text import counted
from elelem.base.threads import call_off_loop, finish_off_loop
from elelem.host.display.changes import PAST, files_moved, refusal, stat_table
from elelem.host.display.tables import columns
from elelem.host.errors import HostError
from elelem.host.events import Notice
from elelem.host.failures import explain
from elelem.host.rewinding.rewinder import Move, Moved, Rewinder, Scope, rewinding
from elelem.host.session import Session
from elelem.host.text import one_line
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Conflict

_FILES_LISTED = 50
# Typing narrows the list, so no row may contain another's name.
_SCOPES: dict[Scope, str] = {
    "both": "both: take back the changes and the messages",
    "files": "files: take back the changes, and keep the messages",
    "conversation": "conversation: take back the messages, and keep the changes",
}
_FILES_NOT_MOVED = {
    "in_place": "Its changes to files are in place.",
    "undone": "Its changes to files were undone already.",
    "unknown": "No changes to files are on record for it.",
    "gone": "Its changes to files are no longer kept, so they stay undone.",
}
_REWIND_USAGE = "as in /rewind 3, /rewind 3 files or /rewind 3 conversation"


async def diff(session: Session, rest: str) -> None:
    options, changes = (
        {word.removeprefix("--") for word in rest.lower().split()},
        session.host.changes,
    )
    if options - {"all", "stat"}:
        raise HostError("/diff takes --all, --stat or both")
    if "all" in options:
        own = session.conversation.all_turns()
        turns, title = [turn for turn in changes.turns() if turn in own], "this conversation"
    elif latest := await call_off_loop(changes.latest):
        turns, title = [latest.turn], f'"{latest.label}"'
    else:
        turns, title = [], ""
    if "stat" in options:
        stats = await call_off_loop(changes.stat, turns)
        text = stat_table(stats) if stats else ""
    else:
        text = (await call_off_loop(changes.patch, turns)).decode(errors="surrogateescape")
    session.output.say(f"Changes of {title}:" if text else "There are no changes to show.")
    session.output.say(text, "text" if "stat" in options else "diff")


def complete_diff(session: Session) -> list[str]:
    return ["--all", "--stat", "--all --stat"]


async def undo(session: Session, rest: str) -> None:
    count, force = _count("undo", rest)
    with _rewinding(session) as rewinder:
        if not (moves := rewinder.plan_undo(count)):
            raise HostError(
                "this conversation has no turn to undo; `elelem undo` reaches the others"
            )
        await _make_all(session, rewinder, moves, len(moves), force=force)
    if len(moves) < count:
        session.output.say(f"There was no more to undo after {counted(len(moves), 'turn')}.")


async def redo(session: Session, rest: str) -> None:
    count, force = _count("redo", rest)
    with _rewinding(session) as rewinder:
        moves = islice(iter(rewinder.next_redo, None), count)
        done = await _make_all(session, rewinder, moves, count, force=force)
    if not done:
        raise HostError("this conversation has no turn to redo; `elelem redo` reaches the others")
    if done < count:
        session.output.say(f"There was no more to redo after {counted(done, 'turn')}.")


async def rewind(session: Session, rest: str) -> None:
    words, force = _without_force(rest)
    if len(words) > 2 or (words and not _is_count(words[0])) or set(words[1:]) - _SCOPES.keys():
        raise HostError(f"/rewind takes a prompt's number and what to restore, {_REWIND_USAGE}")
    session.conversation.refresh()
    turns = list(session.conversation.prompts())
    if words:
        scope: Scope = next((each for each in _SCOPES if each in words), "both")
        chosen: tuple[int, Scope] | None = int(words[0]), scope
    else:
        chosen = await _choose(session)
    if chosen is None:
        return
    with _rewinding(session) as rewinder:
        if turns != list(session.conversation.prompts()):
            raise HostError("another elelem has changed this conversation meanwhile; choose again")
        moves = rewinder.plan_rewind(*chosen)
        if not await _make_all(session, rewinder, moves, len(moves), force=force):
            session.output.say(f"No changes to files are on record from prompt {chosen[0]} on.")


def complete_rewind(session: Session) -> list[str]:
    count = len(session.conversation.prompts())
    return [f"{n} {scope}" for n in range(count, 0, -1) for scope in get_args(Scope)]


async def _choose(session: Session) -> tuple[int, Scope] | None:
    rows = await call_off_loop(_prompt_rows, session)
    if not rows:
        raise HostError("this conversation has no prompt to go back to")
    if not session.input.interactive:
        session.output.say(columns((str(number), *row) for number, row in enumerate(rows, 1)))
        session.output.say(f"Name the prompt to go back to before, {_REWIND_USAGE}.")
        return None
    options = columns(rows).split("\n")
    picked = await session.input.choose("Go back to before which prompt?", options, len(rows) - 1)
    if picked is not None:
        what = f'Restore what, to before "{rows[picked][1]}"?'
        if (scope := await session.input.choose(what, list(_SCOPES.values()))) is not None:
            return picked + 1, list(_SCOPES)[scope]
    session.output.say("Nothing was changed.")
    return None


def _prompt_rows(session: Session) -> list[tuple[str, str]]:
    changes, rows = session.host.changes, []
    in_place = set(changes.turns())
    for turn, prompt in session.conversation.prompts().items():
        files = "-"
        with contextlib.suppress(HostError, WorkspaceError):  # its contents are no longer kept
            if changed := turn in in_place and changes.latest(turn):
                files = counted(len(changed.files), "file")
        rows.append((files, one_line(prompt.text, 60)))
    return rows


async def _make_all(
    session: Session, rewinder: Rewinder, moves: Iterable[Move], wanted: int, *, force: bool
) -> int:
    """Gives how many were made. An interrupt takes effect between two turns."""
    done: list[Move] = []
    loop = asyncio.get_running_loop()

    def show_progress(text: str) -> None:
        loop.call_soon_threadsafe(session.emit, Notice(text))

    def make(move: Move) -> None:
        moved = rewinder.make(move, force=force, progress=show_progress)
        done.append(move)
        session.output.say(_report(moved))

    try:
        for move in moves:
            try:
                await finish_off_loop(make, move)
            except Exception as error:
                why = explain(error)
                if isinstance(error, Conflict):
                    back = "/redo" if move.direction == "undo" else "/undo"
                    why += f" Or add --force to overwrite them; {back} then brings them back."
                label = one_line(move.prompt.text, 60)
                raise HostError(refusal(move.direction, label, len(done), wanted, why)) from error
    finally:
        taken_back = [each for each in done if each.direction == "undo" and each.scope != "files"]
        if taken_back:
            session.input.suggest(taken_back[-1].prompt.text)
    return len(done)


def _report(moved: Moved) -> str:
    move, changes = moved.move, moved.changes
    done = f'{PAST[move.direction]} "{one_line(move.prompt.text, 60)}"'
    if changes is None:
        return f"{done}: its messages only. {_FILES_NOT_MOVED[moved.files]}"
    heading = f"{done}: its files only." if move.scope == "files" else f"{done}."
    return "\n".join([heading, *files_moved(move.direction, changes, _FILES_LISTED)])


def _rewinding(session: Session) -> AbstractContextManager[Rewinder]:
    return rewinding(session.host, session.conversation, session.drop_waiting, session.window)


def _count(command: str, rest: str) -> tuple[int, bool]:
    words, force = _without_force(rest)
    if len(words) > 1 or not all(map(_is_count, words)):
        raise HostError(
            f"/{command} takes a number of turns from 1, as in /{command} 2, or --force"
        )
    return int(words[0]) if words else 1, force


def _without_force(rest: str) -> tuple[list[str], bool]:
    words = rest.lower().split()
    return [word for word in words if word != "--force"], "--force" in words


def _is_count(word: str) -> bool:
    return word.isdecimal() and len(word) < 10 and int(word) > 0
