"""A source file as statements, and the functions around them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from elelem.proof.reading.syntax import language_of, line_of, parse, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_BLOCKS = {"module", "block", "program", "statement_block", "class_body", "source_file"}
_BLOCKS |= {"statement_list", "declaration_list"}
_CLAUSES = {"elif_clause", "else_clause", "except_clause", "finally_clause"}
_FUNCTIONS = {"function_definition", "function_declaration", "generator_function_declaration"}
_FUNCTIONS |= {"method_definition", "method_declaration", "function_item"}
_UNNAMED_FUNCTIONS = {"arrow_function", "function_expression"}
_NO_CODE = ("comment", "line_continuation")
_NAME_FIELDS = ("name", "left", "key", "property", "attribute")


class CodeFile:
    """`content` has no byte order mark, and its lines end in a line feed alone."""

    def __init__(self, path: str, stored: bytes) -> None:
        self.path, self.stored, self.language = path, stored, language_of(path)
        self.content = stored.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        self._by_line: dict[int, list[Statement]] = {}
        self._by_node: dict[int, Statement] = {}

    @cached_property
    def lines(self) -> list[bytes]:
        return self.content.split(b"\n")

    @cached_property
    def root(self) -> Node | None:
        return parse(self.path, self.content)

    def line(self, number: int) -> str:
        return b"".join(self.lines[number - 1 : number]).decode(errors="replace")

    def at(self, line: int) -> list[Statement]:
        """Those that the line begins and ends in."""
        if line not in self._by_line:
            text = b"".join(self.lines[line - 1 : line])
            columns = (len(text) - len(text.lstrip()), len(text.rstrip()) - 1)
            points = [(line - 1, column) for column in columns if text.strip() and self.root]
            nodes = [self.root.descendant_for_point_range(p, p) for p in points if self.root]
            found = (self.around(node) for node in nodes if node and node.type != "comment")
            self._by_line[line] = list(dict.fromkeys(filter(None, found)))
        return self._by_line[line]

    def around(self, node: Node | None) -> Statement | None:
        while node and not _is_statement(node):
            node = node.parent
        return self._by_node.setdefault(node.id, Statement(self, node)) if node else None

    def within(self, top: Node) -> Iterator[Statement]:
        pending = [top]
        while pending:
            node = pending.pop()
            if _is_statement(node) and (statement := self.around(node)):
                yield statement
            pending += reversed(node.named_children)

    @cached_property
    def definitions(self) -> dict[str, list[Statement]]:
        """The functions by name, and what is assigned outside them."""
        found: dict[str, list[Statement]] = {}
        pending = [self.root] if self.root else []
        while pending:
            node = pending.pop()
            if (name := _defined_name(node)) and (statement := self.around(node)):
                found.setdefault(name, []).append(statement)
            if not (name and is_function(node)):
                pending += node.named_children
        return found


class Statement:
    def __init__(self, file: CodeFile, node: Node) -> None:
        self.file, self.node, self.line = file, node, line_of(node)

    @cached_property
    def own_nodes(self) -> list[Node]:
        """Without the statements inside it: of an `if`, the condition."""
        found, pending = [], [self.node]
        while pending:
            found.append(node := pending.pop())
            pending += (
                child
                for child in reversed(node.children)
                if not (child.type in _BLOCKS or child.type in _CLAUSES or child.type == "comment")
            )
        return found

    @cached_property
    def names(self) -> set[str]:
        return {text_of(node) for node in self.own_nodes if node.type.endswith("identifier")}

    @cached_property
    def functions(self) -> list[Node]:
        """Those with a name that it is part of, from the innermost."""
        node: Node | None = self.node.child_by_field_name("definition") or self.node
        inner = (n for n in self.own_nodes if n.type in _UNNAMED_FUNCTIONS or n.type in _FUNCTIONS)
        node = next(inner, node)
        found = []
        while node:
            if is_function(node) and name_of(node):
                found.append(node)
            node = node.parent
        return found

    @cached_property
    def whole(self) -> Statement:
        """The statement that defines its innermost function, or else itself."""
        return (self.functions and self.file.around(self.functions[0])) or self

    @property
    def name(self) -> str:
        """Of its function, or of what it defines."""
        names = map(_defined_name, self.own_nodes)
        return name_of(self.functions[0]) if self.functions else next(filter(None, names), "")

    @cached_property
    def parent(self) -> Statement | None:
        return self.file.around(self.node.parent)

    @property
    def is_a_test(self) -> bool:
        """Or what starts one. Tests may stand in a file with the code that they test."""
        opening = self.file.content[self.node.start_byte : self.node.start_byte + 40]
        judges = re.match(rb"(debug_)?assert(\b|_eq|_ne)|(sys\.|process\.)?exit\(", opening)
        around: Statement | None = self
        while around and not around._opens_a_test:
            around = around.parent
        return bool(judges or around) or self._is_main_guard

    @property
    def _is_main_guard(self) -> bool:
        return self.node.type == "if_statement" and "__name__" in self.names

    @cached_property
    def _opens_a_test(self) -> bool:
        before = self.node.prev_named_sibling
        if before and before.type == "attribute_item" and "test" in text_of(before):
            return True
        if self._is_main_guard and b"assert" in (self.node.text or b""):
            return True
        return self.node.type not in _CLAUSES and self.whole is self and self.name[:5] == "test_"


def is_function(node: Node) -> bool:
    return node.type in _FUNCTIONS or node.type in _UNNAMED_FUNCTIONS


def name_of(function: Node) -> str:
    """One that has no name of its own goes by what it is assigned to."""
    if name := function.child_by_field_name("name"):
        return text_of(name)
    holder = function.parent
    is_assigned = holder and holder.type in ("variable_declarator", "assignment_expression", "pair")
    return _last_name(holder) if holder and is_assigned else ""


def _defined_name(node: Node) -> str:
    if is_function(node):
        return name_of(node)
    if node.type in ("assignment", "variable_declarator", "const_spec", "var_spec", "const_item"):
        value = node.child_by_field_name("value")
        return "" if value and is_function(value) else _last_name(node)
    return ""


def _last_name(node: Node) -> str:
    while not node.type.endswith("identifier"):
        if not (inner := next(filter(None, map(node.child_by_field_name, _NAME_FIELDS)), None)):
            return ""
        node = inner
    return text_of(node)


def _is_statement(node: Node) -> bool:
    if node.type in _BLOCKS or not node.is_named or node.type.endswith(_NO_CODE):
        return False
    return node.type in _CLAUSES or bool(node.parent and node.parent.type in _BLOCKS)
