import asyncio
import json

import pytest

from elelem.base import processes
from elelem.delegates import Agent, AgentUsage, DelegateError, Delegates, Result
from elelem.workspace.trees import scan
from elelem.workspace.worktrees import Worktree
from support.agent import wait_until
from support.shells import count_running, sleeper
from support.stand_ins import (
    BUGGY,
    CALC_TESTS,
    FIXED,
    HANG,
    UNITTEST,
    StandIn,
    calc_project,
    claude_claims,
    claude_edits,
    claude_ends,
    claude_reads,
    codex_edits,
    commit_all,
    git,
    leaves_a_daemon,
    signal_file,
)


def delegates(user, **options):
    return Delegates(user.project, env=user.env, **options)


def attempt(user, script, **options):
    StandIn(user, "claude-code", script)
    return delegates(user).run("change it", **options)


def test_one_attempt_gives_one_typed_result(user):
    result = attempt(user, [["write", "unannounced.txt", "x"], *claude_edits()])
    assert (result.ok, result.agent, result.summary) == (True, "claude-code", "Done.")
    assert result.files == ("a.txt", "unannounced.txt")
    assert (result.usage, result.cost, result.checked) == (AgentUsage(100, 20), 0.25, False)
    assert result.seconds > 0


def test_an_empty_claim_fails_the_check(user):
    result = attempt(user, claude_ends("I fixed it."), check="test -f a.txt")
    assert result.outcome == "check_failed" and "without changing any file" in result.error


@pytest.mark.slow
def test_a_result_has_its_proof_and_tests_may_change(user):
    calc_project(user)
    script = claude_edits("test_calc.py", CALC_TESTS.replace("5", "-1"))
    refused = attempt(user, script, check=UNITTEST)
    assert (refused.ok, refused.outcome, refused.proof.verdict) == (
        False,
        "check_failed",
        "suspect",
    )
    git(user, "checkout", ".")
    allowed = attempt(user, script, check=UNITTEST, tests_may_change=True)
    assert allowed.ok and allowed.proof.accepted[0].path == "test_calc.py"


def test_an_edit_in_the_same_second_is_not_hidden_by_the_first_runs_bytecode(user):
    user.write("calc.py", BUGGY)
    check = "python3 -S -c 'import calc; assert calc.add(2, 3) == 5'"
    assert attempt(user, claude_edits("calc.py", FIXED), check=check).proof.verdict == "proven"


DENIAL = [{"tool_name": "Edit", "tool_input": {"file_path": "b.txt"}}]


@pytest.mark.parametrize(
    ("script", "outcome", "error"),
    [
        (claude_ends("I fixed it."), "unchanged", "without changing any file"),
        ([*claude_claims("a.txt"), *claude_ends()], "failed", "a.txt, but nothing changed"),
        (claude_edits("a.txt", "old\n"), "failed", "a.txt, but nothing changed"),
        ([*claude_edits()[:-1], *claude_ends(permission_denials=DENIAL)], "failed", "d: b.txt"),
        ([*claude_edits()[:-1], *claude_ends("Overloaded", is_error=True)], "failed", "Overloaded"),
        ([*claude_edits(), ["complain", "boom"], ["exit", 3]], "failed", "status 3: boom"),
        ([["write", "a.txt", "half"]], "failed", "stopped before the end"),
    ],
)
def test_a_claim_of_success_is_not_believed(user, script, outcome, error):
    user.write("a.txt", "old\n")
    result = attempt(user, script)
    assert (result.ok, result.outcome) == (False, outcome)
    assert error in result.error


def test_an_edit_of_an_ignored_file_counts_and_is_pointed_out(user):
    user.write(".gitignore", "build/\n")
    user.write("build/x", "old")
    result = attempt(user, claude_edits("build/x"))
    assert (result.ok, result.files) == (True, ("build/x",))
    assert "not shown in the diff" in result.notes[0]
    race = asyncio.run(delegates(user).arace("x", ["claude-code"], check="true"))
    assert race.winner is None
    assert "left behind" in race.results[0].notes[0]


@pytest.mark.parametrize("agent", ["claude-code", "codex", "opencode", "aider", "cursor"])
def test_the_task_is_text_and_privileges_are_few(user, agent):
    program = StandIn(user, agent)
    user.env[f"CODE_{agent.removesuffix('-code').upper()}_MODEL"] = "some/model"
    delegates(user).run("!--help /clear $(x) é", agent=agent)
    [run] = program.runs
    assert run["stdin"] == "Task: !--help /clear $(x) é"
    assert run["argv"][-2:] == ["--model", "some/model"]
    assert run["cwd"] == run["env"]["PWD"] == str(user.project)
    forbidden = ("clear", "dangerous", "bypass", "--force", "yolo", "--auto", "full-auto")
    assert not [word for word in forbidden if word in " ".join(run["argv"])]


def test_a_refused_key_ends_the_retries(user):
    retry = {"type": "system", "subtype": "api_retry", "error": "authentication_failed"}
    result = attempt(user, [["say", retry], HANG])
    assert (result.outcome, result.unauthorized) == ("failed", True)


def test_a_deadline_ends_the_agent(user):
    program = StandIn(user, "claude-code", [HANG])
    assert delegates(user).run("x", timeout=0.5).outcome == "timed_out"
    assert not program.is_running


def test_what_an_agent_leaves_running_is_ended(user):
    daemon = sleeper()
    assert attempt(user, [*leaves_a_daemon(daemon), *claude_edits()]).ok
    assert not count_running(daemon)


def test_cancelling_ends_the_whole_tree_and_records_nothing(user):
    daemon = sleeper()
    program = StandIn(user, "claude-code", [*leaves_a_daemon(daemon), HANG])

    async def cancel():
        task = asyncio.create_task(delegates(user).arun("x"))
        await asyncio.to_thread(wait_until, lambda: count_running(daemon))
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert not count_running(daemon)
    assert not program.is_running
    assert not (user.project / ".plugin-code").exists()
    assert delegates(user).statuses()[0].state == "failed"


def test_floods_and_overlong_lines_do_not_stall_it(user, monkeypatch):
    monkeypatch.setattr(processes, "LINE_LIMIT", 100_000)
    noise = [["complain", "e" * 300_000], ["say", "o" * 300_000], ["say", "not json"]]
    assert attempt(user, noise + claude_edits()).ok


def test_no_litter_is_left_but_the_users_own_stays(user):
    user.write(".aider.input.history", "mine")
    commit_all(user)
    lines = [["say", "Tokens: 1k sent, 2 received."], ["say", "Applied edit to a.txt"]]
    StandIn(
        user, "aider", [["write", ".aider.tags.cache.v4/db", ""], ["write", "a.txt", ""], *lines]
    )
    assert delegates(user).run("x").files == ("a.txt",)
    assert git(user, "status", "--porcelain") == "?? a.txt\n"


def test_codexs_mount_points_are_litter_only_while_empty(user):
    StandIn(user, "codex", [["shell", "mkdir .aws .codex"], *codex_edits(".agents/note")])
    result = delegates(user, sandbox=False).run("x")
    assert result.files == (".agents/note",)
    assert "can make code run later" in result.notes[0]


def test_status_follows_real_file_activity(user):
    seen, go = [], signal_file(user)
    script = [*claude_reads(f"{user.project}/src/old.py"), ["write", "src/auth.py", ""]]
    StandIn(user, "claude-code", [*script, ["wait for", str(go)], *claude_ends()])

    def on_status(status):
        seen.append(status)
        if status.detail == "Writing src/auth.py":  # which the agent never announces
            assert delegates(user).statuses() == [status]
            go.touch()

    assert delegates(user, on_status=on_status).run("x").ok
    assert [status.state for status in seen] == ["starting", "reading", "writing", "done"]
    progress = [status.progress for status in seen]
    assert progress == sorted(set(progress))
    assert (progress[-1], seen[-1].read, seen[-1].written) == (
        100,
        ("src/old.py",),
        ("src/auth.py",),
    )


def test_keys_reach_no_result_or_file(user):
    user.env["SERVICE_TOKEN"] = key = "plain-looking-value"
    StandIn(
        user, "claude-code", claude_ends(f"bad {key} \x1b[2J sk-ant-A1b2c3d4e5f6g7", is_error=True)
    )
    result = delegates(user).run(f"use {key}")
    assert result.error == "bad [redacted]  [redacted]"
    saved = [*user.project.rglob("*.json"), *(user.home / ".local").rglob("*.json")]
    assert len(saved) == 5
    assert not [path for path in saved if key in path.read_text()]


class Own(Agent):
    name, external = "own", False

    async def work(self, job):
        raise TimeoutError("its own trouble")


def test_choosing(user):
    found = delegates(user)
    found.add(Own())
    assert found.choose().name == "own"
    assert found.run("x").error == "its own trouble"
    user.env["CODE_MODE"] = " CLI "
    with pytest.raises(DelegateError, match="No agent is available with CODE_MODE=cli"):
        found.choose()
    for name in ("opencode", "aider"):
        StandIn(user, name)
    for mode, name in [("cli", "aider"), ("auto", "aider"), ("native", "own")]:
        user.env["CODE_MODE"] = mode
        assert found.choose().name == name
    for name, message in [("codex", "not installed"), ("nobody", "unknown")]:
        with pytest.raises(DelegateError, match=f"{message}.*aider, opencode, own"):
            found.choose(name)
    user.env["CODE_MODE"] = "fast"
    with pytest.raises(DelegateError, match="auto, native or cli"):
        found.choose()


def test_native_displaces_an_installed_agent_only_by_passing_checks(user):
    StandIn(user, "codex")
    found = delegates(user)
    found.add(Own())
    for _ in range(3):
        assert found.run("x").agent == "codex"
    for _ in range(2):
        found.record("x", Result("own", "succeeded", checked=True))
    assert found.choose().name == "own"


def test_a_project_cannot_supply_the_program(user, monkeypatch):
    user.write("claude", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.chdir(user.project)
    user.env["PATH"] = f".::{user.project}:{user.env['PATH']}"
    assert delegates(user).available() == []


def test_settings_anywhere_in_the_repository_need_trust(user):
    StandIn(user, "opencode")
    user.write("opencode.json", json.dumps({}))
    user.write("inner/a.txt", "")
    commit_all(user)
    with pytest.raises(DelegateError, match=r"\.\./opencode\.json.*elelem trust"):
        Delegates(user.project / "inner", env=user.env).choose()
    assert Delegates(user.project / "inner", env=user.env, trusted=True).choose().name == "opencode"


@pytest.mark.parametrize("check", [None, "test -f a.txt"])
def test_a_project_that_outgrows_snapshots_keeps_its_result(user, monkeypatch, check):
    monkeypatch.setattr(scan, "MAX_BYTES", 1000)
    result = attempt(user, [["write", "bulk", "x" * 2000], *claude_edits()], check=check)
    assert (result.ok, result.summary, result.files) == (True, "Done.", ("a.txt",))
    assert "too much for a snapshot" in result.notes[0]


def test_a_copy_that_outgrows_snapshots_says_why_it_is_not_merged(user, monkeypatch):
    monkeypatch.setattr(scan, "MAX_BYTES", 1000)
    StandIn(user, "claude-code", [["write", "bulk", "x" * 2000], *claude_edits()])
    result = asyncio.run(delegates(user).arun("change it", in_copy=True))
    assert (result.outcome, result.summary) == ("unmerged", "Done.")
    assert "too much for a snapshot" in result.error


@pytest.mark.parametrize(("check", "outcome"), [(None, "succeeded"), ("true", "check_failed")])
def test_a_merge_that_outgrows_snapshots_says_that_it_stays(user, monkeypatch, check, outcome):
    monkeypatch.setattr(scan, "MAX_BYTES", 1000)
    apply = Worktree.apply

    def apply_and_grow(tree, end):
        user.write("bulk", "x" * 2000)
        return apply(tree, end)

    monkeypatch.setattr(Worktree, "apply", apply_and_grow)
    StandIn(user, "claude-code", claude_edits())
    result = asyncio.run(delegates(user).arun("change it", check=check, in_copy=True))
    assert (result.outcome, result.summary) == (outcome, "Done.")
    assert (user.project / "a.txt").exists() and "taken back" not in str(result.notes)
