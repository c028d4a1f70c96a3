"""Where a virtual environment's editable installs lead."""

import contextlib
import os
from pathlib import Path

_PTH_CHARACTERS = 65_536


def editable_folders(environment: Path) -> list[str]:
    """The real paths of the folders that its `.pth` files name."""
    named: list[Path] = []
    for file in filter(os.path.isfile, environment.glob("lib/*/site-packages/*.pth")):
        with contextlib.suppress(OSError), open(file, errors="replace") as text:
            lines = text.read(_PTH_CHARACTERS).splitlines()
            named += [file.parent / line.rstrip() for line in lines if line.strip()]
    return list(dict.fromkeys(os.path.realpath(path) for path in named if os.path.isdir(path)))
