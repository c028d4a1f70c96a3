"""A versioned JSON file in .plugin-code/, which many processes may update at once."""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from elelem.base.locks import locked
from elelem.workspace.receipts import RECORDS_FOLDER, leave_receipt
from elelem.workspace.safe_git import git
from elelem.workspace.writing.whole import save

VERSION = 1
SIZE_LIMIT = 4 << 20

T = TypeVar("T", bound=msgspec.Struct)


class _Versioned(msgspec.Struct):
    version: int


class _Unusable(Exception):
    pass


class RecordFile(Generic[T]):
    """The project's file, and a private one with only what this machine has added to it.

    The project's file may have come with a clone, so only the private one can be believed
    before the project is trusted. Trouble is reported, never raised: a result matters more
    than its record.
    """

    def __init__(
        self,
        root: Path,
        state_dir: Path,
        private: Path,
        name: str,
        kind: type[T],
        notice: Callable[[str], None],
    ) -> None:
        self._shared, self._own = root / RECORDS_FOLDER / name, private / name
        self._state_dir, self._kind, self._notice = state_dir, kind, notice

    def read(self) -> tuple[T, T]:
        """The project's records, and this machine's."""
        if os.path.lexists(self._shared):
            with self._reporting("read"), self._lock():
                return self._both()
        return self._kind(), self._kind()

    def update(self, change: Callable[[T], T]) -> None:
        with self._reporting("updated"):
            with contextlib.suppress(FileExistsError):
                self._shared.parent.mkdir()
            with self._lock():
                self._keep_out_of_git()
                for path, records in zip((self._shared, self._own), self._both(), strict=True):
                    encoded = msgspec.json.format(msgspec.json.encode(change(records))) + b"\n"
                    if path == self._shared:
                        leave_receipt(self._state_dir, encoded)
                    _save(path, encoded)

    def _keep_out_of_git(self) -> None:
        """Unless the user shares the records, which hold the text of tasks."""
        folder = self._shared.parent
        if not os.path.lexists(folder / ".gitignore") and not git(folder, "ls-files", "*.json"):
            leave_receipt(self._state_dir, b"*\n")
            _save(folder / ".gitignore", b"*\n")

    def _both(self) -> tuple[T, T]:
        shared = self._load(self._shared)
        if shared is None:  # deleting the project's file forgets everything
            return self._kind(), self._kind()
        return shared, self._load(self._own) or self._kind()

    def _load(self, path: Path) -> T | None:
        try:
            info = path.lstat()
            if not stat.S_ISREG(info.st_mode) or info.st_size > SIZE_LIMIT:
                raise ValueError(f"not a plain file of at most {SIZE_LIMIT >> 20} MiB")
            text = path.read_text(encoding="utf-8-sig")
            if (version := msgspec.json.decode(text, type=_Versioned).version) > VERSION:
                raise _Unusable(f"its version is {version}, so it needs a newer elelem")
            return msgspec.json.decode(text, type=self._kind)
        except FileNotFoundError:
            return None
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            aside = path.rename(path.with_name(f"{path.name}.damaged-{time.time_ns()}"))
            self._notice(f"{path} is damaged ({error}). It was set aside as {aside.name}.")
            return None

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        if self._shared.parent.is_symlink():  # a clone could aim it anywhere
            raise _Unusable(f"{RECORDS_FOLDER} is a link; remove it")
        with locked(self._shared.parent):
            yield

    @contextlib.contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (OSError, _Unusable) as error:
            self._notice(f"{self._shared} was not {verb}: {error}.")


def _save(path: Path, data: bytes) -> None:
    save(path, data, draft=f".{path.name}.new")  # the name that the sandbox's guard lets be


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
