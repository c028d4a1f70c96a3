"""What is known about a model. What is not known is allowed."""

from typing import Literal, get_args

from msgspec import Struct

from elelem.engine.usage import Pricing

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)


class ModelProfile(Struct, frozen=True, kw_only=True):
    """What a model is known to accept, with its limits and prices. What is not known is allowed."""

    context_window: int | None = None
    max_output_tokens: int | None = None
    default_output_tokens: int | None = None
    pricing: Pricing | None = None
    efforts: tuple[Effort, ...] = EFFORTS
    sampling: bool = True
    penalties: bool = True
    seed: bool = True
    stop: bool = True
    json_mode: bool = True
    json_schema: bool = True
    strict_tools: bool = True
    tool_choice: bool = True
    parallel_tool_calls: bool = True
    images: bool = True
    audio: bool = True
    documents: bool = True
    streaming: bool = True
    prompt_caching: bool = False
    needs_cache_marks: bool = False
    needs_responses: bool = False
    thinking: Literal["adaptive", "budget"] = "adaptive"
    thinking_off: Literal["disabled", "between_tools"] = "disabled"
    thinks_by_default: bool = False
    patches: bool = False  # it was trained on the tool apply_patch

    def nearest_effort(self, level: Effort | Literal["min"]) -> Effort | None:
        """The accepted effort closest to a portable level, or None if the model takes none."""
        wanted = EFFORTS.index("minimal" if level == "min" else level)

        def distance(effort: Effort) -> tuple[int, bool]:
            return abs(EFFORTS.index(effort) - wanted), effort == "none"  # in a tie, it thinks

        return min(self.efforts, key=distance, default=None)
