import asyncio
import contextlib
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from elelem.base import long_work
from elelem.base.threads import stoppable_off_loop
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Conflict, Snapshots, TooLarge
from elelem.workspace.trees import scan, store as trees_store
from support.docs import blocks
from support.folders import git, put, repository, set_traps, state


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def snapshots(root, store):
    return Snapshots(root, store)


@pytest.fixture
def turn(root, snapshots):
    """Run a shell script between two snapshots."""

    def run(script):
        before = snapshots.take()
        subprocess.run(["sh", "-ec", script], cwd=root, check=True)
        return before, snapshots.take(since=before)

    return run


def kinds(changes):
    return {change.path: change.kind for change in changes}


def child(root, store, code, *arguments):
    start = (
        "import os, resource, sys; from pathlib import Path\n"
        "from elelem.workspace.snapshots import Snapshots\n"
        "snapshots = Snapshots(Path(sys.argv[1]), Path(sys.argv[2]))\n"
    )
    command = [sys.executable, "-c", start + code, root, store, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def die_at(function, call):
    return (
        f"real, calls = os.{function}, []\n"
        "def counted(*a, **k):\n"
        "    calls.append(1)\n"
        f"    if len(calls) == {call}: os.kill(os.getpid(), 9)\n"
        "    return real(*a, **k)\n"
        f"os.{function} = counted\n"
    )


def test_undo_restores_bytes_modes_links_and_folders(root, snapshots, turn):
    put(root, {"crlf": b"a\r\nb\r\n", "bin": bytes(range(256)), "run": "", "f": "f", "d/x": "x"})
    (root / "link").symlink_to("crlf")
    (root / "empty").mkdir(0o700)
    original = state(root)
    ids = turn(
        "echo >crlf; rm bin f; rmdir empty; chmod +x run; ln -sfn nowhere link; rm -r d;"
        "echo >d; mkdir -p f new/inner; echo >f/y"
    )
    expected = {"crlf": "modified", "run": "modified", "link": "modified"}
    expected |= dict.fromkeys(["bin", "empty/", "f", "d/x"], "deleted")
    expected |= dict.fromkeys(["d", "f/y", "new/inner/"], "added")
    assert kinds(snapshots.changes(*ids)) == expected
    assert kinds(snapshots.revert(*ids)) == expected
    assert state(root) == original


NAMES = ["a", "b", "A", "a b", "-x", "é", "new\nline", 'q"\\', os.fsdecode(b"\xff"), "n" * 255]


def mutate(root, rng):
    paths = [root / path for path in sorted(state(root))]
    folders = [root, *(path for path in paths if path.is_dir() and not path.is_symlink())]
    path = rng.choice(folders) / rng.choice(NAMES[: rng.choice([2, len(NAMES)])])
    action = rng.choice(["file", "file", "folder", "folder", "link", "remove", "chmod"])
    if action == "chmod":
        if path.exists() and not path.is_symlink():
            path.chmod(rng.choice([0o700, 0o750, 0o755]))
        return
    if path in folders:
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    if action == "file":
        path.write_bytes(rng.randbytes(rng.randrange(4)))
    elif action == "folder":
        path.mkdir()
    elif action == "link":
        path.symlink_to(rng.choice(["a", "b", ".", "missing"]))


@pytest.mark.parametrize("seed", range(12))
def test_each_undo_goes_back_exactly_one_random_turn(root, snapshots, seed):
    rng = random.Random(seed)
    history = []
    for _ in range(8):
        original, before = state(root), snapshots.take()
        for _ in range(rng.randrange(1, 15)):
            mutate(root, rng)
        history.append((original, before, snapshots.take(since=before)))
    for original, before, after in reversed(history):
        snapshots.revert(before, after)
        assert state(root) == original


def test_later_changes_are_named_and_nothing_is_touched(root, snapshots, turn):
    put(root, {"edited": "1", "deleted": "1", "calm": "1", "mode": "1"})
    ids = turn("echo 2 | tee edited calm added mode; rm deleted")
    put(root, {"edited": "mine", "deleted": "mine", "added": "mine"})
    (root / "mode").chmod(0o700)
    mine = state(root)
    with pytest.raises(Conflict, match="'added', 'deleted', 'edited', 'mode'") as caught:
        snapshots.revert(*ids)
    assert caught.value.paths == ["added", "deleted", "edited", "mode"]
    assert state(root) == mine


def test_unrelated_later_work_stays_even_in_a_folder_that_the_turn_made(root, snapshots, turn):
    put(root, {"other": "1"})
    ids = turn("mkdir -p new/deep; echo >new/deep/theirs")
    put(root, {"other": "mine", "new/deep/mine": "mine"})
    snapshots.revert(*ids)
    assert set(state(root)) == {"other", "new", "new/deep", "new/deep/mine"}
    assert (root / "other").read_text() == "mine"


def test_a_file_cannot_come_back_over_a_folder_with_later_work(root, snapshots, turn):
    put(root, {"x": "file"})
    ids = turn("rm x; mkdir x; echo >x/theirs")
    put(root, {"x/mine": "mine"})
    with pytest.raises(Conflict, match="x/mine"):
        snapshots.revert(*ids)


def test_a_file_comes_back_although_its_folder_went_later(root, snapshots, turn):
    put(root, {"a/b/file": "1"})
    ids = turn("rm a/b/file")
    shutil.rmtree(root / "a")
    snapshots.revert(*ids)
    assert (root / "a/b/file").read_text() == "1"


def test_undo_never_writes_through_a_link(root, snapshots, turn, tmp_path):
    put(root, {"dir/file": "inside", "soft": "inside", "hard": "inside"})
    put(tmp_path, {"outside/file": "outside"})
    original, outside = state(root), state(tmp_path / "outside")
    links = "rm -r dir; ln -s ../outside dir; ln -sf ../outside/file soft; ln -f dir/file hard"
    snapshots.revert(*turn(links))
    assert state(root) == original

    ids = turn("rm dir/file")
    (root / "dir").rmdir()
    (root / "dir").symlink_to(tmp_path / "outside")
    with pytest.raises(Conflict, match="'dir'"):
        snapshots.revert(*ids)
    assert state(tmp_path / "outside") == outside


def test_nested_repositories_are_covered_and_git_is_left_alone(root, snapshots, turn, tmp_path):
    files = {".gitattributes": "* text=auto\n", ".gitignore": "*.log\n", "kept.log": "a\r\n"}
    for folder in (root, root / "inner"):
        repository(folder, files)
        put(folder, {"skipped.log": ""})
    for folder in (root, root / "inner"):
        set_traps(folder, tmp_path / "sprung")
    original = state(root)
    ids = turn("echo changed | tee kept.log inner/kept.log")
    assert snapshots.diff(*ids).count("-a\r\n+changed\n") == 2
    snapshots.revert(*ids)
    assert state(root) == original
    assert not (tmp_path / "sprung").exists()
    git(root, "status")
    assert (tmp_path / "sprung").exists()


def test_tracked_files_in_an_ignored_folder_are_covered(root, snapshots, turn):
    repository(root, {".gitignore": "dist\n", "dist/a/tracked": "1", "dist-notes": ""})
    ids = turn("echo 2 | tee dist/a/tracked dist/a/built dist/built")
    assert kinds(snapshots.changes(*ids)) == {"dist/a/tracked": "modified"}


def test_a_machine_without_git_has_undo(root, snapshots, monkeypatch):
    repository(root, {".gitignore": "*.log\n", "a": "1", "b.log": ""})
    monkeypatch.setenv("PATH", str(root / "nothing"))
    before = snapshots.take()
    put(root, {"a": "2"})
    assert kinds(snapshots.revert(before, snapshots.take())) == {"a": "modified"}


@pytest.mark.parametrize("rules", [("secret\nout/\n", ""), ("", "secret\nout/\n")])
@pytest.mark.parametrize("since", [True, False])
def test_a_change_of_ignore_status_is_no_change(root, snapshots, rules, since):
    put(root, {".gitignore": rules[0], "secret": "s", "out/built": "b"})
    original, before = state(root), snapshots.take()
    put(root, {".gitignore": rules[1]})
    after = snapshots.take(since=before if since else None)
    assert kinds(snapshots.revert(before, after)) == {".gitignore": "modified"}
    assert state(root) == original


def test_a_turn_cannot_hide_an_edit_by_ignoring_the_file(root, snapshots, turn):
    put(root, {"src/a": "1"})
    original = state(root)
    snapshots.revert(*turn("echo '*' >.gitignore; echo 2 >src/a"))
    assert state(root) == original


def test_a_new_cache_that_ignores_itself_is_no_change(snapshots, turn):
    assert not snapshots.changes(*turn("mkdir cache; echo '*' >cache/.gitignore; echo >cache/a"))


def test_included_files_are_undone_although_ignored(root, snapshots):
    put(root, {".gitignore": "out/\n*.local\n", "out/a/old": "1", "out/b": "1", "x.local": "1"})
    original, before = state(root), snapshots.take()
    for name in ("out/a/old", "out/c/new", "out/b", "x.local", "y.local", "x.local", "plain"):
        before = snapshots.include(before, [root / name, root.parent / "elsewhere"])
        put(root, {name: "2"})
    assert len(snapshots.revert(before, snapshots.take(since=before))) == 6
    assert state(root) == original


def test_also_covers_an_ignored_file(root, snapshots):
    put(root, {".gitignore": "out\n", "out/a": "1", "out/b": "1"})
    before = snapshots.take(also=[root / "out/a"])
    put(root, {"out/a": "2", "out/b": "2"})
    assert kinds(snapshots.changes(before)) == {"out/a": "modified"}


def test_what_undo_cannot_restore_is_named(root, snapshots, turn, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILE_BYTES", 20)
    put(root, {".gitignore": ".env\nout*\n", ".env": "1", "out/a": "", "out2/a": ""})
    put(root, {"big": "x" * 30, "calm": "x" * 30, "grows": "small"})
    os.mkfifo(root / "pipe")
    ids = turn("echo >>.env; rm -r out; touch out2/b out3; seq 50 | tee big new grows")
    assert snapshots.uncovered(*ids) == [".env", "big", "new", "out"]
    assert "too large" in snapshots.diff(*ids)
    assert kinds(snapshots.revert(*ids)) == {"grows": "modified"}
    assert (root / "grows").read_text() == "small"
    assert (root / "new").exists()


def test_the_only_copy_of_a_moved_ignored_file_is_not_deleted(root, snapshots, turn):
    put(root, {".gitignore": ".env\ndata/\n", ".env": "key", "data/a/rows": "rows"})
    ids = turn("mkdir new; mv .env new/env; mv data moved; echo >plain")
    assert kinds(snapshots.revert(*ids)) == {"plain": "added"}
    assert (root / "new/env").read_text() == "key"
    assert (root / "moved/a/rows").read_text() == "rows"


def settle(root):
    """Wait until the file system's clock has passed every stamp under `root`."""
    probe = root.parent / "probe"
    probe.touch()
    start = probe.stat().st_ctime_ns
    while probe.stat().st_ctime_ns == start:
        probe.touch()


def test_a_later_snapshot_reads_only_what_changed(root, snapshots, monkeypatch):
    monkeypatch.setattr(scan, "SETTLE_NS", 0)
    put(root, {"a/same": "1", "a/edited": "1", "b/same": "1", "c/x.log": "", ".gitignore": "*.log"})
    settle(root)
    before = snapshots.take()
    read, real = [], scan.read_entry
    monkeypatch.setattr(scan, "read_entry", lambda *a: read.append(a[1]) or real(*a))
    assert snapshots.take() == before
    old = (root / "a/edited").stat()
    put(root, {"a/edited": "2", "b/new": "", ".gitignore": "*.tmp"})
    os.utime(root / "a/edited", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert set(kinds(snapshots.changes(before))) == {".gitignore", "a/edited", "b/new"}
    assert sorted(read) == [b".gitignore", b"edited", b"new", b"x.log"]


def test_a_write_within_one_tick_of_a_coarse_clock_is_seen(root, snapshots, monkeypatch):
    monkeypatch.setattr(scan, "SETTLE_NS", 10**12)
    monkeypatch.setattr(scan, "_STAMPED", lambda info: (info.st_size, info.st_ino))
    put(root, {"a": "1"})
    before = snapshots.take()
    put(root, {"a": "2", "b": ""})
    assert kinds(snapshots.changes(before)) == {"a": "modified", "b": "added"}


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 20), ("MAX_BYTES", 20_000)])
def test_a_huge_root_is_refused_before_it_is_read(root, snapshots, monkeypatch, limit, value):
    put(root, {f"bulk/{n}": "x" * 1000 for n in range(30)})
    monkeypatch.setattr(scan, limit, value)
    read, real = [], scan.read_entry
    monkeypatch.setattr(scan, "read_entry", lambda *a: read.append(a[1]) or real(*a))
    with pytest.raises(TooLarge, match=r"\.gitignore"):
        snapshots.take()
    assert len(read) == 1
    put(root, {".gitignore": "bulk"})
    assert snapshots.take()


def test_paths_longer_than_the_system_allows_are_undone(root, snapshots, turn):
    name = "n" * 200
    ids = turn(f"for i in $(seq 25); do mkdir {name}; cd -P {name}; done; echo >deep")
    assert len(snapshots.revert(*ids)) == 1
    assert state(root) == {}


def test_state_inside_the_root_is_left_alone_and_the_store_is_private(root):
    put(root, {"state/conversations": "1"})
    snapshots = Snapshots(root, root / "store", exclude=[root / "state"])
    before = snapshots.take()
    put(root, {"state/conversations": "2"})
    assert snapshots.take() == before
    assert (root / "store").stat().st_mode & 0o777 == 0o700


def test_prune_frees_space_and_spares_what_is_kept_or_recent(root, store, snapshots):
    bulk = random.Random(0).randbytes(300_000)
    put(root, {"a": "1"})
    kept = snapshots.take()
    put(root, {"dir/bulk": bulk})
    dropped = snapshots.take()
    snapshots.prune([kept])
    assert snapshots.changes(kept, dropped)
    snapshots.prune([kept], grace=0)
    assert (store / "snapshots.db").stat().st_size < 100_000
    with pytest.raises(WorkspaceError, match="no longer kept"):
        snapshots.changes(kept, dropped)
    again = snapshots.take()
    snapshots.revert(kept, again)
    snapshots.revert(again, kept)
    assert (root / "dir/bulk").read_bytes() == bulk


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 2", "Upgrade elelem"),
        (f"UPDATE objects SET data = x'{zlib.compress(b'other').hex()}'", "damaged"),
        ("DELETE FROM objects WHERE length(data) < 20", "damaged"),
    ],
)
def test_a_newer_or_damaged_store_is_refused(root, store, snapshots, turn, statement, message):
    put(root, {"a": "1"})
    ids = turn("echo 2 >a; echo >b")
    changed = state(root)
    with contextlib.closing(sqlite3.connect(store / "snapshots.db", isolation_level=None)) as db:
        db.execute(statement)
    with pytest.raises(WorkspaceError, match=message):
        snapshots.revert(*ids)
    assert state(root) == changed


def test_running_out_of_space_loses_nothing(root, store, snapshots, turn):
    full = "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))\n"
    put(root, {"a": "1", "z": random.Random(0).randbytes(300_000)})
    original = state(root)
    assert "Check free space" in child(root, store, full + "snapshots.take()").stderr
    ids = turn("echo | tee a b z")
    changed = state(root)
    failed = child(root, store, full + "snapshots.revert(*sys.argv[3:])", *ids)
    assert "Could not change the files" in failed.stderr
    assert state(root) == changed
    snapshots.revert(*ids)
    assert state(root) == original


def test_a_killed_snapshot_leaves_the_store_usable(root, store, snapshots):
    before = snapshots.take()
    put(root, {f"{n}/file": str(n) for n in range(20)})
    killed = child(root, store, die_at("scandir", 15) + "snapshots.take()")
    assert killed.returncode == -signal.SIGKILL
    assert len(snapshots.revert(before, snapshots.take())) == 20


@pytest.mark.parametrize("moment", [("fchmod", 2), ("mkdir", 2), ("rename", 1), ("rename", 3)])
def test_a_killed_undo_is_finished_by_the_next(root, store, snapshots, turn, moment):
    put(root, {"a": "1", "b/c/d": "2", "e": "3"})
    original = state(root)
    ids = turn("rm -r b e; echo | tee a b; mkdir e; echo >e/f")
    killed = child(root, store, die_at(*moment) + "snapshots.revert(*sys.argv[3:])", *ids)
    assert killed.returncode == -signal.SIGKILL
    snapshots.revert(*ids)
    assert state(root) == original


def test_processes_and_threads_share_a_new_store(root, store, snapshots):
    put(root, {f"{n}/file": str(n) for n in range(50)})
    code = "for _ in range(5): print(snapshots.take()); snapshots.prune([])"
    with ThreadPoolExecutor(6) as pool:
        processes = [pool.submit(child, root, store, code) for _ in range(3)]
        threads = [pool.submit(snapshots.take) for _ in range(3)]
    ids = [name for done in processes for name in done.result().stdout.split()]
    assert ids + [done.result() for done in threads] == [snapshots.take()] * 18


def test_an_ordinary_user_can_undo_in_read_only_folders():
    code = """
import elelem.workspace.safe_git, elelem.workspace.trees.only_copies
if os.getuid() == 0:
    os.setgid(65534), os.setuid(65534)
os.mkdir(sys.argv[1]), os.chdir(sys.argv[1])
os.system("mkdir ro shut; echo 1 >ro/a; echo >hidden; chmod 555 ro; chmod 0 shut hidden")
before = snapshots.take()
os.system("echo 2 >ro/a; mkdir -p new/in; echo >new/in/b; chmod -R a-w new")
snapshots.revert(before, snapshots.take())
print(snapshots.take() == before, sorted(os.listdir()), Path("ro/a").read_text(), end="")
"""
    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o777)
        done = child(Path(shared, "project"), Path(shared, "store"), code)
    assert done.stdout == "True ['hidden', 'ro', 'shut'] 1\n", done.stderr


@pytest.mark.parametrize("seed", range(6))
def test_git_can_apply_the_diff(root, snapshots, tmp_path, seed):
    rng = random.Random(seed)

    def lines(count):
        spread = rng.choice([3, 10_000])
        endings = ["\n", "\n", "\r\n", "\r\f\n"]
        return [f"{rng.randrange(spread)}{rng.choice(endings)}" for _ in range(count)]

    texts = {name: lines(rng.choice([0, 1, 30, 900])) for name in NAMES[:-1]}
    put(root, {name: "".join(text) for name, text in texts.items()} | {"gone": "x", "to-link": "x"})
    copy = shutil.copytree(root, tmp_path / "copy")
    before = snapshots.take()
    for name, text in texts.items():
        for _ in range(rng.randrange(6)):
            at = rng.randint(0, len(text))
            text[at : at + rng.randrange(3)] = lines(rng.randrange(3))
        put(root, {name: "".join(text) + rng.choice(["", "no newline"])})
    script = "rm gone; ln -sf a to-link; chmod +x b; mkdir d; echo new >d/new; touch empty"
    subprocess.run(["sh", "-ec", script], cwd=root, check=True)
    git(copy, "apply", stdin=snapshots.diff(before).encode())
    assert state(copy) == state(root)


def test_the_diff_is_small_and_always_printable(root, snapshots, turn):
    put(root, {"long": "".join(f"{n}\n" for n in range(50_000)), "bin": b"\0", "old": b"caf\xe9\n"})
    ids = turn("sed -i 's/^1$/one/; s/^49990$/late/' long; echo >>bin; echo cafe >old")
    assert snapshots.diff(*ids) == (
        "diff --git a/bin b/bin\nBinary files a/bin and b/bin differ\n"
        "diff --git a/long b/long\n--- a/long\n+++ b/long\n"
        "@@ -1,5 +1,5 @@\n 0\n-1\n+one\n 2\n 3\n 4\n"
        "@@ -49988,7 +49988,7 @@\n 49987\n 49988\n 49989\n-49990\n+late\n 49991\n 49992\n 49993\n"
        "diff --git a/old b/old\n--- a/old\n+++ b/old\n@@ -1 +1 @@\n-caf\\xe9\n+cafe\n"
    )


def test_the_manual_s_example_runs(capsys):
    (example,) = blocks("docs/copies.md")
    exec(example, {})
    assert "-one\n+two\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("script", "only_copy"),
    [
        ("mv data datasets; echo >datasets/README.md", "datasets/sub/rows"),
        ("mv data datasets; touch datasets/sub/rows datasets/new", "datasets/sub/rows"),
        ("mv data/sub/rows rows", "rows"),
        ("mv data/sub/rows tracked", "tracked"),
        ("cp -r data datasets; rm -r data", "datasets/sub/rows"),
        ("cat .env >env.txt; rm .env", "env.txt"),
        ("mv .env tracked; touch tracked", "tracked"),
        ("mv ../outside inside", "inside"),
    ],
)
def test_revert_keeps_what_came_from_beyond_the_snapshot(root, snapshots, turn, script, only_copy):
    put(root, {".gitignore": ".env\ndata/\n", "tracked": "old", "edited": "old"})
    for path in (".env", "data/sub/rows", "../outside"):
        put(root, {path: "precious"})
        os.utime(root / path, (1e9, 1e9))
    assert kinds(snapshots.revert(*turn(f"echo >edited; {script}"))) == {"edited": "modified"}
    assert (root / only_copy).read_text() == "precious"


def test_revert_takes_back_a_move_of_what_it_holds_and_minds_no_cache(root, snapshots, turn):
    put(root, {".gitignore": "__pycache__\n", "a/file": "1", "__pycache__/x": ""})
    os.utime(root / "a/file", (1e9, 1e9))
    snapshots.revert(*turn("mv a b; echo >new; rm -r __pycache__"))
    assert sorted(os.listdir(root)) == [".gitignore", "a"]


def test_prune_drops_the_oldest_until_the_rest_fit(root, snapshots):
    ids = []
    for n in range(5):
        put(root, {"bulk": random.Random(n).randbytes(200_000), "same/file": "same"})
        ids.insert(0, snapshots.take())
    assert snapshots.prune(ids, limit=700_000) == [] and snapshots.size() > 1_000_000
    assert snapshots.prune(ids, grace=0, limit=700_000) == ids[3:]
    assert 600_000 < snapshots.size() < 700_000
    assert snapshots.prune(ids, grace=0, limit=1) == ids[1:3]
    assert snapshots.changes(ids[0]) == []


def test_prune_leaves_a_store_that_is_in_use(root, store, snapshots, monkeypatch):
    monkeypatch.setattr(trees_store, "_WAIT_TO_PRUNE_SECONDS", 0)
    old = snapshots.take()
    with trees_store.Store.open(store):
        snapshots.prune([], grace=0)
    assert snapshots.has(old)


def test_readers_need_no_write_lock_and_writers_name_it(root, store, snapshots, monkeypatch):
    monkeypatch.setattr(trees_store, "_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(trees_store, "_BATCH_BYTES", 1)
    put(root, {"a": "old\n"})
    before = snapshots.take()
    put(root, {"a": "new\n"})
    with contextlib.closing(sqlite3.connect(store / "snapshots.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        assert snapshots.has(before) and "-old\n+new" in snapshots.diff(before)
        with pytest.raises(WorkspaceError, match="suspended"):
            snapshots.take()
    assert kinds(snapshots.revert(before, snapshots.take())) == {"a": "modified"}


def test_a_snapshot_reports_holds_no_lock_and_stops_when_cancelled(
    root, store, snapshots, monkeypatch
):
    monkeypatch.setattr(trees_store, "_BATCH_BYTES", 1000)
    monkeypatch.setattr(long_work, "_SILENT_SECONDS", 0)
    monkeypatch.setattr(long_work, "_REPORT_SECONDS", 0)
    empty = snapshots.take()
    put(root, {f"{n}/file": str(n) * 500 for n in range(30)})
    told = []

    async def interrupted():
        loop, task, asked = (
            asyncio.get_running_loop(),
            asyncio.current_task(),
            long_work.stop_request,
        )

        def hear(text):
            told.append(text)
            if len(told) == 10:
                with ThreadPoolExecutor(1) as elsewhere:
                    elsewhere.submit(Snapshots(root / "0", store).take).result()
                loop.call_soon_threadsafe(task.cancel)
                while not asked.get().is_due:
                    time.sleep(0.001)

        with long_work.reporting_to(hear):
            await stoppable_off_loop(snapshots.take)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(interrupted())
    assert told[-1] == "Taking a snapshot: 10 files so far"
    snapshots.prune([empty], grace=0)
    original, whole = state(root), snapshots.take()
    snapshots.revert(empty, whole)
    snapshots.revert(whole, empty)
    assert state(root) == original
