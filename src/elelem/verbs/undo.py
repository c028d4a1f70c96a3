"""`diff`, `undo` and `redo`: show the turns' changes, take them back, or make them again."""

from __future__ import annotations

import argparse
import contextlib
import sys
from typing import TYPE_CHECKING

from elelem.base.text import counted
from elelem.host.display.changes import PAST, files_moved, refusal, stat_table
from elelem.host.display.streams import say
from elelem.host.errors import HostError
from elelem.host.failures import explain
from elelem.host.flags import Parser
from elelem.host.rewinding.files import Direction, move_files
from elelem.host.text import visible
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Conflict

if TYPE_CHECKING:
    from elelem.host.host import Host

_WAYS_PAST_A_CONFLICT = {
    "undo": "Or add --force, which `elelem redo` takes back, or --skip to go past this turn.",
    "redo": "Or add --force, which `elelem undo` takes back.",
}


def diff(host: Host, arguments: list[str]) -> int:
    parser = Parser("diff", "Show the changes that `elelem undo` would take back.")
    parser.add_argument("conversation", nargs="?", help="for --all: an id; default: the latest")
    parser.add_argument("--all", action="store_true", help="the net change of a whole conversation")
    parser.add_argument(
        "--stat", action="store_true", help="only each file, and its counts of lines"
    )
    options = parser.parse_args(arguments)
    if options.conversation and not options.all:
        parser.error("a conversation can be named only with --all")
    changes, on_screen = host.changes, sys.stdout.isatty()
    turns = _turns_of(host, options.conversation) if options.all else changes.turns()[-1:]
    if options.stat:
        stats = changes.stat(turns)
        text = f"{stat_table(stats)}\n" if stats else ""
    elif options.all:
        text = changes.patch(turns, exact=not on_screen).decode(errors="surrogateescape")
    else:
        text = changes.diff()
    if not text:
        print(f"There are no changes to show{_elsewhere(host)}.", file=sys.stderr)
    elif on_screen:
        sys.stdout.write(visible(text))
    else:  # exact, so that it applies as a patch
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    return 0


def _turns_of(host: Host, named: str | None) -> list[str]:
    named = named or host.flags.get("resume")
    conversation = host.conversations.open(named) if named else host.conversations.latest()
    own = conversation.all_turns()
    return [turn for turn in host.changes.turns() if turn in own]


def undo(host: Host, arguments: list[str]) -> int:
    parser = _parser("undo", "Take back the last turn's changes. Each undo goes one turn further.")
    parser.add_argument(
        "--skip", action="store_true", help="keep that turn's changes for good, and go past it"
    )
    options = parser.parse_args(arguments)
    if not options.skip:
        return _move(host, "undo", options.turns, options.force)
    if options.force:
        parser.error("--skip keeps the changes and --force takes them back; give one of the two")
    done = 0
    while done < options.turns and (label := host.changes.skip()) is not None:
        print(visible(f'Kept the changes of "{label}". The next undo goes further back.'))
        done += 1
    return _conclude(host, "undo", done, options.turns)


def redo(host: Host, arguments: list[str]) -> int:
    parser = _parser("redo", "Make the changes that the last undo took back again.")
    options = parser.parse_args(arguments)
    return _move(host, "redo", options.turns, options.force)


def _parser(direction: Direction, description: str) -> Parser:
    parser = Parser(direction, description)
    parser.add_argument(
        "turns", nargs="?", type=_count, default=1, metavar="N", help="how many turns (1)"
    )
    opposite = "redo" if direction == "undo" else "undo"
    parser.add_argument(
        "--force", action="store_true", help=f"overwrite later work, which {opposite} brings back"
    )
    return parser


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of turns, from 1")
    return int(text)


def _move(host: Host, direction: Direction, count: int, force: bool) -> int:
    turns = (host.changes.turns() if direction == "undo" else host.changes.undone())[-count:]
    done = 0
    for turn in reversed(turns):
        try:
            moved = move_files(host, direction, turn, force=force, progress=say)
        except KeyboardInterrupt:
            left = len(turns) - done
            again = f"elelem {direction}{f' {left}' * (left > 1)}{' --force' * force}"
            say(f"elelem: interrupted; `{again}` finishes it")
            return 130
        except (HostError, WorkspaceError, OSError) as error:
            why = explain(error)
            if isinstance(error, Conflict):
                why += f" {_WAYS_PAST_A_CONFLICT[direction]}"
            raise HostError(
                refusal(direction, _label(host, turn), done, len(turns), why)
            ) from error
        if moved is None:  # going on would move a turn that the user did not mean
            raise HostError(f"another elelem has just done that {direction}; see `elelem diff`")
        files = f", {counted(len(moved.files), 'file')}:" if moved.files else "."
        print(visible(f'{PAST[direction]} "{moved.label}"{files}'))
        for line in files_moved(direction, moved):
            print(line)
        sys.stdout.flush()
        done += 1
    if direction == "undo" and done < count:
        host.changes.raise_if_turns_are_unread()
    return _conclude(host, direction, done, count)


def _label(host: Host, turn: str) -> str:
    with contextlib.suppress(HostError, WorkspaceError, OSError):
        if changes := host.changes.latest(turn):
            return changes.label
    return "the next turn"


def _elsewhere(host: Host) -> str:
    above = host.project_above()
    return visible(f"; for the turns that were run in {above}, go there") if above else ""


def _conclude(host: Host, direction: Direction, done: int, wanted: int) -> int:
    if not done:
        raise HostError(f"there is nothing to {direction} in this project{_elsewhere(host)}")
    if done < wanted:
        print(f"There was no more to {direction} after {counted(done, 'turn')}.")
    return 0
