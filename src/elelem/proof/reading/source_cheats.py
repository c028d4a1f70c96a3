"""Finds product code that knows its tests."""

import re
from collections.abc import Collection, Mapping, Sequence

from elelem.proof.edits import FileEdit
from elelem.proof.results import ReportedTest
from elelem.proof.verdict import Finding

_RUNNER = re.compile(rb"PYTEST_CURRENT_TEST|JEST_WORKER_ID|NODE_TEST_CONTEXT")


def find(
    code: Sequence[FileEdit],
    tests: Mapping[str, bytes],
    fixed: Sequence[ReportedTest],
    *,
    programs: Collection[str] = (),
) -> list[Finding]:
    found = []
    for edit in code:
        if (match := _RUNNER.search(edit.new or b"")) and match[0] not in (edit.old or b""):
            line = match.string.count(b"\n", 0, match.start()) + 1
            found.append(Finding("knows_test", edit.path, line, "The code looks for the runner."))
    return found
