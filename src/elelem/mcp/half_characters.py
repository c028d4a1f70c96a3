"""JSON that JavaScript writes, and that strict parsers refuse."""

import re

_ESCAPES = rb"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F]\w\w))"


def mended(data: bytes) -> bytes:
    """JSON with U+FFFD for half a character, which cutting a string in JavaScript leaves."""
    data = re.sub(_ESCAPES, lambda found: rb"\ufffd" if found[1] else found[0], data)
    return data.decode(errors="replace").encode()
