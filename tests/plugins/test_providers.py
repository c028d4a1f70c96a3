import os
import socket

import pytest
from msgspec.structs import replace

from elelem import Request
from elelem.drivers import SERVICES, OpenAIChat, OpenAIResponses
from elelem.errors import ElelemError
from elelem.host.host import Host
from support.docs import ROOT, blocks

KEY = "sk-test-key-0123"


@pytest.fixture
def driver(user, monkeypatch):
    """The driver that the host makes from the user's settings and these variables."""

    def make(provider=None, model=None, **variables):
        for name in list(os.environ):
            if not name.startswith("PYTEST"):
                monkeypatch.delenv(name)
        for name, value in (user.env | variables).items():
            monkeypatch.setenv(name, value)
        with Host(user.project) as host:
            return host.driver(provider, model)

    return make


@pytest.mark.parametrize(
    ("name", "prefix", "path"),
    [
        ("anthropic", "ANTHROPIC", "/v1/messages"),
        ("openai-responses", "OPENAI", "/responses"),
        ("openai", "OPENAI", "/responses"),
        ("openai-chat", "OPENAI", "/chat/completions"),
        *(
            (name, name.upper(), "/chat/completions")
            for name in (
                "openrouter",
                "gemini",
                "groq",
                "mistral",
                "deepseek",
                "cerebras",
            )
        ),
    ],
)
def test_each_service_has_a_key_an_address_and_a_model_of_known_size(
    name, prefix, path, driver, serve
):
    server = serve({"text": "hi"})
    made = driver(name, **{f"{prefix}_API_KEY": KEY, f"{prefix}_BASE_URL": server.url})
    assert Request(made).run("go").text == "hi"
    (sent,) = server.requests
    assert sent.path == path and KEY in str(sent.headers)
    assert made.profile(sent.body["model"]).context_window > 100_000
    assert f"`{made.model}`" in (ROOT / "docs/providers.md").read_text()
    with pytest.raises(ElelemError, match=f"{name} needs a key; set {prefix}_API_KEY"):
        driver(name)


def test_azure_takes_its_endpoint_and_its_own_header(driver, serve):
    server = serve({"text": "hi"})
    with pytest.raises(ElelemError, match="set AZURE_OPENAI_ENDPOINT"):
        driver(AZURE_OPENAI_API_KEY=KEY)
    Request(driver(AZURE_OPENAI_API_KEY=KEY, AZURE_OPENAI_ENDPOINT=f"{server.url}/")).run("go")
    (sent,) = server.requests
    assert (sent.path, sent.headers["api-key"]) == ("/openai/v1/responses", KEY)


def test_ollama_needs_no_key_and_has_its_servers_window(driver, serve):
    server = serve({"text": "hi"})
    made = driver("ollama", "any", OLLAMA_HOST=server.url[7:], OLLAMA_CONTEXT_LENGTH="32000")
    Request(made).run("go")
    assert server.requests[-1].path == "/v1/chat/completions"
    assert "authorization" not in server.requests[-1].headers
    assert made.profile("any").context_window == 32000
    assert driver("ollama").inner.inner.base_url == "http://localhost:11434/v1"


def test_openai_speaks_responses_at_home_and_plain_chat_elsewhere(driver):
    home = driver(OPENAI_API_KEY=KEY, OPENAI_MODEL="mine").inner.inner
    assert (type(home), home.quirks, home.model) == (OpenAIResponses, SERVICES["openai"], "mine")
    away = driver("openai", OPENAI_BASE_URL="http://127.0.0.1:1/v1").inner.inner
    assert (type(away), away.quirks.max_tokens_field) == (OpenAIChat, "max_tokens")


def test_an_anthropic_token_is_sent_as_a_bearer(driver, serve):
    server = serve({"text": "hi"})
    Request(driver(ANTHROPIC_AUTH_TOKEN=KEY, ANTHROPIC_BASE_URL=server.url)).run("go")
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("name", "protocol"),
    [("mine", "openai-chat"), ("mine", "anthropic"), ("openai", "openai"), ("groq", "openai-chat")],
)
def test_a_rows_quirks_shape_its_headers(name, protocol, driver, user, serve):
    server = serve({"text": "hi"})
    user.write(
        "~/.agents/elelem.toml",
        f'[providers.{name}]\nprotocol = "{protocol}"\nbase_url = "{server.url}"\nmodel = "m"\n'
        'key_env = "MY_KEY"\nquirks = { key_header = "X-Door" }',
    )
    Request(driver(name, MY_KEY=KEY)).run("go")
    headers = server.requests[0].headers
    assert [header for header, value in headers.items() if KEY in value] == ["x-door"]


@pytest.mark.parametrize(
    ("line", "service"),
    [
        ('base_url = "https://API.mistral.ai:443/v1"', "mistral"),
        ('base_url = "https://team.openai.azure.com/v1"', "azure"),
    ],
)
def test_a_rows_quirks_amend_those_of_its_address(line, service, driver, user):
    table = f'[providers.mine]\n{line}\nmodel = "m"\nquirks = {{ seed_field = "dice" }}'
    user.write("~/.agents/elelem.toml", table)
    assert driver("mine").inner.inner.quirks == replace(SERVICES[service], seed_field="dice")


def test_the_manuals_own_row_works(user, serve):
    server = serve({"text": "hi"})
    settings = blocks("docs/providers.md", "toml")[0]
    user.write("~/.agents/elelem.toml", settings.replace("https://llm.example.com", server.url))
    done = user.run("ask", "go", env={"WORK_LLM_KEY": KEY})
    assert (done.returncode, done.stdout) == (0, "hi\n")
    (sent,) = server.requests
    assert (sent.body["model"], sent.headers["x-team"]) == ("qwen3-coder", "search")
    assert sent.headers["authorization"] == f"Bearer {KEY}" and "stream_options" not in sent.body


def test_a_table_amends_the_built_in_row_of_its_name(driver, user):
    user.write("~/.agents/elelem.toml", '[providers.Mistral]\nmodel = "m"\ncontext_window = 999')
    made = driver(MISTRAL_API_KEY=KEY)
    assert made.profile(made.model).context_window == 999
    assert made.inner.inner.quirks == SERVICES["mistral"]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('model = "m"', "set MINE_BASE_URL, or base_url in"),
        ('base_url = "http://127.0.0.1:1"', "no default model; pass --model"),
        ('base_url = "127.0.0.1:1"\nmodel = "m"', r"not an address.*check \[providers.mine\]"),
        ('base_url = "http://127.0.0.1:1"\nkey_env = "MY_KEY"', "needs a key; set MY_KEY"),
        ('protocol = "grpc"', "'grpc'"),
        ("quirks = { nope = true }", "unknown field `nope`"),
        (f'api_key = "{KEY}"', "keys are never stored"),
        (f'key_env = "{KEY}"', "keys are never stored"),
    ],
)
def test_a_bad_row_is_explained_and_spoils_no_other(table, complaint, driver, user):
    user.write("~/.agents/elelem.toml", f"[providers.mine]\n{table}")
    with pytest.raises(ElelemError, match=complaint) as caught:
        driver("mine")
    assert KEY not in str(caught.value) and driver("stub").model == "stub"


@pytest.mark.parametrize(
    ("turn", "variables", "ending"),
    [
        ({"status": 401, "message": f"Bad {KEY}"}, {}, "401: Bad [hidden]; check OPENAI_API_KEY"),
        ({"delay": 30}, {"ELELEM_TIMEOUT": "0.2"}, "set ELELEM_TIMEOUT to more seconds"),
        ({}, {"ELELEM_TIMEOUT": "soon"}, "not a positive number; correct it or unset it"),
        ({}, {"OPENAI_BASE_URL": "localhost:1"}, "; check OPENAI_BASE_URL"),
        ({}, {"OPENAI_API_KEY": f"“{KEY}”"}, "; check OPENAI_API_KEY"),
    ],
)
def test_a_failure_is_one_line_that_names_the_variable(turn, variables, ending, user, model):
    server = model(turn)
    done = user.run("ask", "go", env=variables)
    assert done.returncode == 1 and len(server.requests) <= 1
    (line,) = done.stderr.splitlines()
    assert line.endswith(ending) and KEY not in line


def test_a_server_that_is_not_there_is_one_line(user):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{reserved.getsockname()[1]}"
        done = user.run("ask", "-p", "ollama", "go", env={"OLLAMA_HOST": host})
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and f"{host} cannot be reached" in line


def test_a_busy_service_is_tried_again(user, model):
    model({"status": 429, "headers": {"retry-after": "0"}}, {"text": "hi"})
    assert user.run("ask", "go").stdout == "hi\n"


def test_the_stub_repeats_a_prompt_or_calls_a_tool(driver):
    def shout(text: str) -> str:
        """Shout."""
        return text.upper()

    request = Request(driver("stub"), tools=[shout], auto_tools=True)
    assert request.run("shout it out").text == "shout it out"
    assert request.run('shout {"text": "hi"}').text == "HI"


def test_the_stub_runs_a_command_only_with_consent(user):
    assert user.run("ask", "-p", "stub", "echo $((6*7)) > answer").returncode == 3
    assert "42" in user.run("ask", "-p", "stub", "--yes", "echo $((6*7))\nignored").stdout


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_credentials_in_an_address_are_sent_and_never_shown(scheme, driver, serve):
    server = serve({"status": 401, "message": "Bad p@ss/word", "repeat": 9})
    address = server.url.replace("http://", f"{scheme}me:p%40ss%2Fword@")
    made = driver("ollama", OLLAMA_HOST=address)
    with pytest.raises(ElelemError, match="401") as caught:
        Request(made).run("go")
    assert {each.headers["authorization"] for each in server.requests} == {"Basic bWU6cEBzcy93b3Jk"}
    assert "word" not in f"{caught.value} {made!r}".replace("password", "")
    assert "none was given" not in str(caught.value)


@pytest.mark.parametrize("login", ["http://me:hunter/2", "me:hunter/2", "http://me:123/hunter"])
def test_a_password_that_is_not_escaped_is_refused_without_being_shown(login, driver):
    with pytest.raises(ElelemError, match="check OLLAMA_HOST") as caught:
        driver("ollama", OLLAMA_HOST=f"{login}@127.0.0.1:1")
    assert "hunter" not in str(caught.value)


def test_the_manuals_table_for_one_model_amends_its_profile(driver, user, serve):
    server, tables = serve({"text": "hi"}), blocks("docs/providers.md", "toml")
    settings = tables[0] + "\n" + next(table for table in tables if "efforts" in table)
    user.write("~/.agents/elelem.toml", settings.replace("https://llm.example.com", server.url))
    made = driver("work", WORK_LLM_KEY=KEY)
    profile = made.profile("Qwen3-Coder")
    assert (profile.context_window, profile.efforts) == (262144, ("low", "high"))
    Request(made).run("go")
    assert server.requests[0].body["max_tokens"] == 65536


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("imagess = false", "there is no setting `imagess`"),
        ('efforts = ["hard"]', "efforts"),
        ("max_output_tokens = 0", "at least 1"),
        ("pricing = { input = -1, output = 1 }", "`pricing.input` must be"),
    ],
)
def test_a_mistake_in_a_models_table_is_named(line, complaint, driver, user):
    user.write("~/.agents/elelem.toml", f'[providers.groq.models."m"]\n{line}')
    with pytest.raises(ElelemError, match=rf'providers.groq.models."m".*{complaint}'):
        driver(GROQ_API_KEY=KEY)


def test_the_user_is_told_what_could_not_be_sent_as_asked(user, model):
    server = model({"status": 400, "message": "Unknown field stream_options"}, {"text": "hi"})
    user.write("~/.agents/elelem.toml", "max_output_tokens = 900")
    done = user.run("ask", "--model", "gpt-4o", "--effort", "high", "go")
    assert (done.returncode, done.stdout) == (0, "hi\n")
    assert "gpt-4o does not take the effort high" in done.stderr
    assert "quirks = { stream_usage = false }" in done.stderr
    assert server.requests[-1].body["max_tokens"] == 900
