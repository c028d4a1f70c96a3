"""What the product renamed, and the old tests as they read once they follow it.

The tests' own differences propose a rename, and only the product's code can confirm it.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from elelem.proof.edits import FileEdit
from elelem.proof.reading.definitions import Definition, definitions
from elelem.proof.reading.normal_form import COMMENTS, STRINGS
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
_REACHES = (12, 4, 1)  # how many tokens on each side make a context, from the surest down
_NAME_IN_STRING = re.compile(rb"[\w$-]+|[./]")


class _Token(NamedTuple):
    text: str
    start: int
    end: int
    is_name: bool


class Renames:
    def __init__(self, tests: Sequence[FileEdit], code: Sequence[FileEdit]) -> None:
        self._before = _by_name(d for edit in code for d in definitions(edit.path, edit.old))
        self._after = _by_name(d for edit in code for d in definitions(edit.path, edit.new))
        self._gone = _fewer(self._before, self._after)
        self._born = _fewer(self._after, self._before)
        self._changed = {name for name, _ in self._gone | self._born}
        self._new_contexts: set[tuple[str, int]] = set()
        self._new_names: dict[str, set[str]] = {}
        self.renamed: dict[str, str] = {}
        if self._gone and self._born:
            self._infer(tests)

    @property
    def removed(self) -> set[str]:
        """The names that the changed files no longer define under any name."""
        gone = {name for name, kind in self._gone if (name, kind) not in self._after}
        return {name for name in gone if (name, "name") in self._gone} - self.renamed.keys()

    def followed(self, path: str, old: bytes) -> bytes:
        """Every line keeps its number."""
        if not self.renamed:
            return old
        tokens = _tokens(path, old)
        pieces, done = [], 0
        for index, token in enumerate(tokens):
            if token.is_name and token.text in self.renamed and self._follows(path, tokens, index):
                pieces += [old[done : token.start], self.renamed[token.text].encode()]
                done = token.end
        return b"".join([*pieces, old[done:]])

    def _follows(self, path: str, tokens: list[_Token], index: int) -> bool:
        """One name may stand for several things, of which only one was renamed."""
        name = tokens[index].text
        for context in self._contexts(tokens, index):
            if (name, context) in self._new_contexts:
                return False
            if (self.renamed[name], context) in self._new_contexts:
                return True
        return name not in self._new_names.get(path, ())

    def _contexts(self, tokens: list[_Token], index: int) -> Iterator[int]:
        def masked(near: list[_Token]) -> tuple[str, ...]:
            return tuple("" if token.text in self._changed else token.text for token in near)

        for reach in _REACHES:
            before = tokens[max(0, index - (reach + 1) // 2) : index]
            yield hash((reach, masked(before), masked(tokens[index + 1 : index + 1 + reach])))

    def _uses(self, path: str, content: bytes | None) -> Iterator[tuple[str, int, int]]:
        """Each use of a name that came or went: the name, a context, and that context's reach."""
        tokens = _tokens(path, content)
        for index, token in enumerate(tokens):
            if token.is_name and token.text in self._changed:
                for reach, context in zip(_REACHES, self._contexts(tokens, index), strict=True):
                    yield token.text, context, reach

    def _infer(self, tests: Sequence[FileEdit]) -> None:
        old_uses = {use for edit in tests for use in self._uses(edit.path, edit.old)}
        newcomers = defaultdict(set)
        for edit in tests:
            for name, context, reach in self._uses(edit.path, edit.new):
                self._new_contexts.add((name, context))
                self._new_names.setdefault(edit.path, set()).add(name)
                if (name, context, reach) not in old_uses:
                    newcomers[context].add(name)
        votes: Counter[tuple[str, str]] = Counter()
        for name, context, reach in old_uses:
            if (name, context) not in self._new_contexts and len(newcomers[context]) <= 8:
                votes.update({(name, newcomer): reach for newcomer in newcomers[context]})
        likeness = {pair: self._likeness(*pair) for pair in votes}
        taken = set()
        for old, new in sorted(votes, key=lambda p: (-votes[p] * (1 + (likeness[p] or 0)), p)):
            if likeness[old, new] is not None and old not in self.renamed and new not in taken:
                self.renamed[old] = new
                taken.add(new)

    def _likeness(self, old: str, new: str) -> float | None:
        """How alike the two definitions are, or None if the code shows no such rename."""
        for kind in ("name", "parameter", "module"):
            if (old, kind) not in self._gone or (new, kind) not in self._born:
                continue
            places = {(d.path, d.owner) for d in self._after[new, kind]}
            stayed = {(d.path, d.owner) for d in self._after.get((old, kind), ())}
            earlier = {(d.path, d.owner) for d in self._before.get((new, kind), ())}
            if places & stayed:
                continue
            was = next(d for d in self._before[old, kind] if (d.path, d.owner) not in stayed)
            now = next(d for d in self._after[new, kind] if (d.path, d.owner) not in earlier)
            likeness = _shared(was.words(), now.words())
            if kind == "parameter" or not self._lives_on_as_another(was, now, likeness):
                return likeness
        return None

    def _lives_on_as_another(self, was: Definition, now: Definition, likeness: float) -> bool:
        """Whether the old body stands under a third name, of which the new one makes no use."""
        if likeness > 0.8:
            return False
        words, used = was.words(), now.words()
        others = (d for key in self._born for d in self._after[key] if key[1] == was.kind)
        rivals = (d for d in others if d.name != now.name and d.name not in used)
        return any(_shared(words, rival.words()) > max(0.8, likeness) for rival in rivals)


_Defined = dict[tuple[str, str], list[Definition]]


def _by_name(found: Iterable[Definition]) -> _Defined:
    """By name and kind, with one definition for each place."""
    named: _Defined = {}
    for definition in {(d.name, d.kind, d.path, d.owner): d for d in found}.values():
        named.setdefault((definition.name, definition.kind), []).append(definition)
    return named


def _fewer(these: _Defined, those: _Defined) -> set[tuple[str, str]]:
    """The names that `those` define in fewer places. A folder counts once."""
    return {
        key
        for key, places in these.items()
        if key not in those or (key[1] != "module" and len(those[key]) < len(places))
    }


def _shared(these: set[str], those: set[str]) -> float:
    return len(these & those) / (len(these | those) or 1)


def _tokens(path: str, content: bytes | None) -> list[_Token]:
    root = parse(path, content)
    tokens = []
    pending = [(root, False)] if root else []
    while pending:
        node, names_code = pending.pop()
        if node.type in STRINGS and names_code:
            for word in _NAME_IN_STRING.finditer(node.text or b""):
                start, end = (node.start_byte + offset for offset in word.span())
                tokens.append(_Token(word[0].decode(), start, end, True))
        elif node.child_count:
            naming = _naming_children(node)
            pending += [(child, child in naming) for child in reversed(node.children)]
        elif node.type not in COMMENTS and node.type not in _UNSTABLE:
            is_name = "identifier" in node.type
            text = text_of(node).replace("'", '"')
            tokens.append(_Token(text, node.start_byte, node.end_byte, is_name))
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
