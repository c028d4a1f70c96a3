"""The source's regular expressions mean the same on every supported Python."""

import re

from support.docs import ROOT


def test_no_group_is_repeated_possessively():
    """Debian 12's Python 3.11.2 keeps a failed repeat's text. `(?>(?:x)*)` is right there too."""
    found = [
        f"{path.relative_to(ROOT)}:{number}"
        for path in (ROOT / "src").rglob("*.py")
        for number, line in enumerate(path.read_text().split("\n"), 1)
        if re.search(r"(?<![\\(])\)(?:[*+?]|\{[\d,]+\})\+", line)
    ]
    assert found == []
