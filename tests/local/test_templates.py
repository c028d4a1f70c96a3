"""Chat templates that refuse some histories, in llama.cpp's own server."""

import asyncio
import itertools

import pytest

from elelem import Message, Request, ToolCall
from elelem.drivers import OpenAIChat
from elelem.local.driver import LocalDriver
from elelem.local.server import ModelServer
from support.tiny_model import TOOL_TEMPLATE, converted


def refusing(condition, words):
    return (
        f"{{% for m in messages %}}{{% if {condition} %}}"
        f"{{{{ raise_exception('{words}') }}}}{{% endif %}}{{% endfor %}}"
    )


IN_TURN = """{% set seen = namespace(role='assistant') %}{% for m in messages %}
{%- if m.role == 'user' or (m.role == 'assistant' and not m.tool_calls) %}
{%- if m.role == seen.role %}{{ raise_exception('Conversation roles must alternate.') }}{% endif %}
{%- set seen.role = m.role %}{% endif %}{% endfor %}"""
NO_SYSTEM = refusing("m.role == 'system'", "System role not supported")
SHORT_IDS = refusing(
    "m.role == 'tool' and m.tool_call_id | length != 9",
    "Tool call IDs should be alphanumeric strings with length 9!",
)
ONE_CALL = refusing(
    "m.tool_calls and m.tool_calls | length > 1",
    "This model only supports single tool-calls at once!",
)
PLAIN = "{% for m in messages %}{{ m.role + ': ' + m.content + '\n' }}{% endfor %}assistant: "
THINKING = (
    "{% if enable_thinking %}Think at length, with an effort that is {{ reasoning_effort }}."
    "{% endif %}"
)


def lamp(on: bool):
    """Switch the lamp."""


@pytest.fixture
def served(tmp_path):
    servers = []

    def start(template):
        servers.append(ModelServer(str(converted(tmp_path, template)), tmp_path, 4096, print))
        return servers[-1]

    yield start
    servers[0].stop()


def history(kinds):
    """`u`ser, `a`ssistant, `s`ystem, an `e`mpty reply, or two `c`alls with their results."""
    for number, kind in enumerate(kinds):
        if kind == "c":
            calls = [ToolCall(f"call_{number}_{n}_long", "lamp", {"on": True}) for n in range(2)]
            yield Message.assistant("Switching.", calls)
            yield from (Message.result(call.id, "Lit.") for call in calls)
        else:
            role = {"u": "user", "s": "system"}.get(kind, "assistant")
            yield Message(role, "" if kind == "e" else f"Words {number}.")


@pytest.mark.slow
@pytest.mark.parametrize(
    "template",
    [
        IN_TURN + SHORT_IDS + TOOL_TEMPLATE,
        NO_SYSTEM + ONE_CALL + TOOL_TEMPLATE,
        IN_TURN + NO_SYSTEM + PLAIN,
    ],
    ids=["in turn, short ids", "no system, one call", "no tools"],
)
def test_a_strict_template_takes_every_history(served, template):
    driver = LocalDriver(served(template))
    request = Request(driver, system="Be brief.", tools=[lamp], max_output_tokens=1)
    for kinds in itertools.product("uasec", repeat=3):
        assert request.run("Go on.", history=list(history(kinds))).usage.output_tokens == 1
    assert driver.guided == template.endswith(PLAIN)


def test_a_server_of_the_users_own_is_adapted_to_as_well(served):
    endpoint = asyncio.run(served(IN_TURN + SHORT_IDS + ONE_CALL + TOOL_TEMPLATE).start())
    driver = OpenAIChat(api_key=endpoint.key, base_url=f"{endpoint.url}/v1", trust_env=False)
    request = Request(driver, model="m", tools=[lamp], max_output_tokens=1)
    assert request.run("Go on.", history=list(history("uuc"))).usage.output_tokens == 1


def test_thinking_is_off_until_an_effort_is_given(served):
    driver = LocalDriver(served(THINKING + TOOL_TEMPLATE))
    request = Request(driver, max_output_tokens=1)
    usual, none, low, high = (
        request.replace(reasoning_effort=effort).run("Hi").usage.input_tokens
        for effort in (None, "none", "low", "high")
    )
    assert usual == none < low == high - 1
