"""An order, and what there is to pay for it."""

from typing import NamedTuple

from invoice import catalog
from invoice.discounts import discount
from invoice.shipping import postage

TAX_PERCENT = {"AT": 20, "DE": 19, "FR": 20, "NL": 21}


class Line(NamedTuple):
    product: catalog.Product
    quantity: int

    def amount(self):
        price = self.product.price
        return price * self.quantity - discount(price, self.quantity)


class Order:
    def __init__(self, country):
        if country not in TAX_PERCENT:
            raise ValueError(f"the shop does not deliver to {country}")
        self.country = country
        self._quantities = {}

    def add(self, code, quantity=1):
        """A product that is added twice still has one line."""
        if quantity < 1:
            raise ValueError("the quantity must be at least 1")
        product = catalog.find(code)
        self._quantities[product] = self._quantities.get(product, 0) + quantity

    def lines(self):
        return [Line(product, quantity) for product, quantity in self._quantities.items()]

    def subtotal(self):
        return sum(line.amount() for line in self.lines())

    def shipping(self):
        weight = sum(line.product.weight * line.quantity for line in self.lines())
        return postage(self.country, weight, self.subtotal())

    def tax(self):
        """On the goods and the shipping. Half a cent is rounded up."""
        taxable = self.subtotal() + self.shipping()
        return (taxable * TAX_PERCENT[self.country] + 50) // 100

    def total(self):
        return self.subtotal() + self.shipping() + self.tax()
