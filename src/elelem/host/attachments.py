"""The files, images and folders that a message names as @path."""

from __future__ import annotations

import copy
import os
import re
from typing import TYPE_CHECKING

from elelem.base.text import fenced
from elelem.base.user_text import NotUtf8, read_user_text
from elelem.engine.messages import Image, Message, Part, Text
from elelem.host.errors import HostError
from elelem.host.events import Notice
from elelem.workspace.errors import WorkspaceError

if TYPE_CHECKING:
    from elelem.host.session import Session

MAX_ATTACHMENTS = 50
_MENTION = r'(?<![^\s(\[])@(?:"([^"\n]+)"|(\S+))'
LINE_RANGE = r"L([1-9]\d{0,8})(?:[:-]L?([1-9]\d{0,8}))?"  # after a path and a "#"


def with_attachments(session: Session, line: str) -> Message:
    """An @word that names nothing, such as a decorator, is only text."""
    paths = []
    for quoted, bare in dict.fromkeys(re.findall(_MENTION, line) if "@" in line else ()):
        spellings = [quoted] if quoted else [bare, bare.rstrip(".,;:!?)]'\"")]
        paths += [path for path in spellings if _exists(session, _split(session, path)[0])][:1]
    paths = list(dict.fromkeys(paths))
    if len(paths) > MAX_ATTACHMENTS:
        raise HostError(f"a message may attach {MAX_ATTACHMENTS} paths; name their folder instead")
    parts: list[Part] = []
    for path in paths:
        try:
            parts += _read(session, path)
        except (WorkspaceError, NotUtf8) as error:
            session.emit(Notice(f"Did not attach {path}: {error}", "warning"))
        else:
            session.emit(Notice(f"Attached {path}"))
    return Message.user(line, *parts)


def _exists(session: Session, path: str) -> bool:
    return bool(path) and os.path.exists(session.workspace.cwd / os.path.expanduser(path))


def _split(session: Session, name: str) -> tuple[str, tuple[int, ...]]:
    """The path, and the offset and limit that an ending such as `#L10-12` stands for."""
    found = re.fullmatch(f"(.+)#{LINE_RANGE}", name)
    if not found or _exists(session, name):
        return name, ()
    first, last = sorted((int(found[2]), int(found[3] or found[2])))
    return found[1], (first, last - first + 1)


def _read(session: Session, name: str) -> list[Part]:
    from elelem.workspace.files import MAX_FILE_BYTES, Files, Picture

    path, lines = _split(session, name)
    path, workspace = os.path.expanduser(path), copy.copy(session.workspace)
    # Spelling out a place elsewhere grants it. A link in the project that leads there does not.
    if os.path.isabs(path) or path.startswith("../"):
        workspace.readable_dirs = [*workspace.readable_dirs, workspace.resolve(path)]
    files = Files(workspace, session.seen)
    real = workspace.resolve(path)
    found = files.list(path) if real.is_dir() else files.read(path, *lines)
    if isinstance(found, Picture):
        return [Text(f"The image {name}:"), Image(found.data, found.media_type)]
    if ("\ufffd" in found or "\0" in found) and real.is_file():
        read_user_text(real, "it", MAX_FILE_BYTES)  # only to refuse it, and say why
    return [Text(f"The user attached {name}:\n{fenced(found)}")]
