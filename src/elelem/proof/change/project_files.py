"""Reads the files of a project that an agent has been at work in."""

import os
from pathlib import Path

from elelem.workspace.disk import open_file
from elelem.workspace.trees.scan import MAX_FILE_BYTES


def read_file(root: Path, path: str) -> bytes | None:
    """None for anything but a regular file of a usual size, reached through no link."""
    try:
        with (
            open_file(os.path.normpath(root / path)) as (descriptor, size),
            open(descriptor, "rb", closefd=False) as file,
        ):
            return file.read() if size <= MAX_FILE_BYTES else None
    except (OSError, ValueError):
        return None
