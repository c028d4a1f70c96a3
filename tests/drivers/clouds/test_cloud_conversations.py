"""Claude on Bedrock and Vertex, against the rules of Anthropic's Messages."""

import random
import re
from urllib.parse import unquote

import pytest

from elelem import Coder
from support.conversation import LEVELS, ask_at_every_effort, script, write_files
from support.mock_llm import MockLLM

pytestmark = [pytest.mark.xdist_group("clouds"), pytest.mark.slow]


class ClaudeInACloud(MockLLM):
    """The clouds have the model in the path, and the version in the body."""

    def route(self, request):
        assert "model" not in request.body and request.body.pop("anthropic_version")
        request.body["model"] = re.search("/models?/([^/:]+)", unquote(request.path))[1]
        request.path = "/messages"
        return super().route(request)


@pytest.mark.parametrize("name", ["bedrock", "vertex"])
def test_a_conversation_at_every_effort(aws, google, export, user, name):
    rng = random.Random(name)
    write_files(user)
    user.write("~/.agents/elelem.toml", "[providers.bedrock]\nstreaming = false\n")  # no SSE there
    turns = [reply for turn in range(len(LEVELS)) for reply in script(rng, turn)]
    with ClaudeInACloud(turns) as server:
        export(**{f"{name.upper()}_BASE_URL": server.url})
        with Coder(user.project, provider=name, user_settings=True) as coder:
            ask_at_every_effort(coder, rng)
    assert [request.kind for request in server.requests] == ["turn"] * len(turns)
