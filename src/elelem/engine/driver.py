"""The contract between the loop and whatever talks to a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from msgspec import Struct

from elelem.engine.events import Event, ReasoningDelta, Retrying, TextDelta, ToolCallDelta
from elelem.engine.messages import Message, ProviderData
from elelem.engine.profile import Effort, ModelProfile
from elelem.engine.usage import Usage

FinishReason = Literal[
    "stop",
    "length",
    "tool_calls",
    "content_filter",
    "stop_sequence",
    "paused",
    "context_exceeded",
    "function_call",
]
TokenCounter = Callable[[str], int]


class JsonSchema(Struct, frozen=True):
    """The shape that the provider is to give its reply.

    A driver rewrites `schema` into its provider's strict dialect.
    """

    name: str
    schema: dict[str, Any]
    strict: bool = False


class Generation(TypedDict, total=False):
    """The options that reach the provider. One that is unset stays off the wire."""

    temperature: float | None
    top_p: float | None
    reasoning_effort: Effort | None
    max_output_tokens: int | None
    seed: int | None
    stop: Sequence[str] | None
    frequency_penalty: float | None
    presence_penalty: float | None
    tool_choice: Literal["auto", "none", "required"] | None
    force_tool: str | None
    parallel_tool_calls: bool | None
    json_mode: bool | None
    json_schema: JsonSchema | None
    extra: Mapping[str, Any] | None


class ToolSpec(Struct, frozen=True):
    """A tool as the model sees it.

    With a `grammar`, in Lark, its one argument `input` goes as plain text where a protocol allows.
    """

    name: str
    description: str
    schema: dict[str, Any]
    strict: bool = False
    grammar: str | None = None


class ModelRequest(Struct, frozen=True, kw_only=True):
    """One round's prompt, as a driver gets it.

    `params` has no None. `streaming` is None if it is the driver's choice.

    From round to round the messages, and the tuple of tools, are the same objects while they are
    unchanged, so a driver may keep their encodings.
    """

    model: str
    messages: tuple[Message, ...]
    system: str = ""
    tools: tuple[ToolSpec, ...] = ()
    params: Generation = {}
    streaming: bool | None = None


class Finish(Struct, frozen=True):
    """The last delta of a whole reply. A reason that the driver does not know is None.

    `unknown_reason` then has the server's word. `cost` is in US dollars, if it was reported.
    """

    reason: FinishReason | None = "stop"
    usage: Usage = Usage()
    model: str | None = None
    cost: float | None = None
    unknown_reason: str | None = None


Delta = TextDelta | ReasoningDelta | ToolCallDelta | ProviderData | Retrying | Finish
"""Anything that a driver's `stream` may yield."""


class RawDelta(Event, frozen=True):
    """The driver has delivered a delta, of whatever kind."""

    delta: Delta


class Driver(ABC):
    """The base class of whatever talks to a model.

    Only `stream` must be written, and it may be called concurrently.
    """

    model: str | None = None
    token_counter: TokenCounter | None = None

    @abstractmethod
    def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        """Yield one reply and then a `Finish`, or raise a `ProviderError`.

        A reply that was not streamed is replayed as deltas, so callers see no difference.
        """

    def profile(self, model: str) -> ModelProfile:
        """What this model is known to accept. By default, everything."""
        return ModelProfile()

    async def list_models(self) -> list[str]:
        """The ids of the models that this driver can ask."""
        return [self.model] if self.model else []

    async def aclose(self) -> None:  # noqa: B027
        """Release connections or processes. The driver may be used again afterwards."""
