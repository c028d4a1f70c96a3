"""The fake provider that the conformance suite points a driver at."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from msgspec import Struct

from elelem.engine.messages import ToolCall

Json = dict[str, Any]


class Scene(Struct, frozen=True):
    """What an `Endpoint` answers with. For a `status` of 400 or more, `text` is the error's."""

    text: str = ""
    call: ToolCall | None = None
    input_tokens: int = 11
    output_tokens: int = 7
    status: int = 200
    retry_after: float | None = None
    cut: bool = False
    hang: bool = False


Dialect = Callable[[str, bytes, Scene], tuple[str, bytes]]


class Endpoint:
    """The fake provider at which `check_driver` points a driver.

    It plays `scene` to every request at `url`. A driver without HTTP calls `take` instead.
    """

    def __init__(self, dialect: Dialect | None = None) -> None:
        self.url, self.scene = "", Scene()
        self.requests: list[bytes] = []
        self._dialect = dialect or _standard_dialect
        self._connections: dict[asyncio.StreamWriter, asyncio.Task[Any] | None] = {}

    def take(self, body: bytes) -> Scene:
        """Record a request, and give the scene that answers it."""
        self.requests.append(body)
        return self.scene

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Listen on loopback, at `url`, until the block ends."""
        async with await asyncio.start_server(self._serve, "127.0.0.1", 0) as server:
            self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            try:
                yield
            finally:
                for writer in self._connections:
                    writer.close()
                await asyncio.gather(*filter(None, self._connections.values()))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections[writer] = asyncio.current_task()
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?im)^content-length: *(\d+)", head)
            body = await reader.readexactly(int(length[1]) if length else 0)
            scene = self.take(body)
            if scene.hang:
                await reader.read()
            else:
                kind, payload = self._dialect(head.split()[1].decode(), body, scene)
                lines = [f"HTTP/1.1 {scene.status} Scripted", f"content-type: {kind}"]
                if scene.retry_after:
                    lines.append(f"retry-after: {scene.retry_after}")
                writer.write("\r\n".join([*lines, "connection: close", "", ""]).encode())
                writer.write(payload[: len(payload) // 2] if scene.cut else payload)
        writer.close()


def _standard_dialect(path: str, body: bytes, scene: Scene) -> tuple[str, bytes]:
    """Chat completions, Responses or Messages, by the end of the path."""
    ending = path.partition("?")[0].rpartition("/")[2]
    speak = {"completions": _chat, "responses": _responses, "messages": _messages}.get(ending)
    whole: Json = {"data": [{"id": "mock-model"}]}
    if scene.status >= 400:
        whole = {"type": "error", "error": {"message": scene.text}}
    elif speak:
        whole, events = speak(scene)
        if json.loads(body).get("stream"):
            frames = [
                (f"event: {event['type']}\n" if "type" in event else "")
                + f"data: {json.dumps(event)}\n\n"
                for event in events
            ]
            if speak is _chat:
                frames.append("data: [DONE]\n\n")
            return "text/event-stream", "".join(frames).encode()
    return "application/json", json.dumps(whole).encode()


def _chat(scene: Scene) -> tuple[Json, list[Json]]:
    message: Json = {"role": "assistant", "content": scene.text}
    if call := scene.call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        made = {"index": 0, "id": call.id, "type": "function", "function": function}
        message["tool_calls"] = [made]
    end = {"index": 0, "finish_reason": "tool_calls" if scene.call else "stop"}
    usage = {"prompt_tokens": scene.input_tokens, "completion_tokens": scene.output_tokens}
    events: list[Json] = [
        {"choices": [{"index": 0, "delta": message}]},
        {"choices": [{**end, "delta": {}}], "usage": usage},
    ]
    return {"choices": [{**end, "message": message}], "usage": usage}, events


def _responses(scene: Scene) -> tuple[Json, list[Json]]:
    part = {"type": "output_text", "text": scene.text, "annotations": []}
    item: Json = {"type": "message", "id": "msg", "role": "assistant", "content": [part]}
    blank: Json = {"content": []}
    kind, text = "output_text", scene.text
    if call := scene.call:
        kind, text, blank = "function_call_arguments", json.dumps(call.arguments), {"arguments": ""}
        item = {"type": "function_call", "id": "fc", "call_id": call.id, "name": call.name}
        item["arguments"] = text
    usage = {"input_tokens": scene.input_tokens, "output_tokens": scene.output_tokens}
    whole = {"status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item | blank},
        {"type": f"response.{kind}.delta", "output_index": 0, "item_id": item["id"], "delta": text},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def _messages(scene: Scene) -> tuple[Json, list[Json]]:
    block: Json = {"type": "text", "text": scene.text}
    blank: Json = {"text": ""}
    delta = {"type": "text_delta", "text": scene.text}
    if call := scene.call:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        blank = {"input": {}}
    usage = {"input_tokens": scene.input_tokens, "output_tokens": scene.output_tokens}
    stop = {"stop_reason": "tool_use" if scene.call else "end_turn"}
    start = {"type": "message", "role": "assistant", "content": [], "usage": usage}
    return {**start, **stop, "content": [block]}, [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": block | blank},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]
