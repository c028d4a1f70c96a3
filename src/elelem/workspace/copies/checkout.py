"""Writes a snapshot out as files, and notes which dependencies lie among them in the project."""

import contextlib
import itertools
import os
import shutil
import stat
import time
from pathlib import Path

from elelem.base.long_work import FileCounter
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.subpaths import inside
from elelem.workspace.trees.scan import VIRTUALENV_FOLDERS, is_virtualenv
from elelem.workspace.trees.store import HUGE, SKIPPED_FILE, Entry, Store, Tree, identity

# What a build leaves in a Python package, such as _version.py, without which it cannot be imported.
_BUILT = (".py", ".pyi", ".so", ".dylib")
_NOT_SEARCHED = (".hg", ".jj", ".svn", ".tox", ".nox", "__pycache__")
_VIRTUALENV_FILES = (b"pyvenv.cfg", b".gitignore", b".lock", b"CACHEDIR.TAG")
_ENTRIES_SEARCHED = 64  # of an ignored folder, which may be a data set
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Checkout:
    """From the store `source` to the copy at `copy_top`, and into the copy's own store, `kept`.

    Methods take paths from the top of the repository: empty, or ending in a slash for a folder.
    """

    def __init__(self, top: Path, copy_top: Path, source: Store, kept: Store) -> None:
        self._top, self._copy = f"{top}/", f"{copy_top}/"
        self._source, self._kept = source, kept
        # Python trusts bytecode whose source has the same size and the same second, so even an
        # edit made at once must get a later one.
        self._time = time.time() - 3
        self._progress = FileCounter("Making a private copy")
        self.repositories: list[str] = []
        self.dependencies: list[str] = []
        self.extras: list[Path] = []  # in the copy, but in no snapshot, so never merged
        self.original_links: dict[bytes, bytes] = {}  # digests, of the links that were redirected
        self.folder_modes: list[tuple[str, int]] = []  # to be set last, as some forbid writing

    def write(self, digest: bytes, folder: str) -> bytes:
        """Write a tree into `folder`, and return the tree of what the copy then holds."""
        stored = self._source.tree(digest)
        written: Tree = {}
        in_virtualenv = bool(folder) and is_virtualenv(self._top + folder)
        if in_virtualenv:  # and it holds source too, or it would not be written
            self.dependencies.append(folder.rstrip("/"))
        for name, entry in stored.items():
            self._progress.advance(0 if entry.is_folder else 1)
            path = folder + os.fsdecode(name)
            if in_virtualenv and entry.is_folder and name in VIRTUALENV_FOLDERS:
                continue
            if entry.is_folder and self._is_only_a_virtualenv(path, entry):
                self.dependencies.append(path)
            elif entry.is_folder:
                os.makedirs(self._copy + path, exist_ok=True)
                written[name] = Entry(entry.mode, self.write(entry.digest, path + "/"))
                self.folder_modes.append((self._copy + path, stat.S_IMODE(entry.mode)))
            elif entry.covered:
                written[name] = self._write_file(path, entry)
            elif entry.mode == HUGE:
                written[name] = self._copy_huge(path, entry)
            elif entry.mode == SKIPPED_FILE and _is_needed_though_ignored(name, stored):
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    shutil.copy2(self._top + path, self._copy + path, follow_symlinks=False)
                    written[name] = entry
        # Dependencies come from the project as it is now, whatever the age of the snapshot.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            for found in os.listdir(self._top + folder):
                if os.fsencode(found) not in written and self._is_real(folder):
                    self._consider(folder + found, is_skipped=os.fsencode(found) in stored)
        return self._kept.put_tree(written)

    def _is_only_a_virtualenv(self, path: str, folder: Entry) -> bool:
        if not is_virtualenv(self._top + path):
            return False
        own = (*VIRTUALENV_FOLDERS, *_VIRTUALENV_FILES)
        held = self._source.tree(folder.digest)
        return not any(entry.covered for name, entry in held.items() if name not in own)

    def _write_link(self, path: str, entry: Entry, link: str) -> Entry:
        """A link into the project leads into the copy, and one out of it where it always did."""
        leads_to = os.path.normpath(os.path.join(os.path.dirname(self._top + path), link))
        original = self._kept.put(os.fsencode(link))
        if not inside(leads_to, self._top[:-1]):
            link = link if os.path.isabs(link) else leads_to
        elif inside(link, self._top[:-1]):
            link = self._copy[:-1] + link[len(self._top) - 1 :]
        os.symlink(link, self._copy + path)
        digest = self._kept.put(os.fsencode(link))
        if digest != original:
            self.original_links[digest] = original
        return Entry(entry.mode, digest)

    def _write_file(self, path: str, entry: Entry) -> Entry:
        data = self._source.get(entry.digest)
        if stat.S_ISLNK(entry.mode):
            return self._write_link(path, entry, os.fsdecode(data))
        file = os.open(self._copy + path, _NEW_FILE, 0o600)
        try:
            done = 0
            while done < len(data):
                done += os.write(file, data[done:])
            os.fchmod(file, stat.S_IMODE(entry.mode))
            os.utime(file, (self._time, self._time))
        finally:
            os.close(file)
        if self._kept is not self._source:
            self._kept.put(data, entry.digest)
        return entry

    def _copy_huge(self, path: str, entry: Entry) -> Entry:
        source = self._top + path
        if not os.path.lexists(source) or identity(os.lstat(source)) != entry.digest:
            raise WorkspaceError(
                f"{path!r} is too large for a snapshot and has changed since this one, so the "
                "project cannot be copied as it was. List it in .gitignore to leave it out."
            )
        shutil.copy2(source, self._copy + path, follow_symlinks=False)
        return Entry(HUGE, identity(os.lstat(self._copy + path)))

    def _is_real(self, folder: str) -> bool:
        """A folder of the snapshot may be a link by now."""
        return os.path.realpath(self._top + folder) == (self._top + folder).rstrip("/")

    def _consider(self, path: str, *, is_skipped: bool) -> None:
        """Something that the snapshot does not hold, and that the copy may need all the same."""
        source, name = self._top + path, os.path.basename(path)
        if name == ".git":
            self.repositories.append(os.path.dirname(path))
        elif path in self.dependencies or os.path.lexists(self._copy + path):
            return
        elif is_virtualenv(source) or (name == "node_modules" and os.path.isdir(source)):
            self.dependencies.append(path)
        elif os.path.isdir(source) and not os.path.islink(source) and name not in _NOT_SEARCHED:
            if is_skipped and name.endswith(".egg-info"):  # has `setup.py develop`'s entry points
                shutil.copytree(source, self._copy + path, symlinks=True)
                self.extras.append(Path(self._copy + path))
            elif os.path.isdir(f"{source}/conda-meta"):
                self.dependencies.append(path)
            else:
                self._search(path)

    def _search(self, path: str) -> None:
        with contextlib.suppress(PermissionError), os.scandir(self._top + path) as entries:
            for entry in itertools.islice(entries, _ENTRIES_SEARCHED):
                is_link_farm = entry.name.startswith("__editable__.")  # setuptools' strict mode
                if entry.is_dir(follow_symlinks=False) and (
                    is_link_farm or is_virtualenv(entry.path)
                ):
                    self.dependencies.append(f"{path}/{entry.name}")


def _is_needed_though_ignored(name: bytes, siblings: Tree) -> bool:
    # A cache such as .pytest_cache ignores itself. Without that rule its files would be changes.
    if name == b".gitignore":
        return True
    return b"__init__.py" in siblings and os.fsdecode(name).endswith(_BUILT)
