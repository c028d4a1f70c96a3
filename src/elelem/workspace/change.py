"""A change to one file: planned, with its diff, or found by comparing snapshots."""

from pathlib import Path
from typing import Literal

import msgspec

__all__ = ["Change"]


class FileChange(msgspec.Struct, frozen=True):
    """A path that differs between two snapshots, and how."""

    path: str  # from the root; an empty folder, or one whose mode changed, ends in a slash
    kind: Literal["added", "modified", "deleted"]


class Change(msgspec.Struct, frozen=True):
    """A planned change to one file, with its bytes before and after."""

    path: Path
    name: str
    before: bytes | None  # None if the file is new
    after: bytes | None  # None if a patch deletes it
    summary: str
    mode: int | None = None  # for a file that is moved here

    def diff(self) -> str:
        """The change as a unified diff."""
        from elelem.workspace.hunks import hunks

        source = "/dev/null" if self.before is None else f"a/{self.name}"
        target = "/dev/null" if self.after is None else f"b/{self.name}"
        body = b"".join(hunks(self.before or b"", self.after or b"")).decode(errors="replace")
        return f"--- {source}\n+++ {target}\n{body}"
