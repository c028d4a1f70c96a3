"""A write is whole or absent, keeps what the file is, and discards nobody else's."""

import contextlib
import fcntl
import os
import random
import signal
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.files import Files
from elelem.workspace.paths import Workspace
from elelem.workspace.writing import draft, whole
from support.shells import LINUX_BACKENDS, site_fixture

site = site_fixture(LINUX_BACKENDS)

PREAMBLE = """
import os, sys
from elelem.workspace.files import Files, Workspace
files = Files(Workspace("."))
def edit(old, new):
    files.change(files.workspace.root / "f", lambda: files.plan_edits("f", [(old, new, False)]))
"""
# user::rw- user:1234:r-- group::r-- mask::r-- other::---
ACL = struct.pack("<I" + "HHi" * 5, 2, 1, 6, -1, 2, 4, 1234, 4, 4, -1, 16, 4, -1, 32, 0, -1)
AS_ROOT = os.getuid() == 0
WITHOUT_POWERS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * AS_ROOT


@pytest.fixture
def files(user):
    return Files(Workspace(user.project))


@pytest.fixture(params=["nameless drafts", "plain renames"])
def system(request, monkeypatch):
    if request.param == "plain renames":
        monkeypatch.setattr(draft, "_open_nameless", lambda *_: None)
        monkeypatch.setattr(draft, "_exchange", lambda *_: False)


def edit(files, old, new):
    files.change(files.workspace.root / "f", lambda: files.plan_edits("f", [(old, new, False)]))


def start(user, script, *prefix, **options):
    command = [*prefix, sys.executable, "-Bc", PREAMBLE + script]
    return subprocess.Popen(command, cwd=user.project, start_new_session=True, **options)


def described(file):
    status = file.stat()
    attributes = {name: os.getxattr(file, name) for name in os.listxattr(file)}
    return status.st_mode, status.st_uid, status.st_gid, status.st_nlink, attributes


def names(user):
    return sorted(os.listdir(user.project))


@pytest.mark.parametrize("acl", ["system.posix_acl_access", "system.posix_acl_default"])
def test_mode_owner_and_attributes_stay(user, files, system, acl):
    file = user.write("f", "old")
    if AS_ROOT:
        os.chown(file, 1234, 4321)
    file.chmod(0o2750)
    os.setxattr(file, "user.origin", b"mine")
    os.setxattr(file if "access" in acl else user.project, acl, ACL)
    before, inode = described(file), file.stat().st_ino
    edit(files, "old", "new")
    assert (file.read_text(), described(file), names(user)) == ("new", before, ["f"])
    assert file.stat().st_ino != inode


def test_a_new_file_never_replaces_one(user, system):
    name = "é" * 127
    whole.create(user.project / name, b"first")
    with pytest.raises(FileExistsError):
        whole.create(user.project / name, b"second")
    assert [each.read_text() for each in user.project.iterdir()] == ["first"]


@pytest.mark.parametrize("case", ["read-only folder", "another's file", "mounted file"])
def test_a_file_that_cannot_be_replaced_is_changed_in_place(user, case):
    file, prefix = user.write("f", "old"), WITHOUT_POWERS
    if case == "read-only folder":
        user.project.chmod(0o555)
    elif case == "mounted file":
        file = user.write("~/source", "old")
        prefix = ["bwrap", "--dev-bind", "/", "/", "--bind", file, user.project / "f"]
    elif AS_ROOT:
        file.chmod(0o666)
        os.chown(file, 1234, 4321)
    before = described(file)
    assert start(user, "edit('old', 'newer')", *prefix).wait() == 0
    assert (file.read_text(), described(file), names(user)) == ("newer", before, ["f"])


def test_a_read_only_file_is_not_replaced(user):
    file = user.write("f", "old")
    file.chmod(0o444)
    process = start(user, "edit('old', 'new')", *WITHOUT_POWERS, stderr=subprocess.PIPE)
    assert b"Cannot write f: Permission denied" in process.communicate()[1]
    assert file.read_text() == "old"


def test_a_program_that_has_the_file_open_goes_on_writing_to_it(user, files):
    with open(user.write("f", "old\n"), "a") as log:
        edit(files, "old", "new")
        log.write("more\n")
    assert (user.project / "f").read_text() == "new\nmore\n"


@pytest.mark.parametrize("linked", [False, True])
def test_a_kill_as_the_file_starts_to_change_leaves_it_whole(user, linked):
    body = b"".join(b"line %07d\n" % number for number in range(1_000_000))
    file = user.write("f", b"old\n" + body)
    if linked:
        os.link(file, user.home / "link")
    before, status = described(file), file.stat()
    process = start(user, "edit('old', 'newer'); input()", stdin=subprocess.PIPE)
    while file.stat().st_size == status.st_size and process.poll() is None:
        pass
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    with whole.held(file):
        assert (file.read_bytes() == b"newer\n" + body, described(file)) == (True, before)


@pytest.mark.parametrize("existed", [True, False])
def test_a_kill_while_the_draft_is_written_leaves_nothing(user, existed):
    if existed:
        user.write("f", "old")
    script = """if True:
        import resource, signal
        change = files.plan_write("f", "new" * 1000)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        files.apply(change)
    """
    assert start(user, script).wait() == -signal.SIGXFSZ
    assert [each.read_text() for each in user.project.iterdir()] == ["old"] * existed


def test_the_next_write_clears_an_abandoned_draft(user, files, system):
    user.write("f", "old")
    user.write(draft.draft_name("f"), "ol")
    edit(files, "old", "new")
    assert names(user) == ["f"]


@pytest.mark.parametrize(("before", "after"), [(50, 500), (300, 200)])
def test_a_linked_file_survives_a_full_disk(user, before, after):
    os.link(user.write("f", "a" * before), user.home / "link")
    script = f"""if True:
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        edit("a" * {before}, "b" * {after})
    """
    assert b"Free some space" in start(user, script, stderr=subprocess.PIPE).communicate()[1]
    assert (user.home / "link").read_text() == "a" * before


@pytest.mark.parametrize(("linked", "edits"), [(False, 40), (True, 5)])
def test_edits_from_processes_and_threads_all_land(user, linked, edits):
    file = user.write("f", "".join(f"<{number}>\n" for number in range(20_000)))
    if linked:
        os.link(file, user.home / "link")
    script = """if True:
        from concurrent.futures import ThreadPoolExecutor
        numbers = range({}, {}, 2)
        list(ThreadPoolExecutor(4).map(lambda n: edit(f"<{{n}}>", f"done {{n}}"), numbers))
    """
    processes = [start(user, script.format(first, 2 * edits)) for first in (0, 1)]
    assert [process.wait() for process in processes] == [0, 0]
    expected = [f"done {n}" if n < 2 * edits else f"<{n}>" for n in range(20_000)]
    assert (file.read_text().splitlines() == expected, names(user)) == (True, ["f"])


def test_of_several_who_create_one_file_only_one_is_told_so(user, files):
    def create(change):
        with contextlib.suppress(WorkspaceError):
            files.apply(change)
            return change.after

    changes = [files.plan_write("f", str(number)) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        made = list(filter(None, pool.map(create, changes)))
    assert made == [(user.project / "f").read_bytes()]


@pytest.mark.parametrize("editor", ["renames", "writes in place"])
def test_a_save_at_the_last_moment_is_kept_and_the_edit_lands_on_it(
    user, files, monkeypatch, editor
):
    file, exchange = user.write("f", "old\n"), draft._exchange
    saving = threading.Thread(target=file.write_text, args=("old\nmine\n",))

    def save_first(*arguments):
        monkeypatch.setattr(draft, "_exchange", exchange)
        if editor == "renames":
            user.write("f~", "old\nmine\n").replace(file)
        else:
            saving.start()
            inode = f":{file.stat().st_ino} "
            while not any("BREAKING" in row and inode in row for row in locks()):
                time.sleep(0.001)
        return exchange(*arguments)

    def plan():
        if saving.ident:
            saving.join()
        return files.plan_edits("f", [("old", "new", False)])

    def locks():
        with open("/proc/locks") as rows:
            return list(rows)

    monkeypatch.setattr(draft, "_exchange", save_first)
    files.change(file, plan)
    assert (file.read_text(), names(user)) == ("new\nmine\n", ["f"])


def test_a_lock_that_another_program_keeps_refuses_the_edit(user, files, monkeypatch):
    monkeypatch.setattr(whole, "LOCK_SECONDS", 0.01)
    with open(user.write("f", "old")) as theirs:
        fcntl.flock(theirs, fcntl.LOCK_EX)
        with pytest.raises(WorkspaceError, match="another program has locked it"):
            edit(files, "old", "new")


def test_save_follows_a_link_and_makes_no_folder(user, system):
    (user.project / "link").symlink_to("real")
    for content in (b"first", b"second"):
        whole.save(user.project / "link", content)
        assert (user.project / "real").read_bytes() == content
    with pytest.raises(FileNotFoundError):
        whole.save(user.project / "absent/file", b"")
    assert names(user) == ["link", "real"] and (user.project / "link").is_symlink()


def test_a_running_sandbox_sees_a_replaced_file_and_keeps_its_protections(site):
    for name, content in {"f": "old content", ".env": "KEY=hunter22", ".mcp.json": "{}"}.items():
        site.write(name, content)
    assert site.out("sleep 60 & cat f") == "old content"
    edit(Files(site.shell.workspace), "old", "new")
    output = site.run("cat f .env; echo more >> f; echo x > .mcp.json").output
    assert output.startswith("new content") and "hunter22" not in output
    assert (site.root / "f").read_text() == "new contentmore\n"
    assert (site.root / ".mcp.json").read_text() == "{}"


@pytest.mark.slow
@pytest.mark.parametrize("linked", [False, True])
def test_kills_at_random_moments(user, linked):
    rng, body = random.Random(3), b"".join(b"line %07d\n" % n for n in range(1_000_000))
    file = user.write("f", b"A" + body)
    if linked:
        os.link(file, user.home / "link")
    script = """if True:
        from elelem.workspace.writing import whole
        real = files.workspace.root / "f"
        now = real.read_bytes()
        other = b"BB" + now[1:] if now.startswith(b"A") else b"A" + now[2:]
        print(flush=True)
        while True:
            with whole.held(real) as file:
                file.replace(now, other)
            now, other = other, now
    """
    for _ in range(60):
        process = start(user, script, stdout=subprocess.PIPE)
        process.stdout.readline()
        time.sleep(rng.random() / 8)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        assert any(file.read_bytes() == head + body for head in (b"A", b"BB"))
        assert set(names(user)) <= {"f", draft.draft_name("f")}
