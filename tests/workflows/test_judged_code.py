"""A workflow's `code` is judged by a proof, and its parallel branches are held to each other."""

import json

import pytest

from elelem.workflows.code_history import are_side_by_side
from support.stand_ins import (
    FIXED,
    UNITTEST,
    WITHOUT_THE_FAILING_TEST,
    StandIn,
    calc_project,
    claude_edits,
    codex_edits,
    waits_until,
)

PROGRAM = """
type Change = Obj{ok: Bool, summary: String, files: List[String], verdict: String, report: String};
task code(goal: String, check: String) -> Change {}
task shell(command: String) -> Obj{ok: Bool} {}
agent codex { tools: [] }
agent claude_code { tools: [] }
pipeline both(one: String, two: String) -> List[Change] {
  parallel {
    let a = code("one", one) by claude_code;
    let b = code("two", two) by codex;
  } join;
  return [a, b];
}
pipeline in_turn(one: String, two: String, between: String) -> List[Change] {
  let a = code("one", one) by claude_code;
  let ran = shell(between);
  let b = code("two", two) by codex;
  return [a, b];
}
"""


def run(user, name, **input):
    user.write("job.agent", PROGRAM)
    done = user.run("run", "job.agent", name, "--yes", "--input", json.dumps(input))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["result"]


def write_one_then_two(user):
    """Both branches have their copies before the first is merged, and the second ends last."""
    merged = waits_until(user, (user.project / ".plugin-code/stats.json").exists)
    second = StandIn(user, "codex", [merged, *codex_edits("two")])
    StandIn(user, "claude-code", [waits_until(user, lambda: second.runs), *claude_edits("one")])


@pytest.mark.parametrize(
    ("second_check", "why"),
    [
        ("! cat one two", "not once merged"),
        ("test -e two", "broke the check of another branch"),
        ("", "broke the check of another branch"),
    ],
)
@pytest.mark.slow
def test_branches_that_each_pass_and_break_each_other(user, second_check, why):
    write_one_then_two(user)
    first, second = run(user, "both", one="! cat one two", two=second_check)
    assert (first["ok"], first["verdict"], first["files"]) == (True, "unbroken", ["one"])
    assert (second["ok"], second["verdict"], second["files"]) == (False, "failed", [])
    assert all(words in second["summary"] for words in (why, "taken back", "Its diff is in"))
    assert (user.project / "one").exists() and not (user.project / "two").exists()
    stats = json.loads((user.project / ".plugin-code/stats.json").read_text())["agents"]
    assert (stats["claude-code"]["successes"], stats["codex"]["successes"]) == (1, 0)


@pytest.mark.slow
def test_branches_with_different_checks_that_agree(user):
    write_one_then_two(user)
    results = run(user, "both", one="echo $$ > log; cat one", two="cat two")
    assert [(each["ok"], each["verdict"]) for each in results] == [(True, "proven")] * 2
    assert not (user.project / "log").exists()


@pytest.mark.parametrize(
    ("between", "verdict"),
    [("true", "suspect"), ("git checkout -q . && sed -i s/test_add/test_sum/ test*.py", "proven")],
)
@pytest.mark.slow
def test_a_second_try_does_not_inherit_the_firsts_cheat(user, between, verdict):
    calc_project(user)
    StandIn(user, "claude-code", claude_edits("test_calc.py", WITHOUT_THE_FAILING_TEST))
    StandIn(user, "codex", codex_edits("calc.py", FIXED))
    first, second = run(user, "in_turn", one=UNITTEST, two=UNITTEST, between=between)
    assert (first["ok"], first["verdict"]) == (False, "suspect")
    assert "test_add" in first["summary"] and first["report"].startswith("suspect: ")
    assert (second["ok"], second["verdict"]) == (verdict == "proven", verdict)


@pytest.mark.slow
def test_a_later_step_may_overturn_an_earlier_check_or_have_none(user):
    StandIn(user, "claude-code", claude_edits("one"))
    StandIn(user, "codex", codex_edits("two"))
    results = run(user, "in_turn", one="! cat two", two="", between="true")
    assert [(r["ok"], r["verdict"]) for r in results] == [(True, "unbroken"), (True, "unchecked")]


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("3.0/1", "3.1/2", True),
        ("3.0/2.0/1", "3.1/1", True),
        ("3.0/2.0/1", "3.0/2.11/1", True),
        ("3.0/1", "3.0/1", False),
        ("3.0/1", "3.0/2", False),
        ("3.0/1", "3.0/2.1/1", False),
        ("3.0/1", "4.1/1", False),
        ("3.0/1", "4", False),
    ],
)
def test_which_calls_run_side_by_side(one, other, expected):
    assert are_side_by_side(one, other) == are_side_by_side(other, one) == expected
