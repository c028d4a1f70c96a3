"""A keyring of the test's own: a back end that keeps its keys in a file, and logs each import."""

import json

_BACKEND = """
import json, pathlib
from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked

folder = pathlib.Path(__file__).parent
(folder / "loaded").touch()


class Keyring(KeyringBackend):
    priority = 1

    def _held(self):
        if (folder / "locked").exists():
            raise KeyringLocked("Failed to unlock the collection!")
        return json.loads((folder / "held").read_text())

    def get_password(self, service, name):
        return self._held().get(name)

    def set_password(self, service, name, key):
        (folder / "held").write_text(json.dumps(self._held() | {name: key}))

    def delete_password(self, service, name):
        kept = {each: key for each, key in self._held().items() if each != name}
        (folder / "held").write_text(json.dumps(kept))
"""


class FakeKeyring:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        (folder / "fake_keyring.py").write_text(_BACKEND)
        (folder / "held").write_text("{}")
        self.folder, self.loaded, self.lock = folder, folder / "loaded", folder / "locked"
        self.env = {"PYTHONPATH": str(folder), "PYTHON_KEYRING_BACKEND": "fake_keyring.Keyring"}

    @property
    def held(self):
        return json.loads((self.folder / "held").read_text())
