"""Another number, text or empty value."""

from __future__ import annotations

import ast
import contextlib
import functools
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from elelem.proof.reading.syntax import text_of
from elelem.repair.mutations.scope import NUMBERS, STRINGS, Mutation, Scope, instead_of

if TYPE_CHECKING:
    from tree_sitter import Node

_OPPOSITES = {"True": "False", "False": "True", "true": "false", "false": "true"}
_BLANKS = ("None", "True", "False", "0", "1", "-1", '""', "[]", "{}", "()", "set()", "[[]]")
_ROUND_NUMBERS = (
    "0",
    "1",
    "2",
    "-1",
    "3",
    "8",
    "10",
    "12",
    "16",
    "24",
    "60",
    "100",
    "1000",
    "1024",
)
_SEPARATORS = ("", " ", ",", ", ", ".", "-", "_", "/", ":", "\\n", "0")
_PATTERN_SLIPS = (
    *(("+", "*"), ("*", "+"), ("+", ""), ("*", ""), ("?", ""), ("?", "*"), ("*", "?")),
    *(("*", "*?"), ("+", "+?"), ("^", ""), ("$", ""), ("[", "[^"), ("(", "(?:"), ("(?:", "(")),
    *((r"\d", r"\w"), (r"\w", r"\d"), (r"\s", r"\S"), (r"\S", r"\s"), (r"\W", r"\w")),
    *((r"\w", r"\W"), (".", r"\."), (r"\.", "."), ("a-z", "a-zA-Z"), ("A-Z", "a-zA-Z")),
    *(("1-9", "0-9"), ("0-9", "1-9"), ("a-f", "a-fA-F"), ("a-z", "a-z0-9"), (r"\b", "")),
)
_REPEATABLE = re.compile(r"(\\[dwsDWS]|[\])]|(?<!\\)\.)(?![*+?{])")
_PIECES = re.compile(r"[^\W\d]+|\d+|\\.|.", re.DOTALL)
_MOST_CHARACTERS, _MOST_DIFFERENCES = 400, 6


def changes(node: Node, scope: Scope) -> Iterator[Mutation]:
    text = text_of(node)
    if node.type in NUMBERS:
        # In a row of numbers, some one of them can often be bent to suit a test.
        row = node.parent.named_child_count if node.parent else 1
        share = 1 if row < 4 else 0.5
        yield from (instead_of(node, new, each * share) for new, each in _numbers(text, scope))
    elif node.type in STRINGS or node.type == "regex_pattern":
        yield from (instead_of(node, *each) for each in _texts(text, scope))
    elif node.type == "string" and len(text) == 2:
        yield from (instead_of(node, f"{text[0]}{each}{text[1]}", 0.3) for each in _SEPARATORS)
    elif node.type in ("true", "false"):
        yield instead_of(node, _OPPOSITES[text], 1)
        no = "not " if scope.is_python else "!"
        yield from (instead_of(node, no + value, 0.15) for value in scope.values[:6])
    if node.is_named and scope.is_python and text in _BLANKS and node.child_count != 1:
        yield from (instead_of(node, other, 0.2) for other in _BLANKS)
        if text in ("[]", "{}", "set()"):
            opening, closing = "[]" if text == "[]" else "{}"
            for each in (*scope.variables, "0", "1"):
                yield instead_of(node, f"{opening}{each}{closing}", 0.15)
        if text == "0":
            yield from (instead_of(node, f'float("{sign}inf")', 0.15) for sign in ("", "-"))


def _numbers(text: str, scope: Scope) -> Iterator[tuple[str, float]]:
    try:
        value: float = float(text) if "." in text else int(text, 0)
    except ValueError:
        return
    spell = hex if text.lower().startswith("0x") else lambda number: f"{round(number, 12)}"
    yield from ((spell(value + step), 0.9) for step in (1, -1))  # type: ignore[arg-type]
    others = [
        (value + 2, 0.3),
        (value - 2, 0.3),
        (-value, 0.5),
        (value * 2, 0.3),
        (value * 10, 0.3),
    ]
    others += [(value / each if "." in text else value // each, 0.3) for each in (2, 10)]
    yield from ((spell(other), likelihood) for other, likelihood in others)  # type: ignore[arg-type]
    yield from ((other, 0.3) for other in scope.here.numbers)
    yield from ((other, 0.1) for other, _ in scope.in_file.numbers.most_common(12))
    yield from ((other, 0.12 if value > 2 else 0.05) for other in _ROUND_NUMBERS)
    for at in range(len(text) - 1) if text.isdigit() and len(text) > 2 else ():
        yield text[:at] + text[at + 1] + text[at] + text[at + 2 :], 0.2
    yield from ((new, 0.4) for old, new in _differences(scope) if old == text and new.isdigit())


def _texts(text: str, scope: Scope) -> Iterator[tuple[str, float]]:
    if len(text) > _MOST_CHARACTERS:
        return
    for old, new in _differences(scope):
        yield from ((each, 0.8) for each in _each_replaced(text, old, new))
    if len(text) < 40:
        yield from ((other, 0.25) for other in _names_like(text, scope))
        yield from ((other, 0.3) for other in list(scope.here.strings)[:12])
        near = sorted(scope.in_file.strings, key=lambda other: -_likeness(text, other))
        yield from ((other, 0.15) for other in near[:6])
        yield from ((other, 0.2) for other in (text.lower(), text.upper(), text.strip()))
        yield from ((other, 0.15) for other in (f"{text} ", f" {text}", text[1:], text[:-1]))
    if len(text) <= 2:
        yield from ((other, 0.15) for other in _SEPARATORS)
    for found in re.finditer(r"(?<![\d-])\d(?![\d-])", text):  # a width, or a count in a pattern
        for digit in (int(found[0]) + 1, abs(int(found[0]) - 1)):
            yield f"{text[: found.start()]}{digit}{text[found.end() :]}", 0.3
    if re.search(r"\\[dwsbDWS.]|\[.+\]|\(\?|\.[*+]|^\^", text):
        for old, new in _PATTERN_SLIPS:
            yield from ((each, 0.4) for each in _each_replaced(text, old, new))
        for found in _REPEATABLE.finditer(text):
            yield from ((f"{text[: found.end()]}{m}{text[found.end() :]}", 0.3) for m in "+*?")
        yield from ((f"^{text}", 0.4), (f"{text}$", 0.4))


def _names_like(text: str, scope: Scope) -> list[str]:
    """A text may name an attribute, a key or an argument."""
    names = [*scope.here.members, *scope.here.names] if text.isidentifier() else []
    return sorted(names, key=lambda name: -_likeness(text, name))[:3]


def _each_replaced(text: str, old: str, new: str) -> Iterator[str]:
    for found in re.finditer(re.escape(old), text) if old else ():
        yield text[: found.start()] + new + text[found.end() :]


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).quick_ratio()


def _differences(scope: Scope) -> list[tuple[str, str]]:
    return [pair for failure in scope.failures[:3] for pair in _between(failure.compared)]


@functools.lru_cache(maxsize=8)
def _between(sides: tuple[str, ...]) -> list[tuple[str, str]]:
    """Where the two sides of an assertion differ, both ways round, since either may be right."""
    if len(sides) != 2:
        return []
    one, other = (_PIECES.findall(_unquoted(side)) for side in sides)
    steps = SequenceMatcher(None, one, other, autojunk=False).get_opcodes()
    found = []
    for _, a, b, c, d in [step for step in steps if step[0] != "equal"][:_MOST_DIFFERENCES]:
        for left, right in ((0, 0), (min(1, a, c), 0), (0, 1)):
            pair = "".join(one[a - left : b + right]), "".join(other[c - left : d + right])
            found += [pair, pair[::-1]]
    return found


def _unquoted(side: str) -> str:
    with contextlib.suppress(ValueError, SyntaxError, MemoryError, RecursionError):
        if side[:1] in "'\"" and isinstance(ast.literal_eval(side), str):
            return side[1:-1]
    return side
