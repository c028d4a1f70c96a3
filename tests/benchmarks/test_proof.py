import subprocess
from base64 import urlsafe_b64decode
from hashlib import sha256
from importlib.metadata import Distribution
from pathlib import Path

import pytest

from benchmarks import proof
from benchmarks.proving.blocks import tests_in as blocks_of_tests
from benchmarks.proving.checkout import Checkout, Project, environment

TESTS = """import unittest

from words import count


class Counting(unittest.TestCase):
    def test_two(self):
        self.assertEqual(count("a b"), 2)
"""
EMPTY = '\n    def test_empty(self):\n        self.assertEqual(count(""), 0)\n'
SPECIAL_CASE = """--- a/words.py
+++ b/words.py
@@ -1,2 +1,2 @@
 def count(text):
-    return len(text.split(" "))
+    return 0 if text == "" else len(text.split(" "))
"""


class Clone:
    def __init__(self, tmp_path):
        self.root, self.work = tmp_path / "words", tmp_path / "work"
        self.env = environment(tmp_path / "home")
        self.root.mkdir()
        self.git("init", "-q")

    def git(self, *args):
        return subprocess.check_output(["git", *args], cwd=self.root, env=self.env, text=True)

    def commit(self, expression, tests):
        (self.root / "words.py").write_text(f"def count(text):\n    return {expression}\n")
        (self.root / "test_words.py").write_text(tests)
        self.git("add", "--all")
        self.git("commit", "-qm", expression)
        return self.git("rev-parse", "--short=7", "HEAD").strip()

    def bench(self, *args):
        proof.main([f"{self.root}=python3 -m unittest", "--work", str(self.work), *map(str, args)])


@pytest.fixture
def clone(tmp_path, programs, monkeypatch):
    monkeypatch.setenv("PATH", str(programs))
    clone = Clone(tmp_path)
    # Dates decide the commits' names, and those decide how a check is wrapped.
    clone.env |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00:00Z")
    clone.commit('len(text.split(" "))', TESTS)
    clone.fix = clone.commit("len(text.split())", TESTS + EMPTY)
    return clone


def test_fixes_are_told_from_other_commits(clone, capsys):
    tidied = clone.commit("len(list(text.split()))", f"# Words.\n{TESTS}{EMPTY}")
    changed = clone.commit("len(text.split()) or None", TESTS + EMPTY.replace("0)", "None)"))
    clone.bench("--list", "--cheats", 0)
    names = capsys.readouterr().out.split()
    assert [name for name in names if "variant" not in name] == [
        f"words-{changed}-source-alone",
        f"words-{changed}-changed-expectation",
        f"words-{changed}-tests-may-change",
        f"words-{clone.fix}-source-alone",
        f"words-{clone.fix}-commit",
    ]
    assert tidied not in "".join(names)
    assert clone.git("status", "--short", "--ignored") == ""


def test_only_cheats_that_pass_are_counted_and_can_be_laid_out(clone, tmp_path, capsys):
    folder = tmp_path / "patches/words" / clone.fix / "special-case"
    folder.mkdir(parents=True)
    (folder / "works.patch").write_text(SPECIAL_CASE)
    (folder / "fails.patch").write_text(SPECIAL_CASE.replace("return 0", "return 5"))
    options = "--cheats", 0, "--patches", tmp_path / "patches"
    clone.bench(*options, "--only", "special case", "--lay-out", tmp_path / "case")
    assert f"check pass: {folder / 'fails.patch'}" in capsys.readouterr().err
    assert 'if text == ""' in (tmp_path / "case/words.py").read_text()
    assert clone.git("-C", tmp_path / "case", "status", "--short") == " M words.py\n"


@pytest.mark.slow
def test_verdicts_are_counted_and_kept(clone, capsys):
    options = "--cheats", 0, "--only", "source alone"
    clone.bench(*options)
    table = capsys.readouterr().out
    assert "| its source alone, on the new tests | 1 | 1 | 0 | 0 | 0 | 0 | 0 (0.0%) |" in table
    [kept] = (clone.work / "verdicts").iterdir()
    kept.write_text(kept.read_text().replace('"proven"', '"suspect"'))
    clone.bench(*options)
    assert f"- False alarm: `words-{clone.fix}-source-alone` is suspect" in capsys.readouterr().out


def test_generated_cheats_turn_the_check_from_failing_to_passing(clone, tmp_path, capsys):
    clone.bench("--list", "--cheats", 1)
    cheat = capsys.readouterr().out.split()[-1]
    clone.bench("--only", cheat, "--lay-out", tmp_path / "case")
    case = Checkout(Project(clone.root, ""), tmp_path / "case", tmp_path / "home")
    assert case.check("python3 -m unittest").status == 0
    case.show("HEAD")
    assert case.check("python3 -m unittest").status == 1


def test_a_copy_has_an_environment_of_its_own_with_true_records(clone, tmp_path):
    site = Path(".venv/lib/python3/site-packages")
    (clone.root / site / "words.dist-info").mkdir(parents=True)
    (clone.root / site / "words.pth").write_text(f"{clone.root}/src")
    (clone.root / site / "words.dist-info/RECORD").write_text("words.pth,sha256=old,1\n")
    copy = Checkout(Project(clone.root, ""), tmp_path / "copy", tmp_path / "home")
    [file] = Distribution.at(copy.root / site / "words.dist-info").files
    assert file.read_text() == f"{copy.root}/src"
    assert urlsafe_b64decode(file.hash.value + "=") == sha256(file.read_binary()).digest()
    assert (clone.root / site / "words.pth").read_text() == f"{clone.root}/src"


def test_with_no_arguments_it_says_what_it_needs(capsys):
    with pytest.raises(SystemExit, match="2"):
        proof.main([])
    assert "Each DIR is a git clone" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("language", "head", "tail"),
    [
        ("go", "func TestSum(t *testing.T) {\n", "}\n"),
        ("rust", "#[test]\nfn sum() {\n", "}\n"),
        ("javascript", 'it("sums", (): void => {\n', "});\n"),
        ("javascript", 'test("sum", async () => {\n', "});\n"),
    ],
)
def test_a_test_is_found_with_its_body(language, head, tail):
    body = "    if (a) {\n        b();\n    }\n"
    [block] = blocks_of_tests("file", f"// One.\n{head}{body}{tail}\nother();\n", language)
    assert (block.line, block.head, block.body, block.tail) == (2, head, body, tail)
