"""What the `repair` tool says when it has found a change, and how a program reads that back."""

import msgspec

TOOL = "repair"
NO_LEAD = "fails, but points at no code"
_EDITS = "\nNothing is changed yet. Call `edit` with each of these:\n"


class ExactEdit(msgspec.Struct, frozen=True):
    """The arguments of the `edit` tool."""

    path: str
    old: str
    new: str


def write_found(summary: str, edits: list[ExactEdit]) -> str:
    return summary + _EDITS + msgspec.json.encode(edits).decode()


def read_found(text: str) -> tuple[str, list[ExactEdit]] | None:
    """The summary, which is fit to be the turn's reply, and the edits."""
    summary, found, edits = text.rpartition(_EDITS)
    try:
        line = edits.partition("\n")[0]
        return (summary, msgspec.json.decode(line, type=list[ExactEdit])) if found else None
    except msgspec.MsgspecError:  # cut short
        return None
