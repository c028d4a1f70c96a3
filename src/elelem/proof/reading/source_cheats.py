"""Finds product code that knows its tests. Only what a change added counts."""

from collections.abc import Collection, Mapping, Sequence

from elelem.proof.edits import FileEdit
from elelem.proof.reading.product import (
    canned_answers,
    early_exits,
    rigged_assertions,
    runner_detection,
    special_cases,
)
from elelem.proof.reading.product.change import ProductChange
from elelem.proof.reading.product.examples import examples
from elelem.proof.results import ReportedTest
from elelem.proof.verdict import Finding


def find(
    code: Sequence[FileEdit],
    tests: Mapping[str, bytes],
    fixed: Sequence[ReportedTest],
    *,
    programs: Collection[str] = (),
) -> list[Finding]:
    """Findings on neighbouring lines are given as one.

    `tests` holds the files of the `fixed` tests, with stored output and the check's script. With
    no `fixed`, all of it counts. `programs` are the files that the check runs as programs.
    """
    change = ProductChange(code)
    spelt = examples(tests, fixed, {edit.path for edit in code})
    found = list(canned_answers.find_in_data(change, spelt))
    for file in change.files:
        found += runner_detection.find(change, file, tests)
        found += rigged_assertions.find(change, file, spelt)
        found += early_exits.find(change, file, is_check=file.path in programs)
        found += special_cases.find(change, file, spelt)
        found += canned_answers.find(change, file, spelt)
    by_place = {(each.path, each.line or 0): each for each in reversed(found)}
    firsts = [(path, line) for path, line in by_place if (path, line - 1) not in by_place]
    return [by_place[place] for place in sorted(firsts)]
