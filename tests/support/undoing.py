"""A Session whose turns are given as commands, and a way to see all that a folder holds."""

import asyncio
import os
import subprocess

import pytest

from elelem.host.events import Notice
from elelem.host.host import Host
from elelem.host.session import Session
from elelem.testing import ScriptedDriver, call
from support import folders

WATCHED = ["bubblewrap", "landlock"]
EVERY_WAY = [*WATCHED, "none"]


class Desk:
    """One user's project, with an agent that has --yes and uses one back end."""

    def __init__(self, user, backend):
        self.user, self.backend, self.root = user, backend, user.project
        self.sessions, self.notices = [], []
        self.settings = ""
        user.write("~/.gitconfig", "[user]\nname = Test User\nemail = t@example.com\n")

    def open(self, root=None, **flags):
        chosen = "" if self.backend == "none" else f'[shell]\nsandbox = "{self.backend}"\n'
        self.user.write("~/.agents/elelem.toml", self.settings + chosen)
        flags = {"yes": True, "sandbox": self.backend != "none"} | flags
        session = Session(Host(root or self.root, **flags))
        session.on(Notice, lambda notice: self.notices.append(notice.text))
        self.sessions.append(session)
        return session

    @property
    def session(self):
        return self.sessions[-1] if self.sessions else self.open()

    @property
    def changes(self):
        return self.session.host.changes

    def turn(self, *steps, session=None):
        """A step is a command, a call, or a function that runs while the model is thinking."""
        session, replies = session or self.session, []
        for step in steps:
            if callable(step):
                name = f"meanwhile_{len(replies)}"
                session.toolbox.add(name, lambda *_, step=step: step() and "", read_only=True)
                replies.append(call(name))
            else:
                replies.append(call("shell", command=step) if isinstance(step, str) else step)
        session.provider = ScriptedDriver(*replies, "Done.")
        result = asyncio.run(session.aturn("go"))
        self.outputs = [each.text for each in session.conversation.messages if each.role == "tool"]
        return result

    def sh(self, command):
        """As the user."""
        run = subprocess.run(
            command, shell=True, cwd=self.root, env=self.user.env, text=True, capture_output=True
        )
        assert run.returncode == 0, run.stderr
        return run.stdout.strip()

    def state(self):
        return folders.state(self.root)

    def close(self):
        for session in self.sessions:
            session.close()
            session.host.database.close()


def desk_fixture(backends):
    @pytest.fixture(params=backends)
    def desk(request, user, monkeypatch):
        for name in list(os.environ):
            if not name.startswith("PYTEST"):
                monkeypatch.delenv(name)
        (scratch := user.home / "scratch").mkdir()
        user.env["TMPDIR"] = str(scratch)  # for commands that run with no sandbox
        for name, value in user.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(user.project)
        desk = Desk(user, request.param)
        yield desk
        desk.close()

    return desk


def listed(changes):
    return {change.path: change.kind for change in changes}
