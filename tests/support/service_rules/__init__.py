"""What the hosted services refuse, for the mock to refuse too.

Each rule and each row of a table names its source. All were read, in documentation, in the
official SDKs or in reports that quote a service's answer; none was tried on a live service.
Nothing here may import elelem: a judge that shared the encoders' tables would share their errors.
"""

from . import content, fields, images, options, pairing, reasoning  # noqa: F401 (they add rules)
from .judge import RULES, Judge, Refusal
from .pairing import history_problem
from .services import SERVICES

__all__ = ["RULES", "SERVICES", "Judge", "Refusal", "history_problem"]
