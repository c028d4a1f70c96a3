"""Git changes a work tree wholly, or not at all, when the sandbox refuses a part of it."""

import asyncio

import pytest

from elelem.workspace.shell import Grant
from support.repositories import state
from support.undoing import WATCHED, desk_fixture

desk = desk_fixture(WATCHED)

TWO_BRANCHES = """
git init -q -b main; mkdir -p a pkg z .claude
for f in a/x pkg/x pkg/gone z/x .claude/x; do echo main > $f; done
git add -A; git commit -qm main; git switch -qc feat
echo feat > pkg/x; git rm -q pkg/gone; mkdir pkg/d; ln -s ../x pkg/d/new
git add -A; git commit -qm in
{}
git add -A; git commit -q --allow-empty -m out; git switch -q main
"""


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def everything(desk):
    files = {path: held for path, held in desk.state().items() if path[:5] != ".git/"}
    return files, state(desk.root), sorted(desk.root.glob(".git/**/*.lock"))


@pytest.mark.parametrize(
    "elsewhere, then, command",
    [
        ("echo feat > z/x", "", "git switch feat"),
        slow("echo feat > a/x", "", "git checkout -b new feat"),
        slow("rm z/x", "", "git reset --hard feat"),
        slow("mkdir n; touch n/x", "", "git merge feat"),
        slow("echo feat > z/x", "git commit -q --allow-empty -m apart", "git merge feat -m both"),
        slow("echo feat > z/x", "", "git pull -q . feat"),
        slow("echo feat > z/x", "", "git cherry-pick main..feat"),
        slow("echo feat > z/x", "git switch -q feat", "git rebase --signoff main"),
        slow("", "echo mine | tee pkg/x z/x", "git stash"),
        slow("", "touch pkg/mine z/mine", "git stash -u"),
        slow("", "echo mine | tee pkg/x z/x; git stash -q", "git stash pop"),
    ],
)
def test_from_a_subfolder_git_changes_nothing_unless_the_rest_is_granted(
    desk, elsewhere, then, command
):
    desk.sh(TWO_BRANCHES.format(elsewhere) + then)
    before = everything(desk)
    shell = desk.open(desk.root / "pkg").shell
    result = asyncio.run(shell.run(command, timeout=60))
    assert not result.ok and "was put back" in result.describe()
    assert everything(desk) == before
    assert result.blocked == Grant(paths=(desk.root,))
    assert asyncio.run(shell.run(command, timeout=60, grant=result.blocked)).ok
    assert everything(desk) != before


@pytest.mark.parametrize(
    "elsewhere", ["echo feat > .claude/x", slow("echo {} > .mcp.json"), slow("rm -r .claude")]
)
def test_a_switch_that_would_change_a_protected_file_is_not_made(desk, elsewhere):
    desk.sh(TWO_BRANCHES.format(elsewhere))
    before = everything(desk)
    desk.turn("git switch feat; git commit -qam more")
    assert "is protected" in desk.outputs[0] and "undone" not in desk.outputs[0]
    assert everything(desk) == before
    assert desk.changes.latest() is None
    assert 'unconfined="reason"' in desk.outputs[0]
    way_out = desk.session.shell.run("git switch feat", timeout=60, grant=Grant(unconfined=True))
    assert asyncio.run(way_out).ok
    desk.turn("touch new; rm new")
    assert desk.sh("git status --short; git branch --show-current") == "feat"


@pytest.mark.slow
def test_a_switch_that_would_change_a_hidden_file_is_whole_or_not_made(desk):
    desk.sh("echo main > .env" + TWO_BRANCHES.format("echo feat > .env"))
    desk.turn("git switch feat")
    assert desk.sh("git status --short") == ""
    assert desk.sh("git branch --show-current") == desk.sh("cat .env")


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder, command",
    [
        ("pkg", "git switch feat && git switch main && git merge feat && git reset --hard HEAD~2"),
        ("pkg", "echo 2 > x && git stash && git stash pop && git commit -am x && git gc"),
        (".", "echo 2 > a/x && git stash && git switch feat && git reset --hard main"),
        (".", "git clone -q . copy"),
        (".", "cd $TMPDIR && git clone -q $OLDPWD copy && cd copy && git switch feat"),
    ],
)
def test_git_that_keeps_to_what_it_may_write_is_left_alone(desk, folder, command):
    desk.sh(TWO_BRANCHES.format(""))
    desk.open(desk.root / folder)
    desk.turn(command)
    assert "Exit status" not in desk.outputs[0] and "stopped" not in desk.outputs[0]
