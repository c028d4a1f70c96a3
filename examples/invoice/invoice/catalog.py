"""What the shop sells."""

from typing import NamedTuple


class Product(NamedTuple):
    name: str
    price: int
    weight: int


PRODUCTS = {
    "assam": Product("Assam, 250 g", price=900, weight=280),
    "sencha": Product("Sencha, 100 g", price=750, weight=120),
    "strainer": Product("Steel strainer", price=450, weight=60),
    "teapot": Product("Cast-iron teapot", price=3900, weight=1600),
}


def find(code):
    product = PRODUCTS.get(code.lower())
    if product is None:
        raise ValueError(f"no product has the code {code!r}")
    return product
