import unittest

from invoice.orders import Order


def order_of(country="DE", **quantities):
    order = Order(country)
    for code, quantity in quantities.items():
        order.add(code, quantity)
    return order


class OrderTests(unittest.TestCase):
    def test_a_few_cost_the_full_price(self):
        self.assertEqual(order_of(sencha=4).subtotal(), 3000)

    def test_nine_are_five_percent_off(self):
        self.assertEqual(order_of(assam=9).subtotal(), 7695)

    def test_ten_are_ten_percent_off(self):
        self.assertEqual(order_of(assam=10).subtotal(), 8100)

    def test_a_dozen_are_ten_percent_off(self):
        self.assertEqual(order_of(sencha=12).subtotal(), 8100)

    def test_the_total_has_shipping_and_tax(self):
        self.assertEqual(order_of("FR", teapot=1, strainer=2).total(), 7080)

    def test_a_product_added_twice_has_one_line(self):
        order = order_of(sencha=1)
        order.add("Sencha", 2)
        self.assertEqual([line.quantity for line in order.lines()], [3])

    def test_an_unknown_product_is_refused(self):
        with self.assertRaises(ValueError):
            order_of(coffee=1)
