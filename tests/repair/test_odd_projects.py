"""The search and the ranking on projects that are broken, or laid out in unusual ways."""

import asyncio

import pytest

from elelem.proof.check import run_check
from elelem.proof.locating.project_code import ProjectCode
from elelem.proof.locating.statements import CodeFile
from elelem.proof.runners.probe import Watch
from elelem.repair import small_changes
from elelem.repair.excerpts import Excerpt
from elelem.repair.mutations import Mutator

pytestmark = pytest.mark.slow
UNITTEST, PYTEST = "python3 -m unittest", "python3 -m pytest -q"
ADULT = "def is_adult(age):\n    return age > 18\n"
ADULT_TESTS = """
import unittest
from ages import is_adult

class Case(unittest.TestCase):
    def test_bound(self):
        self.assertEqual([is_adult(17), is_adult(18), is_adult(19)], [False, True, True])
"""


@pytest.fixture(autouse=True)
def only_likely_changes(monkeypatch):
    monkeypatch.setattr(small_changes, "_LEAST_PRIORITY", 0.6)


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.py", "def f(age):\n    return age. >= 18 +\n"),
        ("a.py", "def f(a):\n    for in a:\n        a = b + a\n"),
        ("a.ts", "function f(a) { return a. + b; }\n"),
        ("a.rs", "fn f(a: u8) -> u8 { g(a., b) }\n"),
    ],
)
def test_code_with_a_part_missing_can_be_changed_and_shown(path, source):
    file = CodeFile(path, source.encode())
    statements = list(file.within(file.root))
    assert [change for each in statements for change in Mutator([]).changes_to(each)]
    assert sum(len(Excerpt(each).span_of(each)) for each in statements)


def test_a_line_that_is_only_a_backslash_is_no_statement():
    file = CodeFile("a.py", b"x = 1; y = 2\n\\\nclass A: x = 1\n")
    assert all(statement.node.children for statement in file.within(file.root))


def test_the_end_of_a_long_chain_of_conditions_can_be_ranked():
    chain = "".join(f"if (n == {n}) {{ return {n}; }} else\n" for n in range(600))
    file = CodeFile("a.js", f"function f(n) {{\n{chain}{{\nreturn -1;\n}}\n}}\n".encode())
    assert not file.at(603)[0].is_a_test


def test_a_folder_whose_name_only_contains_test_is_searched(project):
    for folder in ("attestation", "latest", "unittests", "e2e_test"):
        project.user.write(f"{folder}/a.go", "package a\n")
        project.user.write(f"{folder}/a_test.go", "package a\n")
    code = ProjectCode(project.session().workspace)
    assert sorted(filter(code.product, code.paths)) == ["attestation/a.go", "latest/a.go"]


def test_a_file_that_is_not_utf_8_is_mended(project):
    project.write(test_ages=ADULT_TESTS)
    source = "# coding: latin-1\n" + ADULT.replace("\n", "\n    # déjà âgé, à côté\n", 1)
    project.user.write("ages.py", source.encode("latin-1"))
    assert project.mended(UNITTEST) == ["return age >= 18"]


ONLY_ON_DISK = {
    "another process runs it": (
        ADULT,
        """
        import subprocess, sys, unittest

        class Case(unittest.TestCase):
            def test_bound(self):
                script = "import ages; assert ages.is_adult(18)"
                subprocess.run([sys.executable, "-c", script], check=True)
        """,
    ),
    "it runs as the project loads": (
        f"{ADULT}\nTABLE = {{}}\nfor n in range(30):\n    TABLE[n] = is_adult(n)\n"
        "look_up = TABLE.get\n",
        ADULT_TESTS.replace("import is_adult", "import look_up as is_adult"),
    ),
}


@pytest.mark.parametrize("why", ONLY_ON_DISK)
def test_the_models_change_is_tried_on_disk_where_memory_cannot_show_it(project, monkeypatch, why):
    monkeypatch.setattr(Mutator, "changes_to", lambda *arguments: iter(()))
    project.write(ages=ONLY_ON_DISK[why][0], test_ages=ONLY_ON_DISK[why][1])
    model = project.model(*["    return age >= 18\n"] * 40)
    assert project.mended(UNITTEST, model=model) == ["return age >= 18"]


@pytest.mark.parametrize("command", [UNITTEST, PYTEST])
def test_a_slow_test_that_is_traced_in_the_project_puts_back_what_it_moved(project, command):
    project.write(
        ages=ADULT,
        test_ages=ADULT_TESTS
        + """
class Slow(unittest.TestCase):
    def setUp(self):
        import os
        os.rename("data.txt", "aside.txt")
        self.addCleanup(os.rename, "aside.txt", "data.txt")

    def test_waits(self):
        import os, time
        if os.path.exists("has-run"):
            time.sleep(600)
        open("has-run", "w").close()
""",
    )
    project.user.write("data.txt", "mine")
    shell = project.session().shell
    checked = asyncio.run(run_check(shell, command, timeout=300, watch=Watch(locate=True)))
    assert not checked.passed
    assert [path.name for path in project.root.glob("*.txt")] == ["data.txt"]


def test_a_passing_test_that_sleeps_does_not_refute_the_mend(project, monkeypatch):
    monkeypatch.setattr(Mutator, "changes_to", lambda *arguments: iter(()))
    waits = """
    def test_waits(self):
        import time
        time.sleep(2.2)
        self.assertTrue(is_adult(40))
"""
    project.write(ages=ADULT, test_ages=ADULT_TESTS + waits)
    model = project.model("    return age >= 18\n")
    assert project.mended(UNITTEST, model=model) == ["return age >= 18"]
