"""Sentences about a repository's changes."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence

from elelem.base.text import counted
from elelem.workspace.undo.repositories.net import net_changes
from elelem.workspace.undo.repositories.records import (
    HEAD,
    STASH,
    SYMBOLIC,
    RefChange,
    RepositoryChange,
    is_id,
)

Namer = Callable[[bytes], str]

BRANCHES, TAGS, REMOTES = b"refs/heads/", b"refs/tags/", b"refs/remotes/"
_KINDS = {BRANCHES: "branch", TAGS: "tag", REMOTES: "remote-tracking branch"}
_FATES = {"made": "Made", "removed": "Removed", "replaced": "Replaced", "broken": "Damaged"}
_MOST_REFS = 10


def describe(changes: Sequence[RepositoryChange], name: Namer) -> list[str]:
    """What a turn did, for its closing report."""
    lines: list[str] = []
    for change in net_changes(changes):
        place = Place(change.folder, name)
        lines += map(place.says, sentences(change))
        if change.fate:
            lines.append(f"{_FATES[change.fate]} the git repository {name(change.folder)}.")
    return lines


def sentences(change: RepositoryChange) -> Iterator[str]:
    remote = [ref for ref in change.refs if ref.name.startswith(REMOTES)]
    local = [ref for ref in change.refs if not ref.name.startswith(REMOTES)]
    yield from map(_ref_sentence, local[:_MOST_REFS])
    if others := len(local[_MOST_REFS:]):
        yield f"Changed {counted(others, 'more ref')}."
    if remote:
        yield f"Changed {counted(len(remote), 'remote-tracking ref')}."
    deleted = {ref.name for ref in change.refs if not ref.new}
    for log in change.logs:
        gone, added = len(set(log.old) - set(log.new)), len(set(log.new) - set(log.old))
        if log.name == STASH and gone:
            yield f"Dropped {stash_count(gone)}."
        if log.name == STASH and added:
            yield f"Made {stash_count(added)}."
    if any(log.name != STASH and log.name not in deleted for log in change.logs):
        yield "Removed entries from git's reflog."
    if change.index and not any(ref.name == HEAD or ref.name.startswith(BRANCHES) for ref in local):
        yield f"Changed what is staged for {counted(len(change.index), 'file')}."
    if change.lost_objects:
        yield f"Deleted or damaged {counted(change.lost_objects, 'git object')}."
    if change.ended:
        yield f"Ended the {change.ended} that was under way."
    if change.began:
        yield f"Left a {change.began} half done."


def _ref_sentence(ref: RefChange) -> str:
    if ref.name == HEAD and not (is_id(ref.old) and is_id(ref.new)):
        return f"Switched from {shown(ref.old)} to {shown(ref.new)}."
    if not ref.new:
        return f"Deleted {title(ref.name)} (was {shown(ref.old)})."
    if not ref.old:
        return f"Made {title(ref.name)} at {shown(ref.new)}."
    verb = "Advanced" if ref.forward else "Moved"
    return f"{verb} {title(ref.name)} from {shown(ref.old)} to {shown(ref.new)}."


def stash_count(number: int) -> str:
    return "1 stash" if number == 1 else f"{number} stashes"


def text(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def short_name(name: bytes) -> bytes:
    return next((name.removeprefix(start) for start in _KINDS if name.startswith(start)), name)


def title(name: bytes) -> str:
    kind = next((kind for start, kind in _KINDS.items() if name.startswith(start)), "ref")
    return "HEAD" if name == HEAD else f"the {kind} {text(short_name(name))}"


def shown(value: bytes) -> str:
    return text(value[:7] if is_id(value) else short_name(value.removeprefix(SYMBOLIC)))


class Place:
    """How to speak of a repository, and how to aim git at it from the project's folder."""

    def __init__(self, folder: bytes, name: Namer) -> None:
        self._folder = name(folder).rstrip("/")
        above, last = os.path.split(self._folder)
        self._top = above if last == ".git" else None

    def says(self, sentence: str) -> str:
        if self._top == "":
            return sentence
        first = sentence[0] if sentence.startswith("HEAD") else sentence[0].lower()
        return f"In {self._top or self._folder}: {first}{sentence[1:]}"

    def command(self, *words: str | bytes) -> str:
        start = ["git"]
        if self._top != "":
            option, path = ("-C", self._top) if self._top else ("--git-dir", self._folder)
            home = "~/" if path.startswith("~/") else ""
            start += [option, home + shlex.quote(path.removeprefix(home))]
        quoted = (shlex.quote(word if isinstance(word, str) else text(word)) for word in words)
        return f"`{' '.join([*start, *quoted])}`"
