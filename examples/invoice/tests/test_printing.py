import unittest

from invoice.orders import Order
from invoice.printing import money, render


class PrintingTests(unittest.TestCase):
    def test_money(self):
        self.assertEqual(money(123405), "1,234.05 EUR")

    def test_an_invoice_ends_with_the_total(self):
        order = Order("DE")
        order.add("teapot")
        self.assertEqual(render(order).splitlines()[-1].split(), ["Total", "53.55", "EUR"])
