"""Finds what is off limits in one writable folder, and repairs what mounts could not protect."""

import enum
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Container
from typing import NamedTuple

import msgspec

from elelem.base.folders import state_folder
from elelem.workspace import globs, paths
from elelem.workspace.receipts import RECORDS_FOLDER, has_receipt
from elelem.workspace.sandbox import gitconfig
from elelem.workspace.sandbox.folder_watcher import FolderWatcher
from elelem.workspace.sandbox.policy import homes
from elelem.workspace.sandbox.saved import Saved, restore, save, set_aside
from elelem.workspace.subpaths import inside, lineage

# Packages ship test keys and their authors' agent settings, and installing them must work.
_PACKAGES = re.compile(r"/(?:node_modules|site-packages)(?:/|$)")
# Records while they are being written. Nothing ever reads these.
_DRAFTS = (".lessons.json.new", ".stats.json.new", "..gitignore.new")
_NOTABLE = re.compile(
    "|".join(map(globs.translate, (".git", *paths.PROTECTED, *paths.DEFAULT_READ_DENIED))),
    re.IGNORECASE,
)


class Kind(enum.Enum):
    SECRET = enum.auto()
    PROTECTED = enum.auto()
    GIT = enum.auto()  # protected, and belongs to a git folder


class Attempt(NamedTuple):
    """A change to one path that a command is about to make."""

    path: str
    is_leaving: bool = False  # it is removed or moved away
    makes_folder: bool = False
    source: str | None = None  # what is moved there
    is_by_git: bool = False


RUNS_LATER = "is protected: what is written there can run later, outside the sandbox"

# The inode of the folder that holds a path, and its name there: moving a repository keeps these.
_Place = tuple[int, int, str]


class _GuardedPath(msgspec.Struct):
    path: str
    items: dict[str, Saved]
    made_inside: bool = False  # by a command, and harmless so far: commands may change or delete it
    pinned: bool = False


class Guard:
    def __init__(
        self,
        workspace: paths.Workspace,
        root: str,
        closed: Collection[str],
        *,
        read_only: bool = False,
    ) -> None:
        """`closed` names what lies inside `root` but is no business of this guard.

        A `read_only` folder is searched only for secrets.
        """
        self._workspace, self._root, self._closed = workspace, root, set(closed)
        self._records: dict[_Place, _GuardedPath] = {}
        self._by_path: dict[str, _GuardedPath] = {}
        self._has_patterns = bool(workspace.write_denied) or (
            workspace.read_denied != paths.DEFAULT_READ_DENIED
        )
        # Only a rule of the user's makes anything among installed packages secret.
        self._skips_packages = read_only and not workspace.has_rule_reaching(root)
        names = (*paths.HOME_PROTECTED, *paths.HOME_SECRETS)
        at_home = {f"{home}/{name}" for home in homes() for name in names}
        self._at_home = {p for p in at_home - self._closed if inside(p, root) and p != root}
        self._packages_from = len(os.path.dirname(root) if read_only else root)
        self._checked_at = 0
        self.watcher = FolderWatcher(root, self._inspect)

    def of_kind(self, kind: Kind) -> list[str]:
        return [path for found in self.watcher.found.values() for k, path in found if k is kind]

    def protects(self, path: str) -> bool:
        """Whether a change to `path`, which need not exist, would be repaired."""
        known = self._by_path
        while inside(path, self._root) and path != self._root:
            name = os.path.basename(path)
            is_notable = self._has_patterns or _NOTABLE.fullmatch(name)
            if path in known or (is_notable and self._judge(path, name.lower()) is Kind.PROTECTED):
                return True
            path = os.path.dirname(path)
        return False

    def objection(self, attempt: Attempt) -> str | None:
        """Why the change must not be made, if `check` would surely undo it."""
        path = attempt.path
        if not inside(path, self._root):
            return None
        steps = [step for step in lineage(path) if len(step) > len(self._root)]
        if not self._closed.isdisjoint(steps):
            return None
        if attempt.is_leaving and path.endswith("/.git") and os.path.isdir(path):
            config = self._by_path.get(f"{path}/config")
            return RUNS_LATER if config and not config.made_inside else None
        for step in reversed(steps):
            folder, _, name = step.rpartition("/")
            record, name = self._by_path.get(step), name.lower()
            is_users = record is not None and not record.made_inside
            if attempt.is_leaving and not is_users:
                continue
            if name in paths.GIT_PROTECTED and (
                _is_git_folder(folder, _Names(folder))
                or os.path.dirname(folder).endswith("/.git/worktrees")  # still being made
            ):
                return None if _may_be_harmless(attempt, step, record) else RUNS_LATER
            if name == ".git" and not record:
                is_folder = attempt.makes_folder or os.path.isdir(attempt.source or step)
                if step != path or is_folder:
                    continue
            elif not (record or step in self._at_home or self._is_protected_name(step, name)):
                continue
            # A checkout is let through, or stopped and taken back, as a whole.
            return None if attempt.is_by_git else self._rule_against(path) or RUNS_LATER
        if attempt.is_leaving or attempt.is_by_git or "/.git/" in path[len(self._root) :]:
            return None
        is_exempt = _PACKAGES.search(path, self._packages_from) and _NOTABLE.fullmatch(
            os.path.basename(path)
        )
        return None if is_exempt else self._rule_against(path)

    def would_find(self, secret: str) -> bool:
        """Whether a denied file would still be found if it were moved to this path."""
        *folders, name = secret[len(self._root) :].lower().split("/")
        is_walked = inside(secret, self._root) and self._closed.isdisjoint(lineage(secret))
        is_skipped = not {".git", "hooks"}.isdisjoint(folders)
        return is_walked and not is_skipped and self._judge(secret, name) is Kind.SECRET

    def _is_protected_name(self, path: str, name: str) -> bool:
        return name in paths.PROTECTED and not _PACKAGES.search(path, self._packages_from)

    def _rule_against(self, path: str) -> str | None:
        pattern = self._workspace.first_match(path, tuple(self._workspace.write_denied))
        return f"is denied by the rule edit({pattern})" if pattern else None

    def pin(self, room: int) -> list[str]:
        """Up to `room` protected paths for the caller to make read-only; they need no repair."""
        records = [r for r in self._records.values() if not r.made_inside]
        records = [r for r in records if "" in r.items and not stat.S_ISLNK(r.items[""].mode)]
        records.sort(key=lambda record: (not record.pinned, record.path.count("/"), record.path))
        for record in records[:room]:
            record.pinned = True
        return [record.path for record in records[:room]]

    def check(self, store: str | None, excused: str | None = None) -> list[str]:
        """Undo changes since the last check, into `store`; with no store they are the user's.

        So are changes to the protected path `excused`. Returns the paths that were put right.
        """
        for _ in self.watcher.update():
            pass
        store, now = store if self._checked_at else None, time.time_ns()
        in_git = set(self.of_kind(Kind.GIT))
        pending = {*in_git, *self.of_kind(Kind.PROTECTED), *self._at_home}
        if store:
            pending |= {r.path for at, r in self._records.items() if _place(r.path) == at}
        records: dict[_Place, _GuardedPath] = {}
        repaired: list[str] = []
        queue = sorted(pending, reverse=True)
        while queue:
            path = queue.pop()
            if (place := _place(path)) is None or place in records:
                continue
            old = self._records.get(place, _GuardedPath(path, {}, made_inside=True))
            items = save(path, old.items, self._checked_at, deep=not old.pinned)
            if store and not old.pinned and path != excused and items != old.items:
                changed = _repair(path, old, items, path in in_git, store, self._is_own_record)
                items = save(path, items, 0, deep=True) if changed else items
                repaired += changed
            if items:
                theirs = items != old.items and (not store or path == excused)
                made_inside = old.made_inside and not theirs
                records[place] = _GuardedPath(path, items, made_inside, old.pinned)
                queue += self._led_to(path, items[""], path in in_git)
        self._records, self._checked_at = records, now
        self._by_path = {record.path: record for record in records.values()}
        return repaired

    def _is_own_record(self, path: str, item: Saved) -> bool:
        """Whether this is what another elelem, keeping its records, would have put at `path`."""
        folder, name = os.path.split(path)
        if name == RECORDS_FOLDER:
            return stat.S_ISDIR(item.mode) and item.data is not None
        if os.path.basename(folder) != RECORDS_FOLDER or not stat.S_ISREG(item.mode):
            return False
        if name in _DRAFTS:
            return True
        state_dir = self._workspace.state_dir or state_folder()
        return item.data is not None and has_receipt(state_dir, item.data)

    def _led_to(self, path: str, item: Saved, in_git: bool) -> list[str]:
        named = [path] if stat.S_ISLNK(item.mode) else []
        if in_git and stat.S_ISREG(item.mode) and item.data:
            named = gitconfig.named_paths(path, item.data)
        real = [os.path.realpath(target) for target in named]
        return [p for p in real if inside(p, self._root) and not inside(path, p)]

    def _inspect(self, folder: str, names: list[str]) -> tuple[list[tuple[Kind, str]], set[str]]:
        if self._skips_packages and _PACKAGES.search(folder):
            return [], set(names)
        found, skipped = [], set()
        prefix = folder.rstrip("/") + "/"
        if _is_git_folder(folder, names):
            found = [(Kind.GIT, prefix + n) for n in names if n.lower() in paths.GIT_PROTECTED]
            skipped = {"hooks", "objects"} if "/.git/" in prefix else {"hooks"}
        skipped |= {p[len(prefix) :] for p in self._closed if p.startswith(prefix)}
        every_name = self._has_patterns and "/.git/" not in prefix
        for name in names if every_name else filter(_NOTABLE.fullmatch, names):
            if name not in skipped and (kind := self._judge(prefix + name, name.lower())):
                found.append((kind, prefix + name))
                skipped |= {name} if kind is Kind.SECRET else set()
        return found, skipped

    def _judge(self, path: str, name: str) -> Kind | None:
        workspace = self._workspace
        if name == ".git":
            return Kind.PROTECTED if os.path.islink(path) or not os.path.isdir(path) else None
        if _PACKAGES.search(path, self._packages_from) and _NOTABLE.fullmatch(name):
            return None
        if workspace.is_read_denied(path):
            return Kind.SECRET
        if name in paths.PROTECTED:
            return Kind.PROTECTED
        for pattern in workspace.write_denied:
            if workspace.matches(path, pattern, loosely=True):
                folder = os.path.dirname(path)
                covered = folder != self._root and workspace.matches(folder, pattern, loosely=True)
                return None if covered else Kind.PROTECTED
        return None


class _Names:
    """A folder's names, looked up one at a time."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def __contains__(self, name: object) -> bool:
        return os.path.lexists(f"{self._folder}/{name}")


def _is_git_folder(folder: str, names: Container[str]) -> bool:
    return folder.endswith("/.git") or (
        "HEAD" in names and ("commondir" in names or ("objects" in names and "refs" in names))
    )


def _may_be_harmless(attempt: Attempt, top: str, record: _GuardedPath | None) -> bool:
    """Whether a change at or below `top`, which a git folder holds, may turn out `_is_harmless`."""
    path, made_inside = attempt.path, record is None or record.made_inside
    if attempt.is_leaving:
        return False
    if path == top and top.endswith("/hooks"):
        return made_inside
    if not (path == top and top.endswith("/config")):
        return made_inside and path.endswith(".sample")
    if attempt.source is None:
        return made_inside
    item = save(attempt.source, {}, 0, deep=False).get("")
    before = record.items.get("") if record else None
    return item is None or _is_harmless(path, before, item, made_inside)


def _place(path: str) -> _Place | None:
    folder, name = os.path.split(path)
    try:
        info = os.lstat(folder)
    except OSError:
        return None
    return info.st_dev, info.st_ino, name


def _repair(
    top: str,
    old: _GuardedPath,
    now: dict[str, Saved],
    in_git: bool,
    store: str,
    is_own: Callable[[str, Saved], bool],
) -> list[str]:
    moved: list[str] = []
    failed: list[str] = []

    def was_moved(part: str) -> bool:
        return any(inside(top + part, path) for path in moved)

    for part, item in now.items():
        before = old.items.get(part)
        if was_moved(part) or (before and before.same(item)) or is_own(top + part, item):
            continue
        if not (in_git and _is_harmless(top + part, before, item, old.made_inside)):
            try:
                set_aside(top + part, store)
                moved.append(top + part)
            except FileNotFoundError:
                continue
            except OSError as error:
                failed.append(f"{top + part} (NOT undone: {error.strerror})")
    restored: list[str] = []
    for part, item in old.items.items():
        is_gone = part not in now and not old.made_inside and part[1:] not in _DRAFTS
        lost = was_moved(part) or is_gone
        try:
            if lost and item.data is not None:
                restore(top + part, item)
                if not was_moved(part) and not any(inside(top + part, p) for p in restored):
                    restored.append(top + part)
            elif lost:
                failed.append(f"{top + part} (NOT restored: too large to keep a copy of)")
        except OSError as error:
            failed.append(f"{top + part} (NOT restored: {error.strerror})")
    return moved + restored + failed


def _is_harmless(path: str, before: Saved | None, item: Saved, made_inside: bool) -> bool:
    """Whether a change in a git folder is of the kind that `git init` or `git switch` makes."""
    name = os.path.basename(path)
    if item.data is None or stat.S_ISLNK(item.mode):
        return False
    if stat.S_ISDIR(item.mode):
        return name == "hooks" and (made_inside or bool(before and stat.S_ISDIR(before.mode)))
    if name != "config":
        return made_inside and name.endswith(".sample")
    if made_inside:
        return gitconfig.is_harmless(item.data)
    return bool(before and before.data and gitconfig.is_harmless_change(before.data, item.data))
