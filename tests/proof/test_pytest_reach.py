"""The probe reaches a runner in every sandbox, behind scripts, and in a private copy."""

import ast
import shutil

import pytest

from elelem.proof.runners import junit
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.worktrees import Worktree
from support.python_checks import PROGRAMS, outcomes, project_fixture
from support.shells import LINUX_BACKENDS, site_fixture
from support.venvs import PROJECT, make_venv

site = site_fixture([*LINUX_BACKENDS, "none"])
project = project_fixture()

TEST = "import unittest, calc\nclass A(unittest.TestCase):\n def test(s): assert calc.WHERE == %r"
PASSED = {"test_a.A.test": "passed"}
MAKE = shutil.which("make")


@pytest.fixture(autouse=True)
def calc(project):
    project.write("src/calc/__init__.py", PROJECT["src/calc/__init__.py"])
    project.write("test_a.py", TEST % "original")


def test_a_read_only_check_whose_script_sets_pythonpath(project):
    project.write("run", "#!/bin/sh\nexport PYTHONPATH=src\npython -m unittest\n", 0o755)
    assert outcomes(project.check("./run", read_only=True)) == PASSED


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        f"PYTHONPATH=src {PROGRAMS}/pytest",
        f". {PROGRAMS}/activate && export PYTHONPATH=src && pytest -p no:junitxml",
        f"{MAKE} test",
    ],
)
def test_pytest_with_a_pythonpath_of_its_own(project, command):
    project.write("Makefile", "test:\n\tPYTHONPATH=src pytest\n")
    result = project.check(command)
    assert outcomes(result) == {"test_a.py::A::test": "passed"}, result.output


@pytest.mark.slow
def test_a_stand_in_is_never_seen_by_tests_nor_made_for_an_absent_program(project):
    code = "import shutil; print(shutil.which('python'))"
    result = project.check(f'PYTHONPATH=src python -c "{code}" && ! command -v pipenv')
    assert (result.passed, result.run.output) == (True, f"{PROGRAMS}/python\n")


@pytest.mark.slow
@pytest.mark.parametrize("command", [".venv/bin/python", "PYTHONPATH=. .venv/bin/python"])
def test_in_a_private_copy(project, site, command):
    make_venv(project.root / ".venv", project.root)
    project.write(
        "test_a.py", f"import sys; sys.path.append('{project.root}/src')\n" + TEST % "copy"
    )
    with Worktree.create(project.root) as copy:
        (copy.path / "src/calc/__init__.py").write_text("WHERE = 'copy'\nif 0 > 1:\n    print()\n")
        lines = {"src/calc/__init__.py": (1, 3)}
        result = project.check(f"{command} -m unittest", shell=site.open(copy.path), lines=lines)
    assert outcomes(result) == PASSED, result.output
    assert result.results.tests[0].file == "test_a.py"
    assert result.results.unrun == {"src/calc/__init__.py": (3,)}


def test_another_python_sees_no_module_of_the_probe(project):
    command = "python -c 'import sys; print(set(sys.modules) - {\"sitecustomize\"})'"
    probed = project.check(command, lines={"src/calc/__init__.py": (1,)}).run.output
    assert ast.literal_eval(probed) == ast.literal_eval(project.site.out(command))


@pytest.mark.slow
@pytest.mark.parametrize("in_copy", [False, True])
@pytest.mark.parametrize("command", [f"{MAKE} test", "PYTHONPATH=$PYTHONPATH:src pytest tests"])
def test_a_check_that_reads_pythonpath_finds_it_unset(project, site, command, in_copy, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    project.write("Makefile", "export PYTHONPATH ?= src:.\ntest:\n\tpytest tests\n")
    project.write("tests/test_b.py", "import calc, test_a\ndef test_b(): pass\n")
    with Worktree.create(project.root) as copy:
        result = project.check(command, shell=site.open(copy.path) if in_copy else None)
    assert outcomes(result) == {"tests/test_b.py::test_b": "passed"}, result.output


def test_results_hold_no_secret(project, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", key := "sk-0123456789abcdefghijklmnop")
    project.write(".env", "DATABASE_PASSWORD=hunter2-hunter2\n")
    project.write(
        "test_a.py",
        f"""
        import unittest
        class A(unittest.TestCase):
            def test_file(s): raise ValueError(open(".env").read())
            def test_cut(s): raise ValueError("x " * 137 + "{key}")
            def test_id(s):
                with s.subTest("{key}"): s.fail()
        """,
    )
    results = project.check("python -m unittest", retries=False).results
    assert len(results.tests) >= 3 and "sk-012" not in repr(results)
    assert not project.site.shell.confined or "hunter2" not in repr(results)


def test_preparing_follows_no_link(project, monkeypatch, tmp_path):
    """A command that is still running can plant one in the folder."""
    (victim := tmp_path / "victim").write_text("mine")

    def plant(probe):
        (probe.folder / "environment.sh").symlink_to(victim)

    monkeypatch.setattr(junit, "prepare", plant)
    with pytest.raises(WorkspaceError, match="could not be prepared"):
        project.check("true")
    assert victim.read_text() == "mine"
