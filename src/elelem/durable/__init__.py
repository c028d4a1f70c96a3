"""DBOS, its database and locks that end with their holder. It knows no AgentLang."""

from __future__ import annotations

import logging
import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from elelem.host.errors import HostError

if TYPE_CHECKING:
    from elelem.durable.database import DurableDatabase


def open_database(state_dir: Path) -> DurableDatabase:
    """Call this before importing any module of this package: each needs DBOS."""
    if not find_spec("dbos"):
        raise HostError(
            "durable runs need an extra: run `pip install '.[durable]'` in elelem's checkout"
        )
    # These would have DBOS report to its makers' cloud, or use another database.
    for name in [name for name in os.environ if name.startswith("DBOS__")]:
        del os.environ[name]
    # DBOS prints its log unless it has a handler already. This way it goes to elelem's.
    logging.getLogger("dbos").addHandler(logging.NullHandler())
    from elelem.durable.database import DurableDatabase

    return DurableDatabase(state_dir)
