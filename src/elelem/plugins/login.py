"""`login` and `logout`, and the choices of a first run."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    def login(arguments: list[str]) -> int:
        from elelem.login.verbs import login

        return login(registry.host, arguments)

    def logout(arguments: list[str]) -> int:
        from elelem.login.verbs import logout

        return logout(registry.host, arguments)

    def first_run() -> None:
        from elelem.login.first_run import first_run

        first_run(registry.host)

    registry.verb("login", login, description="store a provider's key")
    registry.verb("logout", logout, description="remove a stored key")
    registry.service("first_run", lambda: first_run)
