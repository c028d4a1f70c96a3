"""Every built-in provider, on its default model, against a mock as strict as its service."""

import json
import random
from itertools import chain

import pytest
from msgspec.structs import replace

from elelem import Coder
from elelem.base.threads import run_blocking
from elelem.plugins.providers import ROWS
from support.agent import calls, say
from support.pictures import picture

pytestmark = pytest.mark.usefixtures("agent")  # for its environment

LEVELS = [None, "none", "min", "low", "medium", "high", "xhigh", "max"]
OTHER_MODEL = {
    "anthropic": "claude-haiku-4-5",
    "openai": "gpt-5.2",
    "gemini": "gemini-2.5-flash",
    "deepseek": "deepseek-chat",
    "openrouter": "anthropic/claude-sonnet-5.5",
}
# A cloud's row signs in with its vendor's library, and is tested beside that.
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

    user.write("shot.png", picture(64, 48))
    for name in "abc":
        user.write(f"{name}.txt", f"{name}\n")
    return start


def script(rng, turn, with_calls=True):
    """One turn: reasoning around parallel calls, then an answer."""
    paths = ["shot.png", *rng.sample(["a.txt", "b.txt", "c.txt", "gone.txt"], rng.randint(1, 3))]
    rng.shuffle(paths)
    thoughts = [f"thought {turn}.{n}" for n in range(rng.randint(2, len(paths)))]
    reads = [("read", {"path": path}) for path in paths]
    chunk = rng.choice([7, None])
    asking = calls(*reads, text=rng.choice(["", "Looking."]), reasoning=thoughts, chunk=chunk)
    answer = say(f"Answer {turn}.", reasoning=f"last thought {turn}", chunk=chunk)
    return [asking, answer] if with_calls else [answer]


def set_effort(coder, level):
    coder.session.settings = replace(coder.session.settings, effort=level)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PROVIDERS)
def test_a_conversation_at_every_effort(connect, name, seed):
    rng = random.Random(f"{name} {seed}")
    levels = rng.sample(LEVELS, len(LEVELS))
    turns = [script(rng, turn, seed or turn == 0) for turn in range(len(levels))]
    # Chat completions take no tools with the default model. A gateway may, so they are tried once.
    expected = ["tools_with_reasoning"] if name == "openai-chat" else []
    server = connect(name, *chain(*turns), may_refuse=expected)
    with Coder(provider=name) as coder:
        for turn, level in enumerate(levels):
            set_effort(coder, level)
            result = coder.run(f"Question {turn}")
            assert (result.status, result.text) == ("done", f"Answer {turn}."), level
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
