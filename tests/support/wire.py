"""Ways to talk to drivers and protocols in tests."""

import asyncio
import json
import random

import pytest

from elelem import (
    Document,
    Image,
    Message,
    ModelProfile,
    ModelRequest,
    ProviderData,
    ToolCall,
    ToolResult,
)
from elelem.drivers import Anthropic, OpenAIChat, OpenAIResponses, Quirks
from elelem.engine.reply import ReplyDraft
from support.pictures import picture
from support.service_rules import Judge
from support.service_rules.issued import seal

DRIVERS = (OpenAIChat, OpenAIResponses, Anthropic)
each_driver = pytest.mark.parametrize("kind", DRIVERS)
PNG = picture()
HELLO = ModelRequest(model="m", messages=(Message.user("hello"),))


def sse(*events):
    frames = []
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
        frames.append(f"{name}data: {data}\n\n")
    return "".join(frames)


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "model": "served", "choices": [choice]}


def decode(protocol, *pieces):
    reader = protocol.DECODER("m")
    for piece in pieces:
        reader.feed(piece.encode() if isinstance(piece, str) else piece)
    reader.close()
    return reader.deltas


def assemble(deltas):
    draft = ReplyDraft(2**20)
    for delta in deltas:
        draft.add(delta)
    return draft.message(()), draft.finish


def body(protocol, *messages, quirks=Quirks(), model="m", system="", tools=(), **params):  # noqa: B008
    request = ModelRequest(
        model=model, messages=messages or HELLO.messages, system=system, tools=tools, params=params
    )
    return json.loads(protocol.encode(request, quirks, ModelProfile(), True))


def refusal(api, sent, service=None):
    """Why the service would refuse this body, or None."""
    judge = Judge(service)
    return judge.refusal(judge.read(api, sent))


async def collect(driver, request=HELLO):
    return [delta async for delta in driver.stream(request)]


def ask(driver, request=HELLO):
    return assemble(asyncio.run(collect(driver, request)))


def awkward_history(seed):
    """A valid history of everything that a service might object to."""
    rng = random.Random(seed)
    png = Image(PNG, "image/png")
    thinking = [{"type": "thinking", "thinking": "hm", "signature": seal("hm")}]

    def text():
        return rng.choice(["", " \n", "plain", 'é "q" }]', "\ud83d half"])

    messages = []
    for turn in range(rng.randint(1, 9)):
        cache = rng.choice([None, None, "short", "long"])
        role = rng.choice(["system", "user", "user", "assistant", "calls", "calls"])
        data = rng.choice(
            [None, ProviderData("anthropic", "m", thinking), ProviderData("x", "m", 1)]
        )
        if role == "calls":
            forms = ["call_{}", "functions.x:{}", "l" * 70 + "{}", "é{}"]
            ids = [rng.choice(forms).format(f"{turn}_{n}") for n in range(rng.randint(1, 3))]
            calls = tuple(ToolCall(id, rng.choice(["t", "a.b c"]), {"x": text()}) for id in ids)
            messages.append(Message("assistant", text(), tool_calls=calls, provider_data=data))
            for id in rng.sample(ids, len(ids)):
                result = ToolResult(text(), rng.random() < 0.3, (png,) * rng.randint(0, 1))
                messages.append(Message.result(id, result))
        elif role == "user":
            parts = rng.choice([(), (), (png,), (Document(b"%PDF", "application/pdf", "a.pdf"),)])
            messages.append(Message("user", text(), parts, cache=cache))
        else:
            data = data if role == "assistant" else None
            messages.append(Message(role, text(), provider_data=data, cache=cache))
    return messages
