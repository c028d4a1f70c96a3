"""Ollama's window, as its own API tells it: `/api/ps`, `/api/show` and loading a model."""

import contextlib
import json

import pytest

from elelem import Request
from elelem.errors import ContextExceeded, NotFound
from elelem.providers.ollama import Ollama
from support.agent import call, say
from support.mock_llm import MockLLM

LOG = "".join(f"{n} an ordinary line of a long log file\n" for n in range(2200))


class OllamaServer(MockLLM):
    window, loaded_with, has_ps, login_page = 4096, None, True, None
    shown: dict = {}  # noqa: RUF012

    def route(self, request):
        api, turn, serial = super().route(request)
        if request.body.get("model") == "absent":
            turn = {"status": 404, "body": {"error": "model 'absent' not found"}}
        elif self.login_page and request.path.startswith("/api/"):
            turn = {"status": 302, "body": {}, "headers": {"location": self.login_page}}
        elif request.path == "/api/generate":
            self.loaded_with, turn = self.window, {"status": 200, "body": {"done": True}}
        elif request.path == "/api/show":
            turn = {
                "status": 200,
                "body": {"model_info": {"m.context_length": 131072}} | self.shown,
            }
        elif request.path == "/api/ps" and self.has_ps:
            models = [{"name": "other:latest", "context_length": 99}]
            models += [{"name": "m:latest", "context_length": self.loaded_with}] * bool(
                self.loaded_with
            )
            turn = {"status": 200, "body": {"models": models}}
        return api, turn, serial

    @property
    def chats(self):
        return [each for each in self.requests if each.path == "/v1/chat/completions"]


@pytest.fixture
def ollama(user):
    def start(*turns, side_no_tools=False, **state):
        server = servers.enter_context(OllamaServer(turns, side_no_tools=side_no_tools))
        vars(server).update(state)
        user.env |= {"OLLAMA_HOST": server.url, "ELELEM_PROVIDER": "ollama", "OLLAMA_MODEL": "m"}
        return server

    with contextlib.ExitStack() as servers:
        yield start


@pytest.mark.parametrize(
    ("model", "state", "window"),
    [
        ("M", {"window": 32768}, 32768),
        ("m", {"window": 8192, "loaded_with": 65536}, 8192),
        ("m:120b-cloud", {}, 131072),
        ("alias", {"shown": {"remote_host": "https://example.invalid"}}, 131072),
        ("m", {"has_ps": False, "shown": {"parameters": 'stop "x"\nnum_ctx    16384'}}, 16384),
        ("gpt-oss:20b", {"has_ps": False}, 4096),
        ("m", {"window": 8192, "login_page": "/login"}, 4096),
    ],
    ids=["not-loaded", "loaded-by-another", "cloud", "remote", "modelfile", "silent", "proxy"],
)
def test_the_window_is_the_one_in_force(ollama, model, state, window):
    driver = Ollama(0, base_url=f"{ollama(say(), **state).url}/v1", model=model)
    assert driver.profile(model).context_window is None
    Request(driver).run("go")
    assert driver.profile(model).context_window == window


def test_a_server_that_cannot_report_its_window_is_asked_once_a_round_until_it_does(ollama):
    server = ollama(say(repeat=3), has_ps=False, window=8192)
    driver = Ollama(0, base_url=f"{server.url}/v1", model="m")
    Request(driver).run("go")
    first = len(server.requests)
    Request(driver).run("go")
    assert [each.path for each in server.requests[first:]] == ["/api/ps", "/v1/chat/completions"]
    server.has_ps = True
    Request(driver).run("go")
    assert driver.profile("m").context_window == 8192


def test_a_model_that_is_not_there_is_named_and_given_no_window(ollama):
    driver = Ollama(0, base_url=f"{ollama().url}/v1", model="absent")
    with pytest.raises(NotFound, match="ollama pull absent"):
        Request(driver).run(LOG)
    assert driver.profile("absent").context_window is None


@pytest.mark.slow
def test_a_server_that_restarts_with_a_smaller_window_is_noticed(ollama):
    server = ollama(say(repeat=3), window=65536)
    request = Request(Ollama(0, base_url=f"{server.url}/v1", model="m"))
    request.run(LOG)
    request.run(LOG)
    assert [each.path for each in server.requests].count("/api/generate") == 1
    server.window, server.loaded_with = 4096, None
    with pytest.raises(ContextExceeded, match="4,096 tokens"):
        request.run(LOG)
    assert len(server.chats) == 2


@pytest.mark.slow
def test_input_that_would_be_trimmed_is_refused_and_the_next_prompt_works(user, ollama):
    server = ollama(say(), side_no_tools=True)
    done = user.run("ask", "why?", input=LOG, env={"OLLAMA_CONTEXT_LENGTH": "64000"})
    assert done.returncode == 1 and "OLLAMA_CONTEXT_LENGTH" in done.stderr and not server.chats
    assert user.run("ask", "-c", "hello").stdout == "Done.\n"
    assert max(each.size for each in server.chats) < 4 * 4096


@pytest.mark.slow
def test_a_large_result_is_paged_to_the_servers_window(user, ollama):
    user.write("log", LOG)
    server = ollama(call("read", path="log"), say(), side_no_tools=True)
    done = user.run("ask", "Read the log.")
    assert done.stdout == "Done.\n" and max(each.size for each in server.chats) < 4 * 4096
    last = json.dumps(server.chats[-1].body)
    assert "of 2200. Next: offset=" in last and "Read the log." in last
