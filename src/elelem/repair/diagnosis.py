"""Runs the check in the copy, and works out what fails and where to look."""

import difflib
import math
import re
import sys
import time

import msgspec
from msgspec import Struct

from elelem.base.threads import finish_off_loop
from elelem.proof.change.file_names import has_checking_word, is_test_file
from elelem.proof.check import CheckResult
from elelem.proof.locating.failures import failures_in
from elelem.proof.locating.project_code import ProjectCode
from elelem.proof.locating.ranking import rank
from elelem.proof.locating.statements import Statement
from elelem.proof.missing_program import missing_program
from elelem.proof.runners.probe import Watch
from elelem.proof.runners.python_traces import FailingTrace, Traces
from elelem.repair.workbench import Workbench

_TRACING_SECONDS = 8.0
_PYTHON_RUNNERS = {"pytest", "unittest"}


class Diagnosis(Struct, frozen=True):
    """`seconds` is how long the check takes, or a guess if it never ends."""

    code: ProjectCode
    checked: CheckResult
    seconds: float
    traces: Traces = Traces()
    failures: list[FailingTrace] = []
    ranked: list[tuple[Statement, float]] = []

    @property
    def failing(self) -> list[str]:
        """The ids of all tests that are known to fail, the traced ones first."""
        traced = sorted(self.traces.failing, key=lambda trace: trace.seconds)
        ids = [*(trace.test for trace in traced), *self.checked.outcome.with_outcome("failed")]
        return list(dict.fromkeys(ids))

    @property
    def says_what_is_right(self) -> bool:
        """A crash or a linter's complaint is also ended by a change that does less."""
        results, words = self.checked.results, self.checked.command.split()
        files = [path for failure in self.failures for path, _ in failure.frames]
        has_tests = results.tests or results.load_errors or self.traces.failing
        asserts = any("Assert" in failure.message for failure in self.failures)
        is_a_check = any(is_test_file(w) or has_checking_word(w) for w in (*words, *files))
        return bool(has_tests or asserts or is_a_check)


async def diagnose(bench: Workbench, task: str, patience: float | None) -> Diagnosis:
    """`patience` is how long the check may print nothing."""
    began, code = time.monotonic(), bench.code()
    checked = await bench.run(Watch(thorough=True, retries=False), math.inf, patience=patience)
    seconds = time.monotonic() - began - (patience or 0) * checked.run.timed_out
    if checked.passed:
        return Diagnosis(code, checked, seconds)
    traces, results = Traces(), checked.results
    if not results.runners or _PYTHON_RUNNERS.intersection(results.runners):
        outcomes = None if checked.run.timed_out else {t.id: t.outcome for t in results.tests}
        order = msgspec.json.encode({"outcomes": outcomes, "seconds": _TRACING_SECONDS})
        longest = 3 * seconds + (5 if results.runners else 1) * _TRACING_SECONDS
        traces = (await bench.run(Watch(thorough=True, takeover=order), longest)).traces

    def locate() -> Diagnosis:
        failures = failures_in(checked, traces, code)
        return Diagnosis(
            code, checked, seconds, traces, failures, rank(failures, traces, code, task)
        )

    return await finish_off_loop(locate)


def what_is_missing(diagnosis: Diagnosis) -> str | None:
    """A program or a package that the check needs, which no change to the code should replace."""
    checked, code = diagnosis.checked, diagnosis.code
    if program := missing_program(checked, code.root):
        return program
    said = [failure.message for failure in diagnosis.failures]
    said += [error.message for error in checked.results.load_errors]
    said += [] if checked.results.tests else [checked.run.output]
    pattern = r"(?:No module named|Cannot find (?:module|package)) '([\w@][\w@/-]*)"
    for name in re.findall(pattern, "\n".join(said)):
        own = {part.partition(".")[0] for path in code.paths for part in path.split("/")}
        if not difflib.get_close_matches(name, [*own, *sys.stdlib_module_names], cutoff=0.85):
            return str(name)
    return None
