"""Host rules, --allow-host and the question, as a user meets them."""

import asyncio

import pytest

from support.agent import call, one_line, results, say
from support.docs import blocks
from support.editor import editing
from support.network import HttpProxy, Origin, response
from support.proxied import client
from support.shells import python

SETTINGS = "~/.agents/elelem.toml"
WRITING = "touch new && " + client("get('http://a.test/')")  # more than a look


@pytest.fixture(params=["bubblewrap", pytest.param("landlock", marks=pytest.mark.slow)])
def upstream(request, user):
    """The user's own proxy, so that no name is looked up."""
    with HttpProxy() as proxy:
        user.env |= {"ALL_PROXY": proxy.url, "NO_PROXY": "127.0.0.1"}
        user.env["ELELEM_SANDBOX"] = request.param
        yield proxy


def fetching(*hosts, **options):
    code = "\n".join(f"print(get('http://{host}/'))" for host in hosts)
    return call("shell", command=client(code), **options)


def reached(upstream):
    return [request.headers["host"] for request in upstream.requests]


def test_unattended_the_model_and_the_report_name_the_flag(user, model, upstream):
    user.write(".agents/elelem.toml", '[permissions]\nallow = ["network(b.test)"]')  # untrusted
    server = model(fetching("a.test", "b.test", "pypi.org"), say())
    done = user.run("ask", "--yes", "--allow-host", "A.test", "go")
    assert done.returncode == 0 and reached(upstream) == ["a.test"]
    for told in (results(server)[0], done.stderr):
        assert "--allow-host b.test" in told and "--allow-host packages" in told


@pytest.mark.slow
def test_the_flag_lasts_until_approve_and_covers_checks_and_sub_agents(user, model, upstream):
    model(call("shell", command=WRITING), say())
    assert user.run("ask", "--allow-host", "*.test", "go").returncode == 3
    assert user.run("approve").returncode == 0 and reached(upstream) == ["a.test"]
    model(call("task", prompt="go"), fetching("b.test", "b.example"), say(), say())
    check = client("assert 'proxied' in get('http://check.test/')")
    done = user.run("ask", "--yes", "--allow-host", "*.test", "--check", check, "go")
    assert done.returncode == 0 and "--allow-host b.example" in done.stderr
    assert set(reached(upstream)) == {"a.test", "b.test", "check.test"}


@pytest.mark.slow
def test_a_real_client_does_more_than_look_even_at_an_allowed_host(user, model, upstream):
    with Origin() as local:
        code = f"import urllib.request as web; web.urlopen('{local.url}')"
        model(call("shell", command=python(code) + " 2>&1 | tail -1"), say())
        assert user.run("ask", "--allow-host", "localhost", "go").returncode == 3
        assert not local.requests
        assert user.run("approve").returncode == 0 and len(local.requests) == 1


@pytest.mark.slow
def test_deny_rules_bind_under_network(user, model, upstream):
    user.write(".agents/elelem.toml", '[permissions]\ndeny = ["network(*.bad.test)"]')
    with Origin(response(b"served")) as local:
        plain = f"exec 3<>/dev/tcp/127.0.0.1/{local.port} && echo connected"
        server = model(
            fetching("a.test", "WWW.bad.test."),
            call("shell", command=plain),
            call("fetch", url="http://www.bad.test/"),
            say(),
        )
        user.run("ask", "--yes", "--network", "go")
    denied, connected, fetched = results(server)
    assert reached(upstream) == ["a.test"] and connected == "connected"
    assert "network(*.bad.test)" in denied and "network(*.bad.test)" in fetched


def test_in_chat_yes_covers_the_command_and_always_the_conversation(user, model, upstream):
    user.write(SETTINGS, '[permissions]\nallow = ["shell"]\nask = ["network(ask.test)"]')
    install = "pypi.org", "files.pythonhosted.org"
    commands = [fetching(*install), fetching(*install), fetching(*install, "ask.test")]
    server = model(*commands, say())
    done = user.run("chat", input="go\ny\na\nno, not that\n")
    assert (done.stdout + done.stderr).count("is waiting to connect") == 3
    assert reached(upstream) == [*install] * 3 and "said no: not that" in results(server)[2]


@pytest.mark.slow
def test_an_editor_gets_the_question(user, model, upstream):
    model(call("shell", command=WRITING), say())

    async def talk():
        async with editing(user) as editor:
            await editor.open()
            editor.answers += ["allow_once"] * 2
            await editor.send("go")
            return editor.questions

    to_run, to_connect = asyncio.run(talk())
    assert to_run["toolCallId"] == to_connect["toolCallId"] and "a.test:80" in str(to_connect)
    assert reached(upstream) == ["a.test"]


@pytest.mark.slow
def test_a_literal_lets_fetch_reach_that_port_alone(user, model):
    page = response(b"served", content_type="text/plain")
    with Origin(page) as allowed, Origin(page) as other:
        server = model(call("fetch", url=allowed.url), call("fetch", url=other.url), say())
        user.run("ask", "--yes", "--allow-host", f"localhost:{allowed.port}", "go")
    assert results(server)[0] == "served" and not other.requests
    assert f"--allow-host 127.0.0.1:{other.port}" in results(server)[1]


def test_what_is_no_host_stops_start_up_by_name(user):
    line = one_line(user.run("ask", "--allow-host", "https://a.test", "go"), 2)
    assert "--allow-host: 'https://a.test' is not a host such as" in line
    user.write(SETTINGS, '[permissions]\ndeny = ["network(a.*.test)"]')
    assert "network(a.*.test)" in one_line(user.run("ask", "go"))


@pytest.mark.slow
def test_the_manuals_rules(user, model, upstream):
    user.write(SETTINGS, blocks("docs/network.md", "toml")[0])
    server = model(
        fetching("pypi.org", "api.example.com", "admin.example.com", "github.com"), say()
    )
    user.run("ask", "--yes", "go")
    assert reached(upstream) == ["pypi.org", "api.example.com"]
    assert "denies it" in results(server)[0] and "asks about it" in results(server)[0]
