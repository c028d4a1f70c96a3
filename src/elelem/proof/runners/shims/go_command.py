"""Stands in for `go`. It adds -exec to `go test`, and reports the packages that do not build."""

import json
import os
import re
import shlex
from typing import NoReturn

from . import go_binary
from .go_arguments import GoCommandLine
from .go_cover import LineCoverage
from .invocation import Record, ShimCall, summary
from .programs import answer, become, end_as, relay

_SETTINGS = ("GOFLAGS", "GOOS", "GOARCH", "GOHOSTOS", "GOHOSTARCH", "GOVERSION", "GOMOD", "GOWORK")
_RUNS_NO_TESTS = frozenset(("c", "n", "h", "help", "list"))
_UNBUILT = re.compile(r"FAIL\t(\S+) \[(?:build|setup) failed\]")


class BuildErrors:
    """Picks the packages that failed to build out of go's output, with or without -json."""

    def __init__(self) -> None:
        self._unbuilt: list[str] = []
        self._said: dict[str, list[str]] = {}
        self._heading = ""

    def feed(self, line: str) -> None:
        if line.startswith("{") and '"Output":' in line:
            try:
                line = str(json.loads(line)["Output"])
            except (ValueError, KeyError):
                return
        if unbuilt := _UNBUILT.match(line):
            self._unbuilt.append(unbuilt[1])
            self._heading = ""
        elif heading := re.match(r"# \[?([^\s\]]+)", line):
            self._heading = heading[1].removesuffix("_test")
        elif self._heading and len(said := self._said.setdefault(self._heading, [])) < 3:
            said.append(line)

    def messages(self) -> dict[str, str]:
        """A package with no errors of its own failed for one that it imports."""
        first = next(iter(self._said.values()), ["build failed"])
        return {name: summary(self._said.get(name, first)) for name in self._unbuilt}


def main(arguments: list[str]) -> NoReturn:
    command, untouched = GoCommandLine(arguments), ["go", *arguments]
    if "test" not in command.start or _RUNS_NO_TESTS & command.flags.keys():
        become(untouched)
    try:
        invocation = ShimCall.begin("go")
        settings = json.loads(answer(command.query("env", "-json", *_SETTINGS)) or "")
        command.add_defaults(settings["GOFLAGS"])
        own_exec = shlex.split(command.flags.get("exec", ""))
    except (OSError, ValueError):
        become(untouched)
    is_foreign = any(settings[f"GO{each}"] != settings[f"GOHOST{each}"] for each in ("OS", "ARCH"))
    if is_foreign or {"bench", "fuzz"} & command.flags.keys():
        invocation.leave_out("it ran with -bench or -fuzz, or for another system")
        become(untouched)

    coverage = LineCoverage(invocation)
    with invocation.guarded():
        coverage.choose(command, settings)
    launcher = [*invocation.launcher("go-binary"), "cover" if coverage.packages else "plain"]
    flags = {"exec": " ".join(map(_quoted, launcher + own_exec))}
    if coverage.packages:
        flags["coverpkg"] = ",".join(coverage.packages)
    if invocation.thorough and "failfast" in command.flags:
        flags["failfast"] = "false"
    errors = BuildErrors()

    def shown(line: str) -> str:
        errors.feed(line)
        return coverage.shown(line)

    status = relay(command.with_flags(flags), shown)
    with invocation.guarded():
        unbuilt = errors.messages() if status != 0 else {}
        if coverage.packages and not unbuilt:
            coverage.report()
        invocation.report("build", load_errors=_load_errors(invocation, command, unbuilt))
        if status >= 0:
            invocation.repeat(go_binary.read_repeat)
    end_as(status)


def _load_errors(
    invocation: ShimCall, command: GoCommandLine, unbuilt: dict[str, str]
) -> list[Record]:
    if not unbuilt:
        return []
    names = [name for name in unbuilt if not name.startswith("-")]
    listing = answer(command.query("list", "-e", "-f", "{{.ImportPath}}\t{{.Dir}}", *names)) or ""
    folders = dict(line.partition("\t")[::2] for line in listing.splitlines())
    errors = []
    for name, message in unbuilt.items():
        if not (folder := folders.get(name)):
            errors.append({"path": "", "message": message})
        elif any(file.endswith("_test.go") for file in os.listdir(folder)):
            path = invocation.relative(os.path.realpath(folder))
            errors.append({"path": path, "message": message})
    return errors


def _quoted(word: str) -> str:
    """For Go's own splitting of -exec, which knows quotes and no escapes."""
    return f'"{word}"' if "'" in word else f"'{word}'"
