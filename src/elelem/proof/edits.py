"""A change as plain data: each file's content before and after."""

import itertools
import re

from msgspec import Struct

from elelem.workspace.hunks import hunks

# Stands for new content that is too large to read. Only old content is ever written to a copy.
TOO_LARGE = b"\0"
_HUNK_HEADER = re.compile(rb"@@ -\S+ \+(\d+)")
_SAYS_LITTLE = re.compile(rb"\s*(#(?!\[)|//(?!go:)|import |from \S+ import |$)")


class FileEdit(Struct, frozen=True):
    """`path` is from the folder in which the check runs. None stands for no such file.

    A symbolic link's content is its target, and its mode says that it is one.
    """

    path: str
    old: bytes | None
    new: bytes | None
    old_mode: int = 0o100644
    new_mode: int = 0o100644

    def first_changed_line(self) -> int | None:
        """In `new`, or None if the file is gone. Blank lines, comments and imports come last."""
        if self.new is None:
            return None
        lines = self.new.split(b"\n")
        added = self.added_lines()
        with_code = (n for n in added if not _SAYS_LITTLE.match(lines[n - 1]))
        pairs = enumerate(zip((self.old or b"").split(b"\n"), lines, strict=False), 1)
        differing = (number for number, (old, new) in pairs if old != new)
        return next(itertools.chain(with_code, added, differing), 1)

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


class ChangedFiles(Struct, frozen=True):
    """`notes` name what changed and cannot be put back as it was, such as a very large file."""

    edits: tuple[FileEdit, ...]
    notes: tuple[str, ...] = ()
    is_known: bool = True  # false if there was nothing to compare with
