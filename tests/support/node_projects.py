"""Checks that run real JavaScript test runners in a `Site`."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from elelem.proof.check import run_check
from elelem.proof.runners import javascript
from elelem.proof.runners.probe import Watch
from elelem.workspace.worktrees import Worktree
from support import npm

PACKAGES = {
    "jest": ["jest@29.7.0"],
    "mocha": ["mocha@10.8.2"],
    "vitest": ["vitest@3.2.7", "vite@6.4.6"],
}
# Counts its calls by name, across processes.
COUNTER = """
const fs = require("node:fs");
module.exports = (name) => {
  const file = `${__dirname}/${name}.count`;
  fs.appendFileSync(file, ".");
  return fs.readFileSync(file).length;
};
"""
PROGRAMS = {name: shutil.which(name) for name in ("node", "npm", "npx", "make")}


@pytest.fixture(scope="session")
def installed():
    """Each runner's node_modules. It is made before a `site` clears the environment."""
    return {name: npm.install(name, *pins) / "node_modules" for name, pins in PACKAGES.items()}


class NodeProject:
    def __init__(self, site, monkeypatch, node_modules=None):
        self.site, self.root, self.write = site, site.root, site.write
        programs = Path(tempfile.mkdtemp(dir=site.root))
        for name, found in PROGRAMS.items():
            (programs / name).symlink_to(found)
        monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
        monkeypatch.setenv("npm_config_update_notifier", "false")
        monkeypatch.setenv("npm_config_offline", "true")
        monkeypatch.setattr(
            javascript, "LEAST_SECONDS_FOR_RERUNS", 60
        )  # whatever the machine's speed
        self.write("package.json", "{}")
        self.write(".gitignore", "node_modules\n")
        self.write("count.cjs", COUNTER)
        if node_modules:
            copy = ["cp", "-a", node_modules, self.root]
            if subprocess.run([*copy, "-l"], capture_output=True).returncode:
                subprocess.run(copy, check=True)

    def check(self, command, read_only=False, **watch):
        return self._check(self.site.shell, command, read_only, watch)

    def check_in_copy(self, command, **watch):
        with Worktree.create(self.root) as copy, self.site.open(copy.path) as shell:
            return self._check(shell, command, False, watch)

    def count(self, name):
        return len((self.root / f"{name}.count").read_text())

    def _check(self, shell, command, read_only, watch):
        options = {"timeout": 100, "watch": Watch(**watch), "read_only": read_only}
        return asyncio.run(run_check(shell, command, **options))


def outcomes(check):
    return {test.id: test.outcome for test in check.results.tests}


def find(check, id):
    return next(test for test in check.results.tests if test.id == id)
