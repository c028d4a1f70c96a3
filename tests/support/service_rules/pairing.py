"""Tool calls, their results, and the names and ids that tie them together."""

import json
import re

from .judge import Refusal, rule


def tool_steps(api, body):
    """Flatten a history to ("call", id), ("result", id) and ("settle", ""): results are due."""
    if api == "responses":
        for item in body["input"] if isinstance(body["input"], list) else []:
            if re.fullmatch("(function|custom_tool)_call(_output)?", item.get("type", "")):
                yield "result" if item["type"].endswith("output") else "call", item["call_id"]
    elif api == "chat":
        for message in body["messages"]:
            answer = message["role"] == "tool"
            yield ("result", message["tool_call_id"]) if answer else ("settle", "")
            yield from (("call", call["id"]) for call in message.get("tool_calls") or [])
    else:
        previous = None  # consecutive messages of one role count as one message
        for message in body["messages"]:
            content = message["content"]
            for block in content if isinstance(content, list) else [{"type": "text"}]:
                if block["type"] == "tool_result":
                    yield "result", block["tool_use_id"]
                elif not message["role"] == previous == "assistant":
                    yield "settle", ""
                if block["type"] == "tool_use":
                    yield "call", block["id"]
                previous = message["role"]
    yield "settle", ""


def history_problem(api, body):
    """Say which call or result lacks its other half, or return None."""
    pending = []
    try:
        for step, call_id in tool_steps(api, body):
            if step == "call":
                pending.append(call_id)
            elif step == "result" and call_id in pending:
                pending.remove(call_id)
            elif step == "result" and not body.get("previous_response_id"):
                return f"tool result {call_id} has no matching tool call before it"
            elif step == "settle" and pending:
                return f"tool call {pending[0]} has no tool result after it"
    except (AttributeError, KeyError, TypeError) as error:
        return f"malformed request: {error!r}"
    return None


def _new_calls(sent):
    """(place, id, name, arguments) of each call."""
    if sent.api == "messages":
        for place, block in sent.new_parts:
            if block["type"] == "tool_use":
                yield place, block["id"], block["name"], block["input"]
    for place, item in sent.new_items:
        if item.get("type") == "function_call":
            yield place, item["call_id"], item["name"], item["arguments"]
        for call in item.get("tool_calls") or ():
            yield place, call["id"], call["function"]["name"], call["function"]["arguments"]


@rule()
def calls_paired(sent):
    """Every call has one result, ahead of anything else.

    Source: github.com/claude-php/claude-php-agent/releases/tag/v1.4.6; hearsay for OpenAI.
    """
    if problem := history_problem(sent.api, sent.body):
        yield problem


@rule()
def call_id_form(sent):
    """Source: the service's row; hearsay for the 64 characters of Responses."""
    form = ".{1,64}" if sent.api == "responses" else sent.service.call_id
    for place, call_id, _, _ in _new_calls(sent):
        if not re.fullmatch(form, call_id):
            yield Refusal(sent.service.bad_call_id.format(id=call_id, form=form), place)


@rule("messages")
def call_ids_unique(sent):
    """Source: hearsay."""
    ids = [block["id"] for block in sent.parts if block["type"] == "tool_use"]
    if len(set(ids)) < len(ids):
        yield "messages: `tool_use` ids must be unique"


@rule()
def call_arguments(sent):
    """Source: anthropic's types/tool_use_block_param.py; hearsay for vLLM and llama.cpp."""
    for place, _, _, arguments in _new_calls(sent):
        if sent.api == "messages" and not isinstance(arguments, dict):
            yield f"{place}.tool_use.input: Input should be a valid dictionary"
        elif sent.api == "chat":
            try:
                json.loads(arguments)
            except ValueError:
                yield f"{place}: Failed to parse tool call arguments as JSON"


@rule()
def tool_names(sent):
    """Source: openai's types/shared_params/function_definition.py, and the service's row."""
    offered = [tool["name"] for tool in sent.tools]
    for name in (*offered, *(name for _, _, name, _ in _new_calls(sent))):
        if not re.fullmatch(form := sent.service.tool_name, name):
            yield f"Invalid tool name {name!r}: string does not match pattern '^{form}$'"
    if len(set(offered)) < len(offered):
        yield "tools: Tool names must be unique."
