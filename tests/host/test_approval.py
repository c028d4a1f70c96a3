"""Consent that survives the process."""

import pytest

from support.agent import call, calls, finish, one_line, results, say, sent


def test_without_yes_nothing_changes_and_the_exact_calls_are_shown(user, model):
    user.write("a.py", "x = 1\n")
    server = model(
        calls(
            ("read", {"path": "a.py"}),
            ("edit", {"path": "a.py", "old": "1", "new": "2"}),
            ("edit", {"path": "a.py", "old": "2", "new": "3"}),
            ("read", {"path": "a.py"}),
            ("shell", {"command": "cp a.py b.py"}),
        ),
        say(),
    )
    waiting = user.run("ask", "go")
    assert (waiting.returncode, waiting.stdout) == (3, "")
    assert "-x = 1\n+x = 2" in waiting.stderr and "cp a.py b.py" in waiting.stderr
    assert waiting.stderr.count("Waiting for approval") == 3
    assert {p.name: p.read_text() for p in user.project.iterdir()} == {"a.py": "x = 1\n"}
    assert "[waiting]" in user.run("history").stdout

    approved = user.run("approve")
    assert (approved.returncode, approved.stdout) == (0, "Done.\n")
    assert (user.project / "b.py").read_text() == "x = 3\n"
    assert "x = 1" in results(server)[0] and "x = 3" in results(server)[3]
    assert sent(server)[:2] == sent(server, 0)


def test_approve_covers_only_the_calls_that_were_waiting(user, model):
    model(call("write", path="a", content=""), call("write", path="b", content=""), say())
    user.run("ask", "go")
    assert user.run("approve").returncode == 3
    assert [path.name for path in user.project.iterdir()] == ["a"]
    assert "added    a\n  added    b" in user.run("approve").stderr
    user.run("undo")
    assert not list(user.project.iterdir())


def test_deny_tells_the_model_why(user, model):
    server = model(call("shell", command="touch x"), say("Very well."))
    user.run("ask", "go")
    assert user.run("deny", "--reason", "not on a Friday").stdout == "Very well.\n"
    assert "not on a Friday" in results(server)[0] and not (user.project / "x").exists()


@pytest.mark.slow
def test_racing_approvals_run_the_call_once(user, model):
    model(call("shell", command="echo ran >> log"), say())
    user.run("ask", "go")
    outcomes = [finish(process) for process in [user.start("approve") for _ in range(4)]]
    assert sorted(outcome.returncode for outcome in outcomes) == [0, 1, 1, 1]
    assert (user.project / "log").read_text() == "ran\n"


def test_approve_goes_on_with_the_first_commands_flags(user, model, tmp_path):
    plugin = user.write(
        "~/mine.py",
        "def register(r): r.setup('m', lambda s: s.toolbox.add(lambda: 'pong', name='ping'))",
    )
    server = model(call("ping"), say(repeat=4))
    user.run("ask", "--model", "special", "--plugin", str(plugin), "--check", "false", "go")
    assert user.run("approve").returncode == 4
    assert results(server) == ["pong"] and server.requests[-1].body["model"] == "special"


def test_a_named_conversation_can_be_approved_after_others(user, model):
    model(call("write", path="a", content=""), say("Other."), say())
    name = user.run("ask", "first").stderr.partition("elelem approve ")[2].partition("`")[0]
    user.run("ask", "second")
    assert "nothing is waiting" in one_line(user.run("approve"))
    assert user.run("approve", name[:6]).returncode == 0 and (user.project / "a").exists()


def test_a_new_prompt_abandons_the_waiting_calls(user, model):
    server = model(call("shell", command="touch x"), say())
    user.run("ask", "go")
    assert user.run("ask", "-c", "--yes", "never mind").returncode == 0
    assert "Not run" in results(server)[0] and not (user.project / "x").exists()
    assert "nothing is waiting" in one_line(user.run("approve"))


def test_the_users_change_while_approval_is_pending_survives(user, model):
    file = user.write("a.txt", "old\n")
    server = model(
        call("read", path="a.txt"), call("write", path="a.txt", content="agent\n"), say()
    )
    assert user.run("ask", "go").returncode == 3
    file.write_text("mine\n")
    user.run("approve")
    assert file.read_text() == "mine\n" and "read" in results(server)[1].lower()


def test_a_file_read_before_the_pause_can_be_written_after_it(user, model):
    file = user.write("a.txt", "old\n")
    model(call("read", path="a.txt"), call("write", path="a.txt", content="agent\n"), say())
    user.run("ask", "go")
    user.run("approve")
    assert file.read_text() == "agent\n"


@pytest.mark.parametrize("how", ["rule", "plan"])
def test_what_forbids_a_call_since_it_waited_beats_the_approval(user, model, how):
    server = model(call("write", path="x", content=""), say())
    user.run("ask", "go")
    if how == "rule":
        user.write("~/.agents/elelem.toml", '[permissions]\ndeny = ["write"]')
    user.run("approve", *["--plan"] * (how == "plan"))
    assert "Refused" in results(server)[0] and not (user.project / "x").exists()


def test_an_edit_that_cannot_apply_is_not_put_to_the_user(user, model):
    user.write("a", "x\n")
    model(call("edit", path="a", old="absent", new="y"), say())
    assert user.run("ask", "go").returncode == 0


def test_approve_does_not_load_a_plugin_that_has_changed_since(user, model):
    plugin = user.write("mine.py", "def register(r): pass")
    model(call("shell", command="touch x"), say())
    user.run("ask", "--plugin", "mine.py", "go")
    plugin.write_text("open('ran', 'w')\ndef register(r): pass")
    assert "has changed" in one_line(user.run("approve")) and not (user.project / "ran").exists()
    assert user.run("approve", "--plugin", "mine.py").returncode == 0


def test_a_key_in_a_waiting_call_is_neither_saved_nor_lost(user, model):
    secret = {"APP_SECRET": 'decoy "value"'}
    model(call("write", path="a", content='x = decoy "value"'), say())
    user.run("ask", "go", env=secret)
    saved = b"".join(p.read_bytes() for p in user.home.rglob("state.db*"))
    assert b"x = " in saved and b"decoy" not in saved
    assert "set APP_SECRET" in one_line(user.run("approve"))
    assert user.run("approve", env=secret).returncode == 0
    assert (user.project / "a").read_text() == 'x = decoy "value"'


def test_a_sub_agent_is_approved_in_the_folder_where_it_stopped(user, model):
    user.write("src/keep", "")
    write = call("write", path="a", content="x")
    model(call("task", prompt="p"), call("cd", path="src"), write, say(repeat=2))
    assert "+++ b/src/a" in user.run("ask", "go").stderr
    user.run("approve")
    assert list(user.project.rglob("a")) == [user.project / "src/a"]


@pytest.mark.slow
def test_a_sub_agent_can_wait_again_after_a_reply_broke_off(user, model):
    first, second = (call("shell", command=f"echo {n} >> log") for n in (1, 2))
    model(call("task", prompt="p"), first, say(chunk=1, cut_after=3), second, say(repeat=2))
    steps = [("ask", "go"), ("approve",), ("approve",)]
    assert [user.run(*step).returncode for step in steps] == [3, 3, 0]
    assert (user.project / "log").read_text() == "1\n2\n"
