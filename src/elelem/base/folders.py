"""Where elelem keeps its own files, and where a project's repository begins."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path


def state_folder(env: Mapping[str, str] = os.environ) -> Path:
    return _folder(env, "XDG_STATE_HOME", ".local/state")


def cache_folder(env: Mapping[str, str] = os.environ) -> Path:
    return _folder(env, "XDG_CACHE_HOME", ".cache")


def keys_folder(env: Mapping[str, str] = os.environ) -> Path:
    return state_folder(env) / "keys"


def key_places(env: Mapping[str, str] = os.environ) -> list[str]:
    """Real paths that give access to stored keys: elelem's file, keyrings' files and the bus."""
    data = _folder(env, "XDG_DATA_HOME", ".local/share").parent
    runtime = env.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    places = [
        *(keys_folder(env), keys_folder({"HOME": env.get("HOME", "")})),
        *(data / name for name in ("keyrings", "kwalletd", "python_keyring")),
        *(Path(runtime, name) for name in ("bus", "keyring")),
        *re.findall(r"\bpath=([^,;]+)", env.get("DBUS_SESSION_BUS_ADDRESS", "")),
    ]
    return [os.path.realpath(place) for place in places if os.path.isabs(place)]


def repository_top(folder: Path) -> Path | None:
    """The nearest folder at or above this one that has a `.git`."""
    chain = (folder, *folder.parents)
    return next((each for each in chain if os.path.lexists(each / ".git")), None)


def current_branch(folder: Path) -> str | None:
    """Read from the files, since starting git would cost every prompt some milliseconds."""

    def line_after(prefix: str, file: Path) -> str:
        if not file.is_file():  # a pipe would block
            return ""
        with file.open(errors="replace") as text:
            line = text.readline(4096).strip()
        return line.removeprefix(prefix) if line.startswith(prefix) else ""

    with contextlib.suppress(OSError, ValueError):
        if top := repository_top(folder):
            git = top / (line_after("gitdir: ", top / ".git") or ".git")
            branch = line_after("ref: refs/heads/", git / "HEAD")
            if re.fullmatch(r"\S{1,200}", branch) and branch != ".invalid":  # as reftable has it
                return branch
    return None


def size_of(folder: Path) -> int:
    """The bytes in the files under it. Those that vanish or cannot be seen count for nothing."""
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size


def _folder(env: Mapping[str, str], variable: str, default: str) -> Path:
    """A relative value is ignored, as the XDG rules say: it would lead into the project."""
    named = env.get(variable, "")
    base = named if os.path.isabs(named) else Path(env.get("HOME") or Path.home(), default)
    return Path(base, "elelem")
