"""A patch's text as a list of changes to files."""

import re
from typing import Literal

from msgspec import Struct

from elelem.workspace.errors import WorkspaceError

BEGIN, END = "*** Begin Patch", "*** End Patch"
MAX_FILES = 1_000
_END_OF_FILE, _MOVE = "*** End of File", "*** Move to:"
_HEADER = r"\*\*\* (Add|Delete|Update) File: *(\S.*)"
_HEREDOC = r"""(?s)<<(['"]?)(\w+)\1\r?\n(.*)\n\2"""


class Chunk(Struct):
    """Each row is a sign (a space, `-` or `+`) and a line. `anchor` is the text after `@@`."""

    anchor: str = ""
    rows: list[tuple[str, str]] = []
    at_end: bool = False

    @property
    def only_adds(self) -> bool:
        return all(sign == "+" for sign, _ in self.rows)


class FilePatch(Struct):
    """A new file's lines are the rows of its one chunk."""

    action: Literal["Add", "Delete", "Update"]
    path: str
    move_to: str = ""
    chunks: list[Chunk] = []

    @property
    def added(self) -> str:
        return "".join(f"{line}\n" for c in self.chunks for sign, line in c.rows if sign == "+")


def parse(text: str) -> list[FilePatch]:
    text = text.removeprefix("\ufeff").strip()
    if wrapped := re.fullmatch(_HEREDOC, text):
        text = wrapped[3].strip()
    lines = [line.removesuffix("\r") for line in text.split("\n")]
    if lines[0].strip() != BEGIN or lines[-1].strip() != END:
        raise _invalid(f"its first line must be `{BEGIN}` and its last `{END}`")
    files: list[FilePatch] = []
    for number, line in enumerate(lines[1:-1], 2):
        try:
            _take(line, files)
        except ValueError as error:
            raise _invalid(f"line {number}, {line[:80]!r}: {error}") from None
    if not 0 < len(files) <= MAX_FILES:
        raise _invalid(f"it must change from 1 to {MAX_FILES:,} files")
    for file in files:
        if file.action == "Update" and not (file.chunks and file.chunks[-1].rows):
            raise _invalid(f"the update of {file.path} ends with no lines; to rename only, use mv")
    return files


def _take(line: str, files: list[FilePatch]) -> None:
    file = files[-1] if files else None
    is_in_update = file is not None and file.action == "Update"
    # In an update, a line that starts with a space is the file's own, whatever it looks like.
    marker = line.rstrip() if is_in_update else line.strip()
    if header := re.fullmatch(_HEADER, marker):
        files.append(FilePatch(header[1], header[2]))  # type: ignore[arg-type]
    elif file and is_in_update:
        _take_in_update(line, marker, file)
    elif file and file.action == "Add" and line.startswith("+"):
        file.chunks = file.chunks or [Chunk()]
        rows = file.chunks[0].rows
        if rows and not rows[-1][0]:
            raise ValueError("the empty line above it must start with + too")
        rows.append(("+", line[1:]))
    elif file and file.chunks and not marker:  # it is a gap, unless more of the file follows
        file.chunks[0].rows.append(("", ""))
    elif marker and (file or not marker.startswith("*** Environment ID:")):
        hint = "; each line of a new file starts with +" if file and file.action == "Add" else ""
        raise ValueError(f"expected `*** Add File: PATH`, or Update or Delete{hint}")


def _take_in_update(line: str, marker: str, file: FilePatch) -> None:
    chunks = file.chunks
    if marker.startswith(_MOVE) and not (chunks or file.move_to):
        file.move_to = marker.removeprefix(_MOVE).strip()
        if not file.move_to:
            raise ValueError("it names no path")
    elif marker == "@@" or marker.startswith("@@ "):
        if chunks and not chunks[-1].rows:
            raise ValueError("give one @@ line, and then the lines to keep, remove and add")
        if re.match(r"@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@", marker):
            raise ValueError("this format has no line numbers, so write a bare @@")
        chunks.append(Chunk(marker[3:]))
    elif marker == _END_OF_FILE and chunks and chunks[-1].rows:
        chunks[-1].at_end = True
    elif not marker and (not chunks or chunks[-1].at_end):
        pass
    elif line[:1] in " -+" and not (chunks and chunks[-1].at_end):
        if not chunks:
            chunks.append(Chunk())
        chunks[-1].rows.append((line[:1] or " ", line[1:]))
    else:
        raise ValueError("expected @@, or a line that starts with a space, - or +")


def _invalid(problem: str) -> WorkspaceError:
    return WorkspaceError(f"The patch is invalid, so nothing was changed: {problem}.")
