"""How full the model's context window is, and making room in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from elelem.engine.errors import ContextExceeded
from elelem.engine.events import Event, Retrying, RoundFinished
from elelem.engine.messages import Message
from elelem.engine.tokens import estimate, tools_tokens
from elelem.engine.tools import ToolSet
from elelem.host.errors import HostError
from elelem.host.events import Compacted, Notice
from elelem.host.hook_points import HookPoints
from elelem.host.model import ChosenModel
from elelem.host.store.conversations import Conversation
from elelem.host.toolbox import Toolbox
from elelem.host.turn.compaction import compacted, size
from elelem.host.turn.user_request import latest_request

_COMPACT_AT = 0.8
_KEPT_SHARE = 0.25
_ASSUMED_WINDOW = 100_000
_LEAST_RESULT_ROOM = 2_000


class Window:
    """`used` is an estimate, corrected by what the provider last reported."""

    def __init__(
        self,
        model: ChosenModel,
        conversation: Callable[[], Conversation],
        emit: Callable[[Event], None],
        hooks: Callable[[], HookPoints] = HookPoints,
    ) -> None:
        self._model, self._conversation, self._emit = model, conversation, emit
        self._hooks = hooks
        self.limits_results = True  # unless the driver itself chooses what the model is shown
        self._learnt: dict[str, int] = {}
        self._preface = self._messages = self._correction = 0

    @property
    def size(self) -> int | None:
        known = self._model.stated_window, self._learnt.get(self._model.id)
        return min(filter(None, known), default=None)

    @property
    def used(self) -> int:
        return self._preface + self._messages + self._correction

    @property
    def result_room(self) -> int | None:
        """The bytes that one tool result may take: about a quarter of a window that is small."""
        size = self.size if self.limits_results else None
        return max(size, _LEAST_RESULT_ROOM) if size and size < _ASSUMED_WINDOW else None

    @property
    def nearly_full(self) -> bool:
        limit = self.size
        return limit is not None and self.used > _COMPACT_AT * limit

    def measure_preface(self, system: str, toolbox: Toolbox) -> None:
        """What comes before the messages in every request."""
        specs = ToolSet(entry.tool for entry in toolbox).specs
        self._preface = estimate(system) + tools_tokens(specs, estimate)

    def measure(self, messages: Sequence[Message]) -> None:
        measured = size(messages)
        if measured < self._messages:
            self._correction = 0
        self._messages = measured

    def add(self, message: Message) -> None:
        self._messages += size([message])

    def correct(self, round: RoundFinished) -> None:
        # Only upwards: a server that trims its input in silence reports less than it was sent.
        self._correction = max(0, round.usage.total_tokens - self._preface - self._messages)

    def learn(self, error: ContextExceeded) -> None:
        """The provider refused the prompt, so the window is smaller than it."""
        named = error.context_window
        if error.code == "would_be_trimmed":  # the driver keeps that window up to date itself
            self._emit(Notice(f"{error}.", "warning"))
            if named == self._model.stated_window:
                return
        self._learnt[self._model.id] = named or int(0.9 * self.used)

    def unlearn(self) -> None:
        """The refusal had another cause."""
        self._learnt.pop(self._model.id, None)

    async def make_room(
        self,
        messages: Sequence[Message],
        *,
        focus: str = "",
        everything: bool = False,
    ) -> list[Message]:
        """A shorter history, for the caller to save before it runs the `after_compaction` hooks."""
        before = self.used
        room = self.size or _ASSUMED_WINDOW
        if not messages or (len(messages) == 1 and not everything):
            raise HostError("there is nothing older to summarise")
        await self._hooks().compacting(everything, focus)
        self._emit(Notice("Summarising the conversation to make room."))
        # Scaled by the estimate's error, as the provider's counts have shown it.
        keep = int(_KEPT_SHARE * min(room, before) * self._messages / max(before, 1))
        request = self._model.bare_request().on(Retrying, self._emit)
        asked = latest_request(self._conversation(), messages)
        shorter = await compacted(
            messages, asked, request, room, keep=0 if everything else keep, focus=focus
        )
        if size(shorter) >= size(messages) and not everything:
            raise HostError("the summary was no shorter than the history")
        self.measure(shorter)
        self._emit(Compacted(before, self.used))
        return shorter
