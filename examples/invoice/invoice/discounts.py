"""What comes off for buying many of one product."""

# The least quantity that earns each percentage, the best first.
TIERS = [(50, 15), (10, 10), (5, 5)]


def percent_off(quantity):
    for least, percent in TIERS:
        if quantity > least:
            return percent
    return 0


def discount(price, quantity):
    """In cents, rounded down."""
    return price * quantity * percent_off(quantity) // 100
