"""python3 -m invoice COUNTRY PRODUCT=QUANTITY ..."""

import sys

from invoice.orders import Order
from invoice.printing import render

if len(sys.argv) < 3:
    sys.exit(f"usage: {__doc__}")
try:
    order = Order(sys.argv[1])
    for argument in sys.argv[2:]:
        code, _, quantity = argument.partition("=")
        order.add(code, int(quantity or 1))
except ValueError as error:
    sys.exit(f"invoice: {error}")
print(render(order))
