"""A request's options, and what follows from them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from elelem.engine.budget import Budget, Overflow
from elelem.engine.decisions import Ask, Decision
from elelem.engine.driver import Driver, Generation, JsonSchema, ModelRequest, TokenCounter
from elelem.engine.errors import InvalidRequest, OutputExceedsContext
from elelem.engine.hooks import Checkpoint
from elelem.engine.log import note
from elelem.engine.messages import Message, ToolCall, well_formed
from elelem.engine.profile import EFFORTS, ModelProfile
from elelem.engine.steps import Step
from elelem.engine.tokens import default_counter
from elelem.engine.tools import Tool, ToolSet
from elelem.engine.usage import Pricing, Usage

T = TypeVar("T")
MaybeAsync: TypeAlias = T | Awaitable[T]
Tools = Iterable[Tool | Callable[..., Any]]


class Round(Struct, frozen=True):
    """A run as it stands before a round, as `before_round` and `tool_provider` get it."""

    number: int
    messages: tuple[Message, ...]
    usage: Usage
    cost: float | None
    context: Any


class Options(Generation, total=False):
    """Every option of a `Request`, as keyword arguments."""

    model: str | None
    system: str | Sequence[str] | None
    context_window: int | None
    pricing: Pricing | None
    profile: ModelProfile | None
    generation: Generation | None
    streaming: bool | None

    tools: Tools | None
    tool_provider: Callable[[Round], MaybeAsync[Tools | None]] | None
    auto_tools: bool
    review: Callable[[ToolCall], MaybeAsync[Decision | Ask | None]] | None
    max_rounds: int
    force_final_answer: bool
    max_concurrent_tools: int
    tool_timeout: float | None
    timeout: float | None
    max_tool_result_tokens: int | None
    max_argument_bytes: int

    max_context_tokens: int | None
    output_reserve: int | None
    token_counter: TokenCounter | None
    compact: Callable[[Overflow], MaybeAsync[Sequence[Message] | None]] | None
    after_compact: Callable[[Overflow], MaybeAsync[Sequence[Message] | None]] | None
    before_round: Callable[[Round], MaybeAsync[Sequence[Message] | None]] | None
    repair_transcript: bool
    before_sending: Callable[[ModelRequest], ModelRequest] | None
    checkpoint: Callable[[Checkpoint], object] | None
    around: Callable[[Step], AbstractContextManager[object]] | None

    strict_validation: bool
    repair_response: bool


_COUNTS = """
    context_window max_output_tokens max_rounds max_concurrent_tools max_tool_result_tokens
    max_argument_bytes max_context_tokens
"""
_FUNCTIONS = (
    "tool_provider review token_counter compact after_compact before_round checkpoint around"
    " before_sending"
)
_SWITCHES = """
    streaming auto_tools force_final_answer repair_transcript strict_validation repair_response
    parallel_tool_calls json_mode
"""
_KINDS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(_FUNCTIONS.split(), (Callable, "a function")),
    **dict.fromkeys(_SWITCHES.split(), (bool, "True or False")),
    "model": (str, "text"),
    "system": (Sequence, "text or a list of texts"),
    "tools": (Iterable, "a list of tools"),
    "extra": (Mapping, "a dict"),
    "pricing": (Pricing, "a Pricing"),
    "profile": (ModelProfile, "a ModelProfile"),
    "json_schema": (JsonSchema, "a JsonSchema"),
}
_CHOICES = {"reasoning_effort": EFFORTS, "tool_choice": ("auto", "none", "required")}


def merged(current: Options, changes: Options) -> Options:
    """Apply changes: None unsets, `extra` merges, and `generation` replaces its whole block."""
    new: dict[str, Any] = dict(changes)
    old: dict[str, Any] = dict(current)
    if "generation" in new:
        old = {name: value for name, value in old.items() if name not in Generation.__annotations__}
        new = dict(new.pop("generation") or {}) | new
    for name, value in new.items():
        _check(name, value)
    if new.get("extra") is not None:
        new["extra"] = {**old.get("extra", {}), **new["extra"]}
    if new.get("tools") is not None:
        new["tools"] = ToolSet(new["tools"]).tools
    if new.get("stop") is not None:
        new["stop"] = (new["stop"],) if isinstance(new["stop"], str) else tuple(new["stop"])
    if new.get("system") is not None:
        fragments = [new["system"]] if isinstance(new["system"], str) else new["system"]
        new["system"] = well_formed(
            "\n\n".join(each for each in fragments if each and each.strip())
        )
    return cast(Options, {name: value for name, value in (old | new).items() if value is not None})


def unknown_option(name: str, known: Iterable[str]) -> InvalidRequest:
    from difflib import get_close_matches

    close = get_close_matches(name, known, 1)
    return InvalidRequest(f"no option is named {name}" + (f"; try {close[0]}" if close else ""))


def _check(name: str, value: Any) -> None:
    if name not in Options.__annotations__:
        raise unknown_option(name, Options.__annotations__)
    if value is None:
        return
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if name in _KINDS and not isinstance(value, _KINDS[name][0]):
        raise InvalidRequest(f"{name} must be {_KINDS[name][1]}, not {value!r}")
    if name == "json_schema" and not value.name:
        raise InvalidRequest("a JsonSchema needs a name")
    if name in _COUNTS.split() and not (type(value) is int and value > 0):
        raise InvalidRequest(f"{name} must be a whole number above 0, not {value!r}")
    if name in ("timeout", "tool_timeout") and not (is_number and value > 0):
        raise InvalidRequest(f"{name} must be a number above 0, not {value!r}")
    if name in ("output_reserve", "temperature", "top_p") and not (is_number and value >= 0):
        raise InvalidRequest(f"{name} must be a number from 0 up, not {value!r}")
    if name in _CHOICES and value not in _CHOICES[name]:
        raise InvalidRequest(f"{name} is one of {', '.join(_CHOICES[name])}, not {value!r}")


class RunSetup:
    """The options with their defaults filled in, for one driver."""

    def __init__(self, driver: Driver, options: Options) -> None:
        model = options.get("model") or driver.model
        if not model:
            raise InvalidRequest("no model is named; pass model= to the Request or its driver")
        self.driver, self.options, self.model = driver, options, model
        profile = options.get("profile") or driver.profile(model)
        self.profile = replace(
            profile,
            context_window=options.get("context_window") or profile.context_window,
            pricing=options.get("pricing") or profile.pricing,
        )
        generation = {k: v for k, v in options.items() if k in Generation.__annotations__}
        self.params = cast(Generation, generation)
        self.system = cast(str, options.get("system", ""))
        self.streaming = options.get("streaming") if profile.streaming else False
        self.tools = ToolSet(options.get("tools") or ())
        self.max_rounds = options.get("max_rounds", 12)
        self.counter = options.get("token_counter") or driver.token_counter or default_counter()
        self.repairs = options.get("repair_transcript", False)
        self.budget = Budget(
            limit=options.get("max_context_tokens") or self._derived_budget(),
            window=self.profile.context_window,
            count=self.counter,
            compact=options.get("compact") or Overflow.drop_oldest,
            after_compact=options.get("after_compact"),
            repairs=self.repairs,
        )

    def _derived_budget(self) -> int | None:
        window, reserve = self.profile.context_window, self.options.get("output_reserve")
        if window is None:
            if reserve is not None or "compact" in self.options:
                raise InvalidRequest(
                    f"the context window of {self.model} is not known, so its history has no "
                    "budget; pass context_window or max_context_tokens"
                )
            note("no_budget", f"the context window of {self.model} is not known")
            return None
        if reserve is None:
            reserve = self.options.get("max_output_tokens") or min(4096, window // 2)
        if reserve >= window:
            raise OutputExceedsContext(
                f"{reserve} tokens for the reply leave none of the window's {window} for the "
                "prompt; lower output_reserve or max_output_tokens"
            )
        return window - reserve
