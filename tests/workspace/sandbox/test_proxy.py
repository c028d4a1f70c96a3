import asyncio
import socket
import threading

import pytest
import trustme

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.network.gatekeeper import Gatekeeper
from elelem.workspace.network.messages import basic
from elelem.workspace.network.rules import HostRules
from elelem.workspace.sandbox import socket_gate
from elelem.workspace.shell import Grant
from support.network import HttpProxy, Origin, SocksProxy, response
from support.proxied import client, resolve_to_loopback
from support.shells import DECOY, LINUX_BACKENDS, eventually, site_fixture

site = site_fixture(LINUX_BACKENDS)


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    return resolve_to_loopback(monkeypatch)


@pytest.fixture
def origin():
    with Origin(response(b"served")) as server:
        yield server


class Person(Gatekeeper):
    can_ask = True

    def __init__(self, answer=None, seconds=0, **rules):
        self.asked, self._answer, self._seconds, self._rules = [], answer, seconds, rules

    def rules(self):
        return HostRules(**self._rules)

    async def ask(self, command, endpoint, ruling):
        self.asked.append(ruling.subject)
        await asyncio.sleep(self._seconds)
        return self._answer


def direct(port):
    request = "printf 'GET / HTTP/1.1\\r\\n\\r\\n' >&3"
    return f"exec 3<>/dev/tcp/127.0.0.1/{port} && {request} && head -1 <&3"


def test_a_new_host_is_refused_at_once_with_no_look_up_whatever_the_status(site, looked_up):
    result = site.run(client("print(get('http://a.test/'), tunnel('B.test.:8443'))"))
    assert result.ok and result.output.count("HTTP/1.1 403") == 2 and looked_up == []
    assert [note.rpartition("with ")[2] for note in result.notes] == [
        "--allow-host a.test.",
        "--allow-host b.test:8443.",
    ]
    assert site.run("true").notes == ()


def test_a_name_is_resolved_once_and_needs_a_literal_for_a_private_address(site, origin, looked_up):
    target, literal = f"a.test:{origin.port}", f"127.0.0.1:{origin.port}"
    site.open(hosts=["*.test"])
    command = client(f"print(get('http://{target}/a?b'), tunnel('{target}'))")
    assert f"--allow-host {literal}" in site.run(command).notes[0] and not origin.requests
    looked_up.clear()
    assert site.out(command, grant=Grant(hosts=(literal,))).count("served") == 2
    assert looked_up == ["a.test"] * 2
    plain, tunnelled = origin.requests
    assert (plain.target, tunnelled.target) == ("/a?b", "/tunnelled")
    assert plain.headers == {"host": target, "connection": "close"}


@pytest.mark.slow
def test_the_users_proxy_carries_one_judged_request_and_keeps_its_password(
    site, origin, looked_up, monkeypatch
):
    with HttpProxy(authorization=basic("me", DECOY)) as upstream:
        monkeypatch.setenv("ALL_PROXY", f"http://me:{DECOY}@127.0.0.1:{upstream.port}")
        monkeypatch.setenv("NO_PROXY", "direct.test")
        site.open(hosts=["a.test", "direct.test", "127.0.0.1"])
        code = f"""
            print(get('http://a.test/', rest=b'\\r\\nGET http://b.test/ HTTP/1.1\\r\\n\\r\\n'))
            print(tunnel('a.test:{origin.port}'), get('http://direct.test:{origin.port}/'))
            print(os.environ)
        """
        output = site.out(client(code))
        assert (output.count("proxied"), output.count("served")) == (1, 2) and DECOY not in output
        assert [r.target for r in upstream.requests] == ["http://a.test/", f"a.test:{origin.port}"]
        assert looked_up == ["direct.test"]
        site.open(network=True)
        output = site.out(client("print(get('http://b.test/'), os.environ)"))
        assert "proxied" in output and DECOY not in output


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["socks5", "https", "a wrong password"])
def test_other_kinds_of_proxy(site, origin, monkeypatch, tmp_path, kind):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    upstream = {
        "socks5": lambda: SocksProxy((b"me", b"word")),
        "https": lambda: HttpProxy(authority.issue_cert("127.0.0.1"), basic("me", "word")),
        "a wrong password": lambda: HttpProxy(authorization="another"),
    }[kind]()
    with upstream:
        scheme = "http" if " " in kind else kind
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:word@127.0.0.1:{upstream.port}")
        site.open(hosts=["a.test"])
        result = site.run(client(f"print(tunnel('a.test:{origin.port}'))"))
    if " " in kind:
        assert "502" in result.output and "answered 407" in result.notes[0]
    else:
        assert "200 OK" in result.output and len(upstream.requests) == 1


def test_only_commands_that_may_write_can_use_the_proxy(site, origin):
    site.open(hosts=[f"127.0.0.1:{origin.port}"])
    assert "served" in site.out(client(f"print(get('{origin.url}', login=''))"))
    assert " 407 " in site.out(client(f"print(get('{origin.url}', login='elelem:guess'))"))
    address = site.out("echo $https_proxy")
    assert site.out("echo ${https_proxy:-none}", read_only=True) == "none"
    kept = f"https_proxy={address} " + client(f"print(get('{origin.url}'))")
    assert "served" not in site.run(kept, read_only=True).output
    assert not site.run(direct(origin.port), read_only=True).output.startswith("HTTP/1.1 200")
    if site.backend == "landlock":  # where the proxy is on the machine's loopback
        with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as stranger:
            stranger.sendall(f"GET {origin.url} HTTP/1.1\r\n\r\n".encode())
            assert b" 407 " in stranger.recv(100)
    assert len(origin.requests) == 1


@pytest.mark.parametrize("rule", ["127.0.0.1:{port}", "localhost"])
def test_a_literal_rule_reaches_the_machines_server_with_any_protocol(site, origin, rule):
    site.open(hosts=[rule.format(port=origin.port)])
    assert site.out(direct(origin.port)) == "HTTP/1.1 200 OK"


@pytest.mark.slow
def test_without_the_socket_gate_only_bubblewrap_has_the_proxy(site, origin, monkeypatch):
    monkeypatch.setattr(socket_gate, "is_possible", lambda backend, policy: False)
    site.open(hosts=[f"localhost:{origin.port}"])
    if site.backend == "bubblewrap":
        assert site.out(direct(origin.port)) == "HTTP/1.1 200 OK"
    else:
        assert site.run(direct(origin.port)).blocked == Grant(network=True)


@pytest.mark.slow
def test_parallel_connections_share_one_question(site, monkeypatch):
    with HttpProxy() as upstream:
        monkeypatch.setenv("http_proxy", upstream.url)
        person = Person(seconds=0.2)
        site.shell.gatekeeper = lambda: person
        code = """
            import threading
            for host in ["pypi.org", "files.pythonhosted.org"] * 3:
                threading.Thread(target=get, args=[f"http://{host}/"]).start()
        """
        site.out(client(code))
        assert person.asked == ["packages"] and len(upstream.requests) == 6


@pytest.mark.slow
def test_a_question_outlasts_the_timeout_but_not_the_command(site):
    person = Person("use the mirror", seconds=4)
    site.shell.gatekeeper = lambda: person
    result = site.run(client("get('http://a.test/'), get('http://a.test/')"), timeout=3)
    assert result.ok and person.asked == ["a.test"]
    assert result.notes[0].endswith("the user said no: use the mirror")
    person = Person(seconds=600)
    result = site.run(client("socket.setdefaulttimeout(1); get('http://a.test/')"))
    assert result.blocked == Grant(hosts=("a.test",)) and "gave up first" in result.notes[0]


@pytest.mark.slow
def test_a_background_command_is_asked_about_when_it_is_waited_for(site):
    person = Person("")
    site.shell.gatekeeper = lambda: person
    number = site.start(client("print(get('http://a.test/'))"))
    assert "holds the connection" in eventually(lambda: site.shell.read(number).notes)[0]
    result = asyncio.run(site.shell.wait(number, timeout=60))
    assert person.asked == ["a.test"] and "403" in result.output and "said no" in result.notes[0]


@pytest.mark.slow
def test_what_a_command_leaves_running_is_reported_later_and_ends_with_the_shell(site):
    before = threading.active_count()
    waiting = "while not os.path.exists('go'): pass\nget('http://a.test/')"
    site.out(f"{client(waiting)} &")
    site.write("go")
    (note,) = eventually(lambda: site.run("true").notes)
    assert note.startswith("From an earlier command: The sandbox refused a connection to a.test")
    site.shell.close()
    assert eventually(lambda: threading.active_count() <= before)


@pytest.mark.slow
def test_bad_requests_and_bad_hosts_get_clear_errors(site):
    code = """
        for first in "GET /", "CONNECT a.test", "CONNECT a..b:1", "GET ftp://a.test/", "hello":
            print(send(first).splitlines()[0])
    """
    assert site.out(client(code)).split("\n") == ["HTTP/1.1 400 Bad Request"] * 5
    with pytest.raises(WorkspaceError, match="is not a host such as"):
        site.run("true", grant=Grant(hosts=("https://a.test",)))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        target = f"127.0.0.1:{unused.getsockname()[1]}"
        result = site.run(client(f"print(tunnel('{target}'))"), grant=Grant(hosts=(target,)))
    assert " 502 " in result.output and "is allowed, but could not be reached" in result.notes[0]


def test_index_settings_are_shown_without_their_secrets(site, monkeypatch):
    files = {
        ".config/pip/pip.conf": f"[global]\n# {DECOY}\nindex-url = https://pypi.org/simple\n"
        f"extra-index-url =\n  https://me:{DECOY}@pip.test/simple\n",
        ".pip/pip.conf": "[global]\nindex_url = https://old.test\ntimeout = 7\n",
        ".npmrc": f"@a:registry=https://npm.test/\n//npm.test/:_authToken={DECOY}\n_auth={DECOY}\n",
        ".config/uv/uv.toml": f'[[index]]\nurl = "https://{DECOY}@uv.test/simple"\n',
        ".cargo/config.toml": f'registries.a = {{index="sparse+https://c.test/", token="{DECOY}"}}',
        ".config/go/env": f"GOPROXY=https://me:{DECOY}@go.test,direct\n",
    }
    for name, text in files.items():
        site.write(site.home / name, text)
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"https://me:{DECOY}@env.test/simple")
    site.open(root=site.outside)
    copies = "$PIP_CONFIG_FILE $NPM_CONFIG_USERCONFIG $GOENV ${XDG_CONFIG_DIRS%%:*}/uv/uv.toml"
    shown = site.out(f"cat {copies} $CARGO_HOME/config.toml; env")
    for kept in (
        "pip.test/simple",
        "timeout = 7",
        "npm.test",
        "uv.test",
        "c.test",
        "go.test,direct",
    ):
        assert kept in shown
    assert "old.test" not in shown and "UV_DEFAULT_INDEX=https://env.test/simple" in shown
    assert "PIP_INDEX_URL=https://pip.test/simple" in shown  # and so not the public one
    originals = " ".join(f"~/{name}" for name in files)
    assert DECOY not in shown + site.run(f"cat {originals}").output
    refusal = site.run(client("tunnel('npm.test:443')")).notes[0]
    assert refusal.endswith("--allow-host packages.")
