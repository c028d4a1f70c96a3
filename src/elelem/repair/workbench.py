"""The private copy in which changes are tried."""

import contextlib
import os
import time
from collections.abc import Iterator

from msgspec import Struct

from elelem.proof.change.project_files import read_file
from elelem.proof.check import CheckResult, run_check
from elelem.proof.locating.project_code import ProjectCode
from elelem.proof.runners.probe import Watch
from elelem.proof.trial_copy import FileVersion, replace_files
from elelem.repair.candidates import Candidate
from elelem.workspace.shell import Shell

_LONGER_WHILE_IT_PRINTS = 15
_MEMORY_KIB = 2 << 20  # for each process of a try, since an endless loop may fill a list


class Deadline(Struct, frozen=True):
    at: float

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(time.monotonic() + seconds)

    @property
    def left(self) -> float:
        return max(self.at - time.monotonic(), 0)

    def or_after(self, seconds: float) -> "Deadline":
        return Deadline(min(self.at, time.monotonic() + seconds))


class Workbench:
    def __init__(self, shell: Shell, command: str, deadline: Deadline) -> None:
        self.root, self.command, self.deadline = shell.workspace.root, command, deadline
        self._shell, self._stamp = shell, 0

    async def run(
        self, watch: Watch, seconds: float, *, patience: float | None = None
    ) -> CheckResult:
        timeout = max(min(seconds, self.deadline.left), 0.1)
        return await run_check(
            self._shell, self.command, timeout=timeout, watch=watch, patience=patience
        )

    async def passes(self, seconds: float, *, in_python: bool) -> bool | None:
        """The check as it is, with no probe. None if it printed nothing for `seconds`.

        It may take far longer than it did, once it gets past what stopped it.
        Other languages reserve far more memory than they use, so only Python's is limited.
        """
        command = f"ulimit -d {_MEMORY_KIB} 2>/dev/null; " * in_python + self.command
        timeout = max(min(_LONGER_WHILE_IT_PRINTS * seconds, self.deadline.left), 0.1)
        run = await self._shell.run(command, timeout=timeout, patience=seconds, cwd=self.root)
        return None if run.timed_out else run.ok

    @contextlib.contextmanager
    def with_change(self, candidate: Candidate) -> Iterator[None]:
        path = candidate.file.path
        self._write(path, candidate.as_stored())
        try:
            yield
        finally:
            self._write(path, candidate.file.stored)

    def read(self, path: str) -> bytes | None:
        return read_file(self.root, path)

    def code(self) -> ProjectCode:
        return ProjectCode(self._shell.workspace)

    def _write(self, path: str, content: bytes) -> None:
        place = self.root / path
        mode = os.lstat(place).st_mode & 0o777 if self.read(path) is not None else 0o644
        replace_files(self.root, {path: FileVersion(content, mode)})
        if path.endswith(".py"):  # or bytecode of the same size and second would be trusted
            self._stamp = max(self._stamp, int(time.time())) + 1
            os.utime(place, (self._stamp, self._stamp), follow_symlinks=False)
