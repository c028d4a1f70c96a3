"""All that a conversation's jails have of the network: the proxy, and the user's indexes."""

import functools
import os
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from elelem.workspace.network.gatekeeper import Gatekeeper
from elelem.workspace.network.indexes import UserIndexes
from elelem.workspace.network.package_caches import PackageCaches
from elelem.workspace.network.proxy import SandboxProxy
from elelem.workspace.network.ticket import PROXY_VARIABLES, Ticket

if TYPE_CHECKING:
    from elelem.workspace.sandbox.jail import Jail


class CommandNetwork:
    """`env` is what commands get. They may read `folder`, and write to `cache`."""

    def __init__(
        self, env: Mapping[str, str], passed: Collection[str], *, root: str, folder: str, cache: str
    ) -> None:
        self.proxy, self.folder = SandboxProxy(), folder
        self._env, self._passed, self._root, self._cache = env, passed, root, cache

    @functools.cached_property
    def variables(self) -> dict[str, str]:
        """For every jail: what leads package managers to their settings and caches."""
        os.makedirs(self.folder, exist_ok=True)
        self._indexes = UserIndexes(dict(os.environ), self._passed)
        settings = self._indexes.copy_to(self.folder)
        self._caches = PackageCaches(os.environ, self._indexes, self._cache)
        return settings | self._caches.prepare(self._root)

    def seeding(self, argv: list[str], cwd: str) -> list[str]:
        return self._caches.seeding(argv, (cwd, self._root))

    def admit(
        self,
        command: str,
        jail: "Jail",
        gatekeeper: Gatekeeper,
        hosts: tuple[str, ...],
        *,
        everything: bool,
    ) -> tuple[Ticket | None, dict[str, str | None]]:
        """The ticket of a command that is about to start, and the changes to its environment."""
        if jail.policy.read_only or (jail.policy.network and not self._withholds_a_proxy):
            return None, {}
        ticket = Ticket(command, gatekeeper, self._indexes, hosts, everything=everything)
        port = self.proxy.port(jail)
        self.proxy.register(ticket, jail)
        has_loopback = jail.policy.network or jail.has_own_network or bool(jail.gate)
        java = jail.env.get("JAVA_TOOL_OPTIONS", "")
        return ticket, ticket.environment(port, java, has_loopback=has_loopback)

    @property
    def _withholds_a_proxy(self) -> bool:
        """The user's own, for its password. Commands then reach it through this one."""
        names = (*PROXY_VARIABLES, *map(str.upper, PROXY_VARIABLES))
        return any(os.environ.get(name) and name not in self._env for name in names)
