"""Races with an unconfined agent, in layouts that real projects have."""

import asyncio
import os
import subprocess

import pytest

from elelem.delegates import Agent, Delegates, Report
from elelem.workspace.copies.command_lines import for_copy
from elelem.workspace.copies.description import CopyDescription
from support.folders import git, put, repository
from support.venvs import make_venv


class Scripted(Agent):
    name = "scripted"

    async def work(self, job):
        command = job.prompt.splitlines()[0]  # lessons may follow
        subprocess.run(command, shell=True, cwd=job.folder, env=job.env, check=True)
        return Report(summary="Done.")


@pytest.fixture(autouse=True)
def as_the_user(user, monkeypatch):
    for name in [name for name in os.environ if not name.startswith("PYTEST")]:
        monkeypatch.delenv(name)
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)


def race(root, command, check):
    delegates = Delegates(root)
    delegates.add(Scripted())
    return asyncio.run(delegates.arace(command, ["scripted"], check=check)).results[0]


@pytest.mark.parametrize("ignored", ["", "bin/\nlib/\nlib64\ninclude/\npyvenv.cfg\n"])
@pytest.mark.slow
def test_a_source_folder_that_is_also_a_virtual_environment(user, ignored):
    root = user.project
    repository(root, {"backend/app.py": "N = 1\n", ".gitignore": ignored})
    make_venv(root / "backend", root, pointer="none")
    (root / "backend/.gitignore").unlink(missing_ok=True)  # newer Pythons write one
    check = "cd backend && bin/python -B -c 'import app, helper; assert app.N == 2'"
    lost = race(root, "echo 'N = 3' > backend/app.py", check)
    assert (lost.outcome, (root / "backend/app.py").read_text()) == ("check_failed", "N = 1\n")
    won = race(root, "echo 'N = 2' > backend/app.py", check)
    assert (won.outcome, won.files) == ("succeeded", ("backend/app.py",)), won.error
    assert (root / "backend/app.py").read_text() == "N = 2\n"


def test_a_repository_of_dotfiles_hides_no_toolchain(user, monkeypatch):
    git(user.home, "init")
    put(user.home, {"code/app/a": "1"})
    (tool := user.write("~/.cargo/bin/cargo", "#!/bin/sh\n")).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tool.parent}:{user.env['PATH']}")
    result = race(user.home / "code/app", "echo 2 > a", "cargo")
    assert result.outcome == "succeeded", result.error


def test_a_pass_that_rests_on_a_change_outside_the_project_is_no_pass(user):
    repository(user.project, {"app/a": "old\n", "lib/b": "old\n"})
    result = race(user.project / "app", "echo new > a; echo new > ../lib/b", "grep new ../lib/b")
    assert result.outcome == "failed" and "outside the project: lib/b" in result.error
    assert (user.project / "app/a").read_text() == "old\n"
    assert race(user.project / "app", "echo new > a", "grep old ../lib/b").ok


def test_paths_in_a_command_are_told_from_text_that_only_looks_like_one(user):
    put(user.project, {"urls.py": ""})

    def meant(original, command):
        copy = CopyDescription(str(user.project), "/support", [original], [], {}, ["/hook"])
        return for_copy(command, copy)[0]

    assert meant(f"{user.home}/my app", 'cd "$HOME/my app"') == f'cd "{user.project}"'
    grep = "grep '/app/login' {}/urls.py"
    assert meant("/app", grep.format("/app")) == grep.format(user.project)
