"""The system's keyring, asked from a process that loads nothing from the project.

`keyring` imports whatever its settings and the import path name, and may wait for a person.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import msgspec

from elelem.base import programs
from elelem.host.errors import HostError
from elelem.host.text import one_line
from elelem.workspace.writable_folders import WritableFolders

SECONDS = 120  # enough to type the password that unlocks it
_CHILD = (sys.executable, "-P", str(Path(__file__).with_name("keyring_child.py")))


class KeyringFailure(HostError):
    """There is a keyring, but it is locked or broken."""


class KeyringAnswer(msgspec.Struct, frozen=True):
    exists: bool = True  # whether there is a keyring
    key: str = ""  # what it held, or for "set" holds now
    error: str = ""


class SystemKeyring:
    def __init__(self, root: Path, granted: tuple[str, ...] = ()) -> None:
        self._root, self._writable = root, WritableFolders(root, granted)

    def ask(
        self, action: Literal["get", "set", "delete"], name: str, key: str = ""
    ) -> KeyringAnswer:
        try:
            done = subprocess.run(
                _CHILD,
                input=msgspec.json.encode([action, name, key]),
                capture_output=True,
                cwd="/",
                env=self._environment(),
                timeout=SECONDS,
            )
            answer = msgspec.json.decode(done.stdout, type=KeyringAnswer)
        except subprocess.TimeoutExpired:
            answer = KeyringAnswer(error=f"no answer in {SECONDS} seconds")
        except msgspec.DecodeError:
            answer = KeyringAnswer(error=f"its process ended with status {done.returncode}")
        if answer.error:
            cause = one_line(answer.error.replace(key, "[the key]") if key else answer.error)
            raise KeyringFailure(f"the system's keyring is locked or failing ({cause})")
        return answer

    def _environment(self) -> dict[str, str]:
        env = os.environ | {"PATH": programs.path_outside(self._root)}
        for name in ("PYTHONPATH", "XDG_CONFIG_HOME"):
            folders = env.pop(name, "").split(os.pathsep)
            if kept := [f for f in folders if os.path.isabs(f) and not self._writable.reach(f)]:
                env[name] = os.pathsep.join(kept)
        return env
