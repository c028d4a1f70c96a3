"""What the user asked for in the latest turn, told from the other messages in the user's role."""

from __future__ import annotations

from collections.abc import Sequence
from zlib import crc32

from msgspec.structs import replace

from elelem.engine.messages import Message, Text
from elelem.host.store.conversations import Conversation

OURS = ("[Note: ", "[The user ran a command")
_OBJECTIONS_REMEMBERED = 100


def note_objection(conversation: Conversation, text: str) -> None:
    """A hook may say anything, so its words cannot be told from the user's by their form."""
    known = [*conversation.state.get("objections", ()), _digest(conversation, text)]
    conversation.state["objections"] = known[-_OBJECTIONS_REMEMBERED:]


def latest_request(conversation: Conversation, history: Sequence[Message]) -> list[Message]:
    """The prompt, then each steering message. What has been taken out of the history stays out."""
    from elelem.proof.feedback import is_from_the_check

    def is_ours(text: str) -> bool:
        is_objection = _digest(conversation, text) in conversation.state.get("objections", ())
        return is_objection or text.startswith(OURS) or is_from_the_check(text)

    said = [message for message in conversation.latest_turn() if message.role == "user"]
    asked = said[:1] + [message for message in said[1:] if not is_ours(message.text)]
    sent = [message for message in history if message.role == "user"]
    redact, parts = conversation.owner.redact, [part for each in sent for part in each.parts]
    texts = [text for each in sent for text in (each.text, redact(each.text))]
    parts += [Text(redact(part.text)) for part in parts if isinstance(part, Text)]
    return [
        replace(message, parts=tuple(part for part in message.parts if part in parts))
        for message in asked
        if any(message.text in text for text in texts)
    ]


def _digest(conversation: Conversation, text: str) -> int:
    return crc32(conversation.owner.redact(text).encode(errors="replace"))
