"""A change as plain data: each file's content before and after."""

import re

from msgspec import Struct

from elelem.workspace.hunks import hunks

_HUNK_HEADER = re.compile(rb"@@ -\S+ \+(\d+)")


class FileEdit(Struct, frozen=True):
    """`path` is from the folder in which the check runs. None stands for no such file.

    A symbolic link's content is its target, and its mode says that it is one.
    """

    path: str
    old: bytes | None
    new: bytes | None
    old_mode: int = 0o100644
    new_mode: int = 0o100644

    def added_lines(self) -> tuple[int, ...]:
        """The numbers of the lines in `new` that were added or changed."""
        added, number = [], 0
        for line in hunks(self.old or b"", self.new or b""):
            if header := _HUNK_HEADER.match(line):
                number = int(header[1])
            elif not line.startswith(b"-"):
                if line.startswith(b"+"):
                    added.append(number)
                number += 1
        return tuple(added)
