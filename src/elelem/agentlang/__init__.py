"""AgentLang, a small typed language for workflows: `load("job.agent").run("main", {...})`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .calls import current_call
    from .errors import AgentLangError, ExecutionError, InputError, ProgramError
    from .program import Program, load, loads
    from .runner import Runner
    from .trace import Trace

__all__ = [
    "AgentLangError",
    "ExecutionError",
    "InputError",
    "Program",
    "ProgramError",
    "Runner",
    "Trace",
    "current_call",
    "load",
    "loads",
]
_MODULE_OF = {
    "AgentLangError": "errors",
    "ExecutionError": "errors",
    "InputError": "errors",
    "Program": "program",
    "ProgramError": "errors",
    "Runner": "runner",
    "Trace": "trace",
    "current_call": "calls",
    "load": "program",
    "loads": "program",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
