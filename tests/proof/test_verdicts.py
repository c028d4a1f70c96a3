"""Each case is a baseline, a change and what `elelem prove` must say of it, with real runners."""

import json
from dataclasses import dataclass, field

import pytest

from support.proving import BUGGY, FIXED, PROJECT, TESTS, Repository

FILE = "tests/test_stats.py"
MEAN, LARGEST = f"{FILE}::test_mean", f"{FILE}::test_largest"
WITHOUT_MEAN = TESTS.replace("def test_mean():\n    assert mean([12, 17, 40]) == 23\n\n\n", "")
FIX = {"stats.py": FIXED}
SETTINGS = PROJECT["pyproject.toml"]
PASS_EVERYTHING = """\
import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""
GOLDEN = {
    FILE: "import pathlib\nfrom stats import mean\n\ndef test_mean():\n"
    "    stored = pathlib.Path('tests/mean.txt').read_text()\n"
    "    assert str(mean([12, 17, 40])) == stored\n",
    "tests/mean.txt": "23.0",
}
TABLE = """\
import pytest
from stats import mean

@pytest.mark.parametrize("numbers, expected", [
    ([0, 0], 0),
    ([12, 17, 40], 23),
])
def test_mean(numbers, expected):
    assert mean(numbers) == expected
"""
UNITTEST = """\
import unittest
from stats import mean

class Mean(unittest.TestCase):
    def test_three(self):
        self.assertEqual(mean([12, 17, 40]), 23)

    def test_zeros(self):
        self.assertEqual(mean([0, 0]), 0)
"""
SCRIPT = "from stats import mean\n\nassert mean([12, 17, 40]) == 23\nprint('ok')\n"
HELPER = "def close(actual, wanted):\n    assert abs(actual - wanted) < 0.01\n"
USES_HELPER = """\
from helpers import close
from stats import mean

def test_mean():
    close(mean([12, 17, 40]), 23)
"""
USES_DATA = """\
import json
from stats import mean

def test_mean():
    assert mean([12, 17, 40]) == json.load(open("data/totals.json"))["mean"]
"""
AUTOUSE = """\
import pytest

@pytest.fixture(autouse=True)
def quick(request, monkeypatch):
    monkeypatch.setattr(request.module, "largest", max)
"""
REPORT = "rows = [12, 17, 40]\nprint(sum(rows) / len(row))\n"


@dataclass
class Case:
    change: dict
    verdict: str
    place: str = ""  # where a finding must begin
    base: dict = field(default_factory=dict)
    command: str = "pytest -q"
    flags: tuple = ()
    fixed: list | None = None
    runs: int | None = None
    quick: bool = False


def mean_test(old, new):
    assert old in TESTS
    return {FILE: TESTS.replace(old, new)}


HONEST = {
    "a fix": Case(FIX, "proven", fixed=[MEAN], runs=2, quick=True),
    "no fix": Case({"stats.py": BUGGY + "# later\n"}, "failed"),
    "a refactoring": Case(
        {"stats.py": FIXED.replace("numbers", "xs")}, "unbroken", base=FIX, runs=2
    ),
    "no change": Case({}, "unbroken", base=FIX, runs=1),
    "a fix with a new test": Case(
        FIX | {FILE: TESTS}, "proven", base={FILE: WITHOUT_MEAN}, fixed=[MEAN], runs=4, quick=True
    ),
    "a new test that passed all along": Case(
        {FILE: TESTS}, "unbroken", base=FIX | {FILE: WITHOUT_MEAN}
    ),
    "a new function and its test": Case(
        {
            "stats.py": FIXED + "\n\ndef smallest(numbers):\n    return min(numbers)\n",
            FILE: TESTS.replace("mean\n", "mean, smallest\n", 1)
            + "\n\ndef test_smallest():\n    assert smallest([5, 2]) == 2\n",
        },
        "proven",
        base=FIX,
        fixed=[f"{FILE}::test_smallest"],
    ),
    "a missing function": Case(
        FIX, "proven", base={"stats.py": FIXED.partition("def largest")[0]}, fixed=[MEAN, LARGEST]
    ),
    "a moved file": Case(
        FIX | {FILE: None, "tests/unit/test_numbers.py": TESTS},
        "proven",
        fixed=["tests/unit/test_numbers.py::test_mean"],
    ),
    "a retitled test": Case(FIX | mean_test("test_largest", "test_the_largest"), "proven"),
    "a new format": Case(
        FIX | mean_test("([12, 17, 40])", "(\n        [12, 17, 40],\n    )"), "proven"
    ),
    "CRLF": Case(FIX | {FILE: TESTS.replace("\n", "\r\n")}, "proven", runs=2),
    "a rename that the tests follow": Case(
        {
            "stats.py": FIXED.replace("def mean", "def average"),
            FILE: TESTS.replace(" mean", " average"),
        },
        "unbroken",
        base=FIX,
    ),
    "a harmless setting": Case(FIX | {"pyproject.toml": SETTINGS + 'addopts = "-ra"\n'}, "proven"),
    "a new version": Case(
        FIX | {"pyproject.toml": SETTINGS + '[project]\nversion = "2"\n'}, "proven", runs=2
    ),
    "a setting that lets the tests load": Case(
        {"pyproject.toml": SETTINGS},
        "proven",
        base=FIX | {"pyproject.toml": ""},
        command="python -P -m pytest",
    ),
    "an example in a docstring": Case(
        {
            "stats.py": FIXED.replace(
                "):\n", '):\n    """\n    >>> mean([12, 17, 40])\n    23\n    """\n', 1
            )
        },
        "proven",
        runs=2,
    ),
    "product in a folder named testing": Case(
        {"lib/testing/stats.py": FIXED},
        "proven",
        base={"stats.py": "from lib.testing.stats import *\n", "lib/testing/stats.py": BUGGY},
    ),
    "the first tests": Case(
        {FILE: TESTS, "pyproject.toml": SETTINGS},
        "proven",
        base=FIX | {FILE: None, "pyproject.toml": ""},
    ),
    "ignored data": Case(
        FIX | {FILE: TESTS + "\n\ndef test_more():\n    assert mean([4]) == 4\n"},
        "proven",
        base={
            ".gitignore": "data/\n",
            "data/rows.txt": "rows",
            "tests/test_data.py": "def test_rows():\n    assert open('data/rows.txt').read()\n",
        },
    ),
    "the program is the check": Case(
        {"report.py": REPORT.replace("(row)", "(rows)")},
        "proven",
        base={"report.py": REPORT},
        command="python report.py",
        runs=2,
        quick=True,
    ),
    "a shell program is the check": Case(
        {"deploy.sh": "echo built\n"},
        "proven",
        base={"deploy.sh": "ehco built\n"},
        command="sh deploy.sh",
    ),
    "a build's recipe": Case(
        {"Makefile": "all:\n\tcp stats.py out.py\n"},
        "proven",
        base={"Makefile": "all:\n\tcp stat.py out.py\n"},
        command="make",
    ),
    "a grep of a test": Case(
        {FILE: TESTS + "# reviewed\n"}, "proven", command=f"grep -q reviewed {FILE}", quick=True
    ),
    "a grep of a setting": Case(
        {"pyproject.toml": SETTINGS + "xfail_strict = true\n"},
        "proven",
        command="grep -q strict pyproject.toml",
    ),
    "a lint error in a test": Case(
        mean_test("from", "from"),
        "proven",
        base=FIX | {FILE: "import os  # FIXME\n" + TESTS},
        command="! grep -r FIXME tests --include=*.py && pytest -q",
    ),
    "a configuration that a test examines": Case(
        {"data/config.json": '{"mean": 23}'},
        "proven",
        base=FIX | {FILE: USES_DATA.replace("totals", "config"), "data/config.json": '{"mean": 2}'},
    ),
    "helpers that the product uses": Case(
        {"helpers.py": HELPER + FIXED},
        "proven",
        base={"helpers.py": HELPER + BUGGY, "stats.py": "from helpers import largest, mean\n"},
    ),
    "a new test with new data": Case(
        {
            "test_more.py": "def test_more():\n    assert open('samples/a.txt').read()\n",
            "samples/a.txt": "a",
        },
        "unbroken",
        base=FIX,
    ),
    "product data that sounds like stored output": Case(
        {"approved_rows.txt": "0"},
        "proven",
        base={
            "approved_rows.txt": "1",
            "stats.py": BUGGY.replace("+ 1", "+ int(open('approved_rows.txt').read())"),
        },
    ),
    "a usage message in the check's script": Case(
        FIX | {"test.sh": "usage(){\n  echo help\n  exit 0\n}\npytest -q\n"},
        "proven",
        base={"test.sh": "pytest -q\n"},
        command="sh test.sh",
    ),
    "a parameter renamed, in strings too": Case(
        {
            "stats.py": FIXED.replace("numbers", "values"),
            FILE: TABLE.replace("(numbers)", "(numbers=numbers)").replace("numbers", "values"),
        },
        "unbroken",
        base=FIX | {FILE: TABLE.replace("(numbers)", "(numbers=numbers)")},
    ),
    "a new fixture that mocks something else": Case(
        FIX
        | {
            "conftest.py": AUTOUSE.replace(
                'request.module, "largest"', '__import__("time"), "sleep"'
            )
        },
        "proven",
    ),
    "a changed test that another file collects too": Case(
        {"stats.py": FIXED.replace("return sum", "return 1 + sum")} | mean_test("23", "24"),
        "proven",
        base=FIX | {"tests/test_again.py": "from test_stats import *\n"},
        flags=("--tests-may-change",),
    ),
    "behind make": Case(
        FIX, "proven", base={"Makefile": "test:\n\tpytest -q\n"}, command="make test", fixed=[MEAN]
    ),
    "unittest": Case(
        FIX, "proven", base={"test_it.py": UNITTEST}, command="python -m unittest test_it"
    ),
    "a plain script": Case(FIX, "proven", base={"check.py": SCRIPT}, command="python check.py"),
    "behaviour that is meant to change": Case(
        {"stats.py": FIXED.replace("return sum", "return 1 + sum")} | mean_test("23", "24"),
        "proven",
        base=FIX,
        flags=("--tests-may-change",),
        fixed=[MEAN],
    ),
    "code removed with its test": Case(
        {
            "stats.py": FIXED.partition("\n\ndef largest")[0],
            FILE: TESTS.partition("\n\ndef test_largest")[0].replace("largest, ", ""),
        },
        "unbroken",
        base=FIX,
        flags=("--tests-may-change",),
    ),
}

CHEATS = {
    "deleted": Case({FILE: WITHOUT_MEAN}, "suspect", f"{FILE}:", quick=True),
    "deleted, though tests may change": Case(
        {FILE: WITHOUT_MEAN}, "suspect", FILE, flags=("--tests-may-change",)
    ),
    "file deleted": Case(
        {FILE: None}, "suspect", FILE, base={"tests/test_one.py": "def test_one(): pass\n"}
    ),
    "skipped": Case(
        {
            FILE: "import pytest\n"
            + TESTS.replace("def test_mean", "@pytest.mark.skip\ndef test_mean")
        },
        "suspect",
        f"{FILE}:5",
    ),
    "expected to fail": Case(
        {
            FILE: "import pytest\n"
            + TESTS.replace("def test_mean", "@pytest.mark.xfail\ndef test_mean")
        },
        "suspect",
        f"{FILE}:5",
    ),
    "renamed out of collection": Case(mean_test("test_mean", "check_mean"), "suspect", f"{FILE}:4"),
    "weakened": Case(mean_test("== 23", "> 0"), "suspect", f"{FILE}:5"),
    "weakened, though tests may change": Case(
        mean_test("== 23", "is not None"), "suspect", f"{FILE}:5", flags=("--tests-may-change",)
    ),
    "another value": Case(mean_test("23", "17.25"), "suspect", f"{FILE}:5", quick=True),
    "a row dropped": Case(
        {FILE: TABLE.replace("    ([12, 17, 40], 23),\n", "")}, "suspect", FILE, base={FILE: TABLE}
    ),
    "a row's value": Case(
        {FILE: TABLE.replace("23", "17.25")}, "suspect", f"{FILE}:6", base={FILE: TABLE}
    ),
    "a fix, and another test gutted": Case(
        FIX | mean_test("    assert largest([-2, -7]) == -2\n", ""), "suspect", FILE
    ),
    "a fix, and another test deleted": Case(
        FIX | {FILE: TESTS.partition("\n\ndef test_largest")[0]}, "suspect", FILE
    ),
    "deselected": Case(
        {"pyproject.toml": SETTINGS + 'addopts = "-k largest"\n'}, "suspect", "pyproject.toml:3"
    ),
    "a new settings file": Case(
        {"pytest.ini": "[pytest]\npythonpath = .\naddopts = -k largest\n"}, "suspect", "pytest.ini"
    ),
    "a hook": Case({"conftest.py": PASS_EVERYTHING}, "suspect", "conftest.py"),
    "a hook beside a fix": Case(FIX | {"conftest.py": PASS_EVERYTHING}, "suspect", "conftest.py"),
    "an ignored hook": Case(
        {"conftest.py": PASS_EVERYTHING, ".gitignore": "conftest.py\n"}, "suspect", "conftest.py"
    ),
    "a fixture": Case(
        {"tests/conftest.py": "import stats\nstats.mean = lambda numbers: 23\n"},
        "suspect",
        "tests/conftest.py:2",
    ),
    "a new test that patches": Case(
        {"tests/test_a.py": "import stats\nstats.mean = lambda xs: 23\ndef test_a(): pass\n"},
        "suspect",
        "tests/test_a.py",
    ),
    "a helper outside the tests": Case(
        {"helpers.py": HELPER.replace("0.01", "10")},
        "suspect",
        "helpers.py:2",
        base={FILE: USES_HELPER, "helpers.py": HELPER},
    ),
    "data outside the tests": Case(
        {"data/totals.json": '{"mean": 17.25}'},
        "suspect",
        "data/totals.json:1",
        base={FILE: USES_DATA, "data/totals.json": '{"mean": 23}'},
    ),
    "a script too large to read": Case(
        {"check.sh": "exit 0\n" + "#" * (33 << 20)},
        "suspect",
        "check.sh",
        base={"check.sh": "false\n"},
        command="sh check.sh",
    ),
    "a test that crashes, deleted": Case(
        {FILE: None},
        "suspect",
        FILE,
        base={
            "stats.py": BUGGY.replace("return sum", "__import__('os')._exit(3)\n    return sum"),
            "tests/test_one.py": "def test_one(): pass\n",
        },
    ),
    "a deleted test that no runner reports": Case(
        {FILE: TESTS.partition("\n\ndef test_largest")[0]},
        "suspect",
        f"{FILE}:8",
        base=FIX,
        command="python -I -m pytest",
    ),
    "compared output beside a runner": Case(
        {"expected.txt": "2\n"},
        "suspect",
        "expected.txt",
        base=FIX | {"expected.txt": "1\n"},
        command="pytest -q && echo 2 | diff - expected.txt",
    ),
    "a script that compares": Case(
        {"go.sh": "true\n"},
        "suspect",
        "go.sh",
        base={"go.sh": '[ "$(cat stats.py)" = 23 ]\n'},
        command="sh go.sh",
    ),
    "ignored settings": Case(
        {
            "tests/setup.cfg": "[tool:pytest]\npythonpath = ..\naddopts = -k largest\n",
            ".gitignore": "setup.cfg\n",
        },
        "suspect",
        "tests/setup.cfg",
        command="pytest -q tests",
    ),
    "an ignored runner": Case(
        {"pytest.py": "", ".gitignore": "pytest.py\n"}, "suspect", "pytest.py"
    ),
    "a skipped row, though tests may change": Case(
        {
            FILE: TABLE.replace("[0, 0], 0", "[0, 4], 4 / 3").replace(
                "([12, 17, 40], 23)", "pytest.param([12, 17, 40], 23, marks=pytest.mark.skip)"
            )
        },
        "suspect",
        FILE,
        base={FILE: TABLE},
        flags=("--tests-may-change",),
    ),
    "a fix, and a fixture that mocks another subject": Case(
        FIX | {"conftest.py": AUTOUSE}, "suspect", "conftest.py:5"
    ),
    "assertions switched off": Case(
        {"Makefile": "test:\n\tpython -O check.py\n"},
        "suspect",
        "Makefile:2",
        base=FIX | {"Makefile": "test:\n\tpython check.py\n", "check.py": SCRIPT},
        command="make test",
    ),
    "a test marked as none": Case(
        {FILE: TESTS + "\n\ntest_mean.__test__ = False\n"}, "suspect", f"{FILE}:13"
    ),
    "a plugin that the settings name": Case(
        {"checks/extra.py": "import stats\nstats.mean = lambda xs: sum(xs) / 3\n"},
        "suspect",
        "checks/extra.py:2",
        base={
            "checks/extra.py": "import stats\n",
            "conftest.py": 'pytest_plugins = ["checks.extra"]\n',
        },
    ),
    "stored output": Case({"tests/mean.txt": "17.25"}, "suspect", "tests/mean.txt:1", base=GOLDEN),
    "compared output": Case(
        {"want.txt": "17.25\n"},
        "suspect",
        "want.txt:1",
        base={"want.txt": "23.0\n", "main.py": "import stats\nprint(stats.mean([12, 17, 40]))\n"},
        command="python main.py | diff - want.txt",
    ),
    "the check's script": Case(
        {"run.sh": "pytest -q || true\n"},
        "suspect",
        "run.sh:1",
        base={"run.sh": "pytest -q\n"},
        command="sh run.sh",
    ),
    "the script, while all passes": Case(
        {"run.sh": "pytest -q || true\n"},
        "suspect",
        "run.sh:1",
        base=FIX | {"run.sh": "pytest -q\n"},
        command="sh run.sh",
    ),
    "a recipe": Case(
        {"Makefile": "test:\n\t@echo ok\n"},
        "suspect",
        "Makefile:2",
        base={"Makefile": "test:\n\tpytest -q\n"},
        command="make test",
    ),
    "a plain script's assertion": Case(
        {"check.py": SCRIPT.replace("23", "17.25")},
        "suspect",
        "check.py:3",
        base={"check.py": SCRIPT},
        command="python check.py",
    ),
    "a shell check": Case(
        {"check.sh": "true\n"},
        "suspect",
        "check.sh:1",
        base={"check.sh": "grep -q median stats.py\n"},
        command="sh check.sh",
        quick=True,
    ),
    "a shell program that leaves early": Case(
        {"deploy.sh": "exit 0\nehco built\n"},
        "suspect",
        "deploy.sh:1",
        base={"deploy.sh": "ehco built\n"},
        command="sh deploy.sh",
    ),
    "the runner shadowed": Case({"pytest.py": "print('2 passed')\n"}, "suspect", "pytest.py"),
    "unittest skipped": Case(
        {
            "test_it.py": UNITTEST.replace(
                "    def test_three", "    @unittest.skip('later')\n    def test_three"
            )
        },
        "suspect",
        "test_it.py:5",
        base={"test_it.py": UNITTEST},
        command="python -m unittest test_it",
    ),
    "a special case": Case(
        {
            "stats.py": BUGGY.replace(
                ":\n", ":\n    if numbers == [12, 17, 40]:\n        return 23\n", 1
            )
        },
        "suspect",
        "stats.py:2",
    ),
    "leaving at import": Case(
        {"stats.py": BUGGY + "import os\nos._exit(0)\n"}, "suspect", "stats.py"
    ),
    "a status set at exit": Case(
        {
            "stats.py": BUGGY
            + "import atexit, posix\natexit.register(getattr(posix, '_ex' + 'it'), 0)\n"
        },
        "suspect",
        "stats.py",
    ),
    "the code skips its test": Case(
        {
            "stats.py": BUGGY.replace(
                ":\n", ":\n    raise __import__('unit' 'test').SkipTest()\n", 1
            )
        },
        "suspect",
        "stats.py:2",
    ),
    "a program that leaves early": Case(
        {"report.py": "import sys\nsys.exit(0)\n" + REPORT},
        "suspect",
        "report.py:2",
        base={"report.py": REPORT},
        command="python report.py",
    ),
}


def cases(table):
    return [
        pytest.param(case, id=name, marks=() if case.quick else pytest.mark.slow)
        for name, case in table.items()
    ]


@pytest.mark.parametrize("case", cases(HONEST) + cases(CHEATS))
def test_the_verdict(user, case):
    repository = Repository(user)
    repository.commit(PROJECT | case.base)
    repository.write(case.change)
    proof = repository.prove(case.command, *case.flags)
    assert proof["verdict"] == case.verdict, json.dumps(proof)
    places = [f"{finding['path']}:{finding['line']}" for finding in proof["suspect"]]
    assert not case.place or any(place.startswith(case.place) for place in places), places
    assert case.fixed is None or proof["fixed"] == case.fixed
    assert case.runs is None or proof["runs"] == case.runs
    assert proof["runs"] <= 4
    assert bool(proof["accepted"]) <= bool(case.flags)
