import random

import pytest

from elelem.proof.runners.shims.go_arguments import GoCommandLine
from elelem.proof.runners.shims.go_command import BuildErrors
from elelem.proof.runners.shims.go_cover import idle_lines
from elelem.proof.runners.shims.go_output import GoOutput


def read(text, status=0, **options):
    output = GoOutput({"TestA", "TestB", "TestC"}, **options)
    shown = "".join(map(output.feed, text.splitlines(keepends=True)))
    output.close(status)
    return {run.name: run.outcome for run in output.runs if run.outcome}, output.finished, shown


def test_logs_are_shown_under_failures_only():
    outcomes, finished, shown = read(
        "=== RUN   TestA\n=== RUN   TestA/x\n    a_test.go:3: bad\n        more\n"
        "=== RUN   TestA/y\n    a_test.go:4: fine\nprinted\n"
        "--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/x (0.00s)\n    --- PASS: TestA/y (0.00s)\n"
        "FAIL\n"
    )
    assert outcomes == {"TestA": "failed", "TestA/x": "failed", "TestA/y": "passed"} and finished
    assert shown == (
        "printed\n--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/x (0.00s)\n"
        "        a_test.go:3: bad\n            more\nFAIL\n"
    )


@pytest.mark.parametrize("mark", ["", "\x16"])
def test_what_tests_print_changes_no_outcome(mark):
    rng = random.Random(1)
    words = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
    for _ in range(200):
        truth = {name: rng.choice(list(words)) for name in ("TestA", "TestB", "TestC")}
        text = ""
        for name, word in truth.items():
            text += f"{mark}=== RUN   {name}\n"
            for other in rng.sample(
                [*sorted(truth.keys() - {name}), "TestGhost"], rng.randrange(3)
            ):
                text += f"=== RUN   {other}\n--- {rng.choice(list(words))}: {other} (0.00s)\nPASS\n"
            text += rng.choice(["", "no newline", f"--- PASS: {name} (0.00s)\n"])
            text += f"{mark}--- {word}: {name} (0.01s)\n"
        expected = {name: words[word] for name, word in truth.items()}
        assert read(f"{text}{mark}FAIL\n", is_marked=bool(mark))[:2] == (expected, True)


@pytest.mark.parametrize(("status", "expected"), [(0, {}), (2, {"TestB": "failed"})])
def test_an_early_end_is_laid_at_the_running_test_if_it_was_an_error(status, expected):
    text = "=== RUN   TestA\n=== PAUSE TestA\n=== RUN   TestB\nPASS\n"
    assert read(text, status)[:2] == (expected, False)


def test_a_panic_in_one_parallel_test_fails_no_other():
    text = "".join(f"=== {step} Test{n}\n" for n in "AB" for step in ("RUN  ", "PAUSE"))
    text += "=== CONT  TestA\n=== CONT  TestB\n--- FAIL: TestB (0.00s)\npanic: boom\n"
    assert read(text, 2)[:2] == ({"TestB": "failed"}, False)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("test ./... -run -exec", "test -exec=x ./... -run -exec"),
        ("test -C sub -exec old .", "test -C sub -exec=x ."),
        ("-C sub test --exec=old -args -exec y", "-C sub test -exec=x -args -exec y"),
    ],
)
def test_a_flag_is_put_where_go_takes_it(given, expected):
    assert GoCommandLine(given.split()).with_flags({"exec": "x"}) == ["go", *expected.split()]


def test_a_package_that_imports_a_broken_one_has_that_ones_error():
    errors = BuildErrors()
    for line in ("# m/a", "a/a.go:1:2: undefined: x", "FAIL\tm/b [build failed]", "FAIL"):
        errors.feed(line + "\n")
    assert errors.messages() == {"m/b": "a/a.go:1:2: undefined: x"}


def test_a_line_is_idle_only_if_no_block_on_it_ran_in_any_profile():
    first = "mode: set\nm/a.go:1.5,2.9 1 1\nm/a.go:2.9,4.3 1 0\nm/a.go:6.2,6.9 1 0\n"
    assert idle_lines([first, "mode: set\nm/a.go:6.2,6.9 1 1\n"]) == {"m/a.go": {3, 4}}
