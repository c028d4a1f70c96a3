"""Keep UTF-8 out of a file that is in another encoding."""

import codecs
import re

from elelem.workspace.errors import WorkspaceError

# As Python, Ruby, Emacs, Vim, XML, CSS and HTML declare an encoding.
_DECLARED = (
    rb"""(?mi)\A(?:.*\n)?[ \t]*(?:\#|//|/\*|;|--|%|<\?xml ).*?coding[:=][ \t]*["']?([-\w.]+)"""
    rb"""|\A@charset "([-\w.]+)|^[ \t]*<meta\b[^>]*charset=["']?([-\w.]+)"""
)
_HEAD_BYTES = 1024
_ISO_2022 = (b"\x1b$B", b"\x1b$@", b"\x1b$)C")  # these switch a 7-bit file to Japanese or Korean
_STRAY_BYTES = 0.1  # at most, for each character beyond ASCII, in a UTF-8 file that is damaged


def refuse_mixing(name: str, before: bytes, after: bytes, added: str) -> None:
    """`added` is the text that a change puts in the file `name`."""
    if not added.isascii() and (cause := _other_encoding(before, after)):
        first = next(character for character in added if not character.isascii())
        raise WorkspaceError(
            f"{name} is not UTF-8: {cause}. Text such as {first!r} would be written in another "
            "encoding than the file's, so nothing was changed. Keep to ASCII, or write the text "
            "in the file's encoding with a command such as `iconv`."
        )


def _other_encoding(before: bytes, after: bytes) -> str | None:
    if before.isascii():
        if any(switch in before for switch in _ISO_2022):
            return "it is in ISO-2022"
        declared = _declared(before) and _declared(after)
        return f"it declares the encoding {declared}" if declared else None
    try:
        before.decode()
    except UnicodeDecodeError as error:
        valid = before.decode(errors="ignore")
        beyond_ascii = len(valid) - len(valid.encode("ascii", "ignore"))
        if len(before) - len(valid.encode()) > _STRAY_BYTES * beyond_ascii:
            line = before.count(b"\n", 0, error.start) + 1
            return f"line {line} has bytes of an encoding such as Latin-1 or Shift-JIS"
    return None


def _declared(content: bytes) -> str | None:
    """The encoding that a file names, unless that is UTF-8 or unknown."""
    if not (found := re.search(_DECLARED, content[:_HEAD_BYTES])):
        return None
    name = b"".join(found.groups(b"")).decode()
    try:
        return None if codecs.lookup(name).name.startswith("utf-8") else name
    except LookupError:
        return None
