"""Files that hold the whole of what a result had to cut, for tools and commands to read.

Only elelem writes in their folder, and only text that has been through the filter for secrets.
"""

import contextlib
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from elelem.workspace import disk

FOLDER = "output"
MAX_CHARACTERS = 10_000_000  # of one output
# Of all projects together.
MAX_BYTES = 256 * 2**20
MAX_FILES = 1_000
MAX_DAYS = 14
_NAME = r"\w+-[0-9a-f]{8}\.txt"
_LONGEST_LINE = 1 << 16


class WholeOutput:
    """The first MAX_CHARACTERS of a text of any length."""

    def __init__(self, text: str = "") -> None:
        self._pieces: list[str] = []
        self.length = 0
        self.add(text)

    def add(self, text: str) -> None:
        if text and (room := MAX_CHARACTERS - self.length) > 0:
            self._pieces.append(text[:room])
        self.length += len(text)

    def __str__(self) -> str:
        text = "".join(self._pieces)
        if self.length <= MAX_CHARACTERS:
            return text
        if (end := text.rfind("\n", -_LONGEST_LINE)) > 0:  # no filter would know half a line
            text = text[:end]
        return f"{text}\n[... {self.length - len(text):,} characters left out ...]\n"


class CutOutput(NamedTuple):
    whole: WholeOutput
    command: str = ""
    without_denied_lines: Callable[[str], str] = str
    unconfined: bool = False


def make_folder(folder: str, state_dir: Path | None) -> None:
    if not os.path.isdir(folder):
        if state_dir and Path(folder).is_relative_to(state_dir):
            os.makedirs(state_dir, 0o700, exist_ok=True)
        os.makedirs(folder, 0o700, exist_ok=True)


def save(path: str, content: bytes, state_dir: Path | None) -> None:
    """As a new file, following no link."""
    make_folder(os.path.dirname(path), state_dir)
    if state_dir and Path(path).is_relative_to(os.path.realpath(state_dir / "projects")):
        _make_room(state_dir, len(content))
    with disk.parent_of(path) as (folder, name):
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
        except OSError:
            os.unlink(name, dir_fd=folder)
            raise


def forget(folder: str, owner: str) -> None:
    """Delete one conversation's files."""
    for _, _, path in _files_in(folder):
        if os.path.basename(path).startswith(f"{owner}-"):
            _delete(path)


def _make_room(state_dir: Path, needed: int) -> None:
    projects = Path(os.path.realpath(state_dir / "projects"))
    files = [file for folder in projects.glob(f"*/{FOLDER}") for file in _files_in(str(folder))]
    oldest = time.time() - MAX_DAYS * 86_400
    for count, (changed, size, path) in enumerate(sorted(files, reverse=True), 2):
        needed += size
        if needed > MAX_BYTES or count > MAX_FILES or changed < oldest:
            _delete(path)


def _files_in(folder: str) -> list[tuple[float, int, str]]:
    """The time, size and path of each."""
    found = []
    with contextlib.suppress(OSError), disk.open_folder(folder) as opened:
        for name in filter(re.compile(_NAME).fullmatch, os.listdir(opened)):
            with contextlib.suppress(FileNotFoundError):  # another elelem is making room too
                status = os.lstat(name, dir_fd=opened)
                found.append((status.st_mtime, status.st_size, f"{folder}/{name}"))
    return found


def _delete(path: str) -> None:
    with contextlib.suppress(OSError), disk.parent_of(path) as (folder, name):
        os.unlink(name, dir_fd=folder)
