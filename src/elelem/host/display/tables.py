"""Line up rows of text in columns."""

from collections.abc import Iterable, Sequence

from elelem.host.text import visible

_GAP = "  "


def columns(rows: Iterable[Sequence[str]], *, indent: str = "", widest: int | None = None) -> str:
    """One line for each row. A cell may hold any text: none can add a line or drive a terminal.

    No column is padded past `widest`, so a longer cell pushes along only its own row.
    """
    table = [[_on_one_line(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    if widest is not None:
        widths = [min(width, widest) for width in widths]
    lines = [indent + _GAP.join(map(_padded, row, widths)) for row in table]
    return "\n".join(line.rstrip() for line in lines)


def _on_one_line(cell: str) -> str:
    return " ".join(visible(cell).replace("\t", " ").splitlines())


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - _width(cell))


def _width(cell: str) -> int:
    """As a terminal counts: two for a wide character, none for a combining one."""
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)
