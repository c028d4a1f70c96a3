"""Where a verb lets the user choose a provider."""

from elelem.host.host import Host
from elelem.host.no_provider import can_offer


def offer_choices(host: Host) -> None:
    """On a terminal, have the user choose a missing provider. Call it before a Session opens."""
    first_run = host.registry.get_service("first_run")
    if first_run and can_offer(host.default_provider()):
        first_run()
