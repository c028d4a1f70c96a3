"""Races, parallel branches and attempts at once, through the real command on each back end."""

import json
import signal
from pathlib import Path

import pytest

from elelem.workspace.sandbox.backends import obstacle
from support.agent import call, wait_until
from support.cli import ELELEM
from support.folders import git, put, repository
from support.shells import LINUX_BACKENDS
from support.stand_ins import StandIn, claude_edits, claude_ends, codex_edits, signal_file
from support.venvs import PROJECT, make_venv

CALC = "src/calc/__init__.py"
RACE = ("code", "x", "--agent", "claude-code", "--agent", "codex", "--all")
WORKFLOW = """
task code(goal: String, check: String) -> Obj{ok: Bool} {}
agent codex { tools: [] }
pipeline both(check: String) -> Bool {
  parallel {
    let one = code("one", check) by codex;
    let two = code("two", check) by codex;
  } join;
  return one.ok == two.ok;
}
"""


@pytest.fixture(params=LINUX_BACKENDS)
def backend(request, user):
    if problem := obstacle(request.param):
        pytest.skip(problem)
    user.write("~/.agents/elelem.toml", f'[shell]\nsandbox = "{request.param}"\n')
    user.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")


@pytest.fixture(params=["plain", "linked", "submodule", "subfolder"])
def checkout(request, user):
    """Moves the user into a checkout of this kind, with the project installed as editable."""
    main, inner = user.project, "pkg/" * (request.param == "subfolder")
    repository(main, {inner + name: text for name, text in PROJECT.items()})
    user.project = {"plain": main, "subfolder": main / "pkg"}.get(request.param, user.home / "a/b")
    if request.param == "linked":
        git(main, "worktree", "add", user.project)
    elif request.param == "submodule":
        repository(user.home / "a", {"readme": ""})
        git(user.home / "a", "-c", "protocol.file.allow=always", "submodule", "add", main, "b")
    make_venv(user.project / ".venv", user.project)


@pytest.mark.slow
def test_a_race_is_judged_on_each_agents_own_code(user, backend, checkout):
    tries_it = ["shell", ".venv/bin/show | grep -q sound"]
    StandIn(user, "claude-code", claude_edits(CALC, "WHERE = 'broken'\n"))
    StandIn(user, "codex", [*codex_edits(CALC, "WHERE = 'sound'\n"), tries_it])
    done = user.run(*RACE, "--check", "git log -1 && .venv/bin/show | grep -v broken")
    assert done.returncode == 0, done.stderr + done.stdout
    assert "check failed" in done.stdout
    assert "sound" in (user.project / CALC).read_text()


@pytest.mark.slow
def test_parallel_branches_are_checked_in_any_checkout(user, backend, checkout):
    user.write("job.agent", WORKFLOW)
    scripts = (codex_edits(CALC, f"WHERE = '{word}'\n") for word in ("broken", "sound"))
    StandIn(user, "codex", *scripts)
    given = json.dumps({"check": "git log -1 && .venv/bin/show | grep sound"})
    done = user.run("run", "job.agent", "both", "--yes", "--input", given)
    assert (done.returncode, json.loads(done.stdout or "0")) == (0, {"result": False}), done.stderr
    assert "sound" in (user.project / CALC).read_text()


@pytest.mark.parametrize("checkout", ["linked"], indirect=True)
@pytest.mark.slow
def test_an_ordinary_turn_in_a_linked_worktree(user, backend, checkout, model):
    command = f"echo \"WHERE = 'new'\" > {CALC} && git commit -qam second && git switch -qc more"
    model(call("shell", command=command), {"text": "Done."})
    check = "git log --format=%s | grep second && .venv/bin/show | grep new"
    done = user.run("ask", "x", "--yes", "--check", check)
    assert done.returncode == 0, done.stderr
    assert git(user.project, "log", "-1", "--format=%D %s") == "HEAD -> more, b second\n"
    assert "+WHERE = 'new'" in user.run("diff").stdout
    assert user.run("undo").returncode == 0
    assert (user.project / CALC).read_text() == PROJECT[CALC]


@pytest.mark.slow
def test_an_agent_in_a_copy_is_not_sent_to_the_original(user):
    program = StandIn(user, "codex", codex_edits())
    task = f"mend {user.project}/a.txt"
    user.run("code", task, "--agent", "codex", "--agent", "codex", "--all", "--check", "true")
    assert len(program.runs) == 2
    for run in program.runs:
        assert run["stdin"].startswith(f"Task: {task}\n\nYou work in {run['cwd']}, a private copy")


def start_in_turn(user, program, check, count):
    """Each has begun its work before the next is started, so the first is the one in place."""
    running = []
    for number in range(1, count + 1):
        running.append(user.start("code", f"task {number}", "--check", check))
        wait_until(lambda number=number: len(program.runs) == number)
    return running


def records(user, name):
    return json.loads((user.project / f".plugin-code/{name}.json").read_text())


@pytest.mark.parametrize("breaker", [0, 1])
@pytest.mark.slow
def test_three_at_once_are_each_judged_on_their_own_change(user, backend, breaker):
    put(user.project, {"a.txt": "old\n"})
    go = signal_file(user)
    texts = ["broken" if number == breaker else "fine" for number in range(3)]
    scripts = [
        [*claude_edits(f"{n}.txt", text), ["wait for", str(go)]] for n, text in enumerate(texts)
    ]
    program = StandIn(user, "claude-code", *scripts)
    running = start_in_turn(user, program, "sleep 0.3; ! grep -r broken *.txt", 3)
    go.touch()
    told = [process.communicate()[1] for process in running]

    assert [p.returncode for p in running] == [4 * (n == breaker) for n in range(3)], told
    assert ["private copy" in text for text in told] == [False, True, True]
    assert not any("undone" in text or "2 files" in text for text in told)
    [lesson] = records(user, "lessons")["lessons"]
    assert (lesson["task"], lesson["files"]) == (f"task {breaker + 1}", [f"{breaker}.txt"])
    assert records(user, "stats")["agents"]["claude-code"]["runs"] == 3
    if breaker:
        diff = told[breaker].rpartition("1 file is in ")[2].splitlines()[0]
        assert "+broken" in Path(diff).read_text()
    for left in reversed(range(2 if breaker else 3)):
        assert user.run("undo").returncode == 0
        assert len(list(user.project.glob("[0-9].txt"))) == left
    assert not list(user.home.rglob("worktree-*"))


@pytest.mark.slow
def test_what_cannot_be_merged_is_kept_and_is_no_lesson(user):
    file, go = user.write("a.txt", "old\n"), signal_file(user)
    first = [*claude_edits(text="one\n"), ["wait for", str(go)]]
    program = StandIn(user, "claude-code", first, claude_edits(text="two\n"))
    in_place, in_copy = start_in_turn(user, program, "true", 2)
    go.touch()
    in_place.communicate()
    told = in_copy.communicate()[1]
    assert (in_place.returncode, in_copy.returncode, file.read_text()) == (0, 1, "one\n")
    assert "clashes with other changes to a.txt" in told
    assert not (user.project / ".plugin-code/lessons.json").exists()
    user.run("undo")
    git(user.project, "apply", told.rpartition("1 file is in ")[2].splitlines()[0])
    assert file.read_text() == "two\n"


@pytest.mark.slow
def test_the_wait_ends_with_ctrl_c_or_the_others_death(user):
    never = ["wait for", "/nothing/is/here"]
    program = StandIn(user, "claude-code", [never], claude_edits("b.txt"), claude_edits("c.txt"))
    stuck, interrupted, patient = start_in_turn(user, program, "true", 3)
    waiting = next(line for line in interrupted.stderr if "Waiting for" in line)
    interrupted.send_signal(signal.SIGINT)
    interrupted.communicate()
    stuck.kill()
    stuck.communicate()
    patient.communicate()
    assert (interrupted.returncode, patient.returncode) == (130, 0)
    git(user.project, "apply", waiting.partition("is in ")[2].strip())
    assert sorted(path.name for path in user.project.glob("*.txt")) == ["b.txt", "c.txt"]


def test_within_a_turn_or_an_attempt_nothing_waits_or_is_copied(user, model):
    go = signal_file(user)
    nested = ["shell", f"{ELELEM} code inner --agent codex --no-sandbox"]
    outer = StandIn(user, "claude-code", [nested, ["wait for", str(go)], *claude_ends()])
    sees_the_turn = ["shell", "test -e mine.txt"]
    inner = StandIn(user, "codex", codex_edits(), [sees_the_turn, *codex_edits("b.txt")])
    user.write("~/.agents/elelem.toml", '[permissions]\nallow = ["code(codex)"]\n')
    with user.start("code", "outer", "--agent", "claude-code", "--no-sandbox") as running:
        wait_until(lambda: outer.runs and (user.project / "a.txt").exists())
        delegate = call("code", task="x", agent="codex")
        model(call("write", path="mine.txt", content="x"), delegate, {"text": "Done."})
        assert user.run("ask", "x", "--yes", "--no-sandbox").returncode == 0
        go.touch()
        told = running.communicate()[1]
    assert running.returncode == 0, told
    assert [run["cwd"] for run in inner.runs] == [str(user.project)] * 2
    assert (user.project / "b.txt").exists()


@pytest.mark.parametrize("had_records", [False, True])
@pytest.mark.slow
def test_a_command_does_not_cost_another_elelem_its_records(user, backend, model, had_records):
    StandIn(user, "claude-code", claude_ends())
    for _ in range(had_records):
        user.run("code", "x")
    command = "touch began; until test -e go; do sleep 0.05; done; echo x > .plugin-code/forged"
    model(call("shell", command=command), {"text": "Done."})
    with user.start("ask", "x", "--yes") as turn:
        wait_until((user.project / "began").exists)
        user.run("code", "x")
        user.write("go", "")
        turn.communicate()
    assert records(user, "stats")["agents"]["claude-code"]["runs"] == 1 + had_records
    left = sorted(path.name for path in (user.project / ".plugin-code").iterdir())
    assert left == [".gitignore", "lessons.json", "stats.json"]
