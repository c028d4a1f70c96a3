"""Real git in a turn, and then undo and redo."""

import pytest

from elelem.workspace.trees.rewrite import Conflict
from support.repositories import HISTORY, state
from support.undoing import EVERY_WAY, desk_fixture

desk = desk_fixture(
    [EVERY_WAY[0], *(pytest.param(way, marks=pytest.mark.slow) for way in EVERY_WAY[1:])]
)
PRUNE = "git reflog expire --expire=now HEAD main; git gc -q --prune=now"
NESTED = "git init -q -b main sub && cd sub && echo 1 > s && git add s && git commit -qm s"
SUBMODULE = "git -c protocol.file.allow=always submodule add -q ./ sub && git commit -qm sub"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def states(desk):
    tops = [marker.parent for marker in desk.root.rglob(".git")]
    for top in tops:
        desk.sh(f"cd {top} && git fsck --full")
    return {top: state(top) for top in tops}


def look_around(desk):
    """As a user does, which makes git rewrite each index."""
    for marker in desk.root.rglob(".git"):
        desk.sh(f"cd {marker.parent}; git update-index -q --refresh --force-write-index || true")


@pytest.mark.parametrize(
    "setup, commands",
    [
        ("", ["rm -rf .git; git init -q -b main", "git add -A && git commit -qm anew"]),
        ("", [f"git branch -D side; git stash clear; git reset --hard HEAD~; {PRUNE}"]),
        slow("git gc -q", ["git branch -D side", "git gc -q", PRUNE]),
        slow("", ["rm -rf .git"]),
        slow("", ["mv .git old.git; touch x"]),
        slow("", ["echo x > .git/HEAD"]),
        slow("", ["rm -rf .git/objects/* .git/refs/heads/side"]),
        slow("", ["echo x > .git/index"]),
        slow("", ["git merge side"]),
        slow("", ["git rebase side", "echo 3 > a; git add a", "git rebase --skip"]),
        slow("git merge side || true", ["git merge --abort"]),
        slow("", ["git stash pop", "git add b", "git commit --amend -qm other"]),
        slow("", ["git switch side"]),
        slow("", [NESTED, "cd sub; git commit --allow-empty -qm more"]),
        slow("", ["git clone -q . sub", "git -C sub switch side"]),
        slow(NESTED, ["mv sub elsewhere"]),
        slow(NESTED, ["git clean -ffdx"]),
        slow(NESTED, ["git -C sub commit --amend -qm other"]),
        slow(SUBMODULE, ["git -C sub reset --hard HEAD~"]),
        slow(SUBMODULE, ["rm -rf sub .git/modules"]),
        slow("git worktree add -q tree side", ["git -C tree reset --hard HEAD~"]),
        slow("git worktree add -q tree side", ["git worktree remove --force tree"]),
        slow("", ["git worktree add -q tree side"]),
    ],
)
def test_undo_and_redo_restore_all_that_git_can_tell(desk, setup, commands):
    desk.sh(HISTORY + setup)
    before = states(desk)
    desk.turn(*commands)
    told = desk.changes.latest()
    assert told.files or told.notes
    look_around(desk)
    for _ in range(2):
        desk.changes.undo()
        assert states(desk) == before
        look_around(desk)
        desk.changes.redo()


def test_a_commit_stays_and_undo_says_how_to_drop_it(desk):
    desk.sh(HISTORY)
    before = state(desk.root)
    desk.turn("git switch -qc feat && echo 3 > a && git commit -qam three")
    commit = desk.sh("git rev-parse --short HEAD")
    said = " ".join(desk.changes.undo().notes)
    assert commit in said and "stays" in said and "`git branch -D feat`" in said
    desk.sh("git branch -D feat")
    assert state(desk.root) == before


def test_looking_and_packing_leave_nothing_to_undo(desk):
    desk.sh(HISTORY + "touch -d 2020-01-01 a")
    desk.turn("git status && git gc -q", "git repack -adq")
    assert desk.changes.latest() is None


@pytest.mark.slow
def test_redo_removes_no_object_that_undo_brought_back(desk):
    desk.sh(HISTORY)
    desk.turn(f"git branch -D side; {PRUNE}")
    desk.changes.undo()
    desk.sh("git branch mine side")
    desk.changes.redo()
    assert desk.sh("git fsck --full && git show mine:a").endswith("side")


@pytest.mark.slow
@pytest.mark.parametrize("mine", ["git commit -q --allow-empty -m mine", "echo 2 > s; git add s"])
def test_a_new_repository_that_the_user_has_worked_in_is_not_removed(desk, mine):
    desk.turn(NESTED)
    desk.sh(f"cd sub; {mine}; echo 1 > s")
    before = states(desk)
    with pytest.raises(Conflict):
        desk.changes.undo()
    assert states(desk) == before


@pytest.mark.slow
def test_a_session_in_a_linked_worktree_undoes_in_the_main_git_folder(desk):
    desk.sh(HISTORY + "git worktree add -q ../tree side")
    tree = desk.root.parent / "tree"
    before = state(tree)
    desk.open(tree)
    desk.turn("git reset --hard HEAD~; git stash drop; git tag -d v1")
    assert state(tree) != before
    if desk.backend != "none":  # with no sandbox, only the project is covered
        desk.changes.undo()
        assert state(tree) == before


def test_every_undo_of_a_turn_says_that_its_commit_stays(desk):
    desk.sh("git init -q -b main; echo 1 > a; git add a; git commit -qm one")
    desk.turn("echo 2 > a; git commit -qam two")
    first = desk.changes.undo().notes
    assert "stays on the branch main" in first[0]
    desk.changes.redo()
    assert desk.changes.undo().notes == first
