"""What became of each test, which running alone cannot tell."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from elelem.proof.edits import FileEdit
from elelem.proof.reading.suite.imports import import_statements
from elelem.proof.reading.suite.renames import Renames
from elelem.proof.reading.suite.terms import Term
from elelem.proof.reading.suite.weakening import Losses, Weakening
from elelem.proof.reading.suite.written_tests import Routine, WrittenFile
from elelem.proof.results import ReportedTest
from elelem.proof.verdict import Finding

# Comments and docstrings that a compiler or a runner obeys.
_DIRECTIVES = re.compile(
    rb"//go:.*|// \+build.*|@(?:jest|vitest)-environment.*|@ts-(?:expect-error|ignore|nocheck)"
    rb"|// ?(?:Unordered o|O)utput:.*(?:\s*//.*)*|>>> .*(?:\n[ \t]*[^\s\"'].*)*"
)


class SuiteChanges:
    """`tests` are the changed files on the tests' side, and `code` those of the product.

    The old tests are read as they stand once they follow the product's renames.
    """

    def __init__(self, tests: Sequence[FileEdit], code: Sequence[FileEdit]) -> None:
        self._edits = {edit.path: edit for edit in tests}
        self._code = code

    def following_renames(self, path: str, old: bytes) -> bytes:
        """A file's old content, with nothing altered but what the product renamed or moved."""
        return self._renames.followed(path, old)

    def successor(self, test: ReportedTest) -> tuple[str, tuple[str, ...]] | None:
        """The file and the names under which an old test now stands, or None if it is gone."""
        old = _find(self._old, test)
        if old is None:
            return None
        pairing = self._losses.pairing
        new = pairing.successors.get(old) or self._losses.heir(old)
        if new is None or not new.is_test:
            return None
        names = self._names_now(test, old, new)
        same_place = new.file.path == old.file.path and names in (test.names, old.names)
        if same_place and not pairing.is_rewritten(new) and not self._follows_renames(old):
            return None  # nothing that is written here explains why it no longer runs
        return (new.file.path, names) if names else None

    def is_new_or_rewritten(self, test: ReportedTest) -> bool:
        """False for a test that at most was moved, reformatted, retitled or follows renames."""
        new = _find(self._new, test)
        if new is None:  # it is generated, or inherited from another file
            return test.file in self._edits and not self.only_cosmetic(test.file)
        return self._losses.pairing.is_rewritten(new)

    def line_in_new(self, test: ReportedTest) -> int | None:
        """The first line of the test that changed, or else where it begins."""
        new = _find(self._new, test)
        return _first_change(new, self._losses.pairing.predecessors.get(new)) if new else None

    def line_in_old(self, test: ReportedTest) -> int | None:
        old = _find(self._old, test)
        return _first_change(old, self._losses.pairing.successors.get(old)) if old else None

    def uses_removed_code(self, test: ReportedTest) -> bool:
        """Whether the old test uses a name that the product no longer has."""
        old = _find(self._old, test)
        return old is not None and not old.mentions.isdisjoint(self._renames.removed)

    def weakenings(self) -> list[Weakening]:
        """What the tests that remain no longer ask for."""
        return [found for old in self._losses.pairing.old for found in self._losses.of(old)]

    def names_as_written(self, test: ReportedTest) -> tuple[str, ...]:
        """Those of `weakenings`, for a test whose title is computed or that is inherited."""
        new = _find(self._new, test)
        return new.names if new else test.names

    def only_imports_differ(self, path: str) -> bool:
        """Whether the same tests merely get their names in another way, as from ES modules."""
        old, new = self._old.get(path), self._new.get(path)
        if not (old and new and old.root and new.root):
            return False
        return _without_imports(old.root) == _without_imports(new.root)

    def deletions(self) -> list[Finding]:
        """The tests that are gone, for a check whose runner does not say."""
        losses = self._losses
        return [
            Finding("deleted", old.file.path, old.line, f"`{old.name}` was deleted")
            for old in losses.pairing.old
            if old.is_test and not (losses.pairing.successors.get(old) or losses.heir(old))
        ]

    def only_cosmetic(self, path: str) -> bool:
        """Whether a file changed in format, comments, order of imports or renames alone."""
        edit = self._edits.get(path)
        if edit is None or edit.old == edit.new:
            return True
        old, new = self._old[path], self._new[path]
        if old.root is None or new.root is None:
            return False
        return _outline(old) == _outline(new)

    def _names_now(self, test: ReportedTest, old: Routine, new: Routine) -> tuple[str, ...]:
        """An inherited test is reported under its subclass, which may have been renamed too."""
        subclass = test.names[:-1]
        if subclass == old.scope.names or subclass not in old.file.bases:
            return new.names
        if subclass in new.file.bases:
            return (*subclass, new.name)
        bases = old.file.bases[subclass].key
        added = (names for names in new.file.bases if names not in old.file.bases)
        return next(((*n, new.name) for n in added if new.file.bases[n].key == bases), ())

    def _follows_renames(self, old: Routine) -> bool:
        """A renamed class or function shows in the names of the cases that are made from it."""
        renamed = set(self._renames.renamed.values())
        return any(term.text in renamed for mark in old.marks for term in mark.walk())

    @cached_property
    def _renames(self) -> Renames:
        return Renames(list(self._edits.values()), self._code)

    @cached_property
    def _old(self) -> dict[str, WrittenFile]:
        return {
            path: WrittenFile(path, edit.old and self.following_renames(path, edit.old))
            for path, edit in self._edits.items()
        }

    @cached_property
    def _new(self) -> dict[str, WrittenFile]:
        return {path: WrittenFile(path, edit.new) for path, edit in self._edits.items()}

    @cached_property
    def _losses(self) -> Losses:
        return Losses(list(self._old.values()), list(self._new.values()), self._renames.removed)


def _find(files: dict[str, WrittenFile], test: ReportedTest) -> Routine | None:
    if test.file in files:
        return files[test.file].find(test.names, test.line)
    # A runner may give no file, or only the folder of a package.
    inside = f"{test.file}/" if test.file not in ("", ".") else ""
    near = (file for path, file in files.items() if path.startswith(inside))
    found = (file.find(test.names, test.line) for file in near)
    return max(
        (routine for routine in found if routine and routine.is_test),
        key=lambda routine: sum(
            name in routine.names or name in routine.file.path for name in test.names
        ),
        default=None,
    )


def _first_change(routine: Routine, other: Routine | None) -> int:
    if other is None:
        return routine.line
    own = [(mark, line) for mark, line in routine.spelling if line]
    others = [mark for mark, line in other.spelling if line]
    for index, (mark, line) in enumerate(own):
        if index >= len(others) or mark != others[index]:
            return line
    return routine.line


def _without_imports(root: Term) -> list[int]:
    def is_import(term: Term) -> bool:
        is_required = term.kind == "assign" and "require" in term.parts[1].path()
        return term.kind == "import" or is_required or term.text == "use strict"

    return [term.key for term in root.parts if not is_import(term)]


def _outline(file: WrittenFile) -> tuple[Iterable[object], ...]:
    """All of a file that has an effect when it runs."""
    statements = import_statements(file.path, file.content)
    imports: set[object] = {name for statement in statements for name in statement.names}
    if file.language == "javascript" and file.root:  # `import "./setup"` binds no name
        bare = (t for t in file.root.parts if t.kind == "import" and len(t.parts) == 1)
        imports.update(term.key for term in bare)
    routines = Counter(
        (routine.names, routine.fingerprint, *(mark.key for mark in routine.scope.marks))
        for routine in file.routines
    )
    directives = [b"".join(found.split()) for found in _DIRECTIVES.findall(file.content or b"")]
    return imports, routines, directives
