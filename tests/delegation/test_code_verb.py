import json
import os
import pty
import signal

import pytest

from support.agent import call, say, wait_until
from support.shells import count_running, sleeper
from support.stand_ins import (
    HANG,
    StandIn,
    claude_edits,
    claude_ends,
    claude_reads,
    codex_edits,
    commit_all,
    git,
    leaves_a_daemon,
    signal_file,
)

RACE = ("code", "change it", "--agent", "claude-code", "--agent", "codex")
CHECK = ("--check", "touch dropping; grep -q good a.txt")


def stats(user):
    return json.loads((user.project / ".plugin-code/stats.json").read_text())["agents"]


def copies(user):
    return list(user.home.rglob("worktree-*"))


def test_an_attempt_is_shown_and_can_be_undone(user):
    file = user.write("a.txt", "old\n")
    program = StandIn(user, "claude-code", claude_edits())
    done = user.run("code", "--", "--help me")
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert program.runs[0]["stdin"] == "Task: --help me"
    for words in ("runs in elelem's sandbox", "Writing a.txt", "no check to prove it", "$0.25"):
        assert words in done.stderr
    diff = user.run("diff").stdout
    assert "+new" in diff
    assert "plugin-code" not in diff
    assert user.run("undo").returncode == 0
    assert file.read_text() == "old\n"
    assert stats(user)["claude-code"]["checked_runs"] == 0


def test_the_report_names_an_ignored_file_that_was_deleted(user, model):
    user.write(".gitignore", "*.db\n")
    user.write("dev.db", "rows")
    model(call("shell", command="rm dev.db; echo 1 > a"), say())
    report = user.run("code", "x", "--agent", "native").stderr
    assert "Changed 2 files" in report and "  dev.db\n" in report


@pytest.mark.slow
def test_exit_statuses_tell_a_failed_check_from_a_failed_attempt(user):
    StandIn(
        user,
        "claude-code",
        claude_edits(text="bad"),
        claude_ends("Overloaded", is_error=True),
        claude_edits(text="good"),
    )
    assert [user.run("code", "x", *CHECK).returncode for _ in range(3)] == [4, 1, 0]
    record = stats(user)["claude-code"]
    assert (record["runs"], record["checked_runs"], record["checked_successes"]) == (3, 3, 1)


def test_json_events(user):
    StandIn(user, "claude-code", claude_reads("b.txt") + claude_edits())
    events = [json.loads(line) for line in user.run("code", "x", "--json").stdout.splitlines()]
    states = [event["state"] for event in events if event["type"] == "code_status"]
    assert states == ["starting", "reading", "writing", "done"]
    [result] = [event["result"] for event in events if event["type"] == "code_finished"]
    assert (result["outcome"], result["files"]) == ("succeeded", ["a.txt"])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([" "], 2, "the task is empty"),
        (["x", "--agent", "native", "--agent", "native"], 2, "needs --check"),
        (["x", "--plan"], 2, "--plan"),
        (["x", "--timeout", "nan"], 2, "--timeout"),
        (["x", "--agent", "codex"], 1, "not installed"),
    ],
)
def test_bad_requests(user, arguments, status, message):
    done = user.run("code", *arguments)
    assert done.returncode == status
    assert message in done.stderr
    assert list(user.project.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_another_process_sees_the_status_and_a_signal_ends_the_tree(user, number):
    daemon = sleeper()
    StandIn(user, "claude-code", [*leaves_a_daemon(daemon), *claude_edits()[:-1], HANG])
    with user.start("code", "x") as running:
        next(line for line in running.stderr if "Writing" in line)
        overview = user.run("status", "--detail", "overview").stdout
        running.send_signal(number)
        running.communicate()
    assert overview == "CODE_STATUS: writing | agent=claude-code | progress=38%\n"
    assert running.returncode == (130 if number == signal.SIGINT else -number)
    wait_until(lambda: not count_running(daemon))
    assert "state: failed" in user.run("status").stdout
    assert "+new" in user.run("diff").stdout


@pytest.mark.slow
def test_a_projects_agent_settings_need_trust_as_they_are(user):
    program = StandIn(user, "claude-code", claude_edits())
    StandIn(user, "codex", codex_edits("b.txt"))
    user.write(".claude/settings.json", "{}")
    named = ("code", "x", "--agent", "claude-code")
    assert "elelem trust" in user.run(*named).stderr
    assert "Passed over: claude-code" in user.run("code", "x").stderr
    assert not program.runs
    user.run("trust")
    assert user.run(*named).returncode == 0
    user.write(".claude/settings.json", '{"hooks": {}}')
    assert (user.run(*named).returncode, len(program.runs)) == (1, 1)


def test_a_deny_rule_beats_typing_the_command(user):
    program = StandIn(user, "codex")
    user.write("~/.agents/elelem.toml", '[permissions]\ndeny = ["code(codex)"]')
    assert "deny rule" in user.run("code", "x", "--agent", "codex").stderr
    assert not program.runs


@pytest.mark.slow
def test_native_works_unasked_and_cannot_delegate_further(user, model):
    server = model(call("write", path="a.txt", content="good"), {"text": "Wrote it."})
    done = user.run("code", "write it", *CHECK)
    assert (done.returncode, done.stdout) == (0, "Wrote it.\n"), done.stderr
    assert "[native] Writing a.txt" in done.stderr
    assert "code" not in [tool["function"]["name"] for tool in server.requests[0].body["tools"]]
    assert stats(user)["native"]["checked_successes"] == 1
    user.run("undo")
    assert not (user.project / "a.txt").exists()


def test_native_has_failed_if_an_edit_was_refused(user, model):
    user.write("~/.agents/elelem.toml", '[permissions]\nask = ["write(b.txt)"]')
    writes = [call("write", path=name, content="x") for name in ("a.txt", "b.txt")]
    model(*writes, {"text": "All done."})
    done = user.run("code", "x")
    assert done.returncode == 1
    assert "an edit was refused: b.txt" in done.stderr


def test_native_with_a_refused_key(user, model):
    model({"status": 401, "message": "Invalid API key"})
    done = user.run("code", "x", "--json")
    assert (done.returncode, '"unauthorized": true' in done.stdout) == (1, True)


@pytest.mark.slow
def test_a_race_applies_the_first_pass_and_stops_the_rest(user):
    user.write("a.txt", "old\n")
    commit_all(user)
    user.write("draft.txt", "uncommitted")
    started = signal_file(user, "started")
    slow = StandIn(
        user, "claude-code", [["write", "b.txt", "x"], ["write", str(started), ""], HANG]
    )
    looks = ["shell", "grep -q uncommitted draft.txt && git log -1"]
    StandIn(user, "codex", [looks, ["wait for", str(started)], *codex_edits(text="good\n")])
    refs = git(user, "for-each-ref")
    done = user.run(*RACE, *CHECK, "--add-dir", started.parent)
    assert done.returncode == 0, done.stderr
    assert "stopped" in done.stdout
    assert git(user, "status", "--porcelain") == " M a.txt\n?? draft.txt\n"
    assert not slow.is_running
    assert (git(user, "for-each-ref"), copies(user), list(stats(user))) == (refs, [], ["codex"])
    user.run("undo")
    assert git(user, "status", "--porcelain") == "?? draft.txt\n"


@pytest.mark.slow
def test_a_race_that_nobody_wins_leaves_only_diffs(user):
    user.write("a.txt", "old\n")
    commit_all(user)
    StandIn(user, "codex", codex_edits(text="one\n"), codex_edits(text="two\n"))
    done = user.run("code", "x", "--agent", "codex", "--agent", "codex", *CHECK)
    assert (done.returncode, git(user, "status", "--porcelain")) == (4, "")
    diffs = [line.partition("diff: ")[2] for line in done.stdout.splitlines() if "diff: " in line]
    assert len(diffs) == 2
    git(user, "apply", diffs[0])
    assert (user.project / "a.txt").read_text() in ("one\n", "two\n")


@pytest.mark.slow
def test_a_race_with_all_compares_everybody_in_a_live_table(user, model):
    model(call("write", path="a.txt", content="good too"), {"text": "Done."})
    go = signal_file(user)
    StandIn(user, "codex", [["wait for", str(go)], *codex_edits(text="good")])
    screen, terminal = pty.openpty()
    agents = ("--agent", "codex", "--agent", "native")
    env = {"TERM": "xterm", "COLUMNS": "100"}
    with user.start("code", "x", *agents, "--all", *CHECK, stderr=terminal, env=env) as running:
        os.close(terminal)
        drawn = b""
        with open(screen, "rb", buffering=0) as shown, pytest.raises(OSError):
            while True:
                drawn += shown.read(65536)
                if b"waits for its turn" in drawn:
                    go.touch()
        table = running.stdout.read()
    assert running.returncode == 0, drawn
    assert table.count("passed") == 2
    assert all(words in drawn for words in (b"progress", b"1 codex", b"2 native", b"100%"))
    assert (user.project / "a.txt").read_text() == "good too"


def test_a_winner_never_overwrites_what_the_user_did_meanwhile(user):
    file = user.write("a.txt", "old\n")
    StandIn(user, "claude-code", [HANG])
    StandIn(user, "codex", [["write", str(file), "mine\n"], *codex_edits(text="good\n")])
    done = user.run(*RACE, *CHECK, "--no-sandbox")
    assert (done.returncode, file.read_text()) == (1, "mine\n")
    assert "clashes with other changes to a.txt" in done.stderr


@pytest.mark.slow
def test_a_crashed_race_leaves_nothing_behind(user):
    commit_all(user)
    before = sorted(user.project.rglob("*"))
    programs = [StandIn(user, name, [HANG]) for name in ("claude-code", "codex")]
    with user.start(*RACE, *CHECK) as running:
        wait_until(lambda: all(program.runs for program in programs))
        running.kill()
    wait_until(lambda: not any(program.is_running for program in programs))
    assert sorted(user.project.rglob("*")) == before
    programs[0].play(claude_edits())
    user.run("code", "x")
    assert copies(user) == []
