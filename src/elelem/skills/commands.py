"""Commands and skills as slash commands."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

from elelem.host.events import Notice
from elelem.host.session import Session
from elelem.host.text import one_line
from elelem.skills.reading import Document
from elelem.skills.using import Uses

_DESCRIPTION_WIDTH = 100
# For `doctor`, since making a Session to ask it would start the user's servers and hooks.
_BUILT_IN = (
    "help clear new resume compact context diff undo redo rewind fork plan mode permissions init "
    "shell provider model effort cost tools reload exit quit review skills mcp agents lessons "
    "stats status"
)
BUILT_IN = frozenset(_BUILT_IN.split())
_REGISTERED_LATER = ("mcp",)


def add_commands(session: Session, documents: Sequence[Document], uses: Uses) -> None:
    commands, added = session.commands, []
    built_in = {name for each in documents if commands.get(name := _name(each))}
    built_in.update(_REGISTERED_LATER)
    for document in documents:
        name, clash = slash_name(document, built_in.__contains__)
        if clash:
            session.emit(Notice(f"{document.path}: {clash}.", "warning"))
        hint = one_line(document.fields.text("argument-hint"), _DESCRIPTION_WIDTH)
        commands.register_prompt(
            name,
            partial(uses.turn, document),
            description=f"{hint} {one_line(document.description, _DESCRIPTION_WIDTH)}".strip(),
            hint=hint,
        )
        added.append((name, document))
    for name, document in added:
        other = document.path.parent.name if document.kind == "skill" else document.path.stem
        if not (commands.get(other) or other.lower() in BUILT_IN):
            commands.alias(other, name)


def slash_name(document: Document, is_built_in: Callable[[str], bool]) -> tuple[str, str]:
    """Its name, and what to tell the user if that is not the name that they gave it."""
    if not is_built_in(name := _name(document)):
        return name, ""
    other = f"{'user' if document.is_users else 'project'}:{name}"
    return other, f"/{name} is a built-in command, so this one is /{other}"


def _name(document: Document) -> str:
    return re.sub(r"[^\w:.+-]+", "-", document.name.lower())
