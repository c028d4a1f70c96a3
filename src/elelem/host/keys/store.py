"""Fetch, save and remove stored keys."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from elelem.base import key_file, secrets
from elelem.base.key_file import StoredKey
from elelem.host.errors import HostError
from elelem.host.keys.slots import KeySlot, listed

if TYPE_CHECKING:
    from elelem.host.keys.system_keyring import SystemKeyring

IN_KEYRING = "the system's keyring"
_WITHOUT_KEYRING = "PYTHON_KEYRING_BACKEND=keyring.backends.null.Keyring"
_fetched: dict[tuple[str, str], str] = {}  # by name and digest, so that a new login is noticed


def place_of(stored: StoredKey) -> str:
    return str(key_file.path()) if stored.key else IN_KEYRING


def source_of(slot: KeySlot) -> str:
    """Where the provider's key comes from, or "". The keyring is not asked."""
    if variable := slot.winning_variable():
        return f"key from {variable}"
    return f"key in {place_of(stored)}" if (stored := slot.stored()) else ""


class KeyStore:
    """The user's keys. Nothing is loaded from `root`, nor from the folders `granted` with it."""

    def __init__(self, root: Path, granted: tuple[str, ...] = ()) -> None:
        self._root, self._granted = root, granted

    @cached_property
    def _keyring(self) -> SystemKeyring:
        from elelem.host.keys.system_keyring import SystemKeyring

        return SystemKeyring(self._root, self._granted)

    def fetch(self, slot: KeySlot) -> str:
        """The key, or "" if none is stored."""
        if (stored := slot.stored()) is None:
            return ""
        again = f"run `elelem login {slot.provider}` again, or `elelem logout {slot.provider}`"
        if stored.address != slot.address:
            raise HostError(
                f"the stored key of {slot.provider} is for {stored.address}, and is not sent to "
                f"{slot.address or 'another address'}; {again}"
            )
        if key := stored.key or _fetched.get((slot.name, stored.digest)):
            return key
        instead = f", or set {slot.name}" * slot.is_variable
        try:
            answer = self._keyring.ask("get", slot.name)
        except HostError as error:
            raise HostError(f"{error}; unlock it{instead}") from None
        if not answer.key:
            fault = "no longer holds it" if answer.exists else "cannot be reached from here"
            raise HostError(
                f"the key of {slot.provider} was stored in {IN_KEYRING}, which {fault}; "
                f"{again}{instead}"
            )
        key_file.learn(slot.name, answer.key)
        _fetched[slot.name, stored.digest] = answer.key
        return answer.key

    def save(self, slot: KeySlot, key: str) -> StoredKey:
        key_file.learn(slot.name, key)
        with _editing() as keys:
            try:
                has_keyring = self._keyring.ask("set", slot.name, key).exists
            except HostError as error:
                raise HostError(
                    f"{error}, so the key was not stored; unlock it, or keep the key in a file: "
                    f"{_WITHOUT_KEYRING} elelem login {slot.provider}"
                ) from None
            keys[slot.name] = StoredKey(
                digest=secrets.digest_of(key),
                length=len(key),
                key="" if has_keyring else key,
                in_keyring=has_keyring or (slot.name in keys and keys[slot.name].in_keyring),
                address=slot.address,
            )
            return keys[slot.name]

    def remove(self, slot: KeySlot) -> list[str]:
        """Returns the places that held it. The keyring is asked whatever the list says."""
        with _editing() as keys:
            stored = keys.pop(slot.name, None)
        places = [place_of(stored)] if stored and stored.key else []
        try:
            answer = self._keyring.ask("delete", slot.name)
            if stored and stored.in_keyring and not answer.exists:
                raise HostError(f"{IN_KEYRING} cannot be reached from here")
        except HostError as error:
            raise HostError(
                f"elelem no longer uses a stored key for {slot.provider}, but {error}, and may "
                f"hold a copy; run `elelem logout {slot.provider}` again where it is unlocked"
            ) from None
        return [*places, IN_KEYRING] if answer.key else places


@contextlib.contextmanager
def _editing() -> Iterator[dict[str, StoredKey]]:
    """One process at a time. The file is written whole, and is removed when it lists nothing."""
    from elelem.base.locks import locked
    from elelem.workspace.writing import whole

    file = key_file.path()
    try:
        for folder in (file.parent.parent, file.parent):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        with locked(file.parent):
            keys = listed()
            yield keys
            if not keys:
                file.unlink(missing_ok=True)
                return
            with contextlib.suppress(FileNotFoundError):
                os.chmod(file, 0o600)  # a new version would keep a looser mode
            whole.save(file, key_file.encoded(keys), mode=0o600)
    except OSError as error:
        raise HostError(
            f"{file} could not be written ({error.strerror}); "
            "correct that, or set XDG_STATE_HOME to another folder"
        ) from None
