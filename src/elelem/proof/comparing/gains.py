"""The tests that went from failing on the old code to passing on the new."""

from elelem.proof.change.split_change import SplitChange
from elelem.proof.comparing.runs import CheckRuns, function_of
from elelem.proof.results import ReportedTest


def fixed_tests(runs: CheckRuns, change: SplitChange) -> list[ReportedTest]:
    before, on_old_code = runs.before, runs.new_tests
    # Failing tests that were moved or retitled, by what they may be called now.
    gone = [test for test in before.failing.values() if test.id not in runs.after.tests]
    moved, retitled = {(t.names, t.case) for t in gone}, set(map(change.suite.successor, gone))

    def is_fixed(test: ReportedTest) -> bool:
        is_edited = test.file in change.old_tests
        is_rewritten = is_edited and change.suite.is_new_or_rewritten(test)
        is_unseen = test.id not in before.tests
        could_not_load = is_unseen and bool(before.results.load_errors)
        if test.id in on_old_code.passing:  # then only a setting that lets it load has fixed it
            return could_not_load and not is_rewritten
        if test.id in before.failing:
            return True
        if not runs.fails_on_old_code(test):
            return False
        if is_rewritten or could_not_load:
            return True
        # What is left fails there for want of a new name, or beside a test that does not load.
        if test.id not in on_old_code.failing:
            return is_unseen and not is_edited
        failed_before = (test.names, test.case) in moved or function_of(test) in retitled
        return failed_before or not is_edited or (is_unseen and bool(test.case))

    return list(filter(is_fixed, runs.after.passing.values()))
