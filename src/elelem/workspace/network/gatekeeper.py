"""Who decides about hosts for a Shell."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem.workspace.network.hosts import Endpoint
    from elelem.workspace.network.rules import HostRules, Ruling


class Gatekeeper:
    """This one has no rules and nobody to ask. A Session gives its Shell another."""

    @property
    def restricts(self) -> bool:
        """Whether a rule denies or asks about a host, so that no command may go round the proxy."""
        return False

    @property
    def names_hosts(self) -> bool:
        return False

    @property
    def can_ask(self) -> bool:
        return False

    def rules(self) -> "HostRules":
        """As they are now. Any thread may call this."""
        from elelem.workspace.network.rules import HostRules

        return HostRules()

    async def ask(self, command: str, endpoint: "Endpoint", ruling: "Ruling") -> str | None:
        """None to let the command through, or else the person's reason, which may be empty."""
        return ""

    def refused(self, endpoint: "Endpoint", grant: str) -> None:
        """A connection was refused that --allow-host `grant` would allow. Any thread calls this."""


class Unattended(Gatekeeper):
    """Another's rules, with nobody to ask.

    The user has named `servers`, so like their own indexes these may be on a private network.
    """

    def __init__(self, inner: Gatekeeper, servers: "Sequence[str]") -> None:
        self._inner, self._servers = inner, servers

    @property
    def restricts(self) -> bool:
        return self._inner.restricts

    @property
    def names_hosts(self) -> bool:
        return self._inner.names_hosts

    def rules(self) -> "HostRules":
        from elelem.workspace.network.hosts import parse_endpoint

        return self._inner.rules()._replace(indexes=tuple(map(parse_endpoint, self._servers)))

    def refused(self, endpoint: "Endpoint", grant: str) -> None:
        self._inner.refused(endpoint, grant)
