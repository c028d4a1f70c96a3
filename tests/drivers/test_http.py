import logging
import traceback

import pytest

from elelem import Allow, ModelProfile, Request, errors
from elelem.drivers import SERVICES, Anthropic, OpenAIChat, OpenAIResponses, Quirks
from support.streams import block
from support.wire import ask, chunk, each_driver, sse

KEY = "sk-very-secret-key"


def agent(kind, server, ran, **options):
    def write(path: str = "none") -> str:
        """Write a file."""
        ran.append(path)
        return "written"

    return Request(kind(base_url=server.url, **options), model="m", tools=[write])


@each_driver
@pytest.mark.parametrize("streaming", [True, False])
def test_a_manual_loop_runs_on_one_connection(kind, streaming, serve):
    server = serve({"tool_calls": [{"name": "write", "arguments": {"path": "é"}}]}, {"text": "ok"})
    ran = []
    response = agent(kind, server, ran, streaming=streaming).run("go")
    assert response.resume({response.tool_calls[0].id: Allow()}).text == "ok"
    assert ran == ["é"] and len({request.client_port for request in server.requests}) == 1
    assert server.requests[0].body.get("stream", False) == streaming


@each_driver
def test_blank_arguments_run_and_are_replayed_as_an_empty_object(kind, serve):
    server, ran = serve({"tool_calls": [{"name": "write", "arguments": ""}]}, {"text": "ok"}), []
    agent(kind, server, ran).replace(auto_tools=True).run("go")
    replay = str(server.requests[1].body)
    assert ran == ["none"] and ("'arguments': '{}'" in replay or "'input': {}" in replay)


@each_driver
@pytest.mark.parametrize("cut", [True, False])
def test_a_half_written_call_never_runs_and_leaves_a_valid_history(kind, cut, serve):
    length = {OpenAIChat: "length", OpenAIResponses: "max_output_tokens", Anthropic: "max_tokens"}
    turn = {"tool_calls": [{"name": "write", "arguments": '{"path":"hal'}]}
    server, ran = serve(turn | ({"finish": length[kind]} if cut else {}), {"text": "ok"}), []
    assert agent(kind, server, ran).replace(auto_tools=True).run("go").text == "ok"
    replay = str(server.requests[1].body)
    assert not ran and "incomplete" in replay and '{"path":"hal' in replay
    assert "'arguments': '{}'" in replay or "'input': {}" in replay


@pytest.mark.parametrize("ending", [{}, {"cut_after": 1}])
def test_a_cut_reply_raises_with_its_text(ending, serve):
    server = serve({"raw": sse(chunk(content="half")), **ending})
    with pytest.raises(errors.StreamCut) as caught:
        Request(OpenAIChat(base_url=server.url), model="m").run("go")
    assert caught.value.partial.text == "half"


def test_a_connection_lost_after_the_finish_reason_loses_nothing(serve):
    server = serve({"raw": sse(chunk("stop", content="all")), "cut_after": 1})
    assert ask(OpenAIChat(base_url=server.url))[0].text == "all"


def test_a_server_that_ignores_the_wish_for_a_stream_is_understood(serve):
    server = serve({"status": 200, "body": {"choices": [{"message": {"content": "whole"}}]}})
    assert ask(OpenAIChat(base_url=server.url))[0].text == "whole"


@each_driver
def test_a_web_page_in_place_of_a_reply_points_at_the_base_url(kind, serve):
    server = serve({"status": 200, "body": "<html>", "headers": {"content-type": "text/html"}})
    with pytest.raises(errors.TransportError, match="check the base URL"):
        ask(kind(base_url=server.url))


@each_driver
def test_a_refused_key_gives_one_line_and_is_never_shown(kind, serve, caplog):
    caplog.set_level(logging.DEBUG)
    server = serve({"status": 401, "message": f"Wrong\nkey\x1b {KEY}."})
    driver = kind(api_key=KEY + "\r\n", base_url=server.url.replace("//", "//me:hunter2@"))
    with pytest.raises(errors.Unauthenticated) as caught:
        ask(driver)
    host = server.url.removeprefix("http://")
    assert str(caught.value) == f"{host} answered 401: Wrong key [hidden]; check the API key"
    shown = "".join(traceback.format_exception(caught.value)) + repr(driver) + caplog.text
    assert KEY not in shown and "hunter2" not in shown
    sent = server.requests[0].headers
    assert sent["authorization"] == "Basic bWU6aHVudGVyMg=="
    assert sent.get("x-api-key", KEY) == KEY


@pytest.mark.parametrize("url", ["localhost:11434", "ftp://a", "http://", "http://a:b", "http://["])
def test_a_bad_base_url_is_refused_at_once(url):
    with pytest.raises(errors.InvalidRequest, match="base URL"):
        OpenAIChat(base_url=url)


@pytest.mark.parametrize("key", [f"{KEY}\nx: y", f"“{KEY}”"])
def test_a_key_that_cannot_be_a_header_is_refused_without_being_shown(key):
    with pytest.raises(errors.InvalidRequest, match="API key") as caught:
        OpenAIChat(api_key=key)
    assert KEY not in str(caught.value)


def test_quirks_come_from_the_host_a_name_or_a_row(serve):
    assert OpenAIChat().quirks is SERVICES["openai"]
    assert OpenAIChat(base_url="https://mine.openai.azure.com/openai/v1").quirks.key_header
    assert OpenAIChat(base_url="https://notopenrouter.ai").quirks == Quirks()
    server = serve({"text": "hi"})
    driver = OpenAIChat(api_key=KEY, base_url=f"{server.url}/v1/?api-version=1", quirks="azure")
    Request(driver, model="m", max_output_tokens=5).run("go")
    (sent,) = server.requests
    assert sent.path == "/v1/chat/completions?api-version=1" and sent.headers["api-key"] == KEY
    assert sent.body["max_completion_tokens"] == 5


def test_a_model_inherits_from_its_base_id_and_can_be_overridden():
    assert not OpenAIChat().profile("o3-2025-04-16").sampling
    assert OpenAIChat().profile("o30") == OpenAIChat().profile("") == ModelProfile()
    assert OpenAIChat(profiles={"o3": ModelProfile()}).profile("o3-mini").sampling


def test_a_model_that_cannot_stream_is_not_asked_to(serve):
    server = serve({"text": "hi"})
    driver = OpenAIChat(base_url=server.url, profiles={"m": ModelProfile(streaming=False)})
    assert Request(driver, model="m", streaming=True).run("go").text == "hi"
    assert "stream" not in server.requests[0].body


def test_an_overflow_teaches_the_window(serve):
    server = serve({"status": 400, "message": "maximum context length is 4096 tokens"})
    driver = OpenAIChat(base_url=server.url)
    with pytest.raises(errors.ContextExceeded):
        ask(driver)
    assert driver.profile("m").context_window == 4096


def test_thinking_cut_off_before_its_signature_is_never_sent_back(serve):
    thinking = block(0, {"type": "thinking"}, {"type": "thinking_delta", "thinking": "musing"})
    server = serve({"raw": sse(*thinking[:2])}, {"text": "ok"})
    request = Request(Anthropic(base_url=server.url), model="m")
    with pytest.raises(errors.StreamCut) as caught:
        request.run("go")
    assert caught.value.partial.reasoning == "musing"
    assert request.run("again", history=caught.value.partial.messages).text == "ok"
    assert "musing" not in str(server.requests[1].body)
