"""The kinds of sub-agent that `task` can start."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from elelem.engine.errors import ToolError
from elelem.service_types import AgentKind

if TYPE_CHECKING:
    from elelem.host.session import Session


def _explorer(parent: Session) -> Session:
    child = parent.child()
    child.mode = "plan"
    child.instructions["plan"] = "You can only read: nothing may change. Report what you find."
    for name in ("write", "edit", "apply_patch"):
        child.toolbox.remove(name)
    return child


_GENERAL = AgentKind("general-purpose", "", lambda parent: parent.child())
_UNADVERTISED = (_GENERAL, AgentKind("Explore", "", _explorer))


class Kinds:
    """A later kind replaces an earlier one of the same name, in any letter case."""

    def __init__(self, supplied: Iterable[AgentKind]) -> None:
        advertised = {kind.name.lower(): kind for kind in supplied}
        self.advertised = list(advertised.values())
        self._by_name = {kind.name.lower(): kind for kind in _UNADVERTISED} | advertised

    def named(self, name: str | None) -> AgentKind:
        if kind := self._by_name.get((name or "").strip().lower() or _GENERAL.name):
            return kind
        names = ", ".join(kind.name for kind in self._by_name.values())
        raise ToolError(f"There is no agent named {name!r}. The agents are: {names}.")
