"""Runs checks with the real go and cargo, in a site whose home folder is fresh."""

import asyncio
import os
import shutil
import textwrap
from pathlib import Path

import pytest

from elelem.proof.check import run_check
from elelem.proof.runners.probe import Watch

# Read on import, since a site empties the environment.
_PATH = os.environ.get("PATH", "")
_RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")
_OFFLINE = {
    "GOPROXY": "off",
    "GOTOOLCHAIN": "local",
    "CGO_ENABLED": "0",
    "CARGO_NET_OFFLINE": "true",
    "RUSTUP_AUTO_INSTALL": "0",
    "RUSTUP_HOME": _RUSTUP_HOME,
}


def provide(site, monkeypatch, *programs):
    folder = site.outside / "bin"
    folder.mkdir()
    for name in programs:
        if not (found := shutil.which(name, path=_PATH)):
            pytest.skip(f"{name} is not installed")
        (folder / name).symlink_to(found)
    for name, value in (_OFFLINE | {"PATH": f"{folder}:{os.environ['PATH']}"}).items():
        monkeypatch.setenv(name, value)


def write_all(site, files):
    for path, text in files.items():
        site.write(path, textwrap.dedent(text).lstrip("\n"))


def check(site, command, **watch):
    return asyncio.run(run_check(site.shell, command, timeout=300, watch=Watch(**watch)))


def outcomes(checked):
    return {test.id: test.outcome for test in checked.results.tests}


def by_id(checked, id):
    return next(test for test in checked.results.tests if test.id == id)
