import asyncio
import itertools
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from elelem.delegates.saved_diffs import save_diff
from elelem.workspace import worktrees
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import Conflict, Snapshots
from elelem.workspace.trees import scan
from elelem.workspace.worktrees import Worktree, sweep
from support.folders import git, put, repository, set_traps, state
from support.venvs import make_venv

LINES = "".join(f"line {n}\r\n" for n in range(20))


@pytest.fixture
def root(tmp_path):
    files = {"text": LINES, "other": "1", "src/code": "1", ".gitignore": "*.log\n", "kept.log": ""}
    repository(tmp_path / "project", files)
    return tmp_path / "project"


@pytest.fixture
def parent(tmp_path):
    return tmp_path / "trees"


def edit(file, old, new):
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


def test_the_copy_holds_uncommitted_work_and_git_sees_the_same(root, parent):
    put(root, {"staged": "1", "text": "edited", "untracked": "1"})
    git(root, "add", "staged")
    git(root, "tag", "v1")
    git(root, "config", "user.name", "--local name")
    (root / "other").unlink()
    (root / "link").symlink_to("text")
    repository(root / "inner", {"file": "1"})
    with Worktree.create(root, parent) as tree:
        assert state(tree.path, skip=[".git"]) == state(root, skip=[".git"])
        for question in (["status", "-sb"], ["log", "--decorate"], ["-C", "inner", "log"]):
            assert git(tree.path, *question) == git(root, *question)
        assert git(tree.path, "config", "--local", "user.name") == "--local name\n"
        assert tree.changes() == []
    assert list(parent.iterdir()) == []


def test_work_in_the_copy_reaches_nothing_of_the_project(root, parent, tmp_path):
    put(root, {"node_modules/a/index.js": "1", "secret.log": "1"})
    set_traps(root, tmp_path / "sprung")
    original = state(root)
    with Worktree.create(root, parent) as tree:
        assert not (tree.path / "secret.log").exists()
        assert (tree.path / "node_modules/a/index.js").read_text() == "1"
        shutil.rmtree(tree.path / "node_modules")
        put(tree.path, {"text": "new"})
        git(tree.path, "commit", "-qam", "second")
        git(tree.path, "branch", "extra")
        assert "+new" in tree.diff()
    assert state(root) == original
    assert not (tmp_path / "sprung").exists()


def test_apply_merges_with_edits_made_meanwhile(root, parent):
    with Worktree.create(root, parent) as tree:
        edit(tree.path / "text", "line 2\r", "theirs\r")
        put(tree.path, {"new/file": "new", "kept.log": "tracked", "noise.log": ""})
        (tree.path / "other").chmod(0o755)
        shutil.rmtree(tree.path / "src")
        edit(root / "text", "line 15", "mine")
        put(root, {"other": "mine"})
        applied = [change.path for change in tree.apply()]
    assert applied == ["kept.log", "new/file", "other", "src/code", "text"]
    merged = LINES.replace("line 2\r", "theirs\r").replace("line 15", "mine")
    found = state(root, skip=[".git"])
    assert set(found) == {".gitignore", "kept.log", "new", "new/file", "other", "text"}
    assert found["text"][1] == merged.encode()
    assert found["other"] == (0o100755, b"mine")


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [
        ("echo a >text", "echo b >text"),
        ("rm text", "echo b >>text"),
        ("echo a >>text", "rm text"),
        ("ln -sf other text", "echo b >>text"),
        (r"printf '\0' >>text", "sed -i 1d text"),
    ],
)
def test_a_clash_applies_nothing(root, parent, theirs, mine):
    with Worktree.create(root, parent) as tree:
        subprocess.run(["sh", "-ec", f"echo >fine; {theirs}"], cwd=tree.path, check=True)
        subprocess.run(["sh", "-ec", mine], cwd=root, check=True)
        original = state(root)
        with pytest.raises(Conflict) as caught:
            tree.apply()
    assert caught.value.paths == ["text"]
    assert state(root) == original


def test_what_happens_after_a_frozen_end_is_not_applied(root, parent):
    with Worktree.create(root, parent) as tree:
        put(tree.path, {"other": "2"})
        end = tree.take()
        put(tree.path, {"other": "3", "coverage": ""})
        assert tree.apply(end) == tree.changes(end)
    assert (root / "other").read_text() == "2"
    assert not (root / "coverage").exists()


def test_parallel_branches_all_land(root, parent):
    def branch(n):
        with Worktree.create(root, parent) as tree:
            edit(tree.path / "text", f"line {n}\r", f"done {n}\r")
            put(tree.path, {f"new/{n}": ""})
            tree.apply()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(branch, [0, 5, 10, 15]))
    assert (root / "text").read_text().count("done") == len(list((root / "new").iterdir())) == 4


def test_a_subfolder_keeps_its_place_in_the_repository(root, parent):
    with Worktree.create(root / "src", parent) as tree:
        put(tree.path, {"code": "2", "noise.log": ""})
        assert git(tree.path, "status", "--porcelain") == " M src/code\n"
        assert [change.path for change in tree.apply()] == ["code"]
    assert (root / "src/code").read_text() == "2"


@pytest.mark.parametrize("kind", ["linked", "detached", "shallow", "unborn", "sha256"])
def test_git_works_in_a_copy_of_any_checkout(root, parent, tmp_path, kind):
    checkout = tmp_path / "checkout"
    git(root, "commit", "-qm", "second", "--allow-empty")
    if kind in ("linked", "detached"):
        git(root, "worktree", "add", *["--detach"] * (kind == "detached"), checkout)
    elif kind == "shallow":
        git(root, "clone", "--depth=1", root.as_uri(), checkout)
        git(checkout, "remote", "remove", "origin")
    else:
        git(root, "init", *["--object-format=sha256"] * (kind == "sha256"), checkout)
    put(checkout, {"staged": "1"})
    git(checkout, "add", "staged")
    with Worktree.create(checkout, parent) as tree:
        assert git(tree.path, "status", "-sb") == git(checkout, "status", "-sb")
        git(tree.path, "commit", "-qm", "third")
        assert "third" in git(tree.path, "log")


@pytest.mark.parametrize("has_git", [True, False])
def test_a_folder_without_a_repository_can_be_copied(root, monkeypatch, has_git):
    shutil.rmtree(root / ".git")
    if not has_git:
        monkeypatch.setenv("PATH", str(root / "nothing"))
        monkeypatch.setattr("os.defpath", str(root / "nothing"))
    with Worktree.create(root, root / "trees") as tree:
        assert (tree.path / ".git").exists() == has_git
        assert not (tree.path / "trees").exists()
        put(tree.path, {"other": "2"})
        tree.apply()
    assert (root / "other").read_text() == "2"


def test_huge_files_are_copied_but_a_change_to_one_is_refused(root, parent, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILE_BYTES", 50)
    with Worktree.create(root, parent) as tree:
        assert (tree.path / "text").read_bytes() == LINES.encode()
        assert tree.apply() == []
        edit(tree.path / "text", "line 1", "changed")
        with pytest.raises(WorkspaceError, match="'text' changed and is too large"):
            tree.apply()


def test_sweep_removes_the_copies_of_dead_processes_only(root, parent):
    code = (
        "import os, sys; from pathlib import Path\n"
        "from elelem.workspace.worktrees import Worktree\n"
        "tree = Worktree.create(*map(Path, sys.argv[1:])); os.kill(os.getpid(), 9)"
    )
    original = state(root)
    with Worktree.create(root, parent) as alive:
        subprocess.run([sys.executable, "-c", code, root, parent])
        assert len(list(parent.iterdir())) == 2
        sweep(parent)
        assert len(list(parent.iterdir())) == 1
        assert (alive.path / "text").exists()
    assert state(root) == original


def test_a_failed_copy_leaves_nothing(root, parent, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILES", 2)
    with pytest.raises(WorkspaceError, match="too much"):
        Worktree.create(root, parent)
    assert list(parent.iterdir()) == []


def test_a_copy_starts_from_any_snapshot_with_todays_dependencies(root, parent, tmp_path):
    snapshots = Snapshots(root, tmp_path / "store")
    then, start = state(root, skip=[".git"]), snapshots.take()
    edit(root / "text", "line 15", "later")
    put(root, {"later": "1"})
    shutil.rmtree(root / "src")
    make_venv(root / "env", root)
    with Worktree.create(root, parent, start=(snapshots, start)) as tree:
        snapshots.prune((), grace=0)
        assert state(tree.path, skip=[".git", "env"]) == then
        subprocess.run([tree.path / "env/bin/python", "-c", "import helper"], check=True)
        edit(tree.path / "text", "line 2\r", "theirs\r")
        assert [change.path for change in tree.apply()] == ["text"]
    assert all(word in (root / "text").read_text() for word in ("later", "theirs"))
    with pytest.raises(WorkspaceError, match="no longer kept"):
        Worktree.create(root, parent, start=(snapshots, start))
    assert list(parent.iterdir()) == []


def test_a_huge_file_is_never_passed_off_as_its_older_self(root, parent, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILE_BYTES", 50)
    snapshots = Snapshots(root, tmp_path / "store")
    start = snapshots.take()
    edit(root / "text", "line 1", "changed")
    with pytest.raises(WorkspaceError, match="'text' is too large"):
        Worktree.create(root, parent, start=(snapshots, start))


def test_git_applies_a_patch_byte_for_byte(root, parent):
    put(root, {"old.bin": b"\0old", "gone.bin": b"\0"})
    with Worktree.create(root, parent) as tree:
        noise = bytes(range(256)) * 9
        put(tree.path, {"new.bin": noise, "old.bin": b"\0new", "other": b"caf\xe9\n"})
        (tree.path / "gone.bin").unlink()
        git(root, "apply", "-", stdin=tree.patch())
        assert state(root, skip=[".git"]) == state(tree.path, skip=[".git"])


def test_git_applies_a_saved_diff_of_every_kind_of_change(root, parent, tmp_path):
    contents = [b"", b"a\n", b"a", b"a\r\nb\r\n", b"a\r", b"caf\xe9\n", b"\0\1", b"-- a \n\n", None]
    names = ["{}", "a b {}", "é\t{}", 'q"{} ', "\udce9{}"]
    pairs = list(itertools.product(contents, repeat=2))
    cases = {names[n % 5].format(n): pair for n, pair in enumerate(pairs * 2)}
    put(root, {name: old for name, (old, _) in cases.items() if old is not None})
    put(root, {"to-link": b"\0", "to-folder": b"a\n", "to-file/inner": b"a\n"})
    with Worktree.create(root, parent) as tree:
        for number, (name, (_, new)) in enumerate(cases.items()):
            (tree.path / name).unlink(missing_ok=True)
            if new is not None:
                (tree.path / name).write_bytes(new)
                (tree.path / name).chmod(0o755 if number >= len(pairs) else 0o644)
        for name in ("to-link", "to-folder", "to-file/inner"):
            (tree.path / name).unlink()
        (tree.path / "to-file").rmdir()
        (tree.path / "to-link").symlink_to("text")
        put(tree.path, {"to-folder/inner": b"\0", "to-file": b"b\n"})
        git(root, "apply", save_diff(tmp_path / "diffs", tree, None, "winner"))
        assert state(root, skip=[".git"]) == state(tree.path, skip=[".git"])


def test_a_cancellation_waits_for_the_copying_and_leaves_nothing(root, parent, monkeypatch):
    copying, may_go_on = threading.Event(), threading.Event()
    mirror, seen = worktrees.mirror_repository, []

    def slow_mirror(source, copy, only):
        copying.set()
        may_go_on.wait()
        seen.append(copy.is_dir())
        return mirror(source, copy, only)

    async def use():
        async with Worktree.opened(root, parent):
            pytest.fail("it was cancelled")

    async def cancel():
        task = asyncio.create_task(use())
        await asyncio.to_thread(copying.wait)
        task.cancel()
        await asyncio.sleep(0.05)
        may_go_on.set()
        await asyncio.wait([task])
        assert task.cancelled()

    monkeypatch.setattr(worktrees, "mirror_repository", slow_mirror)
    asyncio.run(cancel())
    assert (seen, list(parent.iterdir())) == ([True], [])


@pytest.mark.parametrize("was_there", [True, False])
def test_a_cache_that_ignores_itself_is_no_change(root, parent, was_there):
    def run_tests(folder, result):
        if not (folder / "cache").exists():  # as pytest does, only then
            put(folder, {"cache/.gitignore": "*\n"})
        put(folder, {"cache/v/last": result, "cache/tag": result})

    if was_there:
        run_tests(root, "failed")
    before = state(root, skip=[".git"])
    with Worktree.create(root, parent) as tree:
        run_tests(tree.path, "passed")
        put(tree.path, {"logs/deep/run.log": "ignored"})
        assert tree.changes() == [] and tree.patch() == b"" and tree.apply() == []
        assert state(root, skip=[".git"]) == before
        put(tree.path, {"logs/README": "kept"})
        (tree.path / "empty").mkdir()
        assert [change.path for change in tree.apply()] == ["empty/", "logs/README"]
    assert [path.name for path in (root / "logs").iterdir()] == ["README"]


def test_the_copys_own_path_never_reaches_the_project(root, parent):
    with Worktree.create(root, parent) as tree:
        put(tree.path, {"Dockerfile": f"WORKDIR {tree.path}\n"})
        (tree.path / "link").symlink_to(tree.path / "text")
        assert str(tree.path).encode() not in tree.patch()
        tree.apply()
    assert (root / "Dockerfile").read_text() == f"WORKDIR {root}\n"
    assert (root / "link").readlink() == root / "text"


def test_links_lead_where_they_should_and_come_back_as_they_were(root, parent):
    put(root.parent, {"shared/x": "shared"})
    targets = {"out": "../shared", "in": str(root / "src")}
    for name, target in targets.items():
        (root / name).symlink_to(target)
    with Worktree.create(root, parent) as tree:
        assert (tree.path / "out/x").read_text() == "shared"
        assert (tree.path / "in").resolve() == tree.path / "src"
        for name in targets:
            (tree.path / name).rename(tree.path / f"{name}-moved")
        tree.apply()
    assert {name: str((root / f"{name}-moved").readlink()) for name in targets} == targets
