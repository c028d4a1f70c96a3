import re
import subprocess
import sys

import pytest

from elelem import Options, errors
from elelem.engine import errors as defined
from elelem.engine.tools import ToolOptions
from support.docs import ROOT, blocks
from support.engine import python


def test_importing_the_package_loads_nothing():
    assert python("""
        import importlib, os, sys, typing
        before = set(sys.modules)
        class Untouchable:
            __getitem__ = __contains__ = get = None
        environ, os.environ = os.environ, Untouchable()
        import elelem
        os.environ = environ
        print(set(sys.modules) - before)
        elelem.Request, elelem.tool
        print({"httpx2", "pydantic", "toktok", "jsonschema_rs"} & set(sys.modules))
    """).splitlines() == ["{'elelem'}", "set()"]


def test_every_error_is_exported_under_one_base():
    classes = {
        n for n, v in vars(defined).items() if isinstance(v, type) and issubclass(v, Exception)
    }
    assert classes == set(errors.__all__)
    assert all(issubclass(getattr(errors, name), errors.ElelemError) for name in classes)


@pytest.mark.parametrize("page", ["requests", "tools", "events", "history", "typed-answers"])
def test_the_manuals_examples_run(page):
    code = "\n".join(blocks(f"docs/{page}.md"))
    assert "assert" in code
    python(code)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("requests", [*Options.__annotations__, *errors.__all__]),
        ("tools", ToolOptions.__annotations__),
    ],
)
def test_the_manuals_tables_are_complete(page, names):
    rows = re.findall(r"(?m)^\|([^|]*)\|", (ROOT / f"docs/{page}.md").read_text(encoding="utf-8"))
    assert set(names) <= set(re.findall(r"`(\w+)`", " ".join(rows)))


TYPED = """
from dataclasses import dataclass
from typing import assert_type
from elelem import Request
from elelem.events import TextDelta
from elelem.testing import ScriptedDriver

@dataclass
class City:
    name: str

request = Request(ScriptedDriver(), max_rounds=3, reasoning_effort="low")
assert_type(request.run_into("", City).resume({}).value, City)
assert_type(request.run_into("", list[City], history=[]).value, list[City])
assert_type(request.loads("", City).value, City)
assert_type(request.stream("", City).response.value, City)
request.run_into("", {"type": "array"})
request.on(TextDelta, lambda event: assert_type(event.text, str))
request.replace(max_round=3)  # wrong
request.replace(max_rounds="3")  # wrong
request.replace(reasoning_effort="huge")  # wrong
request.run_into("", City).value.size  # wrong
"""


@pytest.mark.slow
@pytest.mark.timeout(240)
def test_a_type_checker_sees_the_options_and_the_values_type(tmp_path):
    assert (ROOT / "src/elelem/py.typed").exists()
    (tmp_path / "use.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "use.py"]
    env = {"MYPYPATH": str(ROOT / "src")}
    report = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    wrong = [str(n) for n, line in enumerate(TYPED.split("\n"), 1) if line.endswith("# wrong")]
    assert re.findall(r"use\.py:(\d+): error", report) == wrong, report
