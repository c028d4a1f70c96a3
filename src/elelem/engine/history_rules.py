"""What makes a history valid: each call is followed directly by exactly one result."""

from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from msgspec.structs import replace

from elelem.engine.errors import InvalidTranscript
from elelem.engine.log import note
from elelem.engine.messages import Message, Role, ToolCall

_ROLES = get_args(Role)


def units(messages: Iterable[Message]) -> Iterator[list[Message]]:
    """Split into what must stay together: a message, or a reply with calls and its results."""
    unit: list[Message] = []
    for message in messages:
        if unit and not (message.role == "tool" and unit[0].tool_calls):
            yield unit
            unit = []
        unit.append(message)
    if unit:
        yield unit


def validate(messages: Iterable[Message], used_ids: set[str] | None = None) -> None:
    """Raise unless every provider would accept these. `used_ids` gains their call ids."""
    used_ids = set() if used_ids is None else used_ids
    unanswered: set[str] = set()
    for message in messages:
        if not isinstance(message, Message) or message.role not in _ROLES:
            raise InvalidTranscript(f"a history holds Message objects with a role, not {message!r}")
        if message.role == "tool":
            if message.tool_call_id not in unanswered:
                raise _invalid(f"the result for {message.tool_call_id!r} follows no open call")
            unanswered.remove(message.tool_call_id)
            continue
        if unanswered:
            break
        for call in message.tool_calls:
            if not call.id or not call.name or message.role != "assistant":
                raise _invalid("a call needs an id and a name, and belongs to the assistant")
            if call.id in used_ids:
                raise _invalid(f"the call id {call.id!r} is used twice")
            used_ids.add(call.id)
            unanswered.add(call.id)
    if unanswered:
        raise _invalid(f"the call {min(unanswered)!r} has no result directly after it")


def _invalid(problem: str) -> InvalidTranscript:
    return InvalidTranscript(f"{problem}; mend the history or pass repair_transcript=True")


def repair(messages: Sequence[Message]) -> list[Message]:
    """Remove what makes a history invalid. Nothing is invented."""
    kept: list[Message] = []
    used_ids: set[str] = set()
    for head, *rest in units(messages):
        calls: dict[str, ToolCall] = {}
        for call in head.tool_calls:
            if call.id and call.name and call.id not in used_ids:
                calls.setdefault(call.id, call)
        results: dict[str, Message] = {}
        for result in rest:
            if result.tool_call_id in calls:
                results.setdefault(result.tool_call_id, result)
        if head.role == "tool" or len(results) < len(calls):
            continue
        if len(calls) < len(head.tool_calls):
            head = replace(head, tool_calls=tuple(calls.values()), provider_data=None)
            if not calls and not head.text:
                continue
        used_ids.update(calls)
        kept += [head, *results.values()]
    if len(kept) < len(messages):
        note("transcript_repaired", f"removed {len(messages) - len(kept)} messages")
    return kept
