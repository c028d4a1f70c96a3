"""JSON as editors' and agents' settings have it, with comments and trailing commas."""

import re

_STRING = r'"(?>(?:[^"\\\n]|\\.)*)"?'


def without_comments(text: str) -> str:
    """Comments and trailing commas become spaces, so that errors keep their line and column.

    JSON5 is no substitute: it drops an unknown escape's backslash, and so changes a path unseen.
    """

    def blank(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == '"' else re.sub(".", " ", found[0])

    text = re.sub(rf"{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)", blank, text)
    return re.sub(rf"{_STRING}|,(?=\s*+[}}\]])", blank, text)
