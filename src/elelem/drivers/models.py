"""What is known about particular models. An id with no row is sent as it is."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from elelem.engine.profile import Effort, ModelProfile

_USUAL: tuple[Effort, ...] = ("low", "medium", "high")
_SCHEMALESS: dict[str, Any] = {"efforts": (), "json_schema": False, "strict_tools": False}


def _rows(ids: str, window: int, **limits: Any) -> dict[str, ModelProfile]:
    return dict.fromkeys(ids.split(), ModelProfile(context_window=window, **limits))


_gpt = partial(_rows, prompt_caching=True, audio=False)
_gpt_reasoning = partial(_gpt, sampling=False, penalties=False)
_claude = partial(_rows, prompt_caching=True, max_output_tokens=64_000)

MODELS: dict[str, ModelProfile] = {
    **_gpt("gpt-3.5-turbo", 16_385, efforts=(), images=False, documents=False, json_schema=False),
    **_gpt("gpt-4-turbo", 128_000, efforts=(), json_schema=False),
    **_gpt("gpt-4o gpt-5-chat gpt-5.1-chat gpt-5.2-chat gpt-5.3-chat", 128_000, efforts=()),
    **_rows("gpt-4o-audio gpt-4o-mini-audio gpt-audio", 128_000, efforts=()),
    **_gpt("gpt-4.1", 1_000_000, efforts=()),
    **_gpt_reasoning("o1 o3 o4", 200_000, efforts=_USUAL),
    **_gpt_reasoning("o1-mini o1-preview", 128_000, efforts=(), images=False),
    **_gpt_reasoning("o3-mini", 200_000, efforts=_USUAL, images=False),
    **_gpt_reasoning("gpt-5", 400_000, efforts=("minimal", *_USUAL)),
    **_gpt("gpt-5.1 gpt-5.2 gpt-5.3-codex gpt-5.4-mini gpt-5.4-nano", 400_000),
    **_gpt("gpt-5.4 gpt-5.5 gpt-5.6 gpt-6 gpt-6.1 gpt-6.2 gpt-6.3", 1_000_000),
    **_rows("gpt-oss openai/gpt-oss", 131_072, efforts=_USUAL, images=False, audio=False),
    **_rows("claude-3", 200_000, **_SCHEMALESS),
    **_claude("claude-sonnet-4-0 claude-sonnet-4-20250514", 200_000, **_SCHEMALESS),
    **_claude(
        "claude-opus-4-0 claude-opus-4-20250514", 200_000, max_output_tokens=32_000, **_SCHEMALESS
    ),
    **_claude("claude-opus-4-1", 200_000, efforts=(), max_output_tokens=32_000),
    **_claude("claude-haiku-4-5 claude-sonnet-4-5 claude-opus-4-5", 200_000, efforts=()),
    **_claude("claude-sonnet-4-6 claude-opus-4-6", 1_000_000, efforts=("none", *_USUAL, "max")),
    **_claude(
        "claude-opus-4-7 claude-opus-4-8 claude-opus-5 claude-sonnet-5 claude-haiku-5 "
        "claude-fable-5 claude-mythos-5",
        1_000_000,
        efforts=("none", *_USUAL, "xhigh", "max"),
        sampling=False,
    ),
    **_rows("gemini-2.5 gemini-3 gemini-3.1 gemini-3.5 gemini-3.8 gemini-4", 1_000_000),
    **_rows("openai/gpt-5.5", 1_000_000),
    **_rows("deepseek-flash deepseek-v4", 1_000_000),
    **_rows("codestral mistral-large-2512 mistral-medium-3-5 mistral-small-2603", 256_000),
}
"""The built-in profiles of models."""


def find_profile(model: str, rows: Mapping[str, ModelProfile]) -> ModelProfile | None:
    """The row for this id, or else for the longest base id that it adds a suffix to."""
    while rows and model and model not in rows:
        model = model[: max(0, *(model.rfind(mark) for mark in "-:@"))]
    return rows.get(model)
