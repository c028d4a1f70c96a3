"""Under which name a provider's key is stored, and so where it may be sent.

A stored key stands in for a variable, and goes exactly where that variable's value would. The key
of a provider that names no variable goes only to the server that it was given for.
"""

import os
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from elelem.base import key_file
from elelem.host.errors import HostError


class KeySlot(Struct, frozen=True):
    provider: str
    name: str
    variables: tuple[str, ...]  # each of which wins over a stored key
    address: str  # the only server that may get the key; "" if `name` is a variable's

    @classmethod
    def of(cls, provider: str, row: Mapping[str, Any]) -> "KeySlot":
        variables = tuple(str(row[field]) for field in ("key_env", "token_env") if row.get(field))
        if row.get("key_env"):
            return cls(provider, variables[0], variables, "")
        url_env = url_variable(provider, str(row.get("url_env", "")))
        url = variable(url_env) or str(row.get("base_url") or "")
        server = re.sub(r"(?s)^(\w+://)?(?:[^/?#]*@)?([^/?#]*).*", r"\1\2", url).lower()
        return cls(provider, f"providers.{provider}", variables, server)

    @property
    def is_variable(self) -> bool:
        return self.name in self.variables

    def winning_variable(self) -> str | None:
        return next(filter(variable, self.variables), None)

    def stored(self) -> key_file.StoredKey | None:
        return listed().get(self.name)

    def has_key(self) -> bool:
        """Whether one is stored that may be used. The keyring is not asked."""
        stored = self.stored()
        return stored is not None and stored.address == self.address


def listed() -> dict[str, key_file.StoredKey]:
    try:
        return key_file.read()
    except ValueError as error:
        raise HostError(str(error)) from None


def url_variable(provider: str, url_env: str) -> str:
    """The variable that gives the provider's address, or else the one for the user to set."""
    usual = f"{provider.upper().replace('-', '_')}_BASE_URL"
    return next(filter(variable, (url_env, usual)), url_env or usual)


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()
