"""`elelem acp` serves an editor over the Agent Client Protocol."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry


def register(registry: PluginRegistry) -> None:
    # Each of the editor's sessions has a Host of its own, which loads any --plugin.
    registry.verb(
        "acp", partial(_serve, registry), description="serve an editor", loads_plugins=True
    )


async def _serve(registry: PluginRegistry, arguments: list[str]) -> None:
    from importlib.util import find_spec

    from elelem.host.errors import HostError
    from elelem.host.flags import Parser

    about = "Speak the Agent Client Protocol on stdin and stdout. An editor starts this."
    Parser("acp", about).parse_args(arguments)
    if not find_spec("acp"):
        raise HostError("editors need an extra: run `pip install '.[acp]'` in elelem's checkout")
    from elelem.acp.stdio import serve

    await serve(registry.host)
