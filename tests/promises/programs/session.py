"""A user's program that drives a Session, written from the 0.1.0 manual. Frozen.

Its argument is plugin.py. It changes the current folder.
"""

import asyncio
import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from elelem import Allow, Deny, Message, Session, ToolContext
from elelem.errors import StreamCut
from elelem.events import (
    AssistantMessage,
    ReasoningDelta,
    RoundFinished,
    RoundStarted,
    TextDelta,
    ToolFinished,
    ToolStarted,
)
from elelem.host.events import (
    CheckFinished,
    CheckStarted,
    ChildEvent,
    Compacted,
    MessageSaved,
    Notice,
    ReplyDiscarded,
    ToolOutput,
    TurnFinished,
    TurnResult,
    TurnStarted,
)
from elelem.host.host import Host
from elelem.testing import ScriptedDriver, Turn, call

ROOT, HOME = Path.cwd(), Path.home()


def the_host(host):
    assert (host.root, host.user_dir) == (ROOT, HOME / ".agents")
    assert (host.state_dir, host.cache_dir) == (
        HOME / ".local/state/elelem",
        HOME / ".cache/elelem",
    )
    assert host.project_state_dir.parent == host.state_dir / "projects"
    assert host.flags["provider"] == "stub"
    assert host.settings.tables["greeter"] == {"greeting": "hello"}
    assert host.redact(f"key {os.environ['SOME_API_KEY']}") == "key [redacted]"
    assert host.driver("echo", "loud").model == "loud"

    Path(".mcp.json").write_text("{}")
    assert not host.trust.covers(".mcp.json") and list(host.trust.untrusted()) == [".mcp.json"]
    host.trust.grant()
    assert host.trust.covers(".mcp.json") and not host.trust.untrusted()


async def turns_and_events(session):
    @dataclass
    class City:
        name: str

    kinds = {
        *(RoundStarted, TextDelta, ReasoningDelta, AssistantMessage, RoundFinished, ToolStarted),
        *(ToolFinished, TurnStarted, TurnFinished, MessageSaved, ToolOutput, CheckStarted),
        *(CheckFinished, Compacted, ReplyDiscarded, Notice),
    }
    heard = set()
    for kind in kinds:
        session.on(kind, lambda event: heard.add(type(event)))

    async def approve(question):
        return "once"

    cut = StreamCut("cut")
    cut.transient = "transport"
    session.approver = approve
    session.provider = driver = ScriptedDriver(
        call("shell", command="echo hi | tee note.txt"),
        Turn("Half a", error=cut),
        Turn("Noted. " * 200, reasoning="Hm."),
        '{"name": "Oslo"}',
        "We made a note.",
    )
    assert session.provider is driver and session.model == "mock-model"
    result = await session.aturn("Make a note", check="test -s note.txt")
    assert isinstance(result, TurnResult) and result.text.startswith("Noted.")
    assert (result.status, result.exit_status, len(result.changes)) == ("done", 0, 1)
    assert not result.waiting and result.usage == session.spending.usage
    assert "+hi" in session.host.changes.diff() and session.host.changes.latest()

    session.steer("In JSON, please.")
    assert (await session.aturn("Norway's capital?", into=City)).value == City("Oslo")
    assert "In JSON, please." in [message.text for message in driver.requests[-1].messages]
    assert session.window.size == 50_000 > session.window.used > 0
    assert session.spending.cost >= 0.75  # the plugin's price is a quarter for each round

    await session.compact("the note")
    session.emit(Notice("Hello."))
    assert heard == kinds, kinds - heard


async def waiting_and_deciding(session):
    session.switch()
    session.approver = None
    writes = [call("write", path=name, content="new\n") for name in ("yes.txt", "no.txt")]
    session.provider = ScriptedDriver(writes, "Done.")
    result = await session.aturn("Write two files")
    assert (result.status, result.exit_status, len(result.waiting)) == ("waiting", 3, 2)

    saved = session.host.conversations.latest()
    assert len(session.host.conversations.list()) == 2
    session.switch()
    assert not session.waiting
    session.switch(session.host.conversations.open(saved.id))
    assert session.conversation.id == saved.id
    yes, no = session.waiting
    assert (yes.call.name, yes.kind) == ("write", "write") and "+new" in yes.preview
    result = await session.adecide({yes.call.id: Allow(), no.call.id: Deny("not that one")})
    assert result.text == "Done." and Path("yes.txt").exists() and not Path("no.txt").exists()
    session.undo()
    assert not Path("yes.txt").exists()


async def cancelling(session):
    def stop(request):
        session.cancel()
        return Turn("Too late.", delay=60)

    session.provider = ScriptedDriver(stop)
    result = await session.aturn("Take your time")
    assert (result.status, result.exit_status) == ("interrupted", 130)


async def children(session):
    async def helper(ctx: ToolContext) -> str:
        """Have a sub-agent write a file."""
        with session.child(tools=["write"]) as child:
            return (await child.aturn("Write it", within=ctx)).text

    heard = []
    session.on(ChildEvent, heard.append)
    session.toolbox.add(helper, read_only=True)
    write = call("write", path="child.txt", content="x")
    session.provider = ScriptedDriver(call("helper"), write, "Written.", "It is written.")
    [question] = (await session.aturn("Get help")).waiting
    assert question.call.name == "write"
    assert (await session.adecide({question.call.id: Allow()})).text == "It is written."
    assert Path("child.txt").exists() and heard

    elsewhere = ROOT.parent / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "only-here.txt").write_text("found\n")
    history = [Message.user("Before."), Message.assistant("Yes.")]
    with session.child(root=elsewhere, tools=["read"], history=history) as child:
        assert child.parent is session and session.parent is None
        assert [entry.tool.name for entry in child.toolbox] == ["read"]
        child.provider = ScriptedDriver(
            call("read", path="only-here.txt"),
            lambda request: request.messages[0].text + request.messages[-1].text,
        )
        assert (await child.aturn("Read it")).text.startswith("Before.1|found")


async def changes_of_our_own(session):
    with session.recording("by hand"):
        async with session.changing():
            Path("ours.txt").write_text("ours\n")
    assert "+ours" in session.host.changes.diff()
    session.host.changes.undo()
    assert not Path("ours.txt").exists()
    assert "hi" in (await session.shell.run("cat note.txt", timeout=60)).describe()
    assert "1|hi" in (await session.toolbox.arun("read", {"path": "note.txt"})).text


def delegating(session):
    delegates = session.host.registry.get_service("delegates").through(session)
    result = delegates.run("buy milk", agent="jotter", check="test -s TODO.md")
    assert (result.outcome, result.summary) == ("succeeded", "Noted for later.")
    assert list(result.files) == ["TODO.md"] and result.seconds > 0
    assert hasattr(result, "usage") and hasattr(result, "cost")
    assert asyncio.run(delegates.arun("buy tea", agent="jotter")).outcome == "succeeded"
    asyncio.run(delegates.arace("buy jam", ["jotter", "jotter"], check="grep -q jam TODO.md"))
    assert Path("TODO.md").read_text().count("buy jam") == 1


def switching_and_reloading(session):
    session.use("echo", "loud")
    assert (session.model, session.turn("Anyone?")) == ("loud", "Anyone?")
    counted = session.toolbox.run("wc", {"path": "note.txt"})
    assert json.loads(counted.text) == {"ok": True, "lines": 1}
    plugin.write_text("def register(registry):\n    pass\n")
    session.reload()
    assert "wc" not in session.toolbox and "read" in session.toolbox
    assert session.turn("Still there?") == "Still there?"


(HOME / ".agents/plugins").mkdir(parents=True)
plugin = Path(shutil.copy(sys.argv[1], HOME / ".agents/plugins"))
(HOME / ".agents/elelem.toml").write_text('context_window = 50000\n[greeter]\ngreeting = "hello"\n')

the_host(Host(provider="stub"))
with Session(Host(provider="stub")) as session:
    for part in (turns_and_events, waiting_and_deciding, cancelling, children, changes_of_our_own):
        asyncio.run(part(session))
    delegating(session)
    switching_and_reloading(session)

closed = []
session = Host(provider="stub", yes=True).session()
session.on_close(lambda: closed.append(True))
assert asyncio.run(session.aturn("echo hi > other.txt")).status == "done"
session.close()
assert closed == [True] and Path("other.txt").exists()
print("finished")
