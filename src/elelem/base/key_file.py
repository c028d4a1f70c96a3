"""The file that lists the stored keys. It holds a key itself only where there is no keyring."""

from pathlib import Path
from typing import Literal

import msgspec

from elelem.base import secrets
from elelem.base.folders import keys_folder

MAX_FILE_BYTES = 4 << 20


class StoredKey(msgspec.Struct, frozen=True, omit_defaults=True):
    digest: str  # with `length`, lets the secret filter know the key without the keyring
    length: int
    key: str = ""
    in_keyring: bool = False  # beside a `key`, it means that an earlier one may be left there
    address: str = ""  # if it may be sent only there

    def __repr__(self) -> str:
        return "StoredKey(…)"


class _Version(msgspec.Struct):
    version: int


class _Content(msgspec.Struct):
    version: Literal[1]
    keys: dict[str, StoredKey]


def path() -> Path:
    return keys_folder() / "keys.json"


def read() -> dict[str, StoredKey]:
    """By name. The secret filter learns them. A ValueError says what is wrong with the file."""
    file = path()
    try:
        with file.open("rb") as opened:
            text = opened.read(MAX_FILE_BYTES).decode("utf-8-sig", "replace")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise ValueError(f"{file} cannot be read ({error.strerror}); make it yours") from None
    try:
        version = msgspec.json.decode(text, type=_Version).version
        keys = {} if version > 1 else msgspec.json.decode(text, type=_Content).keys
    except (msgspec.DecodeError, RecursionError):
        secrets.learn_in_passing(secrets.random_words(text))
        raise ValueError(f"{file} is damaged; delete it, and run `elelem login` again") from None
    if version > 1:
        secrets.learn_in_passing(secrets.random_words(text))
        raise ValueError(f"{file} is from a newer elelem (version {version}); upgrade elelem")
    for name, stored in keys.items():
        if stored.key:
            learn(name, stored.key)
        else:
            secrets.expect(stored.digest, stored.length)
    return keys


def encoded(keys: dict[str, StoredKey]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(_Content(1, keys))) + b"\n"


def learn(name: str, key: str) -> None:
    if secrets.can_be_blanked(key):
        secrets.learn({f"the stored {name}": key})


def learn_all() -> None:
    """A fault in the file is reported by whatever needs a key from it."""
    try:
        read()
    except ValueError:
        return
