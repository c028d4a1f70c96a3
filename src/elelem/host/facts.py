"""Facts that may change during a conversation, told without moving the provider's cached prefix.

The system prompt keeps them as they were at the first turn. A change is a note before a prompt.
"""

from collections.abc import Callable, Mapping

from elelem.engine.messages import Message
from elelem.host.store.conversations import Conversation

Facts = Mapping[str, Callable[[], str]]
_CHANGED = "[Note: this has changed since the system prompt was written. "


def as_at_first(facts: Facts, conversation: Conversation) -> str:
    if facts and "facts" not in conversation.state:
        conversation.state["facts"] = _now(facts)
    return conversation.state["facts"] if facts else ""


def tell_of_changes(facts: Facts, conversation: Conversation) -> None:
    """The history is asked what the model knows, since undo or a summary may have taken a note."""
    if not conversation.messages:
        conversation.state.pop("facts", None)
    if not facts or (first := conversation.state.get("facts")) is None:
        return
    notes = (m.text for m in reversed(conversation.messages) if m.text.startswith(_CHANGED))
    if (note := f"{_CHANGED}{_now(facts)}]") != next(notes, f"{_CHANGED}{first}]"):
        conversation.add(Message.user(note))


def _now(facts: Facts) -> str:
    text = " ".join(filter(None, (fact() for fact in facts.values())))
    return text.encode(errors="replace").decode()
