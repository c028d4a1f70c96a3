"""Keep outside text from doing harm where it is shown."""

import re

__all__ = ["visible"]

# C0 and C1 controls but for tab and newline, the marks that reorder text, and lone surrogates.
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def visible(text: str) -> str:
    """The text with its control characters spelt out, so that it cannot drive a terminal."""
    if text.replace("\n", "").replace("\t", "").isprintable():
        return text
    return re.sub(_CONTROLS, lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, width: int = 200) -> str:
    line = visible(" ".join(text[: width * 8].split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"
