"""The home folder of one confined run, so that the agent cannot change the user's settings."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

from elelem.delegates.home_files import HomeFiles
from elelem.delegates.logins import LentDatabase, LentFile
from elelem.workspace.sandbox.policy import TOOLCHAINS

_SYNC_SECONDS = 0.25


class PrivateHome:
    def __init__(self, folder: Path, files: HomeFiles, env: Mapping[str, str]) -> None:
        self.folder, self._files, self._env = folder, files, env
        self._logins: list[LentFile | LentDatabase] = []

    @contextlib.asynccontextmanager
    async def furnished(self, on_note: Callable[[str], None]) -> AsyncIterator[None]:
        """Whatever ran in the folder must have ended when this is left."""
        syncing = asyncio.create_task(self._keep_logins_current())
        try:
            self._furnish()
            yield
        finally:
            syncing.cancel()
            for step in (*(login.close for login in self._logins), self._keep_sessions):
                try:
                    step()
                except OSError as error:
                    on_note(f"The agent's login or session was not saved: {error}")

    def _furnish(self) -> None:
        self.folder.mkdir()
        for name, real in self._files.find(self._files.logins, self._env):
            kind = LentDatabase if real.suffix == ".db" else LentFile
            self._logins.append(kind(real, self._room_for(name)))
        for name, real in self._files.find(self._files.settings, self._env):
            if os.path.lexists(copy := self._room_for(name)):
                continue
            if real.is_file():  # a copy, since programs rewrite their settings as they start
                shutil.copy2(real, copy)
            else:
                copy.symlink_to(real)
        for name in TOOLCHAINS:
            real = Path(self._env.get("HOME") or Path.home(), name)
            if os.path.exists(real) and not os.path.lexists(self.folder / name):
                self._room_for(name).symlink_to(real)

    def _room_for(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    async def _keep_logins_current(self) -> None:
        while self._logins:
            await asyncio.sleep(_SYNC_SECONDS)
            for login in self._logins:
                with contextlib.suppress(OSError):  # tried again, and reported at the end
                    login.sync()

    def _keep_sessions(self) -> None:
        for glob in self._files.sessions:
            for path in self.folder.glob(glob):
                kept = self._files.place(str(path.relative_to(self.folder)), self._env)
                if path.is_file() and path.resolve() == path and not os.path.lexists(kept):
                    kept.parent.mkdir(0o700, parents=True, exist_ok=True)
                    kept.touch(0o600)
                    shutil.copyfile(path, kept)
