import contextlib
import json
import os

import pytest

from elelem import ModelProfile, Session
from elelem.host.host import Host
from elelem.host.io import Input, Output
from elelem.mcp.pool import POOL
from elelem.testing import ScriptedDriver
from support import mcp_server


class Screen(Output):
    text = ""

    def print(self, text):
        self.text += text


class Typist(Input):
    def __init__(self, answers):
        self.answers, self.asked = list(answers), []

    def ask(self, prompt):
        self.asked.append(prompt)
        return self.answers.pop(0)


@pytest.fixture(autouse=True)
def as_the_user(user, monkeypatch):
    for name in [name for name in os.environ if not name.startswith("PYTEST")]:
        monkeypatch.delenv(name)
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(user.project)
    yield
    POOL.release(user.project.resolve())


@pytest.fixture
def configure(user):
    def write(path="~/.agents/mcp.json", /, **servers):
        return user.write(path, json.dumps({"mcpServers": servers}))

    return write


@pytest.fixture
def start():
    """A Session with a scripted model. With `answers`, somebody is at the keyboard."""
    with contextlib.ExitStack() as stack:

        def session(*turns, answers=None, window=None, **flags):
            host = stack.enter_context(Host(**{"provider": "stub", "yes": True} | flags))
            keyboard = None if answers is None else Typist(answers)
            made = stack.enter_context(Session(host, input=keyboard, output=Screen()))
            profile = ModelProfile(images=True, context_window=window)
            made.provider = ScriptedDriver(*turns, profile=profile)
            return made

        yield session


@pytest.fixture(scope="module")
def shop():
    with mcp_server.serving(lambda origin: mcp_server.build().streamable_http_app()) as origin:
        yield {"url": f"{origin}/mcp"}
