"""The search on real projects, with no model or a scripted one."""

import os
import shutil

import pytest

from elelem.repair import small_changes
from elelem.repair.mutations import Mutator

slow = pytest.mark.slow
UNITTEST, PYTEST = "python3 -m unittest", "python3 -m pytest -q"
_PATH = os.environ["PATH"]


def case(imports, *assertions):
    tests = "".join(
        f"    def test_{n}(self):\n        self.assertEqual({each})\n\n"
        for n, each in enumerate(assertions)
    )
    return f"import unittest\n{imports}\n\n\nclass Case(unittest.TestCase):\n{tests}"


@pytest.fixture
def no_small_changes(monkeypatch):
    monkeypatch.setattr(Mutator, "changes_to", lambda *arguments: iter(()))


@pytest.fixture
def only_likely_changes(monkeypatch):
    monkeypatch.setattr(small_changes, "_LEAST_PRIORITY", 0.6)


ADULT = "def is_adult(age):\n    return age > 18\n"
ADULT_TESTS = case("from ages import is_adult", "is_adult(18), True", "is_adult(17), False")


@pytest.mark.usefixtures("only_likely_changes")
@pytest.mark.parametrize("command", [UNITTEST, pytest.param(PYTEST, marks=slow)])
def test_a_wrong_bound_is_mended_with_no_model(project, command):
    project.write(ages=ADULT, test_ages=ADULT_TESTS)
    assert project.mended(command) == ["return age >= 18"]
    assert any("ages.py:2 (is_adult)" in line and "s left" in line for line in project.said)


SHAPES = {
    "a method with a private name and super": (
        """
        class Base:
            def size(self):
                return 10

        class Box(Base):
            __rim = 2

            def size(self):
                return super().size() - self.__rim
        """,
        ["code.Box().size(), 12"],
        "return super().size() + self.__rim",
    ),
    "a closure that a decorator made as the module loaded": (
        """
        def doubled(function):
            def wrapper(n):
                return function(n) + 2
            return wrapper

        @doubled
        def same(n):
            return n
        """,
        ["code.same(5), 10", "code.same(7), 14"],
        "return function(n) * 2",
    ),
    "a default": (
        "def count(items, start=0):\n    return list(enumerate(items, start))\n",
        ["code.count('a'), [(1, 'a')]", "code.count('a', 5), [(5, 'a')]"],
        "def count(items, start=1):",
    ),
    "a constant from which another is made": (
        """
        import re

        DIGITS = r"\\d"
        NUMBER = re.compile(DIGITS)

        def first(text):
            return NUMBER.search(text)[0]
        """,
        ["code.first('a12b'), '12'"],
        'DIGITS = r"\\d+"',
    ),
    "a word in a message": (
        'def greet(name):\n    return f"Helo, {name}!"\n',
        ["code.greet('Ada'), 'Hello, Ada!'"],
        'return f"Hello, {name}!"',
    ),
    "a result that a cache has kept": (
        """
        from functools import cache

        @cache
        def area(a, b):
            return a + b
        """,
        ["code.area(3, 4), 12", "code.area(2, 2), 4"],
        "return a * b",
    ),
    "a misspelt name that stops the import": (
        "RATE = 3\nDOUBLE = RTAE * 2\n",
        ["code.DOUBLE, 6"],
        "DOUBLE = RATE * 2",
    ),
    "a missing import": (
        "def root(n):\n    return math.isqrt(n)\n",
        ["code.root(16), 4", "code.root(81), 9"],
        "import math\ndef root(n):",
    ),
}


@slow
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("command", [UNITTEST, PYTEST])
def test_a_fault_is_found_wherever_it_stands(project, shape, command):
    source, assertions, mended = SHAPES[shape]
    project.write(shop=source, test_shop=case("import shop as code", *assertions))
    assert project.mended(command) == [mended]


@slow
@pytest.mark.parametrize("command", [UNITTEST, PYTEST, "python3 test_script.py"])
def test_a_loop_that_never_ends_and_fills_a_list_is_mended(project, command):
    source = """
    def countdown(n):
        found = []
        while n > 0:
            found.append(n)
            n += 1
        return found
    """
    tests = case("from down import countdown", "countdown(0), []", "countdown(3), [3, 2, 1]")
    script = "from down import countdown\n\nassert countdown(3) == [3, 2, 1]\n"
    project.write(
        down=source, **{"test_script": script} if ".py" in command else {"test_it": tests}
    )
    assert project.mended(command, hangs=True) == ["n -= 1"]


@slow
def test_two_faults_in_two_functions_are_both_mended(project):
    source = "def add(a, b):\n    return a - b\n\n\ndef area(a, b):\n    return a + b\n"
    project.write(
        both=source, test_both=case("import both", "both.add(2, 3), 5", "both.area(4, 5), 20")
    )
    assert sorted(project.mended(UNITTEST)) == ["def area(a, b):\n    return a * b", "return a + b"]


@slow
def test_javascript_is_searched_by_the_names_in_the_failing_test(project, monkeypatch):
    monkeypatch.setenv(
        "PATH", f"{os.path.dirname(shutil.which('node', path=_PATH))}:{os.environ['PATH']}"
    )
    project.user.write(
        "lib/cart.js",
        "const price = (item) => item.cost + item.count;\n"
        "exports.total = function (items) {\n"
        "  return items.map(price).reduce((a, b) => a + b, 0);\n};\n",
    )
    project.user.write(
        "test/cart.test.js",
        "const assert = require('assert');\nconst { total } = require('../lib/cart');\n"
        "require('node:test')('adds up', () => {\n"
        "  assert.equal(total([{ cost: 3, count: 5 }, { cost: 7, count: 2 }]), 29);\n});\n",
    )
    assert project.mended("node --test") == ["const price = (item) => item.cost * item.count;"]


@slow
@pytest.mark.usefixtures("only_likely_changes")
def test_line_ends_and_a_byte_order_mark_make_no_difference(project):
    project.write(test_ages=ADULT_TESTS)
    project.user.write("ages.py", b"\xef\xbb\xbf" + ADULT.replace("\n", "\r\n").encode())
    [change] = project.search(UNITTEST).changes
    assert change.as_stored() == b"\xef\xbb\xbfdef is_adult(age):\r\n    return age >= 18\r\n"


@slow
@pytest.mark.usefixtures("only_likely_changes")
def test_neither_an_assertion_nor_the_guard_around_it_is_changed(project):
    project.write(
        prime="""
        def name():
            return "one"

        if __name__ == "__main__":
            wanted = 2
            assert len(name()) == wanted
        """
    )
    result = project.search("python3 prime.py")
    assert not result.changes
    assert "The likeliest places are prime.py:2 (name)" in result.obstacle


@slow
def test_a_crash_is_not_mended_by_doing_less(project):
    project.write(main="def mean(xs):\n    return sum(xs) / len(xs)\n\n\nprint(mean([]))\n")
    model = project.model(
        "    try:\n        return sum(xs) / len(xs)\n    except Exception:\n        pass"
    )
    result = project.search("python3 main.py", model=model)
    assert (result.changes, result.is_final) == ((), True)
    assert "ZeroDivisionError" in project.samples[0].prompt


def test_a_package_that_is_not_installed_is_named_and_nothing_is_tried(project):
    project.write(ages=f"import yamlish\n{ADULT}", test_ages=ADULT_TESTS)
    result = project.search(UNITTEST, model=project.model())
    assert "needs yamlish, which is not installed" in result.obstacle
    assert (result.tries, project.samples) == (0, [])


@slow
@pytest.mark.parametrize("rule", ["edit(ages.py)", "read(ages.py)"])
def test_a_file_that_the_rules_keep_is_neither_changed_nor_shown(project, rule):
    project.write(ages=ADULT, test_ages=ADULT_TESTS)
    project.user.write("~/.agents/elelem.toml", f'[permissions]\ndeny = ["{rule}"]\n')
    result = project.search(UNITTEST, model=project.model())
    assert (result.changes, project.samples) == ((), [])


@slow
def test_changed_code_cannot_write_to_a_folder_that_the_user_granted(project, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    writes = (
        f"import contextlib\nwith contextlib.suppress(OSError):\n"
        f"    open({str(granted / 'x')!r}, 'w')\n"
    )
    project.write(ages=ADULT, test_ages=writes + ADULT_TESTS)
    assert project.mended(UNITTEST, add_dirs=[str(granted)]) == ["return age >= 18"]
    assert list(granted.iterdir()) == []


LEAP = '''
class Year:
    def is_leap(self, year):
        """Whether February has 29 days."""
        # The usual rule.
        rest = year % 4  # of four
        return rest == 0
'''
LEAP_TESTS = case("from leap import Year", "Year().is_leap(1900), False", "Year().is_leap(8), True")


@pytest.mark.usefixtures("no_small_changes")
def test_of_what_the_model_writes_only_the_part_that_is_needed_is_kept(project):
    project.write(leap=LEAP, test_leap=LEAP_TESTS)
    written = (
        "    year = int(year)\n    rest = year % 4\n"
        "    return rest == 0 and year % 100 != 0  # Fixed!\n\nprint('done')\n"
    )
    [change] = project.search(UNITTEST, model=project.model(written)).changes
    assert change.by_model
    assert change.content.decode() == LEAP[1:].replace("== 0", "== 0 and year % 100 != 0")
    prompt = project.samples[0].prompt
    assert "Whether February has 29 days." in prompt
    assert "is_leap(1900), False)\nAssertionError: True against False" in prompt
    assert "The usual rule" not in prompt


@slow
@pytest.mark.usefixtures("no_small_changes")
def test_the_model_is_never_shown_a_failed_try_nor_a_long_prompt(project):
    steps = "".join(f"    total = total + len(str(n)) * {n}  # step {n}\n" for n in range(300))
    source = f'def long(n):\n    """{"Words. " * 400}"""\n    total = 0\n{steps}    return total\n'
    project.write(big=source, test_big=case("import big", f"big.long({'9' * 900}), {[1] * 900}"))
    result = project.search(
        UNITTEST, model=project.model("    return 'tried'"), task="Mend. " * 500
    )
    assert not result.changes
    assert len(project.samples) > 20
    assert max(len(sample.prompt) for sample in project.samples) < 2800
    assert not any("tried" in sample.prompt for sample in project.samples)


@slow
def test_a_near_miss_of_the_models_is_put_right(project, monkeypatch):
    monkeypatch.setattr(small_changes, "MAX_STATEMENTS", 0)
    project.write(leap=LEAP, test_leap=LEAP_TESTS)
    model = project.model("    rest = year % 4\n    return rest == 0 and year % 100 == 0\n")
    assert project.mended(UNITTEST, model=model) == ["return rest == 0 and year % 100 != 0"]


@slow
@pytest.mark.usefixtures("only_likely_changes")
def test_of_two_changes_that_pass_the_one_that_reads_better_is_made(project):
    project.write(ages=ADULT, test_ages=ADULT_TESTS)
    assert project.mended(UNITTEST, model=project.model(odd=["> 18", ">= 18"])) == [
        "return age > 17"
    ]


@slow
@pytest.mark.usefixtures("only_likely_changes")
def test_a_change_that_passes_but_makes_no_sense_is_not_made(project):
    project.write(ages=ADULT, test_ages=ADULT_TESTS)
    result = project.search(UNITTEST, model=project.model(odd=[">=", "==", "17"]))
    assert not result.changes
    assert "One at ages.py:2 (is_adult) suits the tests, but makes no sense" in result.obstacle


@slow
@pytest.mark.parametrize("command", [UNITTEST, PYTEST])
def test_a_function_that_the_tests_import_is_written(project, command):
    project.write(ages=ADULT, test_ages=case("from ages import is_child", "is_child(3), True"))
    [change] = project.search(command, model=project.model("age):\n    return age < 13\n")).changes
    assert change.content.decode() == f"{ADULT}\n\ndef is_child(age):\n    return age < 13\n"


@slow
def test_a_check_may_take_far_longer_once_it_gets_past_the_fault(project):
    waits = "import time\nfor _ in range(40):\n    print(flush=True)\n    time.sleep(0.1)\n"
    project.write(
        shop="RATE = 3\nDOUBLE = RTAE * 2\n",
        test_shop=f"import shop\nassert shop.DOUBLE == 6\n{waits}",
    )
    result = project.search("python3 test_shop.py")
    assert [change.new for change in result.changes] == ["RATE"]
    assert result.tries < 10


@slow
@pytest.mark.usefixtures("no_small_changes")
def test_a_line_too_long_for_a_prompt_is_not_shown(project):
    project.write(
        table=f"ROWS = {list(range(2000))}\n", test_it=case("import table", "table.ROWS, []")
    )
    assert not project.search(UNITTEST, model=project.model()).changes
    assert project.samples == []


@slow
@pytest.mark.usefixtures("only_likely_changes")
def test_a_change_that_mends_some_tests_must_make_sense_too(project):
    source = "def add(a, b):\n    return a - b\n\n\ndef area(a, b):\n    return a + b\n"
    project.write(
        both=source, test_it=case("import both", "both.add(2, 3), 5", "both.area(4, 5), -1")
    )
    assert len(project.mended(UNITTEST)) == 2
    odd = project.model(odd=["add(a, b):\n    return a +", "area(a, b):\n    return a -"])
    assert not project.search(UNITTEST, model=odd).changes
