"""What a Session and its children have used, and what that cost."""

from __future__ import annotations

from collections.abc import Callable

from elelem.engine.usage import Usage

Prices = Callable[[str, str, Usage], float | None]
"""The service `prices`, which gives dollars or None for a provider, a model and a round's usage."""


class Spending:
    """Rounds are priced only when `cost` is read, since the price list is slow to load."""

    def __init__(self, prices: Callable[[], Prices | None]) -> None:
        self.usage = Usage()
        self._prices = prices
        self._cost: float | None = 0.0
        self._unpriced: list[tuple[str, str, Usage]] = []

    def add(self, provider: str, model: str, usage: Usage, cost: float | None = None) -> None:
        self.usage += usage
        if cost is None:
            self._unpriced.append((provider, model, usage))
        elif self._cost is not None:
            self._cost += cost

    @property
    def cost(self) -> float | None:
        """In US dollars, or None if any round's price is not known."""
        while self._unpriced:
            cost = self.price(*self._unpriced.pop())
            self._cost = None if cost is None or self._cost is None else self._cost + cost
        return self._cost

    def price(self, provider: str, model: str, usage: Usage) -> float | None:
        prices = self._prices()
        return prices(provider, model, usage) if prices else None
