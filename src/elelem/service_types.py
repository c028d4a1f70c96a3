"""The types of the documented services, which `elelem` exports. `Prices` is in `host.spending`.

These join layers that may not import each other, so no package below this one can hold them.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from elelem.agentlang import Runner
    from elelem.delegates import Agent, Delegates, Result
    from elelem.host.io import Output
    from elelem.host.session import Session

Progress = Callable[[], "Output"]
"""The service `progress`, which makes the Output of every verb but chat."""

AroundDelegate = Callable[[str, str, Callable[[], Awaitable["Result"]]], Awaitable["Result"]]
"""The service `around_delegate`, which is called with `(agent, task, perform)` for each attempt."""

WorkflowRunner = type["Runner"]
"""The service `workflow_runner`, which is the class that runs every workflow."""


class AgentKind(Struct, frozen=True):
    """A named kind of sub-agent, which the model picks by its `description`.

    `make(parent)` gives `parent.child(...)`, with the kind's tools, instructions and model. It is
    called for each `task` call, and again when one goes on after a pause.
    """

    name: str
    description: str
    make: Callable[[Session], Session]


AgentKinds = Callable[["Session"], Iterable[AgentKind]]
"""The service `agent_kinds`, which gives the kinds that a Session's `task` tool offers."""


class DelegatesService(Protocol):
    """The service `delegates`, which holds the coding agents that can take a task."""

    def add(self, agent: Agent) -> None:
        """Add an agent, or replace the one of the same name."""

    def through(self, session: Session) -> Delegates:
        """The same agents, under this Session's rules and covered by its undo."""


class McpService(Protocol):
    """The service `mcp`, which connects Sessions to MCP servers."""

    def add(self, session: Session, servers: Mapping[str, Any]) -> None:
        """Give a Session more servers until it closes, as entries like those of mcp.json."""
