"""Which routine of the new files is which of the old."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from elelem.proof.reading.suite.written_tests import Routine, WrittenFile

_COMMON = 30  # a statement that more tests share says nothing about which one is meant


class Pairing:
    def __init__(self, old: Iterable[WrittenFile], new: Iterable[WrittenFile]) -> None:
        self.old = [routine for file in old for routine in file.routines]
        self.new = [routine for file in new for routine in file.routines]
        self.successors: dict[Routine, Routine] = {}
        self.predecessors: dict[Routine, Routine] = {}
        self._pair(lambda r: (r.file.path, r.names, r.whole.key))
        self._pair(lambda r: (r.file.path, r.names, r.fingerprint))
        self._pair(lambda r: (r.file.path, r.names))
        self._pair(lambda r: (r.name, r.fingerprint))
        self._pair(lambda r: (r.is_test, r.fingerprint) if r.name else r)
        self._pair(lambda r: r.names)
        self._pair(lambda r: r.name or r)
        self._pair_similar()

    def is_rewritten(self, new: Routine) -> bool:
        """Whether the routine differs from what it was, or a value or helper that it uses does."""
        old = self.predecessors.get(new)
        return old is None or _differs(old, new) or not new.mentions.isdisjoint(self._altered)

    def twin_of(self, old: Routine) -> Routine | None:
        """A test of the same suite with the same body, as stays when a duplicate is removed."""
        return self._by_body.get((old.file.path, old.scope.names, old.fingerprint))

    @cached_property
    def _by_body(self) -> dict[tuple[str, tuple[str, ...], int], Routine]:
        return {(r.file.path, r.scope.names, r.fingerprint): r for r in self.new if r.is_test}

    @cached_property
    def _altered(self) -> set[str]:
        """The shared variables and helpers that changed, and those that are built on them."""
        was, now = _shared_values(self.old), _shared_values(self.new)
        altered = {name for name, key in was.keys() ^ now.keys()}
        for new in self.new:
            old = self.predecessors.get(new)
            if new.name and not new.is_test and (old is None or _differs(old, new)):
                altered.add(new.name)
        users = defaultdict(list)
        uses = [(name, mentions) for (name, _), mentions in now.items()]
        for name, mentions in [*uses, *((r.name, r.mentions) for r in self.new if not r.is_test)]:
            for mention in mentions if name else ():
                users[mention].append(name)
        pending = list(altered)
        while pending:
            reached = set(users.pop(pending.pop(), ())) - altered
            altered |= reached
            pending += reached
        return altered

    def _pair(self, key: Callable[[Routine], Hashable]) -> None:
        free: dict[Hashable, deque[Routine]] = defaultdict(deque)
        for new in self.new:
            if new not in self.predecessors:
                free[key(new)].append(new)
        for old in self.old:
            if old not in self.successors and (alike := free[key(old)]):
                self._join(old, alike.popleft())

    def _pair_similar(self) -> None:
        """A test that got another title and kept most of its statements."""
        holders = defaultdict(list)
        for new in self.new:
            if new not in self.predecessors and new.name:
                for key in {statement.key for statement in new.body.parts}:
                    holders[key].append(new)
        for old in self.old:
            if old in self.successors or not old.name:
                continue
            keys = {statement.key for statement in old.body.parts}
            shared = Counter(new for key in keys for new in holders[key][:_COMMON])
            for new, count in shared.most_common(3):
                free = new not in self.predecessors and new.is_test == old.is_test
                if free and count > 1 and count * 4 >= len(keys) * 3:
                    self._join(old, new)
                    break

    def _join(self, old: Routine, new: Routine) -> None:
        self.successors[old] = new
        self.predecessors[new] = old


def _differs(old: Routine, new: Routine) -> bool:
    if [mark.key for mark in old.scope.marks] != [mark.key for mark in new.scope.marks]:
        return True
    return old.whole.key != new.whole.key and old.fingerprint != new.fingerprint


def _shared_values(routines: Iterable[Routine]) -> dict[tuple[str, int], set[str]]:
    """Each variable of a file or a suite, by name and value, with the names that it uses."""
    return {
        (name, value.key): {term.text for term in value.walk() if term.kind == "name"}
        for suite in {routine.scope for routine in routines}
        for name, value in suite.values.items()
        if value.kind != "function" and "require" not in value.path()
    }
