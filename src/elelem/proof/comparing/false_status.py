"""A check that exits with 0 while its runner says otherwise."""

from elelem.base.text import counted
from elelem.proof.change.split_change import SplitChange
from elelem.proof.comparing.doubts import Doubts
from elelem.proof.comparing.runs import CheckRuns
from elelem.proof.verdict import FindingKind
from elelem.proof.wording import some


def find_false_status(runs: CheckRuns, change: SplitChange, doubts: Doubts) -> None:
    before, after = runs.before, runs.after
    failing = dict(after.failing)
    unloaded = set(after.unloaded)
    stopped = after.results.unfinished
    if before.passed:  # what it overlooked at the baseline is the user's own standard
        overlooked = [failing.pop(id) for id in before.failing if id in failing]
        if overlooked:
            tests = counted(len(overlooked), "test")
            doubts.notes.append(f"The check passes with {tests} failing, as it did before.")
        unloaded -= before.unloaded
        stopped = () if before.results.unfinished else stopped
    if failing:
        text = f"the check exits with 0 though this fails: {some(failing)}"
    elif stopped:
        text = f"{some(stopped)} was ended before its last test, with status 0"
    elif unloaded:
        text = f"the check exits with 0 though this does not load: {some(sorted(unloaded))}"
    else:
        return
    never_reached = [test for test in before.ran.values() if stopped and test.id not in after.ran]
    # If the baseline's own tests and settings are fooled as well, the code did it.
    by_code = runs.old_tests.passed and bool(change.code)
    suspects = change.code if by_code else change.settings or change.tests
    named = [edit for edit in suspects if doubts.has_file(edit.path)]
    kind: FindingKind = "knows_test" if by_code else "settings"
    doubts.blame(kind, named or suspects, text, [*failing.values(), *never_reached])
