"""One project's folder, and what elelem has stored about it."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from zlib import adler32, crc32

from elelem.base import key_file
from elelem.base.folders import cache_folder, state_folder
from elelem.base.secrets import Redactor
from elelem.host.errors import HostError
from elelem.host.settings import FileSettings
from elelem.host.store.database import Database
from elelem.host.store.trust import Trust

if TYPE_CHECKING:
    from elelem.host.store.changes import Changes
    from elelem.host.store.conversations import Conversations


def key_of(root: Path) -> str:
    path = os.fsencode(root)
    return f"{crc32(path):08x}{adler32(path):08x}"


class Project:
    """The part of a Host that knows nothing of settings, plugins or Sessions."""

    def __init__(self, root: Path | str | None = None) -> None:
        named = Path(root or os.environ.get("CODER_ALLOWED_DIRECTORY") or ".").expanduser()
        try:
            self.root = named.resolve()
        except FileNotFoundError:
            raise HostError("the current folder has been deleted; cd to your project") from None
        if not self.root.is_dir():
            cure = "name the project's folder" if root else "check CODER_ALLOWED_DIRECTORY"
            raise HostError(f"{self.root} is not a folder; {cure}")
        self.user_dir = Path.home() / ".agents"
        self.state_dir, self.cache_dir = state_folder(), cache_folder()
        self.database = Database(self.state_dir / "state.db")
        self.trust = Trust(self.root, self.database)

    @cached_property
    def redact(self) -> Redactor:
        """`redact(text)` is the text with the environment's keys and the stored ones blanked."""
        key_file.learn_all()
        return Redactor()

    @cached_property
    def project_key(self) -> str:
        """A name for this project's own folders under the state and cache folders."""
        return key_of(self.root)

    @property
    def project_state_dir(self) -> Path:
        """This project's own folder in elelem's state folder, made at first use."""
        self.database.run("SELECT 1")  # makes the state folder, or says how to choose another
        folder = self.state_dir / "projects" / self.project_key
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def output_dir(self) -> str:
        """Where the whole of a result that was cut is kept. It may not exist yet."""
        return f"{os.path.realpath(self.state_dir / 'projects' / self.project_key)}/output"

    @cached_property
    def conversations(self) -> Conversations:
        """The saved conversations, with `list()`, `open(id)` and `latest()`."""
        from elelem.host.store.conversations import Conversations

        return Conversations(self.database, self.root, self.redact)

    @cached_property
    def changes(self) -> Changes:
        """What turns have changed, with `latest()`, `diff()`, `undo()` and `redo()`."""
        from elelem.host.store.changes import Changes

        private = self.state_dir, self.cache_dir
        return Changes(self.database, self.root, self.project_state_dir, private, self._undo_limit)

    def project_above(self) -> Path | None:
        """The nearest folder above this one in which turns have been recorded."""
        stores = ((up, self.state_dir / "projects" / key_of(up)) for up in self.root.parents)
        return next((up for up, store in stores if any(store.glob("undo/*/about"))), None)

    def _undo_limit(self) -> float:
        return FileSettings().undo_limit
