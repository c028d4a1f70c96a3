"""Reshape chat messages for the templates that refuse some orders of roles."""

from collections.abc import Iterator

from elelem.drivers.encoding import Json
from elelem.drivers.quirks import Quirks


def reshaped(messages: list[Json], quirks: Quirks) -> list[Json]:
    """The same words, in as many messages and under such roles as the template takes."""
    if not quirks.parallel_calls:
        messages = list(_one_call_each(messages))
    shaped: list[Json] = []
    for message in messages:
        if message["role"] == "system" and not quirks.system_role:
            message = message | {"role": "user"}
        if shaped and shaped[-1]["role"] == message["role"] != "tool":
            message = message | {"content": _joined(shaped.pop()["content"], message["content"])}
        shaped.append(message)
    return shaped


def _one_call_each(messages: list[Json]) -> Iterator[Json]:
    waiting: dict[str, Json] = {}  # by id, the calls of the last reply
    reply: Json = {}
    for message in messages:
        if calls := message.get("tool_calls"):
            reply, waiting = message, {call["id"]: call for call in calls}
            continue
        if message["role"] == "tool":
            yield reply | {"tool_calls": [waiting[message["tool_call_id"]]]}
            reply = {"role": "assistant", "content": None}
        yield message


def _joined(*contents: str | list[Json] | None) -> str | list[Json]:
    parts: list[Json] = []
    for content in filter(None, contents):
        parts += [{"type": "text", "text": content}] if isinstance(content, str) else content
    if all(part.keys() == {"type", "text"} for part in parts):
        return "\n\n".join(part["text"] for part in parts)
    return parts
