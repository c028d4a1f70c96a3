"""A planned change to one file, and its diff."""

from pathlib import Path

import msgspec

__all__ = ["Change"]


class Change(msgspec.Struct, frozen=True):
    """A planned change to one file, with its bytes before and after."""

    path: Path
    name: str
    before: bytes | None  # None if the file is new
    after: bytes
    summary: str

    def diff(self) -> str:
        from elelem.workspace.hunks import hunks

        source = "/dev/null" if self.before is None else f"a/{self.name}"
        body = b"".join(hunks(self.before or b"", self.after)).decode(errors="replace")
        return f"--- {source}\n+++ b/{self.name}\n{body}"
