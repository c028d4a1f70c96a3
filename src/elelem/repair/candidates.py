"""A change that may mend the check, and the edit that would make it."""

import codecs

from msgspec import Struct

from elelem.proof.locating.statements import CodeFile, Statement
from elelem.repair.result_text import ExactEdit


class Candidate(Struct, frozen=True):
    """`new` takes the place of the bytes from `start` to `end` of the file's content.

    `likelihood` is how often a real fault is of this kind, where a wrong comparison is 1.
    """

    near: Statement
    start: int
    end: int
    new: str
    likelihood: float = 1
    by_model: bool = False

    @property
    def file(self) -> CodeFile:
        return self.near.file

    @property
    def content(self) -> bytes:
        before = self.file.content
        return before[: self.start] + self.new.encode() + before[self.end :]

    def edit(self, folder: str = "") -> ExactEdit:
        """Whole lines, and as few as are found only once in the file."""
        before = self.file.content
        first, last = before.rfind(b"\n", 0, self.start) + 1, _line_end(before, self.end)
        while (first or last < len(before)) and (
            not before[first:last].strip()
            or before.find(before[first:last]) != before.rfind(before[first:last])
        ):
            first = before.rfind(b"\n", 0, max(first - 1, 0)) + 1
            last = _line_end(before, last + 1)
        new = before[first : self.start] + self.new.encode() + before[self.end : last]
        old_text, new_text = (text.decode(errors="replace") for text in (before[first:last], new))
        return ExactEdit(folder + self.file.path, old_text, new_text)

    def as_stored(self) -> bytes:
        """With the file's own line ends and byte order mark."""
        stored, content = self.file.stored, self.content
        mark = codecs.BOM_UTF8 if stored.startswith(codecs.BOM_UTF8) else b""
        return mark + (content.replace(b"\n", b"\r\n") if b"\r\n" in stored else content)


def _line_end(content: bytes, position: int) -> int:
    return end if (end := content.find(b"\n", position)) >= 0 else len(content)
