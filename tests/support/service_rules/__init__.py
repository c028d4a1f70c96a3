"""What the hosted services refuse, for the mock to refuse too.

Each rule and each row of a table names its source: documentation, an official SDK, or a bug report
that quotes the service's answer. "Hearsay" marks what is commonly reported and was not checked
against a page. Nothing was tried on a live service, and an error's words may differ from the real.

Nothing here may import elelem: a judge that shared the encoders' tables would share their errors.
"""

from . import content, fields, images, options, pairing, reasoning  # noqa: F401 (they add rules)
from .judge import RULES, Judge, Refusal
from .pairing import history_problem
from .services import SERVICES

__all__ = ["RULES", "SERVICES", "Judge", "Refusal", "history_problem"]
