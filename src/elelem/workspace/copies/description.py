"""What a private copy stands in for, kept beside it so that everything follows from its path.

    worktree-XXXX/
        copy.json     the description, locked for as long as the copy is open
        store/        the copy's snapshots
        support/      start-up hooks, and stand-ins for virtual environments outside the project
        tree/NAME/    the copy of the repository, which is all that commands can write to

A description opens folders to commands, so it counts only while it is locked: a cloned project
can bring such files along, but not a lock.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from elelem.base.locks import is_held
from elelem.workspace.subpaths import inside

PREFIX = "worktree-"
FILE_NAME = "copy.json"

HOOK_VARIABLE = "ELELEM_PYTHON_HOOK"
_HOME = r"~|\$HOME|\$\{HOME\}"
_REST_OF_PATH = r"""(?:\\ |[^\s"'`:;|&<>(),])*"""


class CopyDescription(msgspec.Struct, frozen=True):
    """Paths are real and absolute. A copy of a copy stands in for both, and shares for both."""

    top: str  # of the copied repository
    support: str
    originals: list[str]  # the folders that `top` stands in for
    shared: list[str]  # dependencies and git objects, used where they lie and only read
    environments: dict[str, str]  # virtual environments elsewhere, and their stand-ins
    python_hooks: list[str]  # folders with a `sitecustomize`: this copy's, then outer copies'
    has_virtualenv: bool = False  # in the project
    node_hook: str | None = None
    import_roots: list[str] = []  # folders of the originals that editable installs may name

    def holds(self, path: str) -> bool:
        return inside(path, self.top) or inside(path, self.support)

    def shares(self, path: str) -> bool:
        return any(inside(path, folder) for folder in self.shared)

    def is_original(self, path: str) -> bool:
        return not self.holds(path) and any(inside(path, folder) for folder in self.originals)

    def twin(self, path: str) -> str:
        """The copy's path for one in the original. Any other path stays as it is."""
        if not self.holds(path):
            for original in self.originals:
                if inside(path, original):
                    return self.top + path[len(original) :]
        return path

    def other_names(self, path: str) -> list[str]:
        """What else a rule may call `path`: rules start at either root."""
        if inside(path, self.top):
            return [original + path[len(self.top) :] for original in self.originals]
        return [self.twin(path)] if self.is_original(path) else []

    def translate(self, path: str) -> str:
        """What an absolute path means in the copy, even if it enters the project by a link."""
        names = path.split("/")
        for count in range(2, len(names) + 1):
            start = os.path.realpath("/".join(names[:count]))
            whole = "/".join([start, *names[count:]])
            if start in self.environments:
                meant = self.environments[start] + whole[len(start) :]
                return meant if os.path.lexists(meant) else path
            if self.is_original(start):
                meant = self.twin(whole)
                is_dependency = self.shares(whole) and not os.path.lexists(meant)
                return path if is_dependency or self.holds(whole) else meant
        return path

    def translate_text(self, text: str) -> str:
        """`text`, with its paths into the project leading into the copy."""
        home = os.path.expanduser("~")
        # Spelt out, as they may hold a space.
        from_home = [o[len(home) :] for o in self.originals if inside(o, home)]
        spellings = [
            *map(re.escape, self.originals),
            *(f"(?:{_HOME}){re.escape(o)}" for o in from_home),
        ]
        starts = "|".join([*spellings, _HOME, "(?=/)"])
        paths = re.compile(rf"(?<![\w.~/}})*-])(?:{starts}){_REST_OF_PATH}")
        return paths.sub(lambda found: self._translate_word(found[0]), text)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env` for a program that works in the copy."""
        mapped = {name: self._translate_variable(name, value) for name, value in env.items()}
        hook = mapped[HOOK_VARIABLE] = self.python_hooks[0]
        mapped["PYTHONPATH"] = os.pathsep.join(filter(None, (hook, mapped.get("PYTHONPATH"))))
        if self.has_virtualenv or "UV_PROJECT_ENVIRONMENT" in env:
            mapped["UV_NO_SYNC"] = "1"  # uv overlooks shared packages, and would fetch them again
        if self.node_hook:
            required = f"--require {msgspec.json.encode(self.node_hook).decode()}"
            mapped["NODE_OPTIONS"] = f"{required} {env.get('NODE_OPTIONS', '')}".strip()
        return mapped

    def _translate_word(self, word: str) -> str:
        home = os.path.expanduser("~")
        path = re.sub(rf"^(?:{_HOME})(?=/|$)", lambda _: home, word).replace("\\ ", " ")
        if not path.startswith("/") or "\0" in path or (meant := self.translate(path)) == path:
            return word
        # For a project at /app, `/app/login` is more likely a route than a file yet to be made.
        if "/" + path.split("/")[1] in self.originals and not os.path.lexists(meant):
            return word
        return meant.replace(" ", "\\ ") if "\\ " in word else meant

    def _translate_variable(self, name: str, value: str) -> str:
        if name == "HOME" or name.startswith("XDG_"):
            return value
        entries = []
        for entry in value.split(os.pathsep):
            meant = self.translate(entry) if entry.startswith("/") else entry
            # An ignored folder of tools is not copied, and its programs may still be needed.
            entries.append(entry if name == "PATH" and not os.path.isdir(meant) else meant)
        return os.pathsep.join(entries)


def describe(folder: Path) -> CopyDescription | None:
    """The description of the open copy that the real path `folder` lies in, if there is one."""
    for home in folder.parents:
        if home.name.startswith(PREFIX) and folder.is_relative_to(home / "tree"):
            file = home / FILE_NAME
            if file.is_file() and not file.is_symlink() and is_held(file):
                return decode(file.read_bytes())
    return None


def encode(description: CopyDescription) -> bytes:
    import json  # unlike msgspec, it can spell a path that is not UTF-8

    return json.dumps(msgspec.structs.asdict(description)).encode()


def decode(data: bytes) -> CopyDescription:
    import json

    return CopyDescription(**json.loads(data))
