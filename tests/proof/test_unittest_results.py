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
    assert outcomes(result) == {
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
