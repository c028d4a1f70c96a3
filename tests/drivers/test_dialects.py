"""What is sent for each model and server, and how a refusal changes that."""

import json

import pytest
from msgspec.structs import replace

from elelem import Message, ModelRequest, ProviderData, ToolCall, ToolSpec
from elelem.base.long_work import reporting_to
from elelem.drivers import MODELS, Anthropic, OpenAIChat, OpenAIResponses, Quirks, openai_chat
from elelem.drivers.models import find_profile
from elelem.errors import ContextExceeded, ProviderError, UnsupportedParameter
from support.wire import ask, assemble, chunk, decode, sse

HI = Message.user("hi")
TOOLS = (ToolSpec("look", "Look.", {"type": "object", "properties": {}}),)
LOOK = {"name": "look", "arguments": {}}
OK = {"text": "ok"}
CALLED = Message.assistant("", [ToolCall("c1", "look")]), Message.result("c1", "seen")


def send(kind, server, model, *messages, quirks=None, **params):
    driver = kind(base_url=server.url, quirks=quirks, trust_env=False)
    return again(driver, model, *messages, **params)


def again(driver, model, *messages, **params):
    request = ModelRequest(
        model=model, messages=messages or (HI,), system="rules", tools=TOOLS, params=params
    )
    return ask(driver, request)[0]


def answered(reply):
    return [HI, reply, *(Message.result(call.id, "seen") for call in reply.tool_calls)]


def refusal(message, status=400, **fields):
    return {"status": status, "body": {"error": {"message": message, **fields}}}


@pytest.mark.parametrize(
    ("model", "row"),
    [
        ("anthropic/claude-sonnet-5-5", "claude-sonnet-5-5"),
        ("anthropic/claude-sonnet-4.5", "claude-sonnet-4-5"),
        ("claude-opus-5.5", "claude-opus-5-5"),
        ("Claude-Opus-5-5[1m]", "claude-opus-5-5"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
        (
            "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-4-8",
            "claude-opus-4-8",
        ),
        ("claude-sonnet-4@20250514", "claude-sonnet-4-20250514"),
        ("claude-sonnet-9", "claude"),
        ("OpenAI/GPT-5.5:online", "gpt-5.5"),
        ("openai.gpt-oss-120b-1:0", "gpt-oss"),
        ("ft:gpt-4o-2024-08-06:team::x", "gpt-4o"),
        ("models/gemini-3.8-flash", "gemini-3.8"),
        ("mistralai/mistral-medium-3.5", "mistral-medium-3-5"),
        ("moonshotai/kimi-k2.5", None),
    ],
)
def test_a_profile_is_found_under_a_gateways_id(model, row):
    assert find_profile(model, MODELS) is MODELS.get(row)


@pytest.mark.parametrize(
    ("model", "level", "nearest"),
    [
        ("claude-opus-5-5", "none", "low"),
        ("gpt-6.2-sol", "none", "low"),
        ("gemini-3.8-flash", "min", "low"),
        ("gpt-5.5", "min", "low"),
        ("gpt-5.5", "max", "xhigh"),
        ("mistral-medium-3-5", "low", "high"),
        ("mistral-medium-3-5", "min", "none"),
        ("gpt-4o", "high", None),
    ],
)
def test_the_nearest_effort(model, level, nearest):
    assert find_profile(model, MODELS).nearest_effort(level) == nearest


def test_the_services_take_every_effort_that_a_profile_lists(serve):
    server, plain = serve(OK | {"repeat": 200}), Quirks(responses=True, stream_usage=False)
    claude = Anthropic(base_url=server.url, trust_env=False)
    others = OpenAIChat(base_url=server.url, quirks=plain, trust_env=False)
    models = """claude-haiku-4-5 claude-opus-4-1 claude-opus-4-6 claude-sonnet-5-5 claude-opus-5-5
        claude-fable-5-1 gpt-5.1 gpt-5.5 gpt-6.2-sol gemini-3.8-flash mistral-medium-3-5"""
    for model in models.split():
        driver = claude if "claude" in model else others
        efforts = driver.profile(model).efforts
        for effort in (efforts[0], efforts[-1]):
            assert again(driver, model, reasoning_effort=effort).text == "ok"
    assert {request.kind for request in server.requests} == {"turn"}


@pytest.mark.parametrize(
    ("model", "params", "thinking"),
    [
        ("claude-sonnet-5-5", {}, {"type": "adaptive", "display": "summarized"}),
        ("claude-sonnet-5-5", {"reasoning_effort": "none"}, {"type": "between_tools"}),
        ("claude-opus-4-8", {}, None),
        ("claude-haiku-4-5", {"reasoning_effort": "high"}, 16_000),
        ("claude-haiku-4-5", {"reasoning_effort": "high", "max_output_tokens": 1100}, 1024),
        ("claude-haiku-4-5", {"reasoning_effort": "high", "force_tool": "look"}, None),
    ],
)
def test_claude_is_asked_to_think_in_its_own_way(model, params, thinking, serve):
    send(Anthropic, server := serve(OK), model, **params)
    if isinstance(thinking, int):
        thinking = {"type": "enabled", "budget_tokens": thinking}
    assert server.requests[0].body.get("thinking") == thinking


def test_a_budget_needs_room_and_waits_for_the_next_turn(serve):
    server, model = serve(OK, OK), "claude-haiku-4-5"
    with pytest.raises(UnsupportedParameter, match="raise max_output_tokens"):
        send(Anthropic, server, model, reasoning_effort="low", max_output_tokens=1024)
    reply = send(Anthropic, server, model, HI, *CALLED, reasoning_effort="low")
    send(Anthropic, server, model, HI, *CALLED, reply, HI, reasoning_effort="low")
    assert ["thinking" in request.body for request in server.requests] == [False, True]


def thought(text):
    return {"type": "thinking", "thinking": text, "signature": f"signed {text}"}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "look", "input": {}}


def test_each_block_of_a_reply_goes_back_in_its_place(serve):
    first, second = ({"type": "text", "text": text} for text in ("One \U0001f642. ", "Two."))
    sealed = {"type": "redacted_thinking", "data": "sealed"}
    content = [thought("a"), first, use("x"), sealed, thought("b"), second, use("y")]
    whole = {"content": [*content, thought("last")], "stop_reason": "tool_use"}
    server = serve({"status": 200, "body": whole}, OK, OK, rules=["effort_level"])
    send(Anthropic, server, "m", *answered(reply := send(Anthropic, server, "m")))
    assert server.requests[1].body["messages"][1]["content"] == content
    send(Anthropic, server, "m", *answered(replace(reply, text=f"{reply.text} [hidden]")))
    second["text"] += " [hidden]"
    assert server.requests[2].body["messages"][1]["content"] == content


def test_no_model_has_the_minimal_effort_on_anthropics_protocol(serve):
    assert Anthropic(base_url=serve().url).profile("unknown").nearest_effort("min") == "low"


@pytest.mark.parametrize(("stored", "kept"), [("a", "a"), ("ab", "")])
def test_thinking_that_was_stored_without_its_place_is_never_moved(stored, kept, serve):
    server = serve(OK, rules=["effort_level"])
    calls = ToolCall("x", "look"), ToolCall("y", "look")
    data = ProviderData("anthropic", "m", [*map(thought, stored)], bound=True)
    send(
        Anthropic,
        server,
        "m",
        *answered(Message("assistant", tool_calls=calls, provider_data=data)),
    )
    sent = server.requests[0].body["messages"][1]["content"]
    assert sent == [*map(thought, kept), use("x"), use("y")]


@pytest.mark.parametrize(
    ("service", "quirks", "field"),
    [
        ("deepseek", "deepseek", "reasoning_content"),
        ("deepseek", None, "reasoning_content"),
        ("ollama", "ollama", "reasoning"),
        ("groq", "groq", "reasoning"),
        ("mistral", "mistral", "content"),
        ("openrouter", "openrouter", "reasoning_details"),
    ],
)
def test_reasoning_goes_back_in_the_field_that_it_came_in(service, quirks, field, serve):
    turns = {"reasoning": "why", "tool_calls": [LOOK]}, OK | {"reasoning": "so"}, OK
    server = serve(*turns, service=service)
    history = answered(send(OpenAIChat, server, "m", quirks=quirks))
    history += [send(OpenAIChat, server, "m", *history, quirks=quirks), HI]
    send(OpenAIChat, server, "m", *history, quirks=quirks)
    replies = [each for each in server.requests[2].body["messages"] if each["role"] == "assistant"]
    for reply, reasoning in zip(replies, ("why", "so"), strict=True):
        assert [name for name in reply if reasoning in json.dumps(reply[name])] == [field]


def test_another_models_reasoning_is_not_sent_unasked(serve):
    server = serve({"reasoning": "why", "tool_calls": [LOOK]}, OK)
    send(OpenAIChat, server, "second", *answered(send(OpenAIChat, server, "first")))
    assert "why" not in json.dumps(server.requests[1].body)


def test_claude_gets_cache_marks_through_chat_completions(serve):
    server = serve(OK | {"repeat": 3}, service="openrouter")
    send(OpenAIChat, server, "anthropic/claude-sonnet-5.5", HI, Message.assistant("a"), HI, *CALLED)
    send(OpenAIChat, server, "openai/gpt-5.5")
    send(OpenAIChat, server, "anthropic/claude-sonnet-5.5", quirks=Quirks(cache_marks=False))
    marked, *others = (request.body["messages"] for request in server.requests)
    assert [at for at, each in enumerate(marked) if "cache_control" in str(each)] == [0, 3, 5]
    mark = {"type": "text", "text": "seen", "cache_control": {"type": "ephemeral"}}
    assert marked[-1]["content"] == [mark] and "cache_control" not in str(others)


def test_the_protocol_follows_the_model_in_mid_conversation(serve):
    server = serve({"reasoning": "why", "tool_calls": [LOOK]}, OK, OK)
    driver = OpenAIChat(base_url=server.url, quirks=Quirks(responses=True), trust_env=False)
    history = answered(again(driver, "gpt-6.2-sol"))
    again(driver, "gpt-5.5", *history, again(driver, "qwen3", *history), HI)
    paths = [request.path for request in server.requests]
    assert paths == ["/responses", "/chat/completions", "/responses"]
    assert server.requests[0].body["reasoning"] == {"summary": "auto"}


USE_RESPONSES = refusal(
    "Function tools with reasoning_effort are not supported for prod in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)
NO_ROUTE = refusal("Not Found", 404)
LOW, NONE = {"reasoning_effort": "low"}, {"reasoning_effort": "none"}
LESSONS = {
    "responses": (OpenAIChat, "prod", LOW, [USE_RESPONSES], '"reasoning": {"effort": "low"', ""),
    "no responses": (OpenAIChat, "gpt-5.5", {}, [NO_ROUTE], '"messages"', ""),
    "neither": (OpenAIChat, "gpt-5.5", LOW, [NO_ROUTE, USE_RESPONSES], '_effort": "none"', ""),
    "reasoning wanted": (
        *(OpenAIChat, "m", {}),
        [refusal("reasoning_content is missing in assistant tool call message at index 2")] * 2,
        *('"reasoning_content": " "', ""),
    ),
    "limit's name": (
        *(OpenAIChat, "m", {"max_output_tokens": 50}),
        [refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")],
        *('"max_completion_tokens": 50', '"max_tokens"'),
    ),
    "limit": (
        *(Anthropic, "claude-new", {}),
        [refusal("max_tokens: 32000 > 8192, which is the maximum allowed")],
        *('"max_tokens": 8192', ""),
    ),
    "two fields": (
        *(OpenAIChat, "m", LOW),
        [refusal("Unknown field: stream_options", 422), refusal("Unknown field reasoning_effort")],
        *("", "stream_options reasoning_effort"),
    ),
    "listed levels": (
        *(OpenAIResponses, "m", NONE),
        [refusal("'none' is refused. Supported values are: 'high'.", param="reasoning.effort")],
        *('"effort": "high"', ""),
    ),
    "one level": (
        *(OpenAIChat, "m", NONE),
        [refusal("reasoning_effort none is not supported for this model")],
        *('"reasoning_effort": "low"', ""),
    ),
    "summaries": (
        *(OpenAIResponses, "gpt-5.5", {}),
        [refusal("Your organization must be verified to generate reasoning summaries.")],
        *("encrypted_content", "summary"),
    ),
    "include": (
        *(OpenAIResponses, "gpt-oss-120b", {}),
        [refusal("Encrypted content is not supported with this model.", param="include")],
        *("summary", "include"),
    ),
    "thinking off": (
        *(Anthropic, "m", NONE),
        [refusal('"thinking.type.disabled" is not supported. Use "thinking.type.between_tools".')],
        *("between_tools", ""),
    ),
    "display": (
        *(Anthropic, "claude-sonnet-5-5", {}),
        [refusal("thinking.adaptive.display: Extra inputs are not permitted")],
        *("", "display"),
    ),
}


@pytest.mark.parametrize("name", LESSONS)
def test_a_refusal_is_followed_told_and_remembered(name, serve):
    kind, model, params, refusals, present, absent = LESSONS[name]
    server, told = serve(*refusals, OK, OK, rules=["effort_level"]), []
    driver = kind(base_url=server.url, quirks=Quirks(responses=True), trust_env=False)
    with reporting_to(told.append):
        for _ in range(2):
            assert again(driver, model, HI, *CALLED, **params).text == "ok"
    accepted, next_one = (json.dumps(each.body) for each in server.requests[len(refusals) :])
    assert accepted == next_one and present in accepted
    assert not [word for word in absent.split() if word in accepted]
    assert len(told) == len(refusals) and all(model in text for text in told)


def test_reasoning_that_another_account_encrypted_is_left_out(serve):
    first = serve({"reasoning": "why", "tool_calls": [LOOK]})
    second = serve(refusal("It could not be verified.", code="invalid_encrypted_content"), OK)
    history = answered(send(OpenAIResponses, first, "gpt-5.5"))
    assert send(OpenAIResponses, second, "gpt-5.5", *history).text == "ok"
    kinds = [[item.get("type") for item in each.body["input"]] for each in second.requests]
    assert ["reasoning" in each for each in kinds] == [True, False]


@pytest.mark.parametrize(
    "turn",
    [
        refusal("Unsupported parameter: 'temperature'"),
        refusal("Unknown field reasoning_effort"),  # which was not sent
        refusal("The model `gpt-5.5` does not exist", 404),
    ],
    ids=["a chosen option", "no change", "no such model"],
)
def test_any_other_refusal_stands(turn, serve):
    server = serve(turn, OK, rules=["effort_level"])
    with pytest.raises(ProviderError):
        send(OpenAIChat, server, "gpt-5.5", quirks="azure", temperature=0.5)
    assert len(server.requests) == 1


def test_a_change_that_does_not_help_is_forgotten(serve):
    server = serve(*[refusal("Unknown field stream_options")] * 2, OK)
    driver = OpenAIChat(base_url=server.url, trust_env=False)
    with pytest.raises(ProviderError, match="stream_options"):
        again(driver, "m")
    again(driver, "m")
    assert ["stream_options" in each.body for each in server.requests] == [True, False, True]


def test_a_whole_reply_may_have_a_call_without_an_id(serve):
    call = {"id": "", "function": {"name": "look", "arguments": "{}"}}
    server = serve({"status": 200, "body": {"choices": [{"message": {"tool_calls": [call]}}]}})
    assert [call.name for call in send(OpenAIChat, server, "m").tool_calls] == ["look"]


def test_mistral_counts_cached_tokens_in_its_own_field():
    usage = {"prompt_tokens": 90, "completion_tokens": 2, "num_cached_tokens": 80}
    _, finish = assemble(decode(openai_chat, sse(chunk("stop", content="a") | {"usage": usage})))
    assert finish.usage.cache_read_tokens == 80


def test_ollamas_cloud_reports_an_overflow(serve):
    server = serve(refusal("prompt too long; exceeded max context length by 7 tokens"))
    with pytest.raises(ContextExceeded):
        send(OpenAIChat, server, "m")
