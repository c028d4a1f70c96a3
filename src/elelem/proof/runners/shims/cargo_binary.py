"""Runs one binary of tests, or rustdoc, for `cargo test`. It changes no argument or output."""

import os
import re
import time
from collections import Counter
from itertools import pairwise
from typing import NoReturn

from .invocation import Record, ShimCall, read_text, unique_name
from .libtest import LibtestOutput, listed_names
from .programs import become, end_as, relay, silently

_LISTING_SECONDS = 60
_DOCTEST = re.compile(r"(.+?) - (?:(.+) )?\(line (\d+)\)")


def main(arguments: list[str]) -> NoReturn:
    invocation, argv = ShimCall(arguments[0]), arguments[1:]
    binary, words = argv[0], argv[1:]
    if {"--list", "--help", "-h"} & set(words):
        become(argv)
    name, status, text = _run(invocation, argv)
    with invocation.guarded():
        file = invocation.relative(_first_source(binary))

        def listed(ignored: bool) -> list[str] | None:
            options = ["--list", "--ignored"] if ignored else ["--list"]
            return _listing([binary, *options, *words]) if _has_libtest(binary) else None

        output = LibtestOutput(text, listed, is_captured=_is_captured(words))
        tests = _binary_tests(file, output)
        finished = output.finished
        if not output.began and (not _has_libtest(binary) or re.search("json|junit", str(words))):
            # A harness of the project's own makes the whole target one test.
            outcome, finished = "failed" if status else "passed", True
            invocation.report(name, tests=[{"id": file, "outcome": outcome, "file": file}])
        else:
            alone = [binary, "--include-ignored", "--exact"]
            if invocation.thorough:
                tests += _run_the_rest(binary, words, file, output, invocation.spare_deadline())
            invocation.report(name, finished=finished, tests=tests)
            chosen = list(filter(invocation.is_worth_repeating, tests))
            for test in chosen if chosen and _has_libtest(binary) else ():
                again = [*alone, "::".join(test["names"])]
                invocation.plan_repeat(name, again, [test], {"file": file})
    end_as(status)


def main_for_rustdoc(arguments: list[str]) -> NoReturn:
    invocation = ShimCall(arguments[0])
    argv = ["rustdoc", *_without(arguments[1:], "--test-runtool", "--test-runtool-arg")]
    pairs = pairwise(argv)
    words = [word for flag, value in pairs if flag == "--test-args" for word in value.split()]
    if "--test" not in argv or {"--list", "--help", "-h"} & set(words):
        become(argv)
    name, status, text = _run(invocation, argv)
    with invocation.guarded():

        def listed(ignored: bool) -> list[str] | None:
            return _listing([*argv, "--test-args", "--list --ignored" if ignored else "--list"])

        output = LibtestOutput(text, listed, is_captured=_is_captured(words), has_batches=True)
        tests = _doctests(invocation, output)
        invocation.report(
            name, finished=output.finished or not output.began, tests=list(tests.values())
        )
        for spelled, test in tests.items():
            if invocation.is_worth_repeating(test):
                # Rustdoc splits a filter at its spaces, so the line's number has to do.
                again = [*_without(argv, "--test-args"), "--test-args", f"{test['line']})"]
                invocation.plan_repeat(name, again, [test], {"ids": {spelled: test["id"]}})
    end_as(status)


def read_repeat(about: Record, status: int, text: str) -> list[Record]:
    output = LibtestOutput(text, lambda _: None, has_batches="ids" in about)
    if "file" in about:
        return _binary_tests(about["file"], output)
    return [
        {"id": id, "outcome": output.outcomes.get(name, "")} for name, id in about["ids"].items()
    ]


def _run(invocation: ShimCall, argv: list[str]) -> tuple[str, int, str]:
    """The report's name, the status and the output."""
    name, lines = unique_name(), []
    with invocation.guarded():
        invocation.report(name, finished=False)

    def shown(line: str) -> str:
        lines.append(line)
        return line

    return name, relay(argv, shown), "".join(lines)


def _run_the_rest(
    binary: str, words: list[str], file: str, output: LibtestOutput, deadline: float
) -> list[Record]:
    """A test that ends the process would hide the others, so each of those runs alone."""
    options = [word for word in words if word in ("--ignored", "--include-ignored")]
    tests = []
    for name in output.without_end:
        status, text = silently([binary, *options, "--exact", name], deadline - time.monotonic())
        alone = LibtestOutput(text, lambda _: None)
        if status:
            alone.outcomes[name] = "failed"
        tests += _binary_tests(file, alone)
    return tests


def _binary_tests(file: str, output: LibtestOutput) -> list[Record]:
    return [
        {
            "id": f"{file}::{name}",
            "outcome": outcome,
            "file": file,
            "names": name.split("::"),
            "message": output.message(name),
        }
        for name, outcome in output.outcomes.items()
    ]


def _doctests(invocation: ShimCall, output: LibtestOutput) -> dict[str, Record]:
    """By rustdoc's name for each. An id counts the item's examples, since their lines move."""
    found = filter(None, map(_DOCTEST.fullmatch, output.outcomes))
    seen: Counter[str] = Counter()
    tests = {}
    for match in sorted(found, key=lambda match: (match[1], int(match[3]))):
        file, item = invocation.relative(match[1]), match[2] or ""
        seen[owner := f"{file} - {item}".removesuffix(" - ")] += 1
        tests[match[0]] = {
            "id": f"{owner} (example {seen[owner]})",
            "outcome": output.outcomes[match[0]],
            "file": file,
            "names": item.split("::") if item else [],
            "case": f"example {seen[owner]}",
            "line": int(match[3]),
            "message": output.message(match[0]),
        }
    return tests


def _first_source(binary: str) -> str:
    """The target's first file, which rustc lists beside the binary, from the workspace's root."""
    package = os.path.realpath(os.environ.get("CARGO_MANIFEST_DIR", "."))
    if listed := re.search(r": ((?:\\ |\S)+)", read_text(f"{binary}.d")):
        path, folder = listed[1].replace("\\ ", " "), package
        while True:
            if os.path.isfile(candidate := os.path.join(folder, path)):
                return os.path.normpath(candidate)
            if folder == (folder := os.path.dirname(folder)):
                break
    return os.path.join(package, os.path.basename(binary).rpartition("-")[0])


def _has_libtest(binary: str) -> bool:
    """Any other harness may ignore --list or a filter, and do all its work again."""
    import mmap

    with open(binary, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content.find(b"RUST_TEST_NOCAPTURE") >= 0


def _is_captured(words: list[str]) -> bool:
    is_asked = {"--nocapture", "--no-capture"} & set(words)
    return not is_asked and os.environ.get("RUST_TEST_NOCAPTURE", "0") == "0"


def _listing(argv: list[str]) -> list[str] | None:
    status, text = silently(argv, _LISTING_SECONDS)
    return listed_names(text) if status == 0 else None


def _without(words: list[str], *options: str) -> list[str]:
    """Each of `options` goes with the value after it."""
    kept, rest = [], iter(words)
    for word in rest:
        if word in options:
            next(rest, None)
        else:
            kept.append(word)
    return kept
