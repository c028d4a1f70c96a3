"""What a server sends, as text and images that any provider accepts."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mcp import types

from elelem.engine.messages import Image, Text, ToolResult

MAX_IMAGES = 20
MAX_IMAGE_BYTES = 5 << 20
# A provider refuses the whole conversation over a wrong label, so the bytes decide.
_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif"}
Redact = Callable[[str], str]


def tool_result(result: types.CallToolResult, redact: Redact) -> ToolResult:
    blocks: list[Any] = list(result.content)
    if (data := result.structured_content) is not None and not (result.is_error and blocks):
        copies = _copies(data)
        news = (b for b in blocks if b.type != "text" or _canonical(b.text) not in copies)
        blocks = [types.TextContent(text=json.dumps(data, ensure_ascii=False)), *news]
    whole = joined(blocks, redact)
    return ToolResult(whole.text, result.is_error, whole.images)


def _copies(data: Any) -> set[str]:
    """How servers repeat structured data as text: whole, or a wrapped `result`, or its items."""
    inner = data.get("result", data) if isinstance(data, dict) else data
    values = [data, inner, *(inner if isinstance(inner, list) else ())]
    return {_canonical(value if isinstance(value, str) else json.dumps(value)) for value in values}


def _canonical(text: str) -> str:
    try:
        return json.dumps(json.loads(text), sort_keys=True)
    except (ValueError, RecursionError):
        return text


def prompt_parts(result: types.GetPromptResult, redact: Redact) -> list[Text | Image]:
    """One message from the user. If the prompt is a dialogue, each speaker is named."""
    is_dialogue = any(message.role != "user" for message in result.messages)
    blocks: list[Any] = []
    for message in result.messages:
        blocks += [types.TextContent(text=f"[{message.role}]")] * is_dialogue + [message.content]
    whole = joined(blocks, redact)
    return [*([Text(whole.text)] if whole.text.strip() else []), *whole.images]


def joined(blocks: Iterable[Any], redact: Redact) -> ToolResult:
    parts = list(_parts(blocks))
    texts = [part for part in parts if isinstance(part, str)]
    images = [part for part in parts if isinstance(part, Image)]
    if len(images) > MAX_IMAGES:
        texts.append(f"[Left out: all but the first {MAX_IMAGES} of {len(images)} images.]")
    return ToolResult(redact("\n".join(texts)), images=tuple(images[:MAX_IMAGES]))


def _parts(blocks: Iterable[Any]) -> Iterator[str | Image]:
    for block in blocks:
        match block:
            case types.TextContent() | types.TextResourceContents():
                yield block.text
            case types.ImageContent() | types.AudioContent():
                yield _binary(block.data, block.mime_type)
            case types.BlobResourceContents():
                yield _binary(block.blob, block.mime_type or "binary data")
            case types.EmbeddedResource():
                yield f"The resource {block.resource.uri}:"
                yield from _parts([block.resource])
            case types.ResourceLink():
                yield f"A link to the resource {block.uri}: {block.description or block.name}"


def _binary(encoded: str, media_type: str) -> str | Image:
    data = b""
    with contextlib.suppress(ValueError):
        data = base64.b64decode(encoded)
    kind = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
    kind = "webp" if data[:4] + data[8:12] == b"RIFFWEBP" else kind
    if kind and len(data) <= MAX_IMAGE_BYTES:
        return Image(data, f"image/{kind}")
    if media_type.startswith(("text/", "application/json", "image/svg")):
        return data.decode("utf-8-sig", "replace")
    return f"[Left out: {len(data):,} bytes of {media_type}, which a model cannot be shown.]"
