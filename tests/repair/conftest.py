import asyncio
import os
import sys
import textwrap

import pytest

from elelem import Session
from elelem.host.host import Host
from elelem.repair.search import RepairSearch
from elelem.repair.small_model import SmallModel
from elelem.testing import ScriptedDriver


class Project:
    """Real files, a real sandbox, and the pytest that runs these tests."""

    def __init__(self, user):
        self.user, self.root, self.sessions, self.said = user, user.project, [], []

    def write(self, **files):
        for name, text in files.items():
            self.user.write(f"{name}.py", textwrap.dedent(text).lstrip("\n"))

    def session(self, *turns, **flags):
        self.sessions.append(session := Session(Host(**flags)))
        session.provider = ScriptedDriver(*turns)
        return session

    def search(self, command, *, model=None, seconds=600, task="", hangs=False, **flags):
        shell_in = self.session(**flags).shell_in
        options = {"model": model, "seconds": seconds, "patience": None, "say": self.said.append}
        search = RepairSearch(command, task, shell_in=shell_in, **options)
        before = self.contents()
        result = asyncio.run(search.run(self.root, hangs=hangs))
        assert self.contents() == before
        return result

    def mended(self, command, **options):
        """The changed lines of each edit."""
        result = self.search(command, **options)
        assert result.changes, result.obstacle
        return [change.edit().new.strip() for change in result.changes]

    def contents(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

    def model(self, *replies, odd=()):
        """It writes `replies` in turn, and finds a text odd if it holds one of `odd`."""
        self.samples, left = [], list(replies)

        async def complete(sample):
            self.samples.append(sample)
            return left.pop(0) if left else ""

        async def surprises(before, text):
            return [20.0 * sum(each in before[-30:] + text for each in odd)]

        return SmallModel(complete, surprises)


@pytest.fixture
def project(user, monkeypatch):
    for name in list(os.environ):
        monkeypatch.delenv(name)
    path = f"{os.path.dirname(sys.executable)}:{user.env['PATH']}"
    for name, value in (user.env | {"PATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(user.project)
    yield (project := Project(user))
    for session in project.sessions:
        session.close()
        session.host.database.close()
