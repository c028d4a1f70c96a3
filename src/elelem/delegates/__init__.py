"""Hand a coding task to an agent, and find out whether it really delivered."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem.delegates.agent import Agent, AgentUsage, DelegateError, Job, Report
    from elelem.delegates.command_line import CommandLineAgent, Transcript
    from elelem.delegates.connection import Connection
    from elelem.delegates.dispatcher import Delegates
    from elelem.delegates.home_files import HomeFiles
    from elelem.delegates.race import Race
    from elelem.delegates.result import Result
    from elelem.delegates.status import Status

__all__ = [
    "Agent",
    "AgentUsage",
    "CommandLineAgent",
    "Connection",
    "DelegateError",
    "Delegates",
    "HomeFiles",
    "Job",
    "Race",
    "Report",
    "Result",
    "Status",
    "Transcript",
]

_MODULES = {
    **dict.fromkeys(("Agent", "DelegateError", "Job", "Report", "AgentUsage"), "agent"),
    **dict.fromkeys(("CommandLineAgent", "Transcript"), "command_line"),
    "Connection": "connection",
    "HomeFiles": "home_files",
    "Result": "result",
    "Race": "race",
    "Delegates": "dispatcher",
    "Status": "status",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
