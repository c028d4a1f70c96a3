"""Records unittest, whichever program runs its suites: `unittest.main`, Django's, or a script."""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .start import ProbeSettings, clock

if TYPE_CHECKING:
    from .forks import Runnable
    from .recording import SessionRecord

__unittest = True  # unittest leaves such a module's frames out of tracebacks

_OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "expected_failure",
    "addUnexpectedSuccess": "expected_failure",
}
_FIXTURE = re.compile(r"(\w+) \((.*)\)")  # as in "setUpClass (tests.test_x.Case)"


def attach(module: Any, settings: ProbeSettings) -> None:
    for owner, name in ((module.BaseTestSuite, "__call__"), (module.TestSuite, "run")):
        setattr(owner, name, _running(getattr(owner, name), settings))
    for name in ("discover", "loadTestsFromName"):
        setattr(module.TestLoader, name, _loading(getattr(module.TestLoader, name), settings))


def _begin(settings: ProbeSettings) -> SessionRecord | None:
    """Much that is no test runner imports unittest, so the rest is imported only here."""
    try:
        from .recording import begin
    except Exception:  # a module of the project's hides one of the standard library's
        return None
    return begin("unittest", settings)


def _loading(original: Callable[..., Any], settings: ProbeSettings) -> Callable[..., Any]:
    @functools.wraps(original)
    def load(loader: Any, *arguments: Any, **options: Any) -> Any:
        recording = _begin(settings)
        if not recording:
            return original(loader, *arguments, **options)
        try:
            suite = original(loader, *arguments, **options)
            recording.write("withdrawn")
            return suite
        except Exception as error:
            from .recording import describe

            with recording.guard():
                name = str(arguments[0]) if arguments else ""
                recording.load_error(_module_file(recording, name), describe(error))
            recording.write("ended")
            raise
        finally:
            recording.close()

    return load


def _running(original: Callable[..., Any], settings: ProbeSettings) -> Callable[..., Any]:
    @functools.wraps(original)
    def run(suite: Any, *arguments: Any, **options: Any) -> Any:
        recording = _begin(settings)
        if not recording:
            return original(suite, *arguments, **options)
        if settings.takeover:
            cases = {_describe_case(recording, test)["id"]: test for test in _cases(suite)}
            settings.takeover(_runnable(cases))
        listener = _Listener(recording)
        try:
            with recording.guard():
                listener.listen(suite, arguments[0] if arguments else options["result"])
            returned = original(suite, *arguments, **options)
            with recording.guard():
                listener.finish()
            return returned
        finally:
            listener.leave()
            recording.close()

    return run


class _Listener:
    """Hears what is told to a result object, before that can make anything else of it."""

    def __init__(self, recording: SessionRecord) -> None:
        self._recording = recording
        self._result: Any = None
        self._replaced: dict[str, Any] = {}
        self._waiting: dict[int, Any] = {}  # the tests that have not begun, by id()
        self._retries: list[Any] = []
        self._ran: dict[str, Any] = {}  # by their own ids, if their lines may be wanted
        self._ended: dict[str, tuple[str, float]] = {}
        self._has_failure = False
        self._start(None)

    def listen(self, suite: Any, result: Any) -> None:
        self._waiting = {id(test): test for test in _cases(suite)}
        self._count, self._result = len(self._waiting), result
        for name in (*_OUTCOMES, "addSubTest", "startTest", "stopTest"):
            if hasattr(result, name):
                self._replaced[name] = vars(result).get(name)
                setattr(result, name, self._overhearing(name, getattr(result, name)))
        if self._recording.settings.thorough:
            for each in (result, suite):  # Django's parallel suite has a switch of its own
                if getattr(each, "failfast", False):
                    each.failfast = False

    def finish(self) -> None:
        from .retries import find_flaky

        if self._count <= 0 or self._has_failure or not getattr(self._result, "shouldStop", False):
            self._recording.write("ended")
        find_flaky(self._recording, self._retries, lambda: None)
        if self._ran and self._has_failure:
            from .spectrum import after_a_run

            recording = self._recording
            after_a_run(recording.settings, _runnable(self._ran), self._ended, recording.began)

    def leave(self) -> None:
        for name, earlier in self._replaced.items():
            vars(self._result).pop(name, None)
            if earlier:
                setattr(self._result, name, earlier)

    def _overhearing(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def overhear(*arguments: Any, **options: Any) -> Any:
            with self._recording.guard():
                self._hear(name, *arguments, *options.values())
            return method(*arguments, **options)

        return overhear

    def _hear(self, name: str, test: Any, *details: Any) -> None:
        if name == "startTest":
            self._start(test)
        elif name == "stopTest":
            self._record(test)
            self._start(None)
        elif name == "addSubTest":
            outcome = "failed" if details[1] else "passed"
            self._subtests.append((_label(details[0]), outcome, _message(details[1])))
        else:
            outcome, message = _OUTCOMES[name], _message(details[0] if details else None)
            self._has_failure |= outcome == "failed" or name == "addUnexpectedSuccess"
            if hasattr(test, "_subDescription"):
                self._subtests.append((_label(test), outcome, message))
            elif type(test).__name__ == "_ErrorHolder":
                self._record_fixture(test.id(), outcome, message)
            else:
                self._outcomes.append((outcome, message))

    def _start(self, test: Any) -> None:
        self._outcomes: list[tuple[str, str]] = []
        self._subtests: list[tuple[str, str, str]] = []
        self._began = clock()
        self._waiting.pop(id(test), None)

    def _record(self, test: Any) -> None:
        from .retries import Repetition

        recording = self._recording
        self._count -= 1
        heard = self._outcomes + [each[1:] for each in self._subtests if each[1] == "failed"]
        failures = [each for each in heard if each[0] == "failed"]
        otherwise = ("passed", "") if self._subtests else ("skipped", "it reported no outcome")
        outcome, message = (failures or heard or [otherwise])[0]
        self._has_failure |= bool(failures)
        if type(test).__module__ == "unittest.loader":  # it stands in for a module
            file = _module_file(recording, test._testMethodName)
            if failures:
                recording.load_error(file, message.strip().splitlines()[-1])
            else:
                recording.test({"id": test._testMethodName, "file": file}, outcome, message)
            return
        described = _describe_case(recording, test)
        recording.test(described, outcome, message)
        if recording.settings.locate:
            self._ran[described["id"]] = test
            self._ended[described["id"]] = outcome, clock() - self._began
        ids = [described["id"], *recording.subtests(described, self._subtests)]
        if failures or (outcome == "passed" and not recording.settings.repeat.isdisjoint(ids)):
            seconds = clock() - self._began
            again = Repetition(ids, bool(failures), seconds, lambda: _run_again(test)[0])
            self._retries.append(again)

    def _record_fixture(self, description: str, outcome: str, message: str) -> None:
        """A class's or module's setup decides for the tests that it keeps from running."""
        found = _FIXTURE.fullmatch(description)
        fixture, owner = found.groups() if found else (description, "")
        kept_from_running = [
            test
            for test in self._waiting.values()
            if fixture.startswith("setUp") and owner in (type(test).__module__, _class_name(test))
        ]
        for test in kept_from_running:
            del self._waiting[id(test)]
            self._recording.test(_describe_case(self._recording, test), outcome, message)
        if not kept_from_running:
            module = owner if owner in sys.modules else owner.rpartition(".")[0]
            file = self._recording.file(getattr(sys.modules.get(module), "__file__", ""))
            self._recording.load_error(file, f"{description}: {message}")


def _cases(suite: Any) -> Iterator[Any]:
    """Through `_tests`, since iterating over a lazy suite might use it up."""
    for test in getattr(suite, "_tests", ()):
        if hasattr(test, "_tests"):
            yield from _cases(test)
        elif test is not None:
            yield test


def _runnable(cases: dict[str, Any]) -> Runnable:
    from .forks import Runnable

    return Runnable(list(cases), lambda id, following: _run_again(cases[id]))


def _run_again(test: Any) -> tuple[str, BaseException | None]:
    unittest = sys.modules["unittest"]
    result = unittest.TestResult()
    result._exc_info_to_string = lambda details, test: details[1]
    unittest.TestSuite([test]).run(result)
    for _, error in (*result.errors, *result.failures):
        return "failed", error
    return "passed" if result.testsRun and not result.skipped else "skipped", None


def _describe_case(recording: SessionRecord, test: Any) -> dict[str, Any]:
    line, test_id = None, test.id()
    if hasattr(test, "_dt_test"):
        doctest = test._dt_test
        file, names = recording.file(doctest.filename), [doctest.name]
        line = None if doctest.lineno is None else doctest.lineno + 1
    else:
        function = getattr(test, "_testFunc", None)
        owner = function or type(test)
        file = recording.file(getattr(sys.modules.get(owner.__module__), "__file__", ""))
        method = getattr(test, "_testMethodName", "")
        names = [owner.__name__] if function else [*owner.__qualname__.split("."), method]
        code = getattr(inspect.unwrap(function or getattr(owner, method, len)), "__code__", None)
        if code and recording.file(code.co_filename) == file:
            line = code.co_firstlineno
    if test_id.partition(".")[0] == "__main__":
        test_id = os.path.splitext(file)[0].replace("/", ".") + test_id[len("__main__") :]
    test_id = recording.unique(recording.stable(test_id))
    return {"id": test_id, "file": file, "names": names, "line": line}


def _class_name(test: Any) -> str:
    return f"{type(test).__module__}.{type(test).__qualname__}"


def _module_file(recording: SessionRecord, name: str) -> str:
    """Of a module that could not be imported. `name` may go on to a class or a test."""
    parts = name.split(".")
    while parts:
        for folder in sys.path:
            for ending in (".py", "/__init__.py"):
                path = os.path.abspath(os.path.join(folder, *parts) + ending)
                if os.path.isfile(path):
                    return recording.file(path)
        parts.pop()
    return ""


def _label(subtest: Any) -> str:
    return str(subtest._subDescription())


def _message(detail: Any) -> str:
    from .recording import describe

    return describe(detail[1]) if isinstance(detail, tuple) else str(detail or "")
