"""Python trusts bytecode whose source has the same size and was written in the same second."""

import time

_SECOND = 1.02  # files get their time from a coarser clock


def until_edits_are_noticed(written: float) -> float:
    """The seconds to wait before editing a file that a check compiled as it was at `written`."""
    return min(max(int(written) + _SECOND - time.time(), 0), _SECOND)
