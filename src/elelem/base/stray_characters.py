"""Characters that a web page or a word processor leaves in settings, and that a parser refuses."""

import re
import unicodedata

_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb\uff02\uff07"


def stray_character(text: str, error: Exception) -> str:
    """What to add to a JSON or TOML parser's error: "; line 2 has U+00A0 …", or nothing."""
    lines = text.rstrip("\r\n").split("\n")
    # Both parsers end their message with the place. An unclosed string shows at the very end.
    if places := re.findall(r"line (\d+),? column (\d+)", str(error)):
        number, column = map(int, places[-1])
    elif "end of document" in str(error):
        number, column = len(lines), len(lines[-1]) + 1
    else:
        return ""
    line = "".join(lines[number - 1 : number])
    found = line[column - 1 : column]
    if found.isascii():  # a string that a curly quote was meant to close fails further on
        found = next((each for each in reversed(line[:column]) if each in _CURLY_QUOTES), "")
    if not found or found.isalnum():
        return ""
    name = unicodedata.name(found, "an unnamed character").lower()
    return f"; line {number} has U+{ord(found):04X} ({name}), {_remedy(found)}"


def _remedy(character: str) -> str:
    if character in _CURLY_QUOTES:
        return 'a curly quote where a straight one (") is needed'
    if character.isspace():
        return "where a plain space is needed"
    if unicodedata.category(character) == "Cf":
        return "which is invisible and must be deleted"
    return "which is allowed only inside quotes"
