"""What the product renamed, and the old tests as they read once they follow it.

The tests' own differences propose a rename, and only the product's code can confirm it.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from elelem.proof.edits import FileEdit
from elelem.proof.reading.suite.definitions import DefinedName, definitions
from elelem.proof.reading.suite.moves import Moved, following_moves
from elelem.proof.reading.suite.tokens import CodeToken, Replacement, tokens_of, with_replacements
from elelem.proof.reading.syntax import language_of

_REACHES = (12, 4, 1)  # how many tokens on each side make a context, from the surest down


class Renames:
    def __init__(self, tests: Sequence[FileEdit], code: Sequence[FileEdit]) -> None:
        self._tests = tests
        self._vocabulary = cache(DefinedName.vocabulary)
        self._deleted = {edit.path for edit in code if edit.new is None}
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

    @cached_property
    def removed(self) -> set[str]:
        """The names that the changed files no longer define under any name."""
        gone = {name for name, kind in self._gone if (name, kind) not in self._after}
        return {name for name in gone if (name, "name") in self._gone} - self.renamed.keys()

    def followed(self, path: str, old: bytes) -> bytes:
        """Every line keeps its number."""
        if self.renamed:
            tokens = tokens_of(path, old)
            replacements = (
                Replacement(token.start, token.end, self.renamed[token.text])
                for index, token in enumerate(tokens)
                if token.is_name
                and token.text in self.renamed
                and self._follows(path, tokens, index)
            )
            old = self._with_lines_that_follow(path, with_replacements(old, replacements))
        if not self._moved.names:
            return old
        for new in self._new_tests_for(path):
            old = following_moves(path, old, new, self._moved)
        return old

    def _with_lines_that_follow(self, path: str, old: bytes) -> bytes:
        """A name may stand in a string too, as in `parametrize`. An expected value stays."""
        back = {new.encode(): name.encode() for name, new in self.renamed.items()}
        names = re.compile(rb"\b(%s)\b" % b"|".join(map(re.escape, back)))

        def unrenamed(line: bytes) -> bytes:
            return names.sub(lambda found: back[found[0]], line)

        now = {line for new in self._new_tests_for(path) for line in new.split(b"\n")}
        plain = (line for line in sorted(now) if not re.search(rb"(?i)assert|expect\(", line))
        following = {unrenamed(line): line for line in plain if names.search(line)}
        lines = old.split(b"\n")
        return b"\n".join(x if x in now else following.get(unrenamed(x), x) for x in lines)

    def _new_tests_for(self, path: str) -> list[bytes]:
        """The file as it is now, or if it is gone, the new files that may have its tests."""
        own = [edit.new for edit in self._tests if edit.path == path and edit.new]
        created = (edit for edit in self._tests if edit.old is None)
        alike = [e.new for e in created if e.new and language_of(e.path) == language_of(path)]
        return own or alike[:10]

    @cached_property
    def _moved(self) -> Moved:
        names = {}
        for (name, kind), earlier in self._before.items():
            later = self._after.get((self.renamed.get(name, name), kind), [])
            was, now = ({d.path for d in found if not d.owner} for found in (earlier, later))
            left, homes = was - now, now - was
            if kind == "name" and len(left) == len(homes) == 1:
                names[self.renamed.get(name, name)] = (left.pop(), homes.pop())
        routes = reversed(Counter(names.values()).most_common())
        return Moved(names, {left: home for (left, home), _ in routes if left in self._deleted})

    def _follows(self, path: str, tokens: list[CodeToken], index: int) -> bool:
        """One name may stand for several things, of which only one was renamed."""
        name = tokens[index].text
        for context in self._contexts(tokens, index):
            if (name, context) in self._new_contexts:
                return False
            if (self.renamed[name], context) in self._new_contexts:
                return True
        return name not in self._new_names.get(path, ())

    def _contexts(self, tokens: list[CodeToken], index: int) -> Iterator[int]:
        def masked(near: list[CodeToken]) -> tuple[str, ...]:
            return tuple("" if token.text in self._changed else token.text for token in near)

        for reach in _REACHES:
            before = tokens[max(0, index - (reach + 1) // 2) : index]
            yield hash((reach, masked(before), masked(tokens[index + 1 : index + 1 + reach])))

    def _uses(self, path: str, content: bytes | None) -> Iterator[tuple[str, int, int]]:
        """Each use of a name that came or went: the name, a context, and that context's reach."""
        tokens = tokens_of(path, content)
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
            likeness = _shared(self._vocabulary(was), self._vocabulary(now))
            if kind == "parameter" or not self._lives_on_as_another(was, now, likeness):
                return likeness
        return None

    def _lives_on_as_another(self, was: DefinedName, now: DefinedName, likeness: float) -> bool:
        """Whether the old body stands under a third name, of which the new one makes no use."""
        if likeness > 0.8:
            return False
        words, used = self._vocabulary(was), self._vocabulary(now)
        others = (d for key in self._born for d in self._after[key] if key[1] == was.kind)
        rivals = (d for d in others if d.name != now.name and d.name not in used)
        return any(_shared(words, self._vocabulary(rival)) > max(0.8, likeness) for rival in rivals)


_Defined = dict[tuple[str, str], list[DefinedName]]


def _by_name(found: Iterable[DefinedName]) -> _Defined:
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
