import os
import time

import pytest

from elelem import Coder
from elelem.base.folders import current_branch
from elelem.testing import ScriptedDriver
from support.folders import git


@pytest.fixture(autouse=True)
def as_user(user, monkeypatch):
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(user.project)


def test_what_changes_is_told_without_moving_the_prefix(user, monkeypatch):
    def turn(prompt, **flags):
        with Coder(driver=driver, latest=bool(driver.requests), **flags) as coder:
            coder.run(prompt)
        return [message.text for message in driver.requests[-1].messages]

    git(user.project, "init", "-qb", "first")
    day, strftime = (2031, 5, 6, 0, 0, 0, 0, 1, 0), time.strftime
    monkeypatch.setattr(time, "strftime", lambda form, when=None: strftime(form, when or day))
    driver = ScriptedDriver(*["Yes."] * 5)
    turn("One.")
    for words in ("2031-05-06", "branch is first", "Linux", "sandbox", "no network"):
        assert words in driver.requests[0].system
    assert turn("Two.") == ["One.", "Yes.", "Two."]
    git(user.project, "switch", "-qc", "second")
    note, prompt = turn("Three.", allow_hosts=["example.com"])[-2:]
    assert "branch is second" in note and "only example.com" in note and prompt == "Three."
    assert turn("Four.", allow_hosts=["example.com"])[-3:] == ["Three.", "Yes.", "Four."]
    (user.project / ".git/HEAD").write_text("1" * 40 + "\n")
    assert "No git branch" in turn("Five.")[-2]
    assert len({request.system for request in driver.requests}) == 1


def test_the_branch_is_found_in_a_linked_worktree_and_not_when_detached(user, tmp_path):
    assert current_branch(user.project) is None
    git(user.project, "init", "-qb", "main")
    git(user.project, "commit", "-qm", "Start", "--allow-empty")
    git(user.project, "worktree", "add", "-qb", "a/b", str(tmp_path / "linked"))
    assert current_branch(tmp_path / "linked/sub") == "a/b"
    git(user.project, "switch", "-q", "--detach")
    assert current_branch(user.project) is None
