"""The change since a commit: the working tree as it is on disk, untracked files included.

Every file is compared by its content. Git's index is not asked, since `--assume-unchanged` would
hide a change from it.
"""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from elelem.proof.change.file_names import is_litter, steers_a_runner
from elelem.proof.change.project_files import read_file
from elelem.proof.edits import TOO_LARGE, ChangedFiles, FileEdit
from elelem.proof.wording import some
from elelem.workspace import ignore
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.receipts import RECORDS_FOLDER
from elelem.workspace.safe_git import git
from elelem.workspace.trees.scan import MAX_FILE_BYTES
from elelem.workspace.worktrees import copied_folder

_CHUNK_BYTES = 1 << 18
_SUBMODULE = 0o160000
_ABSENT = None, stat.S_IFREG | 0o644


class BaseCommit(Struct, frozen=True):
    top: Path  # of what is compared
    id: str
    is_ancestor: bool


class _Blob(Struct, frozen=True):
    mode: int
    id: str
    size: int


def find_base(root: Path, ref: str) -> BaseCommit:
    if git(root, "--version") is None:
        raise WorkspaceError("git is not installed, and `prove` needs it to read the old code.")
    if git(root, "rev-parse", "--show-toplevel") is None:
        raise WorkspaceError(
            f"{root} is not in a git repository that git will open, so there is no old code to "
            "compare with. Run `git status` there to see why."
        )
    if ignore.repository_of(root) is None:
        raise WorkspaceError(
            f"The git repository around {root} ignores it, so there is no old code to compare "
            "with. Give the project a repository of its own."
        )
    found = git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if not found and ref == "HEAD":
        raise WorkspaceError("This repository has no commit yet. Commit the old code first.")
    if not found:
        raise WorkspaceError(
            f"{ref!r} names no commit in this repository. Check its spelling, or fetch it: "
            "a shallow clone lacks other branches."
        )
    commit = found.decode().strip()
    is_ancestor = git(root, "merge-base", "--is-ancestor", commit, "HEAD") is not None
    return BaseCommit(copied_folder(root), commit, is_ancestor)


def changed_since_commit(root: Path, base: BaseCommit) -> ChangedFiles:
    unknown: list[str] = []
    edits = [
        replace(edit, path=os.path.relpath(base.top / edit.path, root))
        for edit in _Repository(base.top, base.id, unknown).edits()
    ]
    notes = [f"Not compared with the baseline: {some(unknown)}."] if unknown else []
    if not base.is_ancestor:
        notes.append(
            "The base is no ancestor of HEAD, so what it gained since they parted counts as "
            "removed. `git merge-base` names the commit at which they did."
        )
    return ChangedFiles(tuple(edits), tuple(notes))


def ignored_paths(top: Path) -> list[str]:
    """A folder stands for all that it holds, and ends in a slash."""
    options = ("--others", "--ignored", "--exclude-standard", "--directory")
    return os.fsdecode(git(top, "ls-files", "-z", *options) or b"").split("\0")[:-1]


class _Repository:
    """`unknown` collects the paths whose old content cannot be had."""

    def __init__(self, top: Path, commit: str, unknown: list[str]) -> None:
        self._top, self._commit, self._unknown = top, commit, unknown
        self._hash = "sha1" if len(commit) == 40 else "sha256"
        self._has_modes = self._ask("config", "--bool", "core.filemode") != ["false\n"]

    def edits(self) -> Iterator[FileEdit]:
        stored = {}
        listing = git(self._top, "ls-tree", "-r", "-z", "--long", self._commit)
        if listing is None:
            raise self._unreadable("files")
        for record in os.fsdecode(listing).split("\0")[:-1]:
            details, path = record.split("\t", 1)
            mode, _, id, size = details.split()
            stored[path] = _Blob(int(mode, 8), id, int(size) if size.isdigit() else 0)
        submodules = {path: blob.id for path, blob in stored.items() if blob.mode == _SUBMODULE}
        for path, commit in submodules.items():
            yield from self._edits_in_submodule(path, commit)

        inner = tuple(f"{path}/" for path in submodules)
        paths = (stored.keys() | self._present()) - submodules.keys() - self._left_out()
        changed = {
            path: now
            for path in sorted(paths)
            if not path.startswith(inner) and (now := self._if_changed(path, stored.get(path)))
        }
        filtered = self._filtered([path for path in changed if path in stored])
        self._unknown += filtered
        old = self._contents({p: stored[p].id for p in changed.keys() & stored.keys() - filtered})
        for path, (new, new_mode) in changed.items():
            if path not in stored:
                yield FileEdit(path, None, new, new_mode=new_mode)
            elif path in old:
                edit = FileEdit(
                    path, _as_checked_out(old[path], new), new, stored[path].mode, new_mode
                )
                if edit.old != new or self._mode_differs(edit.old_mode, new_mode):
                    yield edit

    def _edits_in_submodule(self, path: str, commit: str) -> Iterator[FileEdit]:
        folder = self._top / path
        if not os.path.lexists(folder / ".git"):
            return
        if git(folder, "cat-file", "-e", commit) is None:
            self._unknown.append(path)
            return
        for edit in _Repository(folder, commit, self._unknown).edits():
            yield replace(edit, path=f"{path}/{edit.path}")

    def _present(self) -> set[str]:
        """What is tracked or could be, and the ignored files that a runner would obey."""
        found = {str(path.relative_to(self._top)) for path in ignore.walk(self._top)}
        found.update(self._ask("ls-files", "-z", "--cached"))
        for path in ignored_paths(self._top):
            names = [f"{path}__init__.py", f"{path}__main__.py"] if path.endswith("/") else [path]
            found.update(filter(steers_a_runner, names))
        return {p for p in found if not is_litter(self._top, p) and RECORDS_FOLDER not in p}

    def _left_out(self) -> set[str]:
        """By a sparse checkout."""
        if self._ask("config", "--bool", "core.sparseCheckout") != ["true\n"]:
            return set()
        marked = (entry[2:] for entry in self._ask("ls-files", "-z", "-t") if entry[0] == "S")
        return {path for path in marked if not os.path.lexists(self._top / path)}

    def _if_changed(self, path: str, blob: _Blob | None) -> tuple[bytes | None, int] | None:
        try:
            mode = os.lstat(self._top / path).st_mode
        except OSError:
            return _ABSENT if blob else None
        is_regular = stat.S_ISREG(mode) and (self._top / path).resolve() == self._top / path
        if not (is_regular or stat.S_ISLNK(mode)):
            return _ABSENT if blob else None
        try:
            if (
                blob
                and blob.id == self._id_of(path, mode)
                and not self._mode_differs(blob.mode, mode)
            ):
                return None
        except OSError:
            self._unknown.append(path)
            return None
        if blob and blob.size > MAX_FILE_BYTES:
            self._unknown.append(path)
            return None
        if stat.S_ISLNK(mode):
            return os.readlink(os.fsencode(self._top / path)), mode
        content = read_file(self._top, path)
        return TOO_LARGE if content is None else content, mode

    def _id_of(self, path: str, mode: int) -> str:
        if stat.S_ISLNK(mode):
            target = os.readlink(os.fsencode(self._top / path))
            return hashlib.new(self._hash, b"blob %d\0%s" % (len(target), target)).hexdigest()
        with open(self._top / path, "rb", buffering=0) as file:
            digest = hashlib.new(self._hash, b"blob %d\0" % os.fstat(file.fileno()).st_size)
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
        return digest.hexdigest()

    def _mode_differs(self, old: int, new: int) -> bool:
        if stat.S_ISLNK(old) or stat.S_ISLNK(new):
            return stat.S_IFMT(old) != stat.S_IFMT(new)
        return self._has_modes and bool((old ^ new) & stat.S_IXUSR)

    def _filtered(self, paths: list[str]) -> set[str]:
        """Git stores these in another form, as LFS does, and no filter is run to undo that."""
        keys = self._ask("config", "-z", "--name-only", "--get-regexp", r"^filter\.")
        if not (filters := {key.partition(".")[2].rpartition(".")[0] for key in keys}):
            return set()
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        fields = self._ask("check-attr", "-z", "--stdin", "filter", stdin=names)
        return {p for p, name in zip(fields[::3], fields[2::3], strict=False) if name in filters}

    def _contents(self, ids: dict[str, str]) -> dict[str, bytes]:
        asked = "".join(f"{id}\n" for id in ids.values()).encode()
        output = git(self._top, "cat-file", "--batch", stdin=asked) or b""
        contents, at = {}, 0
        for path in ids:
            end = output.find(b"\n", at)
            if len(header := output[at:end].split()) != 3:
                raise self._unreadable(path)
            at = end + 1 + int(header[2]) + 1
            contents[path] = output[end + 1 : at - 1]
        return contents

    def _unreadable(self, what: str) -> WorkspaceError:
        return WorkspaceError(
            f"git cannot read the old {what}. In a partial clone, `git diff {self._commit[:12]}` "
            "fetches what is missing; otherwise run `git fsck`."
        )

    def _ask(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        output = os.fsdecode(git(self._top, *arguments, stdin=stdin) or b"")
        return output.removesuffix("\0").split("\0") if output else []


def _as_checked_out(stored: bytes, now: bytes | None) -> bytes:
    """Git keeps LF for a text file that is checked out with CRLF."""
    has_crlf = now is not None and 0 < now.count(b"\r\n") == now.count(b"\n")
    is_plain_text = b"\r" not in stored and b"\0" not in stored
    return stored.replace(b"\n", b"\r\n") if has_crlf and is_plain_text else stored
