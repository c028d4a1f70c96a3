"""pytest and unittest, by way of a `sitecustomize` that loads `python_probe` into each Python."""

import io
import os
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from elelem.proof.results import LoadError, ReportedTest, RunResults, joined
from elelem.proof.runners.probe import Probe, read_report
from elelem.proof.runners.python_path import keep_on_path
from elelem.proof.runners.python_statements import statement_spans
from elelem.proof.runners.python_traces import Traces, read_traces

# Any Python may start under the check, so this much is valid in all of them.
_SITECUSTOMIZE = """\
import site, sys

try:
    # Under a check that a test has started, the first probe on the path is the one that counts.
    if sys.version_info >= (3, 8) and "_elelem_probe" not in repr(sys.meta_path):
        loaded_before = set(sys.modules)
        import _elelem_probe.start

        _elelem_probe.start.install(loaded_before, **{settings!a})
except Exception:
    pass

# The `sitecustomize` that this one is hiding gets its turn.
sys.path[:] = [entry for entry in sys.path if entry != {hook!a}]
this = sys.modules.pop("sitecustomize")
site.execsitecustomize()
sys.modules.setdefault("sitecustomize", this)
"""


class _Began(Struct, tag="began"):
    runner: str


class _Ended(Struct, tag="ended"):
    pass


class _Withdrawn(Struct, tag="withdrawn"):
    """It was not asked to run tests after all, as with `pytest --version`."""


class _Ran(Struct, tag="test"):
    test: ReportedTest


class _Flaked(Struct, tag="flaky"):
    ids: list[str]


class _NotLoaded(Struct, tag="load_error"):
    path: str
    message: str


class _Fault(Struct, tag="fault"):
    message: str


_RECORD = msgspec.json.Decoder(_Began | _Ended | _Withdrawn | _Ran | _Flaked | _NotLoaded | _Fault)


def prepare(probe: Probe) -> None:
    folder = probe.folder / "python"
    hook = folder / "hook"
    for source in Path(__file__).with_name("python_probe").glob("*.py"):
        probe.write(hook / "_elelem_probe" / source.name, source.read_bytes())
    spans = _watched_spans(probe)
    settings = {
        "root": str(probe.root),
        "folder": str(folder),
        **probe.watch.run_settings(),
        "lines": {str(probe.root / path): sorted(set(spans[path].values())) for path in spans},
        "locate": probe.watch.locate,
        "takeover": bool(probe.watch.takeover),
    }
    if probe.watch.takeover:
        probe.write(folder / "takeover.json", probe.watch.takeover)
    probe.write(hook / "sitecustomize.py", _SITECUSTOMIZE.format(settings=settings, hook=str(hook)))
    keep_on_path(probe, hook)


def read(probe: Probe) -> RunResults:
    sessions = [_read_session(content) for content in probe.reports("python/*.jsonl")]
    results = joined(_with_distinct_ids(sessions))
    return replace(results, unrun=_unrun(probe)) if results.tests else results


def traces(probe: Probe) -> Traces:
    return read_traces(probe.reports("python/*.traces"))


def has_compiled(probe: Probe) -> bool:
    """A Python that keeps bytecode has kept the probe's too."""
    return (probe.folder / "python/hook/__pycache__").exists()


def _read_session(content: bytes) -> RunResults:
    runner, ended = "", False
    tests: list[ReportedTest] = []
    flaky: set[str] = set()
    load_errors, faults = [], list[str]()
    for line in io.BytesIO(content):
        try:
            record = _RECORD.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            faults = faults or ["a line of its record is damaged"]
            continue
        match record:
            case _Began():
                runner = record.runner
            case _Ended():
                ended = True
            case _Withdrawn():
                return RunResults()
            case _Ran():
                tests.append(record.test)
            case _Flaked():
                flaky.update(record.ids)
            case _NotLoaded():
                load_errors.append(LoadError(record.path, record.message))
            case _Fault():
                faults.append(record.message)
    if not runner:
        return RunResults()
    return RunResults(
        runners=(runner,),
        tests=tuple(replace(test, outcome="flaky") if test.id in flaky else test for test in tests),
        load_errors=tuple(load_errors),
        unfinished=() if ended else (runner,),
        notes=tuple(f"The results of {runner} may be incomplete: {each}" for each in faults[:1]),
    )


def _with_distinct_ids(sessions: list[RunResults]) -> list[RunResults]:
    """unittest, run in two folders, may give tests in different files the same id."""
    files: dict[str, str] = {}

    def distinct(test: ReportedTest) -> ReportedTest:
        is_first = files.setdefault(test.id, test.file) == test.file
        return test if is_first else replace(test, id=f"{test.id} ({test.file})")

    return [replace(each, tests=tuple(map(distinct, each.tests))) for each in sessions]


def _watched_spans(probe: Probe) -> dict[str, dict[int, tuple[int, int]]]:
    spans = {}
    for path, lines in probe.watch.lines.items():
        if path.endswith(".py") and (
            source := read_report(Path(os.path.normpath(probe.root / path)))
        ):
            spans[path] = statement_spans(path, source, lines)
    return spans


def _unrun(probe: Probe) -> dict[str, tuple[int, ...]]:
    records = set(b"".join(probe.reports("python/lines")).splitlines())
    unrun = {}
    for number, (path, spans) in enumerate(_watched_spans(probe).items()):
        missed = tuple(
            line
            for line, (first, last) in sorted(spans.items())
            if not any(b"%d %d" % (number, each) in records for each in range(first, last + 1))
        )
        if not missed or b"blind" not in records:
            unrun[path] = missed
    return unrun
