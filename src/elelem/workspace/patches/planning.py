"""What a patch comes to for each file, worked out before any is touched."""

import codecs
import os
import stat
from pathlib import Path

from msgspec.structs import astuple, replace

from elelem.workspace import encodings
from elelem.workspace.change import Change
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.files import Files, encoded, require_text
from elelem.workspace.hunks import hunks
from elelem.workspace.patches.matching import patched
from elelem.workspace.patches.parsing import FilePatch

_APPENDED = (
    " A chunk of only + lines went to the END of the file, not below its @@ line. To put lines"
    " elsewhere, give the line above them too, after a space."
)


def mode_of(path: Path) -> int | None:
    return stat.S_IMODE(os.lstat(path).st_mode) if os.path.lexists(path) else None


def paths_in(patch: list[FilePatch]) -> list[str]:
    return [path for file in patch for path in (file.path, file.move_to) if path]


def plan(files: Files, patch: list[FilePatch]) -> list[Change]:
    """One change for each file, however often the patch names it."""
    planner = _Planner(files)
    for file in patch:
        planner.add(file)
    return planner.changes()


class _HalfOfAMove(Change, frozen=True):
    """The two are shown as one, or what a move changes would be lost among the lines that stay."""

    source: Change | None = None  # None in the half that removes the old name

    def diff(self) -> str:
        if not self.source:
            return ""
        body = b"".join(hunks(self.source.before or b"", self.after or b""))
        return f"--- a/{self.source.name}\n+++ b/{self.name}\n{body.decode(errors='replace')}"


class _Planner:
    def __init__(self, files: Files) -> None:
        self._files, self._workspace = files, files.workspace
        self._before: dict[Path, bytes | None] = {}
        self._after: dict[Path, bytes | None] = {}
        self._modes: dict[Path, int] = {}  # of the file that was moved to each
        self._sources: dict[Path, Path] = {}
        self._appended: set[Path] = set()

    def add(self, file: FilePatch) -> None:
        real = self._load(file.path, must_exist=file.action != "Add")
        name, current = self._workspace.display(real), self._after[real]
        if file.action == "Add":
            self._after[real] = self._files.replacement(file.path, current, file.added)
        elif current is None:
            raise WorkspaceError(f"{name} is gone after an earlier part of the patch.")
        elif file.action == "Update":
            self._after[real] = _updated(name, current, file)
            if file.move_to:
                real = self._move(file, real)
            if any(chunk.anchor and chunk.only_adds for chunk in file.chunks):
                self._appended.add(real)
        else:
            self._remove(file.path, real)
        if file.action != "Update":  # all of the old content goes, seen or not
            self._files.require_as_seen(real, self._before[real])

    def changes(self) -> list[Change]:
        changes = {}
        for real, after in self._after.items():
            name, before = self._workspace.display(real), self._before[real]
            verb = "Added" if before is None else "Deleted" if after is None else "Updated"
            summary = f"{name} had this content already." if before == after else f"{verb} {name}."
            if (before, after) != (None, None):
                changes[real] = Change(real, name, before, after, summary, self._modes.get(real))
        for target, source in self._sources.items():
            old, new = changes.get(source), changes.get(target)
            if old and new and old.after is None and new.before is None:
                summary = f"Moved {old.name} to {new.name}."
                changes[source] = _HalfOfAMove(*astuple(replace(old, summary="")))
                changes[target] = replace(_HalfOfAMove(*astuple(new)), summary=summary, source=old)
        for real in self._appended & changes.keys():
            changes[real] = replace(changes[real], summary=changes[real].summary + _APPENDED)
        return list(changes.values())

    def _load(self, path: str, *, must_exist: bool) -> Path:
        real = self._workspace.for_writing(path)
        if real not in self._before:
            is_there = must_exist or os.path.lexists(real)
            self._before[real] = self._files.content(path, real) if is_there else None
            self._after[real] = self._before[real]
        return real

    def _move(self, file: FilePatch, source: Path) -> Path:
        target = self._load(file.move_to, must_exist=False)
        if target == source:
            return source
        if self._after[target] is not None or file.move_to.endswith("/"):
            raise WorkspaceError(
                f"{file.move_to} is taken, so nothing was changed. Give the path of a new file, "
                "or delete that one earlier in the patch."
            )
        self._after[target] = self._after[source]
        self._sources[target] = self._sources.pop(source, source)
        if (mode := self._modes.get(source, mode_of(source))) is not None:
            self._modes[target] = mode
        self._remove(file.path, source)
        return target

    def _remove(self, path: str, real: Path) -> None:
        if self._workspace.is_link(path):  # `real` is what the link leads to, which must stay
            raise WorkspaceError(f"{path} is a link, so nothing was changed. Use rm or mv on it.")
        self._after[real] = None
        self._sources.pop(real, None)
        self._modes.pop(real, None)


def _updated(name: str, before: bytes, file: FilePatch) -> bytes:
    require_text(name, before)
    encoded(file.added)
    body = before.removeprefix(codecs.BOM_UTF8)
    try:
        text = patched(body.decode(errors="surrogateescape"), file.chunks)
    except WorkspaceError as error:
        raise WorkspaceError(f"{name}: {error}") from None
    after = before[: len(before) - len(body)] + text.encode(errors="surrogateescape")
    encodings.refuse_mixing(name, before, after, file.added)
    return after
