"""Which lines of Python source belong to a statement that can be seen to run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from elelem.proof.reading.syntax import line_of, parse, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

_CLAUSES = {"elif_clause", "except_clause", "except_group_clause", "case_clause"}
# These compile to nothing, in some version of Python or in all.
_SILENT = {"comment", "global_statement", "nonlocal_statement", "pass_statement", "try_statement"}
_CONSTANTS = {"string", "concatenated_string", "ellipsis"}


def statement_spans(path: str, source: bytes, lines: Iterable[int]) -> dict[int, tuple[int, int]]:
    """For each of `lines` that is executable, the first and last line of its statement.

    A statement has run if any line in its span has. That holds for `if` or `def` with its body too.
    """
    root = parse(path, source)
    if not root:
        return {}
    spans: dict[int, tuple[int, int]] = {}
    for node in walk(root):
        for child in node.named_children:
            is_statement = node.type in ("module", "block") or child.type in _CLAUSES
            if is_statement and not _is_silent(child):
                for line in range(line_of(child), _end_of_header(child) + 1):
                    spans.setdefault(line, (line_of(child), child.end_point[0] + 1))
    texts = source.split(b"\n")
    return {
        line: spans[line]
        for line in lines
        if line in spans and line <= len(texts) and texts[line - 1].strip()[:1] not in (b"", b"#")
    }


def _is_silent(node: Node) -> bool:
    if node.type == "expression_statement" and node.named_children:
        node = node.named_children[0]
    if node.type == "assignment":
        return node.child_by_field_name("right") is None  # only an annotation
    return node.type in _SILENT | _CONSTANTS or _is_for_type_checkers(node)


def _is_for_type_checkers(node: Node) -> bool:
    owner = node.parent.parent if node.parent and node.parent.type == "block" else None
    condition = owner.child_by_field_name("condition") if owner else None
    return text_of(condition).rpartition(".")[2] == "TYPE_CHECKING"


def _end_of_header(node: Node) -> int:
    """The line of the colon before a body, or a simple statement's last line."""
    node = node.child_by_field_name("definition") or node
    colons = [child for child in node.children if child.type == ":"]
    has_body = any(child.type == "block" for child in node.children)
    return line_of(colons[-1]) if has_body and colons else node.end_point[0] + 1
