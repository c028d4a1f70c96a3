"""What a Session and its children have used, and what that cost."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from elelem.engine.state import new_id
from elelem.engine.usage import Usage

Prices = Callable[[str, str, Usage], float | None]
"""The service `prices`, which gives dollars or None for a provider, a model and a round's usage."""


class Charge(Struct):
    """One attempt at a round. `guess` stands for the usage of a whole reply that came with none."""

    model: str
    usage: Usage
    cost: float | None = None
    provider: str = ""
    served: str | None = None  # the model that the reply named
    guess: Usage | None = None
    is_whole: bool = True

    @property
    def billed(self) -> Usage:
        return self.guess or self.usage


class Spending:
    """Rounds are priced only when a cost is read, since the price list is slow to load.

    A sub-agent's has a `parent`, which is charged too.
    """

    def __init__(self, prices: Callable[[], Prices | None], parent: Spending | None = None) -> None:
        self.usage = self.wasted = Usage()  # of whole replies; of those that broke off
        self.charges: list[Charge] = []
        self.is_estimated = False
        self.prices_each_turn = False  # even if the list must be loaded for it
        self.overall: Spending = parent.overall if parent else self
        self.id, self.elsewhere = new_id(), 0.0  # dollars of processes that left a turn waiting
        self._prices, self._parent = prices, parent
        self._known, self._unpriced = 0.0, list[Charge]()
        self._latest_paid: dict[tuple[str, str], Charge] = {}

    def add(self, provider: str, model: str, usage: Usage, cost: float | None = None) -> None:
        self.charge(Charge(model, usage, cost, provider))

    def charge(self, charge: Charge) -> None:
        if charge.is_whole:
            self.usage += charge.usage
        else:
            self.wasted += charge.usage
        self.charges.append(charge)
        self.is_estimated |= bool(charge.guess or not charge.is_whole)
        if charge.cost is None:
            self._unpriced.append(charge)
        else:
            self._known += charge.cost
            self._latest_paid[charge.provider, charge.model] = charge
        if self._parent:
            self._parent.charge(charge)

    @property
    def cost(self) -> float | None:
        """In US dollars, or None if any round's price is not known."""
        known, unpriced = self.settle()
        return None if unpriced else known

    def settle(self) -> tuple[float, list[Charge]]:
        """The dollars that are known, and the charges whose price is not."""
        costs = [(charge, self.cost_of(charge)) for charge in self._unpriced]
        self._known += sum(cost or 0 for _, cost in costs)
        self._unpriced = [charge for charge, cost in costs if cost is None]
        return self._known, self._unpriced

    def cost_since(self, start: int, *, may_load: bool = True) -> float | None:
        """Of `charges[start:]`. Without `may_load`, None if the price list would be needed."""
        costs = [self.cost_of(each) if may_load else each.cost for each in self.charges[start:]]
        return None if None in costs else sum(filter(None, costs), 0.0)

    def cost_of(self, charge: Charge) -> float | None:
        if charge.cost is None:
            charge.cost = self.price(charge.provider, charge.model, charge.billed)
        if charge.cost is None and charge.served:  # a deployment's name says nothing of its model
            charge.cost = self.price(charge.provider, charge.served, charge.billed)
        if charge.cost is None and not charge.is_whole:
            charge.cost = self._at_the_latest_rate(charge)
        if charge.cost is not None and charge.is_whole:
            self.overall._latest_paid[charge.provider, charge.model] = charge
        return charge.cost

    def price(self, provider: str, model: str, usage: Usage) -> float | None:
        prices = self._prices()
        return prices(provider, model, usage) if prices else None

    def _at_the_latest_rate(self, charge: Charge) -> float | None:
        """A provider reports its cost at the end of a reply, which a broken one never reaches."""
        paid = self.overall._latest_paid.get((charge.provider, charge.model))
        if paid is None or paid.cost is None or not paid.billed.total_tokens:
            return None
        return paid.cost * charge.usage.total_tokens / paid.billed.total_tokens
