"""Text that a user gives is UTF-8 or is refused, and a piped chat's status tells how it went."""

import os

import pytest

from elelem.base.user_text import NotUtf8, user_text
from support.agent import say, sent

LATIN = "Müller".encode("cp1252")


def test_a_bom_and_crlf_are_fine_and_other_encodings_are_named():
    assert user_text("\ufeffMüller\r\n\ufffd".encode(), "it") == "Müller\n\ufffd"
    with pytest.raises(NotUtf8, match=r"x is not UTF-8 text: line 2 has bytes .* WINDOWS-1252"):
        user_text(b"a\n" + LATIN, "x")
    with pytest.raises(NotUtf8, match="line 2 has NUL bytes, as UTF-16"):
        user_text(b"a\n" + "b\n".encode("utf-16-le"), "x")
    with pytest.raises(NotUtf8, match="it has bytes of another encoding"):
        user_text(LATIN.decode(errors="surrogateescape"), "x")


@pytest.mark.parametrize(
    "arguments",
    [
        ("ask", "go"),
        pytest.param(("chat",), marks=pytest.mark.slow),
        pytest.param(("ask", LATIN), marks=pytest.mark.slow),
        pytest.param(("code", LATIN), marks=pytest.mark.slow),
        pytest.param(("deny", "--reason", LATIN), marks=pytest.mark.slow),
        pytest.param(("ask", "--system-prompt", LATIN, "go"), marks=pytest.mark.slow),
        pytest.param(("run", "a", "b", "--input", b'{"a":"%s"}' % LATIN), marks=pytest.mark.slow),
    ],
    ids=["piped", "chat", "prompt", "task", "reason", "system", "input"],
)
def test_other_encodings_are_refused_before_any_request(user, model, arguments):
    server = model(say())
    piped = LATIN + b"\nmore\n" if arguments in [("ask", "go"), ("chat",)] else b""
    done = user.run(*map(os.fsdecode, arguments), input=piped, text=False)
    assert done.returncode == 2 and b"is not UTF-8 text" in done.stderr and not server.requests


def test_files_in_other_encodings_are_left_out_with_the_cause(user, model):
    wide = "Use tabs.\n".encode("utf-16-le")
    user.write("AGENTS.md", b"Rules.\n" + wide)
    user.write(".agents/skills/s/SKILL.md", b"---\nname: s\ndescription: d\n---\n" + wide)
    user.write("names.txt", LATIN)
    user.write("real.txt", "a real \ufffd")
    server = model(say())
    done = user.run("chat", input="\ufeffsee @names.txt @real.txt\r\n")
    said, body = done.stdout + done.stderr, repr(sent(server))
    assert said.count("is not UTF-8 text") == 3 and done.returncode == 0
    assert "\\x00" not in body and "ller" not in body and "a real \ufffd" in body


def test_a_piped_chat_exits_with_the_status_of_the_turn_that_failed(user, model):
    model({"status": 401}, say("Fine."))
    done = user.run("chat", input="one\ntwo\n")
    assert done.returncode == 1 and "Fine." in done.stdout


@pytest.mark.slow
def test_a_piped_chat_exits_4_for_a_failed_check_and_0_for_a_failed_command(user, model):
    model(say(repeat=9))
    assert user.run("chat", "--yes", "--check", "false", input="go\n").returncode == 4
    assert user.run("chat", input="/resume nothing\n").returncode == 0
