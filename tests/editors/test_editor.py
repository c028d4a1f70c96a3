import asyncio
import base64
import functools
import json
import re
import subprocess

import acp
import pytest
from acp import schema

from support import calc_project, mcp_rogue, mcp_server
from support.agent import call, one_line, processes_in, results, say, sent, wait_until
from support.docs import blocks
from support.editor import editing
from support.pictures import picture

PNG = base64.b64encode(picture()).decode()
LINGER = "echo begun; sleep 600"


def in_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@in_a_loop
async def test_an_edit_is_asked_about_and_reported_with_the_whole_file(user, model):
    file = user.write("a.py", "one\r\ntwo\r\n")
    server = model(
        call("read", path="a.py"),
        call("edit", path="a.py", old="two", new="2"),
        call("write", path="b.py", content="new\n"),
        call("shell", command="touch no"),
        say("All done here.", chunk=3),
    )
    async with editing(user) as editor:
        await editor.open()
        editor.answers = ["allow_always", "reject_once"]
        assert await editor.send("fix it") == "end_turn"
    diff = {
        "type": "diff",
        "path": str(file),
        "oldText": "one\r\ntwo\r\n",
        "newText": "one\r\n2\r\n",
    }
    read, edit, write, shell = editor.calls
    assert [each["toolCallId"] for each in editor.questions] == [
        each["toolCallId"] for each in (edit, shell)
    ]
    assert editor.questions[0]["content"] == edit["content"] == [diff]
    assert (read["kind"], read["locations"]) == ("read", [{"path": str(file)}])
    assert (edit["kind"], edit["status"]) == ("edit", "completed")
    assert "oldText" not in write["content"][0]
    assert (shell["kind"], shell["title"], shell["status"]) == ("execute", "touch no", "failed")
    assert "denied" in results(server)[-1] and not (user.project / "no").exists()
    assert editor.text() == "All done here." and len(editor.of("agent_message_chunk")) > 1


@in_a_loop
async def test_modes_and_commands(user, model):
    write = call("write", path="a", content="x")
    server = model(write, say(), write, say())
    async with editing(user) as editor:
        await editor.open(mode="plan")
        await editor.send("go")
        assert "plan mode" in results(server)[-1]
        await editor.send("/plan off")
        assert editor.of("current_mode_update")[-1]["currentModeId"] == "ask"
        await editor.agent.set_session_mode(session_id=editor.id, mode_id="unattended")
        await editor.send("/reload")
        await editor.send("go")
        assert (user.project / "a").exists() and len(editor.calls) == 2
        await editor.send("/clear")
        await editor.send("/fork")
        assert len(user.run("history").stdout.splitlines()) == 2
        await editor.send("/rewind")
        await editor.send("/rewind 2 files")
        assert not (user.project / "a").exists()
        await editor.send("/redo")
        assert (user.project / "a").exists()
        await editor.send("/undo")
        assert not (user.project / "a").exists() and not editor.questions
        with pytest.raises(acp.RequestError, match="ask, edits, plan, unattended"):
            await editor.agent.set_session_mode(session_id=editor.id, mode_id="wild")
    names = {
        each["name"] for each in editor.of("available_commands_update")[0]["availableCommands"]
    }
    assert {"undo", "compact"} <= names and not names & {"clear", "exit"}


@in_a_loop
async def test_sessions_run_side_by_side_and_are_cancelled_apart(user, model, tmp_path):
    (other := tmp_path / "other").mkdir()
    touch = call("shell", command="touch asked")
    model(call("shell", command=LINGER), call("shell", command="pwd"), say("Two."), touch, touch)
    async with editing(user) as editor:
        first = await editor.open(mode="unattended")
        running = asyncio.create_task(editor.send("wait", id=first))
        await editor.until(lambda: "```\\nbegun" in json.dumps(editor.calls))
        with pytest.raises(acp.RequestError, match="still working"):
            await editor.send("more")
        second = await editor.open(other, "unattended")
        assert await editor.send("where") == "end_turn"
        assert str(other) in json.dumps(editor.calls[1]["content"]) and not running.done()
        assert (editor.text(id=first), editor.text(id=second)) == ("", "Two.")
        await editor.agent.cancel(session_id=first)
        assert await running == "cancelled"

        await editor.open()
        asking = asyncio.create_task(editor.send("touch"))
        await editor.until(lambda: editor.questions)
        await editor.agent.cancel(session_id=editor.id)
        assert await asking == "cancelled"
        await editor.agent.close_session(session_id=editor.id)
        await editor.open()
        editor.answers = ["cancelled"] * 2
        assert await editor.send("touch") == "cancelled"
    assert [each["status"] for each in editor.calls] == ["failed", "completed", "failed", "failed"]
    assert not (user.project / "asked").exists()


@in_a_loop
async def test_closing_stdin_ends_a_running_command(user, model):
    model(call("shell", command=LINGER))
    async with editing(user, "--yes") as editor:
        await editor.open()
        running = asyncio.create_task(editor.send("wait"))
        await editor.until(lambda: "```\\nbegun" in json.dumps(editor.calls))
        assert processes_in(user.project)
    await asyncio.gather(running, return_exceptions=True)
    wait_until(lambda: not processes_in(user.project))


@in_a_loop
async def test_loading_replays_a_conversation_and_offers_its_waiting_call(user, model):
    user.write("a", "old\n")
    server = model(
        call(
            "read",
            path="a",
        ),
        call("write", path="a", content="new\n"),
        say("Written."),
    )
    assert user.run("ask", "change a").returncode == 3
    async with editing(user) as editor:
        [saved] = (await editor.agent.list_sessions(cwd=str(user.project))).sessions
        where = {"cwd": saved.cwd, "mcp_servers": []}
        with pytest.raises(acp.RequestError, match="no conversation"):
            await editor.agent.load_session(session_id="missing", **where)
        await editor.agent.load_session(session_id=saved.session_id, **where)
        assert editor.text("user_message_chunk") == saved.title == "change a"
        assert [each["status"] for each in editor.calls] == ["completed", "pending"]
        editor.answers = ["allow_once"]
        assert await editor.send("go on", id=saved.session_id) == "end_turn"
        assert [each["status"] for each in editor.calls] == ["completed", "completed"]
        editor.updates.clear()
        await editor.agent.load_session(session_id=saved.session_id, **where)
        assert (editor.text("user_message_chunk"), editor.text()) == ("change ago on", "Written.")
    assert (user.project / "a").read_text() == "new\n"
    assert sent(server)[-1]["content"] == "go on"


@in_a_loop
async def test_images_files_and_selections_reach_the_model(user, model):
    linked, secret = user.write("my notes.txt", "linked words"), user.write(".env", "A=hidden")
    server = model(say())
    selection = schema.TextResourceContents(uri=f"{user.project.as_uri()}/b.py#L2:3", text="picked")
    paper = schema.BlobResourceContents(
        uri="x:/a.pdf", blob="JVBERi0x", mime_type="application/pdf"
    )
    async with editing(user) as editor:
        await editor.open()
        await editor.send(
            "see",
            schema.ResourceContentBlock(name="notes", uri=linked.as_uri()),
            schema.ResourceContentBlock(name=".env", uri=secret.as_uri()),
            schema.EmbeddedResourceContentBlock(resource=selection),
            schema.EmbeddedResourceContentBlock(resource=paper),
            schema.ImageContentBlock(data=PNG, mime_type="image/png"),
        )
        for bad, said in (
            (" ", "empty"),
            (schema.ImageContentBlock(data="?", mime_type="image/png"), "base64"),
        ):
            with pytest.raises(acp.RequestError, match=said):
                await editor.send(bad)
    prompt = json.dumps(sent(server)[-1])
    assert all(part in prompt for part in ("linked words", "b.py#L2:3", "picked", PNG, paper.blob))
    assert "hidden" not in prompt and "Did not attach .env" in editor.text()


@in_a_loop
@pytest.mark.slow
async def test_the_editors_mcp_servers_thoughts_and_sub_agents(user, model):
    delta = {
        "choices": [
            {"delta": {"reasoning_content": "Hm.", "content": "Ok."}, "finish_reason": "stop"}
        ]
    }
    thinking = {"raw": f"data: {json.dumps(delta)}\n\ndata: [DONE]\n\n"}
    server = model(call("task", prompt="use it"), call("ed_one"), say("Inner."), thinking)
    entry = mcp_rogue.entry("one")
    given = schema.McpServerStdio(name="ed", command=entry["command"], args=entry["args"], env=[])
    async with editing(user, "--check", "true", "--context-window", "90000") as editor:
        await editor.open(servers=[given])
        editor.answers = ["allow_once"]
        await editor.send("go")
    assert results(server, 2) == ["ran one"]
    assert [(each["title"], each["status"]) for each in editor.calls] == [
        ("true", "completed"),
        ("task use it", "completed"),
        ("ed_one", "completed"),
        ("true", "completed"),
    ]
    assert [each["size"] for each in editor.of("usage_update")] == [90000] * 2
    assert editor.text("agent_thought_chunk") == "Hm."
    assert editor.text().startswith("Ok.\n\n```\nunbroken: ")
    assert not processes_in(user.project)


@pytest.mark.slow
@in_a_loop
async def test_changed_tests_are_asked_about_and_a_block_is_shown(user, model):
    calc_project.write_project(user)
    model(call("edit", **calc_project.CHEAT), say(), call("blocked", reason="it is too hard"))
    async with editing(user, "--check", calc_project.CHECK) as editor:
        await editor.open(mode="unattended")
        editor.answers = ["reject_once"]
        assert await editor.send("go") == "end_turn"
    assert [(each["title"], each["status"]) for each in editor.calls] == [
        (calc_project.CHECK, "failed"),
        ("edit test_calc.py", "completed"),
        (calc_project.CHECK, "completed"),
        ("proof", "failed"),
        ("changed tests test_calc.py", "failed"),
        ("blocked it is too hard", "completed"),
    ]
    assert "suspect: " in editor.text() and editor.text().endswith("Blocked: it is too hard")


@in_a_loop
async def test_failures_are_errors_and_limits_are_stop_reasons(user, model):
    denied = {"status": 401, "message": "bad key sk-test-key-0123"}
    model(denied, call("list"), say("Half", finish="length"), say())
    async with editing(user, "--max-rounds", "1") as editor:
        for folder in ("project", user.project / "missing"):
            with pytest.raises(acp.RequestError, match="absolute path"):
                await editor.open(folder)
        with pytest.raises(acp.RequestError, match="not open"):
            await editor.send("hi", id="nothing")
        await editor.open()
        with pytest.raises(acp.RequestError, match="OPENAI_API_KEY") as raised:
            await editor.send("hi")
        assert "sk-test" not in str(raised.value)
        reasons = [await editor.send("hi") for _ in range(3)]
        assert reasons == ["max_turn_requests", "max_tokens", "end_turn"]


@in_a_loop
@pytest.mark.slow
async def test_the_editors_http_server_gets_its_headers(user, model):
    server, tokens = model(say()), set()

    async def app(scope, receive, send):
        if scope["type"] == "http":
            tokens.add(dict(scope["headers"]).get(b"x-token"))
        await inner(scope, receive, send)

    inner = mcp_server.build().streamable_http_app()
    with mcp_server.serving(lambda origin: app) as origin:
        headers = [schema.HttpHeader(name="x-token", value="given")]
        async with editing(user) as editor:
            given = schema.HttpMcpServer(name="far", url=f"{origin}/mcp", headers=headers)
            await editor.open(servers=[given])
            await editor.send("hi")
    assert tokens == {b"given"} and '"far_' in json.dumps(server.requests[-1].body["tools"])


@in_a_loop
async def test_a_missing_key_is_named_at_the_first_message(user):
    async with editing(user, "-p", "anthropic") as editor:
        await editor.open()
        with pytest.raises(acp.RequestError, match="set ANTHROPIC_API_KEY"):
            await editor.send("hi")


@pytest.mark.slow
def test_stdout_holds_only_the_protocol_whatever_plugins_print(user):
    noisy = """
import os, subprocess
def noise(*_):
    print("noise", flush=True)
    os.write(1, b"noise\\n")
    subprocess.run("echo noise; cat", shell=True) if _ else None
noise()
def register(registry):
    registry.setup("noisy", noise)
"""
    user.write("~/.agents/plugins/noisy.py", noisy)
    [settings] = blocks("docs/editors.md", "json")
    arguments = json.loads(settings)["agent_servers"]["elelem"]["args"]
    params = {"cwd": str(user.project), "mcpServers": []}
    request = {"jsonrpc": "2.0", "id": 1, "method": "session/new", "params": params}
    with user.start(*arguments, "-p", "stub", stdin=subprocess.PIPE) as process:
        print("not json", json.dumps(request), sep="\n", file=process.stdin, flush=True)
        bad, opened, update = (json.loads(process.stdout.readline()) for _ in range(3))
        rest, errors = process.communicate()
    assert bad["error"]["code"] == -32700
    assert update["params"]["sessionId"] == opened["result"]["sessionId"]
    assert (rest, process.returncode) == ("", 0) and errors.count("noise") == 7


@pytest.mark.slow
def test_it_says_when_it_cannot_serve(user):
    assert "an editor to start" in one_line(
        user.run("acp", input=None, stdin=subprocess.DEVNULL), 2
    )
    user.write("~/.agents/plugins/bare.py", "import sys\nsys.modules['acp'] = None\nregister = id")
    assert "[acp]" in one_line(user.run("acp"))


@in_a_loop
async def test_listing_empty_threads_linked_lines_and_a_patch(user, model, tmp_path):
    (other := tmp_path / "other").mkdir()
    long = user.write("long.py", "".join(f"line_{n}\n" for n in range(1, 3001)))
    user.write("a", "old\n")
    patch = "*** Begin Patch\n*** Update File: a\n-old\n+new\n*** Add File: b\n+b\n*** End Patch"
    server = model(say(), call("read", path="a"), call("apply_patch", input=patch), say())
    async with editing(user) as editor:
        elsewhere = await editor.open(other)
        await editor.send("hi")
        empty = await editor.open()
    async with editing(user) as editor:
        agent, where = editor.agent, {"cwd": str(user.project), "mcp_servers": []}
        assert (await agent.list_sessions(cwd=where["cwd"])).sessions == []
        await agent.load_session(session_id=empty, **where)
        editor.answers = ["allow_once"]
        link = schema.ResourceContentBlock(name="long.py", uri=f"{long.as_uri()}#L2501:2503")
        await editor.send(link, id=empty)
        listed = [(each.session_id, each.cwd) for each in (await agent.list_sessions()).sessions]
        assert listed == [(empty, where["cwd"]), (elsewhere, str(other))]
        assert (await agent.list_sessions(cwd=str(tmp_path / "gone"))).sessions == []
        for unknown in ("0123456789", elsewhere, ".."):
            with pytest.raises(acp.RequestError, match="no conversation"):
                await agent.load_session(session_id=unknown, **where)
    assert re.findall(r"line_(\d+)", json.dumps(sent(server))) == ["2501", "2502", "2503"]
    diffs = [(each.get("oldText"), each["newText"]) for each in editor.questions[0]["content"]]
    assert diffs == [("old\n", "new\n"), (None, "b\n")]


@pytest.mark.slow
@in_a_loop
async def test_a_markdown_command_is_offered_and_takes_a_turn(user, model):
    user.write(".claude/commands/fix.md", "---\nargument-hint: [issue]\n---\nFix $ARGUMENTS.")
    server = model(say("Fixed."))
    async with editing(user) as editor:
        await editor.open()
        assert await editor.send("/fix 12") == "end_turn"
        assert editor.text() == "Fixed."
    assert "Fix 12." in json.dumps(server.requests[0].body)
    offered = editor.of("available_commands_update")[0]["availableCommands"]
    assert [each["input"] for each in offered if each["name"] == "fix"] == [{"hint": "[issue]"}]
