"""What the protocols share on the way in: bytes become JSON events, and those become deltas."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import msgspec

from elelem.drivers.sse import EventParser
from elelem.engine.driver import Delta, Finish, FinishReason
from elelem.engine.errors import ProviderError, StreamCut, TransportError
from elelem.engine.events import ReasoningDelta, TextDelta, ToolCallDelta
from elelem.engine.messages import ProviderData
from elelem.engine.usage import Usage

Json = dict[str, Any]

MAX_REPLY_BYTES = 256 * 2**20
_COST_FIELDS = ("cost", "estimated_cost", "cost_in_usd_ticks")
_MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
# One table serves every protocol, as a gateway may pass on the word of the service behind it.
_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "end_turn", "eos", "eos_token", "end", "complete"), "stop"),
    **dict.fromkeys(("tool_calls", "tool_use"), "tool_calls"),
    **dict.fromkeys(("length", "model_length", "max_tokens"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "sensitive", "safety"), "content_filter"),
    "stop_sequence": "stop_sequence",
    "function_call": "function_call",
    "model_context_window_exceeded": "context_exceeded",
    "pause_turn": "paused",
}


def load(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:
        import json  # slower, but it takes half a surrogate pair, which a delta may end on

        return json.loads(data.decode("utf-8", "replace").removeprefix("\ufeff"))


class Decoder(ABC):
    """Reads one reply. Call `feed` with each piece and then `close`.

    Both add to `deltas`, which the caller empties, so what came before a failure is not lost.
    """

    protocol: ClassVar[str]
    bound: ClassVar[bool] = False

    def __init__(self, model: str, streamed: bool = True) -> None:
        self.deltas: list[Delta] = []
        self.ended = False
        self.whole = False
        self.reason: FinishReason | None = "stop"  # some servers end a reply and name none
        self._unknown_reason: str | None = None
        self.usage = Usage()
        self.cost: float | None = None
        self.served: object = None
        self.refused = False
        self.call_count = 0
        self._model, self._size = model, 0
        self._events = EventParser() if streamed else None
        self._body: list[bytes] = []

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > MAX_REPLY_BYTES:
            raise TransportError(
                f"sent a reply of over {MAX_REPLY_BYTES >> 20} MiB; cap the output"
            )
        if self._events is None:
            self._body.append(chunk)
            return
        for data in self._events.feed(chunk):
            if self.ended or not data:
                continue
            if data == b"[DONE]":
                self.done()
                continue
            try:
                self.event(load(data))
            except _MISSHAPEN:
                raise _garbled(data) from None

    def close(self) -> None:
        if self._events is None:
            data = b"".join(self._body)
            try:
                self.reply(load(data))
            except _MISSHAPEN:
                raise _garbled(data) from None
        elif not self.whole:
            raise StreamCut("ended its reply early; try again", transient="transport")
        self.finish()
        if items := self.provider_items():
            self.deltas.append(ProviderData(self.protocol, self._model, items, self.bound))
        reason = self.reason
        if reason in ("stop", "tool_calls"):  # servers misreport these, so the content decides
            reason = "content_filter" if self.refused else "stop"
            reason = "tool_calls" if self.call_count else reason
        served = self.served if isinstance(self.served, str) else None
        self.deltas.append(
            Finish(reason, self.usage, served or None, self.cost, self._unknown_reason)
        )

    def stopped_for(self, word: object) -> None:
        self.reason = _REASONS.get(str(word).lower())
        self._unknown_reason = None if self.reason else str(word)

    def text(self, text: Any) -> None:
        if text:
            self.deltas.append(TextDelta(string(text)))

    def reasoning(self, text: Any) -> None:
        if text:
            self.deltas.append(ReasoningDelta(string(text)))

    def start_call(self, call_id: Any, name: Any) -> int:
        index = self.call_count
        self.call_count += 1
        self.deltas.append(ToolCallDelta(index, string(call_id or ""), string(name or "")))
        return index

    def arguments(self, index: int, text: Any) -> None:
        if isinstance(text, dict | list):
            import json

            text = json.dumps(text, ensure_ascii=False)
        if text:
            self.deltas.append(ToolCallDelta(index, arguments=string(text)))

    def done(self) -> None:  # noqa: B027
        """`[DONE]` arrived. It means something only to chat completions."""

    def finish(self) -> None:  # noqa: B027
        """The whole reply has been read, streamed or not."""

    @abstractmethod
    def event(self, event: Json) -> None: ...

    @abstractmethod
    def reply(self, reply: Json) -> None:
        """Read a reply that was not streamed."""

    @abstractmethod
    def provider_items(self) -> Any: ...


def string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def count(counts: Any, *path: str) -> int:
    for name in path:
        if not isinstance(counts, dict) or (counts := counts.get(name)) is None:
            return 0
    return int(counts) if isinstance(counts, (int, float)) and 0 < counts < 2**53 else 0


def inclusive_usage(counts: Json, sent: str, made: str) -> Usage:
    """Usage in the form of both OpenAI protocols, which differ in two words."""
    read = count(counts, f"{sent}_tokens_details", "cached_tokens")
    read = read or count(counts, "prompt_cache_hit_tokens") or count(counts, "num_cached_tokens")
    written = count(counts, f"{sent}_tokens_details", "cache_write_tokens")
    reasoning = count(counts, f"{made}_tokens_details", "reasoning_tokens")
    input_tokens = max(count(counts, f"{sent}_tokens"), read + written)
    # Some services count reasoning in the total alone, though they bill it as output.
    rest = count(counts, "total_tokens") - input_tokens
    output_tokens = max(count(counts, f"{made}_tokens"), reasoning, rest)
    return Usage(input_tokens, output_tokens, reasoning, read, written)


def reported_cost(counts: Any) -> float | None:
    """The dollars in the `usage` of OpenRouter, Perplexity, DeepInfra or xAI."""
    if not isinstance(counts, dict) or counts.keys().isdisjoint(_COST_FIELDS):
        return None
    if ticks := _amount(counts, "cost_in_usd_ticks"):
        return ticks / 1e10
    for path in (("cost",), ("cost", "total_cost"), ("estimated_cost",)):
        if (cost := _amount(counts, *path)) is None:
            continue
        if not counts.get("is_byok"):
            return cost
        # With the user's own key behind OpenRouter, `cost` is only OpenRouter's fee.
        upstream = _amount(counts, "cost_details", "upstream_inference_cost")
        return None if upstream is None else cost + upstream
    return None


def _amount(counts: Any, *path: str) -> float | None:
    for name in path:
        counts = counts.get(name) if isinstance(counts, dict) else None
    return float(counts) if type(counts) in (int, float) and 0 <= counts < 2**53 else None


def _garbled(data: bytes) -> ProviderError:
    excerpt = data[:2000].decode("utf-8", "replace")
    return TransportError(
        f"sent something that is not a model's reply; check the base URL. It began: {excerpt}",
        transient="transport",
    )
