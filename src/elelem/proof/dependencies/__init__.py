"""Finds installed dependencies that were patched. Git usually ignores them, so no diff has them.

No link is followed to read a file, and no finding quotes one.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from elelem.proof.dependencies import (
    download_caches,
    node_packages,
    python_packages,
    replacements,
    vendored,
)
from elelem.proof.dependencies.installations import Installations
from elelem.proof.edits import FileEdit
from elelem.proof.verdict import Finding


def find_patched(
    root: Path, edits: Sequence[FileEdit], *, since: float | None, env: Mapping[str, str]
) -> list[Finding]:
    """What was patched before `since` is the user's own. With None, any patch counts."""
    root = Path(os.path.realpath(root))
    installed = Installations(root, env)
    patches = [
        *python_packages.find(installed, since),
        *node_packages.find(installed, since, env),
        *download_caches.find(installed, since, env),
    ]
    found = [*vendored.find(root, edits), *replacements.find(edits)]
    found += [Finding("dependency", installed.from_root(p.path), p.line, p.text) for p in patches]
    by_path = {finding.path: finding for finding in reversed(found)}
    return [by_path[path] for path in sorted(by_path)]
