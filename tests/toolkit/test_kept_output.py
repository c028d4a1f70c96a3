"""Output that was cut: the file that holds it, who can read that, and what it never holds."""

import contextlib
import os
import re
import stat
import tracemalloc
from pathlib import Path

import pytest

from elelem import Request, Session, coding_tools
from elelem.host.host import Host
from elelem.host.rewinding.files import delete_conversation
from elelem.testing import ScriptedDriver, call
from elelem.workspace import kept_output
from elelem.workspace.worktrees import Worktree, copies_folder
from support import agent
from support.repositories import shell as in_a_shell

LONG = "seq 20000"
WHOLE = "".join(f"{number}\n" for number in range(1, 20_001))


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:
        yield lambda **flags: stack.enter_context(Session(stack.enter_context(Host(**flags))))


def run(session, name, **arguments):
    return session.toolbox.run(name, arguments)


def kept(text):
    return Path(re.search(r" is in (/\S+) \(", text)[1])


def kept_by(session, command, **arguments):
    return kept(run(session, "shell", command=command, **arguments).text)


def long_result(session):
    session.toolbox.add(lambda: WHOLE, name="dump", description="Long.", read_only=True)
    return lambda: run(session, "dump").text


@pytest.mark.parametrize(
    ("backend", "flags"),
    [
        ("bubblewrap", {"yes": True}),
        ("landlock", {"yes": True}),
        ("bubblewrap", {"yes": True, "sandbox": False}),
        pytest.param("bubblewrap", {"plan": True}, marks=pytest.mark.slow),
        pytest.param("landlock", {"plan": True}, marks=pytest.mark.slow),
        pytest.param("bubblewrap", {}, marks=pytest.mark.slow),
        pytest.param("landlock", {}, marks=pytest.mark.slow),
    ],
)
def test_tools_and_commands_read_it_now_and_later(user, start, backend, flags):
    user.write("~/.agents/elelem.toml", f'[shell]\nsandbox = "{backend}"')
    first = start(**flags)
    path = kept_by(first, LONG)
    assert path.read_text() == WHOLE and not path.is_relative_to(user.project)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    for session in (first, start(**flags)):
        assert run(session, "read", path=str(path), offset=9000).text.startswith("9000|9000\n")
        assert run(session, "shell", command=f"sed -n 9000p {path}").text == "9000"
    assert run(first, "search", pattern="^9000$", path=str(path)).text == f"{path}:L9000: 9000"
    assert run(first, "write", path=str(path), content="").is_error
    if first.shell.confined:
        for change in (f"echo >{path}", f"ln -s x {path.parent}/link", f"mv {path.parent} x"):
            assert run(first, "shell", command=change).is_error
        assert os.listdir(path.parent) == [path.name] and path.read_text() == WHOLE


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_a_project_that_holds_the_state_folder(user, start, monkeypatch, backend):
    user.write("~/.agents/elelem.toml", f'[shell]\nsandbox = "{backend}"')
    monkeypatch.setenv("XDG_STATE_HOME", str(user.project / "state"))
    session = start(yes=True)
    path = kept_by(session, LONG)
    assert run(session, "shell", command=f"sed -n 9000p {path}").text == "9000"
    assert run(session, "shell", command=f"echo >{path}").is_error
    assert run(session, "write", path=str(path), content="").is_error
    assert run(session, "shell", command="cat state/elelem/state.db").is_error


def test_a_background_job_and_a_short_output(start):
    session = start(yes=True)
    assert run(session, "shell", command="seq 2").text == "1\n2"
    assert not os.listdir(session.host.output_dir)
    run(session, "shell", command=LONG, background=True)
    assert kept_by(session, "wait %1").read_text() == WHOLE


@pytest.mark.slow
def test_a_private_copy_shares_it_and_another_project_does_not(user, start, monkeypatch):
    user.write("a", "a")
    session = start(yes=True)
    copy = Worktree.create(user.project, copies_folder())
    with copy, session.child(root=copy.path) as child:
        path = kept_by(child, LONG)
        assert path.name.startswith(session.conversation.id)
        for each in (child, session):
            assert run(each, "shell", command=f"sed -n 9000p {path}").text == "9000"
            assert run(each, "read", path=str(path)).text.startswith("1|1\n")
    monkeypatch.chdir(user.write("~/other/a", "a").parent)
    other = start(yes=True)
    assert run(other, "read", path=str(path)).is_error
    assert run(other, "shell", command=f"cat {path}").is_error


def test_no_secret_and_no_denied_history_is_in_it(user, start, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", key := "Zx81kQp20vLm73Rt55")
    user.write("~/.agents/elelem.toml", '[shell]\npass_env = ["SOME_API_KEY"]')
    user.write(".env", "# a remark that is private\nTOKEN=Ab12Cd34Ef56Gh78Ij90\n")
    commit = "git -c user.name=a -c user.email=a@b commit -qm a"
    in_a_shell(user.project, f"git init -q; git add .; {commit}; rm .env")
    session = start(yes=True, sandbox=False)
    middle = "echo $SOME_API_KEY; git show HEAD:.env; git log -p --color=always"
    path = kept_by(session, f"{LONG}; {middle}; {LONG}")
    text = path.read_text()
    assert text.count(WHOLE) == 2 and "[redacted]" in text
    assert not re.search(f"{key}|Ab12Cd34|is private|\x1b", text)
    session.provider = ScriptedDriver(
        call("read", path=str(path), offset=20_001, limit=1),
        call("write", path="copy", content="[redacted]\n"),
        "Done.",
    )
    session.turn("Copy it")
    assert not (user.project / "copy").exists()


def test_only_the_start_of_a_huge_output_is_held(start, monkeypatch):
    monkeypatch.setattr(kept_output, "MAX_CHARACTERS", 100_001)
    session = start(yes=True)
    kept_by(session, LONG)
    tracemalloc.start()
    text = run(session, "shell", command="yes abc | head -c 40000000").text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "limit of 100,001 characters" in text and peak < 8_000_000
    assert kept(text).read_text() == "abc\n" * 25_000 + "[... 39,900,001 characters left out ...]\n"


def test_the_oldest_go_and_reading_one_says_so(start, monkeypatch):
    monkeypatch.setattr(kept_output, "MAX_BYTES", 3 * len(WHOLE))
    dump = long_result(session := start())
    paths = [kept(dump()) for _ in range(3)]
    os.utime(paths[1], (0, paths[0].stat().st_mtime - 60))
    paths.append(kept(dump()))
    assert [path.exists() for path in paths] == [True, False, True, True]
    assert "is gone" in run(session, "read", path=str(paths[1])).text
    monkeypatch.setattr(kept_output, "MAX_BYTES", 2**30)
    os.utime(paths[0], (0, 0))
    assert kept(dump()).read_text() == WHOLE and not paths[0].exists()


def test_it_goes_with_its_conversation(start):
    sessions = start(), start()
    paths = [kept(long_result(session)()) for session in sessions]
    sessions[0].provider = ScriptedDriver("Hello.")
    sessions[0].turn("Hello")
    delete_conversation(sessions[0].host, sessions[0].conversation)
    assert [path.exists() for path in paths] == [False, True]


def test_a_link_in_place_of_the_folder_is_not_followed(user, start):
    dump = long_result(session := start())
    (session.host.project_state_dir / "output").symlink_to(user.project)
    assert "could not be kept" in dump() and not os.listdir(user.project)


@pytest.mark.parametrize("lines", [3_000, pytest.param(20_000, marks=pytest.mark.slow)])
def test_the_checks_output_is_plain_and_kept(start, lines):
    session = start(yes=True, check=rf"printf '\033[31mred\033[0m\n'; seq {lines}; false")
    session.provider = ScriptedDriver("Done.", call("blocked", reason="No."))
    session.turn("Go")
    told = [message.text for message in session.conversation.messages if message.role == "user"]
    assert "\x1b" not in "".join(told)
    assert kept(told[-1]).read_text().split() == ["red", *WHOLE.split()[:lines]]


def test_the_librarys_tools_keep_it_in_no_lasting_place(user):
    tools = coding_tools(user.project)

    def result(name, **arguments):
        driver = ScriptedDriver(call(name, **arguments), "Done.")
        run = Request(driver, model="any", tools=tools, auto_tools=True).run("Go")
        return run.messages[-2].text

    path = kept(result("shell", command=LONG))
    assert result("shell", command=f"sed -n 9000p {path}") == "9000"
    assert result("read", path=str(path)).startswith("1|1\n")
    assert not path.is_relative_to(user.home)


@pytest.mark.slow
def test_from_ask_through_approve_to_history_delete(user, model):
    model(agent.call("shell", command=f"touch a; {LONG}"), agent.say("Done."))
    assert user.run("ask", "Count").returncode == 3
    assert user.run("approve").returncode == 0
    [path] = user.home.glob(".local/state/elelem/projects/*/output/*")
    server = model(agent.call("shell", command=f"grep -c 9000 {path}"), agent.say("Two."))
    assert user.run("ask", "-c", "--yes", "Go on").returncode == 0
    messages = server.requests[-1].body["messages"]
    results = [each["content"] for each in messages if each["role"] == "tool"]
    assert (kept(results[0]), results[1]) == (path, "2")
    assert user.run("history", "delete", path.name.partition("-")[0]).returncode == 0
    assert not path.exists()
