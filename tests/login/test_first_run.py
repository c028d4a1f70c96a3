import pytest

from elelem import Coder, Session
from elelem.errors import ElelemError
from elelem.host.host import Host
from elelem.host.settings_editing import with_provider
from support.agent import say
from support.terminal import ENTER, Terminal
from support.tiny_model import Hub

KEY = "plain-words-for-a-key"
CONVERTED = "~/.cache/elelem/huggingfacetb--smollm3-3b.v1.gguf"


@pytest.fixture(autouse=True)
def hub(user):
    """A download, if one started, would go here and fail."""
    with Hub({}) as hub:
        user.env["HF_ENDPOINT"] = hub.url
        yield hub


def reply(terminal, *pairs):
    for question, answer in pairs:
        terminal.until(lambda question=question: question in terminal.line)
        terminal.press(answer + ENTER)


@pytest.mark.parametrize(
    ("arguments", "piped"),
    [
        (["ask", "hi"], ""),
        pytest.param([], "hi\n", marks=pytest.mark.slow),
        pytest.param([], "", marks=pytest.mark.slow),
    ],
)
def test_without_a_terminal_it_says_what_to_type(arguments, piped, user):
    done = user.run(*arguments, input=piped)
    assert done.returncode == 1
    assert all(words in done.stderr for words in ("elelem login", "-p local", "6.2 GB", "BASE_URL"))


@pytest.mark.parametrize("model", [None, "gpt-4o"])
def test_a_python_program_is_told_what_to_pass(user, at_home, model):
    with Coder(user.project, model=model) as agent, pytest.raises(ElelemError) as raised:
        agent.run("hi")
    assert "driver=" in str(raised.value) and "-p " not in str(raised.value)


def test_the_local_model_is_used_only_if_named_or_on_disk(user, at_home):
    with Host(user.project) as host, Session(host) as session:
        for attempt in (host.driver, lambda: session.use(model="a/b"), lambda: session.turn("hi")):
            with pytest.raises(ElelemError, match="no model is chosen"):
                attempt()
        assert host.driver("local").model == "HuggingFaceTB/SmolLM3-3B"
        user.write(CONVERTED, "GGUF")
        assert host.default_provider() == "local"
    for model, provider in [("acme/other", "none"), (str(user.write("m.gguf", "GGUF")), "local")]:
        with Host(user.project, model=model) as host:
            assert host.default_provider() == provider


def test_saving_a_choice_keeps_the_rest_of_the_settings(user, at_home):
    text = '\ufeff# mine\r\nmodel = "old"\r\n[providers.a]\r\nmodel = "a"\r\n[shell]\r\ntimeout = 9'
    file = user.write("~/.agents/elelem.toml", text)
    row = {"base_url": "http://127.0.0.1:1", "model": 'a "b"'}
    file.write_bytes(with_provider(file, "server", row))
    with Host(user.project) as host:
        assert (host.driver().model, host.settings.shell.timeout) == ('a "b"', 9)
    assert file.read_text().startswith("# mine")


@pytest.mark.slow
@pytest.mark.parametrize("verb", [["ask"], ["code", "--yes", "--agent", "native"]])
def test_logging_in_goes_on_with_the_prompt(verb, user, serve):
    server = serve(say("Hello there."))
    user.env["GROQ_BASE_URL"] = f"{server.url}/v1"
    with Terminal(user, *verb, "hi") as terminal:
        reply(terminal, ("Your choice?", "1"), ("Log in to which?", "Groq"), ("(hidden)", KEY))
        terminal.status()
        assert "6.2 GB" in terminal.text and "Hello there." in terminal.text
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.slow
def test_a_server_of_ones_own_is_remembered(user, serve):
    server = serve(say("Hello there."), say("Again."))
    with Terminal(user) as terminal:
        reply(terminal, ("Your choice?", "2"), ("Its address", "ftp://x"), ("Your choice?", "2"))
        reply(terminal, ("Its address", server.url), ("model's id", "mine"), ("(hidden", KEY))
        terminal.ask("hi", "Hello there.")
    assert user.run("ask", "hi").stdout == "Again.\n"
    last = server.requests[-1]
    assert (last.path, last.body["model"]) == ("/v1/chat/completions", "mine")
    assert KEY in last.headers["authorization"]
    assert KEY not in (user.home / ".agents/elelem.toml").read_text()


@pytest.mark.slow
def test_the_download_starts_only_once_the_local_model_is_chosen(user):
    for answer, outcome in [("", "no model is chosen"), ("3", "Hugging Face does not offer")]:
        with Terminal(user, "ask", "hi") as terminal:
            reply(terminal, ("Your choice?", answer))
            assert terminal.status() == 1 and outcome in terminal.text
    assert (user.home / ".agents/elelem.toml").read_text() == 'provider = "local"\n'
