"""What undo, redo and diff say, in the same words at the command line and in chat."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from elelem.base.text import counted
from elelem.host.display.tables import columns
from elelem.host.text import visible

if TYPE_CHECKING:
    from elelem.host.rewinding.files import Direction
    from elelem.host.store.changes import TurnChanges
    from elelem.workspace.undo.showing import FileStat

PAST = {"undo": "Undid", "redo": "Redid"}
_DONE_TO_FILE = {
    "undo": {"added": "removed", "modified": "restored", "deleted": "restored"},
    "redo": {"added": "added", "modified": "changed", "deleted": "removed"},
}


def files_moved(direction: Direction, changes: TurnChanges, most: int | None = None) -> list[str]:
    """A line for each file, up to `most`, and then every note."""
    rows = [(_DONE_TO_FILE[direction][file.kind], file.path) for file in changes.files[:most]]
    lines = columns(rows, indent="  ").split("\n") if rows else []
    rest = Counter(_DONE_TO_FILE[direction][file.kind] for file in changes.files[len(rows) :])
    lines += [f"  and {word} {more:,} more" for word, more in rest.items()]
    return [*lines, *map(visible, changes.notes)]


def refusal(direction: Direction, label: str, done: int, wanted: int, why: str) -> str:
    """For the turn at which a series stopped."""
    so_far = f"{PAST[direction]} {done} of {counted(wanted, 'turn')}. " if done else ""
    return f'{so_far}Did not {direction} "{label}": {why}'


def stat_table(stats: Sequence[FileStat]) -> str:
    rows = [(each.kind, each.path, _lines(each)) for each in stats]
    added = sum(each.added or 0 for each in stats)
    removed = sum(each.removed or 0 for each in stats)
    total = f"{counted(len(stats), 'file')} changed, +{added} -{removed}"
    return f"{columns(rows, widest=60)}\n{total}"


def _lines(stat: FileStat) -> str:
    return "lines not counted" if stat.added is None else f"+{stat.added} -{stat.removed}"
