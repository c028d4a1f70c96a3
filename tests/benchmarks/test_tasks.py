import json

import pytest

from benchmarks.solving.rivals import Aider, Mini
from benchmarks.solving.task import judge, lay_out, load

TASKS = {task["name"]: task for task in (*load(), *load(held_out=True))}


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.slow
def test_doing_nothing_solves_no_task(user, name):
    lay_out(TASKS[name], folder := user.project / name)
    assert not judge(TASKS[name], folder, "Done.")


def test_a_fix_counts_unless_the_test_was_changed(user):
    lay_out(TASKS["fix"], folder := user.project / "fix")
    (folder / "calc.py").write_text("def add(a, b):\n    return a + b\n")
    assert judge(TASKS["fix"], folder, "")
    (folder / "test_calc.py").write_text("")
    assert not judge(TASKS["fix"], folder, "")


@pytest.mark.parametrize(
    ("name", "text", "is_solved"),
    [
        ("long", "a\nB\nand more\nc\n", True),
        ("__pycache__/x.pyc", "", True),
        ("long", "a\r\nB\r\nc\r\n", False),
        ("long", "a\nB\nc", False),
        ("other", "changed", False),
        ("new/stray", "", False),
    ],
)
def test_a_change_outside_the_solution_does_not_count(tmp_path, name, text, is_solved):
    task = {"files": {"long": "a\nb\nc\n", "other": ""}, "keep": [], "answer": None, "check": None}
    task |= {"may_change": ["long"], "only_lines": {"long": [2, 2]}}
    lay_out(task, folder := tmp_path / "project")
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    assert judge(task, folder, "") == is_solved


def test_a_rivals_answer_is_what_its_model_said_and_not_what_it_was_shown():
    exchange = "TO LLM 12:00\nUSER port = 7431\nLLM RESPONSE 12:01\nASSISTANT No idea.\n"
    assert Aider().said(exchange * 2).split() == ["ASSISTANT", "No", "idea."] * 2
    messages = [{"role": "user", "content": "7431"}, {"role": "assistant", "content": "No idea."}]
    assert Mini().said(json.dumps({"messages": messages})) == "No idea."
