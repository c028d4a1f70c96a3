"""Shorten a history by having the model summarise its older part."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from elelem.base.text import clip
from elelem.engine.errors import ContextExceeded
from elelem.engine.history_rules import units
from elelem.engine.messages import Message
from elelem.engine.request import Request
from elelem.engine.tokens import estimate, message_tokens
from elelem.host.errors import HostError

_INSTRUCTIONS = (
    "You summarise a coding session so that an agent can go on with it from the summary alone. "
    "Keep the user's requests and constraints, decisions made, files read and changed, commands "
    "and their results, and what is left to do. Be brief and exact. Reply with the summary only."
)
_SUMMARY = "[The earlier part of this conversation, summarised]\n"
_REQUEST = "\n\n[The user's latest request, word for word]\n"
_MAX_PARTS = 64
_MAX_OVERFLOWS = 4
_LONGEST_RESULT_TO_SUMMARISE = 4000


def size(messages: Sequence[Message]) -> int:
    return sum(message_tokens(message, estimate) for message in messages)


async def compacted(
    messages: Sequence[Message], request: Request, room: int, *, keep: int, focus: str = ""
) -> list[Message]:
    """A summary, then the newest whole units that fit in `keep` tokens.

    `room` is how many tokens the model takes. No request for a summary uses much over half.
    """
    older, kept = list(units(messages)), list[Message]()
    while older and size(older[-1]) + size(kept) <= keep:
        kept = older.pop() + kept
    if not kept and len(older) > 1 and older[-1][0].role == "user":
        kept = older.pop()  # a prompt that has had no answer yet
    elif not kept and older and older[-1][0].tool_calls and size(older[-1][:1]) < keep:
        call, *results = older.pop()
        share = 3 * (keep - size([call])) // len(results)
        kept = [call, *(replace(each, text=clip(each.text, share), parts=()) for each in results)]
    is_only_a_note = len(kept) == 1 and kept[0].role == "user" and not _is_request(kept[0])
    if is_only_a_note and older and _is_request(older[-1][0]):
        kept = older.pop() + kept  # the prompt that it follows
    to_summarise = [message for unit in older for message in unit]
    if not to_summarise:
        raise HostError("there is nothing older to summarise")
    text = _SUMMARY + await _summarise(_render(to_summarise), request, room, focus)
    if not any(map(_is_request, kept)):
        asked = next((m.text for m in reversed(to_summarise) if _is_request(m)), "")
        if asked.startswith(_SUMMARY):
            asked = asked.partition(_REQUEST)[2]
        text += _REQUEST + clip(asked, room // 2) if asked else ""
    return [Message.user(text), *kept]


def _is_request(message: Message) -> bool:
    """elelem's own notes have the user's role too."""
    from elelem.proof.feedback import is_from_the_check

    text = message.text
    return message.role == "user" and not (text.startswith("[Note: ") or is_from_the_check(text))


async def _summarise(text: str, request: Request, room: int, focus: str) -> str:
    """Part by part, each request carrying the summary so far."""
    request = request.replace(system=[_INSTRUCTIONS, focus and f"Above all keep: {focus}"])
    summary, done, overflows = "", 0, 0
    part_length = max(3 * room // 2, 200)
    text = clip(text, _MAX_PARTS * part_length)
    while done < len(text):
        part = text[done : done + part_length]
        so_far = f"The summary so far:\n{summary}\n\n" if summary else ""
        try:
            reply = await request.arun(f"{so_far}The session:\n{part}\n\nWrite the summary now.")
        except ContextExceeded:
            if (overflows := overflows + 1) > _MAX_OVERFLOWS:
                raise
            part_length = len(part) // 2 + 1
            summary = clip(summary, part_length // 2)
            continue
        if not reply.text.strip():
            raise HostError("the model gave an empty summary")
        summary, done = clip(reply.text.strip(), part_length // 2), done + len(part)
    return summary


def _render(messages: Sequence[Message]) -> str:
    lines = []
    for message in messages:
        if message.role == "tool":
            lines.append(f"result: {clip(message.text, _LONGEST_RESULT_TO_SUMMARISE)}")
        elif message.text:
            lines.append(f"{message.role}: {message.text}")
        for call in message.tool_calls:
            arguments = msgspec.json.encode(call.arguments).decode()
            lines.append(f"call {call.name}: {clip(arguments, _LONGEST_RESULT_TO_SUMMARISE)}")
    return "\n".join(lines)
