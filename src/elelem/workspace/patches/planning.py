"""What a patch comes to for each file, worked out before any is touched."""

import codecs
import os
import stat
from pathlib import Path

from elelem.workspace import encodings
from elelem.workspace.change import Change
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.files import Files, encoded, require_text
from elelem.workspace.patches.matching import patched
from elelem.workspace.patches.parsing import FilePatch


def paths_in(patch: list[FilePatch]) -> list[str]:
    return [path for file in patch for path in (file.path, file.move_to) if path]


def plan(files: Files, patch: list[FilePatch]) -> list[Change]:
    """One change for each file, however often the patch names it."""
    planner = _Planner(files)
    for file in patch:
        planner.add(file)
    return planner.changes()


class _Planner:
    def __init__(self, files: Files) -> None:
        self._files, self._workspace = files, files.workspace
        self._before: dict[Path, bytes | None] = {}
        self._after: dict[Path, bytes | None] = {}
        self._modes: dict[Path, int] = {}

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
                self._move(file, real)
        else:
            self._remove(file.path, real)
        if file.action != "Update":  # all of the old content goes, seen or not
            self._files.require_as_seen(real, self._before[real])

    def changes(self) -> list[Change]:
        changes = []
        for real, after in self._after.items():
            name, before = self._workspace.display(real), self._before[real]
            verb = "Added" if before is None else "Deleted" if after is None else "Updated"
            summary = f"{name} had this content already." if before == after else f"{verb} {name}."
            if (before, after) != (None, None):
                changes.append(Change(real, name, before, after, summary, self._modes.get(real)))
        return changes

    def _load(self, path: str, *, must_exist: bool) -> Path:
        real = self._workspace.for_writing(path)
        if real not in self._before:
            is_there = must_exist or os.path.lexists(real)
            self._before[real] = self._files.content(path, real) if is_there else None
            self._after[real] = self._before[real]
            if is_there:
                self._modes[real] = stat.S_IMODE(os.lstat(real).st_mode)
        return real

    def _move(self, file: FilePatch, source: Path) -> None:
        target = self._load(file.move_to, must_exist=False)
        if target == source:
            return
        if self._after[target] is not None or file.move_to.endswith("/"):
            raise WorkspaceError(
                f"{file.move_to} is taken, so nothing was changed. Give the path of a new file, "
                "or delete that one earlier in the patch."
            )
        self._after[target] = self._after[source]
        if source in self._modes:
            self._modes.setdefault(target, self._modes[source])
        self._remove(file.path, source)

    def _remove(self, path: str, real: Path) -> None:
        if self._workspace.is_link(path):  # `real` is what the link leads to, which must stay
            raise WorkspaceError(f"{path} is a link, so nothing was changed. Use rm or mv on it.")
        self._after[real] = None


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
