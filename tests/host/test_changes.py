import pytest

from elelem.testing import call as scripted
from elelem.workspace.undo import history
from support.agent import call, finish, one_line, processes_in, say, sent, wait_until


def files(user):
    return {p.name: p.read_bytes() for p in user.project.rglob("*") if p.is_file()}


@pytest.mark.slow
def test_each_undo_goes_back_one_more_turn(user, model):
    user.write("a", b"one\r\n")
    server = model(
        call("edit", path="a", old="one", new="two"), say(),
        call("read", path="a"), say(),
        call("shell", command="rm a; mkdir d; echo new > d/b"), say(repeat=2),
    )  # fmt: skip
    for prompt in ("edit", "look", "command"):
        user.run("ask", "--yes", prompt)
    assert "+new" in user.run("diff").stdout
    assert '"command"' in user.run("undo").stdout and files(user) == {"a": b"two\r\n"}
    assert "+two" in user.run("diff").stdout
    user.run("undo")
    assert files(user) == {"a": b"one\r\n"} and not (user.project / "d").exists()
    assert "nothing to undo" in one_line(user.run("undo"))
    user.run("ask", "-c", "next")
    assert "undone your changes" in sent(server)[-2]["content"]


@pytest.mark.slow
def test_undo_names_a_conflict_and_can_go_past_it(user, model):
    model(
        call("shell", command="echo 1 > z"), say(), call("shell", command="echo 1 | tee a b"), say()
    )
    user.run("ask", "--yes", "first")
    user.run("ask", "--yes", "second")
    user.write("b", "mine")
    assert " b" in one_line(user.run("undo"))
    assert files(user) == {"z": b"1\n", "a": b"1\n", "b": b"mine"}
    user.run("undo", "--skip")
    user.run("undo")
    assert files(user) == {"a": b"1\n", "b": b"mine"}


def test_a_turn_whose_copies_are_gone_says_so_and_leaves_the_file(user, model):
    user.write("a", "0")
    model(call("write", path="a", content="1"), say())
    user.run("ask", "--yes", "first")
    for kept in user.home.glob(".local/state/elelem/projects/*/undo/*/=*"):
        kept.unlink()
    assert "no copy is kept: a" in user.run("undo").stdout and files(user) == {"a": b"1"}


@pytest.mark.slow
def test_what_the_user_did_while_a_turn_waited_is_not_the_turns(user, model):
    model(call("write", path="a", content="1"), call("write", path="b", content="2"), say())
    user.run("ask", "go")
    user.run("approve")
    user.write("mine", "3")
    user.run("approve")
    user.write("a", "changed")
    one_line(user.run("undo"))
    assert files(user) == {"a": b"changed", "b": b"2", "mine": b"3"}
    user.write("a", "1")
    user.run("undo")
    assert files(user) == {"mine": b"3"}


def test_an_edit_of_an_ignored_file_can_be_undone(user, agent):
    user.write(".gitignore", "*.cfg\n")
    file = user.write("local.cfg", "old")
    edit = scripted("edit", path="local.cfg", old="old", new="new")
    session = agent(scripted("shell", command="true"), edit, "Done.", yes=True)
    session.turn("go")
    assert file.read_text() == "new"
    prompt, undone = session.undo()
    assert (file.read_text(), prompt.text, session.conversation.messages) == ("old", "go", [])
    assert [change.path for change in undone.files] == ["local.cfg"]


def test_a_killed_turn_can_be_undone_but_not_over_later_work(user, model):
    server = model(call("write", path="a", content="agent"), say(delay=60))
    process = user.start("ask", "--yes", "go")
    wait_until(lambda: len(server.requests) == 2)
    assert "still running" in one_line(user.run("undo"))
    process.kill()
    finish(process)
    wait_until(lambda: not processes_in(user.project))
    assert "+agent" in user.run("diff").stdout
    user.write("mine", "later")
    user.write("a", "later")
    assert "'a'" in one_line(user.run("undo"))
    user.write("a", "agent")
    assert user.run("undo").returncode == 0 and files(user) == {"mine": b"later"}


def test_a_turn_that_only_reads_stores_nothing_for_undo(user, model):
    user.write("a", "text")
    model(call("read", path="a"), call("shell", command="cat a > $TMPDIR/a"), say())
    assert user.run("ask", "--yes", "go").returncode == 0
    stored = user.home.glob(".local/state/elelem/projects/*/**/*")
    assert [path.name for path in stored] == ["output"]  # an empty folder that the sandbox shows


def test_old_turns_are_pruned_and_recent_ones_still_undo(user, agent, monkeypatch):
    monkeypatch.setattr(history, "KEPT_TURNS", 3)
    turns = [
        each for n in range(5) for each in (scripted("write", path=str(n), content=""), "Done.")
    ]
    session = agent(*turns, yes=True)
    for _ in range(5):
        session.turn("go")
    while session.host.changes.undo():
        pass
    assert sorted(files(user)) == ["0", "1"]


def test_in_a_subfolder_undo_says_where_the_turns_are(user, model):
    model(call("write", path="pkg/a", content="1"), say())
    user.run("ask", "--yes", "write")
    for verb in ("undo", "diff"):
        assert f"run in {user.project}," in user.run(verb, cwd=user.project / "pkg").stderr
