"""Sub-agents and the plan, as chat, `ask` and editors show them."""

import asyncio
import json
import re
import threading

import pytest

from support.agent import call, calls, say
from support.editor import editing
from support.teams import team
from support.terminal import ENTER

STEPS = [{"content": "Read", "status": "completed"}, {"content": "Fix", "status": "in_progress"}]
TASKS = calls(*(("task", {"prompt": name, "description": f"Job {name}"}) for name in "ab"))


def two_writers(model, last=None):
    return team(
        model(),
        go=[call("todo", todos=STEPS), TASKS, say("All done."), call("todo", todos=[]), say()],
        a=[call("write", path="a", content="a\n"), say("A")],
        b=[call("write", path="b", content="b\n"), last or say("B")],
    )


@pytest.mark.slow
def test_chat_has_a_live_row_for_each_and_for_the_plan(chat, model):
    release = threading.Event()
    two_writers(model, (release, say("B")))
    terminal = chat()
    terminal.ready()
    terminal.send("go")
    askers = []

    def new_askers():
        return set(re.findall(r"Allow write for \[Job (.)\]", terminal.text)) - set(askers)

    for _ in "ab":
        terminal.until(lambda: terminal.line == "?" and new_askers())
        askers += new_askers()
        assert re.search(rf"Job {askers[-1]} · \d+s · waiting for you", terminal.text)
        terminal.press("y" + ENTER)
    terminal.wait_for("[Job a] done in")
    terminal.until(lambda: re.search(r"Job b · \d+s · thinking", terminal.text))
    assert "Plan: 1 of 2 done · Fix" in terminal.text and sorted(askers) == ["a", "b"]
    release.set()
    terminal.wait_for("All done.")
    terminal.ready()
    assert "• Plan 1 of 2 done\n  ✓ Read\n  ▸ Fix" in terminal.text
    assert "Plan:" not in terminal.text and "Job b ·" not in terminal.text


@pytest.mark.slow
def test_a_commands_heading_is_printed_once(chat, model, user):
    outside = user.write("~/notes/a", "before")
    model(call("shell", command="sleep 1; touch a; echo > ../home/notes/a"), say())
    terminal = chat(columns=200)
    terminal.ready()
    terminal.send("go")
    terminal.until(lambda: terminal.line == "?")
    terminal.press("y" + ENTER)
    terminal.wait_for("The sandbox refused")
    terminal.answer("n")
    terminal.wait_for("Done.")
    assert terminal.text.count("• shell") == 1 and outside.read_text() == "before"


@pytest.mark.slow
def test_ask_says_whose_each_line_is_and_approve_goes_on_with_all(model, user):
    two_writers(model)
    waiting = user.run("ask", "go")
    assert "Plan: 1 of 2 done\n  [x] Read\n  [>] Fix\n" in waiting.stderr
    assert all(f"write for the sub-agent [Job {name}]" in waiting.stderr for name in "ab")
    done = user.run("approve")
    assert done.stdout == "All done.\n"
    assert "  [Job a] + write a\n" in done.stderr and "  [Job b] done\n" in done.stderr

    events = list(map(json.loads, user.run("ask", "--json", "--yes", "go").stdout.splitlines()))
    assert [e["steps"] for e in events if e["type"] == "plan_changed"] == [STEPS]
    labels = {e["child"]: e["label"] for e in events if e["type"] == "task_started"}
    assert {labels[e["child"]] for e in events if "event" in e} == {"Job a", "Job b"}


@pytest.mark.slow
def test_an_editor_gets_the_plan_and_each_sub_agents_calls(model, user):
    def plans(editor):
        return [[step["content"] for step in each["entries"]] for each in editor.of("plan")]

    async def work():
        async with editing(user) as editor:
            id = await editor.open()
            editor.answers = ["allow_once"] * 2
            await editor.send("go")
            await editor.send("drop it")
            await editor.send("/undo")
        assert plans(editor) == [["Read", "Fix"], [], ["Read", "Fix"]]
        titles = ["[Job a] write a", "[Job b] write b", "task Job a", "task Job b"]
        assert sorted(each["title"] for each in editor.calls) == titles
        assert {each["status"] for each in editor.calls} == {"completed"}
        async with editing(user) as editor:
            await editor.agent.load_session(session_id=id, cwd=str(user.project), mcp_servers=[])
        assert plans(editor) == [["Read", "Fix"]]

    two_writers(model)
    asyncio.run(work())


def test_a_failure_is_shown_under_its_sub_agents_label(model, user):
    refusal = {"status": 400, "message": "no good"}
    team(model(), go=[TASKS, say("All done.")], a=[say("A")], b=[refusal])
    shown = user.run(input="go\n").stdout
    assert re.search(r"\[Job b\] failed after .*\n  ✗ The sub-agent failed: .*no good", shown)
    assert shown.count("• task Job b") == 1
