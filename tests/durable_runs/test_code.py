"""What `code` calls owe to each other outlives a crash."""

import pytest

from support.agent import wait_until
from support.durable import result, run
from support.stand_ins import (
    FIXED,
    HANG,
    UNITTEST,
    WITHOUT_THE_FAILING_TEST,
    StandIn,
    calc_project,
    claude_edits,
    codex_edits,
)

pytestmark = pytest.mark.slow

PROGRAM = """
task code(goal: String, check: String) -> Obj{ok: Bool, verdict: Option[String]} {}
agent codex { tools: [] }
agent claude_code { tools: [] }
pipeline one(check: String) -> Option[String] {
  let change = code("mend add", check) by codex;
  return change.verdict;
}
pipeline both() -> List[Bool] {
  parallel {
    let a = code("one", "! cat one two") by claude_code;
    let b = code("two", "cat two") by codex;
  } join;
  return [a.ok, b.ok];
}
"""


def test_a_crash_does_not_make_a_cheat_the_baseline(project):
    user = project.user
    user.write("flow.agent", PROGRAM)
    calc_project(user)
    cheated = user.project / "cheated"
    cheat = [["write", "test_calc.py", WITHOUT_THE_FAILING_TEST], ["write", str(cheated), ""], HANG]
    program = StandIn(user, "codex", cheat, codex_edits("calc.py", FIXED))
    first = project.start(*run("one", "--yes", check=UNITTEST))
    wait_until(cheated.exists)
    first.kill()
    assert result(project.elelem("resume", "r")) == "suspect"
    assert result(project.elelem("resume", "r")) == "suspect" and len(program.runs) == 2


def test_a_resumed_branch_is_held_to_the_check_of_one_that_was_merged(project):
    user = project.user
    user.write("flow.agent", PROGRAM)
    StandIn(user, "claude-code", claude_edits("one"))
    program = StandIn(user, "codex", [HANG], codex_edits("two"))
    first = project.start(*run("both", "--yes"))
    wait_until(lambda: program.runs and project.show()["steps"])
    first.kill()
    assert result(project.elelem("resume", "r")) == [True, False]
    assert (user.project / "one").exists() and not (user.project / "two").exists()
