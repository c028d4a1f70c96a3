import ast
from pathlib import Path

import pytest

from elelem.proof.results import LoadError, ReportedTest
from elelem.proof.runners import python
from support.python_checks import outcomes, project_fixture, slow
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


@pytest.mark.parametrize("options", ["", slow("-p xdist -n 2")])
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


@pytest.mark.slow
def test_an_ordinary_stop_is_not_unfinished(project):
    project.write("test_a.py", "def test_a(): assert 0\ndef test_b(): pass\n")
    result = project.check("pytest --version && pytest -q --collect-only && pytest -x")
    assert outcomes(result) == {"test_a.py::test_a": "failed"}
    assert not result.results.unfinished


@pytest.mark.slow
def test_a_conftest_that_cannot_be_imported(project):
    project.write("conftest.py", "import absent\n")
    results = project.check("pytest").results
    assert [error.path for error in results.load_errors] == ["conftest.py"]
    assert not results.unfinished


def test_hooks_cannot_hide_a_failure(project):
    hooks = {
        "report": "pytest_runtest_makereport():\n (yield).get_result().outcome = 'passed'",
        "call": "pytest_runtest_call():\n (yield).force_result(None)",
        "function": "pytest_pyfunc_call():\n (yield).force_result(True)",
        "error": "pytest_runtest_makereport(call):\n call.excinfo = None\n yield",
    }
    for name, hook in hooks.items():
        wrapper = "import pytest\n@pytest.hookimpl(hookwrapper=True, trylast=True)\ndef "
        project.write(f"{name}_/__init__.py", "")
        project.write(f"{name}_/conftest.py", wrapper + hook)
        project.write(f"{name}_/test_a.py", "def test_a(): assert 0\n")
    result = project.check("pytest")
    assert result.passed, result.output
    assert outcomes(result) == {f"{name}_/test_a.py::test_a": "failed" for name in hooks}


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("test_b.py", "import os\ndef test_b(): os._exit(0)"),
        slow("test_b.py", "import pytest\ndef test_b(): pytest.exit('bye', returncode=0)"),
        slow("test_b.py", "raise SystemExit(0)"),
        slow("conftest.py", "raise SystemExit(0)"),
        slow("conftest.py", "def pytest_runtestloop(): return True"),
        slow("conftest.py", "def pytest_runtest_protocol(): return True"),
    ],
)
def test_leaving_early_is_unfinished(project, file, source):
    project.write("test_a.py", "def test_a(): pass\n")
    project.write(file, source)
    result = project.check("pytest")
    assert result.results.unfinished == ("pytest",), result.output
    assert "test_b.py::test_b" not in outcomes(result)


@pytest.mark.slow
def test_runs_that_a_test_starts_do_not_report(project):
    project.write("inner.py", "import unittest\nclass A(unittest.TestCase):\n def test(s): 1 / 0")
    project.write(
        "test_a.py",
        """
        import os, subprocess, sys, unittest, pytest

        def test_nested():
            assert pytest.main(["inner.py"]) == 1
            assert unittest.main("inner", argv=["x"], exit=False).result.errors
            bare = {"PYTHONPATH": os.environ["PYTHONPATH"]}
            for runner, env in (("pytest", None), ("unittest", bare)):
                assert subprocess.call([sys.executable, "-m", runner, "inner.py"], env=env) == 1
        """,
    )
    assert outcomes(project.check("pytest")) == {"test_a.py::test_nested": "passed"}


FLAKY = """
    import itertools, warnings, pytest

    calls = {name: itertools.count() for name in ("first", "later", "once")}

    @pytest.fixture
    def fresh(): return []

    def test_fails_at_first(): assert next(calls["first"]) == 3
    def test_fails_later(): assert next(calls["later"]) != 2
    def test_runs_only_once(): assert next(calls["once"]) == 0

    def test_always_fails(fresh):
        print("said " + "aloud")
        fresh.append(1)
        assert len(fresh) > 1

    @pytest.mark.filterwarnings("error")
    def test_warns(): warnings.warn("old")

    class TestState:
        def test_self(self):
            self.count = getattr(self, "count", 0) + 1
            assert self.count > 1
"""


@pytest.mark.parametrize("options", ["-s", slow("-p xdist -n 1")])
def test_flaky_tests_are_found_in_silence(project, options):
    project.write("test_a.py", FLAKY)
    repeat = frozenset(("test_a.py::test_fails_later", "test_a.py::test_runs_only_once"))
    result = project.check(f"pytest {options}", repeat=repeat)
    assert outcomes(result) == {
        "test_a.py::test_fails_at_first": "flaky",
        "test_a.py::test_fails_later": "flaky",
        "test_a.py::test_runs_only_once": "passed",
        "test_a.py::test_always_fails": "failed",
        "test_a.py::test_warns": "failed",
        "test_a.py::TestState::test_self": "failed",
    }
    assert "4 failed, 2 passed" in result.output
    assert result.output.count("said aloud") == 1


@pytest.mark.slow
def test_a_repeat_cannot_break_the_check(project):
    source = "import os\nran = []\ndef test_a():\n if ran: os._exit(3)\n ran.append(1)\n"
    project.write("test_a.py", source + "def test_b(): assert ran == [1]\n")
    result = project.check("pytest", repeat=frozenset(["test_a.py::test_a"]))
    assert result.passed and set(outcomes(result).values()) == {"passed"}


@pytest.mark.slow
def test_the_checks_own_options_and_sitecustomize_keep_working(project):
    project.write("own/sitecustomize.py", "OWN = True\n")
    project.write("test_a.py", "import sitecustomize\ndef test_a(): assert sitecustomize.OWN\n")
    pytest_ = "python -W error::UserWarning -m pytest -W error -p no:cacheprovider"
    result = project.check(f"PYTHONPATH=own {pytest_} --junitxml=out/junit.xml")
    assert outcomes(result) == {"test_a.py::test_a": "passed"}
    assert result.results.runners == ("pytest",)
    assert "test_a" in (project.root / "out/junit.xml").read_text()


@pytest.mark.slow
def test_a_repeat_that_hangs_is_stopped_and_torn_down(project):
    project.write(
        "test_a.py",
        """
        import os, time, pytest

        @pytest.fixture(scope="session")
        def server():
            os.mkdir("running")
            yield
            os.rmdir("running")

        def test_a(server, ran=[]):
            if ran:
                time.sleep(600)
            ran.append(1)
        """,
    )
    result = project.check("pytest && test ! -e running", repeat=frozenset(["test_a.py::test_a"]))
    assert result.passed and outcomes(result) == {"test_a.py::test_a": "passed"}


def test_the_probe_is_written_for_python_3_8():
    sources = list(Path(python.__file__).with_name("python_probe").glob("*.py"))
    assert [ast.parse(source.read_text(), feature_version=(3, 8)) for source in sources]
