import random
import sqlite3
import stat
import time
from pathlib import Path

import pytest

from elelem import Message
from elelem.host.host import Host
from support.agent import (
    call,
    calls,
    exported,
    finish,
    one_line,
    processes_in,
    results,
    say,
    sent,
    wait_until,
)


def state(user):
    return user.home / ".local/state/elelem"


def test_continue_resends_the_same_prefix(user, model):
    user.write("a", "text")
    server = model(call("read", path="a"), say("One."), say("Two."))
    user.run("ask", "first")
    user.run("ask", "-c", "second")
    assert sent(server)[: len(sent(server, 1))] == sent(server, 1)
    assert server.requests[0].body["tools"] == server.requests[2].body["tools"]
    assert stat.S_IMODE(state(user).stat().st_mode) == 0o700


@pytest.mark.slow
def test_history_is_per_project_and_lists_shows_exports_and_deletes(user, model):
    server = model(say("Apples."), say("Pears."), say("More."))
    user.run("ask", "first topic")
    user.run("ask", "second topic")
    newest, oldest = (line.split()[0] for line in user.run("history").stdout.splitlines())
    assert "Apples." in user.run("history", "show", oldest).stdout
    assert [m["text"] for m in exported(user, newest)] == ["second topic", "Pears."]
    user.run("ask", "--resume", oldest, "again")
    assert sent(server)[2]["content"] == "Apples."
    assert "no conversations" in user.run("history", cwd=user.home).stdout
    assert "no conversation" in one_line(user.run("history", "show", oldest, cwd=user.home))
    assert user.run("history", "delete", oldest).returncode == 0
    assert user.run("history").stdout.split()[0] == newest
    assert not any(b"Apples." in p.read_bytes() for p in state(user).glob("state.db*"))


def test_after_a_kill_each_call_has_a_truthful_result_and_none_runs_again(user, model):
    commands = ["echo one", "echo ran >> log; sleep 300", "touch third"]
    server = model(calls(*(("shell", {"command": each}) for each in commands)), say())
    process = user.start("ask", "--yes", "go")
    wait_until(lambda: (user.project / "log").exists() and (user.project / "log").read_text())
    assert "another elelem" in one_line(user.run("ask", "-c", "me too"))
    process.kill()
    finish(process)
    wait_until(lambda: not processes_in(user.project))
    assert user.run("ask", "-c", "--yes", "and now?").returncode == 0
    first, second, third = results(server)
    assert first == "one" and "Interrupted" in second and "Not run" in third
    assert {p.name: p.read_text() for p in user.project.iterdir()} == {"log": "ran\n"}


@pytest.mark.slow
def test_kills_at_random_moments_lose_no_message_and_repeat_no_call(user, model):
    rng = random.Random(7)
    server = model(say(), *(call("shell", command=f"echo {n} >> log") for n in range(3000)))
    user.run("ask", "start")
    for _ in range(5):
        goal = len(server.requests) + rng.randint(1, 6)
        process = user.start("ask", "-c", "--yes", "go on")
        wait_until(lambda goal=goal: len(server.requests) >= goal)
        time.sleep(rng.random() * 0.02)
        process.kill()
        finish(process)
        assert len(exported(user)) >= len(sent(server)) - 1
    assert {request.kind for request in server.requests} == {"turn"}
    wait_until(lambda: not processes_in(user.project))
    lines = (user.project / "log").read_text().split()
    assert lines and len(lines) == len(set(lines))


def test_keys_never_reach_saved_state(user, model):
    user.write("notes", "the key is sk-test-key-0123")
    model(call("read", path="notes"), call("shell", command="echo sk-test-key-0123 > a"))
    assert user.run("ask", "my key is sk-test-key-0123").returncode == 3
    files = [path for path in state(user).rglob("*") if path.is_file()]
    assert files and not any(b"sk-test-key-0123" in path.read_bytes() for path in files)


def test_a_newer_or_damaged_database_is_left_alone(user):
    user.run("history")
    path = state(user) / "state.db"
    with sqlite3.connect(path) as connection:
        connection.execute("PRAGMA user_version = 99")
    connection.close()
    assert "newer elelem" in one_line(user.run("history"))
    path.write_bytes(b"not a database" * 100)
    assert "move it aside" in one_line(user.run("history"))
    assert path.read_bytes() == b"not a database" * 100


def test_format_1_opens_whole(user, model):
    """The dump is what format 1 wrote. It stays as it is: later formats must migrate it."""
    dump = (Path(__file__).parent / "formats/state-1.sql").read_text()
    state(user).mkdir(parents=True)
    connection = sqlite3.connect(state(user) / "state.db")
    connection.executescript(dump.replace("@PROJECT@", bytes(user.project).hex()))
    connection.close()
    server = model(say())
    assert user.run("approve", "--model", "gpt-5.2").stdout == "Done.\n"
    assert (user.project / "b.txt").read_text() == "saved\n"
    assert [m["role"] for m in sent(server)[1:]] == ["user", *["assistant", "tool"] * 2]


def test_rewinding_goes_back_across_a_compaction(agent):
    session = agent("One.", "Two.", "The summary.", "Three.")
    session.turn("first")
    session.turn("second")
    conversation = session.conversation
    conversation.rewrite([Message.user("The summary.")])
    session.turn("third")
    assert conversation.rewind().text == "third"
    assert [m.text for m in conversation.messages] == ["The summary."]
    assert conversation.rewind().text == "second"
    assert [m.text for m in conversation.messages] == ["first", "One."]
    assert conversation.everything() == conversation.messages


def test_another_process_sees_each_message_however_soon_it_follows(user, agent):
    with Host(user.project) as one, Host(user.project) as other:
        written = one.conversations.new()
        written.add(Message.user("go"), starts_turn=True)
        read = other.conversations.open(written.id)
        for number in range(3):
            written.seen["file"] = f"digest {number}"
            written.add(Message.assistant(str(number)))
            read.refresh()
            assert (read.messages, read.seen) == (written.messages, written.seen)
