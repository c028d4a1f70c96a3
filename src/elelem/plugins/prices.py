"""What a round cost, by the price list that genai-prices ships. Nothing is fetched."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry, Prices, Usage

_LISTED_AS = {"openai-chat": "openai", "openai-responses": "openai", "gemini": "google"}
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
        try:
            listed = _LISTED_AS.get(provider, provider)
            return float(genai_prices.calc_price(counts, model, provider_id=listed).total_price)
        except (LookupError, ValueError):  # not on the list, or counts that contradict each other
            return None

    return price
