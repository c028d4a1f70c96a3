"""`diff` and `undo`: show or take back the last turn's changes."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from elelem.base.text import counted
from elelem.host.flags import Parser
from elelem.host.text import visible

if TYPE_CHECKING:
    from elelem.host.host import Host
    from elelem.host.store.changes import TurnChanges


def diff(host: Host, arguments: list[str]) -> int:
    Parser("diff", "Show the changes that `elelem undo` would take back.").parse_args(arguments)
    diff = host.changes.diff()
    if not diff:
        print("There are no changes to show.", file=sys.stderr)
    elif sys.stdout.isatty():
        sys.stdout.write(visible(diff))
    else:  # exact, so that it applies as a patch
        sys.stdout.buffer.write(diff.encode(errors="surrogateescape"))
    return 0


def undo(host: Host, arguments: list[str]) -> int:
    from elelem.host.errors import HostError
    from elelem.workspace.snapshots import Conflict

    parser = Parser("undo", "Take back the last turn's changes. Each undo goes back one more turn.")
    parser.add_argument(
        "--skip", action="store_true", help="keep that turn's changes for good, and go past it"
    )
    parser.add_argument(
        "--force", action="store_true", help="for a killed turn: take back later changes too"
    )
    options = parser.parse_args(arguments)
    if options.skip and (label := host.changes.skip()) is not None:
        print(visible(f'Kept the changes of "{label}". The next undo goes further back.'))
        return 0
    if (latest := host.changes.latest()) is None:
        raise HostError("there is nothing to undo in this project")
    try:
        host.changes.undo(latest.turn, force=options.force)
    except Conflict as conflict:
        raise HostError(f"{conflict} `elelem undo --skip` goes past this turn.") from None
    print(visible(f'Undid "{latest.label}", {counted(len(latest.files), "file")}:'))
    for change in latest.files:
        print(visible(f"  {'removed' if change.kind == 'added' else 'restored':<9}{change.path}"))
    _tell_the_model(host, latest)
    return 0


def _tell_the_model(host: Host, undone: TurnChanges) -> None:
    """Otherwise its conversation would go on as if the changes were there."""
    import contextlib

    from elelem.engine.messages import Message
    from elelem.host.errors import HostError

    paths = ", ".join(change.path for change in undone.files[:20])
    with contextlib.suppress(HostError):  # it is deleted or busy, or the turn had no conversation
        conversation = host.conversations.open(undone.turn.partition(":")[0])
        with conversation.held():
            conversation.close_open_calls("Not run: the user undid this turn.")
            conversation.add(Message.user(f"[The user has undone your changes to: {paths}]"))
