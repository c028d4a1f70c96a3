"""A repository with a user's work in it, and all that git can tell about it."""

import os
import shutil
import subprocess
from pathlib import Path

HISTORY = """
git init -q -b main $OPTIONS .
echo 1 > a; echo 1 > b; git add .; git commit -qm one; git tag -a v1 -m v1
git switch -qc side; echo side > a; git commit -qam side; git switch -q main
echo 2 > a; git commit -qam two
echo first > b; git stash -qm first; echo second > b; git stash -qm second
"""
IDENTITY = "[user]\nname = Ada\nemail = ada@example.com\n"
_STATE = """
git symbolic-ref -q HEAD || git rev-parse HEAD
git for-each-ref | grep -v refs/elelem/ || true
git stash list --format='%H %gs'; git ls-files -v --stage; git status --long | grep -v sparse
"""


def shell(folder: Path, script: str, **env: str) -> str:
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | env,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def state(folder: Path) -> str:
    return shell(folder, _STATE, GIT_OPTIONAL_LOCKS="0")


def has_reftables() -> bool:
    version = subprocess.check_output([shutil.which("git") or "git", "--version"], text=True)
    return tuple(map(int, version.split()[2].split(".")[:2])) >= (2, 45)
