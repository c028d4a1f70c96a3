"""A git folder that a sandboxed command may have written, read and changed without trusting it.

Git never runs in that folder. It runs in a scratch repository with our own settings, which
borrows the objects. Files are written from here, by git's locking rules and through no link.
"""

import contextlib
import functools
import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

from elelem.base import programs
from elelem.workspace import disk
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.safe_git import git
from elelem.workspace.undo.repositories.folders import common_folder
from elelem.workspace.undo.repositories.records import RepositoryState
from elelem.workspace.undo.versions import Version

_LARGEST_FILE = 1 << 30
_HEAD = re.compile(rb"ref: refs/\S+\s*|[0-9a-f]{40}\s*|[0-9a-f]{64}\s*")
_SETTINGS = """[core]
repositoryFormatVersion = 1
commitGraph = false
multiPackIndex = false
splitIndex = false
[extensions]
objectFormat = {}
"""


class Unreadable(Exception):
    """Git cannot make sense of a part of the repository."""


def read_state(folder: bytes) -> RepositoryState | None:
    """None if `folder` is no working repository, or if there is no git to read it with."""
    common = common_folder(folder)
    has_parts = all(os.path.isdir(common + part) for part in (b"/objects", b"/refs"))
    if not has_parts or not _HEAD.fullmatch(content_of(folder + b"/HEAD") or b""):
        return None
    settings = content_of(common + b"/config") or b""
    is_sha256 = re.search(rb"(?im)^\s*objectformat\s*=\s*sha256", settings)
    reftable = re.search(rb"(?im)^\s*refstorage\s*=\s*reftable", settings) is not None
    state = RepositoryState("sha256" if is_sha256 else "sha1", reftable)
    return state if _program(folder, state) else None


def content_of(path: bytes) -> bytes | None:
    return disk.read_if_regular(os.fsdecode(path), _LARGEST_FILE)


def _program(folder: bytes, state: RepositoryState) -> str | None:
    # The system's git may be too old for reftables, unlike the one that made them.
    return programs.find("git", os.path.dirname(folder), system_first=not state.reftable)


class Repository(contextlib.ExitStack):
    """As it is on disk, or with other `versions` of some of its files."""

    def __init__(
        self,
        folder: bytes,
        state: RepositoryState,
        versions: Mapping[bytes, Version | None] | None = None,
        read: Callable[[Version], bytes] | None = None,
    ) -> None:
        super().__init__()
        self.folder, self.common, self.state = folder, common_folder(folder), state
        self.no_id = b"0" * (64 if state.hashing == "sha256" else 40)
        self._versions, self._read = versions or {}, read

    @classmethod
    def at(cls, folder: bytes) -> Self | None:
        state = read_state(folder)
        return cls(folder, state) if state else None

    def content(self, path: bytes) -> bytes | None:
        if self._read is None or path not in self._versions:
            return content_of(path)
        version = self._versions[path]
        return self._read(version) if version and version.is_file else None

    @functools.cached_property
    def scratch(self) -> Path:
        """The scratch repository's work tree."""
        top = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="elelem-git-")))
        ours = top / ".git"
        (ours / "objects/info").mkdir(parents=True)
        (ours / "refs").mkdir()
        (ours / "borrowed").symlink_to(os.fsdecode(self.common + b"/objects"))
        (ours / "objects/info/alternates").write_text("../borrowed\n")
        (ours / "HEAD").write_text("ref: refs/heads/scratch\n")
        storage = "refStorage = reftable\n" if self.state.reftable else ""
        (ours / "config").write_text(_SETTINGS.format(self.state.hashing) + storage)
        if shallow := self.content(self.common + b"/shallow"):
            (ours / "shallow").write_bytes(shallow)
        return top

    def borrow(self, paths: Iterable[bytes]) -> None:
        """Give the scratch repository our versions of these files in `objects`."""
        for path in paths:
            if (content := self.content(path)) is not None:
                copy = self.scratch / ".git" / os.fsdecode(path[len(self.common) + 1 :])
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)

    def git(self, *arguments: str | bytes, stdin: bytes = b"", **env: str) -> bytes:
        env |= {
            "GIT_DIR": f"{self.scratch}/.git",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
        }
        program = _program(self.folder, self.state)
        printed = git(self.scratch, *arguments, stdin=stdin, env=env, program=program)
        if printed is None:
            raise Unreadable(f"`git {os.fsdecode(arguments[0])}` failed")
        return printed

    def types(self, ids: Iterable[bytes]) -> dict[bytes, bytes]:
        """The type of each of these objects that the repository has."""
        if not (asked := b"".join(each + b"\n" for each in ids)):
            return {}
        found = self.git(
            "cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype)", stdin=asked
        )
        pairs = (line.split(b" ", 1) for line in found.splitlines())
        return {name: kind for name, kind in pairs if kind != b"missing"}

    def is_ancestor(self, old: bytes, new: bytes) -> bool:
        try:
            self.git("merge-base", "--is-ancestor", old, new)
        except Unreadable:
            return False
        return True


class LockedFile:
    """A file of a git folder, while we hold its `.lock`."""

    def __init__(self, folder: int, name: str, lock: int) -> None:
        self._folder, self._name, self._lock = folder, name, lock
        self.is_held = True

    def replace(self, content: bytes, *, keep_time: bool = False) -> None:
        with open(self._lock, "wb", closefd=False) as file:
            file.write(content)
        try:
            model = os.stat(self._name, dir_fd=self._folder, follow_symlinks=False)
        except FileNotFoundError:
            model = os.fstat(self._folder)
        if stat.S_ISREG(model.st_mode):
            os.fchmod(self._lock, stat.S_IMODE(model.st_mode))
            if keep_time:
                os.utime(self._lock, ns=(model.st_atime_ns, model.st_mtime_ns))
        with contextlib.suppress(PermissionError):
            os.fchown(self._lock, model.st_uid, model.st_gid)
        os.fsync(self._lock)
        with contextlib.suppress(OSError):  # git leaves the empty folders of deleted refs
            os.rmdir(self._name, dir_fd=self._folder)
        lock = self._name + ".lock"
        os.rename(lock, self._name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        self.is_held = False

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._name, dir_fd=self._folder)


@contextlib.contextmanager
def locked(path: bytes) -> Iterator[LockedFile]:
    shown = os.fsdecode(path)
    with disk.parent_of(shown, create=True) as (folder, name):
        try:
            lock = os.open(
                name + ".lock", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder
            )
        except FileExistsError:
            raise WorkspaceError(
                f"{shown}.lock is in the way. Let the git command that holds it finish, or remove "
                "the file if none is running. Then run this again."
            ) from None
        file = LockedFile(folder, name, lock)
        try:
            yield file
        finally:
            os.close(lock)
            if file.is_held:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(name + ".lock", dir_fd=folder)
