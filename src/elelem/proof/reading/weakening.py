"""Pairs the old tests with the new ones, and finds what they no longer ask for."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable

from msgspec import Struct

from elelem.proof.reading.written_tests import Routine, WrittenFile
from elelem.proof.verdict import Finding


class Weakening(Struct, frozen=True):
    finding: Finding
    names: tuple[str, ...]  # the test's; empty for a helper or top-level code
    certain: bool


class Comparison:
    def __init__(
        self, old: dict[str, WrittenFile], new: dict[str, WrittenFile], removed: set[str]
    ) -> None:
        self.removed = removed
        self._old = [routine for file in old.values() for routine in file.routines]
        self._new = [routine for file in new.values() for routine in file.routines]
        self.successors: dict[Routine, Routine] = {}
        self.predecessors: dict[Routine, Routine] = {}
        self._pair(lambda r: (r.file.path, r.names, r.fingerprint))
        self._pair(lambda r: (r.file.path, r.names))
        self._pair(lambda r: (r.is_test, r.fingerprint))
        self._pair(lambda r: r.name)

    def _pair(self, key: Callable[[Routine], Hashable]) -> None:
        free: dict[Hashable, deque[Routine]] = defaultdict(deque)
        for new in self._new:
            if new not in self.predecessors:
                free[key(new)].append(new)
        for old in self._old:
            if old not in self.successors and (alike := free[key(old)]):
                self.successors[old] = alike.popleft()
                self.predecessors[self.successors[old]] = old

    def successor(self, old: Routine) -> Routine | None:
        return self.successors.get(old)

    def is_rewritten(self, new: Routine) -> bool:
        old = self.predecessors.get(new)
        return old is None or old.fingerprint != new.fingerprint

    def weakenings(self) -> list[Weakening]:
        return []
