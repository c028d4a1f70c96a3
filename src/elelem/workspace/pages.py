"""A bounded page of numbered lines, from a file of any size."""

import itertools
from typing import BinaryIO

from elelem.workspace.errors import WorkspaceError

MAX_LINES = 2_000
MAX_CHARACTERS = 40_000
MAX_LINE_CHARACTERS = 2_000
MAX_SCANNED_BYTES = 256 * 2**20
_BLOCK = 2**16


def numbered(lines: list[str], first: int) -> str:
    """A bar follows the number: a tab or a space there would be taken for indentation."""
    return "\n".join([f"{number}|{line}" for number, line in enumerate(lines, first)])


def cut(line: str, limit: int = MAX_LINE_CHARACTERS) -> str:
    return line if len(line) <= limit else f"{line[:limit]}… [line cut]"


def one_line(name: str) -> str:
    """A file's name, with no line break to pass for another row."""
    return name if name.isprintable() else repr(name)


def page(
    stream: BinaryIO, offset: int, limit: int, total: int | None, room: int | None = None
) -> str:
    """`limit` lines from line `offset`, which counts from 1. `total` is the file's, if known.

    With `room`, the numbered lines take at most so many bytes, unless the first needs more.
    """
    _skip_lines(stream, offset - 1)
    lines: list[str] = []
    size, limit, more = 0, min(limit, MAX_LINES), True
    while more and len(lines) < limit and size < MAX_CHARACTERS:
        batch, more = _next_lines(stream)
        lines += batch
        size += sum(map(len, batch))
    if len(lines) > limit or size > MAX_CHARACTERS:
        fitting = sum(
            end <= MAX_CHARACTERS for end in itertools.accumulate(map(len, lines[:limit]))
        )
        lines, more = lines[:fitting], True
    if room:
        rows = numbered(lines, offset).encode().split(b"\n")
        fitting = sum(end <= room for end in itertools.accumulate(len(row) + 1 for row in rows))
        lines, more = lines[: max(fitting, 1)], more or fitting < len(lines)
    if not lines:
        if offset == 1:
            return "(empty file)"
        length = f", which has {total} lines" if total is not None else ""
        raise WorkspaceError(
            f"Line {offset} is past the end of the file{length}. Lower the offset."
        )
    last = offset + len(lines) - 1
    if more and last != total:
        of = f" of {total}" if total else ""
        return f"{numbered(lines, offset)}\n[Lines {offset}-{last}{of}. Next: offset={last + 1}]"
    return numbered(lines, offset)


def _next_lines(stream: BinaryIO) -> tuple[list[str], bool]:
    """The whole lines in a block, or one line too long for a block; and whether more may follow."""
    start, block = stream.tell(), stream.read(_BLOCK)
    more = len(block) == _BLOCK
    end = block.rfind(b"\n") + 1 if more else len(block)
    text = block[: end or _BLOCK].decode("utf-8" if start else "utf-8-sig", "replace")
    if more and not end:
        return [cut(text)], _skip_lines(stream, 1, must_reach=False)
    stream.seek(start + end)
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
    if lines and max(map(len, lines)) > MAX_LINE_CHARACTERS:
        lines = [cut(line) for line in lines]
    return lines, more


def _skip_lines(stream: BinaryIO, count: int, *, must_reach: bool = True) -> bool:
    """Move past `count` line ends, and say whether they were found."""
    while count:
        block = stream.read(_BLOCK)
        ends = block.count(b"\n")
        if ends >= count:
            stream.seek(-len(block.split(b"\n", count)[-1]), 1)
            break
        count -= ends
        if stream.tell() > MAX_SCANNED_BYTES and must_reach:
            raise WorkspaceError(
                f"That line is over {MAX_SCANNED_BYTES >> 20} MiB into the file. "
                "Use a command such as `tail` or `sed -n`."
            )
        if not block or stream.tell() > MAX_SCANNED_BYTES:
            return False
    return True
