import asyncio
import random

import jsonschema
import pytest
from msgspec import Struct

from elelem import Message, ModelRequest, Request, ToolCall, ToolSpec
from elelem.drivers import OpenAIChat, TextTools, text_calls
from elelem.drivers.text_tools import Moves
from elelem.engine.reply import ReplyDraft
from elelem.events import TextDelta
from elelem.local.server import ModelServer
from elelem.testing import ScriptedDriver, Turn, check_driver
from support.docs import blocks
from support.tiny_model import converted, printable_tokens

TEXT = {"type": "string"}
POINT = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
SCHEMA = {
    "type": "object",
    "properties": {
        "body": TEXT,
        "name": TEXT,
        "count": {"type": "integer"},
        "mode": {"enum": ["a b", 'say "x"', "é\\", ""]},
        "flags": {"type": "array", "items": {"type": ["boolean", "null"]}},
        "at": {"anyOf": [{"$ref": "#/$defs/Point"}, {"type": "null"}]},
    },
    "required": ["name", "count"],
    "$defs": {"Point": POINT},
}
TOOLS = (ToolSpec("note", "Keep a note.", SCHEMA), ToolSpec("note_count", "Count.", {}))
PIECES = ["note", " ", "\n", "```", "`", ":", ": ", "body", '"', "Answer:", "Thought:", "1", "\r"]
PIECES += ["é", "{", "[", "null", "\\", "\t", "_count", "\x0c"]


async def ask(driver, tools=TOOLS, **params):
    draft = ReplyDraft(2**20)
    request = ModelRequest(model="m", messages=(Message.user("Go"),), tools=tools, params=params)
    async for delta in driver.stream(request):
        draft.add(delta)
    return draft.message(()), draft.finish


def read(*chunks, finish="stop"):
    turn = Turn(deltas=[TextDelta(chunk) for chunk in chunks], finish=finish)
    reply, _ = asyncio.run(ask(TextTools(ScriptedDriver(turn))))
    return reply.text, [(c.name, c.arguments, c.problem) for c in reply.tool_calls]


def noise(rng, most=12):
    return "".join(rng.choices(PIECES, k=rng.randrange(most)))


def test_it_keeps_the_driver_contract():
    check_driver(lambda at: TextTools(OpenAIChat(api_key="k", base_url=f"{at.url}/v1")))


def test_any_call_is_read_back_as_it_was_written():
    rng = random.Random(1)
    for _ in range(3000):
        arguments = {"name": noise(rng), "count": rng.randrange(99), "body": noise(rng) + "\n"}
        arguments |= {"flags": [None, True], "at": {"x": 1}, "unlisted": noise(rng)}
        arguments = dict(rng.sample(list(arguments.items()), rng.randrange(7)))
        text = text_calls.render(ToolCall("1", "note", arguments), SCHEMA)
        assert text_calls.parse(text, SCHEMA) == arguments, text


def test_noise_reads_the_same_however_it_is_cut():
    rng, kinds = random.Random(2), set()
    for _ in range(600):
        text = rng.choice(["", "note", "Thought: x\nnote ", "Answer:"]) + noise(rng)
        said, calls = whole = read(text)
        assert read(*text) == whole, text
        kinds.add((bool(said), bool(calls), any(problem for *_, problem in calls)))
    assert len(kinds) == 6


@pytest.mark.parametrize(
    ("text", "said", "arguments"),
    [
        ("Answer: note this", "note this", None),
        ("notes are kept", "notes are kept", None),
        ("\nnote 12\ncount: 12", "", {"name": "12", "count": 12}),
        ("Thought: hm\nnote a\nbody:\n```py\n x\n```", "hm", {"name": "a", "body": " x\n"}),
        ("Thought: hm\n\nnote a\n\n", "hm", {"name": "a"}),
        ('note "a" | b', "", {"name": '"a" | b'}),
    ],
)
def test_replies(text, said, arguments):
    assert read(text) == (said, [("note", arguments, None)] if arguments else [])


@pytest.mark.parametrize(
    ("text", "end"), [("note rm -r x", "length"), ("note\nbody:\n```", "stop")]
)
def test_an_unfinished_call_never_runs(text, end):
    [(_, arguments, problem)] = read(text, finish=end)[1]
    assert not arguments
    assert "incomplete" in problem


def test_each_prompt_begins_with_the_one_before():
    class Total(Struct):
        value: int

    def add(a: int, b: int) -> int:
        """Add."""
        return a + b

    replies = ["Thought: sum\nadd 1\nb: 2", "add 3\nb: x", 'Answer: {"value": 3}']
    model = ScriptedDriver(*replies)
    response = Request(TextTools(model), tools=[add], auto_tools=True).run_into("Go", Total)
    assert response.value == Total(3)
    prompts = [[r.system, *(m.text for m in r.messages)] for r in model.requests]
    assert prompts[1] == [*prompts[0], replies[0], "Result:\n3"]
    assert prompts[2][:-2] == prompts[1]
    assert prompts[2][-1].startswith("Error:")


def test_the_manual_example(capsys):
    exec(blocks("docs/local-model.md")[0], {})
    assert capsys.readouterr().out == "weather {'city': 'Oslo', 'days': 3}\n"


def test_whatever_llama_cpp_samples_under_the_grammar_is_a_valid_call(tmp_path):
    server = ModelServer(str(converted(tmp_path)), tmp_path, 2048, print)
    body = {"type": "string", "contentMediaType": "text/plain"}
    narrow = ToolSpec("note", "", {"properties": {"body": body}, "required": ["body"]})
    full = ToolSpec("note", "", SCHEMA | {"required": list(SCHEMA["properties"])})
    # Random weights rarely close what they open.
    closers = {id: 9 + 5 * (char in "\n`") for char, id in printable_tokens().items()}

    async def sample():
        endpoint = await server.start()
        driver = TextTools(
            OpenAIChat(api_key=endpoint.key, base_url=f"{endpoint.url}/v1", trust_env=False)
        )
        replies = []
        for seed in range(30):
            extra = {
                "logit_bias": closers | {2: 9},
                "moves": Moves((narrow,)) if seed < 6 else None,
            }
            options = {"seed": seed, "temperature": 1, "max_output_tokens": 300, "extra": extra}
            replies.append(
                await ask(
                    driver, (full if seed % 2 else TOOLS[0],), tool_choice="required", **options
                )
            )
        await driver.aclose()
        return replies

    try:
        replies = asyncio.run(sample())
    finally:
        server.stop()
    bodies = [r.tool_calls[0].arguments["body"] for r, end in replies[:6] if end.reason != "length"]
    assert bodies
    assert all(body[-1:] in ("", "\n") for body in bodies)
    whole = [reply.tool_calls[0] for reply, end in replies[6:] if end.reason != "length"]
    assert len(whole) > 12
    for call in whole:
        jsonschema.validate(call.arguments, SCHEMA)
    assert {name for call in whole for name in call.arguments} == set(SCHEMA["properties"])
