"""What a round cost, by the price list that genai-prices ships. Nothing is fetched."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry, Prices, Usage

_LISTED_AS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "gemini": "google",
    "vertex": "google",
    "bedrock": "aws",
}
# These have prices of their own for other makers' models, so the maker's price would be wrong.
_OWN_PRICES = ("groq", "cerebras", "ollama")
_TAG = r":(?!\d+$)[\w.-]+$"  # `:7b` or `:free` marks a variant; Bedrock's `:0` is only a version
_ON_THIS_MACHINE = ("local", "stub", "ollama")


def register(registry: PluginRegistry) -> None:
    registry.service("prices", _load)


def _load() -> Prices:
    import genai_prices.data_snapshot

    genai_prices.data_snapshot.get_snapshot()  # the slow part, done when the caller chose to wait

    def price(provider: str, model: str, usage: Usage) -> float | None:
        provider = provider.lower()
        if provider in _ON_THIS_MACHINE and not model.endswith("cloud"):
            return 0.0
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cache_write_1h_tokens=usage.cache_write_long_tokens,
        )
        for listed, name in _listings(provider, model):
            # Not on the list, or counts that contradict each other.
            with suppress(LookupError, ValueError):
                return float(genai_prices.calc_price(counts, name, provider_id=listed).total_price)
        return None

    return price


def _listings(provider: str, model: str) -> list[tuple[str | None, str]]:
    """Where to look: under the provider, and then by the model's own name, under its maker."""
    listed = _LISTED_AS.get(provider, provider)
    if provider in _OWN_PRICES or re.search(_TAG, model):
        return [(listed, model)]
    name = model.rpartition("/")[2].replace("@", "-")
    bare = name.rpartition("anthropic.")[2]  # as Bedrock names Claude
    return [(listed, model), (listed, name), (None, bare)]
