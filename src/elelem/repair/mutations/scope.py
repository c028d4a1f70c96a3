"""The names and values near a statement, from which its changes are made."""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from elelem.proof.locating.statements import CodeFile, Statement
from elelem.proof.reading.syntax import text_of, walk
from elelem.proof.runners.python_traces import FailingTrace

if TYPE_CHECKING:
    from tree_sitter import Node

Mutation = tuple[int, int, str, float]  # start, end, the new text, and its likelihood

CALLS = ("call", "call_expression")
MEMBERS = ("attribute", "member_expression", "selector_expression", "field_expression")
INDEXED = ("subscript", "subscript_expression", "index_expression")
NUMBERS = ("integer", "float", "number", "int_literal", "float_literal", "integer_literal")
STRINGS = ("string_content", "string_fragment", "interpreted_string_literal_content")
_MEMBER_FIELDS = ("attribute", "property", "field")
_BINDING_FIELDS = ("left", "name", "pattern", "alias", "parameters", "parameter")
_BINDERS = re.compile(
    r"(augmented_)?assignment|for_\w+|\w*parameters?|named_expression|as_pattern|lambda"
    r"|variable_declarator|short_var_declaration|\w+_declaration|range_clause|var_spec"
    r"|function_(definition|item)|method_definition|arrow_function|function_expression"
)
_NAME = re.compile(r"[^\W\d]\w*")


def instead_of(node: Node, new: str, likelihood: float) -> Mutation:
    return node.start_byte, node.end_byte, new, likelihood


def field_of(node: Node) -> str:
    """What the node is to its parent, such as its `condition`."""
    parent = node.parent
    for field in (*_MEMBER_FIELDS, "function", "condition", "left", "right", "name", "object"):
        if parent and parent.child_by_field_name(field) == node:
            return field
    return ""


def parent_type(node: Node) -> str:
    return node.parent.type if node.parent else ""


def is_member_name(node: Node) -> bool:
    return parent_type(node) in MEMBERS and field_of(node) in _MEMBER_FIELDS


class Vocabulary:
    """How often each thing occurs under a node."""

    def __init__(self, top: Node) -> None:
        self.names, self.members, self.called = Counter[str](), Counter[str](), Counter[str]()
        self.numbers, self.strings, self.keywords = Counter[str](), Counter[str](), Counter[str]()
        self.members_of: dict[str, set[str]] = {}
        self.places: dict[str, list[int]] = {}
        for node in walk(top):
            if node.type.endswith("identifier"):
                self.places.setdefault(text_of(node), []).append(node.start_byte)
            if node.type in NUMBERS:
                self.numbers[text_of(node)] += 1
            elif node.type in STRINGS and node.end_byte - node.start_byte < 40:
                self.strings[text_of(node)] += 1
            elif node.type == "identifier" and not is_member_name(node):
                self.names[text_of(node)] += 1
            elif node.type in MEMBERS:
                owner, member = text_of(node.children[0])[:60], text_of(node.children[-1])
                self.members[member] += 1
                self.members_of.setdefault(owner, set()).add(member)
            elif node.type in CALLS and len(callee := text_of(node.children[0])) < 40:
                self.called[callee] += 1
            elif node.type == "keyword_argument" and len(text_of(node)) < 40:
                self.keywords[text_of(node)] += 1


@functools.lru_cache(maxsize=32)
def _vocabulary_of(file: CodeFile) -> Vocabulary:
    assert file.root
    return Vocabulary(file.root)


class Scope:
    """Of one function, or of one statement outside any."""

    def __init__(self, whole: Statement, failures: Sequence[FailingTrace]) -> None:
        self.file, self.failures = whole.file, failures
        self.is_python = whole.file.language == "python"
        self.top = whole.functions[-1] if whole.functions else whole.node
        self.here, self.in_file = Vocabulary(self.top), _vocabulary_of(whole.file)
        self.text = text_of(self.top)
        self._found: dict[tuple[str, ...], list[tuple[int, str]]] = {}

    def nearest(self, node: Node, kinds: tuple[str, ...]) -> list[str]:
        """The texts of the function's nodes of these kinds, from the one nearest to `node`."""
        if kinds not in self._found:
            nodes = (each for each in itertools.islice(walk(self.top), 2000) if each.type in kinds)
            whole = (each for each in nodes if field_of(each) != "function")
            self._found[kinds] = [(each.start_byte, text_of(each)) for each in whole]
        at = node.start_byte
        ordered = sorted(self._found[kinds], key=lambda each: abs(each[0] - at))
        return list(dict.fromkeys(text for _, text in ordered))

    def focus_on(self, statement: Statement) -> None:
        """Put first the names that are used nearest to it, since only the first few are tried."""

        def distance(name: str) -> int:
            places = self.here.places.get(name.rpartition(".")[2], ())
            return min((abs(at - statement.node.start_byte) for at in places), default=1 << 30)

        self.variables.sort(key=distance)
        self.values.sort(key=distance)

    @cached_property
    def variables(self) -> list[str]:
        """The function's parameters, and what it assigns."""
        found: dict[str, None] = {}
        for node in walk(self.top):
            if node.is_named and _BINDERS.fullmatch(node.type):
                is_function = "function" in node.type or "method" in node.type
                fields = _BINDING_FIELDS[-2:] if is_function else _BINDING_FIELDS
                for target in filter(None, map(node.child_by_field_name, fields)):
                    found |= dict.fromkeys(_bound_in(target))
        return [name for name in found if name not in ("self", "cls", "_")]

    @cached_property
    def values(self) -> list[str]:
        """The variables, and the attributes of its own object that the function uses."""
        own = [(o, m) for o in ("self", "this") for m in sorted(self.here.members_of.get(o, ()))]
        return self.variables + [f"{o}.{m}" for o, m in own if f"{o}.{m}" not in self.here.called]

    @cached_property
    def unused(self) -> set[str]:
        """A name that is set and never read is a strong sign of where it was meant to be."""
        outside = [n for n in self.file.definitions if self.in_file.names[n] == 1]
        members = [n for n, count in self.in_file.members.items() if count == 1 and n[:1] == "_"]
        local = [name for name in self.variables if self.here.names[name] == 1]
        return {*local, *members, *(n for n in outside if n.isupper() or n[:1] == "_")}

    @cached_property
    def blamed(self) -> set[str]:
        """Names that an error says are wrong."""
        said = [f.message for f in self.failures if not f.message.startswith("Assert")]
        return {name for message in said for name in re.findall(r"'(\w+)'", message)}

    def has_effect(self, node: Node) -> bool:
        """False for a docstring, an annotation, and the name in a definition."""
        if node.type in STRINGS and node.parent:
            node = node.parent
        if node.type == "string":
            return parent_type(node) != "expression_statement"
        if field_of(node) == "name" and parent_type(node) != "keyword_argument":
            return "import" in parent_type(node)
        above: Node | None = node
        while above and above.type not in ("type", "type_annotation", "block"):
            above = above.parent
        return not above or above.type == "block"

    def fit(self, old: str, new: str) -> float:
        """More for a change that finds a use for a name, and less for one that leaves it idle."""
        before, after = _NAME.findall(old), _NAME.findall(new)
        gone, added = set(before).difference(after), set(after).difference(before)
        idle = any(n in self.variables and self.here.names[n] - before.count(n) == 1 for n in gone)
        factor = 0.3 if idle else 1.0
        factor *= 3 if self.unused.intersection(added) else 1
        return factor * (3 if added and self.blamed.intersection(gone) else 1)


def _bound_in(target: Node) -> Iterable[str]:
    pending = [target]
    while pending:
        node = pending.pop()
        if node.type == "identifier":
            yield text_of(node)
        elif node.type in ("default_parameter", "typed_default_parameter", "typed_parameter"):
            pending.append(node.children[0])
        elif node.type not in (*MEMBERS, *INDEXED, "type", "type_annotation"):
            pending += reversed(node.named_children)
