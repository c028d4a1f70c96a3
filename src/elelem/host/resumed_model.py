"""Which provider and model a conversation goes on with."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from elelem.host.store.conversations import Conversation


class ModelChoice(NamedTuple):
    """With no `model`, the provider's default."""

    provider: str
    model: str | None

    def __str__(self) -> str:
        return f"{self.model} on {self.provider}"

    def is_same(self, other: ModelChoice) -> bool:
        return (self.provider.lower(), self.model) == (other.provider.lower(), other.model)


def last_used(conversation: Conversation) -> ModelChoice | None:
    saved = conversation.flags
    return ModelChoice(saved["provider"], saved.get("model")) if "provider" in saved else None


def note_answer(conversation: Conversation) -> None:
    """A model that never answered, as when its id was mistyped, does not replace one that did."""
    is_named = not conversation.flags.get("has_own_driver")
    conversation.state["answered_by"] = last_used(conversation) if is_named else None


def to_go_on_with(
    conversation: Conversation, provider: str | None, model_for: Callable[[str], str | None]
) -> ModelChoice | None:
    """The conversation's own, but for the `provider` and model that flags or settings name.

    None if it has none that a name can make again, or another provider is named.
    """
    answered = conversation.state.get("answered_by")
    own = ModelChoice(*answered) if answered else last_used(conversation)
    if own is None or conversation.flags.get("has_own_driver"):
        return None
    if (provider or own.provider).lower() != own.provider.lower():
        return None
    return ModelChoice(own.provider, model_for(own.provider) or own.model)
