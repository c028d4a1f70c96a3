"""Chat templates that refuse some histories, in llama.cpp's own server."""

import asyncio
import itertools

import pytest

from elelem import Message, Request, ToolCall
from elelem.drivers import OpenAIChat
from elelem.local.driver import LocalDriver
from elelem.local.server import ModelServer
from support.agent import exported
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


@pytest.mark.slow
def test_a_conversation_goes_on_after_a_stopped_turn(user, tmp_path):
    file = converted(tmp_path, IN_TURN + TOOL_TEMPLATE, max_position_embeddings=32768)
    user.write("~/.agents/plugins/stop.py", STOP)
    ask = ("ask", "-p", "local", "--model", str(file))
    assert user.run(*ask, "One.", env={"STOP": "1"}).returncode != 0
    said = user.run(*ask, "-c", "Two.").stderr
    assert [message["role"] for message in exported(user)][:3] == ["user", "user", "assistant"]
    assert "length limit" in said and "alternate" not in said


STOP = """import os, signal
def stop(request):
    if "STOP" in os.environ:
        os.kill(os.getpid(), signal.SIGKILL)
    return request
def register(registry):
    registry.setup("stop", lambda s: s.options.update(max_output_tokens=1, before_sending=stop))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("template", "room"), [(PLAIN, None), (TOOL_TEMPLATE, 8000)], ids="ab")
def test_only_a_guided_models_results_ignore_the_window(user, tmp_path, template, room):
    user.write("~/.agents/plugins/room.py", ROOM)
    model = ("-p", "local", "--model", str(converted(tmp_path, template)))
    assert f"room: {room}" in user.run("ask", *model, "--context-window", "8000", "Hi").stderr


ROOM = """def register(registry):
    def setup(session):
        def tell():
            raise RuntimeError(f"room: {session.window.result_room}")
        session.before_turn(tell)
    registry.setup("room", setup)
"""
