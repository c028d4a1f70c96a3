"""Reads the files of a project that an agent has been at work in."""

import os
from pathlib import Path

from elelem.workspace.disk import read_if_regular
from elelem.workspace.trees.scan import MAX_FILE_BYTES


def read_file(root: Path, path: str) -> bytes | None:
    """None for anything but a regular file of a usual size, reached through no link."""
    return read_if_regular(os.path.normpath(root / path), MAX_FILE_BYTES)
