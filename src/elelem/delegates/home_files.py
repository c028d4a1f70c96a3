"""An agent's own files in the user's home folder."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

_XDG = {
    ".config": "XDG_CONFIG_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
}
_TEXT_LIMIT = 1 << 20


class HomeFiles(Struct, frozen=True, kw_only=True):
    """Globs, from the home folder. A confined agent has a home of its own, made from these."""

    settings: tuple[str, ...] = ()  # it reads them; what it writes there is dropped
    logins: tuple[str, ...] = ()  # JSON files, in which it may refresh its tokens
    sessions: tuple[str, ...] = ()  # new files that are kept, for the user to resume
    moved_by: dict[str, str] = {}  # a path, and "VARIABLE" or "VARIABLE/name" that replaces it

    @property
    def variables(self) -> set[str]:
        """Those that would lead the agent out of its own home."""
        return {place.partition("/")[0] for place in (_XDG | self.moved_by).values()}

    def place(self, name: str, env: Mapping[str, str]) -> Path:
        """Where the user really keeps what is at `name` in a home folder."""
        base, _, rest = self._split(name, env)
        return base / rest

    def find(self, globs: tuple[str, ...], env: Mapping[str, str]) -> Iterator[tuple[str, Path]]:
        """Each match's name in a home folder, and its real path."""
        for glob in globs:
            base, start, rest = self._split(glob, env)
            for path in sorted(base.glob(rest)) if rest else [base]:
                if os.path.exists(path):
                    yield str(start / path.relative_to(base)), path.resolve()

    def _split(self, name: str, env: Mapping[str, str]) -> tuple[Path, Path, str]:
        for start, place in (self.moved_by | _XDG).items():
            variable, _, below = place.partition("/")
            if f"{name}/".startswith(f"{start}/") and os.path.isabs(env.get(variable, "")):
                return Path(env[variable], below), Path(start), name[len(start) + 1 :]
        return Path(env.get("HOME") or Path.home()), Path(), name


def text_of(path: Path) -> str:
    """A settings file's text, or nothing if it is not such a file."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            return file.read(_TEXT_LIMIT)
    return ""
