"""What messages may hold, the order of their roles, and cache marks."""

import json
from itertools import pairwise

from .issued import blocks_of
from .judge import Refusal, rule


@rule()
def whole_characters(sent):
    """No half of a surrogate pair. Source: hearsay."""
    new = [sent.new_items, sent.body.get("system"), sent.body.get("instructions")]
    try:
        json.dumps(new, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        yield "The request body is not valid JSON: no low surrogate in string"


@rule("messages")
def blank_text(sent):
    """Source: github.com/anthropics/claude-code/issues/23369."""
    blocks = [*blocks_of(sent.body.get("system") or []), *(block for _, block in sent.new_parts)]
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    texts += [item["content"] for _, item in sent.new_items if isinstance(item["content"], str)]
    if not all(text.strip() for text in texts):
        yield "messages: text content blocks must contain non-whitespace text"


@rule("messages", "chat")
def empty_message(sent):
    """Source: github.com/writingmate/chatlabs/pull/35; hearsay for chat, and for failed calls."""
    for place, message in sent.new_items:
        content = message.get("content")
        refuses_blank = sent.service.strict_order and message["role"] == "assistant"
        empty = content in (None, []) or (content == "" and refuses_blank)
        if empty and not message.get("tool_calls"):
            yield Refusal(f"{place}: all messages must have non-empty content", place)
    for place, block in sent.new_parts:
        if block.get("is_error") and not block.get("content"):
            yield f"{place}.tool_result: content cannot be empty if `is_error` is true"


@rule("chat")
def role_order(sent):
    """Source: the service's row, and github.com/NEKOparapa/AiNiee/issues/641."""
    if sent.service.strict_order:
        roles = [message["role"] for message in sent.items]
        for before, role in pairwise(roles):
            if (before, role) in (("tool", "user"), ("tool", "system"), ("assistant", "system")):
                yield f"Unexpected role '{role}' after role '{before}'"
        if roles[-1] not in ("user", "tool") and not sent.items[-1].get("prefix"):
            yield f"Expected last role User or Tool for serving but got {roles[-1]}"


@rule("messages")
def prefill(sent):
    """Source: openrouter.ai/docs/cookbook/evaluate-and-optimize/model-migrations/claude-5-5."""
    if sent.items[-1]["role"] == "assistant" and not sent.model.prefill:
        yield "This model does not support assistant message prefill."


@rule("messages", "chat")
def cache_marks(sent):
    """Four at most, the longer-lived first, and none on empty text.

    Source: github.com/router-for-me/CLIProxyAPI/issues/3398,
    github.com/anthropics/claude-code/issues/62379.
    """
    body = sent.body
    if sent.api == "chat" and sent.model.maker != "anthropic":
        return
    holders = (*(body.get("tools") or ()), *blocks_of(body.get("system") or []), *sent.parts, body)
    marks = [holder["cache_control"] for holder in holders if holder.get("cache_control")]
    if len(marks) > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {len(marks)}."
    if ("5m", "1h") in pairwise(mark.get("ttl", "5m") for mark in marks):
        yield "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block."
    if any(holder.get("cache_control") and holder.get("text") == "" for holder in holders):
        yield "cache_control cannot be set for empty text blocks"
