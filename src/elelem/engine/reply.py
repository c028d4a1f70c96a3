"""Assemble one reply from its deltas."""

from collections.abc import Container

import msgspec

from elelem.engine.driver import Delta, Finish
from elelem.engine.events import ReasoningDelta, TextDelta, ToolCallDelta
from elelem.engine.log import note
from elelem.engine.messages import Message, ProviderData, ToolCall, well_formed

MAX_ARGUMENT_NESTING = 100
_QUOTED_CHARACTERS = 200
CUT_REASONS = ("length", "context_exceeded", "content_filter", "paused", None)


class _CallDraft:
    def __init__(self, index: int) -> None:
        self.index, self.id, self.name, self.size = index, "", "", 0
        self.fragments: list[str] = []


class ReplyDraft:
    def __init__(self, max_argument_bytes: int) -> None:
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.provider_data: ProviderData | None = None
        self.finish: Finish | None = None
        self._calls: list[_CallDraft] = []
        self._call_at: dict[int, _CallDraft] = {}
        self._latest_index = 0
        self._max_argument_bytes = max_argument_bytes

    def add(self, delta: Delta) -> None:
        if isinstance(delta, TextDelta):
            self.text.append(delta.text)
        elif isinstance(delta, ToolCallDelta):
            self._add_fragment(delta)
        elif isinstance(delta, ReasoningDelta):
            self.reasoning.append(delta.text)
        elif isinstance(delta, ProviderData):
            self.provider_data = delta
        elif isinstance(delta, Finish):
            self.finish = delta

    def _add_fragment(self, delta: ToolCallDelta) -> None:
        index = self._latest_index = self._latest_index if delta.index is None else delta.index
        draft = self._call_at.get(index)
        if draft is None or (delta.id and draft.id and delta.id != draft.id):
            draft = self._call_at[index] = _CallDraft(index)
            self._calls.append(draft)
        draft.id, draft.name = draft.id or delta.id, draft.name or delta.name
        draft.size += len(delta.arguments.encode("utf-8", "surrogatepass"))
        if draft.size <= self._max_argument_bytes:
            draft.fragments.append(delta.arguments)

    def message(self, used_ids: Container[str]) -> Message:
        """The whole reply. `used_ids` are the call ids of the history before it."""
        cut = self.finish is not None and self.finish.reason in CUT_REASONS
        calls: dict[str, ToolCall] = {}
        seen: set[tuple[str, str, str]] = set()
        for draft in sorted(self._calls, key=lambda draft: draft.index):
            # Some servers give all of a reply's calls one id, so only a whole repeat is dropped.
            whole = (draft.id, draft.name, "".join(draft.fragments).strip())
            if not draft.id or whole in seen:
                note("call_dropped", f"a call to {draft.name!r} had no id of its own")
                continue
            seen.add(whole)
            call_id, serial = well_formed(draft.id), 1
            while call_id in used_ids or call_id in calls:  # some servers number each reply anew
                serial += 1
                call_id = f"{well_formed(draft.id)}_{serial}"
            parsed = self._arguments(draft, cut and draft is self._calls[-1])
            name = well_formed(draft.name) or "unnamed"
            if isinstance(parsed, str):
                calls[call_id] = ToolCall(call_id, name, problem=parsed)
            else:
                calls[call_id] = ToolCall(call_id, name, parsed)
        return Message(
            "assistant",
            "".join(self.text),
            reasoning="".join(self.reasoning),
            tool_calls=tuple(calls.values()),
            provider_data=self.provider_data,
        )

    def _arguments(self, draft: _CallDraft, cut: bool) -> dict[str, object] | str:
        """The arguments, or why there are none. Broken JSON is never patched up."""
        if draft.size > self._max_argument_bytes:
            note("arguments_capped", f"{draft.size} bytes in a call to {draft.name!r}")
            return f"its arguments are over the limit of {self._max_argument_bytes} bytes"
        text = well_formed("".join(draft.fragments)).strip()
        if not text and not cut:
            return {}
        try:
            arguments = msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            arguments = None
        if isinstance(arguments, dict):
            brackets = text.count("{") + text.count("[")  # the depth cannot be more
            if brackets >= MAX_ARGUMENT_NESTING and nests_too_deep(arguments):
                return f"its arguments nest more than {MAX_ARGUMENT_NESTING} deep"
            return arguments
        if len(text) > _QUOTED_CHARACTERS:
            text = f"{text[: _QUOTED_CHARACTERS // 2]}…{text[-_QUOTED_CHARACTERS // 2 :]}"
        why = "the reply hit its length limit" if cut else "they are not a valid JSON object"
        return f"its arguments are incomplete or malformed ({why}): {text}"


def nests_too_deep(arguments: dict[str, object]) -> bool:
    level: list[object] = [arguments]
    for _ in range(MAX_ARGUMENT_NESTING):
        level = [
            item
            for value in level
            if isinstance(value, dict | list)
            for item in (value.values() if isinstance(value, dict) else value)
        ]
        if not level:
            return False
    return True
