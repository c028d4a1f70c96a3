"""Tells the model the date, the branch, and what its commands may do."""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING

from elelem.base.folders import current_branch, repository_top

if TYPE_CHECKING:
    from elelem import PluginRegistry, Session

_HOSTS_NAMED = 10


def register(registry: PluginRegistry) -> None:
    registry.setup("surroundings", _setup)


def _setup(session: Session) -> None:
    session.facts["date"] = lambda: time.strftime("Today is %Y-%m-%d.")
    session.facts["branch"] = partial(_branch, session)
    session.facts["sandbox"] = partial(_sandbox, session)


def _branch(session: Session) -> str:
    branch = current_branch(session.workspace.root)
    if branch:
        return f"The git branch is {branch}."
    # Silence would leave the model believing in the branch that it was told of before.
    return "No git branch is known." if repository_top(session.workspace.root) else ""


def _sandbox(session: Session) -> str:
    settings = session.settings
    if not settings.sandbox:
        return "Commands run with no sandbox, and have the network."
    places = ", ".join(["the project", *map(str, session.workspace.extra_dirs)])
    rules = (rule for rule in settings.permissions.allow if rule.lower().startswith("network"))
    hosts = [*settings.allow_hosts, *(rule[len("network(") : -1] or "*" for rule in rules)]
    network = "There is no network unless the user grants a host."
    if settings.network:
        network = "They have the network."
    elif hosts:
        named = ", ".join(hosts[:_HOSTS_NAMED]) + " and more" * (len(hosts) > _HOSTS_NAMED)
        network = f"The network reaches only {named}."
    return f"Commands run in a sandbox, and write only to {places} and $TMPDIR. {network}"
