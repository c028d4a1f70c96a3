"""Accepting a finished plan."""

import pytest

from support.agent import call, say, sent
from support.terminal import ESC, ctrl

WRITE = call("write", path="a.txt", content="new\n")


@pytest.mark.slow
def test_one_key_accepts_and_no_message_does(chat, model, user):
    server = model(say("Plan one."), say("Plan two."), WRITE, say("Carried out."))
    terminal = chat("--plan")
    terminal.ask("plan it", "Plan one.")
    terminal.wait_for("Ctrl-Y")
    terminal.ask("y", "Plan two.")
    assert sent(server)[-1]["content"] == "y"
    terminal.wait_for("Ctrl-Y")
    terminal.wait_for("plan mode ·")
    terminal.press(ctrl("y"))
    terminal.wait_for("Carried out.")
    terminal.wait_for("accepting edits")
    assert (user.project / "a.txt").read_text() == "new\n"


@pytest.mark.slow
def test_the_other_key_still_asks_and_esc_keeps_planning(chat, model, user):
    model(say("Plan one."), say("Plan two."), WRITE, say("Carried out."))
    terminal = chat()
    terminal.ask("/plan it", "Plan one.")
    terminal.wait_for("Ctrl-Y")
    terminal.type("half a thought")
    terminal.press(ctrl("u"))
    terminal.wait_for("/plan accept ask")
    terminal.press(ctrl("y"))
    terminal.until(lambda: terminal.line == "> half a thought")
    terminal.press(ctrl("u"))
    terminal.wait_for("Go ahead")
    terminal.press(ESC)
    terminal.until(lambda: "Go ahead" not in terminal.text)
    terminal.ask("again", "Plan two.")
    terminal.wait_for("Ctrl-T")
    terminal.press(ctrl("t"))
    terminal.answer("n")
    terminal.wait_for("Carried out.")
    assert not (user.project / "a.txt").exists()


def test_a_pipe_loses_no_line_to_a_plan_and_no_argument_is_ignored(model, user):
    server = model(say("Plan one."), say("Plan two."), WRITE, say("Carried out."))
    refused = ["/clear x", "/cost x", "/reload x", "/exit x", "/help x", "/plan accept"]
    lines = [*refused, "/help undo", "/plan it", "y", "/plan accept"]
    shown = user.run(input="\n".join(lines)).stdout
    assert shown.count("✗") == len(refused) and "/undo  [N]" in shown and "Go ahead" not in shown
    assert server.requests[1].body["messages"][-1]["content"] == "y"
    assert (user.project / "a.txt").read_text() == "new\n"


def test_a_plan_is_no_failure_though_the_check_still_fails(model, user):
    model(say("Plan one."), say("I did nothing."))
    user.write("~/.agents/elelem.toml", "check_retries = 0\n")
    shown = user.run("--plan", "--check", "false", input="plan it\n/plan accept\n").stdout
    planning, working = shown.split("Plan mode is off. Mode: edits.")
    assert "since plan mode changes nothing" in planning
    assert "Stopped" not in planning and "failed:" not in planning
    assert "failed: the check does not pass" in working and "Stopped" in working
