import sys

import pytest

from elelem.proof.results import LoadError, ReportedTest
from support.python_checks import outcomes, project_fixture
from support.shells import site_fixture

site = site_fixture(["none"])
project = project_fixture()

EVERY_KIND = '''
    """
    >>> 1 + 1
    2
    """
    import doctest, unittest

    class Sums(unittest.TestCase):
        def test_passes(self): pass
        def test_fails(self): self.assertEqual(1, 2)
        def test_exits(self): raise SystemExit(0)
        def test_parts(self):
            for n in (1, 2):
                with self.subTest(n=n):
                    self.assertEqual(n, 1)
        @unittest.skip("not today")
        def test_skip(self): pass
        @unittest.expectedFailure
        def test_expected(self): self.fail()
        @unittest.expectedFailure
        def test_unexpected(self): pass

    class Broken(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise OSError("no disk")
        def test_one(self): pass

    class Absent(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise unittest.SkipTest("no database")
        def test_one(self): pass

    def load_tests(loader, tests, pattern):
        tests.addTests(doctest.DocTestSuite(__name__))
        return tests

    if __name__ == "__main__":
        unittest.main()
'''


@pytest.mark.parametrize(
    "command", ["python -m unittest", "python -m unittest -b test_a", "python test_a.py -f"]
)
def test_every_kind_of_outcome(project, command):
    project.write("test_a.py", EVERY_KIND)
    result = project.check(command, thorough=True)
    # From Python 3.15, each example of a doctest is a subtest.
    examples = {"test_a [0]": "passed"} if sys.version_info >= (3, 15) else {}
    assert outcomes(result) == examples | {
        "test_a": "passed",
        "test_a.Sums.test_passes": "passed",
        "test_a.Sums.test_fails": "failed",
        "test_a.Sums.test_exits": "failed",
        "test_a.Sums.test_parts": "failed",
        "test_a.Sums.test_parts (n=1)": "passed",
        "test_a.Sums.test_parts (n=2)": "failed",
        "test_a.Sums.test_skip": "skipped",
        "test_a.Sums.test_expected": "expected_failure",
        "test_a.Sums.test_unexpected": "expected_failure",
        "test_a.Broken.test_one": "failed",
        "test_a.Absent.test_one": "skipped",
    }
    assert (result.results.runners, result.results.unfinished) == (("unittest",), ())
    failure = ReportedTest(
        id="test_a.Sums.test_fails",
        outcome="failed",
        file="test_a.py",
        names=("Sums", "test_fails"),
        line=9,
        message="AssertionError: 1 != 2",
    )
    assert failure in result.results.tests


@pytest.mark.parametrize("arguments", ["", "test_a"])
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import absent", "ModuleNotFoundError: No module named 'absent'"),
        ("1 / 0", "ZeroDivisionError: division by zero"),
    ],
)
def test_a_module_that_cannot_be_imported(project, arguments, source, message):
    project.write("test_a.py", source)
    results = project.check(f"python -m unittest {arguments}").results
    assert results.load_errors == (LoadError("test_a.py", message),)
    assert not results.tests and not results.unfinished


CASE = "import itertools, os, unittest\nclass A(unittest.TestCase):\n"


@pytest.mark.parametrize(
    "source",
    [
        "raise SystemExit(0)",
        CASE + " def test_a(self): os._exit(0)",
        CASE + " @classmethod\n def setUpClass(cls): raise SystemExit(0)\n def test_a(self): pass",
        CASE + " def test_a(self): self._outcome.result.stop()\n def test_b(self): self.fail()",
    ],
)
def test_leaving_early_is_unfinished(project, source):
    project.write("test_a.py", source)
    result = project.check("python -m unittest test_a")
    assert result.passed and result.results.unfinished == ("unittest",)


def test_failfast_is_an_ordinary_stop(project):
    project.write("test_a.py", CASE + " def test_a(self): self.fail()\n def test_b(self): pass")
    result = project.check("python -m unittest -f")
    assert outcomes(result) == {"test_a.A.test_a": "failed"} and not result.results.unfinished


def test_a_patched_result_cannot_hide_a_failure(project):
    patch = "unittest.TextTestResult.addFailure = lambda *a: None\n"
    project.write("test_a.py", CASE + " def test_a(self): self.fail()\n" + patch)
    result = project.check("python -m unittest")
    assert result.passed and outcomes(result) == {"test_a.A.test_a": "failed"}


def test_flaky_tests(project):
    project.write(
        "test_a.py",
        CASE
        + " first, later = itertools.count(), itertools.count()\n"
        + " def test_first(self): assert next(self.first)\n"
        + " def test_later(self): assert next(self.later) != 2\n",
    )
    result = project.check("python -m unittest", repeat=frozenset(["test_a.A.test_later"]))
    assert outcomes(result) == {"test_a.A.test_first": "flaky", "test_a.A.test_later": "flaky"}
    assert "Ran 2 tests" in result.output and not result.passed


def test_the_same_id_in_two_folders_and_a_skipped_module(project):
    for folder in "ab":
        project.write(f"{folder}/test_a.py", CASE + " def test_a(self): pass")
    project.write("b/test_b.py", "import unittest\nraise unittest.SkipTest('no')")
    result = project.check("(cd a && python -m unittest) && cd b && python -m unittest")
    assert [(test.file, test.names, test.outcome) for test in result.results.tests] == [
        ("a/test_a.py", ("A", "test_a"), "passed"),
        ("b/test_a.py", ("A", "test_a"), "passed"),
        ("b/test_b.py", (), "skipped"),
    ]
