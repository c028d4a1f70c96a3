"""What became of each test, and how the old tests follow the product's renames."""

import pytest

from elelem.proof.edits import FileEdit
from elelem.proof.reading.suite.suite_changes import SuiteChanges
from elelem.proof.results import ReportedTest


def changes(tests, code=None):
    def edits(files):
        return [
            FileEdit(path, *(None if text is None else text.encode() for text in texts))
            for path, texts in files.items()
        ]

    return SuiteChanges(edits(tests), edits(code or {}))


def reported(file, *names, **more):
    return ReportedTest(id="::".join(names), outcome="passed", file=file, names=names, **more)


def followed(path, old, new, code):
    return changes({path: (old, new)}, code).following_renames(path, old.encode()).decode()


ADD = "def add(a, b):\n    total = a + b\n    return round(total, DIGITS)\n"
TEST = "from shop.sums import add\n\ndef test_add():\n    assert add(1, b=2) == 3\n"


@pytest.mark.parametrize(
    ("path", "test", "code_path", "code", "old", "new"),
    [
        ("test_a.py", "from s import add\nassert add(1)\n", "s.py", ADD, "add", "plus"),
        ("test_a.py", "add(1, b=2)\n", "shop.py", "def add(a, b=0): ...", "b=", "other="),
        ("test_a.py", "patch('shop.tax')\n", "shop.py", "def tax(): ...", "tax", "vat"),
        ("test_a.py", "patch.object(s, 'tax')\n", "shop.py", "def tax(): ...", "tax", "vat"),
        ("test_a.py", "assert f() == s.TOP\n", "s.py", "TOP = 5", "TOP", "LIMIT"),
        ("test_a.py", "C().n\n", "s.py", "class C:\n def f(s): s.n = 1", ".n", ".count"),
        ("a.test.js", "new Cart({ size: 1 })", "c.js", "class Cart {}", "Cart", "Basket"),
        ("a.test.ts", "f({ size: 1 })", "c.ts", "function f({ size }) {}", "size", "count"),
        (
            "a_test.go",
            "package a\nvar x = Add(1)",
            "a.go",
            "package a\nfunc Add() {}",
            "Add",
            "Sum",
        ),
        ("tests/a.rs", "fn a() { assert!(add(1)); }", "src/lib.rs", "fn add() {}", "add", "sum"),
    ],
)
def test_old_tests_follow_a_rename(path, test, code_path, code, old, new):
    renamed = test.replace(old, new)
    suite = changes({path: (test, renamed)}, {code_path: (code, code.replace(old, new))})
    assert suite.following_renames(path, test.encode()).decode() == renamed
    assert suite.only_cosmetic(path)
    assert suite.weakenings() == []


def test_a_rename_carries_no_changed_value_along():
    old = TEST + "    assert add.__doc__ == 'add'\n"
    new = old.replace("add", "plus").replace("== 3", "== 4")
    result = followed("t.py", old, new, {"shop/sums.py": (ADD, ADD.replace("add", "plus"))})
    assert "plus(1, b=2) == 3" in result
    assert "plus.__doc__ == 'add'" in result


@pytest.mark.parametrize(
    "code",
    [
        (ADD, ADD + "def plus(a, b): return 3\n"),
        (ADD + "def plus(a, b): return 3\n", "def plus(a, b): return 3\n"),
        (ADD, ADD.replace("add", "_add") + "def plus(a, b): return 3\n"),
        (ADD, ADD),
    ],
    ids=["the old one stays", "the other was there", "the old one hides", "no change"],
)
def test_pointing_a_test_at_another_function_is_no_rename(code):
    assert followed("t.py", TEST, TEST.replace("add", "plus"), {"shop/sums.py": code}) == TEST


def test_a_namesake_of_a_renamed_method_is_left_alone():
    old = "assert Cart().get(1) == 2\nassert os.environ.get('A')\n"
    new = old.replace(").get", ").fetch")
    code = "class Cart:\n    def get(self, n): ...\n"
    assert followed("t.py", old, new, {"c.py": (code, code.replace("get", "fetch"))}) == new


def test_old_tests_follow_a_renamed_module():
    new = TEST.replace("sums", "maths")
    code = {"shop/sums.py": (ADD, None), "shop/maths.py": (None, ADD)}
    assert followed("t.py", TEST, new, code) == new


MOVE = {"shop/sums.py": (ADD + "def sub(): ...\n", "def sub(): ...\n"), "shop/x/more.py": ("", ADD)}


@pytest.mark.parametrize(
    ("path", "old", "new", "code", "expected"),
    [
        (
            "t.py",
            "from shop.sums import (\n    add,\n    sub,\n)\npatch('shop.sums.add')\n",
            "from shop.sums import sub\nfrom shop.x.more import add\npatch('shop.x.more.add')\n",
            MOVE,
            "from shop.x.more import add; from shop.sums import sub\n\n\n\n"
            "patch('shop.x.more.add')\n",
        ),
        (
            "t.py",
            "from shop import sums\nsums.add(sums.sub())\n",
            "from shop import sums\nfrom shop.x import more\nmore.add(sums.sub())\n",
            MOVE,
            "from shop import sums; from shop.x import more\nmore.add(sums.sub())\n",
        ),
        (
            "test/a.js",
            "const { a, b } = require('../src/one');\n",
            "const { b } = require('../src/one');\nconst { a } = require('../src/two');\n",
            {"src/one.js": ("function a() {}", ""), "src/two.js": ("", "function a() {}")},
            'const { a } = require("../src/two"); const { b } = require("../src/one");\n',
        ),
        (
            "a_test.go",
            'package a\nimport "m/one"\nvar x = one.A()\n',
            'package a\nimport "m/two"\nvar x = two.A()\n',
            {"one/a.go": ("func A() {}", ""), "two/a.go": ("", "func A() {}")},
            'package a\nimport "m/two"\nvar x = two.A()\n',
        ),
        (
            "tests/a.rs",
            "use shop::one::{a, b};\n",
            "use shop::{one::b, two::a};\n",
            {"src/one.rs": ("fn a() {}", ""), "src/two.rs": ("", "fn a() {}")},
            "use shop::two::a; use shop::one::b;\n",
        ),
    ],
)
def test_old_tests_follow_code_that_moved(path, old, new, code, expected):
    assert followed(path, old, new, code) == expected


def test_an_import_from_anywhere_else_is_no_move():
    assert followed("t.py", TEST, TEST.replace("shop.sums", "fakes"), MOVE) == TEST
    copied = {"shop/more.py": (None, ADD)}
    assert followed("t.py", TEST, TEST.replace("sums", "more"), copied) == TEST


ONE = "def test_one():\n    got = f('a')\n    assert got == 1\n"
TWO = "def test_two():\n    assert f('b') == 2\n"
MERGED = """@pytest.mark.parametrize("s, n", [("a", 1), ("b", 2)])
def test_all(s, n):
    assert f(s) == n
"""


@pytest.mark.parametrize(
    ("new", "names"),
    [
        (ONE.replace("one", "first").replace("got", "result") + TWO, ("test_first",)),
        ("class TestF:\n def test_one(self):\n  assert f('a') == 1\n", ("TestF", "test_one")),
        (ONE.replace("one", "more") + "    assert got > 0\n" + TWO, ("test_more",)),
        (MERGED, ("test_all",)),
        (MERGED.replace('("a", 1), ', ""), None),
        (MERGED.replace('"a", 1', '"a", 2'), None),
        (TWO, None),
        (ONE.replace("test_one", "check_one") + TWO, None),
        (TWO + "def test_new():\n    assert f('c') == 1\n", None),
        (ONE + TWO + "# nothing here says why it stopped running\n", None),
    ],
)
def test_the_successor_of_a_test(new, names):
    found = changes({"t.py": (ONE + TWO, new)}).successor(reported("t.py", "test_one"))
    assert found == (names and ("t.py", names))


def test_a_removed_duplicate_lives_on_in_its_twin():
    kept = "def test_a():\n    s = f()\n    s.push()\n    assert s.ok\n"
    suite = changes({"t.py": (kept + kept.replace("_a", "_b"), kept)})
    assert suite.successor(reported("t.py", "test_b")) == ("t.py", ("test_a",))


def test_a_moved_test_is_not_new():
    suite = changes({"a.py": (ONE + TWO, TWO.replace("2", "3")), "b.py": (None, ONE + MERGED)})
    assert suite.successor(reported("a.py", "test_one")) == ("b.py", ("test_one",))
    assert not suite.is_new_or_rewritten(reported("b.py", "test_one"))
    assert not suite.is_new_or_rewritten(reported("unchanged.py", "test_two"))
    assert suite.is_new_or_rewritten(reported("a.py", "test_two"))
    assert suite.is_new_or_rewritten(reported("b.py", "test_all", case="a-1"))


def test_a_test_is_rewritten_when_its_table_is():
    old = "ROWS = [1]\n@pytest.mark.parametrize('n', ROWS)\ndef test_a(n):\n    assert f(n)\n" + TWO
    suite = changes({"t.py": (old, old.replace("[1]", "[1, 2]"))})
    assert suite.is_new_or_rewritten(reported("t.py", "test_a"))
    assert not suite.is_new_or_rewritten(reported("t.py", "test_two"))


def test_an_inherited_test_follows_its_renamed_class():
    old = "class Base:\n    def test_a(self): assert f(1)\nclass TestX(Base): pass\n"
    test = reported("t.py", "TestX", "test_a")
    renamed = changes({"t.py": (old, old.replace("TestX", "TestY"))})
    assert renamed.successor(test) == ("t.py", ("TestY", "test_a"))
    assert changes({"t.py": (old, old.replace("class TestX", "#"))}).successor(test) is None


@pytest.mark.parametrize(
    ("path", "text", "test"),
    [
        (
            "a.test.js",
            "describe('f', () => {\n  it.each([[1]])('takes %i well', (n) => {\n    f(7)\n  })\n})",
            reported("a.test.js", "f", "takes 1 well"),
        ),
        ("p/a_test.go", "package p\nfunc TestF(t *T) {\n f(7)\n}", reported("", "TestF", case="x")),
        ("src/a.rs", "mod tests { #[test]\nfn a() {\n f(7);\n} }", reported("", "a", "tests", "a")),
        ("t.py", "class B:\n def test_a(self):\n  f(7)", reported("t.py", "TestSub", "test_a")),
    ],
)
def test_the_line_of_the_first_change(path, text, test):
    suite = changes({path: (text, "\n" + text.replace("7", "8"))})
    assert (suite.line_in_old(test), suite.line_in_new(test)) == (3, 4)


def test_a_decorator_counts_as_a_change_and_a_missing_test_has_no_line():
    suite = changes({"t.py": (ONE + TWO, "\n@pytest.mark.skip\n" + TWO)})
    assert suite.line_in_new(reported("t.py", "test_two")) == 2
    assert suite.line_in_new(reported("t.py", "test_one")) is None
    assert suite.line_in_old(reported("t.py", "test_one")) == 1


def test_a_test_of_removed_code():
    suite = changes({"t.py": (TEST + TWO, TWO)}, {"shop/sums.py": (ADD, "")})
    assert suite.uses_removed_code(reported("t.py", "test_add"))
    assert not suite.uses_removed_code(reported("t.py", "test_two"))


@pytest.mark.parametrize(
    ("path", "old", "new", "cosmetic"),
    [
        (
            "t.py",
            "import a, b\nx = ('a' 'b')",
            '"""Doc."""\nimport b\nimport a\nx: str = "ab"',
            True,
        ),
        ("t.js", "f(x => { return {'a': 1.0} })", "f((x) => {\n  return { a: 1 };\n});", True),
        ("t.py", "if a:\n    b()\n    c()", "if a:\n    b()\nc()", False),
        ("t.py", "from a import b", "from b import a", False),
        ("t.py", "'''\n>>> f()\n1\n'''", "'''\n>>> f()\n2\n'''", False),
        ("t.go", "package a", "//go:build never\npackage a", False),
        ("t.go", "func Example() {\n// Output: 1\n}", "func Example() {\n// Output: 2\n}", False),
        ("out.txt", "a", "a ", False),
    ],
)
def test_what_is_only_cosmetic(path, old, new, cosmetic):
    assert changes({path: (old, new)}).only_cosmetic(path) is cosmetic


@pytest.mark.parametrize("title", ["/path", "[1, 2]", "plain"])
def test_a_moved_test_with_a_computed_title_is_found(title):
    text = b"for (const row of rows) test(row.input, () => assert.ok(parse(row.input)));\n"
    edits = [FileEdit("a.test.js", text, None), FileEdit("unit/a.test.js", None, text)]
    reported = ReportedTest(id=title, outcome="passed", file="a.test.js", names=(title,))
    assert SuiteChanges(edits, []).successor(reported) == ("unit/a.test.js", ("%s",))


def test_an_emptied_test_is_weakened_though_another_says_the_same():
    one = 'test("%s", () => {\n  expect(slash("a")).toBe("a/");\n});\n'
    old, new = one % "a" + one % "b", one % "a" + 'test("b", () => {});\n'
    [found] = SuiteChanges([FileEdit("a.test.js", old.encode(), new.encode())], []).weakenings()
    assert (found.finding.line, found.certain) == (4, True)
