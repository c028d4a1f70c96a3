"""The door to undo for repositories: read, interpret, describe, plan and carry out."""

from elelem.workspace.undo.repositories.carrying_out import carry_out
from elelem.workspace.undo.repositories.index import is_only_refreshed
from elelem.workspace.undo.repositories.interpretation import interpret
from elelem.workspace.undo.repositories.planning import plan_undo
from elelem.workspace.undo.repositories.records import (
    RepositoryChange,
    RepositoryPlan,
    RepositoryState,
)
from elelem.workspace.undo.repositories.repository import read_state
from elelem.workspace.undo.repositories.wording import describe

__all__ = [
    "RepositoryChange",
    "RepositoryPlan",
    "RepositoryState",
    "carry_out",
    "describe",
    "interpret",
    "is_only_refreshed",
    "plan_undo",
    "read_state",
]
