"""Where plugins register what they add."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from elelem.host.errors import HostError
from elelem.host.registrations import Registrations

if TYPE_CHECKING:
    from elelem.engine.driver import Driver
    from elelem.host.host import Host
    from elelem.host.io import Input, Output
    from elelem.host.session import Session
    from elelem.host.slash_commands import Commands


class PluginRegistry(Registrations):
    """What a plugin's `register` is given, to record what the plugin adds.

    Nothing runs until it is used. A name that is used again is replaced in its place.
    """

    def __init__(self, host: Host | None = None) -> None:
        super().__init__()
        self._host = host
        self._services: dict[str, Any] = {}

    @property
    def host(self) -> Host:
        """The settings and state of this project, and the way to a Session."""
        if self._host is None:
            raise HostError("this registry belongs to no Host; get one from Host().registry")
        return self._host

    def provider(
        self,
        name: str,
        factory: Callable[..., Driver],
        *,
        ready: Callable[[], bool] | None = None,
        standby: Callable[[], bool] | None = None,
    ) -> Self:
        """Add a provider, whose `factory(model=)` makes a driver.

        With no -p, the first provider that is `ready()` is used, or else the first on `standby()`.
        """
        return self._add("provider", name, factory, ready=ready, standby=standby)

    def setup(self, name: str, setup: Callable[[Session], object]) -> Self:
        """Call `setup(session)` for each new Session, sub-agents' included."""
        return self._add("setup", name, setup)

    def output(self, factory: Callable[[], Output]) -> Self:
        """Replace chat's Output with what `factory()` makes."""
        return self._add("output", "chat", factory)

    def input(self, factory: Callable[[Commands], Input]) -> Self:
        """Replace chat's Input with what `factory(commands)` makes."""
        return self._add("input", "chat", factory)

    def verb(
        self,
        name: str,
        handler: Callable[[list[str]], Any],
        *,
        description: str = "",
        loads_plugins: bool = False,
    ) -> Self:
        """Add a subcommand, whose blocking or async handler gets the arguments and gives a status.

        With `loads_plugins`, each --plugin waits for the handler to call `host.load_requested()`.
        """
        return self._add(
            "verb", name.lower(), handler, description=description, loads_plugins=loads_plugins
        )

    def service(self, name: str, factory: Callable[[], object]) -> Self:
        """Offer an object to other plugins, which `factory()` makes at the first `get_service`."""
        self._services.pop(name, None)
        return self._add("service", name, factory)

    def get_service(self, name: str) -> Any:
        """The service, or None if no plugin offers it."""
        if name not in self._services:
            found = self.registered("service").get(name)
            if found is None:
                return None
            self._services.setdefault(name, found.value())
        return self._services[name]

    def register_task(self, name: str, handler: Callable[..., Any]) -> Self:
        """Add the handler of a workflow's task."""
        return self._add("task", name, handler)

    def register_tool(self, name: str, handler: Callable[..., Any]) -> Self:
        """Add the handler of a workflow's tool."""
        return self._add("tool", name, handler)

    def get_task_handlers(self) -> dict[str, Callable[..., Any]]:
        """The handlers of workflows' tasks, by name."""
        return {name: each.value for name, each in self.registered("task").items()}

    def get_tool_handlers(self) -> dict[str, Callable[..., Any]]:
        """The handlers of workflows' tools, by name."""
        return {name: each.value for name, each in self.registered("tool").items()}
