"""What is known about particular models. An id with no row is sent as it is."""

import re
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

from elelem.engine.profile import Effort, ModelProfile

_USUAL: tuple[Effort, ...] = ("low", "medium", "high")
_FROM_MINIMAL: tuple[Effort, ...] = ("minimal", *_USUAL)
_TO_XHIGH: tuple[Effort, ...] = (*_USUAL, "xhigh")
_TO_MAX: tuple[Effort, ...] = (*_TO_XHIGH, "max")
_SCHEMALESS: dict[str, Any] = {"json_schema": False, "strict_tools": False}
_TEXT_ONLY: dict[str, Any] = {"images": False, "audio": False}


def _rows(ids: str, window: int | None, **limits: Any) -> dict[str, ModelProfile]:
    return dict.fromkeys(ids.split(), ModelProfile(context_window=window, **limits))


_gpt = partial(_rows, prompt_caching=True, audio=False)
_gpt_reasoning = partial(_gpt, sampling=False, penalties=False)
_gpt_5 = partial(_gpt, patches=True)
_gpt_5_0 = partial(_gpt_reasoning, patches=True)
_gpt_responses = partial(_gpt_5, needs_responses=True)
_claude = partial(_rows, prompt_caching=True, needs_cache_marks=True, max_output_tokens=64_000)
_claude_4 = partial(_claude, window=200_000, thinking="budget", efforts=("none", *_USUAL, "max"))
_claude_4_7 = partial(_claude, window=1_000_000, efforts=("none", *_TO_MAX), sampling=False)
_claude_5 = partial(_claude_4_7, thinks_by_default=True)

MODELS: dict[str, ModelProfile] = {
    **_gpt("gpt-3.5-turbo", 16_385, efforts=(), images=False, documents=False, json_schema=False),
    **_gpt("gpt-4-turbo", 128_000, efforts=(), json_schema=False),
    **_gpt("gpt-4o gpt-5-chat gpt-5.1-chat gpt-5.2-chat gpt-5.3-chat", 128_000, efforts=()),
    **_rows("gpt-4o-audio gpt-4o-mini-audio gpt-audio", 128_000, efforts=()),
    **_gpt("gpt-4.1", 1_000_000, efforts=()),
    **_gpt_reasoning("o1 o3 o4", 200_000, efforts=_USUAL),
    **_gpt_reasoning("o1-mini o1-preview", 128_000, efforts=(), images=False),
    **_gpt_reasoning("o3-mini", 200_000, efforts=_USUAL, images=False),
    **_gpt_reasoning("o1-pro o3-pro", 200_000, efforts=_USUAL, needs_responses=True),
    **_gpt_5_0("gpt-5", 400_000, efforts=_FROM_MINIMAL),
    **_gpt_5_0("gpt-5-pro", 400_000, efforts=("high",), needs_responses=True),
    **_gpt_5_0("gpt-5-codex gpt-5.1-codex", 400_000, efforts=_USUAL, needs_responses=True),
    **_gpt_5("gpt-5.1", 400_000, efforts=("none", *_USUAL)),
    **_gpt_5("gpt-5.2", 400_000, efforts=("none", *_TO_XHIGH)),
    **_gpt_responses("gpt-5.1-codex-max gpt-5.2-codex", 400_000, efforts=_TO_XHIGH),
    **_gpt_responses("gpt-5.2-pro", 400_000, efforts=_TO_XHIGH[1:]),
    **_gpt_responses(
        "gpt-5.3-codex gpt-5.4-mini gpt-5.4-nano", 400_000, efforts=("none", *_TO_XHIGH)
    ),
    **_gpt_responses("gpt-5.4 gpt-5.5", 1_000_000, efforts=("none", *_TO_XHIGH)),
    **_gpt_responses("gpt-5.4-pro gpt-5.5-pro", 1_000_000, efforts=_TO_XHIGH[1:]),
    **_gpt_responses(
        "gpt-5.6 gpt-6-sol gpt-6-luna gpt-6.1-terra", 1_000_000, efforts=("none", *_TO_MAX)
    ),
    **_gpt_responses("gpt-6 gpt-6.1 gpt-6.2 gpt-6.3", 1_000_000, efforts=_TO_MAX),
    **_rows("gpt-oss", 131_072, efforts=_USUAL, **_TEXT_ONLY),
    **_claude("claude", None, max_output_tokens=32_000, efforts=("none", *_TO_MAX)),
    **_claude("claude-3", 200_000, max_output_tokens=None, efforts=(), **_SCHEMALESS),
    **_claude_4("claude-sonnet-4-0 claude-sonnet-4-20250514", **_SCHEMALESS),
    **_claude_4("claude-opus-4-0 claude-opus-4-20250514", max_output_tokens=32_000, **_SCHEMALESS),
    **_claude_4("claude-opus-4-1", max_output_tokens=32_000),
    **_claude_4("claude-haiku-4-5 claude-sonnet-4-5 claude-opus-4-5"),
    **_claude("claude-sonnet-4-6 claude-opus-4-6", 1_000_000, efforts=("none", *_USUAL, "max")),
    **_claude_4_7("claude-opus-4-7 claude-opus-4-8"),
    **_claude_5("claude-opus-5 claude-sonnet-5 claude-haiku-5"),
    **_claude_5("claude-sonnet-5-5 claude-sonnet-5-6", thinking_off="between_tools"),
    **_claude_5("claude-opus-5-5 claude-opus-5-6 claude-fable-5 claude-mythos-5", efforts=_TO_MAX),
    **_rows("gemini-2.5", 1_000_000, efforts=("none", *_FROM_MINIMAL)),
    **_rows("gemini-2.5-pro gemini-3 gemini-3.1 gemini-3.5", 1_000_000, efforts=_FROM_MINIMAL),
    **_rows("gemini-3-pro", 1_000_000, efforts=("low", "high")),
    **_rows("gemini-3.1-pro gemini-3.7 gemini-3.8 gemini-4", 1_000_000, efforts=_USUAL),
    **_rows("deepseek-flash deepseek-v4-flash-vision", 1_000_000, efforts=("none", *_TO_MAX)),
    **_rows("deepseek-v4", 1_000_000, efforts=("none", *_TO_MAX), **_TEXT_ONLY),
    **_rows("mistral-medium-3-5 mistral-small-2603", 256_000, efforts=("none", "high")),
    **_rows("mistral-medium-latest mistral-small-latest", None, efforts=("none", "high")),
    **_rows("mistral-large-2512", 256_000, efforts=()),
    **_rows("mistral-large-latest", None, efforts=()),
    **_rows("codestral", 256_000, efforts=(), **_TEXT_ONLY),
    # Whoever serves an open model chooses its window.
    **_rows(
        "deepseek-chat deepseek-reasoner deepseek-r1 deepseek-v3 deepseek-v3.1 deepseek-v3.2 "
        "llama-3.1 llama-3.3 llama3.1 llama3.3 qwen2.5-coder qwen3-coder qwen3-32b "
        "kimi-k2 glm-4.6 glm-4.7 minimax-m2",
        None,
        **_TEXT_ONLY,
    ),
}
"""The built-in profiles of models."""


def find_profile(model: str, rows: Mapping[str, ModelProfile]) -> ModelProfile | None:
    """The row for this id, or else for the longest base id that it adds a prefix or suffix to."""
    for name in _names(model) if rows else ():
        if name in rows:
            return rows[name]
    return None


@lru_cache(maxsize=256)
def _names(model: str) -> tuple[str, ...]:
    """The ids under which a model's row may stand, the most exact first."""
    names = []
    for name in dict.fromkeys((model, model.lower(), _makers_id(model))):
        while name:
            names.append(name)
            name = name[: max(0, *(name.rfind(mark) for mark in "-:@["))]
    # A base id such as `claude` must not hide the row of a longer id in another spelling.
    return tuple(sorted(dict.fromkeys(names), key=len, reverse=True))


def _makers_id(model: str) -> str:
    """The id without what a gateway or a cloud adds, as in `us.anthropic.` or `anthropic/`."""
    name = model.lower().rpartition("/")[2].replace("@", "-")
    name = re.sub(r"^(ft:|([a-z-]+\.)+(?=[a-z]))", "", name)
    return name.replace(".", "-") if name.startswith(("claude", "mistral")) else name
