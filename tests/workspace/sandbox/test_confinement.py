import os
import socket
import subprocess

import pytest

from elelem.workspace import safe_git
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import DEFAULT_READ_DENIED
from elelem.workspace.sandbox import jail_pool, landlock
from elelem.workspace.shell import Grant
from support.shells import DECOY, LINUX_BACKENDS, python, site_fixture

site = site_fixture(LINUX_BACKENDS)


def connect(address, kind="SOCK_STREAM"):
    family = "AF_UNIX" if isinstance(address, str) else "AF_INET"
    return python(
        f"from _socket import *; s = socket({family}, {kind}); s.connect({address!r}); s.send(b'x')"
    )


def was_reached(listener):
    listener.setblocking(False)
    try:
        listener.accept()[0].close() if listener.type == socket.SOCK_STREAM else listener.recv(1)
    except BlockingIOError:
        return False
    return True


def test_nothing_outside_can_be_changed(site):
    decoy = site.write(site.outside / "decoy")
    (site.root / "link").symlink_to(site.outside)
    for command in (
        f"echo x > {decoy}",
        f"rm {decoy}",
        f"mv {decoy} .",
        f"ln {decoy} hard && echo x > hard",
        python(f"import os; os.truncate({str(decoy)!r}, 0)"),
        "touch link/new",
        "touch ../new",
        "mkdir ~/new",
    ):
        assert not site.run(command).ok, command
    assert decoy.read_text() == DECOY and os.listdir(site.outside) == ["decoy"]
    assert not (site.home / "new").exists()


def test_a_refusal_names_the_grant_which_lasts_one_command(site):
    command = f"echo x >> {site.outside}/new"
    refused = site.run(command)
    assert f"--add-dir {site.outside}" in refused.describe()
    assert refused.blocked == Grant(paths=(site.outside,))
    site.out(command, grant=refused.blocked)
    assert not site.run(command).ok
    site.shell.workspace.extra_dirs.append(site.outside)
    site.out(command)
    assert (site.outside / "new").read_text() == "x\nx\n"


def test_ordinary_failures_are_not_blamed_on_the_sandbox(site):
    for command in ("cat missing", "ls /usr/missing", "nosuchprogram", "cat ~/missing", "false"):
        result = site.run(command)
        assert not result.ok and (result.blocked, result.notes) == (None, ()), command


def test_the_home_folder_and_the_state_are_unreadable(site):
    for name in (".ssh/id_rsa", "notes.txt", ".cargo/credentials.toml", ".local/state/elelem/db"):
        decoy = site.write(site.home / name)
        site.shell.close()
        result = site.run(f"cat {decoy}")
        assert DECOY not in result.output and "The sandbox refused" in result.describe()
        assert (result.blocked is None) == (name != "notes.txt")
    with pytest.raises(WorkspaceError, match="cannot be granted"):
        site.run("true", grant=Grant(paths=(site.home / ".ssh",)))


def test_secrets_stay_closed_when_the_project_is_the_home_folder(site):
    for name in (".ssh/config", ".config/gh/hosts.yml", ".local/state/elelem/db", ".bashrc"):
        site.write(site.home / name)
    site.open(root=site.home)
    site.out("echo x > project/new && cat project/new")
    site.run("mv .config moved; mv .local moved2; echo x >> .bashrc; echo x > .zshrc")
    site.run("mkdir .aws; echo x > .ssh/authorized_keys")
    site.open(root=site.home)
    assert site.run(f"grep -rl {DECOY} . 2>&-").output == "./.bashrc\n"
    assert (site.home / ".bashrc").read_text() == DECOY
    assert not any((site.home / n).exists() for n in (".zshrc", ".aws", ".ssh/authorized_keys"))


def test_a_link_in_the_project_opens_nothing_to_the_next_conversation(site, monkeypatch):
    decoy = site.write(site.home / "private/lib/notes")
    monkeypatch.setenv("PATH", f"{site.root}/a:{site.root}/b:{os.environ['PATH']}")
    site.out(f"ln -s {decoy.parent} a; mkdir b; ln -s {decoy} b/tool")
    site.open()
    assert DECOY not in site.run(f"cat {decoy}").output


def test_programs_planted_on_the_path_never_run_outside(site, monkeypatch):
    site.make_repository()
    site.write("sub/.env")
    monkeypatch.setenv("PATH", f"{site.root}/.venv/bin:.venv/bin:{os.environ['PATH']}")
    for name in ("git", "bwrap", "bash", "python3"):
        site.write(f".venv/bin/{name}", f"#!/bin/sh\n: > {site.outside}/{name}", 0o755)
    site.out("true")
    assert safe_git.git(site.root / "sub", "rev-parse", "--show-prefix") == b"sub/\n"
    assert os.listdir(site.outside) == []


def test_a_git_planted_in_a_granted_folder_never_runs_outside(site, monkeypatch):
    site.make_repository()
    planted = site.write("../.cargo/bin/git", f"#!/bin/sh\n: > {site.outside}/git", 0o755)
    monkeypatch.setenv("PATH", f"{planted.parent.resolve()}:{os.environ['PATH']}")
    assert safe_git.git(site.root, "rev-parse", "--show-prefix") == b"\n"
    assert os.listdir(site.outside) == []


def test_a_git_file_that_came_with_a_download_opens_nothing(site):
    site.make_repository("../other")
    site.write(".git", f"gitdir: {site.home}/other/.git\n")
    assert not site.run("cat ../other/.git/HEAD || touch ../other/.git/new").ok


def test_denied_files_do_not_reach_the_output(site):
    for name in (".env", "deep/.env.local", "secrets/a/b.txt", "private.txt"):
        site.write(name, f"{DECOY} {name}\r\n")
    site.write(".env.example", "decoy=example")
    site.open(workspace={"read_denied": (*DEFAULT_READ_DENIED, "secrets/**", "private.txt")})
    live = []
    result = site.run("cat .env; grep -r decoy .", on_output=live.append)
    assert DECOY not in result.output + "".join(live) and "decoy=example" in result.output
    site.write("later.key", f"{DECOY} later")
    assert DECOY not in site.run("cat later.key").output


def test_many_key_files_do_not_stop_commands_or_uncover_the_rest(site, monkeypatch):
    monkeypatch.setattr(jail_pool, "KEY_FILE_LIMIT", 1)
    monkeypatch.setattr(jail_pool, "SECRET_LIMIT", 2)
    for name in ("a.key", "b.key", "c.pem", ".env"):
        site.write(name, f"{DECOY} {name}")
    assert DECOY not in site.run("cat *.* .env").output
    if site.backend == "bubblewrap":
        assert DECOY.upper() not in site.run("cat a.key .env | tr a-z A-Z").output
        site.write(".env.local")
        with pytest.raises(WorkspaceError, match="Deny their folders"):
            site.run("true")


def test_the_kernel_holds_read_denials(site):
    site.write(".env")
    site.write("conf/prod.yml")
    site.open(workspace={"read_denied": (*DEFAULT_READ_DENIED, "conf/prod.yml")})
    attempt = "mv conf moved; cat .env */prod.yml | tr a-z A-Z"
    assert DECOY.upper() not in site.run(attempt, read_only=True).output
    site.run(attempt)
    site.write(".env.new").replace(site.root / ".env")  # as an editor saves
    assert DECOY.upper() not in site.run(attempt).output


def test_read_only_commands_see_the_project_as_it_is_and_change_nothing(site):
    site.make_repository()
    site.write(".env")
    site.open(workspace={"extra_dirs": [site.outside]}, network=True)
    for command in ("touch new", "rm tracked", "git tag v1", f"touch {site.outside}/new"):
        result = site.run(command, read_only=True)
        assert not result.ok and result.blocked is None and "plan mode" in result.describe()
    assert not site.run("chmod +x tracked", read_only=True).ok
    site.write("later", "fresh")
    command = "git log --format=%s > $TMPDIR/log; cat $TMPDIR/log later"
    assert site.out(command, read_only=True) == "one\nfresh"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert not site.run(connect(listener.getsockname()), read_only=True).ok


def test_the_network_is_closed_until_granted(site):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        commands = {tcp: connect(tcp.getsockname()), udp: connect(udp.getsockname(), "SOCK_DGRAM")}
        assert "--allow-host 127.0.0.1:" in site.run(commands[tcp]).describe()
        for listener, command in commands.items():
            site.run(command)
            assert not was_reached(listener)
            site.out(command, grant=Grant(network=True))
            assert was_reached(listener)
        site.open(network=True)
        site.out(commands[tcp])
    assert site.run("echo Could not resolve host; false").blocked is None
    site.open()
    assert site.run("echo Could not resolve host; false").blocked == Grant(network=True)


@pytest.mark.parametrize("abi", [None, 3], ids=["this kernel", "as Linux 6.2"])
def test_outside_unix_sockets_are_closed(site, monkeypatch, abi):
    if abi:
        monkeypatch.setattr(landlock, "abi", lambda: abi)
    monkeypatch.chdir(site.root)
    site.open(network=True)
    abstract = f"\0decoy-{os.urandom(6).hex()}"
    for address in ("stream.sock", abstract):
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            assert not site.run(connect(address)).ok and not was_reached(listener)
            site.user_runs(connect(address))
            assert was_reached(listener)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("datagram.sock")
        pair = "from _socket import *; socketpair(AF_UNIX, SOCK_DGRAM)[0]"
        assert not site.run(python(f"{pair}.sendto(b'x', 'datagram.sock')")).ok
        assert not was_reached(listener)
    site.out(python("import _socket; _socket.socketpair()"))


@pytest.mark.parametrize("abi", [None, 3], ids=["this kernel", "as Linux 6.2"])
def test_outside_processes_can_be_neither_signalled_nor_inspected(site, monkeypatch, abi):
    if abi:
        monkeypatch.setattr(landlock, "abi", lambda: abi)
    with subprocess.Popen(["sleep", "600"], env=os.environ | {"A": DECOY}) as decoy:
        try:
            assert not site.run(f"kill -9 {decoy.pid}").ok
            assert DECOY not in site.run(f"cat /proc/{decoy.pid}/environ").output
            for change in ("os.setpriority(0, p, 5)", "resource.prlimit(p, 4, (0, 0))"):
                code = f"import os, resource; p = {{}}; {change}"
                assert not site.run(python(code.format(decoy.pid))).ok, change
                site.out(python(code.format("os.getpid()")))
            assert decoy.poll() is None
        finally:
            decoy.kill()
    assert site.run("kill -9 $PPID; echo alive").output.endswith("alive\n")
    site.out("sleep 600 & kill $!; set -m; sleep 600 & kill -- -$!")
    assert site.out("grep CapEff /proc/self/status").split() == ["CapEff:", "0" * 16]


def test_the_temporary_folder_is_private_and_goes_on_close(site):
    first = site.shell
    tmp = site.out(f"echo {DECOY} > $TMPDIR/note; echo $TMPDIR")
    assert site.out("cat $TMPDIR/note; mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a") == DECOY
    site.open()
    assert DECOY not in site.run(f"cat {tmp}/note").output
    first.close()
    assert not os.path.exists(tmp)
