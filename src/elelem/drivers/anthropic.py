"""Anthropic's Messages."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from elelem.drivers.decoding import Decoder, count, reported_cost, string
from elelem.drivers.encoding import (
    CACHE_CONTROL,
    CONTINUE,
    EncodedHistory,
    Json,
    as_user_text,
    base64,
    dump,
    dump_items,
    present,
    tool_name,
    whole_text,
)
from elelem.drivers.failures import failure
from elelem.drivers.quirks import Quirks
from elelem.drivers.schemas import strict_schema
from elelem.engine.driver import Generation, ModelRequest, ToolSpec
from elelem.engine.errors import ProviderError, UnsupportedContent, UnsupportedParameter
from elelem.engine.log import note
from elelem.engine.messages import Document, Image, Message, Part, Text, well_formed
from elelem.engine.profile import ModelProfile
from elelem.engine.usage import Usage

PROTOCOL = "anthropic"
PATH = "/v1/messages"
LACKS = ("seed", "penalties", "json_mode", "audio")
LACKS_EFFORT = "minimal"
DEFAULT_OUTPUT_TOKENS = 4096
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_MARKS = {name: b',"cache_control":%b}' % dump(mark) for name, mark in CACHE_CONTROL.items()}
_LEAST_BUDGET = 1024
_BUDGETS = {"minimal": _LEAST_BUDGET, "low": 2048, "medium": 8000, "high": 16_000}
_TOP_BUDGET = 32_000
_THINKING = ("thinking", "redacted_thinking")


def encode(request: ModelRequest, quirks: Quirks, profile: ModelProfile, stream: bool) -> bytes:
    params = request.params
    effort = params.get("reasoning_effort")
    limit = _output_limit(params, profile, stream)
    fields: Json = {
        "model": request.model,
        "stream": stream or None,
        "max_tokens": limit,
        "temperature": params.get("temperature"),
        "top_p": params.get("top_p"),
        "stop_sequences": params.get("stop") or None,
        "tool_choice": _tool_choice(params) if request.tools else None,
        "thinking": (thinking := _thinking(request, quirks, profile, limit)),
    }
    is_adaptive = thinking and thinking["type"] == "adaptive"
    output = present(effort=effort if is_adaptive else None)
    shape = params.get("json_schema")
    if shape and (strict := strict_schema(shape.schema, "anthropic")):
        output["format"] = {"type": "json_schema", "schema": strict}
    elif shape:  # the format is always strict, so a looser schema can only be asked for
        wish = f"Reply with only JSON that fits this schema: {dump(shape.schema).decode()}"
        request = replace(request, system=f"{request.system}\n\n{wish}".lstrip())
    return _AnthropicHistory.body(
        request, quirks, profile, fields | {"output_config": output or None}
    )


def _output_limit(params: Generation, profile: ModelProfile, stream: bool) -> int:
    if chosen := params.get("max_output_tokens") or profile.default_output_tokens:
        return chosen
    roomy, effort = 32_000 if stream else 16_000, params.get("reasoning_effort")
    if profile.thinking == "budget" and effort and effort != "none":
        roomy += _BUDGETS.get(effort, _TOP_BUDGET)
    return min(profile.max_output_tokens or DEFAULT_OUTPUT_TOKENS, roomy)


def _thinking(
    request: ModelRequest, quirks: Quirks, profile: ModelProfile, limit: int
) -> Json | None:
    effort = request.params.get("reasoning_effort")
    if effort == "none":
        return {"type": profile.thinking_off}
    if profile.thinking == "adaptive":
        if effort == LACKS_EFFORT:
            raise UnsupportedParameter("Anthropic has no reasoning_effort=minimal; use low")
        if quirks.reasoning_summary and (effort or profile.thinks_by_default):
            return {"type": "adaptive", "display": "summarized"}
        return {"type": "adaptive"} if effort else None
    if not effort:
        return None
    if limit <= _LEAST_BUDGET:
        raise UnsupportedParameter(
            f"{request.model} needs an output limit of over {_LEAST_BUDGET} tokens to think; "
            "raise max_output_tokens, or give no effort"
        )
    is_forced = request.params.get("force_tool") or request.params.get("tool_choice") == "required"
    if (request.tools and is_forced) or _turn_began_without_thinking(request):
        note("thinking_left_off", "a budget cannot go with a forced tool, or begin in mid-turn")
        return None
    budget = min(_BUDGETS.get(effort, _TOP_BUDGET), limit * 3 // 4)
    return {"type": "enabled", "budget_tokens": max(budget, _LEAST_BUDGET)}


def _turn_began_without_thinking(request: ModelRequest) -> bool:
    """A turn is the replies since the last one that made no call."""
    first = None
    for message in reversed(request.messages):
        if message.role == "assistant":
            if not message.tool_calls:
                break
            first = message
    if first is None:
        return False
    data = first.provider_data
    return data is None or (data.protocol, data.model) != (PROTOCOL, request.model)


def _tool_choice(params: Generation) -> Json | None:
    mode, parallel = params.get("tool_choice"), params.get("parallel_tool_calls")
    choice: Json = {"type": "any" if mode == "required" else mode or "auto"}
    if forced := params.get("force_tool"):
        choice = {"type": "tool", "name": forced}
    if parallel is not None and choice["type"] != "none":
        choice["disable_parallel_tool_use"] = not parallel
    return choice if mode or len(choice) > 1 else None


class _AnthropicHistory(EncodedHistory):
    """`pieces` alternates punctuation and one message's blocks, so a piece can take a mark."""

    def __init__(self, model: str, quirks: Quirks) -> None:
        super().__init__(model, quirks)
        self._system: list[str] = []

    def tool(self, spec: ToolSpec) -> Json:
        strict = strict_schema(spec.schema, "anthropic") if spec.strict else None
        return present(
            name=spec.name,
            description=spec.description or None,
            input_schema=strict or {"type": "object", **spec.schema},
            strict=bool(strict) or None,
        )

    def extend(self, messages: Sequence[Message]) -> None:
        for message in messages:
            if message.role == "system" and not self.pieces:
                self._system.append(whole_text(message))
                if message.cache:
                    self.cache_hints[-1] = message.cache
            elif blocks := self.once(message, self._blocks):
                self._add("assistant" if message.role == "assistant" else "user", blocks)
                if message.cache:
                    self.cache_hints[len(self.pieces) - 1] = message.cache

    def _add(self, role: str, blocks: bytes) -> None:
        if role == "assistant" and not self.pieces:
            self._add("user", self._blocks(CONTINUE))
        if (self.role, role) == ("user", "assistant"):
            self.previous_prompt_end = len(self.pieces) - 1
        self.pieces += [self._opening(role), blocks]
        self.role = role

    def _opening(self, role: str) -> bytes:
        if role == self.role:
            return b","
        return (b"]}," if self.role else b"") + b'{"role":"%b","content":[' % role.encode()

    def render(self, request: ModelRequest, profile: ModelProfile) -> list[bytes]:
        texts = [text for text in (request.system, *self._system) if text.strip()]
        system = dump_items([{"type": "text", "text": text} for text in texts])
        pieces = self.pieces.copy()
        if self.role != "user" and not (self.role and self.quirks.trailing_assistant):
            pieces += [self._opening("user"), self._blocks(CONTINUE)]
        for at, lifetime in self.cache_marks(bool(system), len(pieces) - 1).items():
            if at < 0:
                system = system[:-1] + _MARKS[lifetime]
            else:
                pieces[at] = pieces[at][:-1] + _MARKS[lifetime]
        head = b',"system":[%b]' % system if system else b""
        return [head, b',"messages":[', *pieces, b"]}]"]

    def _blocks(self, message: Message) -> bytes:
        if message.role == "system":  # hoisting it would move the prefix, and void signatures
            message = Message.user(as_user_text(message) if whole_text(message) else "")
        parts = (Text(message.text), *message.parts)
        blocks = [_part(part) for part in parts if not isinstance(part, Text) or part.text.strip()]
        if message.role == "tool":
            if message.is_error and not blocks:
                blocks = [_part(Text("Error"))]
            plain = len(blocks) == 1 and blocks[0].get("text")
            result = present(
                type="tool_result",
                tool_use_id=self.call_id(message.tool_call_id),
                content=plain or blocks or None,
                is_error=message.is_error or None,
            )
            return dump(result)
        for call in message.tool_calls:
            call_id, name = self.call_id(call.id), tool_name(call.name)
            blocks.append(
                {"type": "tool_use", "id": call_id, "name": name, "input": call.arguments}
            )
        if blocks and (layout := self.own_data(message, PROTOCOL)):
            blocks = _in_place(layout, whole_text(message), blocks)
        return dump_items(blocks) if blocks else b""


def _in_place(layout: list[Json], text: str, blocks: list[Json]) -> list[Json]:
    """A reply's blocks, with its thinking where the model put it."""
    calls = [block for block in blocks if block["type"] == "tool_use"]
    kinds = [slot["type"] for slot in layout]
    if kinds.count("tool_use") != len(calls) or (text and "text" not in kinds):
        # It was rewritten, or stored without its places. Thinking may be left out, but not moved.
        leading = list(takewhile(lambda slot: slot["type"] in _THINKING, layout))
        is_whole = len(leading) == sum(kind in _THINKING for kind in kinds)
        return leading + blocks if is_whole and kinds.count("thinking") < 2 else blocks
    placed = []
    for at, slot in enumerate(layout):
        if slot["type"] == "text":
            # The last takes the rest, since hiding a secret changes the length.
            end = slot["length"] if "text" in kinds[at + 1 :] else len(text)
            said, text = text[:end], text[end:]
            placed += [_part(Text(said))] if said.strip() else []
        else:
            placed.append(calls.pop(0) if slot["type"] == "tool_use" else slot)
    while placed[-1]["type"] in _THINKING:  # a reply may not end on it
        placed.pop()
    return placed


def _part(part: Part) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image(url=str()):
            return {"type": "image", "source": {"type": "url", "url": part.url}}
        case Image() if part.media_type in _IMAGE_TYPES:
            return {"type": "image", "source": _source(part)}
        case Document(data=bytes(), media_type="application/pdf"):
            return {"type": "document", "source": _source(part), "title": part.name}
        case Document(data=bytes(data), media_type=str(kind)) if kind.startswith("text/"):
            text = data.decode("utf-8-sig", "replace")
            source = {"type": "text", "media_type": "text/plain", "data": text}
            return {"type": "document", "source": source, "title": part.name}
    raise UnsupportedContent(
        "Anthropic reads JPEG, PNG, GIF and WebP images, and PDF and text documents given as "
        f"bytes; convert this {getattr(part, 'media_type', None) or type(part).__name__}"
    )


def _source(part: Image | Document) -> Json:
    return {"type": "base64", "media_type": part.media_type, "data": base64(part.data)}


class AnthropicDecoder(Decoder):
    protocol = PROTOCOL
    bound = True

    def __init__(self, model: str, streamed: bool = True) -> None:
        super().__init__(model, streamed)
        self._call_at: dict[object, int] = {}
        self._whole_input: dict[int, Any] = {}
        self._blocks: list[tuple[Json, list[str], list[str]]] = []  # with its text and signature
        self._block_at: dict[object, tuple[Json, list[str], list[str]]] = {}
        self._counts: Json = {}

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._delta(event.get("index"), event["delta"])
            case "content_block_start":
                self._start(event.get("index"), event["content_block"])
            case "message_start":
                self.served = event["message"].get("model")
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                self._stop(event.get("delta") or {})
            case "message_stop":
                self._end()
            case kind if kind == "error" or event.get("error"):
                raise failure(event)

    def reply(self, reply: Json) -> None:
        if reply.get("error"):
            raise failure(reply)
        self.served = reply.get("model")
        self._count(reply.get("usage"))
        self._stop(reply)
        for at, block in enumerate(reply["content"]):
            self._start(at, block)
        self._end()

    def _start(self, at: object, block: Json) -> None:
        match block.get("type"):
            case "text":
                self._place(at, block, block.get("text"))
                self.text(block.get("text"))
            case "tool_use":
                self._place(at, block, "")
                call_id = block.get("id") or f"call_{self.call_count}"
                index = self._call_at[at] = self.start_call(call_id, block.get("name"))
                self._whole_input[index] = block.get("input") or None
            case "thinking" | "redacted_thinking":
                self._place(at, block, block.get("thinking"))
                self.reasoning(block.get("thinking"))

    def _place(self, at: object, block: Json, text: object) -> None:
        self._block_at[at] = block, [string(text or "")], [string(block.get("signature") or "")]
        self._blocks.append(self._block_at[at])

    def _delta(self, at: object, delta: Json) -> None:
        match delta.get("type"):
            case "text_delta":
                self.text(text := delta.get("text"))
                if at in self._block_at:
                    self._block_at[at][1].append(text or "")
            case "input_json_delta" if at in self._call_at and delta.get("partial_json"):
                self._whole_input.pop(self._call_at[at], None)
                self.arguments(self._call_at[at], delta["partial_json"])
            case "thinking_delta":
                self.reasoning(delta.get("thinking"))
                if at in self._block_at:
                    self._block_at[at][1].append(delta.get("thinking") or "")
            case "signature_delta" if at in self._block_at:
                self._block_at[at][2].append(string(delta.get("signature") or ""))

    def _stop(self, stop: Json) -> None:
        if (reason := stop.get("stop_reason")) == "schema_enforcement_failed":
            raise ProviderError(
                "could not hold its reply to the schema; try again, or simplify the schema",
                code=reason,
            )
        if reason:
            self.stopped_for(reason)

    def _end(self) -> None:
        for index, arguments in self._whole_input.items():
            self.arguments(index, arguments)
        self.whole = self.ended = True

    def _count(self, counts: Json | None) -> None:
        self._counts |= present(**counts or {})
        counts = self._counts
        read = count(counts, "cache_read_input_tokens")
        written = count(counts, "cache_creation_input_tokens")
        output = count(counts, "output_tokens")
        self.cost = reported_cost(counts)
        self.usage = Usage(
            count(counts, "input_tokens") + read + written,
            output,
            min(output, count(counts, "output_tokens_details", "thinking_tokens")),
            read,
            written,
            min(written, count(counts, "cache_creation", "ephemeral_1h_input_tokens")),
        )

    def provider_items(self) -> Any:
        """The reply's thinking, among slots for its text and its calls."""
        if not any(block["type"] in _THINKING for block, _, _ in self._blocks):
            return None
        layout: list[Json] = []
        for block, pieces, signature in self._blocks:
            text = "".join(pieces)
            if block["type"] == "text":
                layout.append({"type": "text", "length": len(well_formed(text))})
            elif block["type"] == "tool_use":
                layout.append({"type": "tool_use"})
            elif block["type"] == "redacted_thinking":
                layout.append(block)
            elif any(signature):  # an unsigned block would be refused
                layout.append(block | {"thinking": text, "signature": "".join(signature)})
        return layout if any(slot["type"] in _THINKING for slot in layout) else None


DECODER = AnthropicDecoder
