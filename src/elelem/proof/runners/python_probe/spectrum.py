"""Notes which lines of the project each failing test runs, and which of them the others run."""

from __future__ import annotations

import contextlib
import os
import re
import reprlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from json import dumps
from time import process_time
from typing import Any

from .forks import Runnable, limit_memory, sent_by
from .recording import describe
from .start import ProbeSettings, append, clock

_MOST_FAILING, _MOST_VALUES, _VALUE_CHARACTERS = 12, 8, 1000
_LEAST_SECONDS, _SHARE_OF_RUN = 1.0, 0.2
_PASSING_SECONDS = 0.5  # of processor time for one test; by then it has shown most of its lines
_SECONDS_TO_CLEAN_UP = 1.0
# A test that outlasts the first is taken never to end, and then the next ones get less.
_ENDLESS_SECONDS = (3.0, 1.0, 0.5, 0.25)


class NeverEnds(BaseException):
    def __str__(self) -> str:
        return "it was stopped here, in what seems to be an endless loop"


class LinesRun:
    """With `wanted`, it follows only those functions, and only until it has seen those lines."""

    def __init__(self, root: str, wanted: dict[tuple[str, int], set[int]] | None = None) -> None:
        self._root, self._wanted = os.path.join(os.path.realpath(root), ""), wanted
        self._paths: dict[str, str] = {}
        self.seen: dict[tuple[str, int], set[int]] = {}  # by file name and first line
        self.modules: set[str] = set()

    def path(self, name: str) -> str:
        """From the project's root, or empty for a file that is not the project's own."""
        if name not in self._paths:
            self._paths[name] = ""
            with contextlib.suppress(Exception):  # a test may have mocked `os`
                real = os.path.realpath(name)
                if real.startswith(self._root) and not ("-packages/" in real or "<" in name):
                    self._paths[name] = real[len(self._root) :]
        return self._paths[name]

    def start(self) -> None:
        paths, seen, wanted = self._paths, self.seen, self._wanted
        followers: dict[tuple[str, int], Any] = {}

        def on_call(frame: Any, event: str, argument: object) -> Any:
            code = frame.f_code
            if paths.get(code.co_filename) == "":
                return None
            key = code.co_filename, code.co_firstlineno
            if key in followers:
                return None if wanted and wanted[key] <= seen[key] else followers[key]
            if self.path(code.co_filename) and (wanted is None or key in wanted):
                self.modules.add(frame.f_globals.get("__name__", ""))
                followers[key] = _follower(seen.setdefault(key, set()).add)
            return followers.get(key)

        threading.settrace(on_call)
        sys.settrace(on_call)

    def stop(self) -> None:
        sys.settrace(None)
        threading.settrace(None)  # type: ignore[arg-type, unused-ignore]

    def by_path(self) -> dict[str, list[int]]:
        found: dict[str, set[int]] = {}
        for (name, _), lines in list(self.seen.items()):
            found.setdefault(self.path(name), set()).update(filter(None, list(lines)))
        return {path: sorted(lines) for path, lines in found.items()}


def _follower(add: Callable[[int], None]) -> Any:
    def on_line(frame: Any, event: str, argument: object) -> Any:
        add(frame.f_lineno)
        return on_line

    return on_line


def write(settings: ProbeSettings, kind: str, **fields: Any) -> None:
    path = os.path.join(settings.folder, f"{os.getpid()}.traces")
    append(path, dumps({"type": kind, **fields}) + "\n")


def after_a_run(
    settings: ProbeSettings, tests: Runnable, ended: dict[str, tuple[str, float]], began: float
) -> None:
    """This is the user's own project, so no passing test is begun that would be cut short."""
    outcomes = {
        id: outcome
        for id, (outcome, seconds) in ended.items()
        if outcome == "failed" or seconds < _PASSING_SECONDS / 2
    }
    trace(settings, tests, outcomes, max(_LEAST_SECONDS, (clock() - began) * _SHARE_OF_RUN))


def trace(
    settings: ProbeSettings, tests: Runnable, outcomes: dict[str, str], seconds: float
) -> None:
    """The failing tests get `seconds` between them, and so do the passing ones."""
    failing = [id for id in tests.ids if outcomes.get(id) == "failed"]
    wanted: dict[tuple[str, int], set[int]] = {}
    deadline, traced = clock() + seconds, _varied(failing)[:_MOST_FAILING]
    sent = partial(
        sent_by, patience=lambda: seconds + _SECONDS_TO_CLEAN_UP, warns=not settings.takeover
    )
    limit = max(seconds / max(len(traced), 1) / 2, 0.25)
    for id in traced:
        if clock() > deadline:
            break
        work = partial(_trace_failing, settings, tests, id, min(limit, 1.5))
        for record in sent(work):
            for name, first, lines in record.pop("functions"):
                wanted.setdefault((name, first), set()).update(lines)
            write(settings, "failing", **record)
    passing = [id for id in tests.ids if outcomes.get(id) == "passed"]
    if wanted and passing:
        groups = {re.split(r"::|\.(?=\w+\.\w+$)", id)[0] for id in traced}  # files, or modules
        passing.sort(key=lambda id: not id.startswith(tuple(groups)))
        work = partial(_trace_passing, settings, tests, passing, wanted, clock() + seconds)
        for record in sent(work):
            write(settings, "passing", **record)


def outcomes_of(tests: Runnable) -> dict[str, str]:
    """For tests of which some never end. Those count as failing only if no other fails."""
    outcomes: dict[str, str] = {}

    def work(ids: list[str]) -> Iterator[str]:
        tests.prepare()
        limit_memory()
        limit = _ENDLESS_SECONDS[min(len(stopped), len(_ENDLESS_SECONDS) - 1)]
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        for id, following in in_pairs(ids):
            signal.setitimer(signal.ITIMER_PROF, limit)
            yield tests.run(id, following)[0]

    stopped: list[str] = []
    left = tests.ids
    while left and len(stopped) < _MOST_FAILING:
        found = list(sent_by(partial(work, left), lambda: 2 * _ENDLESS_SECONDS[0]))
        outcomes.update((left[number], outcome) for number, outcome in enumerate(found))
        stopped += left[len(found) : len(found) + 1]
        left = left[len(found) + 1 :]
    if "failed" not in outcomes.values():
        outcomes.update(dict.fromkeys(stopped, "failed"))
    return outcomes


def in_pairs(ids: list[str]) -> list[tuple[str, str | None]]:
    """Each test with the next, whose fixtures the runner may then keep."""
    return [(id, ids[n + 1] if n + 1 < len(ids) else None) for n, id in enumerate(ids)]


def _varied(ids: list[str]) -> list[str]:
    """The first case of each test, then the second, and so on."""
    counts: dict[str, int] = {}

    def turn(id: str) -> int:
        function = id.partition("[")[0]
        counts[function] = counts.get(function, 0) + 1
        return counts[function]

    return sorted(ids, key=turn)


def _run(
    tests: Runnable, id: str, following: str | None, lines: LinesRun, limit: float
) -> tuple[str, BaseException | None, dict[str, float]]:
    def times() -> dict[str, float]:
        seconds = process_time() - began
        return {"seconds": seconds, "waited": max(clock() - by_the_clock - seconds, 0)}

    def stop(*arguments: object) -> None:
        lines.stop()
        raise NeverEnds

    began, by_the_clock = process_time(), clock()
    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, limit, 1)
    lines.start()
    try:
        return (*tests.run(id, following), times())
    except NeverEnds as error:
        return "failed", error, times()
    finally:
        lines.stop()
        signal.setitimer(signal.ITIMER_PROF, 0)


def _trace_failing(
    settings: ProbeSettings, tests: Runnable, id: str, limit: float
) -> Iterator[dict[str, Any]]:
    tests.prepare()
    limit_memory()
    lines = LinesRun(settings.root)
    outcome, error, times = _run(tests, id, None, lines, limit)
    if outcome == "failed":
        functions = [[*key, sorted(filter(None, seen))] for key, seen in lines.seen.items()]
        found = {"test": id, **times, "functions": functions}
        yield {**found, **failure(error, lines, tests.compared)}


def _trace_passing(
    settings: ProbeSettings,
    tests: Runnable,
    ids: list[str],
    wanted: dict[tuple[str, int], set[int]],
    deadline: float,
) -> Iterator[dict[str, Any]]:
    tests.prepare()
    for id, following in in_pairs(ids):
        is_last = clock() > deadline
        lines = LinesRun(settings.root, wanted)
        outcome, _, times = _run(tests, id, None if is_last else following, lines, _PASSING_SECONDS)
        if lines.seen:
            found = {"test": id, **times, "lines": lines.by_path()}
            yield {**found, "passes_again": outcome == "passed"}
        if is_last:
            return


def failure(error: Any, lines: LinesRun, compared: list[object]) -> dict[str, Any]:
    """Where the error was raised, and with what values."""
    record: dict[str, Any] = {"lines": lines.by_path(), "modules": sorted(lines.modules)}
    if error is None:
        return record
    error = (getattr(error, "failures", None) or [error])[0] if _is_doctest(error) else error
    if _is_doctest(error) and hasattr(error, "example"):
        record["statement"] = error.example.source.strip()
        if hasattr(error, "got"):
            sides = [error.got.strip(), error.example.want.strip()]
            return {**record, "message": "expected {1}, got {0}".format(*sides), "compared": sides}
        error = error.exc_info[1]
    frames, values = [], None
    step = error.__traceback__
    while step:
        frame = step.tb_frame
        if path := lines.path(frame.f_code.co_filename):
            frames.append([path, step.tb_lineno or 1])
            values = _values(frame) if values is None else values
        elif "__unittest" in frame.f_globals and {"first", "second"} <= set(frame.f_locals):
            compared = compared or [frame.f_locals["first"], frame.f_locals["second"]]
        step = step.tb_next
    is_assertion = isinstance(error, AssertionError)
    return {
        **record,
        "message": describe(error)[:_VALUE_CHARACTERS],
        "frames": frames[:1] + frames[1:][-20:],
        "values": values or {},
        "compared": [_shown(each) for each in compared[-2:]] if is_assertion else [],
        "never_ends": isinstance(error, (NeverEnds, MemoryError)),
    }


def _is_doctest(error: BaseException) -> bool:
    return type(error).__module__ in ("doctest", "_pytest.doctest")


def _values(frame: Any) -> dict[str, str]:
    """Of the names that the test's own frame holds, those whose values can be written down."""
    shown = {name: _shown(value) for name, value in frame.f_locals.items() if name[0].isalpha()}
    plain = [(name, text) for name, text in shown.items() if not text.startswith("<")]
    return dict(plain[-_MOST_VALUES:])


def _shown(value: object) -> str:
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = _VALUE_CHARACTERS
    brief.maxlist = brief.maxtuple = brief.maxdict = brief.maxset = 30
    return brief.repr(value)[:_VALUE_CHARACTERS]
