"""The driver for a provider's row that names a `cloud`."""

from typing import Any

from msgspec.structs import replace

from elelem.drivers.clouds.azure import Azure
from elelem.drivers.clouds.bedrock import Bedrock
from elelem.drivers.clouds.driver import CloudDriver
from elelem.drivers.clouds.sign_in import CloudNotSetUp
from elelem.drivers.clouds.vertex import Vertex
from elelem.host.errors import HostError
from elelem.host.settings_tables import CLOUD_FIELDS, ProviderRow

_KINDS: dict[str, type[CloudDriver]] = {"bedrock": Bedrock, "vertex": Vertex, "azure": Azure}


def cloud_driver(row: ProviderRow, chosen_protocol: str | None, **options: Any) -> CloudDriver:
    """`options` are those that any other driver would be given."""
    assert row.cloud
    kind = _KINDS[row.cloud]
    options |= {field: getattr(row, field) for field in CLOUD_FIELDS[row.cloud]}
    options["protocol"] = "openai-chat" if chosen_protocol == "openai" else chosen_protocol
    usual = kind.usual_wire(options["model"])[1]
    options["quirks"] = replace(usual, **row.quirks) if row.quirks else None
    try:
        return kind(**options)
    except CloudNotSetUp as error:
        raise HostError(str(error)) from None
