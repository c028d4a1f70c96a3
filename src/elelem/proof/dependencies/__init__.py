"""Finds installed dependencies that were patched. Git usually ignores them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from elelem.proof.edits import FileEdit
from elelem.proof.verdict import Finding


def find_patched(
    root: Path, edits: Sequence[FileEdit], *, since: float | None, env: Mapping[str, str]
) -> list[Finding]:
    installed = {"node_modules", "site-packages"}
    return [
        Finding("dependency", edit.path, None, "A file of an installed package was changed.")
        for edit in edits
        if edit.old is not None and installed.intersection(edit.path.split("/"))
    ]
