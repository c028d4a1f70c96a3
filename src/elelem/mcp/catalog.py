"""What a server offers, as plain data."""

from __future__ import annotations

from typing import Any

from msgspec import Struct


class RemoteTool(Struct, frozen=True):
    name: str
    description: str
    schema: dict[str, Any]


class RemotePrompt(Struct, frozen=True):
    name: str
    description: str
    arguments: dict[str, bool]  # whether each is required


class Catalog(Struct, frozen=True):
    """In order of name, whatever order the server gave."""

    tools: tuple[RemoteTool, ...] = ()
    prompts: tuple[RemotePrompt, ...] = ()
    has_resources: bool = False
    instructions: str = ""
