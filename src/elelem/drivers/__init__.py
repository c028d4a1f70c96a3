"""Drivers for the three wire protocols, and decorators that wrap any driver."""

from typing import TYPE_CHECKING

from elelem.base.imports import import_quickly

if TYPE_CHECKING:
    from elelem.drivers.clouds.azure import Azure
    from elelem.drivers.clouds.bedrock import Bedrock
    from elelem.drivers.clouds.vertex import Vertex
    from elelem.drivers.decorator import Decorator
    from elelem.drivers.http import Anthropic, OpenAIChat, OpenAIResponses
    from elelem.drivers.models import MODELS
    from elelem.drivers.quirks import SERVICES, Quirks
    from elelem.drivers.retry import Retry
    from elelem.drivers.text_tools import TextTools
    from elelem.engine.driver import Delta, Driver, Finish, ModelRequest, ToolSpec
    from elelem.engine.profile import ModelProfile

__all__ = [
    "MODELS",
    "SERVICES",
    "Anthropic",
    "Azure",
    "Bedrock",
    "Decorator",
    "Delta",
    "Driver",
    "Finish",
    "ModelProfile",
    "ModelRequest",
    "OpenAIChat",
    "OpenAIResponses",
    "Quirks",
    "Retry",
    "TextTools",
    "ToolSpec",
    "Vertex",
]

_HOMES = {
    "drivers.clouds.azure": ("Azure",),
    "drivers.clouds.bedrock": ("Bedrock",),
    "drivers.clouds.vertex": ("Vertex",),
    "drivers.decorator": ("Decorator",),
    "drivers.http": ("Anthropic", "OpenAIChat", "OpenAIResponses"),
    "drivers.models": ("MODELS",),
    "drivers.quirks": ("SERVICES", "Quirks"),
    "drivers.retry": ("Retry",),
    "drivers.text_tools": ("TextTools",),
    "engine.driver": ("Delta", "Driver", "Finish", "ModelRequest", "ToolSpec"),
    "engine.profile": ("ModelProfile",),
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_quickly(f"elelem.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
