"""The flags that a turn or a durable run began with, so that another process can go on with it."""

import os
from pathlib import Path

from elelem.host.errors import HostError
from elelem.host.flags import Flags
from elelem.host.loading import names_a_file
from elelem.host.settings import FLAG_NAMES
from elelem.host.store.trust import file_digest

_FOR_ONE_COMMAND = ("json", "latest", "resume")


def lasting(flags: Flags) -> Flags:
    """The flags that are worth saving, in a form that means the same in any working directory."""
    kept = {name: value for name, value in flags.items() if name not in _FOR_ONE_COMMAND}
    if "add_dirs" in kept:
        kept["add_dirs"] = [_absolute(folder) for folder in kept["add_dirs"]]
    if "plugins" in kept:
        kept["plugins"] = [_absolute(n) if names_a_file(n) else n for n in kept["plugins"]]
    return kept


def resumed(saved: Flags, given: Flags) -> Flags:
    """The saved flags, under those that are given now."""
    # A turn saves each plugin's digest: it may have rewritten one, and a plugin runs unconfined.
    if "plugins" not in given and isinstance(saved.get("plugins"), dict):
        for path, digest in saved["plugins"].items():
            if digest and os.path.isfile(path) and file_digest(Path(path)) != digest:
                raise HostError(
                    f"{path} has changed since the turn began; read it, then name it with --plugin"
                )
        saved = saved | {"plugins": list(saved["plugins"])}
    if given.get("provider", saved.get("provider")) != saved.get("provider"):
        saved = {name: value for name, value in saved.items() if name != "model"}
    # A program could once save a misspelt flag, which had no effect then either.
    return {name: value for name, value in saved.items() if name in FLAG_NAMES} | given


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
