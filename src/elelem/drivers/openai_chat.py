"""OpenAI's chat completions, which most other services speak too."""

from collections.abc import Sequence
from typing import Any

import msgspec

from elelem.drivers.decoding import Decoder, inclusive_usage, reported_cost, string
from elelem.drivers.encoding import (
    CACHE_CONTROL,
    CONTINUE,
    EncodedHistory,
    Json,
    as_user_text,
    base64,
    data_url,
    dump,
    present,
    result_text,
    tool_name,
    whole_text,
)
from elelem.drivers.failures import failure
from elelem.drivers.quirks import Quirks
from elelem.drivers.schemas import strict_schema
from elelem.engine.driver import ModelRequest, ToolSpec
from elelem.engine.events import ToolCallDelta
from elelem.engine.history_rules import units
from elelem.engine.messages import Audio, Document, Image, Message, Part, Text
from elelem.engine.profile import ModelProfile

PROTOCOL = "openai-chat"
PATH = "/chat/completions"
# Gemini refuses a call without a signature, and documents this one for calls it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_BRIDGE = Message.assistant("I have the results.")


def encode(request: ModelRequest, quirks: Quirks, profile: ModelProfile, stream: bool) -> bytes:
    params = request.params
    fields: Json = {
        "model": request.model,
        "stream": stream or None,
        "stream_options": {"include_usage": True} if stream and quirks.stream_usage else None,
        quirks.max_tokens_field: params.get("max_output_tokens") or profile.default_output_tokens,
        quirks.seed_field: params.get("seed"),
        "temperature": params.get("temperature"),
        "top_p": params.get("top_p"),
        "reasoning_effort": params.get("reasoning_effort"),
        "stop": params.get("stop") or None,
        "frequency_penalty": params.get("frequency_penalty"),
        "presence_penalty": params.get("presence_penalty"),
    }
    if quirks.thinking_switch and fields["reasoning_effort"] == "none":
        fields |= {"reasoning_effort": None, "thinking": {"type": "disabled"}}
    if request.tools:
        forced = params.get("force_tool")
        named = {"type": "function", "function": {"name": forced}}
        fields["tool_choice"] = named if forced else params.get("tool_choice")
        fields["parallel_tool_calls"] = params.get("parallel_tool_calls")
    shape = params.get("json_schema")
    if shape and quirks.schema_format:
        strict = strict_schema(shape.schema, "openai") if shape.strict else None
        schema = {"name": shape.name, "schema": strict or shape.schema, "strict": bool(strict)}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif shape or params.get("json_mode"):
        fields["response_format"] = {"type": "json_object"}
    return _ChatHistory.body(request, quirks, profile, fields)


class _ChatHistory(EncodedHistory):
    def tool(self, spec: ToolSpec) -> Json:
        wanted = spec.strict and self.quirks.strict_field
        strict = strict_schema(spec.schema, "openai") if wanted else None
        function = present(
            name=spec.name,
            description=spec.description or None,
            parameters=strict or spec.schema,
            strict=bool(strict) or None,
        )
        return {"type": "function", "function": function}

    def extend(self, messages: Sequence[Message]) -> None:
        for unit in units(messages):
            for message in unit:
                self._add(message)
            images: list[Part] = []
            for result in unit[1:]:  # a result carries only text
                if shown := [part for part in result.parts if isinstance(part, Image)]:
                    images += [Text(f"From call {self.call_id(result.tool_call_id)}:"), *shown]
            if images:
                self._add(Message.user(*images))

    def _add(self, message: Message) -> None:
        if message.role == "system" and self.role not in ("", "system"):
            if not self.quirks.system_anywhere and whole_text(message):
                message = Message.user(as_user_text(message))
        elif message.role == "assistant" and self.role in ("", "system"):
            self._add(CONTINUE)
        if encoded := self.once(message, self._message):
            may_follow = self.quirks.user_after_tool and not self.quirks.alternating_roles
            if (self.role, message.role) == ("tool", "user") and not may_follow:
                self._add(_BRIDGE)
            if message.role == "assistant" and self.role in ("user", "tool"):
                self.previous_prompt_end = len(self.pieces) - 1
            self.pieces += [b",", encoded]
            self.role = message.role
            if message.cache:
                self.cache_hints[len(self.pieces) - 1] = message.cache

    def render(self, request: ModelRequest, profile: ModelProfile) -> list[bytes]:
        system, shape = request.system, request.params.get("json_schema")
        if shape and not self.quirks.schema_format:
            system += f"\n\nReply with JSON that fits this schema: {dump(shape.schema).decode()}"
        pieces = [b",", dump({"role": "system", "content": system})] if system else []
        start = len(pieces)
        pieces += self.pieces
        is_asked = "continue_final_message" in (request.params.get("extra") or ())
        prefill = self.role == "assistant" and (self.quirks.trailing_assistant or is_asked)
        if self.role not in ("user", "tool") and not prefill:
            pieces += [b",", self._message(CONTINUE)]
        if profile.needs_cache_marks and self.quirks.cache_marks:
            for at, lifetime in self.cache_marks(bool(system), len(pieces) - 1 - start).items():
                pieces[start + at] = _marked(pieces[start + at], lifetime)
        quirks = self.quirks
        if quirks.alternating_roles or not (quirks.system_role and quirks.parallel_calls):
            from elelem.drivers.chat_templates import reshaped

            return [
                b',"messages":',
                dump(reshaped([*map(msgspec.json.decode, pieces[1::2])], quirks)),
            ]
        pieces[0] = b',"messages":['
        pieces.append(b"]")
        return pieces

    def _message(self, message: Message) -> bytes:
        if message.role == "tool":
            call_id, text = self.call_id(message.tool_call_id), result_text(message)
            return dump({"role": "tool", "tool_call_id": call_id, "content": text})
        if message.tool_calls:
            return dump(self._with_reasoning(self._calls(message), message))
        content: str | list[Json] = whole_text(message)
        if any(not isinstance(part, Text) for part in message.parts):
            parts = [Text(message.text), *message.parts]
            content = [_part(part) for part in parts if part != Text("")]
        if not content:
            return b""
        fields = {"role": message.role, "content": content}
        return dump(
            self._with_reasoning(fields, message) if message.role == "assistant" else fields
        )

    def _calls(self, message: Message) -> Json:
        data = self.own_data(message, PROTOCOL) or {}
        extras = data.get("extra_content") or {"0": self.quirks.thought_signatures and _UNSIGNED}
        calls = [
            present(
                id=self.call_id(call.id),
                type="function",
                function={"name": tool_name(call.name), "arguments": dump(call.arguments).decode()},
                extra_content=extras.get(str(index)) or None,
            )
            for index, call in enumerate(message.tool_calls)
        ]
        return {"role": "assistant", "content": whole_text(message) or None, "tool_calls": calls}

    def _with_reasoning(self, fields: Json, reply: Message) -> Json:
        data, quirks = self.own_data(reply, PROTOCOL) or {}, self.quirks
        if details := data.get("reasoning_details"):
            fields["reasoning_details"] = details
        if quirks.echo_reasoning:
            # The servers that use this field refuse a call without it, whoever made the call.
            is_due = reply.tool_calls and quirks.reasoning_field == "reasoning_content"
            if reply.reasoning or quirks.blank_reasoning or is_due:
                fields[quirks.reasoning_field] = reply.reasoning or quirks.blank_reasoning
        elif quirks.echo_reasoning is None and reply.reasoning:
            if (field := data.get("reasoning_field")) == "content":
                thinking = {"type": "thinking", "thinking": [_part(Text(reply.reasoning))]}
                said = [_part(Text(fields["content"]))] if fields["content"] else []
                fields["content"] = [thinking, *said]
            elif field:
                fields[field] = reply.reasoning
        return fields


def _marked(encoded: bytes, lifetime: str) -> bytes:
    """The message with a cache mark, which only a part of its content can carry."""
    message = msgspec.json.decode(encoded)
    if not (parts := message["content"]):
        return encoded
    message["content"] = parts = [_part(Text(parts))] if isinstance(parts, str) else parts
    parts[-1]["cache_control"] = CACHE_CONTROL[lifetime]
    return msgspec.json.encode(message)


def _part(part: Part) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            image = present(url=part.url or data_url(part), detail=part.detail)
            return {"type": "image_url", "image_url": image}
        case Audio():
            audio = {"data": base64(part.data), "format": part.format}
            return {"type": "input_audio", "input_audio": audio}
        case Document(file_id=None):
            return {"type": "file", "file": {"filename": part.name, "file_data": data_url(part)}}
        case _:
            return {"type": "file", "file": {"file_id": part.file_id}}


class ChatDecoder(Decoder):
    protocol = PROTOCOL

    def __init__(self, model: str, streamed: bool = True) -> None:
        super().__init__(model, streamed)
        self._index_at: dict[object, int] = {}
        self._calls: list[list[str]] = []
        self._latest: object = 0
        self._details: list[Json] = []
        self._extras: Json = {}
        self._field: str | None = None  # the one that the reasoning came in

    def event(self, event: Json) -> None:
        self.served = event.get("model") or self.served
        if counts := event.get("usage") or ("x_groq" in event and event["x_groq"].get("usage")):
            self.usage = inclusive_usage(counts, "prompt", "completion")
            self.cost = reported_cost(counts)
        if event.get("error") or event.get("object") == "error":
            raise failure(event)
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            if delta := choice.get("delta"):
                self._delta(delta)
            if counts := choice.get("usage"):
                self.usage = inclusive_usage(counts, "prompt", "completion")
            if reason := choice.get("finish_reason"):
                if reason == "error":
                    raise failure(choice.get("error") or {"code": "server_error"})
                self.whole = True
                self.stopped_for(reason)

    def done(self) -> None:
        self.whole = self.ended = True

    def reply(self, reply: Json) -> None:
        if reply.get("error") or reply.get("object") == "error":
            raise failure(reply)
        choice = reply["choices"][0]
        message = choice["message"]
        for index, call in enumerate(message.get("tool_calls") or ()):
            call["index"] = index
        self.event({**reply, "choices": [{**choice, "delta": message}]})
        self.done()

    def _delta(self, delta: Json) -> None:
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            self.reasoning(thought)
            self._field = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        content = delta.get("content")
        if isinstance(content, list):
            for part in content:
                for thought in part.get("thinking") or ():
                    self.reasoning(thought if isinstance(thought, str) else thought.get("text"))
                    self._field = "content"
                self.text(part.get("text"))
        else:
            self.text(content)
        if refusal := delta.get("refusal"):
            self.refused = True
            self.text(refusal)
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail)
        for call in delta.get("tool_calls") or ():
            self._call(call)

    def _call(self, call: Json) -> None:
        function = call.get("function") or {}
        call_id, name = string(call.get("id") or ""), string(function.get("name") or "")
        key = self._latest = self._latest if call.get("index") is None else call["index"]
        index = self._index_at.get(key)
        known = self._calls[index] if index is not None else ["", ""]
        if index is None or (call_id and known[0] and call_id != known[0]):
            index = self._index_at[key] = self.start_call(call_id, name)
            self._calls.append([call_id, name])
        elif (call_id and not known[0]) or (name and not known[1]):
            self._calls[index] = [known[0] or call_id, known[1] or name]
            self.deltas.append(ToolCallDelta(index, call_id, name))
        self.arguments(index, function.get("arguments"))
        if extra := call.get("extra_content"):
            self._extras[str(index)] = extra

    def _detail(self, detail: Json) -> None:
        """Join the fragments of one block of reasoning, as its signature covers the whole."""
        kind = detail.get("type")
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(kind or "")
        last = self._details[-1] if self._details else {}
        if not field or (last.get("type"), last.get("index")) != (kind, detail.get("index")):
            self._details.append(last := {**detail, "_joined": (field, [])})
        last.update({name: value for name, value in detail.items() if value and name != "_joined"})
        if field:
            last["_joined"][1].append(string(detail.get(field) or ""))

    def finish(self) -> None:
        for index, (call_id, name) in enumerate(self._calls):
            if name and not call_id:  # Gemini sends empty ids; the engine makes this one unique
                self.deltas.append(ToolCallDelta(index, f"call_{index}"))

    def provider_items(self) -> Any:
        for detail in self._details:
            field, fragments = detail.pop("_joined")
            if field:
                detail[field] = "".join(fragments)
        return present(
            reasoning_details=self._details or None,
            reasoning_field=None if self._details else self._field,
            extra_content=self._extras or None,
        )


DECODER = ChatDecoder
