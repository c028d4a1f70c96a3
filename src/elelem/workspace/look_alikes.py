"""File names that look the same, such as a screenshot's with U+202F and the one a model types."""

import os
import re
import unicodedata

from elelem.workspace.errors import WorkspaceError

_PLAINER = {0x2018: "'", 0x2019: "'", 0x2010: "-", 0x2011: "-"}
_PLAINER |= dict.fromkeys((0x00AD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF), "")
_ESCAPE = r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2}))"  # as `list` shows such a name


def on_disk(path: str) -> str:
    """An absolute path, with each name that is missing changed to the one that looks like it."""
    found = "/"
    for name in path.split("/")[1:]:
        if not os.path.lexists(os.path.join(found, name)):
            name = _twin(found, name)
        found = os.path.join(found, name)
    return path if found == re.sub("/+", "/", path) else found


def spelt_out(name: str) -> str:
    """With escapes for all that is not ASCII, and the names of what cannot be seen."""
    unseen = (
        f"U+{ord(each):04X} {unicodedata.name(each, 'control').lower()}"
        for each in dict.fromkeys(name)
        if not each.isprintable() or unicodedata.combining(each) or ord(each) in _PLAINER
    )
    return f"{name!a} (with {names})" if (names := ", ".join(unseen)) else ascii(name)


def _twin(folder: str, name: str) -> str:
    try:
        names = os.listdir(folder)
    except OSError:
        return name
    meant = re.sub(_ESCAPE, lambda found: chr(int(found[1] or found[2], 16)), name)
    if meant in names:
        return meant
    wanted = _look(meant)
    twins = sorted(each for each in names if _look(each) == wanted)
    if len(twins) > 1:
        raise WorkspaceError(
            f"Nothing is named {name!a}, but several names look like it: "
            f"{', '.join(map(spelt_out, twins[:5]))}. Give one of them, with its escapes."
        )
    return twins[0] if twins else name


def _look(name: str) -> str:
    if name.isascii():
        return name
    spaced = "".join(" " if unicodedata.category(each) == "Zs" else each for each in name)
    return unicodedata.normalize("NFC", spaced.translate(_PLAINER))
