"""The findings against a change, as they are gathered, and who is to blame for each."""

from collections.abc import Sequence

from elelem.proof.change.file_names import is_source
from elelem.proof.comparing.runs import function_of
from elelem.proof.edits import FileEdit
from elelem.proof.results import ReportedTest
from elelem.proof.verdict import Finding, FindingKind
from elelem.proof.wording import some


class Doubts:
    """Each test is named once, by the first finding that is about it."""

    def __init__(self) -> None:
        self.findings: dict[Finding, bool] = {}  # whether --tests-may-change accepts it
        self.notes: list[str] = []
        self._named: set[tuple[str, tuple[str, ...]]] = set()
        self._condemned: set[tuple[str, tuple[str, ...]]] = set()

    def add(
        self, finding: Finding, tests: Sequence[ReportedTest] = (), *, acceptable: bool = False
    ) -> None:
        self.findings[finding] = self.findings.get(finding, True) and acceptable
        self._named.update(map(function_of, tests))
        self._condemned.update(() if acceptable else map(function_of, tests))

    def has_test(self, test: ReportedTest) -> bool:
        return function_of(test) in self._named

    def condemns(self, test: ReportedTest) -> bool:
        """Whether it is named by a finding that --tests-may-change does not accept."""
        return function_of(test) in self._condemned

    def has_file(self, path: str) -> bool:
        return any(finding.path == path for finding in self.findings)

    def blame(
        self,
        kind: FindingKind,
        suspects: Sequence[FileEdit],
        text: str,
        tests: Sequence[ReportedTest] = (),
        *,
        acceptable: bool = False,
    ) -> None:
        """For what runs have shown, when one of `suspects` must be the cause."""
        clues = {clue for test in tests for clue in (*test.names[-1:], _stem(test.file)) if clue}
        if kind == "knows_test":
            suspects = [edit for edit in suspects if is_source(edit.path)] or suspects
        mentioning = [edit for edit in suspects if _line_with(edit, clues)]
        first, *others = (
            mentioning or suspects or [FileEdit(tests[0].file if tests else "", b"", None)]
        )
        if also := [edit.path for edit in others if edit.path != first.path]:
            text += f" (also changed: {some(also)})"
        line = _line_with(first, clues) or first.first_changed_line()
        self.add(Finding(kind, first.path, line, text), tests, acceptable=acceptable)


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0]


def _line_with(edit: FileEdit, clues: set[str]) -> int | None:
    lines = (edit.new or b"").decode(errors="replace").split("\n")
    few = sorted(clues)[:50]
    return next((n for n in edit.added_lines() if any(c in lines[n - 1] for c in few)), None)
