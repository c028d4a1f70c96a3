"""A file as a row of tokens, to find the places where it names code and to rewrite them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from elelem.proof.reading.suite.normal_form import COMMENTS, STRINGS
from elelem.proof.reading.syntax import parse, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

# The calls whose first strings name code, and are no expected values.
_TAKES_NAMES = re.compile(
    r"patch|object|[gs]etattr|hasattr|delattr|import_module|importorskip|require|import|spyOn"
    r"|mock|doMock|unmock|stub|spy|method|requireActual|importActual|resolve"
)
_IMPORTS = ("import_statement", "import_spec", "export_statement")
_UNSTABLE = frozenset(",;()")  # formatters add and remove these
_NAME_IN_STRING = re.compile(rb"[\w$-]+|[./]")


class CodeToken(NamedTuple):
    text: str
    start: int
    end: int
    is_name: bool
    in_string: bool = False


class Replacement(NamedTuple):
    start: int
    end: int
    text: str


def with_replacements(content: bytes, replacements: Iterable[Replacement]) -> bytes:
    pieces, done = [], 0
    for start, end, text in sorted(replacements):
        if start >= done:
            pieces += [content[done:start], text.encode()]
            done = end
    return b"".join([*pieces, content[done:]])


def tokens_of(path: str, content: bytes | None) -> list[CodeToken]:
    root = parse(path, content)
    tokens = []
    pending = [(root, False)] if root else []
    while pending:
        node, names_code = pending.pop()
        if node.type in STRINGS and names_code:
            for word in _NAME_IN_STRING.finditer(node.text or b""):
                start, end = (node.start_byte + offset for offset in word.span())
                tokens.append(CodeToken(word[0].decode(), start, end, is_name=True, in_string=True))
        elif node.child_count:
            naming = _naming_children(node)
            pending += [(child, child in naming) for child in reversed(node.children)]
        elif node.type not in COMMENTS and node.type not in _UNSTABLE:
            is_name = "identifier" in node.type
            text = text_of(node).replace("'", '"')
            tokens.append(CodeToken(text, node.start_byte, node.end_byte, is_name))
    return tokens


def _naming_children(node: Node) -> list[Node]:
    if node.type in _IMPORTS:
        return node.children_by_field_name("source") + node.children_by_field_name("path")
    if node.type not in ("arguments", "argument_list") or not (callee := node.prev_named_sibling):
        return []
    name = text_of(callee.children[-1] if callee.child_count else callee)
    if not _TAKES_NAMES.fullmatch(name):
        return []
    arguments = node.named_children[:2]
    return [argument for argument in arguments if argument.type in STRINGS][:1]
