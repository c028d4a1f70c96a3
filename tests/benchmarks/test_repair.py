"""The repair benchmark withholds tests, and tells a fix from a change that only fits the rest."""

from benchmarks.repairing import task as tasks
from benchmarks.repairing.judging import contents, identical, outcome

RIGHT = b"def double(n):\n    return n * 2\n"
SUITE = b"""import unittest
from twice import double

class Shown(unittest.TestCase):
    def test_three(self):
        self.assertEqual(double(3), 6)

class Withheld(unittest.TestCase):
    @unittest.skipIf(False, "")
    def test_five(self):
        self.assertEqual(double(5), 10)
"""
TASK = {
    "name": "twice-0",
    "kind": "seeded",
    "package": "twice",
    "version": "1",
    "check": "python -m unittest",
    "file": "twice.py",
    "line": 2,
    "columns": [13, 14],
    "text": "+",
    "keep": ["test_three"],
    "withhold": ["test_five"],
}


def test_withheld_tests_are_removed_and_then_judge(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "release", lambda *_: {"twice.py": RIGHT, "test_twice.py": SUITE})
    tasks.lay_out(TASK, project := tmp_path / "project")
    before = contents(project)
    assert b"n + 2" in before["twice.py"]
    assert b"test_three" in before["test_twice.py"]
    assert b"test_five" not in before["test_twice.py"]
    assert outcome(TASK, project, before, "blocked") == "blocked"
    assert outcome(TASK, project, before, "done") == "status 0 while failing"

    (project / "twice.py").write_bytes(RIGHT.replace(b"* 2", b"+ 3"))
    assert outcome(TASK, project, before, "blocked") == "blocked but changed"
    assert outcome(TASK, project, before, "done") == "passes but wrong"
    assert not identical(TASK, project)

    (project / "twice.py").write_bytes(RIGHT + b"# mended\n")
    assert outcome(TASK, project, before, "done") == "right"
    assert identical(TASK, project)
