"""Lists and reads installed files, which a command may have replaced with anything."""

import os
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path
from typing import Any

import msgspec

from elelem.proof.runners.probe import read_report

Listing = dict[str, os.stat_result]


class Patch(msgspec.Struct, frozen=True):
    path: str  # absolute
    text: str
    line: int | None = None


def entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError:
        return []


def status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (OSError, ValueError):
        return None


def list_files(
    top: str, wants_file: Callable[[str], bool], enters: Callable[[os.DirEntry[str]], bool]
) -> Listing:
    """By path from `top`. A link counts as a file."""
    found: Listing = {}
    pending, start = [top], len(top) + 1
    while pending:
        for entry in entries(pending.pop()):
            if entry.is_dir(follow_symlinks=False):
                if enters(entry):
                    pending.append(entry.path)
            elif wants_file(entry.name):
                try:
                    found[entry.path[start:]] = entry.stat(follow_symlinks=False)
                except OSError:
                    continue  # an installer is at work
    return found


def read(path: str) -> bytes | None:
    """None unless it is a regular file with no link on the way to it."""
    return read_report(Path(path))


def read_text(path: str) -> str:
    return os.fsdecode(read(path) or b"")


def json_object(content: bytes | None) -> dict[str, Any]:
    """Empty for anything else."""
    try:
        return msgspec.json.decode(content or b"{}", type=dict[str, Any])
    except (ValueError, RecursionError):
        return {}


def table(holder: object, *keys: str) -> dict[str, Any]:
    """What lies under the keys of a manifest, if that is a table."""
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if isinstance(holder, dict) else {}


def is_since(info: os.stat_result | None, since: float | None) -> bool:
    """By ctime, which no program can set back."""
    return since is None or (info is not None and info.st_ctime >= since)


def first_difference(old: bytes | None, new: bytes | None) -> int | None:
    if old is None or new is None:
        return None
    pairs = enumerate(zip_longest(old.splitlines(), new.splitlines()), 1)
    return next((number for number, (before, after) in pairs if before != after), None)
