"""Undo by meaning, given steps that are found by comparing the project before and after."""

import os
import random
import re
import shutil
from pathlib import Path

import msgspec
import pytest

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.undo.repositories import changes
from elelem.workspace.undo.repositories.folders import git_folder_of, is_passing
from elelem.workspace.undo.versions import Step, Version
from support.repositories import HISTORY, IDENTITY, has_reftables, shell, state

PRUNE = "git -c gc.reflogExpireUnreachable=now gc -q --prune=now"

COMMANDS = [
    *("echo @ > a; git commit -qam @", "git commit -q --amend -m @", "git reset -q --hard HEAD~"),
    *("echo @ > b; git stash -q", "git stash drop -q", "git stash clear", "echo @ > b; git add b"),
    *("git switch -qc b@", "git switch -q side", "git checkout -q --detach", "git branch -D side"),
    *("git tag -d v1", "git tag -fam @ v1", "git branch -f side", "git pack-refs --all", PRUNE),
]


class Project:
    def __init__(self, top: Path) -> None:
        self.top, self.steps, self.changes, self.contents = top, [], [], {}

    def run(self, script):
        return shell(self.top, script)

    def state(self):
        return state(self.top)

    def name(self, path):
        return os.path.relpath(os.fsdecode(path), self.top)

    def turn(self, *commands):
        for command in commands:
            before = self._versions()
            states = {f: changes.read_state(f) for f in set(map(git_folder_of, before)) - {None}}
            self.run(command)
            after, groups = self._versions(), {}
            for path in sorted(before.keys() | after.keys()):
                if before.get(path) != after.get(path):
                    step = Step(path, before.get(path), after.get(path))
                    groups.setdefault(git_folder_of(path), []).append(step)
            self.steps += groups.pop(None, [])
            for folder, steps in groups.items():
                plain, change = changes.interpret(
                    folder, states.get(folder), steps, self._read, removed=()
                )
                self.steps += plain
                stored = msgspec.msgpack.encode([change] if change else [])
                self.changes += msgspec.msgpack.decode(stored, type=list[changes.RepositoryChange])
        return changes.describe(self.changes, self.name)

    def plan(self, force=False):
        return changes.plan_undo(self.changes, self.name, force=force, exactly=False)

    def undo(self, force=False):
        self.undone = self.plan(force)
        assert not self.undone.conflicts
        self._put(reversed([step.reversed() for step in self.steps]))
        return "\n".join(changes.carry_out(self.undone.changes, self.name) + self.undone.notes)

    def redo(self):
        plan = changes.plan_undo(self.undone.changes, self.name, force=False, exactly=True)
        assert not plan.conflicts
        self._put(step for step in self.steps if b"/objects/" not in step.path)
        changes.carry_out(plan.changes)

    def _read(self, version):
        return self.contents[version.digest]

    def _versions(self):
        found = {}
        for path in self.top.rglob("*"):
            digest = ""
            if path.is_file():
                content = path.read_bytes()
                self.contents[digest := str(hash(content))] = content
            found[os.fsencode(path)] = Version(path.lstat().st_mode, digest=digest)
        return found

    def _put(self, steps):
        for step in steps:
            path = Path(os.fsdecode(step.path))
            if step.old and step.old.is_folder:
                shutil.rmtree(path, ignore_errors=True)
            elif not path.is_dir():
                path.unlink(missing_ok=True)
            if step.new and step.new.is_file:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self._read(step.new))
            elif step.new:
                path.mkdir(parents=True, exist_ok=True)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / ".gitconfig").write_text(IDENTITY)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)


LAYOUTS = {
    "loose": ("", ""),
    "packed": ("", "git gc -q; git update-index --index-version 4"),
    "sha256": ("--object-format=sha256", "git update-index --split-index"),
    "reftable": ("--ref-format=reftable", ""),
}


def make(tmp_path, layout="loose"):
    options, then = LAYOUTS[layout]
    (top := tmp_path / "project").mkdir()
    shell(top, HISTORY + then, OPTIONS=options)
    return Project(top)


@pytest.fixture
def project(tmp_path):
    return make(tmp_path)


@pytest.fixture(
    params=[
        pytest.param(name, marks=[pytest.mark.slow] * (name != "packed"))
        for name in LAYOUTS
        if name != "reftable" or has_reftables()
    ]
)
def any_project(tmp_path, request):
    return make(tmp_path, request.param)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "setup, command",
    [
        ("", f"git branch -D side; git tag -d v1; git stash clear; {PRUNE}"),
        ("echo staged > b; git add b; echo later > b", "git reset --hard HEAD~"),
        slow("", "git stash drop 'stash@{1}'"),
        slow("", "git update-index --chmod=+x a"),
        slow("", "git update-index --assume-unchanged a"),
        slow("git merge side || true", "printf '100644 %s 2\\ta' $(git rev-parse :b) | "
             "git update-index --index-info"),
        slow("touch n; git add -N n; git update-index --skip-worktree b", "git read-tree --empty"),
        slow("", "git stash pop"),
        slow("", "git commit --amend -m other"),
        slow("", "git rebase -X theirs side"),
        slow("", "git rebase side || true"),
        slow("", "git merge side || true"),
        slow("", "git cherry-pick side || true"),
        slow("git merge side || true", "git merge --abort"),
        slow("git rebase side || true", "git rebase --abort"),
        slow("", "git bisect start main v1 || true"),
        slow("", "git tag -f v1"),
        slow("", "git branch -m side side/x"),
        slow("", "git branch -f side main"),
        slow("", "git switch side"),
        slow("", "git checkout --detach; git commit --allow-empty -m loose"),
        slow("git checkout -q --detach; git commit -q --allow-empty -m loose", "git switch main"),
        slow("git checkout -q --orphan new", "git switch -f main"),
        slow("mkdir d e; touch d/x e/x; git add .; git commit -qm d; "
             "git sparse-checkout set --sparse-index d", "git reset --hard HEAD~"),
    ],
)  # fmt: skip
def test_undo_and_redo_reverse_each_other_though_git_prunes_between(any_project, setup, command):
    project = any_project
    project.run(setup)
    before = project.state()
    assert project.turn(command)
    after = project.state()
    project.run(PRUNE)
    project.undo()
    assert project.state() == before
    assert changes.carry_out(project.undone.changes) == []
    project.run(f"git fsck --full; {PRUNE}")
    project.redo()
    assert project.state() == after
    project.run("git fsck --full")


@pytest.mark.parametrize(
    "setup, commands",
    [
        ("", ["echo 3 > a; git commit -qam three", "git commit --allow-empty -qm four"]),
        ("", ["git switch -qc feat; echo 3 > a; git commit -qam three; git tag v2"]),
        slow("", ["echo 3 > a; git stash -q", "echo 4 > a; git stash -q"]),
        slow("", ["git reset -q --hard HEAD~", "git commit --allow-empty -qm other"]),
        slow("git checkout -q --detach", ["echo 3 > a; git commit -qam three"]),
        slow("git checkout -q --orphan new", ["git commit -qm first"]),
        slow("git merge side || true", ["echo 3 > a; git commit -qam merged"]),
    ],
)
def test_new_work_stays_and_the_commands_given_drop_it(any_project, setup, commands):
    project = any_project
    project.run(setup)
    before = project.state()
    project.turn(*commands)
    made = project.run("git rev-list --all")
    said = project.undo()
    assert set(made.split()) <= set(project.run("git rev-list --all").split())
    assert "stay" in said
    project.run("\n".join(re.findall("`(.*?)`", said)))
    assert project.state() == before
    assert "elelem" not in project.run("git for-each-ref")


def test_refreshing_and_repacking_are_no_change(any_project):
    assert any_project.turn("touch a; git status; git gc -q", "git repack -adqf") == []
    assert any_project.steps == any_project.changes == []


def test_what_the_user_did_since_stays(project):
    project.turn("git stash drop -q; echo 3 > a; echo 3 > b; git add .")
    project.run("echo mine > b; git add b; git stash store -m mine $(git stash create)")
    assert "staged for 1 file stays" in project.undo()
    assert project.run("git show :a :b").split() == ["2", "mine"]
    assert re.findall(r"\w+$", project.run("git stash list"), re.M) == ["mine", "second", "first"]


def test_a_ref_that_the_user_has_moved_needs_force_and_keeps_its_commit(project):
    before = project.state()
    project.turn("git reset -q --hard HEAD~")
    mine = project.run("git commit -q --allow-empty -m mine; git rev-parse HEAD")
    [conflict] = project.plan().conflicts
    assert "branch main" in conflict and mine[:7] in conflict
    project.undo(force=True)
    assert project.state() == before
    assert mine in project.run("git rev-list --all")


@pytest.mark.slow
def test_expired_reflog_entries_come_back(project):
    before = project.run("git reflog")
    assert project.turn("git reflog expire --expire=now HEAD") == [
        "Removed entries from git's reflog."
    ]
    project.undo()
    assert project.run("git reflog") == before


@pytest.mark.parametrize(
    "command",
    [
        "echo x > .git/HEAD",
        "echo x > .git/index; echo x > .git/refs/heads/side; rm -rf .git/objects/*",
        slow("echo x > .git/packed-refs"),
        slow("rm -rf .git"),
    ],
)
def test_a_damaged_repository_comes_back_after_earlier_changes(project, command):
    before = project.state()
    project.turn("git tag -d v1", command)
    project.undo()
    assert project.state() == before
    project.run("git fsck --full")


@pytest.mark.slow
def test_a_submodule_and_a_linked_worktree_are_repositories_of_their_own(project):
    project.run("git -c protocol.file.allow=always submodule add -q ./ lib/sub")
    project.run("git worktree add -q tree side")
    before = state(project.top / "lib/sub"), state(project.top / "tree")
    said = project.turn("git -C lib/sub reset -q --hard HEAD~; git -C tree checkout -q v1")
    assert any(line.startswith("In .git/modules/lib/sub: moved the branch") for line in said)
    project.undo()
    assert (state(project.top / "lib/sub"), state(project.top / "tree")) == before


def test_a_lock_stops_the_undo_until_it_is_gone(project):
    before = project.state()
    project.turn("git reset -q --hard HEAD~")
    project.run("touch .git/index.lock")
    with pytest.raises(WorkspaceError, match=r"index\.lock is in the way"):
        project.undo()
    project.run("rm .git/index.lock")
    project.undo()
    assert project.state() == before


def test_nothing_planted_runs_or_leads_a_write_outside(project, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    project.turn("git reset -q --hard HEAD~; git tag -d v1")
    project.run(f"""
        printf '#!/bin/sh\\ntouch {outside}/ran' > .git/run; chmod +x .git/run
        cp .git/run .git/hooks/reference-transaction; cp .git/run .git/hooks/post-index-change
        git config core.fsmonitor $PWD/.git/run; echo {outside} > .git/commondir
        rmdir .git/refs/tags; ln -s {outside} .git/refs/tags
    """)
    with pytest.raises(WorkspaceError, match="no links"):
        project.undo()
    project.run("rm .git/refs/tags")
    project.undo()
    assert not os.listdir(outside)
    assert (project.top / ".git/refs/tags/v1").exists()


def test_without_git_a_repository_is_plain_files(project, monkeypatch):
    before = project.state()
    with monkeypatch.context() as patch:
        patch.setattr("elelem.base.programs.find", lambda *_, **__: None)
        assert project.turn("git branch -D side; git stash clear") == []
        project.undo()
    assert project.state() == before


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15))
def test_no_commit_is_out_of_reach_after_any_turn_undo_or_redo(project, seed):
    chance = random.Random(seed)

    def some_commands(most):
        chosen = chance.choices(COMMANDS, k=chance.randint(1, most))
        return [f"({command}) || true".replace("@", str(chance.random())) for command in chosen]

    def reachable():
        return set(project.run("git rev-list --all $(git stash list --format=%H)").split())

    before = reachable()
    project.turn(*some_commands(5))
    project.run("\n".join(some_commands(2)))
    later = reachable()
    project.run(PRUNE)
    project.undo(force=True)
    assert later <= reachable()
    project.run(f"git fsck --full; {PRUNE}")
    undone = reachable()
    project.redo()
    assert undone <= reachable() and before & undone
    project.run("git fsck --full")


def test_which_paths_are_gits_own(project):
    top = os.fsencode(project.top)
    project.run("git init -q --bare origin.git; mkdir plain.git sub; touch sub/.git")
    for path, folder in {
        b"/.git": b"/.git",
        b"/.git/refs/heads/x.git/y": b"/.git",
        b"/.git/worktrees/w/index": b"/.git/worktrees/w",
        b"/origin.git/refs/heads/main": b"/origin.git",
        b"/plain.git/a": None,
        b"/sub/.git": None,
        b"/.gitignore": None,
    }.items():
        assert git_folder_of(top + path) == (folder and top + folder)
    assert is_passing(top + b"/.git/index.lock") and is_passing(top + b"/.git/objects/ab/tmp_obj_x")
    assert not is_passing(top + b"/Cargo.lock") and not is_passing(top + b"/.git/refs/heads/tmp_x")
