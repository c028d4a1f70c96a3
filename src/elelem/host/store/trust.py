"""Which of a project's files the user has agreed may run code or loosen rules."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from pathlib import Path

from elelem.host.errors import HostError
from elelem.host.setup_folders import setup_folders
from elelem.host.store.database import Database
from elelem.workspace.paths import AGENT_CONFIG

OWN_CONFIG = (".agents", ".mcp.json")
_NEEDS_NO_TRUST = (".agents/skills", ".claude/skills", ".agents/AGENTS.md", ".claude/worktrees")
_MAX_FILES = 20_000
_FILE_CLOCK_TICK = 0.02  # files get their time from a coarser clock


class _TooMany(HostError):
    pass


class Trust:
    """Trust is tied to content: a file added, changed or removed needs it again.

    The rows are digests: by relative path of the agents' files, and by absolute path of the code
    that plugins have run. The row with no path has the time at which trust was given.
    """

    def __init__(self, root: Path, database: Database) -> None:
        self.root, self._database = root, database

    @property
    def granted(self) -> bool:
        """Whether the user has run `elelem trust` here, and elelem's own files are as they were."""
        return "" in self._recorded() and self.covers()

    def covers(self, *names: str) -> bool:
        """Whether all that is under these top-level names is trusted. By default, elelem's own."""
        names = names or OWN_CONFIG
        try:
            if next(self._walk(names), None) is None:
                return True
            # A stranger's files are not even read: one may be a link to something endless.
            is_known = any(not path.startswith("/") for path in self._recorded())
            return is_known and not self._differences(self._digests(names), names)
        except _TooMany:
            return False

    def covers_folder(self, folder: Path) -> bool:
        """The same for a `.claude` or `.agents` here or above, where trust may have been given."""
        return self.covers(os.path.relpath(folder, self.root)) or (
            folder.parent != self.root and Trust(folder.parent, self._database).covers(folder.name)
        )

    def files(self, *names: str) -> list[str]:
        """The files that need trust."""
        code = [] if names else map(self._shown, self._code_digests())
        return sorted({*self._digests(names or self._all_names()), *code})

    def untrusted(self, *names: str) -> list[str]:
        """The files that are new, changed or gone since trust was given."""
        code = set() if names else self._code_digests().items() - self._recorded().items()
        names = names or self._all_names()
        changed = self._differences(self._digests(names), names)
        return sorted({*changed, *(self._shown(path) for path, _ in code)})

    def covers_code(self, path: str) -> bool:
        """Whether a project file that a plugin is about to run is as it was when trust was given.

        Which files those are shows only as they run, so the first time the clock has to tell.
        Either way the file is recorded, for `elelem trust` to list.
        """
        recorded, digest = self._recorded(), _content(Path(path))
        if path not in recorded:
            is_older = _changed_at(path) < int(recorded.get("") or 0)
            recorded[path] = digest if is_older else ""
            row = os.fsencode(self.root), os.fsencode(path), recorded[path]
            self._database.run("INSERT OR REPLACE INTO trust VALUES (?, ?, ?)", *row)
        return recorded[path] == digest

    def grant(self) -> None:
        digests = {"": str(time.time_ns()), **self._code_digests()}
        digests |= self._digests(self._all_names())
        time.sleep(_FILE_CLOCK_TICK)
        with self._database.transaction() as run:
            run("DELETE FROM trust WHERE project = ?", os.fsencode(self.root))
            for path, digest in digests.items():
                row = os.fsencode(self.root), os.fsencode(path), digest
                run("INSERT INTO trust VALUES (?, ?, ?)", *row)

    def grant_one(self, name: str, content: bytes) -> None:
        """Trust what elelem itself has written at the user's word, and nothing beside it."""
        import hashlib

        key = os.fsencode(self.root), os.fsencode(name)
        with self._database.transaction() as run:
            run("DELETE FROM trust WHERE project = ? AND path = ?", *key)
            run("INSERT INTO trust VALUES (?, ?, ?)", *key, hashlib.sha256(content).hexdigest())

    def revoke(self) -> None:
        self._database.run("DELETE FROM trust WHERE project = ?", os.fsencode(self.root))

    def _all_names(self) -> tuple[str, ...]:
        folders = (each.path for each in setup_folders(self.root, None))
        above = (os.path.relpath(each, self.root) for each in folders if each.parent != self.root)
        return (*OWN_CONFIG, *AGENT_CONFIG, *above)

    def _recorded(self) -> dict[str, str]:
        query = "SELECT path, digest FROM trust WHERE project = ?"
        return {os.fsdecode(p): d for p, d in self._database.run(query, os.fsencode(self.root))}

    def _code_digests(self) -> dict[str, str]:
        paths = [path for path in self._recorded() if path.startswith("/")]
        return {path: _content(Path(path)) for path in paths if os.path.lexists(path)}

    def _shown(self, path: str) -> str:
        return path.removeprefix(f"{self.root}/")

    def _differences(self, now: dict[str, str], names: tuple[str, ...]) -> list[str]:
        starts = tuple(f"{name}/" for name in names)
        then = {p: digest for p, digest in self._recorded().items() if f"{p}/".startswith(starts)}
        return sorted({path for path, _ in now.items() ^ then.items()})

    def _digests(self, names: tuple[str, ...]) -> dict[str, str]:
        return {name: _content(self.root / name) for name in self._walk(names)}

    def _walk(self, names: tuple[str, ...]) -> Iterator[str]:
        pending, visited = list(names), 0
        while pending:
            name = pending.pop()
            path = self.root / name
            if (visited := visited + 1) > _MAX_FILES:
                raise _TooMany(
                    f"{name.split('/')[0]} holds over {_MAX_FILES:,} files, too many to trust"
                )
            if name.replace("../", "") in _NEEDS_NO_TRUST or path.name == "__pycache__":
                continue
            if os.path.isdir(path) and os.access(path, os.R_OK):
                pending += [f"{name}/{child}" for child in os.listdir(path)]
            elif os.path.lexists(path):
                yield name


def _content(path: Path) -> str:
    """A link to a pipe or a device counts too, since a plugin could be read from it."""
    if os.path.isfile(path) and os.access(path, os.R_OK):
        return file_digest(path)
    return f"not a readable file: {os.path.realpath(path)!a}"


def _changed_at(path: str) -> float:
    """No program can set this time back."""
    try:
        return max(os.stat(path).st_ctime_ns, os.lstat(path).st_ctime_ns)
    except OSError:
        return float("inf")


def file_digest(path: Path) -> str:
    import hashlib

    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
