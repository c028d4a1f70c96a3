"""The stored key of a provider's row. A run that has its key in a variable never looks for one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from elelem.host.keys.slots import KeySlot

if TYPE_CHECKING:
    from elelem.host.host import Host


def key_slots(rows: dict[str, dict[str, Any]]) -> dict[str, KeySlot]:
    return {name: KeySlot.of(name, row) for name, row in rows.items()}


def has_stored_key(name: str, row: dict[str, Any]) -> bool:
    return KeySlot.of(name, row).has_key()


def stored_key(host: Host, name: str, row: dict[str, Any]) -> str:
    from elelem.host.keys.store import KeyStore

    return KeyStore(host.root, host.settings.add_dirs).fetch(KeySlot.of(name, row))
