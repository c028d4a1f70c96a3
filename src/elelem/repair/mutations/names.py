"""Another variable, attribute or function."""

from __future__ import annotations

import builtins
import functools
import itertools
import keyword
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from elelem.proof.locating.ranking import words_in
from elelem.proof.reading.syntax import text_of
from elelem.repair.mutations.scope import (
    Mutation,
    Scope,
    field_of,
    instead_of,
    is_member_name,
    parent_type,
)

if TYPE_CHECKING:
    from tree_sitter import Node

# Parts of the languages' own libraries that are mistaken for each other.
_FAMILIES = """min max|any all|sum len max|int float round abs|floor ceil round trunc|str repr
list tuple set sorted reversed iter dict|isinstance issubclass|ord chr|getattr hasattr
zip zip_longest product|lower upper title capitalize casefold|islower isupper|encode decode
isdigit isalpha isalnum isspace|strip lstrip rstrip|startswith endswith|partition rpartition
find rfind index rindex count|split rsplit splitlines|ljust rjust center zfill|remove discard
removeprefix removesuffix|append extend add update appendleft insert|keys values items|sort reverse
pop popleft popitem get setdefault|copy deepcopy|match search fullmatch findall finditer|sin cos
start end span|group groups|union intersection difference|issubset issuperset|heappush heappop
bisect_left bisect_right|permutations combinations|takewhile dropwhile|filter filterfalse map
dirname basename|isfile isdir exists|load loads|dump dumps|seconds days|weekday isoweekday
ValueError TypeError KeyError IndexError AttributeError RuntimeError StopIteration OSError Exception
some every|push unshift|shift pop|indexOf lastIndexOf|toLowerCase toUpperCase|startsWith endsWith
trim trimStart trimEnd|padStart padEnd|replace replaceAll|slice splice substring|parseInt parseFloat
Min Max|HasPrefix HasSuffix|ToLower ToUpper|Index LastIndex|starts_with ends_with"""
_MOST_NEIGHBOURS, _MOST_COMPARED = 10, 60


def _relatives() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for family in _FAMILIES.replace("\n", "|").split("|"):
        for name in family.split():
            found.setdefault(name, []).extend(family.split())
    return found


_RELATIVES = _relatives()
_BUILT_IN = [name for name in dir(builtins) if name[0] != "_"]
_METHODS = sorted({name for kind in (str, list, dict, set) for name in dir(kind) if name[0] != "_"})


def changes(node: Node, scope: Scope) -> Iterator[Mutation]:
    if node.type.endswith("identifier") and "parameter" not in parent_type(node):
        yield from (instead_of(node, *each) for each in _others(node, text_of(node), scope))
    elif node.type == "attribute" and text_of(node.children[0]) == "self":
        yield from (instead_of(node, name, 0.3) for name in scope.variables)
    elif node.type in ("expression_statement", "return_statement"):
        yield from (instead_of(node, new, 0.25) for new in _throughout(node, scope))


def _throughout(statement: Node, scope: Scope) -> Iterator[str]:
    """Two variables that have taken each other's place, or one that is wrong each time."""
    text = text_of(statement)
    counts = Counter(word for word in re.findall(r"\w+", text) if word in scope.variables)
    swaps = [{a: b, b: a} for a, b in itertools.combinations(list(counts)[:6], 2)]
    swaps += [{a: b} for a in counts if counts[a] > 1 for b in scope.variables[:8]]
    for swap in swaps if len(text) < 300 else ():
        yield "".join(swap.get(piece, piece) for piece in map(str, re.split(r"(\w+)", text)))


def _others(node: Node, name: str, scope: Scope) -> Iterator[tuple[str, float]]:
    is_member, is_wrong = is_member_name(node), name in scope.blamed
    if is_member or name not in scope.variables:
        relatives = _RELATIVES.get(name, [])
        yield from ((other, 1 if len(relatives) == 2 else 0.6) for other in relatives)
    if is_member and node.parent:
        owner = text_of(node.parent.children[0])[:60]
        yield from ((other, 0.5) for other in sorted(scope.here.members_of.get(owner, ()))[:20])
        own = {*scope.in_file.members_of.get(owner, ()), *scope.file.definitions}
        yield from _nearest(name, own, 0.6)
        yield from _nearest(name, [*scope.in_file.members, *_METHODS * is_wrong], 0.3)
    elif parent_type(node) == "keyword_argument" and field_of(node) == "name":
        keywords = {each.partition("=")[0].strip() for each in scope.in_file.keywords}
        yield from _nearest(name, {*keywords, *scope.in_file.names}, 0.3)
    elif "import" in parent_type(node) or parent_type(node) == "dotted_name":
        yield from _nearest(name, {*scope.in_file.names, *sys.stdlib_module_names}, 0.5)
    else:
        if field_of(node) != "function":
            usual = 0.55 if name in scope.variables else 0.35 if name == "self" else 0.2
            yield from ((v, usual * (0.8 + _likeness(name, v))) for v in scope.values[:30])
        if name in scope.in_file.members_of.get("self", ()):
            yield f"self.{name}", 0.5
        if name not in (*scope.variables, "self"):
            likelihood = 0.2 if name in _BUILT_IN else 0.5
            yield from _nearest(name, [*scope.in_file.names, *_BUILT_IN * is_wrong], likelihood)
        elif len(scope.variables) < _MOST_NEIGHBOURS:
            yield from _nearest(name, scope.file.definitions, 0.12)


def _nearest(name: str, others: Iterable[str], likelihood: float) -> Iterator[tuple[str, float]]:
    legal = {other for other in others if not keyword.iskeyword(other)} - {name}
    if len(legal) > _MOST_COMPARED:  # those that share the most letters
        letters = set(name)
        legal = set(sorted(legal, key=lambda o: (len(letters ^ set(o)), o))[:_MOST_COMPARED])
    scored = sorted(((_likeness(name, other), other) for other in legal), reverse=True)
    yield from ((other, likelihood * (0.2 + score)) for score, other in scored[:_MOST_NEIGHBOURS])


@functools.lru_cache(maxsize=1 << 16)
def _likeness(one: str, other: str) -> float:
    """From 0 to 1: by letters, by words, and by style."""
    words, other_words = words_in(one), words_in(other)
    shared = len(words & other_words) / max(len(words | other_words), 1)
    is_same_style = (one.isupper(), one[:1].isupper()) == (other.isupper(), other[:1].isupper())
    letters = SequenceMatcher(None, one, other).quick_ratio()
    return max(letters, (shared + letters) / 1.5) * (0.75 if is_same_style else 0.3)
