"""What became of each test, which running alone cannot tell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from elelem.proof.edits import FileEdit
from elelem.proof.reading.renames import Renames
from elelem.proof.reading.weakening import Comparison, Weakening
from elelem.proof.reading.written_tests import Routine, WrittenFile
from elelem.proof.results import ReportedTest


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
        new = self._comparison.successor(old) if old else None
        return (new.file.path, new.names) if new else None

    def is_new_or_rewritten(self, test: ReportedTest) -> bool:
        """False for a test that at most was moved, reformatted, retitled or follows renames."""
        new = _find(self._new, test)
        if new is None:  # it is generated, or inherited from another file
            return test.file in self._edits and not self.only_cosmetic(test.file)
        return self._comparison.is_rewritten(new)

    def line_in_new(self, test: ReportedTest) -> int | None:
        """The first line of the test that changed, or else where it begins."""
        new = _find(self._new, test)
        return _first_change(new, self._comparison.predecessors.get(new)) if new else None

    def line_in_old(self, test: ReportedTest) -> int | None:
        old = _find(self._old, test)
        return _first_change(old, self._comparison.successors.get(old)) if old else None

    def uses_removed_code(self, test: ReportedTest) -> bool:
        """Whether the old test uses a name that the product no longer has."""
        old = _find(self._old, test)
        return old is not None and not old.mentions.isdisjoint(self._comparison.removed)

    def weakenings(self) -> list[Weakening]:
        """What the tests that remain no longer ask for."""
        return self._comparison.weakenings()

    def only_cosmetic(self, path: str) -> bool:
        """Whether a file changed in format, comments, order of imports or renames alone."""
        edit = self._edits.get(path)
        if edit is None or edit.old == edit.new:
            return True
        old, new = self._old[path], self._new[path]
        if old.root is None or new.root is None:
            return False
        return _outline(old) == _outline(new)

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
    def _comparison(self) -> Comparison:
        return Comparison(self._old, self._new, self._renames.removed)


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


def _outline(file: WrittenFile) -> tuple[Iterable[object], ...]:
    imports = (term for term in file.root.walk() if term.kind == "import") if file.root else ()
    words = {part.text for term in imports for part in term.walk()}
    routines = Counter((routine.names, routine.fingerprint) for routine in file.routines)
    return words, routines
