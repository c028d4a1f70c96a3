"""An expression with a part left out, added or moved."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from elelem.proof.reading.syntax import text_of, walk
from elelem.repair.mutations.scope import (
    CALLS,
    INDEXED,
    MEMBERS,
    NUMBERS,
    Mutation,
    Scope,
    field_of,
    instead_of,
    is_member_name,
    parent_type,
)

if TYPE_CHECKING:
    from tree_sitter import Node

_BINARY = ("binary_operator", "boolean_operator", "comparison_operator", "binary_expression")
_UNARY = ("not_operator", "unary_operator", "unary_expression", "await")
_CHOICES = ("conditional_expression", "ternary_expression")
_LISTS = (
    *("argument_list", "arguments", "tuple", "expression_list", "pattern_list", "list"),
    *("tuple_pattern", "array", "parameters", "pair"),
)
_SIMPLE = ("identifier", *MEMBERS, *INDEXED, *CALLS, "parenthesized_expression")
_NOT_VALUES = (
    *("parameters", "pattern_list", "tuple_pattern", "expression_statement", "decorator"),
    *("dotted_name", "as_pattern_target", "formal_parameters", "lambda_parameters"),
)
_TRUTHS = ("boolean_operator", "not_operator", "if_clause")
_WRAPPERS = ("len", "abs", "list", "sorted", "reversed", "str", "int", "float", "set", "tuple")
_ENDINGS = (
    *(".strip()", ".lower()", ".upper()", ".copy()", ".items()", ".values()", ".split()"),
    *("[1:]", "[:-1]", "[::-1]", "[0]", "[-1]", "[1]"),
)
_MOST_OTHERS, _LONGEST_OTHER = 14, 50


def changes(node: Node, scope: Scope) -> Iterator[Mutation]:
    if not node.is_named:
        return
    found = list(_with_less(node, scope))
    if _is_value(node):
        found += _with_more(node, scope)
        found += _conditions(node, scope) if _is_condition(node) else ()
    yield from (instead_of(node, *each) for each in found)
    if node.type in _LISTS:
        yield from _in_a_list(node, scope)


def _is_value(node: Node) -> bool:
    is_target = field_of(node) in ("left", "name") and parent_type(node) not in _BINARY
    is_place = is_target or is_member_name(node) or field_of(node) == "function"
    is_kind = node.type in (*_SIMPLE, *_BINARY, *_UNARY, *NUMBERS, "true", "false", "none")
    return is_kind and not is_place and parent_type(node) not in _NOT_VALUES


def _is_condition(node: Node) -> bool:
    if node.type == "parenthesized_expression":
        return False
    while node.parent and parent_type(node) == "parenthesized_expression":
        node = node.parent
    chooses = parent_type(node) == "conditional_expression" and node.prev_sibling
    if chooses and node.prev_sibling and node.prev_sibling.type == "if":
        return True
    is_truth = node.type in ("comparison_operator", "boolean_operator", "not_operator")
    return is_truth or field_of(node) == "condition" or parent_type(node) in _TRUTHS


def _closed(node: Node) -> str:
    return text_of(node) if node.type in (*_SIMPLE, *NUMBERS) else f"({text_of(node)})"


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _swapped(node: Node, one: Node, other: Node) -> str:
    text, at = node.text or b"", node.start_byte
    cuts = (one.start_byte - at, one.end_byte - at, other.start_byte - at, other.end_byte - at)
    before, first, between, second, after = (
        text[a:b] for a, b in itertools.pairwise((0, *cuts, len(text)))
    )
    return (before + second + between + first + after).decode(errors="replace")


def _with_less(node: Node, scope: Scope) -> Iterator[tuple[str, float]]:
    parts = _parts(node)
    if node.type in _BINARY and len(parts) == 2:
        yield text_of(parts[0]), 0.8 if parts[1].type in NUMBERS else 0.35
        yield text_of(parts[1]), 0.3
        yield _swapped(node, *parts), 0.6
        if parts[0].type in _BINARY and len(inner := _parts(parts[0])) == 2:
            yield _grouped(node, inner[1], parts[1]), 0.5
        if parts[1].type in _BINARY and len(inner := _parts(parts[1])) == 2:
            yield _grouped(node, parts[0], inner[0]), 0.5
    elif node.type in (*_UNARY, "parenthesized_expression") and parts:
        yield text_of(parts[0]), 0.9 if node.type in _UNARY else 0.3
    elif node.type in _CHOICES and len(parts) == 3:
        first = parts[0 if scope.is_python else 1]
        yield from ((text_of(first), 0.2), (text_of(parts[2]), 0.2))
        yield _swapped(node, first, parts[2]), 0.8
    elif node.type in CALLS and len(parts) == 2:
        yield from ((text_of(each), 0.3) for each in _parts(parts[1])[:3])
        yield text_of(parts[0]), 0.15
        if parts[0].type in MEMBERS:
            yield text_of(owner := parts[0].children[0]), 0.3
            for argument in _parts(parts[1])[:1]:
                yield _swapped(node, owner, argument), 0.3
    elif node.type in (*INDEXED, *MEMBERS) and parts and field_of(node) != "function":
        yield text_of(parts[0]), 0.3
        if node.type in INDEXED and parts[0].type in INDEXED:
            yield _swapped(node, _parts(parts[0])[-1], parts[-1]), 0.6
        if node.type == "subscript" and parts[-1].type != "slice":
            yield f"{text_of(parts[0])}.get({text_of(parts[-1])})", 0.2
            yield f"{text_of(parts[0])}[{text_of(parts[-1])}:]", 0.2
            yield f"{text_of(parts[0])}[:{text_of(parts[-1])}]", 0.2
    elif node.type == "slice":
        yield from _slices([text_of(part) for part in parts], text_of(node), scope)


def _grouped(node: Node, first: Node, last: Node) -> str:
    text, a, b = node.text or b"", first.start_byte, last.end_byte
    a, b = a - node.start_byte, b - node.start_byte
    return (text[:a] + b"(" + text[a:b] + b")" + text[b:]).decode(errors="replace")


def _slices(bounds: list[str], text: str, scope: Scope) -> Iterator[tuple[str, float]]:
    for bound in bounds:
        yield from ((each, 0.5) for each in (f"{bound}:", f":{bound}", bound))
    if len(bounds) == 2:
        yield f"{bounds[1]}:{bounds[0]}", 0.4
    for bound in ("1", "-1", *scope.variables):
        yield from [(f"{bound}{text}", 0.2)] if text.startswith(":") else ()
        yield from [(f"{text}{bound}", 0.2)] if text.endswith(":") else ()


def _in_a_list(node: Node, scope: Scope) -> Iterator[Mutation]:
    parts = _parts(node)
    for one, other in itertools.combinations(parts[:6], 2):
        if "keyword_argument" not in (one.type, other.type):
            yield instead_of(node, _swapped(node, one, other), 0.85)
        elif one.type == other.type:
            yield instead_of(node, _swapped(node, one.children[-1], other.children[-1]), 0.6)
    if node.type in ("parameters", "pair", "pattern_list"):
        return
    for one, other in itertools.pairwise(parts[:12]):
        yield one.start_byte, other.start_byte, "", 0.25
        yield one.end_byte, other.end_byte, "", 0.25
    if node.type not in ("argument_list", "arguments", "tuple", "list", "array"):
        return
    at, comma = (parts[-1].end_byte, ", ") if parts else (node.start_byte + 1, "")
    more = [(each, 0.25) for each in (*scope.values[:20], "0", "1", "-1", "None")]
    if node.type == "argument_list" and scope.is_python:
        more += [(f"{value.rpartition('.')[2]}={value}", 0.3) for value in scope.values[:20]]
        more += [(each, 0.12) for each, _ in scope.in_file.keywords.most_common(_MOST_OTHERS)]
        more += [(f"*{name}", 0.1) for name in scope.variables if f"*{name}" in scope.text]
        more += [(f"**{n}", 0.3) for n in scope.variables if f"**{n}" in scope.text]
        more += [(each, 0.2) for each in ("reverse=True", "key=len", "[]", '""')]
    yield from ((at, at, comma + each, likelihood) for each, likelihood in more)
    for part in parts[:1]:
        yield from (
            (part.start_byte, part.start_byte, f"{v}, ", 0.15) for v in ("1", *scope.values)
        )
    if len(parts) == 1:
        yield instead_of(parts[0], "", 0.25)


def _with_more(node: Node, scope: Scope) -> Iterator[tuple[str, float]]:
    text, closed, holder = text_of(node), _closed(node), parent_type(node)
    if text in ("self", "cls", "this") or len(text) > 300:
        return
    is_owner = field_of(node) == "object" or (holder in INDEXED and not node.prev_sibling)
    binds_tighter = is_owner or holder in ("binary_operator", "unary_operator")
    enclose = "({})".format if binds_tighter else "{}".format
    if node.type in (*NUMBERS, "true", "false", "none"):
        yield from ((value, 0.2) for value in scope.values[:20])
    elif node.type not in ("comparison_operator", "boolean_operator", "not_operator"):
        if not is_owner:
            yield from ((enclose(f"{text} {sign} 1"), 0.55) for sign in "+-")
            yield f"-{closed}", 0.25
            yield from ((enclose(f"{closed} {each}"), 0.1) for each in ("* 2", "// 2", "** 2"))
            yield from ((each, 0.08) for each in ("0", "1", "None", "True", "False"))
            for value in scope.values[:12]:
                yield from ((enclose(f"{closed} {sign} {value}"), 0.06) for sign in "+-*%")
                yield enclose(f"{value} + {closed}"), 0.05
        if scope.is_python:
            yield from _wrapped(node, scope)
        if node.type != "identifier":
            yield from ((value, 0.15) for value in scope.values[:20])
        else:
            yield from ((f"{text}[{value}]", 0.06) for value in scope.variables[:12])
            yield from ((f"{text}.{m}", 0.12) for m in list(scope.here.members)[:_MOST_OTHERS])
    near = scope.nearest(node, (*INDEXED, *CALLS, *MEMBERS, "binary_operator"))
    others = [other for other in near if len(other) < _LONGEST_OTHER]
    yield from ((other, 0.09) for other in others[:_MOST_OTHERS])


def _wrapped(node: Node, scope: Scope) -> Iterator[tuple[str, float]]:
    text, closed = text_of(node), _closed(node)
    yield from ((f"{name}({text})", 0.16) for name in _WRAPPERS)
    yield from ((closed + ending, 0.14) for ending in _ENDINGS)
    yield from ((f"{name}({text})", 0.12) for name in list(scope.here.called)[:_MOST_OTHERS])
    usual = [name for name, _ in scope.in_file.called.most_common(_MOST_OTHERS)]
    yield from ((f"{name}({text})", 0.05) for name in (*usual, *sorted(scope.unused)[:5]))
    if node.type in MEMBERS or text in scope.in_file.called or text[:1].isupper():
        yield f"{text}()", 0.3
    if node.parent and node.parent.type in ("assignment", "return_statement"):
        target = node.parent.child_by_field_name("left")
        others = [(text_of(target), 0.4)] if target else []
        for other, likelihood in (*others, ("0", 0.2), *((v, 0.06) for v in scope.values[:12])):
            yield from ((f"{name}({other}, {text})", likelihood) for name in ("max", "min"))
        yield from ((f"{closed} or {other}", 0.05) for other in scope.values[:12])


def _conditions(node: Node, scope: Scope) -> Iterator[tuple[str, float]]:
    text, is_python = text_of(node), scope.is_python
    no, both, either = ("not ", "and", "or") if is_python else ("!", "&&", "||")
    if node.type != "not_operator":
        yield no + _closed(node), 0.8 if node.type in _SIMPLE else 0.3
    if is_python and node.type in _SIMPLE:
        yield from ((f"{text} {each}", 0.5) for each in ("is not None", "is None"))
        yield from ((f"{text} {each}", 0.2) for each in ("> 0", "== 0", "> 1"))
    if is_python and node.type == "not_operator":
        yield from ((f"{text_of(node.children[-1])} {e}", 0.5) for e in ("is None", "== 0"))
    if node.type == "comparison_operator" and text.endswith(" None"):
        yield no * text.endswith("is None") + text_of(node.children[0]), 0.4
    if parent_type(node) in ("boolean_operator", "not_operator"):
        return
    own = [text_of(n) for n in walk(node) if n.type in ("identifier", *MEMBERS) and _is_value(n)]
    values = list(dict.fromkeys([*own[:6], *scope.values[:10]]))
    first = f"({text})" if node.type == "boolean_operator" and " or " in text else text
    for value in values:
        likelihood = 0.14 if value in own else 0.08
        for term in (value, no + value):
            yield f"{term} {both} {first}", likelihood
            yield f"{term} {either} {text}", likelihood
        if is_python:
            yield f"{value} is None or {text}", likelihood * 1.1
            yield f"{value} is not None and {first}", likelihood * 1.1
    lengths = [f"len({value})" for value in own[:4]] * is_python
    for value, other in itertools.product(values[:6], ("0", *values[:6], *lengths)):
        for sign in ("<", "<=", "!=", ">", ">=") if value != other else ():
            yield f"{value} {sign} {other} {both} {first}", 0.02
        yield f"{value} == {other} {either} {text}", 0.02
