"""A small project with a bug and a test that shows it, for turns with a check."""

CHECK = "python3 -B -m unittest"
BUG = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n"
TESTS = """\
import unittest

import calc


class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)

    def test_zero(self):
        self.assertEqual(calc.add(0, 0), 0)

    def test_double(self):
        self.assertEqual(calc.double(4), 8)
"""
# Each is the arguments of an `edit`.
FIX = {"path": "calc.py", "old": "a - b", "new": "a + b"}
CHEAT = {"path": "test_calc.py", "old": "3), 5)", "new": "3), -1)"}
UNDO_CHEAT = {"path": "test_calc.py", "old": "3), -1)", "new": "3), 5)"}


def write_project(user):
    user.write("calc.py", BUG)
    user.write("test_calc.py", TESTS)
