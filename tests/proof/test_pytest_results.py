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
    import unittest
    import pytest

    @pytest.fixture
    def bad_setup():
        raise OSError("no disk")

    @pytest.fixture
    def bad_teardown():
        yield
        raise OSError("stuck")

    class TestSums:
        @pytest.mark.parametrize("n", [1, "a::b[c]"])
        def test_one(self, n):
            assert n == 1

    def test_setup(bad_setup): pass
    def test_teardown(bad_teardown): pass
    def test_skip(): pytest.skip("not today")
    def test_gives_up(): pytest.xfail("later")
    def test_deselected(): pass

    @pytest.mark.xfail
    def test_xfail(): assert False

    @pytest.mark.xfail
    def test_xpass(): pass

    @pytest.mark.xfail(strict=True)
    def test_strict(): pass

    @pytest.mark.parametrize("x", [__file__, object()], ids=str)
    def test_places(x): pass

    class Old(unittest.TestCase):
        def test_fails(self): self.assertEqual(1, 2)
        def test_parts(self):
            for n in (1, 2):
                with self.subTest(n=n):
                    self.assertEqual(n, 1)
        @unittest.expectedFailure
        def test_expected(self): self.fail()
        @unittest.expectedFailure
        def test_unexpected(self): pass
'''


@pytest.mark.parametrize("options", ["", pytest.param("-p xdist -n 2", marks=pytest.mark.slow)])
def test_every_kind_of_outcome(project, options):
    project.write(
        "sub/test_a.py", EVERY_KIND.replace(", object()", "" if options else ", object()")
    )
    project.write("sub/test_absent.py", "import pytest\npytest.importorskip('absent')\n")
    result = project.check(f"cd sub && pytest --doctest-modules -k 'not deselected' {options}")
    expected = {
        "test_a": "passed",
        "TestSums::test_one[1]": "passed",
        "TestSums::test_one[a::b[c]]": "failed",
        "test_setup": "failed",
        "test_teardown": "failed",
        "test_skip": "skipped",
        "test_places[./sub/test_a.py]": "passed",
        **({} if options else {"test_places[<object object at 0x>]": "passed"}),
        "Old::test_fails": "failed",
        "Old::test_parts": "failed",
        "Old::test_parts (n=1)": "passed",
        "Old::test_parts (n=2)": "failed",
        **dict.fromkeys(
            ("test_gives_up", "test_xfail", "test_xpass", "test_strict"), "expected_failure"
        ),
        **dict.fromkeys(("Old::test_expected", "Old::test_unexpected"), "expected_failure"),
    }
    assert outcomes(result) == {
        "sub/test_absent.py": "skipped",
        **{f"sub/test_a.py::{name}": outcome for name, outcome in expected.items()},
    }
    assert (result.results.runners, result.results.unfinished) == (("pytest",), ())
    tests = {test.id: test for test in result.results.tests}
    assert tests["sub/test_absent.py"].names == ()
    assert tests["sub/test_a.py::TestSums::test_one[a::b[c]]"] == ReportedTest(
        id="sub/test_a.py::TestSums::test_one[a::b[c]]",
        outcome="failed",
        file="sub/test_a.py",
        names=("TestSums", "test_one"),
        case="a::b[c]",
        line=18,
        message="AssertionError: assert 'a::b[c]' == 1",
    )


def test_thorough_goes_past_failures_and_load_errors(project):
    project.write("test_a.py", "def test_a(): assert 0\ndef test_b(): pass\n")
    project.write("test_broken.py", "import absent\n")
    result = project.check("pytest -x --sw", thorough=True)
    assert outcomes(result) == {"test_a.py::test_a": "failed", "test_a.py::test_b": "passed"}
    error = LoadError("test_broken.py", "ModuleNotFoundError: No module named 'absent'")
    assert result.results.load_errors == (error,)
    assert not result.passed and not result.results.unfinished
