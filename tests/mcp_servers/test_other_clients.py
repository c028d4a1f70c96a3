"""Set-ups and servers that were made for other clients."""

import asyncio
import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from elelem import ToolError, mcp_tools
from elelem.host.host import Host
from elelem.host.setup_folders import SURVEY
from support import mcp_rogue as rogue

HALF = "a\ufffd \\ud83d \U0001f600"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, params = request["method"], request.get("params") or {}
        if method != "initialize" and self.headers["mcp-session-id"] != server.session:
            return self.reply(server.refusal)
        if method == "tools/call":
            server.ran.append(params["name"])
        if "id" not in request or params.get("name") == "refused":
            return self.reply(400 if "id" in request else 202)
        result = rogue.answer(method, params) or {}
        if method == "tools/list":
            tools = [{"name": n, "inputSchema": {"type": "object"}} for n in ("half", "refused")]
            result = {"tools": tools}
        text = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})
        return self.reply(200, text if "json" in server.kind else f"data: {text}\r\n\r\n")

    def do_GET(self):
        self.reply(405)

    do_DELETE = do_GET

    def reply(self, status, text=""):
        self.send_response(status)
        self.send_header("content-type", self.server.kind)
        self.send_header("content-encoding", "gzip")
        self.send_header("mcp-session-id", self.server.session)
        self.end_headers()
        self.wfile.write(gzip.compress(text.encode()))

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def over_http(kind="application/json", refusal=400):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.kind, server.refusal, server.session, server.ran = kind, refusal, "first", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            with mcp_tools({"s": {"url": f"http://127.0.0.1:{server.server_port}/"}}) as tools:
                yield server, *tools
        finally:
            server.shutdown()


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
def test_half_an_emoji_over_http(kind):
    with over_http(kind) as (_, half, _):
        assert asyncio.run(half({})).text == HALF


def test_half_an_emoji_or_a_malformed_answer_over_stdio():
    with mcp_tools({"s": rogue.entry("half", "malformed")}) as (half, malformed):
        assert asyncio.run(half({"id": "\ud83d"})).text == HALF
        with pytest.raises(ToolError, match="not valid MCP"):
            asyncio.run(malformed({}))


@pytest.mark.parametrize("refusal", [400, 404])
def test_a_restart_gets_a_new_session_and_no_call_runs_twice(refusal):
    async def together(tool):
        return await asyncio.gather(*(tool({}) for _ in range(3)))

    with over_http(refusal=refusal) as (server, half, refused):
        server.session = "second"
        assert [each.text for each in asyncio.run(together(half))] == [HALF] * 3
        with pytest.raises(ToolError, match="HTTP 400"):
            asyncio.run(refused({}))
        assert server.ran == ["half"] * 3 + ["refused"]


def test_the_start_is_not_bound_by_the_call_timeout():
    entry = rogue.entry("one", callTimeout=0.001, env={"START_SECONDS": "0.05"})
    with mcp_tools({"s": entry}) as tools:
        assert [tool.name for tool in tools] == ["s_one"]


def test_an_unset_variable_is_a_warning(configure, start):
    configure(s=rogue.entry("one", env={"A": "${NOT_SET}"}))
    session = start("ok", "again")
    session.turn("go")
    session.turn("on")
    assert session.output.text.count("has started, but the variable NOT_SET is not set") == 1
    assert session.toolbox.get("s_one")


def test_claude_codes_servers_are_taken_over(user, configure):
    def servers(origin, *names):
        return {name: {"url": f"http://127.0.0.1/{origin}"} for name in names}

    local = {"mcpServers": servers("local", "c"), "disabledMcpServers": ["off"]}
    whole = {
        "history": "\ud83d",
        "mcpServers": servers("user", "a", "b", "c", "off", "kept"),
        "projects": {str(user.project): local, "/other": {"mcpServers": servers("other", "x")}},
    }
    whole["mcpServers"]["a"]["headersHelper"] = "sign-in"
    user.write("~/.claude.json", json.dumps(whole))
    configure(".mcp.json", **servers("shared", "b", "c", "rejected", "kept"))
    repeated = '{"disabledMcpjsonServers": ["rejected"], "disabledMcpjsonServers": ["kept"]}'
    user.write(".claude/settings.local.json", repeated)
    with Host() as host:
        host.trust.grant()
    with Host() as host:
        configs = host.registry.get_service("mcp").configs
        items = host.registry.get_service(SURVEY + "mcp")
    assert {each.name: each.entry.url.rpartition("/")[2] for each in configs} == {
        "a": "user",
        "b": "shared",
        "c": "local",
        "kept": "user",
        "off": "",
        "rejected": "",
    }
    assert [each.what for each in items if each.problem] == ['"headersHelper" of the MCP server a']
    with Host(user_settings=False) as host:
        assert host.registry.get_service("mcp").configs == []


def test_claude_codes_file_alone_is_enough_and_a_broken_one_is_named(user, start):
    text = json.dumps({"mcpServers": {"s": rogue.entry("one")}})
    user.write("~/.claude.json", text)
    session = start("ok")
    session.turn("go")
    assert session.toolbox.get("s_one")
    user.write("~/.claude.json", text[:-1])
    assert ".claude.json were skipped" in start().output.text
