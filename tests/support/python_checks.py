"""Runs a check on a small Python project, with the pytest that runs these tests."""

import asyncio
import os
import sys
import textwrap

import pytest

from elelem.proof.check import run_check
from elelem.proof.runners.probe import Watch

PROGRAMS = os.path.dirname(sys.executable)


class PythonProject:
    def __init__(self, site):
        self.site, self.root = site, site.root

    def write(self, path, text, mode=0o644):
        return self.site.write(path, textwrap.dedent(text).lstrip("\n"), mode)

    def check(self, command, read_only=False, shell=None, **watch):
        shell = shell or self.site.shell
        return asyncio.run(
            run_check(shell, command, timeout=100, read_only=read_only, watch=Watch(**watch))
        )


def project_fixture():
    """For a module that has a `site` fixture."""

    @pytest.fixture
    def project(site, programs, monkeypatch):
        monkeypatch.setenv("PATH", f"{PROGRAMS}:{programs}")
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        for name in [
            name for name in os.environ if name.startswith(("PYTEST_XDIST", "PYTEST_ADD"))
        ]:
            monkeypatch.delenv(name)
        return PythonProject(site)

    return project


def outcomes(result):
    assert not result.results.notes
    return {test.id: test.outcome for test in result.results.tests}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)
