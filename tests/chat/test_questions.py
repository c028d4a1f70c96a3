"""Approvals, interviews, trust and resumed conversations."""

import time

import pytest

from support import calc_project
from support.agent import call, calls, results, say, sent
from support.terminal import ENTER, ESC, ctrl

PLUGIN = """
def register(registry):
    registry.setup("hi", lambda s: s.commands.register("hi", lambda _: s.output.say("plugin ran")))
"""


def write(name):
    return "write", {"path": name, "content": f"in {name}\n"}


@pytest.mark.slow
def test_once_always_and_no_with_a_reason(chat, model, user):
    long = "rm -f once; echo " + "word " * 60 + "the-very-end | tee unasked"
    server = model(
        calls(write("once"), write("refused"), write("always"), write("unasked")),
        calls(("shell", {"command": long}), ("shell", {"command": long})),
        call("shell", command="echo other > other"),
        say("Finished."),
    )
    terminal = chat()
    terminal.ready()
    terminal.send("go")
    terminal.wait_for("a (always for all edits until elelem exits")
    assert terminal.cell("+in once").fg == "green" and not list(user.project.iterdir())
    terminal.press(ENTER)  # on its own it answers nothing
    terminal.until(lambda: terminal.line == "?")
    terminal.type("y")
    terminal.press(ENTER)
    terminal.wait_for("+in refused")
    terminal.answer("no, wrong place")
    terminal.wait_for("+in always")
    terminal.answer("a")
    terminal.wait_for("a (always for this command")
    assert long in terminal.raw
    terminal.answer("a")
    terminal.wait_for("• shell echo other")
    terminal.answer("n")
    terminal.wait_for("Finished.")
    assert sorted(path.name for path in user.project.iterdir()) == ["always", "unasked"]
    assert results(server)[1].endswith("The user denied this call: wrong place")
    assert ["the-very-end" in each for each in results(server)[4:]] == [True, True, False]
    assert terminal.text.count("+in once") == 1


@pytest.mark.slow
def test_changed_tests_are_asked_about_and_a_block_is_shown(chat, model, user):
    calc_project.write_project(user)
    model(call("edit", **calc_project.CHEAT), say(), call("blocked", reason="it is too hard"))
    terminal = chat("--yes", "--check", calc_project.CHECK)
    terminal.ready()
    terminal.send("go")
    terminal.wait_for("Allow changed tests?")
    assert "The check fails to begin with." in terminal.text
    assert "Running the old tests on the new code" in terminal.text
    terminal.answer("y")
    terminal.wait_for("accepted: test_calc.py:")
    terminal.ask("more", "Blocked: it is too hard")


@pytest.mark.slow
def test_keys_meant_for_a_message_never_answer_a_question(chat, model, user):
    user.write("~/.agents/elelem.toml", '[permissions]\nallow = ["shell"]')
    server = model(
        call("shell", command="until [ -e go ]; do sleep 0.02; done"),
        calls(write("first"), write("second")),
        say("Finished."),
    )
    terminal = chat()
    terminal.ready()
    terminal.send("go")
    terminal.type("y")
    user.write("go", "")
    terminal.wait_for("A question waits.")
    paused = time.monotonic()
    terminal.until(lambda: time.monotonic() > paused + 0.8)  # as a typist may, for any time
    terminal.send("es")
    terminal.wait_for("queued: yes")
    terminal.until(lambda: terminal.line == "?")
    assert not (user.project / "first").exists()
    terminal.press(f"n{ENTER}")
    terminal.wait_for("+in second")
    terminal.until(lambda: terminal.line == "?")
    terminal.type("half a reason")
    terminal.press(ESC)
    terminal.wait_for("> yes\n  half a reason")
    assert not (user.project / "second").exists() and len(server.requests) == 2


def test_a_draft_is_set_aside_for_an_answer_and_comes_back(chat, model, user):
    user.write("~/.agents/elelem.toml", '[permissions]\nallow = ["shell"]')
    server = model(
        call("shell", command="until [ -e go ]; do sleep 0.02; done"),
        call("interview", question="Tabs or\x1b[2J spaces?"),
        say("Finished."),
    )
    terminal = chat()
    terminal.ready()
    terminal.send("go")
    terminal.type("my draft")
    user.write("go", "")
    terminal.wait_for(r"Tabs or\x1b[2J spaces?")
    terminal.press(ctrl("o"))
    terminal.answer("spaces, four")
    terminal.wait_for("Finished.")
    assert results(server)[-1] == "spaces, four"
    assert terminal.line == "> my draft"


@pytest.mark.slow
def test_a_command_that_the_sandbox_blocked_runs_again_with_the_grant(chat, model, user):
    target = user.write("~/notes/list.txt", "old\n")
    model(call("shell", command=f"echo new > {target}"), say("Finished."))
    terminal = chat()
    terminal.ready()
    terminal.send("go")
    terminal.answer("y")
    terminal.wait_for("The sandbox refused writing to")
    assert target.read_text() == "old\n"
    assert terminal.text.index("│") < terminal.text.index("The sandbox refused")
    terminal.press(f"y{ENTER}")  # as soon as a question can be seen, it can be answered
    terminal.wait_for("Finished.")
    assert target.read_text() == "new\n"


@pytest.mark.slow
def test_a_resumed_conversation_shows_its_end_and_offers_the_waiting_calls(chat, model, user):
    server = model(calls(write("a.txt"), text="I will **write** it."), say("Written."), say("Hi."))
    assert user.run("ask", "make a file").returncode == 3
    assert user.run("-c").returncode == 0  # with nobody to answer, they go on waiting
    terminal = chat("-c")
    terminal.wait_for("+in a.txt")
    assert "> make a file\n\nI will write it." in terminal.text
    terminal.answer("y")
    terminal.wait_for("Written.")
    assert (user.project / "a.txt").exists()

    terminal.ask("/clear", "Started a new conversation")
    terminal.send("/resume")
    terminal.wait_for("Resume which number?")
    terminal.answer("1")
    terminal.until(lambda: terminal.text.count("Written.") == 2)
    terminal.ask("hello", "Hi.")
    assert sent(server)[1]["content"] == "make a file"


def test_the_status_line_counts_a_resumed_conversation(chat, model, user):
    model(say("word " * 2000))
    user.run("ask", "hello")
    terminal = chat("-c", "--context-window", "10000")
    terminal.wait_for("% of 10k")
    assert " 0% of 10k" not in terminal.text


def test_trust_is_offered_with_the_files_and_nothing_runs_without_it(chat, model, user):
    model(say("A message for the model."))
    user.write(".agents/plugins/hi.py", PLUGIN)
    refusing = chat()
    refusing.wait_for("Trust them?")
    assert ".agents/plugins/hi.py  (new or changed)" in refusing.text
    assert "were skipped" in " ".join(refusing.text.split()) and "Read them" not in refusing.text
    refusing.press(ENTER)
    refusing.ask("/hi", "A message for the model.")

    trusting = chat()
    trusting.wait_for("Trust them?")
    trusting.press(f"v{ENTER}")
    trusting.until(lambda: trusting.text.count("Trust them?") == 2)
    assert "def register(registry):" in trusting.text
    trusting.press(f"y{ENTER}")
    trusting.ask("/hi", "plugin ran")
    assert "plugin ran" in user.run(input="/hi\n").stdout


@pytest.mark.slow
def test_a_prefix_is_edited_and_shift_tab_changes_the_mode_within_a_turn(chat, model, user):
    shells = [("shell", {"command": each}) for each in ("ls -a", "mkdir -p a", "mkdir -p b")]
    model(calls(*shells, write("unasked")), say("Finished."))
    terminal = chat()
    terminal.ready()
    terminal.send("go")
    terminal.wait_for("always for `mkdir *` until elelem exits; Tab edits")
    terminal.press("\x1b[Z")
    terminal.wait_for("accepting edits")
    terminal.press("\t")
    terminal.until(lambda: terminal.line == "? a shell(mkdir *)")
    terminal.press("\x7f-p *")
    terminal.until(lambda: terminal.line == "? a shell(mkdir -p *)")
    terminal.press(ENTER)
    terminal.wait_for("Finished.")
    assert sorted(path.name for path in user.project.iterdir()) == ["a", "b", "unasked"]
    terminal.send("/permissions")
    terminal.wait_for("this session, by an answer")
    assert "Mode: edits (this session)" in terminal.text
    terminal.press("\x1b[Z")
    terminal.wait_for("plan mode")
