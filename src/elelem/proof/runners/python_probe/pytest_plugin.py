"""Records a pytest session, from pytest 6 on.

The plugin is handed to each `Config` directly, so no option or variable that governs plugins
bears on it. Its hooks are wrappers in the old style, which every pluggy knows.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Generator
from typing import Any

from pluggy import HookimplMarker

from .forks import Runnable
from .recording import SessionRecord, begin, describe
from .retries import Repetition, find_flaky
from .start import ProbeSettings

_hook = HookimplMarker("pytest")
_outermost = _hook(hookwrapper=True, tryfirst=True)
_innermost = _hook(hookwrapper=True, trylast=True)

_WORKER_KEY = "elelem_probe"
_THOROUGH = {
    "maxfail": 0,
    "continue_on_collection_errors": True,
    **dict.fromkeys(("lf", "stepwise", "stepwise_skip", "stepwise_reset"), False),
}
# One process must have all the tests, and be free to trace and time them.
_TAKEN_OVER = {"numprocesses": 0, "dist": "no", "tx": [], "timeout": 0, "reruns": 0}
_RUNS_NO_TESTS = (
    *("help", "version", "markers", "collectonly", "showfixtures", "show_fixtures_per_test"),
    *("setuponly", "setupplan", "cacheshow"),
)
_REPORTING_HOOKS = (
    *("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_runtest_logfinish"),
    *("pytest_warning_recorded", "pytest_exception_interact", "pytest_assertrepr_compare"),
)


def attach(module: Any, settings: ProbeSettings) -> None:
    original = module.Config.parse

    @functools.wraps(original)
    def parse(config: Any, *arguments: Any, **options: Any) -> Any:
        """The first conftest files are imported in here."""
        __tracebackhide__ = True
        recording = begin("pytest", settings)
        try:
            parsed = original(config, *arguments, **options)
        except BaseException as error:
            if recording:
                with recording.guard():
                    _record_early_end(recording, error, module)
                recording.close()
            raise
        if not config.pluginmanager.has_plugin("elelem-start"):
            config.pluginmanager.register(_Start(settings, recording), "elelem-start")
        return parsed

    module.Config.parse = parse


def _record_early_end(recording: SessionRecord, error: Any, module: Any) -> None:
    if isinstance(error, module.ConftestImportFailure):
        cause = error.__cause__ or error
        recording.load_error(recording.file(error.path), describe(cause))
        recording.write("ended")
    elif isinstance(error, module.UsageError):
        recording.write("withdrawn")


class _Start:
    """An xdist worker looks like a nested run until it has its input, after parsing."""

    def __init__(self, settings: ProbeSettings, recording: SessionRecord | None) -> None:
        self._settings, self._recording = settings, recording

    @_outermost
    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        recording = self._recording
        if not recording and getattr(config, "workerinput", {}).get(_WORKER_KEY):
            recording = SessionRecord("pytest", self._settings)
        if not recording:
            yield
            return
        with recording.guard():
            if any(getattr(config.option, name, None) for name in _RUNS_NO_TESTS):
                recording.write("withdrawn")
            else:
                config.pluginmanager.register(_SessionPlugin(recording, config), "elelem-session")
                if self._settings.thorough:
                    vars(config.option).update(_THOROUGH)
                if self._settings.takeover:
                    vars(config.option).update(_TAKEN_OVER)
        outcome = yield
        if outcome.excinfo and outcome.excinfo[0].__name__ == "UsageError":
            recording.write("ended")
        recording.close()


class _SessionPlugin:
    """Knows what could not be collected, and whether all that was collected has run."""

    def __init__(self, recording: SessionRecord, config: Any) -> None:
        self._recording, self._is_worker = recording, hasattr(config, "workerinput")
        self._waiting: set[str] = set()
        self._cut_short = False
        self._root = str(getattr(config, "rootpath", None) or config.rootdir)

    @_hook(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_WORKER_KEY] = True

    @_hook(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._waiting.update(ids)

    def pytest_collectstart(self, collector: Any) -> None:
        takeover = self._recording.settings.takeover
        if takeover and takeover.files and type(collector).__name__ in ("Module", "DoctestModule"):
            file = self._recording.file(_path_of(collector))
            if file not in takeover.files:
                collector.collect = list

    @_innermost
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            self._cut_short = True
            return
        with self._recording.guard():
            report = outcome.get_result()
            if report.passed:
                return
            file = self._recording.file(_path_of(collector))
            file = "" if file == "." else file
            if report.failed:
                self._recording.load_error(file, _collection_message(report))
            else:
                self._recording.test({"id": file, "file": file}, "skipped", _message(report))

    @_outermost
    def pytest_runtestloop(self, session: Any) -> Generator[None, Any, None]:
        tests = _ItemPlugin(self._recording)
        with self._recording.guard():
            items = getattr(session, "items", [])  # xdist's controller has none
            self._waiting.update(item.nodeid for item in items)
            tests.add(items)
            # After every conftest file, so that its wrappers lie inside theirs.
            session.config.pluginmanager.register(tests, "elelem-items")
        settings = self._recording.settings
        if settings.takeover:
            settings.takeover(tests.runnable(session.config, items))
        outcome = yield
        with self._recording.guard():
            tests.record_rest()
            if not outcome.excinfo or outcome.excinfo[0].__name__ in ("Failed", "Interrupted"):
                find_flaky(self._recording, tests.retries, lambda: tests.mute(session.config))
                if settings.locate and any(each[0] == "failed" for each in tests.ended.values()):
                    from .spectrum import after_a_run

                    runnable = tests.runnable(session.config, items)
                    after_a_run(settings, runnable, tests.ended, self._recording.began)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when != "setup" or not report.passed:
            self._waiting.discard(report.nodeid)
        if report.when == "???":  # xdist's word for the test in which a worker died
            with self._recording.guard():
                self._record_crash(report)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        if excinfo.type.__name__ != "Interrupted":
            self._cut_short = True

    def pytest_internalerror(self) -> None:
        self._cut_short = True

    @_outermost
    def pytest_sessionfinish(self, session: Any) -> Generator[None, Any, None]:
        stopped_by_failure = session.testsfailed and session.exitstatus != 0
        if not self._cut_short and (self._is_worker or stopped_by_failure or not self._waiting):
            self._recording.write("ended")
        yield

    def _record_crash(self, report: Any) -> None:
        path, _, rest = report.nodeid.partition("::")
        names, _, case = rest.partition("[")
        file = self._recording.file(f"{self._root}/{path}")
        test = _identity(self._recording, file, names.split("::"), case[:-1])
        self._recording.test(test, "failed", str(report.longrepr))


class _Attempt:
    """One setup, call and teardown. `raised` is what was seen before any hook could hide it."""

    def __init__(self) -> None:
        self.raised = ""
        self.error: BaseException | None = None
        self.reports: list[Any] = []
        self.subtests: list[tuple[str, str, str]] = []

    def result(self) -> tuple[str, str]:
        """The outcome and its message."""
        for report in self.reports:
            if hasattr(report, "wasxfail") or _is_strict_pass(report):
                broken = [each for each in self.reports if each.failed and each.when != "call"]
                if not broken:
                    return "expected_failure", str(getattr(report, "wasxfail", ""))
        for report in self.reports:
            if report.failed:
                return "failed", self.raised or _message(report)
        for _, outcome, message in self.subtests:
            if outcome == "failed":
                return "failed", message
        for report in self.reports:
            if report.skipped:
                return "skipped", _message(report)
        if self.raised:
            return "failed", self.raised
        if any(report.when == "call" for report in self.reports):
            return "passed", ""
        return "skipped", "its body was not run"


class _ItemPlugin:
    """Records each test in the process that runs it."""

    def __init__(self, recording: SessionRecord) -> None:
        self._recording = recording
        self.retries: list[Repetition] = []
        self.ended: dict[str, tuple[str, float]] = {}  # each outcome, and how long it took
        self._compared: list[object] = []
        self._tests: dict[str, dict[str, Any]] = {}  # all by pytest's node id
        self._attempts: dict[str, list[_Attempt]] = {}
        self._is_retrying = False

    def add(self, items: list[Any]) -> None:
        """Ahead of the run, so that every xdist worker numbers equal ids alike."""
        for item in items:
            if item.nodeid not in self._tests:
                test = self._tests[item.nodeid] = _describe_item(self._recording, item)
                test["id"] = self._recording.unique(test["id"])

    @_outermost
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        if self._is_retrying:
            yield
            return
        with self._recording.guard():
            self.add([item])
        outcome = yield
        with self._recording.guard():
            if outcome.excinfo:  # pytest.exit() or an interrupt: the test has no outcome
                self._attempts.pop(item.nodeid, None)
            elif item.nodeid in self._attempts:
                self._record(item.nodeid, item)

    @_outermost
    def pytest_runtest_setup(self, item: Any) -> Generator[None, Any, None]:
        self._attempts.setdefault(item.nodeid, []).append(_Attempt())
        yield

    @_innermost
    def pytest_pyfunc_call(self, pyfuncitem: Any) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            self._saw(pyfuncitem, outcome.excinfo[1])

    @_innermost
    def pytest_runtest_call(self, item: Any) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            self._saw(item, outcome.excinfo[1])
        for caught in getattr(item, "_excinfo", None) or ():  # a unittest case raises nothing
            self._saw(item, caught.value)

    @_innermost
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        yield
        if call.excinfo:
            self._saw(item, call.excinfo.value)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.nodeid not in self._tests:  # xdist's controller hears of the workers' tests
            return
        with self._recording.guard():
            attempt = self._attempt(report.nodeid)
            if type(report).__name__.lower() == "subtestreport":
                outcome = "expected_failure" if hasattr(report, "wasxfail") else report.outcome
                attempt.subtests.append((_subtest_label(report), outcome, _message(report)))
            else:
                attempt.reports.append(report)

    def pytest_assertrepr_compare(self, left: object, right: object) -> None:
        if self._is_retrying:
            self._compared[:] = left, right

    def runnable(self, config: Any, items: list[Any]) -> Runnable:
        by_id = {self._tests[item.nodeid]["id"]: item for item in items}

        def prepare() -> None:
            self.mute(config)
            if capture := config.pluginmanager.getplugin("capturemanager"):
                capture.stop_global_capturing()  # forks would share its files
                capture.start_global_capturing()

        def run(id: str, following: str | None) -> tuple[str, BaseException | None]:
            item = by_id[id]
            item.repr_failure = item._repr_failure_py = lambda *given, **options: ""  # slow
            attempt = self._attempt_again(item, by_id[following] if following else None)
            return attempt.result()[0], attempt.error

        tests = Runnable(list(by_id), run, prepare)
        tests.compared = self._compared
        return tests

    def record_rest(self) -> None:
        """Tests that a plugin ran in its own way."""
        for nodeid in [each for each in self._attempts if each in self._tests]:
            self._record(nodeid, None)

    def mute(self, config: Any) -> None:
        self._is_retrying = True
        for name in _REPORTING_HOOKS:
            for each in getattr(config.hook, name).get_hookimpls():
                is_wrapper = each.hookwrapper or getattr(each, "wrapper", False)
                if each.plugin is not self and not is_wrapper:
                    each.function = lambda *arguments: None

    def _attempt(self, nodeid: str) -> _Attempt:
        return self._attempts.setdefault(nodeid, [_Attempt()])[-1]

    def _saw(self, item: Any, error: BaseException) -> None:
        with self._recording.guard():
            kinds = {kind.__name__ for kind in type(error).__mro__}
            if not kinds & {"Skipped", "SkipTest", "XFailed"}:
                attempt = self._attempt(item.nodeid)
                attempt.raised = attempt.raised or _describe_failure(error)
                if self._is_retrying and attempt.error is None:
                    attempt.error = error

    def _record(self, nodeid: str, item: Any) -> None:
        *earlier, last = self._attempts.pop(nodeid)
        test = self._tests[nodeid]
        outcome, message = last.result()
        failures = [each.raised for each in earlier if each.raised]
        if outcome == "passed" and failures:  # a plugin has retried it
            outcome, message = "flaky", failures[0]
        self._recording.test(test, outcome, message)
        self.ended[test["id"]] = outcome, sum(report.duration for report in last.reports)
        ids = [test["id"], *self._recording.subtests(test, last.subtests)]
        is_repeated = outcome == "passed" and not self._recording.settings.repeat.isdisjoint(ids)
        if item and (outcome == "failed" or is_repeated):
            seconds = sum(report.duration for report in last.reports if report.when == "call")
            run = functools.partial(self._run_again, item)
            self.retries.append(Repetition(ids, outcome == "failed", seconds, run))

    def _run_again(self, item: Any) -> str:
        return self._attempt_again(item, None).result()[0]

    def _attempt_again(self, item: Any, following: Any) -> _Attempt:
        if getattr(item, "cls", None) and getattr(item, "_instance", None):
            del item._instance  # or the method would get the `self` of its last run
            item._obj = None
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        except KeyboardInterrupt:  # time is up, and its fixtures are still to be torn down
            sys.modules["_pytest.runner"].pytest_sessionfinish(item.session)
            raise
        return self._attempts.pop(item.nodeid)[-1]


def _describe_item(recording: SessionRecord, item: Any) -> dict[str, Any]:
    file_class = sys.modules["_pytest.nodes"].FSCollector
    chain = item.listchain()[:-1]
    parents = [node.name for node in chain[1:] if not isinstance(node, file_class)]
    name = getattr(item, "originalname", None) or item.name
    if not item.name.startswith(name + "["):
        name = item.name
    names = [each for each in parents if each != "()"] + [name]
    file = recording.file(_path_of(item))
    test = _identity(recording, file, names, item.name[len(name) + 1 : -1])
    code = getattr(_unwrapped(getattr(item, "_obj", None)), "__code__", None)
    if code and recording.file(code.co_filename) == file:
        test["line"] = code.co_firstlineno
    elif getattr(getattr(item, "dtest", None), "lineno", None) is not None:
        test["line"] = item.dtest.lineno + 1
    return test


def _identity(recording: SessionRecord, file: str, names: list[str], case: str) -> dict[str, Any]:
    """The id is pytest's own, but from the check's folder whatever the rootdir is."""
    names, case = [recording.stable(name) for name in names], recording.stable(case)
    test_id = "::".join([file, *names]) + (f"[{case}]" if case else "")
    return {"id": test_id, "file": file, "names": names, "case": case}


def _unwrapped(function: Any) -> Any:
    return inspect.unwrap(getattr(getattr(function, "hypothesis", None), "inner_test", function))


def _path_of(node: Any) -> object:
    return getattr(node, "path", None) or node.fspath


def _is_strict_pass(report: Any) -> bool:
    text = report.longrepr if isinstance(report.longrepr, str) else _crash_message(report)
    return text.startswith(("[XPASS(strict)]", "Unexpected success", "Failed: Unexpected success"))


def _crash_message(report: Any) -> str:
    return str(getattr(getattr(report.longrepr, "reprcrash", None), "message", ""))


def _message(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2]).replace("Skipped: ", "", 1)
    return _crash_message(report) or str(report.longrepr or "")


def _describe_failure(error: Any) -> str:
    first = (getattr(error, "failures", None) or [error])[0] if _is_doctest(error) else error
    if _is_doctest(first) and hasattr(first, "example"):
        got = first.got if hasattr(first, "got") else describe(first.exc_info[1])
        return f"{first.example.source.strip()}: expected {first.example.want!r}, got {got!r}"
    return describe(error)


def _is_doctest(error: BaseException) -> bool:
    return type(error).__module__ in ("doctest", "_pytest.doctest")


def _collection_message(report: Any) -> str:
    lines = str(report.longrepr).splitlines()
    errors = [line[1:] for line in lines if line.startswith("E ")]
    return errors[-1] if errors else _message(report)


def _subtest_label(report: Any) -> str:
    """As unittest spells it. pytest 9 keeps each value as its repr."""
    context = report.context
    values = ", ".join(f"{name}={value}" for name, value in context.kwargs.items())
    parts = [f"[{context.msg}]" if context.msg else "", f"({values})" if values else ""]
    return " ".join(filter(None, parts)) or "(<subtest>)"
