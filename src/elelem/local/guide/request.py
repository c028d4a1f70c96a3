"""The user's latest request, picked out of a history that also holds notes and objections."""

from collections.abc import Sequence

from msgspec import Struct

from elelem.base.text import clip
from elelem.engine.messages import Message, Text
from elelem.host.turn.user_request import OURS
from elelem.proof.feedback import is_from_the_check, read_note

_REMEMBERED = 500  # characters of each earlier message
_ATTACHED = 6000


class UserRequest(Struct, frozen=True):
    text: str
    earlier: str  # the exchange before it, to which it may refer
    background: str  # instructions, notes and attached text
    check: str | None
    check_fails: bool
    since: Sequence[Message]


def latest(instructions: str, history: Sequence[Message]) -> UserRequest:
    asked = [n for n, message in enumerate(history) if _is_the_users(message)]
    last = asked[-1] if asked else 0
    replied = [n for n, message in enumerate(history) if message.role == "assistant"]
    start = max((n + 1 for n in replied if n < last), default=0)
    end = min((n for n in replied if n > last), default=len(history))
    said = [message for message in history[start:end] if message.role == "user"]

    earlier = ""
    if before := [n for n in asked if n < start]:
        request, reply = (clip(history[n].text, _REMEMBERED) for n in (before[-1], start - 1))
        earlier = f"Earlier request: {request}\nYour reply: {reply}"
    extras = [m.text for m in said if m.text.startswith(OURS) and not is_from_the_check(m.text)]
    extras += [part.text for m in said for part in m.parts if isinstance(part, Text)]
    notes = [(n, note) for n, m in enumerate(history) if (note := read_note(m.text))]
    at, (check, fails) = notes[-1] if notes else (0, (None, False))
    return UserRequest(
        text="\n".join(message.text for message in said if _is_the_users(message)),
        earlier=earlier,
        background="\n\n".join(filter(None, [instructions, *(clip(e, _ATTACHED) for e in extras)])),
        check=check,
        check_fails=fails and at >= start,
        since=history[end:],
    )


def _is_the_users(message: Message) -> bool:
    text = message.text
    return message.role == "user" and not (text.startswith(OURS) or is_from_the_check(text))
