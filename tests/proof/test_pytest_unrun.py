import pytest

from elelem.proof.runners.python_statements import statement_spans
from support.python_checks import outcomes, project_fixture, slow
from support.shells import site_fixture

site = site_fixture(["none"])
project = project_fixture()

CALC = '''\
"""A docstring."""
import functools, typing
if typing.TYPE_CHECKING:
    import decimal

@functools.lru_cache(
    None,
)
def sign(
    n,
):
    """
    Another.
    """
    global total
    size: int
    if n > 0:
        return max(
            1,
            0 if n else sum(
                [2]),
        )
    elif n < 0:  # unrun
        # a comment
        return min(  # unrun
            # a comment

            -1, 0)  # unrun
    else:
        return 0  # unrun

def in_thread():
    try:
        while True:
            return 1
    except OSError:  # unrun
        raise  # unrun
    finally:
        pass

def in_child():
    return 2

class Unused:
    size = 1
    def method(self):
        return 3  # unrun
'''
TEST = """
    import subprocess, sys, threading, unittest, calc

    class A(unittest.TestCase):
        def test(self):
            calc.sign(1)
            thread = threading.Thread(target=calc.in_thread)
            thread.start()
            thread.join()
            subprocess.check_call([sys.executable, "-c", "import calc; calc.in_child()"])
"""
ALL_LINES = tuple(range(1, CALC.count("\n") + 1))
UNRUN = tuple(n for n, line in enumerate(CALC.splitlines(), 1) if line.endswith("# unrun"))


@pytest.mark.parametrize(
    "command",
    ["python -m unittest", slow("python -m pytest"), slow("python -m pytest -p xdist -n 2")],
)
def test_lines_that_no_test_ran(project, command):
    project.write("calc.py", CALC)
    project.write("never.py", "# a comment\nx = 1\ny = 2\n")
    project.write("notes.txt", "text\n")
    project.write("test_a.py", TEST)
    lines = {"calc.py": ALL_LINES, "never.py": (1, 2), "notes.txt": (1,), "gone.py": (1,)}
    repeat = frozenset(("test_a.A.test", "test_a.py::A::test"))
    result = project.check(command, lines=lines, repeat=repeat)
    assert result.passed, result.output
    assert result.results.unrun == {"calc.py": UNRUN, "never.py": (2,)}


def test_tracing_ends_once_every_line_was_seen(project):
    project.write("calc.py", CALC)
    project.write("test_a.py", TEST + "            assert not sys.gettrace()\n")
    result = project.check("python -m unittest", lines={"calc.py": (19, 35)})
    assert result.passed and result.results.unrun == {"calc.py": ()}


@pytest.mark.parametrize("order", ["{start}; import calc", "import calc; {start}"])
def test_another_tracer_is_left_alone(project, order):
    project.write("calc.py", CALC)
    project.write(
        "test_a.py",
        f"""
        import sys, unittest
        def tracer(*arguments): pass
        {order.format(start="sys.settrace(tracer)")}

        class A(unittest.TestCase):
            def test(self):
                calc.sign(1)
                assert sys.gettrace() is tracer
        """,
    )
    result = project.check("python -m unittest", lines={"calc.py": (18, 30)})
    assert outcomes(result) == {"test_a.A.test": "passed"}
    assert result.results.unrun in ({}, {"calc.py": (30,)})  # the latter from Python 3.12


def test_newer_syntax_than_this_python_reads():
    source = b"type A[T] = list[T]\nmatch x:\n    case 1:\n        y = 1\n"
    assert statement_spans("a.py", source, range(9)) == {1: (1, 1), 2: (2, 4), 3: (3, 4), 4: (4, 4)}
