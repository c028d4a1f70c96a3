"""OpenAI's Responses, used without state: every request carries the whole conversation."""

from collections.abc import Sequence
from typing import Any

from elelem.drivers.decoding import Decoder, inclusive_usage, reported_cost, string
from elelem.drivers.encoding import (
    CONTINUE,
    EncodedHistory,
    Json,
    as_user_text,
    data_url,
    dump,
    dump_items,
    present,
    result_text,
    tool_name,
    whole_text,
)
from elelem.drivers.failures import failure
from elelem.drivers.quirks import Quirks
from elelem.drivers.schemas import strict_schema
from elelem.engine.driver import FinishReason, ModelRequest, ToolSpec
from elelem.engine.errors import UnsupportedContent
from elelem.engine.messages import Document, Image, Message, Part, Text, ToolCall
from elelem.engine.profile import EFFORTS, ModelProfile

PROTOCOL = "openai-responses"
PATH = "/responses"
LACKS = ("seed", "stop", "penalties", "audio")
_CUSTOM = "custom_tool_call"
_CALLS = ("function_call", _CUSTOM)
_REASONS: dict[str, FinishReason] = {
    "max_output_tokens": "length",
    "content_filter": "content_filter",
}


def encode(request: ModelRequest, quirks: Quirks, profile: ModelProfile, stream: bool) -> bytes:
    params = request.params
    effort = params.get("reasoning_effort")
    fields: Json = {
        "model": request.model,
        "stream": stream or None,
        "store": False,
        "instructions": request.system or None,
        "max_output_tokens": params.get("max_output_tokens") or profile.default_output_tokens,
        "temperature": params.get("temperature"),
        "top_p": params.get("top_p"),
    }
    reasons = profile.needs_responses or profile.efforts not in ((), EFFORTS)
    if effort or reasons:  # only a model known to reason takes these
        summary = "auto" if quirks.reasoning_summary and effort != "none" else None
        fields["reasoning"] = present(effort=effort, summary=summary) or None
        fields["include"] = ["reasoning.encrypted_content"] if quirks.encrypted_reasoning else None
    if request.tools:
        forced = params.get("force_tool")
        is_custom = forced and any(t.name == forced and t.grammar for t in request.tools)
        named = {"type": "custom" if is_custom else "function", "name": forced}
        fields["tool_choice"] = named if forced else params.get("tool_choice")
        fields["parallel_tool_calls"] = params.get("parallel_tool_calls")
    if shape := params.get("json_schema"):
        strict = strict_schema(shape.schema, "openai") if shape.strict else None
        schema = {"name": shape.name, "schema": strict or shape.schema, "strict": bool(strict)}
        fields["text"] = {"format": {"type": "json_schema", **schema}}
    elif params.get("json_mode"):
        fields["text"] = {"format": {"type": "json_object"}}
    return _ResponsesHistory.body(request, quirks, profile, fields)


class _ResponsesHistory(EncodedHistory):
    def __init__(self, model: str, quirks: Quirks) -> None:
        super().__init__(model, quirks)
        self._custom_calls: set[str | None] = set()  # their results have a type of their own

    def tool(self, spec: ToolSpec) -> Json:
        if spec.grammar:
            grammar = {"type": "grammar", "syntax": "lark", "definition": spec.grammar}
            described = present(name=spec.name, description=spec.description or None)
            return {"type": "custom", **described, "format": grammar}
        strict = strict_schema(spec.schema, "openai") if spec.strict else None
        return present(
            type="function",
            name=spec.name,
            description=spec.description or None,
            parameters=strict or spec.schema,
            strict=bool(strict),
        )

    def extend(self, messages: Sequence[Message]) -> None:
        for message in messages:
            late = message.role == "system" and self.role not in ("", "system")
            if late and not self.quirks.system_anywhere and whole_text(message):
                message = Message.user(as_user_text(message))
            if message.provider_data and message.tool_calls:
                slots = (slot for slot in self._layout(message) if slot["type"] in _CALLS)
                pairs = zip(message.tool_calls, slots, strict=True)
                self._custom_calls |= {call.id for call, slot in pairs if slot["type"] == _CUSTOM}
            is_custom = message.tool_call_id in self._custom_calls  # not so in every history
            if (
                encoded := self._message(message)
                if is_custom
                else self.once(message, self._message)
            ):
                self.pieces += [b",", encoded]
                self.role = message.role

    def render(self, request: ModelRequest, profile: ModelProfile) -> list[bytes]:
        pieces = self.pieces.copy()
        prefill = self.role == "assistant" and self.quirks.trailing_assistant
        if self.role not in ("user", "tool") and not prefill:
            pieces += [b",", self._message(CONTINUE)]
        pieces[0] = b',"input":['
        pieces.append(b"]")
        return pieces

    def _message(self, message: Message) -> bytes:
        if message.role == "assistant":
            return dump_items(self._reply(message))
        is_result = message.role == "tool"
        text = result_text(message) if is_result else whole_text(message)
        content: str | list[Json] = text
        if media := [part for part in message.parts if not isinstance(part, Text)]:
            parts = [Text(text), *media] if is_result else [Text(message.text), *message.parts]
            content = [_part(part) for part in parts if part != Text("")]
        if is_result:
            call_id = self.call_id(message.tool_call_id)
            kind = _CUSTOM if message.tool_call_id in self._custom_calls else "function_call"
            return dump({"type": f"{kind}_output", "call_id": call_id, "output": content})
        return dump({"role": message.role, "content": content}) if content else b""

    def _layout(self, message: Message) -> list[Json]:
        text, calls = whole_text(message), message.tool_calls
        layout: list[Json] = self.own_data(message, PROTOCOL) or []
        length = sum(slot.get("length", 0) for slot in layout)
        call_count = sum(slot["type"] in _CALLS for slot in layout)
        if (length, call_count) != (len(text), len(calls)):  # edited, or from another model
            layout = [{"type": "message", "length": len(text)}] if text else []
            layout += [{"type": "function_call"}] * len(calls)
        return layout

    def _reply(self, message: Message) -> list[Json]:
        text, calls = whole_text(message), list(message.tool_calls)
        items = []
        for slot in self._layout(message):
            if slot["type"] == "reasoning":
                items.append(slot)
            elif slot["type"] in _CALLS:
                items.append(self._call(calls.pop(0), slot))
            else:
                items.append(_said(text[: slot["length"]], slot))
                text = text[slot["length"] :]
        return items

    def _call(self, call: ToolCall, slot: Json) -> Json:
        item = {**slot, "call_id": self.call_id(call.id), "name": tool_name(call.name)}
        if slot["type"] == _CUSTOM:
            return item | {"input": str(call.arguments.get("input", ""))}
        return item | {"arguments": dump(call.arguments).decode()}


def _said(text: str, slot: Json) -> Json:
    item = present(type="message", role="assistant", content=text, phase=slot.get("phase"))
    if "id" in slot:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item |= {"id": slot["id"], "status": "completed", "content": content}
    return item


def _part(part: Part) -> Json:
    match part:
        case Text():
            return {"type": "input_text", "text": part.text}
        case Image():
            url, detail = part.url or data_url(part), part.detail or "auto"
            return {"type": "input_image", "image_url": url, "detail": detail}
        case Document(file_id=None):
            return {"type": "input_file", "filename": part.name, "file_data": data_url(part)}
        case Document():
            return {"type": "input_file", "file_id": part.file_id}
    raise UnsupportedContent("the Responses protocol carries no audio; use OpenAIChat")


class ResponsesDecoder(Decoder):
    """Goes by the order of events and by item ids, as some servers send no `output_index`."""

    protocol = PROTOCOL

    def __init__(self, model: str, streamed: bool = True) -> None:
        super().__init__(model, streamed)
        self._layout: list[Json] = []
        self._call_for: dict[object, int] = {}
        self._with_arguments: set[int] = set()
        self._streamed: set[str] = set()

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._streamed.add("message")
                self.text(event.get("delta"))
            case "response.refusal.delta":
                self._streamed.add("message")
                self.refused = True
                self.text(event.get("delta"))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._streamed.add("reasoning")
                self.reasoning(event.get("delta"))
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                self.reasoning("\n\n")
            case "response.function_call_arguments.delta" if self.call_count:
                index = self._call_for.get(event.get("item_id"))
                if index is None:
                    index = self._call_for.get(event.get("output_index"), self.call_count - 1)
                if event.get("delta"):
                    self._with_arguments.add(index)
                    self.arguments(index, event["delta"])
            case "response.output_item.added" if event["item"].get("type") in _CALLS:
                index = self._call(event["item"])
                if event.get("output_index") is not None:
                    self._call_for[event["output_index"]] = index
            case "response.output_item.done":
                self._item(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                status = event["response"].get("status") or event["type"].partition(".")[2]
                self.reply({**event["response"], "status": status})
            case kind if kind == "error" or event.get("error"):
                raise failure(event)

    def reply(self, reply: Json) -> None:
        self.served = reply.get("model")
        self.usage = inclusive_usage(reply.get("usage") or {}, "input", "output")
        self.cost = reported_cost(reply.get("usage"))
        if reply.get("error") or reply.get("status") == "failed":
            raise failure(reply.get("error"))
        if not self._layout:
            for item in reply.get("output") or ():
                self._item(item)
        cause = (reply.get("incomplete_details") or {}).get("reason")
        if reply["status"] == "incomplete" or (cause and reply["status"] != "completed"):
            self.reason = _REASONS.get(cause or "")
        elif reply["status"] not in ("completed", None):
            self.stopped_for(reply["status"])
        self.whole = self.ended = True

    def _call(self, item: Json) -> int:
        key = ("call", item.get("call_id"))
        if key not in self._call_for:
            self._call_for[key] = self.start_call(item.get("call_id"), item.get("name"))
        if item.get("id"):
            self._call_for[item["id"]] = self._call_for[key]
        return self._call_for[key]

    def _item(self, item: Json) -> None:
        """Deliver what the item's deltas did not, and note its place in the reply."""
        kind = item.get("type")
        slot = present(type=kind, id=item.get("id"))
        parts = item.get("content") or ()
        if kind in _CALLS:
            if (index := self._call(item)) not in self._with_arguments:
                self._with_arguments.add(index)
                whole = {"input": item.get("input")} if kind == _CUSTOM else item.get("arguments")
                self.arguments(index, whole)
        elif kind == "message":
            text = "".join(string(part.get("text") or part.get("refusal") or "") for part in parts)
            self.refused |= any(part.get("type") == "refusal" for part in parts)
            slot |= present(length=len(text), phase=item.get("phase"))
            if kind not in self._streamed:
                self.text(text)
        elif kind == "reasoning":
            summary = item.get("summary") or []
            slot |= {"summary": summary, "encrypted_content": item.get("encrypted_content")}
            if kind not in self._streamed:
                self.reasoning("\n\n".join(part["text"] for part in summary or parts))
        else:
            slot = {"type": "unknown"}
        self._layout.append(slot)

    def provider_items(self) -> Any:
        """The order of the reply's items. Reasoning and ids are replayed all together or not."""
        layout = self._layout
        while layout and layout[-1]["type"] == "reasoning":
            layout.pop()
        reasoning = [slot for slot in layout if slot["type"] == "reasoning"]
        if (
            reasoning
            and all(slot["encrypted_content"] for slot in reasoning)
            and all("id" in slot for slot in layout)
        ):
            return layout
        if not any("phase" in slot or slot["type"] == _CUSTOM for slot in layout):
            return None
        kept = (slot for slot in layout if slot["type"] in ("message", *_CALLS))
        return [{name: value for name, value in slot.items() if name != "id"} for slot in kept]


DECODER = ResponsesDecoder
