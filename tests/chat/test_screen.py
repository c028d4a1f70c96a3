"""What the user sees."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from support.agent import call, calls, say
from support.docs import ROOT
from support.terminal import ENTER, ctrl

REPLY = """# Title

Some **bold** and `code` in __init__.py, and a [link](http://example.com/a).

- an item that is long enough to need a second row at forty columns

```python
def area(r):
    '''One
    two if'''
    return 42
```

| name | size |
|------|-----:|
| tiny | 7 |
"""
THINKER = """
from elelem.events import Event
from elelem.testing import ScriptedDriver, Turn

class Odd(Event, frozen=True):
    what: str

def register(registry):
    driver = ScriptedDriver(Turn(text="The answer.", reasoning="Let me ponder."))
    registry.provider("thinker", lambda model=None: driver)
    registry.setup("odd", lambda session: session.before_turn(lambda: speak(session)))

def speak(session):
    session.emit(Odd("unheard of"))
    print("printed by a plugin")
"""


def until_exists(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"


def test_markdown_is_rendered_and_the_status_line_counts(chat, model):
    model(say(REPLY, chunk=3, usage=[40_000, 1000]))
    terminal = chat("--model", "gpt-5", priced=True)
    terminal.ask("hello", "tiny")
    assert "Some bold and code in __init__.py, and a link (http://example.com/a)." in terminal.text
    assert re.search(r"name +size\n─+\ntiny +7", terminal.text)
    assert "```" not in terminal.text
    assert terminal.cell("Title").bold and terminal.cell("bold").bold
    colours = [terminal.cell(text).fg for text in ("code", "def", "if'''", "return", "42")]
    assert colours == ["cyan", "blue", "green", "blue", "brown"]
    terminal.wait_for("gpt-5 · 10% of 400k · $0.0600")
    assert "?1049h" not in terminal.raw  # the alternate screen
    assert terminal.text.count("Title") == 1


def test_a_reply_shows_while_it_streams(chat, model):
    model(say("The start of a line " + "that goes on " * 5000, chunk=20, pace=0.05))
    terminal = chat()
    terminal.ready()
    terminal.send("hello")
    terminal.wait_for("The start of a line that goes on")
    assert "Writing" in terminal.text


def test_thinking_is_dim_and_a_plugins_events_and_prints_do_no_harm(chat, user):
    user.write("~/.agents/plugins/thinker.py", THINKER)
    terminal = chat("-p", "thinker")
    terminal.ask("hello", "The answer.")
    assert terminal.cell("Let me ponder.").blink and not terminal.cell("The answer.").blink
    assert "> hello\n\nprinted by a plugin\n\nLet me ponder.\n\nThe answer.\n\n>" in terminal.text


def test_calls_show_live_output_diffs_errors_and_a_sub_agents_work(chat, model, user):
    user.write("a.py", "x = 1\n")
    model(
        call("shell", command=f"seq 100 120; {until_exists('go')}; exit 3"),
        call("edit", path="a.py", old="1", new="2"),
        call("task", prompt="look around"),
        calls(("read", {"path": "gone.txt"}), text="private musing"),
        say("a report"),
        say("All done."),
    )
    terminal = chat("--yes")
    terminal.ready()
    terminal.send("work")
    terminal.wait_for("│ 120")
    terminal.wait_for("Running shell")
    user.write("go", "")
    terminal.wait_for("Changed a.py")
    assert "  │ … 15 earlier lines\n  │ 115" in terminal.text
    assert "  │ 120\n  ✗ Exit status 3.\n• edit a.py" in terminal.text
    assert (terminal.cell("-x = 1").fg, terminal.cell("+x = 2").fg) == ("red", "green")
    assert "• task look around\n  • read gone.txt\n    ✗ gone.txt does not exist" in terminal.text
    assert "private musing" not in terminal.text


@pytest.mark.slow
def test_control_codes_never_reach_the_terminal(chat, model, user):
    user.write("evil.txt", "old\x1b]0;title\x07\n")
    model(
        calls(
            ("shell", {"command": "touch rm-everything #\r\x1b[2Kls"}),
            ("shell", {"command": r"printf 'a\033[2Jb\033]52;c;eA==\007\302\233c\n'"}),
            ("edit", {"path": "evil.txt", "old": "old", "new": "new\x1b[3J"}),
            ("no\x1b[9Atool", {"path": "\x1b[9B"}),
            text="Hi \x1b[2J &#13;&#x202e; [a](http://x/&#27;[2J)\n```sh\n\x1b[2J\n```",
        ),
        say("Finished."),
    )
    terminal = chat()
    terminal.ready()
    terminal.send("go")
    terminal.wait_for(r"• shell touch rm-everything #\r\x1b[2Kls")
    terminal.answer("n")
    terminal.wait_for(r"+new\x1b[3J\x1b]0;title\x07")
    terminal.answer("y")
    terminal.wait_for("Finished.")
    terminal.ask("/diff", r"-old\x1b]0;title\x07")
    terminal.ask("!cat evil.txt", r"new\x1b[3J")
    assert r"a\x1b[2Jb\x1b]52;c;eA==\x07\x9bc" in terminal.text
    for code in ("\x1b[2J", "\x1b[3J", "\x1b[2K", "\x1b]", "\x07", "\x9b", "\u202e"):
        assert code not in terminal.raw
    assert "\x1b[9Atool" not in terminal.raw


def test_a_narrow_terminal_without_colour_and_a_resize(chat, model):
    model(say(REPLY, repeat=2))
    terminal = chat(columns=40, lines=12, env={"NO_COLOR": "1"})
    terminal.ask("hello", "tiny")
    assert "- an item that is long enough to need a\n  second row at forty columns" in terminal.text
    terminal.type("a draft that outlasts it")
    terminal.resize(100, 12)
    terminal.press(ENTER)
    terminal.wait_for("- an item that is long enough to need a second row at forty columns")
    assert "> a draft that outlasts it" in terminal.text
    assert {cell.fg for row in terminal.screen.rows() for cell in row} == {"default"}


def test_a_dumb_terminal_gets_plain_lines(chat, model, user):
    server = model(
        call("write", path="a.txt", content="hi\n"),
        say("**Wrote** it."),
        say(delay=600),
        say("Yes"),
    )
    terminal = chat(env={"TERM": "dumb"})
    terminal.ready()
    terminal.press(f"write{ENTER}y{ENTER}")  # this y was typed before any question
    terminal.wait_for("Allow write?")
    assert not (user.project / "a.txt").exists()
    terminal.press(f"yes{ENTER}")
    terminal.until(lambda: len(server.requests) == 3)
    assert server.requests[2].body["messages"][-1]["content"] == "y"
    terminal.press(ctrl("c"))
    terminal.wait_for("Interrupted.")
    terminal.ready()
    terminal.press(ctrl("d"))
    assert terminal.status() == 0
    assert "**Wrote** it." in terminal.text and "\x1b" not in terminal.raw
    assert (user.project / "a.txt").read_text() == "hi\n"


def test_the_check_and_a_failed_turn_are_reported_and_the_chat_goes_on(chat, model):
    model({"status": 401, "message": "bad key"}, say("Mended."))
    terminal = chat("--check", "echo checked-fine")
    terminal.ask("one", "bad key")
    terminal.ask("two", "unbroken: the check passes")
    assert "• check echo checked-fine\n  │ checked-fine" in terminal.text


def test_the_picture_is_made_from_a_run(tmp_path):
    script, environment = ROOT / "scripts/picture.py", {"PYTHONPATH": str(ROOT / "tests")}
    subprocess.run([sys.executable, script, tmp_path / "chat.svg"], env=environment, check=True)
    shown = "".join(ElementTree.parse(tmp_path / "chat.svg").getroot().itertext())
    shown = shown.replace("\u00a0", " ")
    assert "│ OK" in shown and "Allow shell?" in shown
