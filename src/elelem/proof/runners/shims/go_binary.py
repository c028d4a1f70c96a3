"""Runs one package's test binary for `go test -exec`, in that package's folder."""

import os
import re
import shutil
import time
from typing import NoReturn

from .go_output import GoOutput
from .invocation import Record, ShimCall, read_text, unique_name
from .programs import end_as, relay, silently

_FUNCTION = re.compile(r"^func\s+((?:Test|Example|Fuzz)\w*)\s*\(", re.MULTILINE)
_ASKS_IF_VERBOSE = re.compile(r'testing\.Verbose\b|"test\.v"')
# Flags that a further run leaves out, lest it write over the user's files or stop early.
_ONLY_ONCE = re.compile(r"-test\.(v|\w*profile|trace|gocoverdir|testlogfile|count|failfast)(=|$)")
_LONGEST_TWIN_SECONDS = 600


class GoPackage:
    def __init__(self, folder: str, root: str) -> None:
        self._root, self._folder = root, os.path.relpath(folder, root)
        self.asks_if_verbose = False
        self.places: dict[str, list[tuple[str, int]]] = {}
        for name in sorted(name for name in os.listdir(folder) if name.endswith(".go")):
            source = read_text(f"{folder}/{name}")
            self.asks_if_verbose |= bool(_ASKS_IF_VERBOSE.search(source))
            file = os.path.normpath(f"{self._folder}/{name}")
            for found in _FUNCTION.finditer(source) if name.endswith("_test.go") else ():
                line = source.count("\n", 0, found.start()) + 1
                self.places.setdefault(found[1], []).append((file, line))

    def read(self, status: int, text: str) -> GoOutput:
        output = GoOutput(self.places)
        for line in text.split("\n"):
            output.feed(line + "\n")
        output.close(status)
        return output

    def tests(self, *outputs: GoOutput) -> list[Record]:
        tests: dict[str, Record] = {}
        for run in (run for output in outputs for run in output.runs if run.outcome):
            # A subtest may be named after a file, and a copy of the project lies elsewhere.
            name = run.name.replace(self._root.replace(" ", "_") + "/", "")
            function, _, case = name.partition("/")
            id = name if self._folder == "." else f"{self._folder}::{name}"
            file, line = self.places[function][0]
            test = {"id": id, "outcome": run.outcome, "file": file, "line": line}
            test |= {"names": [function], "case": case, "message": run.message}
            # It ran before under -count, or a package and its external tests share its name.
            earlier = tests.get(id, test)
            outcomes = {earlier["outcome"], run.outcome}
            if run.outcome == "failed" or earlier["outcome"] == "skipped" or earlier is test:
                tests[id] = test
            is_one_function = len(self.places[function]) == 1
            if "flaky" in outcomes or (is_one_function and outcomes == {"passed", "failed"}):
                tests[id]["outcome"] = "flaky"
        return list(tests.values())


def main(arguments: list[str]) -> NoReturn:
    """After the invocation's folder come "cover" or "plain", and the binary's command line."""
    invocation, is_covered, argv = ShimCall(arguments[0]), arguments[1] == "cover", arguments[2:]
    package, name = GoPackage(os.getcwd(), invocation.root), unique_name()
    with invocation.guarded():
        invocation.report(name, finished=False)
    verbose = _flag(argv, "v")
    is_verbose = verbose not in ("", "false")
    # Tests that can tell -v from its absence run as the user asked, and once more for results.
    needs_twin = package.asks_if_verbose and not is_verbose
    added = [] if is_verbose or needs_twin else ["-test.v=true"]
    added += [f"-test.coverprofile={invocation.folder}/{name}.cover"] * is_covered
    output = GoOutput(package.places, is_marked=verbose == "test2json")

    def shown(line: str) -> str:
        plain = line if needs_twin else output.feed(line)
        if is_covered and re.match(r"coverage: (\d+\.\d% of statements|\[no statements\])", line):
            return ""
        return line if is_verbose else plain

    real = argv if is_verbose else [word for word in argv if word != "-test.v=false"]
    status = relay(_with_flags(real, added), shown)
    with invocation.guarded():
        output.close(status)
        again = _with_flags([word for word in argv if not _ONLY_ONCE.match(word)], ["-test.v=true"])
        if needs_twin:
            twin_status, text = silently(again, _LONGEST_TWIN_SECONDS)
            output = package.read(twin_status or 0, text)
        outputs = [output]
        if invocation.thorough and status != 0:
            outputs += _run_the_rest(again, package, output, invocation.spare_deadline())
        tests = package.tests(*outputs)
        invocation.report(name, finished=output.finished, tests=tests)
        _plan_repeats(invocation, name, again, tests)
    end_as(status)


def read_repeat(about: Record, status: int, text: str) -> list[Record]:
    package = GoPackage(about["folder"], about["root"])
    return package.tests(package.read(status, text))


def _run_the_rest(
    argv: list[str], package: GoPackage, output: GoOutput, deadline: float
) -> list[GoOutput]:
    """A panic ends the binary, and would hide every test after it."""
    outputs: list[GoOutput] = []
    done: set[str] = set()
    while not output.finished:
        ended = {run.name for run in output.runs if run.outcome and "/" not in run.name}
        if ended <= done:
            break
        done |= ended
        skipped = "|".join(filter(None, [f"^({'|'.join(sorted(done))})$", _flag(argv, "skip")]))
        status, text = silently(_replaced(argv, "skip", skipped), deadline - time.monotonic())
        outputs.append(output := package.read(status or 0, text))
    return outputs


def _plan_repeats(invocation: ShimCall, name: str, argv: list[str], tests: list[Record]) -> None:
    by_function: dict[str, list[Record]] = {}
    for test in filter(invocation.is_worth_repeating, tests):
        by_function.setdefault(test["names"][0], []).append(test)
    if not by_function:
        return
    # Go deletes the binary as soon as this process ends.
    binary = _first_flag(argv) - 1
    os.mkdir(folder := f"{invocation.folder}/{name}")
    argv = [*argv[:binary], shutil.copy(argv[binary], folder), *argv[binary + 1 :]]
    _, slash, cases = _flag(argv, "run").partition("/")
    about = {"folder": os.getcwd(), "root": invocation.root}
    for function, chosen in by_function.items():
        pattern = f"^{function}${slash}{cases}"
        invocation.plan_repeat(name, _replaced(argv, "run", pattern), chosen, about)


def _first_flag(argv: list[str]) -> int:
    """What follows the binary, which may stand after a program of the user's own -exec."""
    return next((at for at, word in enumerate(argv) if word.startswith("-test.")), len(argv))


def _flag(argv: list[str], name: str) -> str:
    given = (word.partition("=") for word in reversed(argv))
    return next((value or "true" for flag, _, value in given if flag == f"-test.{name}"), "")


def _with_flags(argv: list[str], flags: list[str]) -> list[str]:
    at = _first_flag(argv)
    return [*argv[:at], *flags, *argv[at:]]


def _replaced(argv: list[str], name: str, value: str) -> list[str]:
    rest = [word for word in argv if not word.startswith(f"-test.{name}=")]
    return _with_flags(rest, [f"-test.{name}={value}"])
