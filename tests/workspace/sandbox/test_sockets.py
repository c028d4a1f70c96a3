"""Commands reach their own servers and the proxy, and none of the decoys that stand for others."""

import contextlib
import errno
import os
import shutil
import socket
import subprocess
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from elelem.workspace.sandbox import (
    command_server,
    jail_pool,
    landlock,
    listener,
    socket_calls,
    socket_gate,
)
from elelem.workspace.shell import Grant
from support.shells import LINUX_BACKENDS, eventually, python, site_fixture

site = site_fixture(LINUX_BACKENDS)
under_landlock = pytest.mark.parametrize("site", ["landlock"], indirect=True)

PRELUDE = """
import errno, os, struct, sys
from _socket import *
def attempt(action):
    try:
        action()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"
def serve(family, address, *options):
    server = socket(family)
    for option in options:
        server.setsockopt(*option)
    server.bind(address)
    server.listen()
    return server
def reach(family, address):
    return attempt(lambda: socket(family).connect(address))
"""


def script(code):
    return python(PRELUDE + textwrap.dedent(code))


@pytest.fixture(autouse=True)
def calls_can_be_gated():
    if why := listener.obstacle():
        pytest.skip(why)


@pytest.fixture(params=["this kernel", "as Linux 6.2"])
def abi(request, monkeypatch):
    if request.param == "as Linux 6.2":
        monkeypatch.setattr(landlock, "abi", lambda: 3)


@pytest.fixture
def as_in_docker(monkeypatch):
    def forbidden(process, descriptor):
        raise OSError(errno.EPERM, "pidfd_getfd")

    monkeypatch.setattr(socket_calls, "_copy", forbidden)
    socket_calls.can_borrow.cache_clear()
    yield
    socket_calls.can_borrow.cache_clear()


@pytest.fixture
def decoy(site, monkeypatch):
    """Starts servers outside the sandbox."""
    monkeypatch.chdir(site.root)  # a socket's path may be only 108 bytes long
    with contextlib.ExitStack() as servers:

        def start(address=("127.0.0.1", 0), **options):
            options.setdefault("family", socket.AF_UNIX if isinstance(address, str) else 2)
            return servers.enter_context(socket.create_server(address, **options))

        yield start


def was_reached(server):
    server.setblocking(False)
    try:
        server.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def test_a_command_uses_its_own_servers(site, abi):
    code = """
        import select
        for family, address in [
            (AF_INET, ("127.0.0.1", 0)), (AF_INET, ("", 0)), (AF_UNIX, "own"), (AF_UNIX, ""),
            (AF_UNIX, "\\0own-%d" % os.getpid()), (AF_UNIX, os.environ["TMPDIR"] + "/own"),
        ]:
            server = serve(family, address)
            name = server.getsockname()
            for timeout in (None, 30):
                client = socket(family)
                client.settimeout(timeout)
                client.connect(name)
                assert os.get_blocking(client.fileno()) == (timeout is None)
                client.send(b"x")
                assert os.read(server._accept()[0], 1) == b"x"
            if address == "own":
                os.symlink(os.path.abspath("own"), "link")
                assert reach(family, "link") == "ok"
            server.close()
            print(reach(family, name))
        print(reach(AF_UNIX, "missing"), attempt(lambda: socket().connect(("127.0.0.1", 0))))
    """
    assert site.out(script(code)).split() == [*["ECONNREFUSED"] * 6, "ENOENT", "ECONNREFUSED"]


@pytest.mark.slow
def test_servers_outlast_their_jail_but_not_the_conversation(site, abi):
    code = """
        import time
        servers = serve(AF_INET, ("127.0.0.1", 0)), serve(AF_UNIX, "own")
        print(servers[0].getsockname()[1], flush=True)
        time.sleep(600)
    """
    number = site.start(script(code))
    port = eventually(lambda: site.shell.read(number).output).strip()
    client = script(f"print(reach(AF_INET, ('127.0.0.1', {port})), reach(AF_UNIX, 'own'))")
    assert site.out(client, grant=Grant(paths=(site.outside,))) == "ok ok"
    assert site.run(client, read_only=True).output == "ok EACCES\n"
    site.open()
    assert site.run(client).output == "ECONNREFUSED EACCES\n"


def test_the_machines_servers_are_refused_by_name_whatever_the_status(site, abi, decoy):
    server = decoy()
    port = server.getsockname()[1]
    code = f"""
        for host in "127.0.0.1", "0.0.0.0":
            print(reach(AF_INET, (host, {port})))
        print(reach(AF_INET6, ("::ffff:127.0.0.1", {port})))
        beside = serve(AF_INET, ("127.0.0.2", {port}))
        print(reach(AF_INET, ("127.0.0.1", {port})), reach(AF_INET, ("127.0.0.2", {port})))
    """
    result = site.run(script(code))
    assert result.ok and result.output.split() == [*["ECONNREFUSED"] * 4, "ok"]
    (note,) = result.notes
    assert f"The sandbox refused a connection to 127.0.0.1:{port}" in note
    assert not was_reached(server)
    site.out(script(f"socket().connect(('127.0.0.1', {port}))"), grant=result.blocked)
    assert eventually(lambda: was_reached(server))


@under_landlock
def test_sharing_a_port_does_not_make_a_server_ones_own(site, decoy):
    server = decoy(reuse_port=True)
    code = f"""
        twin = serve(AF_INET, {server.getsockname()}, (SOL_SOCKET, SO_REUSEPORT, 1))
        print(reach(AF_INET, twin.getsockname()))
    """
    assert site.run(script(code)).output == "ECONNREFUSED\n" and not was_reached(server)


@under_landlock
def test_the_resolvers_port_is_never_ones_own(site, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    monkeypatch.setattr(socket_gate, "_DNS", address[1])
    code = f"own = serve(AF_INET, {address}); print(reach(AF_INET, {address}))"
    assert site.run(script(code)).output == "ECONNREFUSED\n"


@under_landlock
def test_the_proxys_port_is_open_on_its_own_address_alone(site, abi, decoy, monkeypatch):
    proxy = decoy()
    port = proxy.getsockname()[1]
    other = decoy(("127.0.0.2", port))
    jail = jail_pool.JailPool._start
    monkeypatch.setattr(
        jail_pool.JailPool,
        "_start",
        lambda pool, backend, wanted, *more: jail(
            pool, backend, replace(wanted, proxy_port=port), *more
        ),
    )
    code = f"print(reach(AF_INET, ('127.0.0.1', {port})), reach(AF_INET, ('127.0.0.2', {port})))"
    assert site.run(script(code)).output == "ok ECONNREFUSED\n"
    assert was_reached(proxy) and not was_reached(other)


@under_landlock
def test_nothing_gets_around_connect(site, abi, decoy):
    server = decoy()
    code = f"""
        import ctypes
        address = {server.getsockname()}
        for kind in (SOCK_DGRAM, 0), (SOCK_RAW, 1), (SOCK_SEQPACKET, 0), (SOCK_STREAM, 262):
            print(attempt(lambda: socket(AF_INET, *kind)), attempt(lambda: socket(AF_INET6, *kind)))
        print(attempt(lambda: socket().sendto(b"x", MSG_FASTOPEN, address)))
        print(attempt(lambda: socket().sendmsg([b"x"], [], MSG_FASTOPEN, address)))
        libc, many = ctypes.CDLL(None, use_errno=True), socket()
        libc.sendmmsg(many.fileno(), None, 0, MSG_FASTOPEN)
        print(errno.errorcode[ctypes.get_errno()])
        for option in (IPPROTO_TCP, 30, 1), (IPPROTO_IP, IP_OPTIONS, b""), (41, IPV6_RTHDR, b""):
            print(attempt(lambda: socket(AF_INET6).setsockopt(*option)))
    """
    assert site.out(script(code)).split() == [
        *["ENETUNREACH"] * 6,
        *["EPROTONOSUPPORT"] * 2,
        *[errno.errorcode[errno.EOPNOTSUPP]] * 3,
        *["ENOPROTOOPT"] * 3,
    ]
    assert not was_reached(server)


@under_landlock
def test_every_server_is_tied_to_loopback(site, abi):
    code = """
        unbound, both = socket(), serve(AF_INET6, ("::", 0), (IPPROTO_IPV6, IPV6_V6ONLY, 0))
        unbound.listen()
        for server in unbound, both, serve(AF_INET, ("", 0)):
            print(server.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16))
            print(attempt(lambda: server.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b"")))
        port = both.getsockname()[1]
        print(reach(AF_INET, ("127.0.0.1", port)), reach(AF_INET6, ("::1", port)))
    """
    assert site.out(script(code)).split() == [*[r"b'lo\x00'", "EPERM"] * 3, "ok", "ok"]


@pytest.mark.slow
def test_another_host_is_out_of_reach_both_ways(site, abi):
    """Two threads, each in a network namespace of its own, are the two hosts."""
    if os.getuid() != 0 or not (ip := shutil.which("ip", path="/usr/sbin:/usr/bin:/sbin")):
        pytest.skip("needs root and iproute2")

    def configure(*lines):
        subprocess.run([ip, "-batch", "-"], input="\n".join(lines), text=True, check=True)

    def unshare():
        command_server.call("unshare", 0x40000000)
        configure("link set lo up")
        return threading.get_native_id()

    def knock(port):
        with socket.socket() as client:
            return client.connect_ex(("10.9.9.1", port))

    with ThreadPoolExecutor(1) as near, ThreadPoolExecutor(1) as far:
        near.submit(unshare).result()
        cable = f"link add near type veth peer name far netns {far.submit(unshare).result()}"
        near.submit(configure, cable, "addr add 10.9.9.1/24 dev near", "link set near up").result()
        far.submit(configure, "addr add 10.9.9.2/24 dev far", "link set far up").result()
        with (
            far.submit(socket.create_server, ("", 8000)).result() as server,
            near.submit(socket.create_server, ("", 8001)).result(),
        ):
            code = """
                import time
                own = serve(AF_INET, ("", 8000))
                mapped = reach(AF_INET6, ("::ffff:10.9.9.2", 8000))
                os.write(1, f"{reach(AF_INET, ('10.9.9.2', 8000))} {mapped}\\n".encode())
                time.sleep(600)
            """
            number = near.submit(site.start, script(code)).result()
            notes = []

            def output():
                notes.extend((result := site.shell.read(number)).notes)
                return result.output

            assert eventually(output) == "ENETUNREACH ENETUNREACH\n" and not was_reached(server)
            assert "The sandbox refused a direct connection to 10.9.9.2:8000" in "".join(notes)
            assert list(far.map(knock, (8000, 8001))) == [errno.ECONNREFUSED, 0]


def test_other_programs_unix_sockets_are_refused_until_their_folder_is_granted(site, abi, decoy):
    abstract = f"\0decoy-{os.urandom(6).hex()}"
    servers = [decoy("theirs"), decoy(abstract)]
    code = f"""
        own = socket(AF_UNIX)
        own.bind("own")
        os.rename("theirs", "own")
        own.listen()
        print(reach(AF_UNIX, "own"), reach(AF_UNIX, {abstract!r}))
        os.rename("own", "theirs")
    """
    site.open(network=True)
    result = site.run(script(code))
    assert result.output == "EACCES EPERM\n" and not any(map(was_reached, servers))
    assert f"--add-dir {site.root}" in result.notes[0] and abstract[1:] in result.notes[1]
    assert site.out(script("print(reach(AF_UNIX, 'theirs'))"), grant=result.blocked) == "ok"


def test_a_granted_folder_opens_no_socket_beyond_it(site, abi, decoy):
    (site.home / ".ssh").mkdir()
    servers = [decoy("../.ssh/agent"), decoy("../../outside/theirs")]
    (site.root / "link").symlink_to(site.outside / "theirs")
    code = script("print(reach(AF_UNIX, '../.ssh/agent'), reach(AF_UNIX, 'link'))")
    result = site.run(code, grant=Grant(paths=(site.home,)))
    assert result.ok and "ok" not in result.output and not any(map(was_reached, servers))
    assert result.blocked == Grant(paths=(site.outside,))


@pytest.mark.slow
def test_a_connection_that_waits_holds_up_no_other(site, abi):
    code = """
        import threading, time
        full, other = socket(AF_UNIX), serve(AF_UNIX, "other")
        full.bind("full")
        full.listen(0)
        reach(AF_UNIX, "full")
        waiting = threading.Thread(target=lambda: print(reach(AF_UNIX, "full")))
        waiting.start()
        for _ in range(20):
            assert reach(AF_UNIX, "other") == "ok" and waiting.is_alive()
        full._accept()
    """
    assert site.out(script(code)) == "ok"


@pytest.mark.slow
def test_a_fork_server_works(site, abi):
    code = """
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                print(pool.map(abs, [-1]))
    """
    assert site.out(script(code)) == "[1]"


@pytest.mark.slow
def test_swapping_the_socket_or_the_address_of_a_paused_call_reaches_nothing(site, abi, decoy):
    tcp, unix = decoy(), decoy("them")
    code = f"""
        import ctypes, threading
        libc, own = ctypes.CDLL(None), [serve(AF_UNIX, "mine"), serve(AF_INET, ("127.0.0.1", 0))]
        def inet(port):
            return struct.pack("H", AF_INET) + port.to_bytes(2) + inet_aton("127.0.0.1") + bytes(8)
        ports = own[1].getsockname()[1], {tcp.getsockname()[1]}
        choices = [(AF_INET, inet(port)) for port in ports]
        choices += [(AF_UNIX, struct.pack("H14s", AF_UNIX, name)) for name in (b"mine", b"them")]
        address, slot = ctypes.create_string_buffer(16), socket().detach()
        def swap():
            while True:
                for family, text in choices:
                    fresh = socket(family, SOCK_STREAM | SOCK_NONBLOCK)
                    os.dup2(fresh.fileno(), slot)
                    address.raw = text
        threading.Thread(target=swap, daemon=True).start()
        sys.setswitchinterval(1e-5)
        for _ in range(1500):
            libc.connect(slot, address, 16)
        os._exit(0)
    """
    assert site.run(script(code)).ok and not was_reached(tcp) and not was_reached(unix)


@under_landlock
def test_the_same_holds_without_pidfd_getfd(site, abi, decoy, as_in_docker):
    test_a_command_uses_its_own_servers(site, abi)
    test_every_server_is_tied_to_loopback(site, abi)
    test_the_machines_servers_are_refused_by_name_whatever_the_status(site, abi, decoy)
    theirs = decoy("theirs")
    code = """
        probe = socket()
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
        probe.close()
        server, client = serve(AF_INET, address), socket()
        client.bind(("127.0.0.1", 0))
        client.connect(address)
        print(attempt(lambda: client.connect(address)), os.get_inheritable(client.fileno()))
        client.close()
        print(os.read(server._accept()[0], 1), reach(AF_UNIX, "theirs"))
    """
    assert site.run(script(code)).output == "EISCONN False\nb'' EACCES\n"
    assert not was_reached(theirs)


@under_landlock
@pytest.mark.parametrize("cause", ["no listener", "no table"])
def test_without_the_gate_no_socket_opens(site, monkeypatch, cause):
    monkeypatch.setattr(landlock, "abi", lambda: 3)
    if cause == "no listener":  # the kernel refuses an empty filter
        monkeypatch.setattr(listener.seccomp, "pausing_program", lambda pauses: (-1, b""))
    else:
        monkeypatch.setattr(socket_gate, "_can_list_sockets", lambda: False)
    result = site.run(script("print(attempt(lambda: socket(AF_UNIX))); socket()"))
    assert result.output.startswith("EPERM\n") and result.blocked == Grant(network=True)
