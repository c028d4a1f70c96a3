"""Tries many changes against the tests, each in a fork of a runner that has loaded them once."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .forks import Runnable, fork, limit_memory, sent_by
from .patching import LoadedPart, functions_by_file
from .spectrum import in_pairs, write
from .start import ProbeSettings, append, clock

_WAITING_SECONDS = 1.0  # on top of a test's processor time, for one that sleeps
_SECONDS_AFTER_A_PASS = 3.0  # in which a better change may turn up


def try_changes(settings: ProbeSettings, tests: Runnable, order: dict[str, Any]) -> None:
    """`order` is described where it is written, in `repair/python_trials.py`."""
    known = set(tests.ids)
    if not known.intersection(order["failing"]):
        return
    for name in order["modules"]:  # those that a test would import only as it runs
        with contextlib.suppress(BaseException):
            __import__(name)
    functions = functions_by_file()
    gc.freeze()  # or each fork's collector would touch, and so copy, every page
    workers = []
    for number in range(order["workers"]):
        if not (child := fork()):
            try:
                tests.prepare()
                _TrialWorker(settings, tests, order, functions).work(number)
            finally:
                os._exit(0)
        workers.append(child)
    for child in workers:
        os.waitpid(child, 0)


class _TrialWorker:
    def __init__(
        self,
        settings: ProbeSettings,
        tests: Runnable,
        order: dict[str, Any],
        functions: dict[str, list[Any]],
    ) -> None:
        self._settings, self._tests, self._order = settings, tests, order
        self._functions = functions
        self._parts: dict[int, LoadedPart] = {}
        self._failing, self._known = set(order["failing"]), set(tests.ids)
        self._passed_file = os.path.join(settings.folder, "a-change-passed")

    def work(self, first: int) -> None:
        order, deadline = self._order, clock() + self._order["seconds"]
        limit_memory()
        for number in range(first, len(order["changes"]), order["workers"]):
            part, start, end, new, patience = order["changes"][number]
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    make = self._change(part, start, end, new)
            except Exception:
                outcome = "failed" if part in self._parts else "not loaded"
                write(self._settings, "trial", number=number, outcome=outcome)
                continue
            outcome = self._outcome(make, order["parts"][part]["tests"], patience)
            write(self._settings, "trial", number=number, outcome=outcome)
            if outcome == "passed" and self._failing <= set(order["parts"][part]["tests"]):
                append(self._passed_file, "")
            if os.path.exists(self._passed_file):
                deadline = min(deadline, clock() + _SECONDS_AFTER_A_PASS)
            if clock() > deadline:
                return

    def _change(self, number: int, start: int, end: int, new: str) -> Callable[[], None]:
        given = self._order["parts"][number]
        if not given["text"]:  # it has been made on disk
            return lambda: None
        if number not in self._parts:
            path = os.path.realpath(os.path.join(self._settings.root, given["path"]))
            self._parts[number] = LoadedPart(path, given, self._functions.get(path, []))
        text = self._parts[number].text.encode()
        return self._parts[number].change_to((text[:start] + new.encode() + text[end:]).decode())

    def _outcome(self, make: Callable[[], None], ids: list[str], patience: float) -> str:
        """`ids` is put in a better order for the next change, with the test that failed second."""
        ids[:] = [id for id in ids if id in self._known]
        first_limit = self._order["first_limit"] * patience
        limits = [first_limit, *(self._order["limits"][id] for id in ids[1:]), 0]
        waits = [*(self._order["waits"].get(id, 0) for id in ids), 0]
        outcomes: list[str] = []
        for outcome in sent_by(
            partial(self._run, make, ids, limits),
            lambda: 3 * limits[len(outcomes)] + 1.5 * waits[len(outcomes)] + _WAITING_SECONDS,
        ):
            outcomes.append(outcome)
        passed = outcomes.count("passed")
        if passed == len(ids):
            return "passed"
        if passed:
            ids.insert(1, ids.pop(passed))
        return "failed" if passed or outcomes else "stopped"

    def _run(self, make: Callable[[], None], ids: list[str], limits: list[float]) -> Iterator[str]:
        signal.signal(signal.SIGPROF, signal.SIG_DFL)  # so that it ends even native code
        signal.setitimer(signal.ITIMER_PROF, limits[0])
        try:
            make()
        except Exception:
            yield "failed"
            return
        for number, (id, following) in enumerate(in_pairs(ids)):
            signal.setitimer(signal.ITIMER_PROF, limits[number])
            yield (outcome := self._tests.run(id, following)[0])
            if outcome != "passed":
                return
