"""What mounts give under bubblewrap, and paused calls have to give under Landlock."""

import ctypes
import os
import pty
import shutil
import tempfile
from pathlib import Path

import pytest

from elelem.workspace.paths import DEFAULT_READ_DENIED
from elelem.workspace.sandbox import policy
from elelem.workspace.sandbox.read_gate import ReadGate
from elelem.workspace.shell import Grant
from support.shells import DECOY, LINUX_BACKENDS, python, site_fixture, without_pausing

site = site_fixture(LINUX_BACKENDS)

SECRET = f"KEY={DECOY}\n"


def holders(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(folder)) for path in files if DECOY in path.read_text()}


def test_a_denied_file_cannot_be_read_changed_or_renamed(site):
    env = site.write(".env", SECRET)
    site.write("private/a/b.txt")
    site.open(workspace={"read_denied": (*DEFAULT_READ_DENIED, "private/**")})
    for command in (
        ". ./.env; env > out",
        "cp .env copy; cp -r private copied; tar cf all.tar .env private",
        "cat <> .env > both",
        "ln .env hard; ln private/a/b.txt hard2; ln -s .env soft; cat soft > followed",
        "mv .env moved; mv private/a up; mv private public",
        "cat /proc/self/cwd/.env > by-proc; cd private/a; cat b.txt > ../../from-inside",
        "echo x > .env; echo x > new; mv new .env; chmod 777 .env; rm .env",
    ):
        assert "which is secret" in site.run(command).describe(), command
    reopen = "import os; print(open(f'/dev/fd/{os.open(\".env\", os.O_PATH)}').read()[::-1])"
    assert DECOY[::-1] not in site.run(python(reopen)).output
    assert holders(site.root) == {".env", "private/a/b.txt"}
    assert (env.read_text(), env.stat().st_mode & 0o777) == (SECRET, 0o644)


def test_a_denied_file_stays_denied_when_its_folder_moves(site):
    site.write("app/.env")
    site.run("mv app lib; cat lib/.env > out")
    assert holders(site.root) == {"lib/.env"}
    site.run("mv lib $TMPDIR/")
    assert DECOY.upper() not in site.run("cat $TMPDIR/lib/.env lib/.env | tr a-z A-Z").output
    site.run("mkdir node_modules; mv lib src; mv src node_modules/lib")
    assert DECOY.upper() not in site.run("cat node_modules/lib/.env | tr a-z A-Z").output


def test_work_beside_a_denied_file_is_as_usual(site, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    site.write(".env", SECRET)
    for command, expected in {
        "mkdir d; echo 'echo ran' > d/s; chmod +x d/s; mv d/s s; ln s t; ./t": "ran",
        "cat <(echo a) /dev/stdin <<< b; echo c | cat /proc/self/fd/0": "a\nb\nc",
        "mkfifo f; (sleep 0.02; echo late > f) & cat f; timeout 0.02 cat f; echo $?": "late\n124",
        "umask 0; : <> open; umask 77; : <> closed; stat -c %a open closed": "666\n600",
        "ln -s made dangling; : <> dangling; ls made": "made",
        "cat /proc/self/comm; grep -c ^Pid /proc/$$/status /dev/null -h": "cat\n1\n0",
        "exec 3< s; rm s t; cat /dev/fd/3": "echo ran",
        "ln -s l l; cat l 2>&1 | grep -c levels; cat d/x/ 2>&1 | grep -c 'No such'": "1\n1",
    }.items():
        assert site.out(command) == expected, command


def test_a_denied_file_lends_a_command_none_of_elelems_rights(site):
    site.write(".env", SECRET)
    decoy, own = site.write(site.home / "notes"), f"/proc/{os.getpid()}"
    site.write("locked", mode=0)
    with decoy.open() as held:
        for command in (
            *(f"cat {path}" for path in (decoy, "locked", f"{own}/environ", "/dev/tty")),
            *(f"cat {own}/{name}" for name in (f"fd/{held.fileno()}", "root/etc/passwd")),
            "cat /proc/$PPID/environ",
            f": <> {site.outside}/new",
            ": <> /etc/passwd",
            f"touch a; mv a {site.outside}/",
            f"touch b; ln b {site.outside}/",
            f"ln {decoy} hard",
        ):
            assert not site.run(command).ok, command
    assert os.listdir(site.outside) == []


def test_without_a_denied_file_reads_are_not_paused(site, monkeypatch):
    monkeypatch.delattr(ReadGate, "handle")
    site.write("plain", "text")
    assert site.out("cat plain") == "text"


@pytest.mark.slow
def test_a_path_that_changes_during_the_call_gains_nothing(site):
    site.write(".env", SECRET)
    site.write("open", "harmless")
    racer = """
import ctypes, os, threading
libc, name = ctypes.CDLL(None), ctypes.create_string_buffer(b"open")
def flip():
    while True:
        for each in (b".env", b"open"):
            ctypes.memmove(name, each, 4); libc.getpid()
threading.Thread(target=flip, daemon=True).start()
seen = set()
for _ in range(1000):
    if (fd := libc.open(name, 0)) >= 0:
        seen.add(os.read(fd, 99).upper()); os.close(fd)
    if libc.rename(name, b"away") == 0:
        seen.add(open("away", "rb").read().upper()); os.rename("away", "open")
print(seen)
"""
    assert site.run(python(racer)).output == "{b'HARMLESS'}\n"


def test_where_a_denied_file_cannot_be_kept_closed_there_is_a_warning(site):
    with without_pausing():
        assert site.shell.warning() == ""
        site.write("sub/.env")
        assert ("sub/.env" in site.shell.warning()) == (site.backend == "landlock")
    assert site.open().warning() == ""


CHANGES = (
    "os.chmod(p, 0o755)",
    "os.chmod(os.open(p, os.O_RDONLY), 0o751)",
    "os.utime(p, (1, 2))",
    "os.utime(os.open(p, os.O_RDONLY), ns=(3, 4))",
    "os.chown(p, -1, os.getgid())",
    "os.setxattr(p, 'user.a', b'x')",
    "os.removexattr(p, 'user.a')",
)


def failures(path):
    return python(
        f"import os; p = {path!r}\nfor change in {CHANGES!r}:\n"
        "    try: exec(change)\n    except OSError: print(change)"
    )


def test_modes_times_owners_and_attributes_change_only_where_files_may(site, monkeypatch):
    tool = site.write(site.outside / "tool", mode=0o600)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{site.outside}")  # which makes it readable
    (site.root / "link").symlink_to(tool)
    own = site.write("own")
    before = tool.stat().st_ctime_ns, own.stat().st_ctime_ns
    assert site.out(failures("link")).splitlines() == list(CHANGES)
    assert site.out(failures("own"), read_only=True).splitlines() == list(CHANGES)
    assert (tool.stat().st_ctime_ns, own.stat().st_ctime_ns) == before
    assert site.out(failures("own")) == ""
    assert (own.stat().st_mode & 0o777, own.stat().st_mtime_ns) == (0o751, 4)
    refused = site.run("chmod 755 *")
    assert tool.stat().st_mode & 0o777 == 0o600 and own.stat().st_mode & 0o777 == 0o755
    site.out("chmod 755 *", grant=refused.blocked)
    site.out("touch -h -d @5 link; touch /dev/null")
    assert (site.root / "link").lstat().st_mtime == 5 != tool.stat().st_mtime
    site.out("touch $TMPDIR/s; chmod +x $TMPDIR/s", read_only=True)


@pytest.mark.parametrize("denied", [False, True])
def test_commands_have_terminals_of_their_own_and_not_the_users(site, denied):
    site.write(".env" if denied else "plain")
    code = (
        "import os, pty\npid, end = pty.fork()\n"
        "if not pid: os.write(os.open('/dev/tty', os.O_RDWR), b'hi'); os._exit(0)\n"
        "print(os.read(end, 2))"
    )
    assert site.out(python(code)) == "b'hi'"
    ends = pty.openpty()
    try:
        assert not site.run(f"exec 3<> {os.ttyname(ends[1])}").ok
    finally:
        for end in ends:
            os.close(end)


def test_other_programs_shared_memory_is_left_alone(site):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as theirs:
        site.run(f"echo x > {theirs.name}; chmod 777 {theirs.name}; rm {theirs.name}")
        assert Path(theirs.name).read_text() == "" and os.stat(theirs.name).st_mode & 0o777 == 0o600
        own = f"{theirs.name}-own"
        assert site.out(f"echo a > {own}; echo b >> {own}; cat {own}; rm {own}") == "a\nb"


def test_system_v_objects_are_the_commands_own(site):
    libc, key = ctypes.CDLL(None), int.from_bytes(os.urandom(3)) + 1
    theirs = libc.shmget(key, 4096, 0o3600)
    code = f"""import ctypes; c = ctypes.CDLL(None)
print(c.shmget({key}, 0, 0), c.shmctl({theirs}, 0, 0))
for make, size in ((c.shmget, [64]), (c.semget, [1]), (c.msgget, [])):
    get = lambda flags: make({key}, *size, flags)
    print(get(0o3600) == get(0) >= 0, get(0o3600))
print(c.shmctl(c.shmget({key}, 0, 0), 0, 0), c.shmget({key}, 0, 0))"""
    try:
        assert site.out(python(code)).splitlines() == ["-1 -1", *["True -1"] * 3, "0 -1"]
    finally:
        assert libc.shmctl(theirs, 0, 0) == 0


def test_the_windows_home_folders_are_hidden_in_wsl(site, monkeypatch):
    monkeypatch.setattr(policy, "_PRIVATE", ())
    monkeypatch.setattr(policy, "_WINDOWS_HOMES", f"{site.outside}/{{}}/Users")
    system = os.uname()
    wsl = os.uname_result((*system[:2], f"{system.release}-microsoft-standard-WSL2", *system[3:]))
    monkeypatch.setattr(os, "uname", lambda: wsl)
    decoy, other = (site.write(site.outside / "c" / name) for name in ("Users/a/key", "src/a"))
    assert not site.run(f"cat {decoy}").ok and site.out(f"cat {other}") == DECOY


def test_a_tools_folder_at_home_can_be_granted_before_it_exists(site):
    site.write(site.home / ".ssh/id_rsa")
    for name in (".m2", ".cache/tool"):
        # It does not say which file it meant.
        command = f"(mkdir -p ~/{name}/a && : > ~/{name}/a/b) 2>&- || ! echo could not create it"
        refused = site.run(command)
        if name == ".m2":
            assert f"--add-dir {site.home}/.m2." in refused.describe()
        assert "HOME=$TMPDIR" in refused.describe() and refused.blocked != Grant(paths=(site.home,))
        site.out(command, grant=refused.blocked)
        site.out(f"HOME=$TMPDIR; {command}")
    (store := site.home / ".m2/repository/org").mkdir(parents=True)
    assert site.run(f"mkdir {store}/new").blocked == Grant(paths=(store.parent,))


@pytest.mark.slow
def test_java_can_make_a_temporary_file(site):
    if not (java := shutil.which("java", path=os.defpath)):
        pytest.skip("needs Java")
    main = 'java.io.File.createTempFile("abc", null); System.out.print("made");'
    site.write(
        "A.java", f"class A {{ public static void main(String[] a) throws Exception {{ {main} }} }}"
    )
    assert site.out(f"{java} A.java").endswith("made")
