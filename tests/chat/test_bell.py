"""The bell for a long turn."""

import io
from types import SimpleNamespace

import pytest

from elelem.host.display.bell import Bell
from elelem.host.events import ChildEvent, TurnFinished, TurnResult, TurnStarted
from elelem.host.settings import Settings
from support.agent import call, say

SETTINGS = "~/.agents/elelem.toml"


def rung(status="done", **settings):
    terminal = SimpleNamespace(buffer=io.BytesIO())
    bell = Bell(SimpleNamespace(settings=Settings(**settings)), terminal)
    start, end = TurnStarted("go"), TurnFinished(TurnResult(status=status, text="\a\x1b]0;x"))
    for event in (start, ChildEvent("c", start), ChildEvent("c", end), end):
        bell.hear(event)
    return terminal.buffer.getvalue()


def test_only_a_long_turn_rings_and_only_once(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("TMUX", raising=False)
    assert rung(notify_after=0) == rung("failed", notify_after=0) == b"\a"
    assert rung(notify_after=1e6) == rung("interrupted", notify_after=0) == b""
    assert rung(notify_after=0, notify="off") == b""
    assert rung(notify_after=0, notify="desktop") == b"\x1b]9;elelem has finished\a\a"
    monkeypatch.setenv("TMUX", "/tmp/tmux")
    assert rung(notify_after=0, notify="desktop").startswith(b"\x1bPtmux;\x1b\x1b]9;")


@pytest.mark.slow
def test_chat_and_ask_ring_on_a_terminal_and_never_into_a_pipe(chat, model, user):
    user.write(SETTINGS, "notify_after = 0")
    model(call("write", path="a.txt", content="new\n"), say("Finished.", repeat=4))
    terminal = chat()
    terminal.ready()
    terminal.send("write")
    terminal.until(lambda: terminal.raw.count("\a") == 1)
    terminal.answer("y")
    terminal.until(lambda: terminal.raw.count("\a") == 2)
    asking = chat("ask", "hello")
    assert asking.status() == 0 and asking.raw.count("\a") == 1
    for piped in (user.run("ask", "hello"), user.run(input="hello\n")):
        assert "Finished." in piped.stdout and "\a" not in piped.stdout + piped.stderr
