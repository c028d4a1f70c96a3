"""Where a plugin can step in before a prompt is taken, and around a compaction."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from elelem.engine.events import Event
from elelem.engine.messages import Message
from elelem.host.errors import HostError
from elelem.host.events import Notice
from elelem.host.plugin_faults import call_plugin_hook

__all__ = ["HookPoints"]


class HookPoints:
    """Where a plugin steps in before a prompt and around a compaction, as `session.hooks`.

    Each hook may be blocking or async, and raises `HostError` to refuse.
    """

    def __init__(self) -> None:
        self._before_prompt: list[Callable[[Message], object]] = []
        self._before_compaction: list[Callable[[bool, str], object]] = []
        self._after_compaction: list[Callable[[bool], object]] = []
        self._notes: list[Message] = []

    def before_prompt(self, hook: Callable[[Message], object]) -> None:
        """Call `hook(message)` before a prompt or a steering message joins the conversation."""
        self._before_prompt.append(hook)

    def before_compaction(self, hook: Callable[[bool, str], object]) -> None:
        """Call `hook(is_manual, focus)` before the history is summarised."""
        self._before_compaction.append(hook)

    def after_compaction(self, hook: Callable[[bool], object]) -> None:
        """Call `hook(is_manual)` once it has been."""
        self._after_compaction.append(hook)

    def tell_model(self, text: str) -> None:
        """Add a note to the conversation, before the model's next round."""
        self._notes.append(Message.user(f"[Note: {text}]"))

    # For the Session.

    async def admit(self, prompt: Message) -> Message:
        """Run the `before_prompt` hooks, as each turn does."""
        for hook in self._before_prompt:
            await call_plugin_hook("before_prompt", hook, prompt)
        return prompt

    async def for_a_round(
        self, steering: deque[Message], emit: Callable[[Event], None]
    ) -> list[Message]:
        """Take the steering messages that no hook refuses, and then the notes."""
        admitted = []
        while steering:
            try:
                admitted.append(await self.admit(steering.popleft()))
            except HostError as refusal:
                emit(Notice(str(refusal), "warning"))
        notes, self._notes = self._notes, []
        return admitted + notes

    async def compacting(self, is_manual: bool, focus: str) -> None:
        """Run the `before_compaction` hooks."""
        for hook in self._before_compaction:
            await call_plugin_hook("before_compaction", hook, is_manual, focus)

    async def compacted(self, is_manual: bool) -> None:
        """Run the `after_compaction` hooks."""
        for hook in self._after_compaction:
            await call_plugin_hook("after_compaction", hook, is_manual)
