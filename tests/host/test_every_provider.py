"""Every built-in provider, on its default model, against a mock as strict as its service."""

import json
import random
from itertools import chain

import pytest

from elelem import Coder
from elelem.base.threads import run_blocking
from elelem.plugins.providers import ROWS
from support.conversation import LEVELS, ask_at_every_effort, script, write_files

pytestmark = pytest.mark.usefixtures("agent")  # for its environment

OTHER_MODEL = {
    "anthropic": "claude-haiku-4-5",
    "openai": "gpt-5.2",
    "gemini": "gemini-2.5-flash",
    "deepseek": "deepseek-chat",
    "openrouter": "anthropic/claude-sonnet-5.5",
}
# Bedrock and Vertex are in drivers/clouds/, where there are credentials to sign in with.
PROVIDERS = [name for name, row in ROWS.items() if "cloud" not in row or name == "azure"]


@pytest.fixture
def connect(user, serve, monkeypatch):
    """Point a provider at a mock of its service."""

    def start(name, *turns, **options):
        server = serve(*turns, service=name.partition("-")[0], **options)
        path = "" if name == "anthropic" else "/v1"
        monkeypatch.setenv(f"{name.upper().replace('-', '_')}_BASE_URL", server.url + path)
        monkeypatch.setenv(ROWS[name].get("key_env", "NO_KEY"), "a-dummy-key")
        monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "131072")
        return server

    write_files(user)
    return start


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PROVIDERS)
def test_a_conversation_at_every_effort(connect, name, seed):
    rng = random.Random(f"{name} {seed}")
    turns = [script(rng, turn, seed or turn == 0) for turn in range(len(LEVELS))]
    # Chat completions take no tools with the default model. A gateway may, so they are tried once.
    expected = ["tools_with_reasoning"] if name == "openai-chat" else []
    server = connect(name, *chain(*turns), may_refuse=expected)
    with Coder(provider=name) as coder:
        ask_at_every_effort(coder, rng)
    assert [refusal.rule for refusal in server.refusals] == expected
    last = json.dumps(server.requests[-1].body)
    is_text_only = name in ("groq", "deepseek", "cerebras", "ollama")
    assert ("iVBORw0KGgo" in last) != is_text_only  # how a PNG starts, in base64
    if name not in ("gemini", "groq", "mistral", "cerebras"):
        assert "thought 0.1" in last or "encrypted_content" in last


@pytest.mark.slow
@pytest.mark.parametrize("name", ["anthropic", "openai", "gemini", "deepseek", "openrouter"])
def test_reasoning_survives_changes_to_what_came_before_it(connect, name):
    rng = random.Random(name)
    server = connect(name, *chain(*(script(rng, turn) for turn in range(7))), side_no_tools=True)

    def double(x: int) -> int:
        """Double a number."""
        return 2 * x

    with Coder(provider=name) as coder:
        changes = [
            lambda: None,
            lambda: coder.session.toolbox.add(double),
            lambda: run_blocking(coder.session.compact()),
            coder.undo,
            lambda: coder.session.options.update(model=OTHER_MODEL[name]),
            lambda: coder.session.options.update(model=ROWS[name]["model"]),
        ]
        for turn, change in enumerate(changes):
            change()
            assert coder.run(f"Question {turn}").text == f"Answer {turn}."
    with Coder(provider=name, resume=coder.session.conversation.id, plan=True) as later:
        assert later.run("Question 6").text == "Answer 6."
    assert server.refusals == []
