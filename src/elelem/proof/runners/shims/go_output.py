"""Reads what a Go test binary prints with -test.v, and says what it would have printed without."""

import re
from collections.abc import Collection

from .invocation import summary

_MARK = "\x16"  # begins the runner's own lines under -json
# A test's output may lack its last newline, so the runner's lines can begin anywhere.
_STEP = re.compile(r"=== (RUN  |PAUSE|CONT |NAME ) (\S*)\n")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \(-?\d+\.\d+s\)\n")
_LOG = re.compile(r"    \S+:\d+: ")
_CRASHES = ("panic: ", "fatal error: ")
_OUTCOMES = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}


class GoTestRun:
    """One run of one test or subtest."""

    def __init__(self, name: str) -> None:
        self.name, self.outcome = name, ""
        self.is_paused = False
        self.logs: list[str] = []
        self.printed: list[str] = []

    @property
    def message(self) -> str:
        return "" if self.outcome == "passed" else summary(self.logs or self.printed)


class GoOutput:
    """A line that looks like the runner's counts only where the runner could have printed it.

    `functions` are the package's tests. With `is_marked`, only lines with Go's mark count.
    """

    def __init__(self, functions: Collection[str], *, is_marked: bool = False) -> None:
        self._functions, self._is_marked = functions, is_marked
        self.runs: list[GoTestRun] = []
        self.finished = False
        self._latest: dict[str, GoTestRun] = {}
        self._serial: GoTestRun | None = None  # no other test function starts while this runs
        self._current: GoTestRun | None = None
        self._ended = ""  # the function whose results are being printed
        self._is_in_log = False
        self._crash = ""
        self._is_crash_placed = False

    def feed(self, line: str) -> str:
        """Take a line, and return what stands for it without -test.v."""
        if not self._is_marked or _MARK in line:
            start = line.rfind("=== ")
            if (step := _STEP.fullmatch(line, start)) and self._step(step[1].strip(), step[2]):
                self._is_in_log = False
                return line[:start]
            start = line.rfind("--- ")
            if (result := _RESULT.fullmatch(line, start)) and (run := self._ending(result[2])):
                return self._end(run, _OUTCOMES[result[1]], line[:start], result[0])
            if line.endswith(("PASS\n", "FAIL\n")):
                self.finished = self.finished or not self._is_running(self._serial)
        return self._other(line)

    def close(self, status: int) -> None:
        """A crash, a timeout or an exit with an error fails the tests that were running."""
        functions = [run for run in self.runs if "/" not in run.name]
        self.finished = self.finished and all(run.outcome for run in functions)
        if status == 0 or self._is_crash_placed:
            return
        for run in self.runs:
            function = self._latest[run.name.partition("/")[0]]
            if self._is_running(run) and (run is function or function.outcome in ("", "failed")):
                run.outcome = "failed"
                run.logs.insert(0, self._crash or f"ended the process with status {status}")

    def _step(self, step: str, name: str) -> bool:
        function = name.partition("/")[0]
        if step == "RUN":
            if function == name:
                if name not in self._functions or self._is_running(self._serial):
                    return False
            elif function not in self._latest or self._latest[function].outcome:
                return False
            self.runs.append(run := GoTestRun(name))
            self._latest[name], self.finished, self._crash = run, False, ""
            self._serial = run if function == name else self._serial
        elif name and name not in self._latest:
            return False
        self._current, self._ended = self._latest.get(name), ""
        if self._current and step in ("PAUSE", "CONT"):
            self._current.is_paused = step == "PAUSE"
        return True

    def _ending(self, name: str) -> GoTestRun | None:
        """A result may be given anew: the runner's comes after any that the test printed."""
        run, function = self._latest.get(name), name.partition("/")[0]
        if run is None or self._is_marked or function == self._ended:
            return run
        # The results of subtests come only after that of their function.
        return run if function == name and self._is_running(run) else None

    def _end(self, run: GoTestRun, outcome: str, before: str, line: str) -> str:
        run.outcome, self._ended, self._is_in_log = outcome, run.name.partition("/")[0], False
        if outcome == "failed" or "/" not in run.name:
            self._current = run
        if outcome != "failed":
            return before if before.strip() else ""
        indent = "" if before.strip() else before
        return before + line + "".join(indent + each for each in run.logs)

    def _other(self, line: str) -> str:
        run = self._current
        if line.startswith(_CRASHES):
            self._crash = line
            self._is_crash_placed = bool(run and run.outcome == "failed" and self._ended)
            if self._is_crash_placed and (function := self._latest[self._ended]) is not run:
                function.printed.append(line)
        if run is None:
            return line
        continues = self._is_in_log and line.startswith(" " * 8)
        self._is_in_log = not run.outcome and (continues or bool(_LOG.match(line)))
        if self._is_in_log:
            run.logs.append(line)
            return ""
        if (
            not self.finished
            and (run.outcome or line.startswith(_CRASHES))
            and len(run.printed) < 9
        ):
            run.printed.append(line)
        return line

    @staticmethod
    def _is_running(run: GoTestRun | None) -> bool:
        return run is not None and not run.outcome and not run.is_paused
