"""A Shell on a project inside a fresh home folder, with decoys around it."""

import asyncio
import contextlib
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from elelem.workspace.paths import Workspace
from elelem.workspace.sandbox import listener
from elelem.workspace.shell import Shell

LINUX_BACKENDS = ["bubblewrap", "landlock"]
DECOY = "decoy-contents-1234"


class Site:
    def __init__(self, folder, backend):
        self.backend = backend
        self.home, self.outside = folder / "home", folder / "outside"
        self.root, self.state = self.home / "project", self.home / ".local/state/elelem"
        for made in (self.root, self.state, self.outside):
            made.mkdir(parents=True)
        self.shells = []
        self._shell = None

    def open(self, root=None, workspace=None, **options):
        workspace = Workspace(root or self.root, **{"state_dir": self.state} | (workspace or {}))
        confined = self.backend != "none"
        defaults = {"sandbox": confined, "backend": self.backend if confined else None}
        self._shell = Shell(workspace, **defaults | options)
        self.shells.append(self._shell)
        return self._shell

    @property
    def shell(self):
        return self._shell or self.open()

    def run(self, command, timeout=60, **options):
        return asyncio.run(self.shell.run(command, timeout=timeout, **options))

    def start(self, command, **options):
        return asyncio.run(self.shell.start(command, **options))

    def out(self, command, **options):
        """The output of a command that must succeed, with nothing refused or undone."""
        result = self.run(command, **options)
        assert result.ok and not result.notes, result.describe()
        return result.output.strip()

    def write(self, path, text=DECOY, mode=0o644):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode)
        return file

    def user_runs(self, command, cwd=None):
        run = subprocess.run(
            command, shell=True, cwd=cwd or self.root, check=True, text=True, capture_output=True
        )
        return run.stdout.strip()

    def make_repository(self, path="."):
        (self.home / ".gitconfig").write_text("[user]\nname = Test User\nemail = t@example.com\n")
        self.write(f"{path}/tracked", "one\n")
        self.user_runs("git init -q && git add tracked && git commit -qm one", self.root / path)


def site_fixture(backends):
    @pytest.fixture(params=backends)
    def site(request, tmp_path, programs, monkeypatch):
        site = Site(tmp_path, request.param)
        for name in list(os.environ):
            if not name.startswith("PYTEST"):
                monkeypatch.delenv(name)
        for name, value in {"HOME": site.home, "PATH": programs, "LANG": "C.UTF-8"}.items():
            monkeypatch.setenv(name, str(value))
        with Shell(Workspace(site.root), backend=site.backend) as trial:
            if site.backend != "none" and not trial.confined:
                pytest.skip(trial.problem)
        yield site
        for shell in site.shells:
            shell.close()

    return site


@contextlib.contextmanager
def without_pausing():
    """As on a system where calls cannot be paused, such as WSL."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(listener, "obstacle", lambda trial=True: "it is switched off")
        yield


def python(code):
    return shlex.join([os.path.realpath(sys.executable), "-S", "-c", code])


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def sleeper():
    """A sleep that `count_running` can tell from every other."""
    return f"sleep 600.{int.from_bytes(os.urandom(5))}"


def count_running(command):
    wanted, count = command.replace(" ", "\0").encode() + b"\0", 0
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            count += file.read_bytes() == wanted
        except OSError:
            continue
    return count
