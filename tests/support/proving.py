"""A repository with a bug in it, on which to try `elelem prove`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

BUGGY = """\
def mean(numbers):
    return sum(numbers) / (len(numbers) + 1)


def largest(numbers):
    return max(numbers)
"""
FIXED = BUGGY.replace("(len(numbers) + 1)", "len(numbers)")
TESTS = """\
from stats import largest, mean


def test_mean():
    assert mean([12, 17, 40]) == 23


def test_largest():
    assert largest([3, 9, 4]) == 9
    assert largest([-2, -7]) == -2
"""
PROJECT = {
    "stats.py": BUGGY,
    "tests/test_stats.py": TESTS,
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    ".gitignore": "__pycache__/\n",
}


class Repository:
    def __init__(self, user):
        self.user, self.root = user, user.project
        tools = user.home / "tools"
        tools.mkdir()
        (tools / "make").symlink_to(shutil.which("make", path=os.defpath))
        for name in ("diff", "cmp"):
            (tools / name).symlink_to(shutil.which(name, path=os.defpath))
        # Not the folder that holds these, which is a large virtual environment.
        for name, start in (("pytest", "-m pytest -p no:cacheprovider"), ("python", "")):
            (tools / name).write_text(f'#!/bin/sh\nexec {Path(sys.executable)} {start} "$@"\n')
            (tools / name).chmod(0o755)
        user.env["PATH"] = f"{tools}:{user.env['PATH']}"
        user.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        options = {"cwd": self.root, "env": self.user.env, "check": True, "text": True}
        return subprocess.run(["git", *identity, *arguments], capture_output=True, **options).stdout

    def write(self, files):
        """None deletes a file."""
        for path, text in files.items():
            if text is None:
                (self.root / path).unlink(missing_ok=True)
            else:
                self.user.write(path, text)

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "work")

    def prove(self, command, *flags, **options):
        done = self.user.run("prove", command, "--json", *flags, **options)
        assert done.returncode in (0, 4), done.stderr
        proof = json.loads(done.stdout)
        assert (done.returncode == 0) == (proof["verdict"] in ("proven", "unbroken"))
        return proof
