"""Reasoning that has to come back as the service gave it out."""

from itertools import pairwise

from .issued import THINKING, Prefix, blocks_of, reply_key
from .judge import Refusal, rule

_NO_SIGNATURE = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")


def layout(blocks):
    """Where a reply's thinking stands among its calls."""
    kept = (block for block in blocks if block["type"] in (*THINKING, "tool_use"))
    return [block.get("signature") or block.get("data") or block["id"] for block in kept]


def _chat_replies(sent, start=0):
    """(message, the reasoning that it was issued with or None)"""
    for message in sent.items[start:]:
        if message["role"] == "assistant":
            ids = [call["id"] for call in message.get("tool_calls") or ()]
            yield message, sent.issued.replies.get(reply_key(str(message.get("content")), ids))


def _start_of_turn(sent):
    roles = (message["role"] for message in reversed(sent.items))
    return len(sent.items) - next((n for n, role in enumerate(roles) if role == "user"), 0)


@rule("messages")
def thinking_signed(sent):
    """Source: anthropic's types/thinking_block_param.py."""
    for place, block in sent.new_parts:
        if block["type"] in THINKING:
            signature = block["signature" if block["type"] == "thinking" else "data"]
            if not sent.issued.is_genuine(signature, block.get("thinking", "")):
                yield f"{place}: Invalid `signature` in `{block['type']}` block"


@rule("messages")
def thinking_in_place(sent):
    """Leaving out all of a reply's thinking is allowed, except under manual thinking.

    Source: anthropic's types/thinking_block_param.py; hearsay for what may be left out.
    """
    if len(sent.items) < 2 or sent.items[-2]["role"] != "assistant":
        return
    blocks = blocks_of(sent.items[-2]["content"])
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    issued, found = sent.issued.replies.get(tuple(ids)), layout(blocks)
    may_omit = found == ids and sent.thinking.get("type") != "enabled"
    # A reply with no calls, just before this one, is joined to it.
    if issued and found[-len(issued) :] != issued and not may_omit:
        yield (
            f"messages.{len(sent.items) - 2}.content: `thinking` or `redacted_thinking` blocks in "
            "the latest assistant message cannot be modified. These blocks must remain as they "
            "were in the original response."
        )


@rule("messages")
def thinking_bound(sent):
    """Source: platform.claude.com/docs/build-with-claude/preserved-thinking."""
    on_mismatch = (sent.thinking.get("block_binding") or {}).get("prefix_mismatch_behavior")
    if not sent.model.binds_thinking or on_mismatch == "drop_block":
        return
    if not any(block["type"] in THINKING for block in sent.parts):
        return
    prefix = Prefix(sent.body)
    for index, message in enumerate(sent.items):
        for position, block in enumerate(blocks_of(message["content"])):
            if block.get("signature", "").startswith("mock."):
                _, _, state, previous = block["signature"].split(".")
                if state != prefix.state or prefix.last_thinking not in ("", previous):
                    yield (
                        f"messages.{index}.content.{position}: Invalid `signature` in `thinking` "
                        "block. The block is bound to a different conversation. Remove the block, "
                        'or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
                    )
            prefix.add(message["role"], block)


@rule("chat")
def reasoning_content(sent):
    """Source: api-docs.deepseek.com/guides/thinking_mode.md. It holds for requests with tools."""
    thinks = sent.thinking["type"] == "enabled" if sent.thinking else sent.model.thinks_unasked
    if sent.service.wants_reasoning_back and sent.tools and thinks:
        for message, issued in _chat_replies(sent):
            returned = message.get("reasoning_content")
            if (issued and returned != issued) or (returned is None and "tool_calls" in message):
                yield "The `reasoning_content` in the thinking mode must be passed back to the API."


@rule("chat")
def reasoning_details(sent):
    """Those of this turn's calls come back whole. OpenRouter insists only for some models.

    Source: github.com/karthink/gptel/issues/1190.
    """
    if sent.service.reasoning == "reasoning_details":
        for message, issued in _chat_replies(sent, _start_of_turn(sent)):
            if issued and message.get("tool_calls") and message.get("reasoning_details") != issued:
                yield "Reasoning details must be preserved in each request, unchanged and in order."


@rule("chat")
def thought_signature(sent):
    """Each step of this turn signs its first call.

    Source: ai.google.dev/gemini-api/docs/thought-signatures.
    """
    if sent.service.reasoning == "thought_signature" and sent.model.signs_calls:
        for message, _ in _chat_replies(sent, _start_of_turn(sent)):
            for call in (message.get("tool_calls") or ())[:1]:
                found = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                if not found:
                    yield "Function call is missing a thought_signature in functionCall parts."
                elif found not in _NO_SIGNATURE and not sent.issued.is_genuine(found):
                    yield "Corrupted thought signature."


@rule("responses")
def reasoning_item_whole(sent):
    """Source: openai's types/responses/response_reasoning_item_param.py,
    github.com/openai/openai-agents-python/issues/2265.
    """
    for place, item in sent.new_items:
        if item.get("type") != "reasoning":
            continue
        if "summary" not in item:
            yield Refusal(f"Missing required parameter: '{place}.summary'.", f"{place}.summary")
        if sealed := item.get("encrypted_content"):
            if not sent.issued.is_genuine(sealed, item["id"]):
                message = f"The encrypted content for item {item['id']} could not be verified."
                yield Refusal(message, code="invalid_encrypted_content")
        elif sent.body.get("store") is False:
            yield Refusal(
                f"Item with id '{item['id']}' not found. Items are not persisted when `store` is "
                "set to false.",
                "input",
                status=404,
            )


@rule("responses")
def reasoning_item_paired(sent):
    """A reasoning item and the item that followed it come together.

    Source: github.com/OpenHands/software-agent-sdk/pull/2178; hearsay for the item on its own.
    """
    followers = sent.issued.followers
    leaders = {follower: leader for leader, follower in followers.items()}
    for item, after in pairwise([{}, *sent.items, {}]):
        item_id, after_id = item.get("id"), after.get("id")
        by_model = after.get("role") == "assistant" or after.get("type", "").endswith(
            ("_call", "reasoning")
        )
        if item.get("type") == "reasoning" and not (
            by_model and followers.get(item_id, after_id) == after_id
        ):
            message = f"Item '{item_id}' of type 'reasoning' was provided without its required "
            yield Refusal(message + "following item.", "input")
        if leaders.get(after_id, item_id) != item_id:
            message = f"Item '{after_id}' was provided without its required 'reasoning' item: "
            yield Refusal(f"{message}'{leaders[after_id]}'.", "input")
