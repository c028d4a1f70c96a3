"""What a parcel costs to send."""

import math

HOME = "DE"
FREE_FROM = 6000
BASE_AT_HOME = 400
BASE_ABROAD = 900
PER_KILOGRAM = 100


def postage(country, weight, value):
    """Each kilogram that is begun counts. At home, a valuable parcel goes free."""
    if weight == 0:
        return 0
    if country == HOME and value >= FREE_FROM:
        return 0
    base = BASE_AT_HOME if country == HOME else BASE_ABROAD
    return base + PER_KILOGRAM * math.ceil(weight / 1000)
