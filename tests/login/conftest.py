import os

import pytest

from elelem.base import key_file, secrets
from elelem.host.keys import store
from support.keyrings import FakeKeyring


@pytest.fixture
def at_home(user, monkeypatch):
    """Give this process the user's environment."""
    for name in list(os.environ):
        if not name.startswith("PYTEST"):
            monkeypatch.delenv(name)
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(store, "_fetched", {})


@pytest.fixture
def stored(user):
    """Put a key in the user's file, as `login` does where there is no keyring."""

    def put(name, key, address=""):
        entry = key_file.StoredKey(secrets.digest_of(key), len(key), key, address=address)
        return user.write("~/.local/state/elelem/keys/keys.json", key_file.encoded({name: entry}))

    return put


@pytest.fixture
def keyring(user, tmp_path):
    fake = FakeKeyring(tmp_path / "keyring")
    user.env |= fake.env
    return fake
