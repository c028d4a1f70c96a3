"""Any JUnit XML that the check wrote, for the runners that have no module of their own here."""

from __future__ import annotations

import collections
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.parsers import expat

from elelem.proof.results import ReportedTest, RunResults, TestOutcome, joined
from elelem.proof.runners.probe import Probe, read_report

if TYPE_CHECKING:
    from junitparser.xunit2 import TestCase

RUNNER = "JUnit XML"
MAX_ENTRIES = 100_000  # files and folders that the search looks at
MAX_BYTES = 64 << 20

_CLOCK_TICK = 0.01  # seconds; file times are no finer
_SKIPPED_FOLDERS = {
    *(".git", ".hg", ".svn", "node_modules", "site-packages", "vendor", ".gradle", ".m2"),
    *("__pycache__", ".mypy_cache", ".ruff_cache", ".fingerprint", "incremental", "deps"),
    # A report in these is a test's input, which a build may have copied just now.
    *("classes", "test-classes", "resources", "fixtures", "testdata"),
}
_CLASS_FILES = (".java", ".kt", ".scala", ".groovy", ".cs", ".php", ".swift")
_NAMED_PATH = re.compile(r"""[^\s"'=:;,|&<>()]+""")
_REPORT_NAME = re.compile(r"(?i)junit|^TEST-|report|result")
_ADDRESS = re.compile(r"(?<=[\w;]@)[0-9a-f]{5,8}\b|\b0x[0-9a-f]{12,}\b")


class _Unreadable(Exception):
    pass


class _RootElement(Exception):
    """Stops the parser as soon as the first element is known."""


def prepare(probe: Probe) -> None:
    time.sleep(_CLOCK_TICK)  # so that a private copy made just now is older than the mark
    probe.write(probe.folder / "began", "")


def read(probe: Probe, known: RunResults) -> RunResults:
    """What is in `known` is left out, since its runner has said it better."""
    search = _Search(probe)
    known_names = _names_in(known)
    parts = []
    for path in search.reports():
        try:
            tests = _read_file(probe, path, search.class_files)
        except _Unreadable as error:
            parts.append(RunResults(notes=(f"{probe.relative(str(path))} was not read: {error}",)))
            continue
        repeated = sum(_letters(test.names[-1]) in known_names for test in tests)
        if repeated * 2 < len(tests):
            parts.append(RunResults(runners=(RUNNER,), tests=tuple(tests)))
    if search.was_cut and not known.runners:
        note = f"The search for JUnit XML stopped after {MAX_ENTRIES:,} files."
        parts.append(RunResults(notes=(f"{note} Name the report's path in the check.",)))
    return joined(parts)


class _Search:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self.class_files: dict[str, list[str]] = {}  # sources, by the class that they are named for
        self.was_cut = False

    def reports(self) -> list[Path]:
        """The XML files that were written during the run."""
        named = list(self._named())
        found = [*(p for p in named if p.suffix == ".xml"), *self._walk([*named, self._probe.root])]
        return sorted(path for path in set(found) if self._is_new(path))

    def _named(self) -> Iterator[Path]:
        tmp = self._probe.folder.parent
        for word in _NAMED_PATH.findall(self._probe.command.replace("\0", " ")):
            if word.endswith(".xml") or _REPORT_NAME.search(os.path.basename(word.rstrip("/"))):
                yield Path(os.path.normpath(self._probe.root / word))
                if temporary := re.fullmatch(r"(?:/tmp|\$TMPDIR|\$\{TMPDIR\})/+(.+)", word):
                    yield Path(os.path.normpath(tmp / temporary[1]))  # the sandbox has its own

    def _walk(self, starts: list[Path]) -> Iterator[Path]:
        """Breadth first, since reports lie near the top."""
        pending = collections.deque(str(path) for path in starts if not os.path.islink(path))
        seen, count = set(pending), 0
        while pending and count < MAX_ENTRIES:
            folder = pending.popleft()
            try:
                with os.scandir(folder) as listing:
                    entries = list(listing)
            except OSError:
                continue
            count += len(entries)
            if folder != str(self._probe.root) and any(e.name == "pyvenv.cfg" for e in entries):
                continue
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _SKIPPED_FOLDERS and entry.path not in seen:
                        pending.append(entry.path)
                elif entry.name.endswith(".xml"):
                    yield Path(entry.path)
                elif entry.name.endswith(_CLASS_FILES):
                    name = entry.name.rpartition(".")[0]
                    self.class_files.setdefault(name, []).append(entry.path)
        self.was_cut = bool(pending)

    def _is_new(self, path: Path) -> bool:
        try:
            began = (self._probe.folder / "began").lstat().st_mtime
            return began <= path.lstat().st_mtime <= time.time() + 1
        except OSError:
            return False


def _read_file(probe: Probe, path: Path, class_files: dict[str, list[str]]) -> list[ReportedTest]:
    """No tests for XML of another kind."""
    content = read_report(path)
    if content is None or not _is_junit(content, path):
        return []
    if len(content) > MAX_BYTES:
        raise _Unreadable(f"it is larger than {MAX_BYTES >> 20} MB.")
    from junitparser.xunit2 import JUnitXml

    tests, counts = [], collections.Counter[str]()
    try:
        for groups, case in _cases(JUnitXml.fromstring(content), ()):
            tests.append(_as_test(probe, groups, case, class_files, counts))
    except (SyntaxError, ValueError, RecursionError) as error:
        raise _Unreadable(f"it is damaged ({error}).") from error
    return tests


def _is_junit(content: bytes, path: Path) -> bool:
    """Entities are declared before the first element, so none is ever expanded."""

    def on_element(name: str, attributes: object) -> None:
        raise _RootElement(name)

    def on_entity(*details: object) -> None:
        raise _Unreadable("it declares XML entities, which can expand without limit.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EntityDeclHandler = on_element, on_entity
    try:
        parser.Parse(content, True)
    except _RootElement as root:
        return str(root) in ("testsuites", "testsuite")
    except _Unreadable:
        if b"<testsuite" in content or _REPORT_NAME.search(path.name):
            raise
    except (expat.ExpatError, ValueError, LookupError) as error:
        if _REPORT_NAME.search(path.name):
            raise _Unreadable(f"it is damaged ({error}).") from error
    return False


def _cases(parent: Any, groups: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], TestCase]]:
    """Each case, with the names of the suites around it."""
    from junitparser.xunit2 import TestCase, TestSuite

    for case in parent.iterchildren(TestCase):
        yield groups, case
    for suite in parent.iterchildren(TestSuite):
        yield from _cases(suite, (*groups, suite.name) if suite.name else groups)


def _as_test(
    probe: Probe,
    groups: tuple[str, ...],
    case: Any,
    class_files: dict[str, list[str]],
    counts: collections.Counter[str],
) -> ReportedTest:
    attributes = case._elem.attrib  # junitparser names neither `file` nor `line`
    owners = (case.classname,) if case.classname and case.classname != case.name else groups
    names = tuple(_stable(probe, name) for name in (*owners, case.name or ""))
    name = "::".join(names)
    counts[name] += 1
    file = attributes.get("file") or _file_of_class(case.classname or "", class_files)
    line = attributes.get("line", "")
    outcome, message = _outcome(case, attributes.get("status", ""))
    return ReportedTest(
        id=name if counts[name] == 1 else f"{name} #{counts[name]}",
        outcome=outcome,
        file=probe.relative(file) if file else "",
        names=names,
        line=int(line) if line.isdecimal() and len(line) < 10 else None,
        message="\n".join(_stable(probe, message[:1000]).strip().splitlines()[:2])[:300],
    )


def _outcome(case: Any, status: str) -> tuple[TestOutcome, str]:
    from junitparser import Skipped

    for result in sorted(case.result, key=lambda result: isinstance(result, Skipped)):
        message = result.message or result.text or ""
        if not isinstance(result, Skipped):
            return "failed", message
        return "expected_failure" if result.type in ("pytest.xfail", "todo") else "skipped", message
    for result in (*case.flaky_failures(), *case.flaky_errors()):
        return "flaky", result.message or ""
    return "skipped" if status in ("notrun", "disabled", "skipped") else "passed", ""


def _file_of_class(classname: str, class_files: dict[str, list[str]]) -> str:
    parts = re.split(r"[.\\]", classname.partition("$")[0])
    paths = class_files.get(parts[-1], [])
    if len(paths) > 1:
        paths = [path for path in paths if path.rpartition(".")[0].endswith("/".join(parts))]
    return paths[0] if len(paths) == 1 else ""


def _stable(probe: Probe, text: str) -> str:
    return _ADDRESS.sub("…", text.replace(f"{probe.root}/", ""))


def _names_in(known: RunResults) -> set[str]:
    """Each way in which a JUnit reporter may spell a known test, or a file that has no results."""
    names = {"testmain"} if known.load_errors else set()  # how Go's reporters show a failed build
    paths = {error.path for error in known.load_errors} | {test.file for test in known.tests}
    for path in paths:
        for spelling in (path, os.path.splitext(path)[0]):
            parts = spelling.split("/")
            names.update(_letters("".join(parts[start:])) for start in range(len(parts)))
    for test in known.tests:
        for own in (test.names[-1:], test.names):
            names.update((_letters("".join(own)), _letters("".join(own) + test.case)))
    return names


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()
