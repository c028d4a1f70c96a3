import asyncio
import shutil

import pytest

from elelem.proof.check import CheckResult, run_check
from elelem.proof.missing_program import missing_program
from elelem.proof.results import ReportedTest, RunResults
from elelem.workspace.shell import CommandResult
from support.shells import site_fixture

site = site_fixture(["none"])


def missing(site, command):
    return missing_program(
        asyncio.run(run_check(site.shell, command, timeout=60)), site.shell.workspace.root
    )


def test_what_is_missing_and_what_is_for_the_change_to_mend(site):
    site.write("sub/tool.sh", "#!/bin/sh\npytest -q\n", 0o755)
    site.write("typo.sh", "#!/bin/bash\nech hello\n", 0o755)
    site.write("old/.venv/bin/pytest", "#!/gone/bin/python\n", 0o755)
    site.write("test_a.py", "import unittest\nclass A(unittest.TestCase):\n def test(s): pass\n")
    expected = {
        "pytest -q": "pytest",
        "cd sub && pytset": "pytset",
        ".venv/bin/pytest": ".venv/bin/pytest",
        "old/.venv/bin/pytest": "old/.venv/bin/pytest",
        "pytest | tail": "pytest",
        "PYTHONPATH=src .venv/bin/pytest": ".venv/bin/pytest",
        "PYTHONPATH=src pytest": "pytest",
        "pytest || true": "pytest",
        "CI=1 env A=1 jest": "jest",
        "sh -c 'vitest run'": "vitest",
        "python3 -S -m pytest": "pytest",
        "sub/tool.sh": "pytest",
        "python3 -m unittest && ruff check": "ruff",
        "pytest || python3 -m unittest": None,
        "python3 -m myapp": None,
        "python3 report.py": None,
        "./run.sh": None,
        "gmake9 x || test -d .": None,
        "./run_tests.sh": "./run_tests.sh",
        "sh check.sh": "check.sh",
        "bin/test": None,
        "sh run.sh": None,
        "./typo.sh": None,
        "cat pytest": None,
        "cd go && true": None,
        "PATH=bin:$PATH mytool": None,
    }
    assert {command: missing(site, command) for command in expected} == expected


@pytest.fixture
def make():
    return shutil.which("make") or pytest.skip("needs make")


def test_any_program_behind_a_recipe_that_is_named_for_checking(make, site):
    site.write("Makefile", "test:\n\tfrobnicate -q\nall:\n\tfrobnicate\n")
    assert [missing(site, f"{make} {target}") for target in ("test", "all")] == ["frobnicate", None]


def test_behind_make(make, site):
    site.write("Makefile", "a:\n\tpytest\nb:\n\tcd . && go test\nc:\n\t./build.sh\n")
    assert [missing(site, f"{make} {target}") for target in "abcd"] == ["pytest", "go", None, None]


@pytest.mark.parametrize(
    ("command", "output", "name"),
    [
        ("npm test", "> test\n> jest\n\nsh: 1: jest: not found\n", "jest"),
        ("npm test", "sh: vitest: command not found\n", "vitest"),
        ("uv run pytest", "error: Failed to spawn: `pytest`\n  Caused by: No such file", "pytest"),
        ("poetry run pytest", "Command not found: pytest\n", "pytest"),
        ("timeout 9 foo", "timeout: failed to run command ‘foo’: No such file or directory", "foo"),
        ("cargo nextest run", "error: no such command: `nextest`\n", "nextest"),
        ("uv run report", "error: Failed to spawn: `report`\n", None),
    ],
)
def test_complaints_of_other_programs(command, output, name, tmp_path):
    assert missing_program(CheckResult(command, CommandResult(127, output)), tmp_path) == name


def test_a_failing_test_may_print_a_complaint(tmp_path):
    results = RunResults(runners=("pytest",), tests=(ReportedTest(id="a", outcome="failed"),))
    run = CommandResult(1, "sh: 1: go: not found\nsh: 1: pytest: not found\n")
    assert missing_program(CheckResult("pytest", run, results), tmp_path) is None
