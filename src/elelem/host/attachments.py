"""The files, images and folders that a message names as @path."""

from __future__ import annotations

import contextlib
import copy
import os
import re
from typing import TYPE_CHECKING

from elelem.base.text import fenced
from elelem.base.user_text import NotUtf8, read_user_text
from elelem.engine.messages import Image, Message, Part, Text
from elelem.host.access import Access
from elelem.host.errors import HostError
from elelem.host.events import Notice
from elelem.workspace.errors import WorkspaceError

if TYPE_CHECKING:
    from elelem.host.session import Session

MAX_ATTACHMENTS = 50
_MISSING_NAMED = 3
_LONGEST_MENTION = 4096
_QUOTED = r""""[^"\n]{1,4096}"|'[^'\n]{1,4096}'"""
# A word as a shell would quote it, which is how terminals spell a dragged file; or "@all of it".
_MENTION = rf"""(?<![^\s(\[])(?:@(?:{_QUOTED})?(?:\\.(?:{_QUOTED})?|\S)*|(?=["']@)(?:{_QUOTED}))"""
_PUNCTUATION = ".,;:!?)]"
LINE_RANGE = r"L([1-9]\d{0,8})(?:[:-]L?([1-9]\d{0,8}))?"  # after a path and a "#"
_LIKE_A_FILE = r"[^(]*(?:/.*\.\w{1,5}|\.(?:py|[jt]sx?|go|rs|md|txt|toml|ya?ml|png|jpe?g|csv))"


def with_attachments(session: Session, line: str, more: str = "", *, quoted: str = "") -> Message:
    """An @word that names nothing, such as a decorator, is only text, as is all of `more`.

    `quoted` is someone else's text, which attaches only what the model could read unasked.
    """
    (typed, missing), (others, absent) = _named(session, line), _named(session, quoted)
    paths, missing = typed + others, list(dict.fromkeys(missing + absent))
    for path in missing[:_MISSING_NAMED]:
        session.emit(Notice(f"Did not attach {path}: there is no such file", "warning"))
    paths = list(dict.fromkeys(paths))
    if len(paths) > MAX_ATTACHMENTS:
        raise HostError(f"a message may attach {MAX_ATTACHMENTS} paths; name their folder instead")
    parts: list[Part] = []
    for path in paths:
        try:
            parts += _read(session, path, is_typed=path in typed)
        except (WorkspaceError, NotUtf8) as error:
            session.emit(Notice(f"Did not attach {path}: {error}", "warning"))
        else:
            session.emit(Notice(f"Attached {path}"))
    return Message.user(line + more, *parts)


def _named(session: Session, text: str) -> tuple[list[str], list[str]]:
    """The paths that exist, and the words that look like files and are none."""
    paths, missing = [], []
    for mention in dict.fromkeys(re.findall(_MENTION, text) if "@" in text else ()):
        spellings = _spellings(mention)
        if found := [each for each in spellings if _exists(session, _split(session, each)[0])]:
            paths.append(found[0])
        elif spellings and re.fullmatch(_LIKE_A_FILE, _split(session, spellings[-1])[0]):
            missing.append(spellings[-1])
    return paths, missing


def _spellings(mention: str) -> list[str]:
    """The paths that it may mean, the most literal first."""
    import shlex
    from urllib.parse import unquote

    if len(mention) > _LONGEST_MENTION:
        return []
    words = [mention, mention.rstrip(_PUNCTUATION), mention.rstrip(_PUNCTUATION + "'\"")]
    if quoted := re.match(f"@({_QUOTED})", mention):
        words.append(quoted[1][1:-1])
    for word in dict.fromkeys(words[:3]) if re.search(r"[\\'\"]", mention) else ():
        with contextlib.suppress(ValueError):  # a quote is left open
            words.append(" ".join(shlex.split(word)))
    paths = [word.removeprefix("@") for word in dict.fromkeys(words)]
    return paths + [unquote(url[len("file://") :]) for url in paths if url.startswith("file:///")]


def _exists(session: Session, path: str) -> bool:
    if not path or "\0" in path:
        return False
    return os.path.exists(session.workspace.cwd / os.path.expanduser(path))


def _split(session: Session, name: str) -> tuple[str, tuple[int, ...]]:
    """The path, and the offset and limit that an ending such as `#L10-12` stands for."""
    cited = re.fullmatch(r"(.+?):([1-9]\d{0,8})(?::\d+|-([1-9]\d{0,8}))?", name)
    found = re.fullmatch(f"(.+)#{LINE_RANGE}", name) or cited
    if not found or _exists(session, name):
        return name, ()
    if found is cited and not found[3]:  # a place, as a compiler names it
        return found[1], (int(found[2]),)
    first, last = sorted((int(found[2]), int(found[3] or found[2])))
    return found[1], (first, last - first + 1)


def _read(session: Session, name: str, *, is_typed: bool) -> list[Part]:
    from elelem.workspace.files import MAX_FILE_BYTES, Files, Picture

    path, lines = _split(session, name)
    path, workspace = os.path.expanduser(path), copy.copy(session.workspace)
    # Spelling out a place elsewhere grants it. A link in the project that leads there does not.
    if is_typed and (os.path.isabs(path) or path.startswith("../")):
        workspace.readable_dirs = [*workspace.readable_dirs, workspace.resolve(path)]
    files = Files(workspace, session.seen)
    real = workspace.resolve(path)
    if not is_typed and session.judge("read", Access("read", paths=(real,))) != "allow":
        raise WorkspaceError("a rule keeps it from being read unasked")
    found = files.list(path) if real.is_dir() else files.read(path, *lines)
    if isinstance(found, Picture):
        return [Text(f"The image {name}:"), Image(found.data, found.media_type)]
    if ("\ufffd" in found or "\0" in found) and real.is_file():
        read_user_text(real, "it", MAX_FILE_BYTES)  # only to refuse it, and say why
    return [Text(f"The user attached {name}:\n{fenced(found)}")]
