"""Shorten a history by having the model summarise its older part."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from elelem.base.text import clip
from elelem.engine.errors import ProviderError
from elelem.engine.history_rules import units
from elelem.engine.messages import Message, Part, Text
from elelem.engine.reply import CUT_REASONS
from elelem.engine.request import Request
from elelem.engine.tokens import estimate, message_tokens
from elelem.host.errors import HostError
from elelem.host.plan import for_a_summary, latest_plan
from elelem.host.recovery.refusals import hints_at_size
from elelem.host.turn.summary_marks import REQUEST, STEERING, SUMMARY

_INSTRUCTIONS = (
    "You summarise a coding session so that an agent can go on with it from the summary alone. "
    "Keep the user's requests and constraints, decisions made, files read and changed, commands "
    "and their results, the skills to load again, and what is left to do. Be brief and exact. "
    "Reply with the summary only."
)
_LEFT_OUT = Text("[Note: something attached to this request was left out to make room.]")
_FEWEST_TOKENS_A_PART = 64
_MAX_PARTS = 64
_MAX_OVERFLOWS = 4
_LONGEST_RESULT_TO_SUMMARISE = 4000


def size(messages: Sequence[Message]) -> int:
    return sum(message_tokens(message, estimate) for message in messages)


async def compacted(
    messages: Sequence[Message],
    asked: Sequence[Message],
    request: Request,
    room: int,
    *,
    keep: int,
    focus: str = "",
) -> list[Message]:
    """A summary, what the user `asked`, then the newest whole units that fit in `keep` tokens.

    `room` is how many tokens the model takes. No request for a summary uses much over half.
    """
    older, kept = _split(messages, {message.text for message in asked}, keep)
    if not older:
        raise HostError("there is nothing older to summarise")
    text = SUMMARY + await _summarise(_render(older), request, room, focus)
    text += _check_reminder(older)
    if latest_plan(kept) is None and (plan := latest_plan(older)):
        text += for_a_summary(plan)
    still_there = {message.text for message in kept if message.role == "user"}
    if asked := [message for message in asked if message.text not in still_there]:
        text += REQUEST + STEERING.join(message.text for message in asked)
    return [Message.user(text, *_attachments(asked, room // 4)), *kept]


def _split(
    messages: Sequence[Message], asked: set[str], keep: int
) -> tuple[list[Message], list[Message]]:
    """What is to be summarised, and what is kept."""
    older, kept = list(units(messages)), list[Message]()
    while older and size(older[-1]) + size(kept) <= keep:
        kept = older.pop() + kept
    if not kept and len(older) > 1 and older[-1][0].role == "user":
        kept = older.pop()  # it has had no answer yet
    elif not kept and older and older[-1][0].tool_calls and size(older[-1][:1]) < keep:
        call, *results = older.pop()
        share = (keep - size([call])) // len(results)
        kept = [call, *(replace(r, text=_clip_tokens(r.text, share), parts=()) for r in results)]
    if kept and all(message.role == "user" for message in kept):
        while older and older[-1][0].role == "user" and older[-1][0].text in asked:
            kept = older.pop() + kept  # nor has the prompt that these follow
    return [message for unit in older for message in unit], kept


def _check_reminder(older: Sequence[Message]) -> str:
    """The check is named once, and its next full note comes only with the next turn."""
    from elelem.proof.feedback import gist_of_note, is_note

    for message in reversed(older):
        if message.role == "user" and (is_note(message.text) or message.text.startswith(SUMMARY)):
            gist = gist_of_note(message.text.partition(REQUEST)[0])
            return f"\n\n{gist}" if gist else ""
    return ""


def _attachments(asked: Sequence[Message], tokens: int) -> list[Part]:
    """Those that fit, such as a skill's instructions."""
    given = [part for message in asked for part in message.parts]
    kept: list[Part] = []
    for part in given:
        if size([Message.user(*kept, part)]) <= tokens:
            kept.append(part)
    return kept if kept == given else [*kept, _LEFT_OUT]


def _clip_tokens(text: str, tokens: int) -> str:
    """The start and the end of a text, in about that many tokens."""
    clipped, characters = text, 4 * tokens
    while characters > 0 and estimate(clipped) > tokens:
        clipped, characters = clip(text, characters), characters * 9 // 10
    return clipped if tokens > 0 else clip(text, 0)


async def _summarise(text: str, request: Request, room: int, focus: str) -> str:
    """Part by part, each request carrying the summary so far."""
    request = request.replace(system=[_INSTRUCTIONS, focus and f"Above all keep: {focus}"])
    summary, done, overflows = "", 0, 0
    tokens = max(room // 2, _FEWEST_TOKENS_A_PART)
    text = _clip_tokens(text, _MAX_PARTS * tokens)
    while done < len(text):
        part = text[done : done + 3 * tokens].encode()[: 3 * tokens].decode(errors="ignore")
        so_far = f"The summary so far:\n{summary}\n\n" if summary else ""
        words = min(max(tokens // 4, 50), 1500)
        try:
            summary = await _whole_summary(request, f"{so_far}The session:\n{part}", words)
        except ProviderError as error:
            if not hints_at_size(error) or (overflows := overflows + 1) > _MAX_OVERFLOWS:
                raise
            tokens = max(estimate(part) // 2, 2)  # two hold any character
            summary = _clip_tokens(summary, tokens)
        else:
            done += len(part)
    return summary


async def _whole_summary(request: Request, prompt: str, words: int) -> str:
    """One that is empty or cut is asked for once more, and shorter."""
    for most in (words, words // 3):
        reply = await request.arun(f"{prompt}\n\nUse at most {most} words. Write the summary now.")
        if reply.text.strip() and reply.finish_reason not in CUT_REASONS:
            return reply.text.strip()
    problem = "a summary that was cut off" if reply.text.strip() else "an empty summary"
    raise HostError(f"the model gave {problem}")


def _render(messages: Sequence[Message]) -> str:
    lines = []
    for message in messages:
        if message.role == "tool":
            lines.append(f"result: {clip(message.text, _LONGEST_RESULT_TO_SUMMARISE)}")
        elif message.text:
            lines.append(f"{message.role}: {message.text}")
        for part in message.parts:
            if isinstance(part, Text):
                lines.append(f"attached: {clip(part.text, _LONGEST_RESULT_TO_SUMMARISE)}")
        for call in message.tool_calls:
            arguments = msgspec.json.encode(call.arguments).decode()
            lines.append(f"call {call.name}: {clip(arguments, _LONGEST_RESULT_TO_SUMMARISE)}")
    return "\n".join(lines)
