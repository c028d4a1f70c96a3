"""Which watched lines no Go test ran. Only their packages are built with counters."""

import os
import re
from collections.abc import Iterable

from .go_arguments import GoCommandLine
from .invocation import ShimCall, read_text
from .programs import answer

# Counters would alter the user's own figures, or hide races, or may not suit such a build.
_CLASHING_FLAGS = re.compile(r"cover\w*|race|msan|asan|overlay|toolexec|gcflags|compiler")
# Tests that could notice counters, or that run the code in another process, where none is read.
_CLASHING_TESTS = re.compile(
    r"AllocsPerRun|AllocsPerOp|ReadMemStats|testing\.Cover|GOCOVERDIR|testscript"
    r'|"os/exec"[\s\S]*(os\.Args\[0\]|os\.Executable|"go")'
)
_BLOCK = re.compile(r"(.+):(\d+)\.\d+,(\d+)\.(\d+) (\d+) (\d+)")
_NO_STATEMENT = re.compile(r"[\s{}()]*(//.*)?")
_WITHOUT_TESTS = re.compile(r"(?:ok  )?\t(\S+)\t\t? ?coverage: .*\n")
_LISTING = "{{if not .Error}}{{.ImportPath}}\t{{.Dir}}\t{{or .TestGoFiles .XTestGoFiles}}{{end}}"


class LineCoverage:
    def __init__(self, invocation: ShimCall) -> None:
        self._invocation = invocation
        self.packages: dict[str, str] = {}  # the folder for each import path

    def choose(self, command: GoCommandLine, settings: dict[str, str]) -> None:
        """Fill `packages`, unless counters might change the outcome or miss a run."""
        root = self._invocation.root
        files = [
            os.path.normpath(f"{root}/{path}")
            for path in self._invocation.lines
            if path.endswith(".go") and not path.endswith("_test.go")
        ]
        version = re.search(r"go1\.(\d+)", settings["GOVERSION"])
        manifest = settings["GOWORK"] if os.path.isfile(settings["GOWORK"]) else settings["GOMOD"]
        if not (files and version and int(version[1]) >= 22 and os.path.isfile(manifest)):
            return
        if command.has_files or any(map(_CLASHING_FLAGS.fullmatch, command.flags)):
            return
        top = os.path.realpath(os.path.dirname(manifest))
        folders = {os.path.dirname(file) for file in files if file.startswith(f"{top}/")}
        if not folders or _has_clashing_tests(top):
            return
        listing = answer(command.query("list", "-e", "-f", _LISTING, *sorted(folders))) or ""
        rows = [line.split("\t") for line in listing.splitlines() if line]
        # Go needs its covdata tool for a package without tests, and some toolchains lack it.
        if any(tests == "[]" for _, _, tests in rows) and (
            "json" in command.flags or answer(command.query("tool", "-n", "covdata")) is None
        ):
            rows = [row for row in rows if row[2] != "[]"]
        packages = {name: os.path.realpath(folder) for name, folder, _ in rows}
        # What this builds is cached for the real run. If it fails, that run has no counters.
        trial = command.query("list", "-export", f"-coverpkg={','.join(packages)}", *packages)
        if packages and answer(trial) is not None:
            self.packages = packages

    def shown(self, line: str) -> str:
        """A line of go's, as it would be without counters."""
        if not self.packages:
            return line
        if line.startswith("warning: no packages being tested depend on matches for pattern"):
            return ""
        found = _WITHOUT_TESTS.fullmatch(line)
        return f"?   \t{found[1]}\t[no test files]\n" if found else line

    def report(self) -> None:
        invocation = self._invocation
        profiles = [
            read_text(report.removesuffix(".report") + ".cover")
            for report in invocation.files(".report")
        ]
        if not all(profiles):  # a binary ended before it wrote its counts
            return
        idle = idle_lines(profiles)
        unrun = {}
        for name, lines in idle.items():
            package, _, base = name.rpartition("/")
            file = f"{self.packages.get(package)}/{base}"
            watched = invocation.lines.get(path := invocation.relative(file))
            source = read_text(file) if watched else ""
            # After a line directive, the profile's numbers are those of another file.
            if watched and source and not re.search(r"^//line |/\*line ", source, re.MULTILINE):
                numbered = enumerate(source.split("\n"), 1)
                code = {number for number, text in numbered if not _NO_STATEMENT.fullmatch(text)}
                unrun[path] = sorted(lines.intersection(watched, code))
        invocation.report("lines", unrun=unrun)


def idle_lines(profiles: Iterable[str]) -> dict[str, set[int]]:
    """For each file in the profiles, the lines that are in some block, and in none that ran."""
    covered: dict[str, set[int]] = {}
    ran: dict[str, set[int]] = {}
    for line in {line for profile in profiles for line in profile.splitlines()}:
        if block := _BLOCK.fullmatch(line):
            file = block[1]
            first, last, end_column, statements, count = map(int, block.groups()[1:])
            lines = range(first, last + (end_column > 1))
            covered.setdefault(file, set()).update(lines if statements else ())
            ran.setdefault(file, set()).update(lines if count else ())
    return {file: lines - ran[file] for file, lines in covered.items()}


def _has_clashing_tests(top: str) -> bool:
    for folder, inner, files in os.walk(top):
        inner[:] = [
            name
            for name in inner
            if name[0] not in "._" and name not in ("vendor", "node_modules", "testdata")
        ]
        tests = (f"{folder}/{name}" for name in files if name.endswith("_test.go"))
        if any(_CLASHING_TESTS.search(read_text(path)) for path in tests):
            return True
    return False
