"""Real models, from the user's own Hugging Face cache."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from elelem import Message, Request, ToolCall
from elelem.drivers import Anthropic, OpenAIChat, OpenAIResponses
from elelem.errors import ContextExceeded, Unauthenticated
from elelem.events import TextDelta
from elelem.local.server import ModelServer
from support.docs import ROOT
from support.tiny_model import TOOL_TEMPLATE

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800), pytest.mark.xdist_group("local-model")]

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
DOWNLOADS = {
    name: value
    for name, value in os.environ.items()
    if name.startswith(("HF_HUB_", "HF_HOME", "HF_ENDPOINT", "SSL_CERT_"))
    or name.lower().endswith(("_ca_bundle", "_proxy"))
}


def test_the_default_model_fixes_the_demo_bug(user):
    shutil.copytree(ROOT / "examples/invoice", user.project, dirs_exist_ok=True)
    check = "python3 -B -m unittest"
    assert subprocess.run(check, shell=True, cwd=user.project, env=user.env).returncode == 1
    env = DOWNLOADS | {"XDG_CACHE_HOME": str(CACHE)}
    task = "A test fails. Fix the code."
    done = user.run("ask", "-p", "local", "--yes", "--check", check, task, env=env)
    assert done.returncode == 0, done.stderr
    assert subprocess.run(check, shell=True, cwd=user.project, env=user.env).returncode == 0
    test = "tests/test_orders.py"
    assert (user.project / test).read_text() == (ROOT / "examples/invoice" / test).read_text()


@pytest.fixture(scope="module")
def endpoint():
    server = ModelServer("HuggingFaceTB/SmolLM2-135M-Instruct", CACHE / "elelem", 1024, print)
    yield asyncio.run(server.start())
    server.stop()


def connect(kind, endpoint, key=None):
    url = endpoint.url + ("" if kind is Anthropic else "/v1")
    driver = kind(api_key=key or endpoint.key, base_url=url, trust_env=False)
    return Request(driver, model="local", temperature=0, max_output_tokens=24)


@pytest.mark.parametrize("kind", [OpenAIChat, OpenAIResponses, Anthropic])
class TestWireDriver:
    @pytest.mark.parametrize("streaming", [True, False])
    def test_holds_a_conversation(self, kind, endpoint, streaming):
        deltas = []
        request = connect(kind, endpoint).replace(streaming=streaming).on(TextDelta, deltas.append)
        first = request.run("What is the capital of France?")
        assert "Paris" in first.text
        assert "".join(delta.text for delta in deltas) == first.text
        assert (len(deltas) > 1) == streaming
        second = request.run("And of Italy?", history=first.messages)
        assert "Rome" in second.text
        assert second.usage.input_tokens > first.usage.total_tokens

    def test_reports_overflow_and_a_wrong_key(self, kind, endpoint):
        with pytest.raises(ContextExceeded):
            connect(kind, endpoint).run("word " * 2000)
        with pytest.raises(Unauthenticated):
            connect(kind, endpoint, "wrong-key").run("Hi")

    @pytest.mark.parametrize("streaming", [True, False])
    def test_calls_a_tool_and_sends_its_result(self, kind, tool_endpoint, streaming):
        def lamp(on: bool) -> str:
            """Switch the lamp."""
            return "The lamp is lit."

        request = connect(kind, tool_endpoint).replace(tools=[lamp], streaming=streaming)
        examples = []  # a model this small only imitates
        for number, word in enumerate(("on", "off", "off", "on")):
            made = ToolCall(f"call_{number}", "lamp", {"on": word == "on"})
            examples += [Message.user(f"Lamp {word}."), Message.assistant("", [made])]
            examples += [Message.result(made.id, "Done."), Message.assistant("Done.")]
        forced = request.replace(tool_choice="required", max_output_tokens=80)
        first = forced.run("Lamp on.", history=examples)
        [call] = first.tool_calls
        assert call.name == "lamp"
        assert isinstance(call.arguments["on"], bool)
        history = [*first.messages, Message.result(call.id, lamp(**call.arguments))]
        second = request.replace(tool_choice="none").run(history=history)
        assert second.usage.input_tokens > first.usage.input_tokens + 10


@pytest.fixture(scope="module")
def tool_endpoint(endpoint, tmp_path_factory):
    """The same weights under a template with tools."""
    folder = tmp_path_factory.mktemp("tools")
    rewrite = ["-m", "gguf.scripts.gguf_new_metadata", "--chat-template", TOOL_TEMPLATE]
    subprocess.run([sys.executable, *rewrite, endpoint.file, folder / "tools.gguf"], check=True)
    server = ModelServer(str(folder / "tools.gguf"), folder, 1024, print)
    yield asyncio.run(server.start())
    server.stop()
