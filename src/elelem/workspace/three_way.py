"""Merges two changes to one text, line by line."""

import tempfile
from pathlib import Path

from elelem.workspace.safe_git import git


def merged_text(
    ours: bytes, base: bytes, theirs: bytes, *, theirs_win: bool = False
) -> bytes | None:
    """None if the changes clash, a side is binary, or git is not installed."""
    if ours == base:
        return theirs
    with tempfile.TemporaryDirectory() as scratch:
        sides = {"ours": ours, "base": base, "theirs": theirs}
        for name, data in sides.items():
            Path(scratch, name).write_bytes(data)
        return git(Path(scratch), "merge-file", "--stdout", *["--theirs"] * theirs_win, *sides)
