"""Fills in the body of a command or a skill. What is filled in is never looked at again."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from elelem.host.errors import HostError

_SHELL = r"(?m)^[ \t]*```![ \t]*\n((?s:.*?))\n[ \t]*```[ \t]*$|(?<!\S)!`([^`\n]+)`"
_PLACEHOLDER = (
    r"(?P<escape>\\)?\$(?:ARGUMENTS\[(?P<index>\d{1,4})\]|(?P<number>\d{1,4})(?!\w|[.,]\d)"
    r"|\{(?P<braced>\w+)\}|(?P<name>[A-Za-z_]\w*))"
)
# After these, quotation marks do not keep a text from being run, or mean something else.
_UNQUOTABLE = (
    r"<<|`|\(\(|\$(?:[{\[']|$)|\[\[|(?<!\S)#|\b(?:eval|case)\b|sh\s+-\w*c\b"
    r"|\b(?:python[\d.]*|node|perl|ruby|php)\s+(?:-\S+\s+)*-[a-z]*[cepr]\s"
)
_WORD = r"""(?:"([^"]*)"|'([^']*)')(?!\S)|((?:[^\s\\"=]|\\.?|="[^"]*"|["=])+)"""


class Piece(NamedTuple):
    text: str
    is_command: bool = False  # to be replaced by what it prints


def filled(
    body: str, arguments: str, names: Sequence[str], variables: Mapping[str, str]
) -> list[Piece]:
    """`names` are those of the arguments, in order. Arguments that have no place are appended."""
    filler, pieces, end = _Filler(body, arguments, names, variables), [], 0
    for found in re.finditer(_SHELL, body):
        pieces.append(Piece(filler.prose(body[end : found.start()])))
        pieces.append(Piece(filler.command(found[1] or found[2] or ""), is_command=True))
        end = found.end()
    pieces.append(Piece(filler.prose(body[end:])))
    if arguments and not filler.has_placed_arguments:
        pieces.append(Piece(f"\n\nARGUMENTS: {arguments}"))
    return pieces


def words_of(arguments: str) -> list[str]:
    """As a shell splits them, except that an apostrophe or a lone quotation mark is only text."""
    return [
        double or single or re.sub(r'="([^"]*)"', r"=\1", bare).replace("\\ ", " ")
        for double, single, bare in re.findall(_WORD, arguments)
    ]


class _Filler:
    def __init__(
        self, body: str, arguments: str, names: Sequence[str], variables: Mapping[str, str]
    ) -> None:
        self._arguments, self._words = arguments, words_of(arguments)
        self._names, self._variables = list(names), variables
        # Claude Code once counted from 1, and files that were written then have no $0.
        self._first = 0 if re.search(r"(?<!\\)\$(?:0(?!\w|[.,]\d)|ARGUMENTS\[)", body) else 1
        self.has_placed_arguments = False

    def prose(self, text: str) -> str:
        def replacement(found: re.Match[str]) -> str:
            if found["escape"]:
                is_ours = found["index"] or found["number"] or found["name"] == "ARGUMENTS"
                return found[0][1:] if is_ours else found[0]
            value = self._value(found)
            return found[0] if value is None else value

        return re.sub(_PLACEHOLDER, replacement, text)

    def command(self, line: str) -> str:
        def replacement(found: re.Match[str]) -> str:
            if found["escape"] or (value := self._value(found)) is None:
                return found[0]
            before = re.sub(r"\$\{(?:CLAUDE_\w+|ARGUMENTS)\}", "x", line[: found.start()])
            quote = _open_quote(before)
            is_whole = "ARGUMENTS" in (found["name"], found["braced"])
            words = self._words if is_whole and not quote else [value]
            if all(re.fullmatch(r"[\w@%+=:,./-]+", word) for word in words) or not value:
                return " ".join(words)
            if re.search(_UNQUOTABLE, before):
                raise HostError(
                    f"{value!r} cannot be kept as plain text at its place in `{line}`; "
                    "give an argument without spaces or shell characters"
                )
            return f"{quote}{shlex.join(words)}{quote}"

        return re.sub(_PLACEHOLDER, replacement, line)

    def _value(self, found: re.Match[str]) -> str | None:
        """None for what is to stay as it is, such as $HOME, or $20 with fewer arguments."""
        name = found["name"] or found["braced"]
        if name in self._variables:
            return self._variables[name]
        if name == "ARGUMENTS":
            value = self._arguments
        elif name in self._names:
            value = "".join(self._words[self._names.index(name) :][:1])
        elif name:
            return None
        else:
            index = int(found["index"]) if found["index"] else int(found["number"]) - self._first
            if not 0 <= index < len(self._words):
                return None
            value = self._words[index]
        self.has_placed_arguments = True
        return value


def _open_quote(start: str) -> str:
    """The quotation mark that is open at the end of this start of a command, if any."""
    opened = [""]
    for token in re.findall(r"\$\(|.", start, re.DOTALL):
        top = opened[-1]
        if top == "\\" or (top, token) in (("'", "'"), ('"', '"'), ("(", ")")):
            opened.pop()
        elif top == "'":
            continue
        elif token in ("\\", "$(") or (top != '"' and token in "\"'("):
            opened.append(token[-1])
    return opened[-1].strip("(\\")
