import unittest

from invoice.shipping import postage


class ShippingTests(unittest.TestCase):
    def test_each_kilogram_that_is_begun_counts(self):
        self.assertEqual(postage("DE", weight=1000, value=900), 500)
        self.assertEqual(postage("DE", weight=1001, value=900), 600)

    def test_a_valuable_parcel_goes_free_only_at_home(self):
        self.assertEqual(postage("DE", weight=500, value=6000), 0)
        self.assertEqual(postage("NL", weight=500, value=6000), 1000)
