import asyncio
import base64
import hashlib
import json
import socket
import sys
import urllib.request
from urllib.parse import parse_qsl, urlencode

import pytest
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, RedirectResponse, Response

from elelem import ElelemError, ToolError, mcp_tools
from support.agent import call, results, say
from support.mcp_server import build, serving


def use(tools, name, /, **arguments):
    [tool] = [tool for tool in tools if tool.name == name]
    return asyncio.run(tool(arguments)).text


def behind(guard, **options):
    """The SDK's server, with `await guard(request)` free to answer first."""

    def make(origin):
        inner = build().streamable_http_app(**options)

        async def app(scope, receive, send):
            response = await guard(HttpRequest(scope, receive)) if scope["type"] == "http" else None
            await (response or inner)(scope, receive, send)

        return app

    return serving(make)


class Authority:
    """An authorization server that agrees to everything, but checks PKCE and rotates tokens."""

    def __init__(self):
        self.valid, self.grants = set(), []

    async def __call__(self, request):
        origin, query = str(request.base_url).rstrip("/"), request.query_params
        match request.url.path:
            case "/mcp":
                if request.headers.get("authorization", "").removeprefix("Bearer ") in self.valid:
                    return None
                return Response(status_code=401, headers={"www-authenticate": "Bearer"})
            case "/.well-known/oauth-protected-resource/mcp":
                return JSONResponse(
                    {"resource": f"{origin}/mcp", "authorization_servers": [origin]}
                )
            case "/.well-known/oauth-authorization-server":
                steps = {"authorization": "authorize", "token": "token", "registration": "register"}
                return JSONResponse(
                    {f"{step}_endpoint": f"{origin}/{path}" for step, path in steps.items()}
                    | {"issuer": origin, "code_challenge_methods_supported": ["S256"]}
                )
            case "/register":
                return JSONResponse(await request.json() | {"client_id": "made"}, 201)
            case "/authorize":
                self.asked = dict(query)
                back = urlencode({"code": "the-code", "state": query["state"]})
                return RedirectResponse(f"{query['redirect_uri']}?{back}")
            case "/token":
                return self.token(dict(parse_qsl((await request.body()).decode())))
        return Response(status_code=404)

    def token(self, form):
        if form["grant_type"] == "authorization_code":
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            assert base64.urlsafe_b64encode(digest)[:-1].decode() == self.asked["code_challenge"]
        elif form["grant_type"] == "refresh_token":
            assert form["refresh_token"] == f"refresh-token-{len(self.grants)}"
        self.grants.append(form["grant_type"])
        access, refresh = (f"{kind}-token-{len(self.grants)}" for kind in ("access", "refresh"))
        self.valid = {access}
        return JSONResponse(
            {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}
        )


def browse(url):
    urllib.request.urlopen(url).close()


@pytest.mark.slow
def test_signing_in_refreshing_and_signing_out(user, configure, model, tmp_path):
    browser = tmp_path / "browser"
    visit = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"
    browser.write_text(f"#!{sys.executable}\n{visit}\n")
    browser.chmod(0o755)
    user.env["BROWSER"] = str(browser)
    authority = Authority()
    with behind(authority) as origin:
        path = configure(shop={"url": f"{origin}/mcp"})
        with pytest.raises(ElelemError, match="elelem mcp login shop"), mcp_tools(path):
            pass
        assert "shop  ready" in user.run("mcp", "login", "shop").stdout
        [store] = user.home.glob(".local/state/elelem/mcp-tokens-v1/*")
        assert store.stat().st_mode & 0o777 == 0o600 and b"access-token-1" in store.read_bytes()

        authority.valid.clear()
        steal = call("shell", command=f"cat {store}")
        server = model(call("shop_header", name="authorization"), steal, say())
        user.run("ask", "--yes", "go")
        assert results(server)[0] == "Bearer [redacted]"
        assert "-token-" not in json.dumps(server.requests[-1].body)
        assert authority.grants == ["authorization_code", "refresh_token"]

        assert user.run("mcp", "logout", "shop").returncode == 0
        assert b"access-token" not in store.read_bytes()


def test_a_registered_client_uses_its_own_id_port_and_scopes():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    authority = Authority()
    with behind(authority) as origin:
        oauth = {"clientId": "mine", "callbackPort": port, "scopes": ["read"]}
        with mcp_tools({"s": {"url": f"{origin}/mcp", "oauth": oauth}}, open_url=browse) as tools:
            assert use(tools, "s_echo", text="in") == "in"
    asked = [authority.asked[key] for key in ("client_id", "redirect_uri", "scope")]
    assert asked == ["mine", f"http://localhost:{port}/callback", "read"]


def test_a_relative_state_folder_puts_no_token_in_the_project(user, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "state")
    with (
        behind(Authority()) as origin,
        mcp_tools({"s": {"url": f"{origin}/mcp"}}, open_url=browse) as tools,
    ):
        assert use(tools, "s_echo", text="in") == "in"
    [store] = user.home.glob(".local/state/elelem/mcp-tokens-v1/*")
    assert b"access-token-1" in store.read_bytes() and not (user.project / "state").exists()


def test_headers_are_expanded_and_a_refused_key_is_not_shown(monkeypatch):
    async def guard(request):
        known = request.headers.get("authorization") == "Bearer right-key-0123"
        return None if known else Response(status_code=401)

    with behind(guard, json_response=True) as origin:
        servers = {"s": {"url": f"{origin}/mcp", "headers": {"Authorization": "Bearer ${K}"}}}
        monkeypatch.setenv("K", "right-key-0123\n")
        with mcp_tools(servers) as tools:
            assert use(tools, "s_header", name="authorization") == "Bearer [redacted]"
        with pytest.raises(ToolError, match="has been stopped"):
            use(tools, "s_echo", text="late")
        monkeypatch.setenv("K", "wrong-key-0123")
        with pytest.raises(ElelemError, match="HTTP 401") as refusal, mcp_tools(servers):
            pass
        assert "wrong-key" not in str(refusal.value)


def test_a_forgotten_session_is_begun_again_and_an_outage_is_an_error():
    forgotten, seen = set(), set()

    async def guard(request):
        if session := request.headers.get("mcp-session-id"):
            seen.add(session)
        return Response(status_code=404) if session in forgotten else None

    server = behind(guard)
    with mcp_tools({"s": {"url": f"{server.__enter__()}/mcp"}}) as tools:
        try:
            forgotten |= seen
            assert use(tools, "s_echo", text="again") == "again" and len(seen) == 2
        finally:
            server.__exit__(None, None, None)
        with pytest.raises(ToolError, match="MCP server s failed: cannot reach it"):
            use(tools, "s_echo", text="gone")


def test_a_server_with_no_handshake_is_reached_by_discovery():
    async def guard(request):
        is_modern = request.headers.get("mcp-protocol-version", "") >= "2026"
        return None if is_modern else Response(status_code=400)

    async def main(url):
        async with mcp_tools({"s": {"url": url}}) as tools:
            [echo] = [tool for tool in tools if tool.name == "s_echo"]
            return await asyncio.gather(*(echo({"text": str(n)}) for n in range(10)))

    with behind(guard) as origin:
        assert "".join(each.text for each in asyncio.run(main(f"{origin}/mcp"))) == "0123456789"
