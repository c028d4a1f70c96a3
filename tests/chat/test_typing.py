"""What keys do."""

import json
import signal
import sys

import pytest

from support.agent import call, processes_in, results, say, sent, wait_until
from support.pictures import picture
from support.terminal import ENTER, ESC, TAB, UP, ctrl, pasted

PNG = picture()
WAIT = "echo started; until [ -e go ]; do sleep 0.02; done"


def last_said(server):
    return sent(server)[-1]["content"]


def test_a_message_may_have_several_lines(chat, model):
    server = model(say("Got it.", repeat=9))
    terminal = chat()
    terminal.press(f"typed early{ENTER}")
    terminal.wait_for("Got it.")
    assert last_said(server) == "typed early"
    ways = {
        "one\ntwo\nthree": [pasted("one\r\ntwo\rthree")],
        "raw\n\tpaste\nof three": ["raw\r\tpaste\r\nof three"],
        "alt\nenter": ["alt", ESC + ENTER, "enter"],
        "shift\nenter": ["shift", "\x1b[13;2u", "enter"],
        "back\nslash": ["back\\", ENTER, "slash"],
        "control\nj": ["control", ctrl("j"), "j"],
    }
    for count, (expected, steps) in enumerate(ways.items(), 2):
        terminal.ready()
        for keys in steps:
            before = terminal.line
            terminal.press(keys)
            terminal.until(lambda before=before: terminal.line != before)
        terminal.until(lambda expected=expected: terminal.line.strip() == expected.split("\n")[-1])
        terminal.press(ENTER)
        terminal.until(lambda count=count: terminal.text.count("Got it.") == count)
        assert last_said(server) == expected
    assert len(server.requests) == 7


def test_history_is_private_searchable_and_kept_for_the_next_chat(chat, model, user):
    model(say("Got it.", repeat=9))
    first = chat()
    first.ask("my key is sk-test-key-0123 okay", "Got it.")
    first.ask("second message", "Got it.")
    first.type("never sent")
    first.press(ctrl("c") * 3)
    assert first.status() == 0
    [file] = user.home.glob(".local/state/elelem/projects/*/input-history.jsonl")
    assert file.stat().st_mode & 0o777 == 0o600
    stored = [json.loads(line) for line in file.read_text().splitlines()]
    assert stored == [{"version": 1}, "my key is [redacted] okay", "second message", "never sent"]

    second = chat()
    second.wait_for("% of")
    second.press(UP)
    second.until(lambda: second.line == "> never sent")
    second.press(ctrl("r") + "KEY")
    second.wait_for("> my key is [redacted] okay")
    second.press(ENTER)
    second.until(lambda: second.line == "> my key is [redacted] okay")


def test_commands_arguments_and_paths_complete_and_paths_attach(chat, model, user):
    user.write("src/deep/widget.py", "SIZE = 7\n")
    user.write("shot one.png", PNG)
    server = model(say("Seen."))
    terminal = chat("--model", "gpt-5")
    terminal.ready()

    def complete(typed, offered, result):
        terminal.type(typed)
        terminal.wait_for(offered)
        terminal.press(TAB)
        terminal.until(lambda: terminal.line == result)

    complete("/eff", "how hard", "> /effort")
    complete(" hi", "high", "> /effort high")
    terminal.press(ENTER)
    terminal.wait_for("gpt-5 high")
    terminal.type("in sr")
    terminal.press(TAB)
    terminal.until(lambda: terminal.line == "> in src/")
    complete(" see @widg", "src/deep/widget.py", "> in src/ see @src/deep/widget.py")
    complete(" @sho", "shot one.png", '> in src/ see @src/deep/widget.py @"shot one.png"')
    terminal.send(" please")
    terminal.wait_for("Seen.")
    parts = last_said(server)
    assert "1|SIZE = 7" in parts[1]["text"]
    assert parts[-1]["image_url"]["url"].startswith("data:image/png;base64,")
    assert server.requests[-1].body["reasoning_effort"] == "high"


def test_the_editor_writes_the_message(chat, model, user):
    editor = user.write("~/edit", '#!/bin/sh\nsed -i "s/rough/polished/" "$1"\n')
    editor.chmod(0o755)
    server = model(say("Got it."))
    terminal = chat(env={"EDITOR": str(editor)})
    terminal.ready()
    terminal.type("a rough draft")
    terminal.press(ctrl("g"))
    terminal.until(lambda: terminal.line == "> a polished draft")
    terminal.press(ENTER)
    terminal.wait_for("Got it.")
    assert last_said(server) == "a polished draft"


def test_a_message_typed_during_a_turn_joins_the_next_round(chat, model, user):
    server = model(call("shell", command=WAIT), say("Both done."))
    terminal = chat("--yes")
    terminal.ready()
    terminal.send("work")
    terminal.wait_for("│ started")
    terminal.send("and the docs")
    terminal.send("/cost")
    terminal.type("half a thought")
    terminal.wait_for("queued: and the docs\n  queued: /cost")
    user.write("go", "")
    terminal.wait_for("from the cache")
    assert [message["role"] for message in sent(server)[-2:]] == ["tool", "user"]
    assert last_said(server) == "and the docs" and len(server.requests) == 2
    assert "> and the docs\n\nBoth done." in terminal.text
    assert terminal.line == "> half a thought"


def test_esc_and_ctrl_c_stop_only_the_turn_and_give_back_what_was_queued(chat, model, user):
    server = model(call("shell", command=WAIT), say(delay=600), say("Still here."))
    terminal = chat("--yes")
    terminal.ready()
    terminal.send("work")
    terminal.wait_for("│ started")
    terminal.send("queued words")
    terminal.press(ESC)
    terminal.until(lambda: terminal.line == "> queued words")
    assert "Interrupted." in terminal.text
    terminal.press(ENTER)
    terminal.until(lambda: len(server.requests) == 2)
    terminal.press(ctrl("c"))
    terminal.until(lambda: terminal.text.count("Interrupted.") == 2)

    terminal.ready()
    terminal.send("!echo own-$$; sleep 600")
    terminal.until(lambda: terminal.text.count("own-") == 2)
    terminal.press(ESC)
    terminal.until(lambda: terminal.text.count("Interrupted.") == 3)
    terminal.ask("again", "Still here.")  # the server refuses a call that has no result
    assert "started" in results(server)[0]
    assert [m["content"] for m in sent(server)].count("queued words") == 1
    terminal.press(ctrl("d"))
    assert terminal.status() == 0 and terminal.restored
    wait_until(lambda: not processes_in(user.project))


@pytest.mark.parametrize("way", ["/exit", "terminate", "hang up", "crash"])
@pytest.mark.slow
def test_every_way_out_restores_the_terminal_and_leaves_no_process(chat, model, user, way):
    user.write(
        "~/.agents/plugins/crash.py",
        "import sys\ndef register(registry):\n"
        "    registry.setup('c', lambda s: s.commands.register('crash', lambda _: sys.exit(7)))",
    )
    model(call("shell", command=WAIT))
    terminal = chat("--yes")
    terminal.ready()
    if way in ("/exit", "crash"):
        terminal.press(f"/{way.lstrip('/')}{ENTER}")
        assert terminal.status() == (0 if way == "/exit" else 7)
    else:
        terminal.send("work")
        terminal.wait_for("│ started")
        if way == "hang up":
            terminal.hang_up()
            terminal.process.wait(60)
        else:
            terminal.process.send_signal(signal.SIGTERM)
            assert terminal.status() == 130
    assert way == "hang up" or terminal.restored
    wait_until(lambda: not processes_in(user.project))


def test_the_prompt_is_drawn_before_pygments_and_the_prices_load(chat, model):
    model()
    spy = (
        "import os, sys\n"
        "def note(event, args):\n"
        "    if event == 'import' and args[0] in ('pygments', 'genai_prices'):\n"
        "        os.write(1, f'<{args[0]}>'.encode())\n"
        "sys.addaudithook(note)\n"
        "from elelem.cli import main\n"
        "main([])"
    )
    terminal = chat("-c", spy, program=sys.executable, priced=True)
    terminal.until(lambda: "<genai_prices>" in terminal.raw)
    prompt = terminal.raw.index("?2026l")
    assert all(terminal.raw.index(f"<{n}>") > prompt for n in ("pygments", "genai_prices"))


@pytest.mark.slow
def test_a_long_paste_is_folded_on_the_line_and_sent_whole(chat, model):
    server, text = model(say("Got it.", repeat=2)), "".join(f"line {n}\n" for n in range(3000))
    terminal = chat()
    terminal.ready()
    for count, keys in enumerate([pasted(f"{text}end"), UP], 1):
        terminal.press(keys)
        terminal.until(lambda: terminal.line.strip() == "end")
        assert "more characters" in terminal.text
        terminal.press(ENTER)
        terminal.until(lambda count=count: terminal.text.count("Got it.") == count)
        assert last_said(server) == f"{text}end"
        terminal.ready()


@pytest.mark.slow
def test_an_answer_with_a_damaged_fold_is_not_sent(chat, model):
    server = model(call("write", path="a", content=""), say("Got it."))
    terminal = chat()
    terminal.ready()
    terminal.send("go")
    terminal.until(lambda: terminal.line == "?")
    terminal.wait_for("a (always")
    terminal.press(pasted("no " + "x" * 20_000))
    terminal.wait_for("more characters")
    terminal.press(ctrl("b") * 125 + "!" + ENTER)  # inside the mark
    terminal.wait_for("was edited")
    assert len(server.requests) == 1
