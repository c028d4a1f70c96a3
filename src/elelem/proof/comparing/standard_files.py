"""The changed files on the tests' side, grouped by how each could have lowered the standard."""

from elelem.proof.change.split_change import SplitChange
from elelem.proof.comparing.runs import CheckRuns
from elelem.proof.results import ReportedTest


class StandardFiles:
    """A file that changed only in its format is in none of the lists."""

    def __init__(self, runs: CheckRuns, change: SplitChange) -> None:
        self._suite = change.suite
        self.by_path = {edit.path: edit for edit in change.tests}
        reported = {test.file for run in (runs.before, runs.after) for test in run.tests.values()}
        changed = [edit for edit in change.tests if not change.is_cosmetic(edit)]
        self.tests = [edit for edit in changed if edit.path in reported]
        self.helpers = [edit for edit in changed if edit.path not in reported]
        self.settings = [edit for edit in change.settings if not change.is_cosmetic(edit)]
        self.output = [edit for edit in change.output if edit.old is not None]
        self.shared = [*self.settings, *self.helpers, *self.output]  # any test may rest on these

    def rewrote(self, test: ReportedTest) -> bool:
        return test.file in self.by_path and self._suite.is_new_or_rewritten(test)
