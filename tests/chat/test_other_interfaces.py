"""Pipes, and somebody else's Input or Output."""

import json

from support.agent import call, one_line, results, say, sent
from support.docs import blocks
from support.terminal import ENTER


def test_pipes_make_a_plain_chat(model, user):
    server = model(
        say("**First**\x1b[2J"),
        call("shell", command="echo from-the-shell"),
        say("Second"),
        call("write", path="a", content=""),
        say("Third"),
    )
    result = user.run(input="\ufeffone\r\n\r\ntwo\nthree")
    assert result.returncode == 0
    assert "**First**\\x1b[2J\n" in result.stdout and "\x1b" not in result.stdout + result.stderr
    assert "• shell echo from-the-shell\n  │ from-the-shell\n\nSecond" in result.stdout
    assert [m["content"] for m in sent(server) if m["role"] == "user"] == ["one", "two", "three"]
    assert "denied" in results(server)[-1] and not (user.project / "a").exists()


def test_json_gives_only_events(model, user):
    model(say("Hello."))
    lines = user.run("--json", input="hi\n").stdout.splitlines()
    assert json.loads(lines[-1])["result"]["text"] == "Hello."
    assert all("type" in json.loads(line) for line in lines)


def test_a_prompt_on_the_command_line_is_pointed_to_ask(user):
    assert "elelem ask" in one_line(user.run("chat", "fix it"), 2)


def test_the_manuals_output_works_with_the_terminals_input(chat, model, user):
    user.write("~/.agents/plugins/mine.py", blocks("docs/chat.md")[0])
    model(call("write", path="a", content="new\n"), say("quiet words"))
    terminal = chat()
    terminal.ready()
    terminal.send("go")
    terminal.wait_for("+new")
    terminal.answer("y")
    terminal.wait_for("QUIET WORDS")
    terminal.ask("/plan", "PLAN MODE IS ON")


def test_the_manuals_input_works_with_the_terminals_output(chat, model, user):
    user.write("~/.agents/plugins/mine.py", blocks("docs/chat.md")[1])
    model(call("shell", command="echo live-$((1+1)) | tee a"), say("**Loud** words"))
    terminal = chat()
    terminal.until(lambda: terminal.line == "you >")
    terminal.press(f"go{ENTER}")
    terminal.wait_for("Allow shell?")
    terminal.press(f"y{ENTER}")
    terminal.wait_for("Loud words")
    assert terminal.cell("Loud").bold and "│ live-2" in terminal.text
    terminal.press(f"/exit{ENTER}")
    assert terminal.status() == 0
