"""Each of the mock's rules refuses a request, and takes the nearest one that is sound."""

import base64
import copy
import http.client
import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from elelem.drivers import SERVICES as QUIRKS, Quirks, anthropic, openai_chat, openai_responses
from elelem.drivers.models import MODELS
from elelem.engine.profile import EFFORTS
from support import service_rules
from support.mock_llm import APIS, MockLLM, Reply, Request
from support.pictures import picture
from support.service_rules import RULES, Judge
from support.service_rules.fields import BINDING_BETA
from support.service_rules.models import model_named
from support.wire import HELLO

HI = {"role": "user", "content": "hi"}
OBJECT = {"type": "object", "properties": {"x": {"type": "string"}}}
CLOSED = OBJECT | {"additionalProperties": False}
THINKS = {"reasoning": ["one", "two"], "tool_calls": [{"name": "t"}, {"name": "t"}]}


def claude(*messages, model="claude-sonnet-5-5", **fields):
    body = {"model": model, "max_tokens": 4096, "messages": list(messages or [HI])}
    return "messages", body | fields


def chat(*messages, model="m", **fields):
    return "chat", {"model": model, "messages": list(messages or [HI]), **fields}


def responses(*items, model="gpt-6.2-sol", **fields):
    return "responses", {"model": model, "store": False, "input": list(items or [HI]), **fields}


def user(*parts):
    return {"role": "user", "content": list(parts)}


def text(words="hi", ttl=None):
    mark = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": words, **mark}


def image(data=None, media_type="image/png"):
    encoded = base64.b64encode(data or picture()).decode()
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": media_type, "data": encoded},
    }


def image_url(data=None, media_type="image/png"):
    url = f"data:{media_type};base64,{image(data)['source']['data']}"
    return {"type": "image_url", "image_url": {"url": url}}


def tools(*names, parameters=OBJECT, **fields):
    functions = [{"name": name, "parameters": parameters, **fields} for name in names or ["t"]]
    return [{"type": "function", "function": function} for function in functions]


def used(call_id="a", arguments=None, **result):
    call = {"type": "tool_use", "id": call_id, "name": "t", "input": arguments or {}}
    answer = {"type": "tool_result", "tool_use_id": call_id, **result}
    return HI, {"role": "assistant", "content": [call]}, user(answer)


def called(call_id="abcdefghi", name="t", arguments="{}", result="ok", **fields):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    answer = {"role": "tool", "tool_call_id": call_id, "content": result}
    return HI, {"role": "assistant", "tool_calls": [call], **fields}, answer


def broken(judge, request, headers=None):
    api, body = copy.deepcopy(request)
    refusal = judge.refusal(judge.read(api, body, headers, len(json.dumps(body))))
    return refusal and refusal.rule


SAID = {"role": "assistant", "content": "so"}
FUNCTION_CALL = {"type": "function_call", "call_id": "a", "name": "t", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": ""}
OLD = "claude-haiku-4-5"

# rule: (service, change, refused values, accepted values); `change` makes a request from a value.
CASES = {
    "calls_paired": [
        (None, lambda n: chat(*called()[:n]), [2], [3]),
        (None, lambda n: chat(*called()[:2], *[HI] * n, called()[2]), [1], [0]),
        (None, lambda n: chat(*called(), *called()[2:] * n), [1], [0]),
        (None, lambda n: responses(*[FUNCTION_CALL] * n, OUTPUT), [0, 2], [1]),
        (None, lambda n: claude(*used()[:2], *[HI] * n, used()[2]), [1], [0]),
    ],
    "call_id_form": [
        (None, lambda id: claude(*used(id)), ["functions.x:0"], ["a-b_c"]),
        ("openai", lambda n: chat(*called("a" * n)), [0, 41], [40]),
        ("mistral", lambda id: chat(*called(id)), ["call_1234", "abc"], ["abcDEF123"]),
    ],
    "call_ids_unique": [(None, lambda id: claude(*used("a"), *used(id)), ["a"], ["b"])],
    "call_arguments": [
        (None, lambda given: claude(*used(arguments=given)), ["{}", [1]], [{"x": 1}]),
        (None, lambda given: chat(*called(arguments=given)), ["", "{"], ["{}"]),
    ],
    "tool_names": [
        (None, lambda name: chat(tools=tools("t", name)), ["a.b", "a" * 65, "t"], ["a" * 64]),
        (None, lambda name: chat(*called(name=name)), ["", "a b"], ["a-b"]),
    ],
    "known_fields": [
        ("openai", lambda name: chat(**{name: 1}), ["random_seed"], ["seed"]),
        ("mistral", lambda name: chat(**{name: 1}), ["seed", "stream_options"], ["random_seed"]),
        ("groq", lambda name: chat(*called(**{name: ""})), ["reasoning_content"], ["reasoning"]),
        (None, lambda name: responses(**{name: "x"}), ["seed"], ["instructions"]),
        (None, lambda name: responses(HI | {name: "x"}), ["length"], ["phase"]),
        (None, lambda name: claude(user(text() | {name: []})), ["annotations"], ["citations"]),
        (
            None,
            lambda mode: claude(thinking={"type": mode, "display": "summarized"}),
            ["between_tools"],
            ["adaptive"],
        ),
    ],
    "required_fields": [(None, lambda n: claude(max_tokens=n), [None], [1])],
    "request_size": [(None, lambda n: claude(system="x" * n), [2**25], [2**10])],
    "tool_list": [
        ("openai", lambda n: chat(tools=tools(*map(str, range(129)))[:n]), [0, 129], [128]),
        (None, lambda given: chat(tool_choice="auto", tools=given), [None], [tools()]),
    ],
    "tool_schemas": [
        (None, lambda schema: chat(tools=tools(parameters=schema)), [{"type": "array"}], [OBJECT]),
        (
            None,
            lambda schema: claude(tools=[{"name": "t", "input_schema": schema}]),
            [OBJECT | {"anyOf": []}],
            [OBJECT],
        ),
    ],
    "strict_schemas": [
        (
            None,
            lambda schema: chat(tools=tools(parameters=schema, strict=True)),
            [OBJECT, CLOSED, CLOSED | {"required": ["x"], "$defs": {"y": {"oneOf": []}}}],
            [CLOSED | {"required": ["x"]}],
        ),
        (None, lambda it: claude(output_config={"format": {"schema": it}}), [OBJECT], [CLOSED]),
    ],
    "response_format": [
        ("deepseek", lambda it: chat(response_format={"type": it}), ["json_schema"], ["text"])
    ],
    "effort_level": [
        (None, lambda it: responses(reasoning={"effort": it}), ["none", "minimal"], ["max"]),
        (None, lambda it: chat(model="gpt-5.5", reasoning_effort=it), ["minimal", "max"], ["none"]),
        (
            None,
            lambda model: chat(model=model, reasoning_effort="low"),
            ["gpt-4o", "mistral-medium-3-5"],
            ["gemini-3.8-flash", "openai/gpt-oss-120b", "unknown"],
        ),
        (None, lambda it: chat(model="gemini-3.8-flash", reasoning_effort=it), ["minimal"], [None]),
        (
            None,
            lambda model: claude(model=model, output_config={"effort": "high"}),
            [OLD, "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "anthropic/claude-sonnet-4.5"],
            ["claude-opus-4-5", "claude-sonnet-5-5"],
        ),
    ],
    "thinking_mode": [
        (None, lambda it: claude(thinking={"type": it}), ["disabled"], ["between_tools"]),
        (
            None,
            lambda mode: claude(model="claude-opus-5-5", thinking={"type": mode}),
            ["disabled", "between_tools", "enabled"],
            ["adaptive"],
        ),
        (None, lambda it: claude(model=OLD, thinking={"type": it}), ["adaptive"], ["disabled"]),
        (
            None,
            lambda it: claude(thinking={"type": "between_tools"}, output_config={"effort": it}),
            ["xhigh"],
            ["high"],
        ),
    ],
    "thinking_budget": [
        (
            None,
            lambda n: claude(model=OLD, thinking={"type": "enabled", "budget_tokens": n}),
            [1023, 4096],
            [1024, 4095],
        )
    ],
    "forced_tool": [(None, lambda it: claude(tool_choice={"type": it}), ["any", "tool"], ["auto"])],
    "tools_with_reasoning": [
        (
            None,
            lambda model: chat(model=model, tools=tools(), reasoning_effort="low"),
            ["gpt-5.4", "gpt-5.5", "gpt-6.2-sol"],
            ["gpt-5.2"],
        ),
        (None, lambda model: chat(model=model, tools=tools()), ["gpt-5.6-sol"], ["gpt-5.4"]),
    ],
    "sampling": [
        (None, lambda it: claude(model=it, temperature=0), ["claude-sonnet-5"], [OLD]),
        (None, lambda it: responses(model=it, top_p=0.5), ["o3", "gpt-6.2-sol"], ["gpt-4.1"]),
    ],
    "output_limit": [
        (None, lambda n: claude(model=OLD, max_tokens=n), [64_001], [64_000]),
        (None, lambda n: responses(max_output_tokens=n), [15, 128_001], [16, 128_000]),
    ],
    "output_limit_name": [(None, lambda it: chat(model=it, max_tokens=9), ["o3"], ["gpt-4o"])],
    "whole_characters": [(None, lambda it: chat(user(text(it))), ["\ud83d"], ["\U0001f600"])],
    "blank_text": [
        (None, lambda it: claude(user(text(it))), ["", " \n"], ["."]),
        (None, lambda it: claude(*used(content=[text(it)])), [""], ["."]),
    ],
    "empty_message": [
        (None, lambda parts: claude(user(*parts)), [[]], [[text()]]),
        (None, lambda it: claude(*used(is_error=it)), [True], [False]),
        (None, lambda it: chat(HI, SAID | {"content": it}, HI), [None], [""]),
        ("mistral", lambda it: chat(HI, SAID | {"content": it}, HI), [""], ["."]),
    ],
    "role_order": [("mistral", lambda it: chat(*called(), *it), [[HI], [SAID]], [[SAID, HI]])],
    "prefill": [(None, lambda it: claude(HI, SAID, model=it), ["claude-opus-5"], [OLD])],
    "cache_marks": [
        (None, lambda n: claude(user(*[text(ttl="5m")] * n), system=[text(ttl="5m")]), [4], [3]),
        (None, lambda it: claude(user(text(ttl="1h")), system=[text(ttl=it)]), ["5m"], ["1h"]),
        (
            "openrouter",
            lambda parts: chat(user(*parts), model="anthropic/claude-sonnet-5.5"),
            [[text(ttl="5m")] * 5, [text("", "5m")]],
            [[text(ttl="5m")] * 4],
        ),
    ],
    "text_only_model": [
        (None, lambda it: chat(user(image_url()), model=it), ["deepseek-v4-pro", "gpt-oss"], ["m"])
    ],
    "image_role": [(None, lambda it: chat(*called(result=[it])), [image_url()], [text()])],
    "image_type": [
        (None, lambda it: claude(user(image(media_type=it))), ["image/jpeg"], ["image/png"]),
        (None, lambda it: chat(user(image_url(media_type=it))), ["image/bmp"], ["image/png"]),
    ],
    "image_bytes": [
        (None, lambda n: claude(user(image(picture() + bytes(n)))), [4_000_000], [3_900_000])
    ],
    "image_decodes": [
        (None, lambda n: claude(*used(content=[image(picture(99, 99)[:n])])), [8, 45], [None]),
        (None, lambda n: chat(user(image_url(picture(99, 99)[:n]))), [45], [None]),
    ],
    "image_count": [
        ("mistral", lambda n: chat(user(*[image_url()] * n)), [9], [8]),
        (None, lambda n: claude(user(*[image()] * n), model=OLD), [101], [100]),
    ],
    "image_pixels": [
        (None, lambda n: claude(user(image(picture(8, n)))), [8001], [8000]),
        (None, lambda n: claude(user(image(picture(2001)), *[image()] * n)), [20], [19]),
        ("openai", lambda n: chat(user(image_url(picture(1, 32 * n)))), [30_001], [30_000]),
    ],
}


@pytest.mark.parametrize("rule", CASES)
def test_a_rule_refuses_only_what_breaks_it(rule):
    for service, change, refused, accepted in CASES[rule]:
        assert [broken(Judge(service), change(it)) for it in refused] == [rule] * len(refused)
        assert [broken(Judge(service), change(it)) for it in accepted] == [None] * len(accepted)


def second_request(judge, first):
    """Have the mock answer with reasoning and two calls, and send its reply back untouched."""
    api, body = first
    whole, _ = getattr(Reply(THINKS, Request("POST", "", {}, body, 0, 0, 0), 1, judge), api)()
    ids = ["call_1_0", "call_1_1"]
    if api == "responses":
        added = [*whole["output"], *(OUTPUT | {"call_id": id} for id in ids)]
        return api, body | {"input": body["input"] + added}
    if api == "chat":
        added = [whole["choices"][0]["message"], *(called(id)[2] for id in ids)]
    else:
        results = user(*(used(id)[2]["content"][0] for id in ids))
        added = [{"role": "assistant", "content": whole["content"]}, results]
    return api, body | {"messages": body["messages"] + added}


def reply(body):
    return body["messages"][1]


def signed(body):
    return reply(body)["tool_calls"][0]["extra_content"]["google"]


GEMINI = chat(model="gemini-3.8-flash")
DAMAGE = {
    "thinking_signed": [
        (None, claude(), lambda body: reply(body)["content"][0].update(thinking="edited")),
        (None, claude(), lambda body: reply(body)["content"][0].update(signature="")),
    ],
    "thinking_in_place": [
        (None, claude(), lambda body: reply(body)["content"].sort(key=lambda b: b["type"])),
        (None, claude(), lambda body: reply(body)["content"].pop(2)),
    ],
    "thinking_bound": [
        (None, claude(), lambda body: body.update(system="It is noon.")),
        (None, claude(), lambda body: body.update(tools=[{"name": "t", "input_schema": OBJECT}])),
        (None, claude(), lambda body: body["messages"][0].update(content="A summary.")),
    ],
    "reasoning_content": [
        ("deepseek", chat(tools=tools()), lambda body: reply(body).pop("reasoning_content")),
        ("deepseek", chat(tools=tools()), lambda body: reply(body).update(reasoning_content="")),
    ],
    "reasoning_details": [
        ("openrouter", chat(), lambda body: reply(body).pop("reasoning_details")),
        ("openrouter", chat(), lambda body: reply(body)["reasoning_details"].reverse()),
    ],
    "thought_signature": [
        (None, GEMINI, lambda body: signed(body).clear()),
        (None, GEMINI, lambda body: signed(body).update(thought_signature="made up")),
    ],
    "reasoning_item_whole": [
        (None, responses(), lambda body: body["input"][1].pop("summary")),
        (None, responses(), lambda body: body["input"][1].pop("encrypted_content")),
        (None, responses(), lambda body: body["input"][1].update(encrypted_content="mock")),
    ],
    "reasoning_item_paired": [
        (None, responses(), lambda body: body["input"].pop(1)),
        (None, responses(), lambda body: body["input"].insert(2, HI)),
    ],
}


@pytest.mark.parametrize("rule", DAMAGE)
def test_reasoning_must_come_back_as_it_was_issued(rule):
    for service, first, damage in DAMAGE[rule]:
        judge = Judge(service)
        api, body = copy.deepcopy(second_request(judge, first))
        assert broken(judge, (api, body)) is None
        damage(body)
        assert broken(judge, (api, body)) == rule


def test_a_changed_prefix_is_taken_with_the_beta_or_on_an_older_model():
    judge = Judge()
    api, body = second_request(judge, claude())
    body["system"] = "changed"
    assert broken(judge, (api, body | {"model": "claude-sonnet-5"})) is None
    binding = {"prefix_mismatch_behavior": "drop_block"}
    body["thinking"] = {"type": "adaptive", "block_binding": binding}
    assert broken(judge, (api, body)) == "known_fields"
    assert broken(judge, (api, body), {"anthropic-beta": BINDING_BETA}) is None


def test_deepseek_wants_the_reasoning_of_a_plain_reply_too():
    judge, (_, body) = Judge("deepseek"), chat()
    request = Request("POST", "", {}, body, 0, 0, 0)
    Reply({"reasoning": "hm", "text": "so"}, request, 1, judge).chat()
    assert broken(judge, chat(HI, SAID, HI, tools=tools())) == "reasoning_content"
    assert broken(judge, chat(HI, SAID | {"reasoning_content": "hm"}, HI, tools=tools())) is None


def test_an_item_is_judged_again_once_it_or_the_model_changes():
    judge, shown = Judge(), user(image_url())
    assert broken(judge, chat(shown)) is None
    assert broken(judge, chat(shown, model="gpt-oss")) == "text_only_model"
    assert broken(judge, chat(user(image_url(b"cut")))) == "image_decodes"
    assert broken(judge, chat(user(image_url(b"cut")), SAID, HI)) == "image_decodes"


def test_every_rule_has_a_case_and_a_source_and_none_leans_on_the_product():
    assert CASES.keys() | DAMAGE.keys() == RULES.keys()
    assert all("Source: " in check.__doc__ for check, _ in RULES.values())
    for file in Path(service_rules.__file__).parent.glob("*.py"):
        assert "from elelem" not in file.read_text()


def post(server, request):
    api, body = request
    path = next(path for path, name in APIS.items() if name == api)
    connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
    connection.request("POST", path, json.dumps(body))
    response = connection.getresponse()
    answer = response.status, json.loads(response.read())
    connection.close()
    return answer


def test_a_refusal_has_the_services_shape(serve):
    def answer(service, request):
        return post(serve(service=service, may_refuse=["known_fields"]), request)

    status, body = answer("openai", chat(odd=1))
    assert (status, body["error"]["param"]) == (400, "odd")
    status, body = answer("anthropic", claude(odd=1))
    assert (status, body["type"], body["error"]["type"]) == (400, "error", "invalid_request_error")
    status, [body] = answer("gemini", chat(odd=1))
    assert (status, body["error"]["status"]) == (400, "INVALID_ARGUMENT")
    status, body = answer("mistral", chat(odd=1))
    assert (status, body["message"]["detail"][0]["loc"]) == (422, ["body", "odd"])


def test_an_unexpected_refusal_fails_the_test_though_the_client_recovers():
    expected = pytest.raises(AssertionError, match="blank_text: ")
    with expected, MockLLM([{"text": "ok"}], may_refuse=["prefill"]) as server:
        statuses = [post(server, claude(user(text(words))))[0] for words in ("", "hi")]
    assert statuses == [400, 200]


@pytest.mark.parametrize("model", MODELS)
def test_each_effort_is_put_in_a_way_that_a_known_model_takes(model):
    api = "messages" if model.startswith("claude") else "chat"
    api = "responses" if MODELS[model].needs_responses else api
    protocol = {"messages": anthropic, "responses": openai_responses, "chat": openai_chat}[api]
    service = model_named(model).maker
    for wanted in EFFORTS:
        effort = MODELS[model].nearest_effort(wanted)
        request = replace(HELLO, model=model, params={"reasoning_effort": effort})
        sent = protocol.encode(request, QUIRKS.get(service, Quirks()), MODELS[model], True)
        assert broken(Judge(), (api, json.loads(sent))) is None, wanted
