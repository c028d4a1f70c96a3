"""Syntax trees of Python, JavaScript, TypeScript, Go and Rust, by way of tree-sitter."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tree_sitter import Language, Node

SourceLanguage = Literal["python", "javascript", "go", "rust"]  # TypeScript reads as JavaScript
MAX_BYTES = 2 << 20

# By suffix: the language, the grammar's package, and its function there.
_Grammar = tuple[SourceLanguage, str, str]
_JAVASCRIPT: _Grammar = ("javascript", "tree_sitter_javascript", "language")
_TYPESCRIPT: _Grammar = ("javascript", "tree_sitter_typescript", "language_typescript")
_GRAMMARS: dict[str, _Grammar] = {
    ".py": ("python", "tree_sitter_python", "language"),
    ".go": ("go", "tree_sitter_go", "language"),
    ".rs": ("rust", "tree_sitter_rust", "language"),
    ".tsx": ("javascript", "tree_sitter_typescript", "language_tsx"),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), _JAVASCRIPT),
    **dict.fromkeys((".ts", ".mts", ".cts"), _TYPESCRIPT),
}


def language_of(path: str) -> SourceLanguage | None:
    grammar = _GRAMMARS.get(_suffix(path))
    return grammar[0] if grammar else None


@functools.lru_cache(maxsize=64)
def parse(path: str, content: bytes | None) -> Node | None:
    """None for no content, another language, or more than `MAX_BYTES`."""
    if content is None or len(content) > MAX_BYTES or not language_of(path):
        return None
    from tree_sitter import Parser

    return Parser(_grammar(_suffix(path))).parse(content).root_node


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in the order of the text. Depth is no limit."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.children)


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


@functools.cache
def _grammar(suffix: str) -> Language:
    from tree_sitter import Language

    _, package, function = _GRAMMARS[suffix]
    return Language(getattr(importlib.import_module(package), function)())
