"""`node --test`, jest, vitest and mocha, by way of the files in `node/`, which Node preloads."""

import io
import json
import os
import re
import shlex
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from elelem.proof.results import LoadError, ReportedTest, RunResults, TestOutcome, joined
from elelem.proof.runners.probe import Probe, reads_variable
from elelem.proof.runners.v8_coverage import CountedScript, unrun_lines
from elelem.workspace.copies.description import describe
from elelem.workspace.disk import open_file

LEAST_SECONDS_FOR_RERUNS = 3  # a longer check gets a fifth of its time

_SOURCES = Path(__file__).with_name("node")
_REPORTS = "node-reports"
_UNTRANSFORMED = (".js", ".cjs", ".mjs")
_MAX_SCRIPT_BYTES = 256 << 10
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile", "justfile")
# Under its permission model, Node may refuse to read the preload, and then runs nothing.
_PERMISSION_OPTION = r"(\bnode\b|NODE_OPTIONS).*--(experimental-)?permission(?![\w-])"


class _Begin(Struct, tag="begin"):
    runner: str
    rerun: Literal["alone", "together"] | None  # together with the tests before it in its file


class _Outcome(Struct, tag="test"):
    test: ReportedTest


class _Unloaded(Struct, tag="load_error"):
    path: str
    message: str


class _Counts(Struct, tag="coverage"):
    scripts: list[CountedScript]


class _End(Struct, tag="end"):
    pass


_Record = _Begin | _Outcome | _Unloaded | _Counts | _End


def prepare(probe: Probe) -> None:
    scripts = _command_and_scripts(probe)
    if re.search(_PERMISSION_OPTION, scripts):
        return
    # Under this name, no runner transforms the files or measures their coverage.
    folder = probe.folder / "node_modules"
    probe.make_folder(probe.folder / _REPORTS)
    for source in _SOURCES.glob("*.cjs"):
        probe.write(folder / source.name, source.read_bytes())
    option = f"--require {json.dumps(str(folder / 'preload.cjs'), ensure_ascii=False)}"
    copy = describe(probe.root)
    settings = {
        "shared": copy.shared if copy else [],
        "option": option,
        "permissionOption": _PERMISSION_OPTION,
        "root": os.path.realpath(probe.root),
        "reports": str(probe.folder / _REPORTS),
        "outerPytestTest": os.environ.get("PYTEST_CURRENT_TEST"),  # if elelem itself runs in one
        "began": time.time() * 1000,
        "leastBudget": LEAST_SECONDS_FOR_RERUNS * 1000,
        **probe.watch.run_settings(),
        "watched": [path for path in probe.watch.lines if path.endswith(_UNTRANSFORMED)],
    }
    probe.write(folder / "settings.json", json.dumps(settings))
    if not reads_variable("NODE_OPTIONS", scripts):  # else the shim sets it
        probe.prepend("NODE_OPTIONS", option, " ")
    _write_shim(probe, folder / "bin", option)
    # `node --run` starts a package's script with no JavaScript for the preload to watch.
    if "NODE_OPTIONS" in scripts or "node --run" in scripts:
        probe.prepend("PATH", str(folder / "bin"), ":")


def read(probe: Probe) -> RunResults:
    runs: list[tuple[str, list[_Record]]] = []
    repeats: defaultdict[tuple[str | None, str], set[TestOutcome]] = defaultdict(set)
    for content in probe.reports(f"{_REPORTS}/*.jsonl"):
        match list(_records(content)):
            case [_Begin(runner, rerun=None), *records]:
                runs.append((runner, records))
            case [_Begin(rerun=way), *records]:
                for test in _tests(records):
                    repeats[way, test.id].add(test.outcome)
    results = joined(_results(runner, records) for runner, records in runs)
    return msgspec.structs.replace(
        results,
        tests=tuple(
            _with_repeats(test, repeats["alone", test.id], repeats["together", test.id])
            for test in results.tests
        ),
        unrun=_unrun(probe, [records for _, records in runs]),
    )


def _write_shim(probe: Probe, folder: Path, option: str) -> None:
    # Other shells drop variables with odd names, and -p keeps bash from reading BASH_ENV.
    bash = shutil.which("bash", path=os.defpath) or shutil.which("bash")
    head = f"#!{bash} -p\noption={shlex.quote(option)} folder={shlex.quote(str(folder))}\n"
    probe.write(folder / "node", head + (_SOURCES / "shim.sh").read_text(), executable=True)


def _command_and_scripts(probe: Probe) -> str:
    """With any makefile, and the files that the command names. The preload sees npm's scripts."""
    names = {*_MAKEFILES, *re.findall(r"[\w./-]+", probe.command)}
    texts = [probe.command]
    for name in names:
        if Path(name).suffix in ("", ".sh", ".bash", ".mk") and not name.startswith("/"):
            with suppress(OSError), open_file(probe.root / name) as (descriptor, _):
                texts.append(os.read(descriptor, _MAX_SCRIPT_BYTES).decode(errors="replace"))
    return "\n".join(texts)


def _records(content: bytes) -> Iterator[_Record]:
    decoder: msgspec.json.Decoder[_Record] = msgspec.json.Decoder(_Record)
    for line in io.BytesIO(content):
        # A process that is killed may leave half a line, and some lines are for other processes.
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            yield decoder.decode(line)


def _tests(records: list[_Record]) -> tuple[ReportedTest, ...]:
    return tuple(record.test for record in records if isinstance(record, _Outcome))


def _results(runner: str, records: list[_Record]) -> RunResults:
    return RunResults(
        runners=(runner,),
        tests=_tests(records),
        load_errors=tuple(
            LoadError(r.path, r.message) for r in records if isinstance(r, _Unloaded)
        ),
        unfinished=() if _End() in records else (runner,),
    )


def _with_repeats(
    test: ReportedTest, alone: set[TestOutcome], together: set[TestOutcome]
) -> ReportedTest:
    """A test whose outcome depends only on whether others ran before it is not flaky."""
    wavers = {"passed", "failed"} <= alone or "flaky" in alone
    recovers = test.outcome == "failed" and "passed" in (together or alone)
    if test.outcome in ("passed", "failed") and (wavers or recovers):
        return msgspec.structs.replace(test, outcome="flaky")
    return test


def _unrun(probe: Probe, runs: list[list[_Record]]) -> dict[str, tuple[int, ...]]:
    """Nothing unless every process was measured, since any of them may have run any line."""
    counts = [[record for record in records if isinstance(record, _Counts)] for records in runs]
    if not all(counts):
        return {}
    return unrun_lines(probe, [script for each in counts for script in each[0].scripts])
