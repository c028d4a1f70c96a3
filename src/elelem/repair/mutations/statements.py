"""A statement that is left out, added, moved, or whose value is put to use."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from elelem.proof.reading.syntax import text_of
from elelem.repair.mutations.scope import Mutation, Scope, instead_of, parent_type

if TYPE_CHECKING:
    from tree_sitter import Node

_PLAIN = (
    *("expression_statement", "return_statement", "break_statement", "continue_statement"),
    *("raise_statement", "assignment_statement", "inc_statement", "delete_statement"),
)
_COMPOUND = ("if_statement", "for_statement", "while_statement", "try_statement", "with_statement")
_MOST_VALUES = 10


def changes(node: Node, scope: Scope) -> Iterator[Mutation]:
    if node.type == "identifier" and scope.is_python:
        yield from _missing_import(text_of(node), scope)
    if node.type not in (*_PLAIN, *_COMPOUND) or node.children[0].type == "string":
        return
    content, text = scope.file.content, text_of(node)
    start = content.rfind(b"\n", 0, node.start_byte) + 1
    margin = content[start : node.start_byte].decode(errors="replace")
    if margin.strip():
        return
    if node.type in _PLAIN and (node.prev_named_sibling or node.next_named_sibling):
        yield start - 1, node.end_byte, "", 0.15
    if (following := node.next_named_sibling) and following.type in (*_PLAIN, *_COMPOUND):
        between = content[node.end_byte : following.start_byte].decode(errors="replace")
        yield node.start_byte, following.end_byte, text_of(following) + between + text, 0.3
    if scope.is_python and margin:
        yield from _moved_sideways(node, start, margin)
        yield from _put_to_use(node, scope)
        if node.type in _PLAIN or not node.next_named_sibling:
            end = content.find(b"\n", node.end_byte) % (len(content) + 1)
            yield from ((end, end, f"\n{margin}{s}", p) for s, p in _additions(node, scope))
        if not node.prev_named_sibling or node.prev_named_sibling.type not in _PLAIN:
            yield from ((start, start, f"{margin}{s}\n", p) for s, p in _additions(node, scope))


def _missing_import(name: str, scope: Scope) -> Iterator[Mutation]:
    if name in scope.blamed and name in sys.stdlib_module_names and scope.file.root:
        openings = ("comment", "future_import_statement")
        for node in scope.file.root.named_children:
            if node.type not in openings and node.children[0].type != "string":
                yield node.start_byte, node.start_byte, f"import {name}\n", 2
                return


def _moved_sideways(node: Node, start: int, margin: str) -> Iterator[Mutation]:
    def at(column: int) -> str:
        whole = margin + text_of(node)
        return re.sub(f"(?m)^{margin}", (margin * 2)[:column], whole)

    owner = node.parent and node.parent.parent
    if owner and node.prev_named_sibling and not node.next_named_sibling:
        yield start, node.end_byte, at(owner.start_point[1]), 0.5
    inner = node.prev_named_sibling
    while inner and inner.type in (*_COMPOUND, "block", "else_clause", "elif_clause"):
        inner = inner.named_children[-1] if inner.named_children else None
        if inner and parent_type(inner) == "block":
            yield start, node.end_byte, at(inner.start_point[1]), 0.4


def _put_to_use(node: Node, scope: Scope) -> Iterator[Mutation]:
    value, text = node.named_children[-1] if node.named_children else node, text_of(node)
    if node.type == "return_statement":
        yield instead_of(node, text_of(value), 0.2)
        for each in (*scope.values[:_MOST_VALUES], "True", "False", "[]") if value == node else ():
            yield instead_of(node, f"return {each}", 0.4)
    elif node.type == "expression_statement" and value.type == "yield":
        other = text.replace("yield from", "yield", 1)
        yield instead_of(
            node, text.replace("yield", "yield from", 1) if other == text else other, 0.7
        )
    elif node.type == "expression_statement" and "assignment" not in value.type:
        yield from (instead_of(node, f"{w} {text}", 0.6) for w in ("return", "raise", "yield from"))
        for name in scope.values[:_MOST_VALUES]:
            yield instead_of(node, f"{name} = {text}", 0.6 if name in text else 0.2)


def _additions(node: Node, scope: Scope) -> Iterator[tuple[str, float]]:
    values = scope.values[:_MOST_VALUES]
    near = scope.nearest(node, _PLAIN)
    lines = [text for text in near if "\n" not in text and text[0] not in "'\""]
    yield from ((line, 0.12) for line in lines[:12])
    yield from (("break", 0.15), ("continue", 0.15), ("return", 0.08))
    for value in values:
        yield from ((f"{value} {sign}= 1", 0.12) for sign in "+-")
        yield from ((f"{value} = {each}", 0.06) for each in ("0", "[]", "None", "True", "False"))
        yield from ((f"return {value}", 0.1), (f"yield {value}", 0.04))
        yield from ((f"{value}.{each}()", 0.06) for each in ("sort", "pop", "reverse", "clear"))
        others = [other for other in values if other != value]
        yield from ((f"{value} = {other}", 0.06) for other in others)
        yield from ((f"{value} += {other}", 0.03) for other in others)
        for method in _adders(value, scope):
            yield from ((f"{value}.{method}({other})", 0.07) for other in others)


def _adders(name: str, scope: Scope) -> list[str]:
    """The methods by which a collection of that name may be changed."""
    made = re.search(rf"{re.escape(name)}\b[^=\n]*= *(set\(|\{{|\[|list\(|deque)", scope.text)
    used = [m for m in scope.here.members_of.get(name, ()) if f"{name}.{m}" in scope.here.called]
    usual = ["add", "remove"] if made and made[1] in ("set(", "{") else ["append"]
    return sorted({*usual * bool(made), *used})
