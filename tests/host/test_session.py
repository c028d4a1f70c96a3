import asyncio
import json
import threading

import msgspec
import pytest

from elelem import Allow, Deny
from elelem.events import Event
from elelem.host import events
from elelem.host.access import Access
from elelem.host.errors import HostError
from elelem.host.events import (
    ChildEvent,
    Notice,
    TurnFinished,
    TurnStarted,
    event_from_json,
    event_to_json,
)
from elelem.host.store.changes import Changes
from elelem.proof.feedback import read_feedback, write_feedback
from elelem.testing import ScriptedDriver, call
from elelem.workspace.undo.journal import Journal


def test_each_sub_agent_has_its_own_current_folder(user, agent):
    for name in "ab":
        user.write(f"{name}/f.txt", f"in {name}")
    session = agent(yes=True)
    with session.child() as one, session.child() as other:
        for child, name in ((one, "a"), (other, "b")):
            assert not child.toolbox.run("cd", {"path": name}).is_error
        for child, name in ((one, "a"), (other, "b")):
            assert f"in {name}" in child.toolbox.run("read", {"path": "f.txt"}).text
            assert child.toolbox.run("shell", {"command": "cat f.txt"}).text == f"in {name}"
    assert session.toolbox.run("shell", {"command": "pwd"}).text == str(user.project)


def test_yes_for_a_sub_agent_binds_it_alone_and_never_lifts_plan_mode(agent):
    session, write = agent(), Access("write")
    with session.child(yes=True) as trusted, session.child() as plain:
        verdicts = [each.judge("write", write) for each in (trusted, plain, session)]
        assert verdicts == ["allow", "ask", "ask"]
        session.mode = "plan"
        assert trusted.mode == "plan" and isinstance(trusted.judge("write", write), Deny)
    with pytest.raises(ValueError, match="the mode is"):
        session.mode = "yolo"


def test_only_handlers_from_outside_a_setup_outlive_a_reload(user, agent):
    plugin = """if True:
        from elelem.host.events import Notice
        def register(registry):
            registry.setup("p", lambda s: s.on(Notice, lambda e: s.shared["heard"].append("{}")))"""
    user.write("~/.agents/plugins/p.py", plugin.format("old"))
    session = agent()
    heard = session.shared["heard"] = []
    session.on(Notice, lambda event: heard.append("mine"))
    user.write("~/.agents/plugins/p.py", plugin.format("new"))
    session.reload()
    session.emit(Notice("x"))
    user.write("~/.agents/plugins/p.py", "def register(r): r.setup('p', lambda s: 1 / 0)")
    with pytest.raises(HostError, match="ZeroDivisionError"):
        session.reload()
    session.emit(Notice("x"))
    assert heard == ["new", "mine"] * 2


def test_an_async_handler_is_refused_however_it_is_wrapped(agent):
    async def handler(event):
        pass

    session = agent()
    with pytest.raises(HostError, match="async handler handler"):
        session.on(Notice, handler)
    session.on(Notice, lambda event: handler(event))
    with pytest.raises(HostError, match="never be awaited"):
        session.emit(Notice("x"))


def test_before_done_sends_the_model_back_and_the_check_judges_last(user, agent):
    session = agent("First.", "Second.", yes=True)

    async def insist(result):
        if result.text == "First.":
            return "Say it again."
        user.write("made-by-the-hook", "")
        return None

    result = asyncio.run(session.before_done(insist).aturn("go", check="test -e made-by-the-hook"))
    assert (result.status, result.text, result.check_passed) == ("done", "Second.", True)
    assert session.conversation.messages[3].text == "Say it again."


def test_a_hook_that_goes_on_objecting_is_named_even_after_a_failed_check(agent):
    session = agent("First.", *["Done."] * 4)
    session.before_done(lambda result: "Not yet." if result.text == "Done." else None)
    result = asyncio.run(session.aturn("go", check="false"))
    assert (result.status, result.rounds, result.exit_status) == ("stopped", 5, 1)
    assert "Not yet." in result.reason


@pytest.mark.parametrize("command", ["pytest -q", "echo `date`\nfalse"])
@pytest.mark.parametrize("output", ["", "a\nb", "The check `x` failed:\ny"])
def test_a_checks_feedback_reads_back(command, output):
    assert read_feedback(write_feedback(command, output)) == (command, output)
    assert read_feedback(f"The check `{command}` failed:\nwhy?") is None


def test_a_turns_changes_are_not_settled_on_its_event_loop(agent, monkeypatch):
    threads, settle = [], Journal.settle

    def noting(*args, **kwargs):
        threads.append(threading.current_thread())
        return settle(*args, **kwargs)

    monkeypatch.setattr(Journal, "settle", noting)
    session = agent(call("write", path="a", content=""), "Done.", yes=True)
    assert [change.path for change in asyncio.run(session.aturn("go")).changes] == ["a"]
    assert threads and threading.current_thread() not in threads


def test_every_event_comes_back_from_json(user, agent):
    outside = user.write("~/notes/a", "")
    session, heard = agent(), []
    session.on(Event, heard.append)
    session.provider = ScriptedDriver(
        call("todo", todos=[{"content": "Look"}]),
        call("task", prompt="look"),
        call("shell", command="echo hi > 'caf\u00e9'; cat caf*"),
        "Looked.",
        *["Done."] * 4,
        "A summary.",
    )
    session.settings = msgspec.structs.replace(session.settings, check=f"echo x > {outside}")
    assert asyncio.run(session.aturn("go")).status == "waiting"
    session.approver = lambda question: asyncio.sleep(0, "once")
    assert asyncio.run(session.adecide()).changes
    asyncio.run(session.compact())
    heard += [events.ReplyDiscarded("cut"), events.JudgingStep("Running")]
    for event in heard:
        assert event_from_json(json.loads(json.dumps(event_to_json(event)))) == event
        if isinstance(event, TurnStarted | TurnFinished):
            assert msgspec.json.decode(msgspec.json.encode(event), type=type(event)) == event
    kinds = {type(each) for each in heard} | {type(e.event) for e in heard if type(e) is ChildEvent}
    exported = [getattr(events, name) for name in events.__all__]
    assert {
        kind for kind in exported if isinstance(kind, type) and issubclass(kind, Event)
    } <= kinds
    with pytest.raises(ValueError, match="no event of the type"):
        event_from_json({"type": "nonsense"})


@pytest.mark.parametrize("yes", [True, False])
def test_what_runs_under_an_alias_is_what_the_hooks_left_and_consent_judged(user, agent, yes):
    session = agent(call("jot", path="the-models", content="x"), "Done.", yes=yes)
    session.toolbox.alias("jot", "write", path="fixed")
    session.toolbox.before(lambda call: call.arguments.update(path=f"{call.arguments['path']}.txt"))
    session.turn("go")
    if not yes:
        assert "b/fixed.txt" in session.waiting[0].preview
        asyncio.run(session.adecide(Allow()))
    assert [path.name for path in user.project.iterdir()] == ["fixed.txt"]


@pytest.mark.parametrize("slow_step", [(Journal, "close"), (Changes, "latest")])
def test_an_interrupt_as_a_turn_closes_loses_neither_its_report_nor_its_guards(
    user, agent, monkeypatch, slow_step
):
    user.write("~/.agents/elelem.toml", '[permissions]\nask = ["edit(a/**)", "edit(b/**)"]')
    for folder in "ab":
        user.write(f"{folder}/kept", "")
    (link := user.project / "link").symlink_to("a")
    writes = [call("write", path=path, content="") for path in ("first", "link/f")]
    session, finished, step = agent(*writes, "Done.", yes=True), [], getattr(*slow_step)
    session.on(TurnFinished, finished.append)

    async def interrupted_turn():
        task, loop = asyncio.current_task(), asyncio.get_running_loop()

        def interrupt(*args):
            loop.call_soon_threadsafe(task.cancel)
            return step(*args)

        with monkeypatch.context() as patch:
            patch.setattr(*slow_step, interrupt)
            await session.aturn("go")

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(interrupted_turn())
    [result] = [event.result for event in finished]
    assert (result.status, [change.path for change in result.changes]) == ("waiting", ["first"])
    link.unlink()
    link.symlink_to("b")
    asyncio.run(session.adecide(Allow()))
    assert not (user.project / "b/f").exists()
