"""The fields between two lines of --- at the top of a Markdown file.

People write them as YAML would look rather than as it is defined, so each field is read on its own.
Nothing is taken for a number or a date.
"""

import re
from collections.abc import Iterator

MAX_CHARACTERS = 32_000
_FRONT = r"\s*---[ \t]*\n(.*?)^---[ \t]*$"
_KEY = r"""["']?([A-Za-z_][\w.-]*)["']?[ \t]*:(?!//)(.*)"""
_PROSE = ("name", "description", "argumenthint", "whentouse")
_IN_EXAMPLES = ("user", "assistant", "context", "example", "examples", "commentary")
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "y", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "off", "n", "0"), False)


class BadFrontMatter(ValueError):
    """The text says what is wrong."""


class Fields:
    """A key is found in any letter case, with or without its hyphens and underscores."""

    def __init__(self, values: dict[str, object]) -> None:
        self._values = {_plain(key): value for key, value in values.items()}
        self._keys = list(values)

    def __contains__(self, key: str) -> bool:
        return self._values.get(_plain(key), "") != ""

    def other_than(self, *known: str) -> list[str]:
        return [key for key in self._keys if _plain(key) not in map(_plain, known)]

    def text(self, key: str) -> str:
        """On one line."""
        value = self._values.get(_plain(key), "")
        return " ".join(value.split()) if isinstance(value, str) else ", ".join(self.items(key))

    def flag(self, key: str, *, default: bool) -> bool:
        if key not in self:
            return default
        if (value := _BOOLEANS.get(self.text(key).lower())) is None:
            raise BadFrontMatter(f"`{key}` must be true or false")
        return value

    def items(self, key: str) -> list[str]:
        """A list, or text that is split at the commas and spaces outside brackets and quotes."""
        value = self._values.get(_plain(key), "")
        if isinstance(value, str):
            return list(_split(value.removeprefix("[").removesuffix("]")))
        if isinstance(value, list):  # some describe each item, under its `name`
            value = [each.get("name") if isinstance(each, dict) else each for each in value]
        if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
            raise BadFrontMatter(f"`{key}` must be text or a list of texts")
        return [each.strip() for each in value if each.strip()]


def split(text: str) -> tuple[Fields, str]:
    """The fields, which may be none, and the rest of the text."""
    found = re.match(_FRONT, text, re.DOTALL | re.MULTILINE)
    if not found:
        if re.match(r"\s*---[ \t]*\n[\w-]+:", text):
            raise BadFrontMatter("its front matter needs a line of --- at its end")
        return Fields({}), text.strip()
    if len(found[1]) > MAX_CHARACTERS:
        raise BadFrontMatter(f"its front matter is over {MAX_CHARACTERS:,} characters")
    first_line = text.count("\n", 0, found.start(1)) + 1
    entries = _entries(found[1], first_line)
    if not entries and found[1].strip():  # they were two rules, with Markdown between them
        return Fields({}), text.strip()
    values = {key: _value(key, "\n".join(lines), number) for number, key, lines in entries}
    return Fields(values), text[found.end() :].strip()


def _entries(front: str, first_line: int) -> list[tuple[int, str, list[str]]]:
    """Each field's line number, key and lines. A description may go on without indentation."""
    entries: list[tuple[int, str, list[str]]] = []
    margin = re.search(r"(?m)^([ \t]*)[^\s#]", front)
    for number, line in enumerate(front.split("\n"), first_line):
        line = line.removeprefix(margin[1] if margin else "")
        found = re.fullmatch(_KEY, line)
        if found and entries and _plain(entries[-1][1]) == "description":
            is_example = found[1].lower() in _IN_EXAMPLES and found[2].strip() != "fork"
            found = None if is_example else found
        if found:
            entries.append((number, found[1], [found[2].strip()]))
        elif entries and not line.startswith("#"):
            entries[-1][2].append(line)
    return entries


def _value(key: str, source: str, line: int) -> object:
    is_prose, source = _plain(key) in _PROSE, source.rstrip()
    if is_prose and not source.startswith(("'", '"', "|", ">")):
        return source  # with its colons, brackets and #
    if not source.startswith(("'", '"', "|", ">", "[", "{", "\n", "#")):
        return re.sub(r"[ \t]#.*", "", source).strip()
    import yaml

    try:
        value = yaml.load(f"key: {source}\n", yaml.BaseLoader)["key"]
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        if not is_prose and any(source.count(a) != source.count(b) for a, b in ("[]", "{}")):
            raise BadFrontMatter(f"line {line} is not valid YAML: a bracket is open") from None
        listed = re.findall(r"(?m)^[ \t]*- +(.+)", source)
        return [each.strip("\"' ") for each in listed] if listed and not is_prose else source
    if source.startswith("[") and isinstance(value, list) and "(" in source:
        return source if all(isinstance(each, str) for each in value) else value  # for `A(b, c)`
    return value


def _split(text: str) -> Iterator[str]:
    depth, quote, item = 0, "", ""
    for character in text:
        if not depth and character in (quote or "\"'"):
            quote = "" if quote else character
            continue
        depth = max(depth + (character in "({") - (character in ")}"), 0)
        if depth or quote or not (character.isspace() or character == ","):
            item += character
        elif item:
            yield item
            item = ""
    if item:
        yield item


def _plain(key: str) -> str:
    return key.lower().replace("-", "").replace("_", "")
