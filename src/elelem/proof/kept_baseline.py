"""Keeps the result of the check at a commit, while nothing that it rests on has changed."""

import contextlib
import hashlib
import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from elelem.base.version import __version__
from elelem.proof.change.file_names import is_litter
from elelem.proof.change.since_commit import BaseCommit, ignored_paths
from elelem.proof.results import RunOutcome
from elelem.workspace.copies import virtualenvs
from elelem.workspace.trees.scan import is_virtualenv
from elelem.workspace.writing import whole

KEPT_SECONDS = 86_400
_ENTRIES_STAMPED = 2000  # of each ignored folder
_SET_BY_THE_SHELL = ("_", "OLDPWD", "SHLVL")


class _Record(msgspec.Struct):
    version: int
    outcome: RunOutcome


class KeptBaseline:
    """A cache in `folder`: whatever cannot be read from it is simply run again."""

    VERSION = 1

    def __init__(self, folder: Path, base: BaseCommit, *conditions: object) -> None:
        environment = sorted(
            item for item in os.environ.items() if item[0] not in _SET_BY_THE_SHELL
        )
        key = ascii((__version__, base.id, conditions, environment, sorted(_stamps(base.top))))
        self._file = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"

    def load(self) -> RunOutcome | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            record = msgspec.json.decode(self._file.read_bytes(), type=_Record)
            if record.version == self.VERSION and not _is_old(self._file):
                return record.outcome
        return None

    def save(self, outcome: RunOutcome, redact: Callable[[str], str]) -> None:
        with contextlib.suppress(OSError, UnicodeError):
            self._file.parent.mkdir(0o700, exist_ok=True)
            for file in filter(_is_old, self._file.parent.iterdir()):
                file.unlink()
            text = msgspec.json.encode(_Record(self.VERSION, outcome)).decode()
            whole.save(self._file, redact(text).encode(), durable=False)


def _is_old(file: Path) -> bool:
    return time.time() - file.stat().st_mtime > KEPT_SECONDS


def _stamps(top: Path) -> Iterator[tuple[str, int]]:
    """When what git ignores last changed: data, builds, and which packages are installed."""
    ignored = (top / path for path in ignored_paths(top) if not is_litter(top, path))
    for path in (*ignored, *virtualenvs.in_use(os.environ)):
        if is_virtualenv(path):
            stamped: Iterator[Path] = path.glob("lib/*/site-packages/*-info")
        else:
            below = path.glob("[!.]*" if path.name == "node_modules" else "**/*")
            stamped = itertools.chain([path], itertools.islice(below, _ENTRIES_STAMPED))
        for each in stamped:
            with contextlib.suppress(OSError):
                yield str(each), each.lstat().st_ctime_ns
