"""One operator or keyword for another of its family."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from elelem.repair.mutations.scope import Mutation, Scope, instead_of, parent_type

if TYPE_CHECKING:
    from tree_sitter import Node

_FAMILIES = (
    (1.1, "< <="),
    (1.1, "> >="),
    (1.0, "== !="),
    (1.0, "=== !=="),
    (0.9, "< >"),
    (0.9, "<= >="),
    (0.7, "< <= > >= == !="),
    (0.6, "< <= > >= === !=="),
    (1.0, "and or"),
    (1.0, "&& ||"),
    (0.5, "|| ??"),
    (1.0, "+ -"),
    (0.9, "/ //"),
    (0.6, "+ - * / // % **"),
    (0.7, "& | ^"),
    (0.15, "+ - * // % & | ^ << >>"),
    (0.7, "<< >>"),
    (1.0, "+= -="),
    (0.8, "= +="),
    (0.5, "= += -= *= /= //= %= |= &= ^= <<= >>="),
    (1.0, "++ --"),
    (0.8, ".. ..="),
    (1.0, "break continue"),
    (0.3, "break continue pass return"),
    (0.5, "if while"),
    (0.4, "elif if"),
    (0.3, "return yield"),
    (1.0, "in not_in"),
    (1.0, "is is_not"),
    (0.4, "== is in"),
    (0.4, "!= is_not not_in"),
)
_ONLY_IN_PYTHON = {"//", "//=", "is", "is not", "in", "not in", "pass", "yield"}
_NEVER_IN_PYTHON = {"===", "!=="}
_NOT_OPERATIONS = (
    *("keyword_argument", "default_parameter", "typed_default_parameter", "not in"),
    *("is not", "for_statement", "for_in_clause", "list_splat", "dictionary_splat"),
)


def _others() -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {}
    for likelihood, family in sorted(_FAMILIES):
        members = [member.replace("_", " ") for member in family.split()]
        for member in members:
            found.setdefault(member, {}).update(dict.fromkeys(members, likelihood))
    return found


_OTHERS = _others()


def changes(node: Node, scope: Scope) -> Iterator[Mutation]:
    if not node.is_named and node.type in _OTHERS and parent_type(node) not in _NOT_OPERATIONS:
        foreign = _NEVER_IN_PYTHON if scope.is_python else _ONLY_IN_PYTHON
        for other, likelihood in _OTHERS[node.type].items():
            if other not in foreign:
                yield instead_of(node, other, likelihood)
