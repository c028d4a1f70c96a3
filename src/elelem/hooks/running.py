"""Runs one hook's command, in a sandbox of its own or outside."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

from elelem.base import programs
from elelem.base.processes import run_program
from elelem.base.secrets import is_declared, without_secrets
from elelem.hooks.config import Hook
from elelem.hooks.placement import needs_to_read
from elelem.host.session import Session
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.shell import Shell
from elelem.workspace.writable_folders import WritableFolders

MAX_OUTPUT_BYTES = 16 << 20
_LEAD_TO_CODE = ("PYTHONPATH", "NODE_PATH", "NODE_OPTIONS", "BASH_ENV", "RUBYLIB", "PERL5LIB")


class Ended(NamedTuple):
    status: int | None  # None if it did not run to its end
    stdout: str = ""
    stderr: str = ""
    notes: tuple[str, ...] = ()  # what the sandbox refused, or that time ran out


class HookRunner:
    def __init__(self, session: Session) -> None:
        self._session = session
        workspace = session.workspace
        self.writable = WritableFolders(
            session.host.root, map(str, (workspace.root, *workspace.extra_dirs))
        )
        self._shells: dict[object, Shell] = {}

    async def run(
        self, hook: Hook, given: dict[str, Any], transcript: bytes, *, confined: bool
    ) -> Ended:
        try:
            shell = self._shell_for(hook) if confined else None
            folder = shell.tmp if shell else None
            with _file_with(transcript, folder) as history, _file_with(b"", folder) as stdout:
                text = msgspec.json.encode(given | {"transcript_path": history.name}) + b"\n"
                with _file_with(text, folder) as stdin:
                    line = self._line(hook, stdin.name, stdout.name)
                    run = self._inside(shell, hook, line) if shell else self._outside(hook, line)
                    ended = await run
                printed = stdout.read(MAX_OUTPUT_BYTES + 1)
        except (WorkspaceError, OSError, ValueError) as error:
            return Ended(None, notes=(str(error),))
        if len(printed) > MAX_OUTPUT_BYTES:
            return Ended(None, notes=(f"It printed over {MAX_OUTPUT_BYTES >> 20} MiB.",))
        said = printed.decode("utf-8-sig", "replace")
        return ended._replace(stdout=shell.without_denied_lines(said) if shell else said)

    def close(self) -> None:
        while self._shells:
            self._shells.popitem()[1].close()

    def _line(self, hook: Hook, stdin: str, stdout: str) -> str:
        project = self._session.host.root if hook.folder.is_users else hook.folder.path.parent
        project_dir, stdin, stdout = map(shlex.quote, (str(self._here(project)), stdin, stdout))
        variables = f"CLAUDE_PROJECT_DIR={project_dir}"
        if hook.folder.is_users and re.search(r"\bpython[\d.]*\s+-c?\s", hook.command):
            variables += " PYTHONSAFEPATH=1"  # or a json.py in the project would answer for it
        return f"export {variables}; exec <{stdin} >>{stdout}; {hook.command}"

    def _folder(self, hook: Hook) -> Path:
        """A project's hooks name their scripts from its top, wherever the model has gone."""
        workspace = self._session.workspace
        if hook.folder.is_users:
            return workspace.cwd if workspace.cwd.is_dir() else workspace.root
        return self._here(hook.folder.path.parent)

    def _here(self, folder: Path) -> Path:
        copy = self._session.workspace.private_copy
        return Path(copy.translate(str(folder))) if copy else folder

    def _shell_for(self, hook: Hook) -> Shell:
        """Apart from the model's commands, which could otherwise forge a hook's answer."""
        shell, workspace = self._session.shell, self._session.workspace
        readable = needs_to_read(hook, self.writable)
        key = readable, workspace.read_denied, workspace.read_allowed, workspace.write_denied
        if key not in self._shells:
            env = without_secrets(os.environ, passed=shell.passed_names)
            self._shells[key] = shell.apart("hooks", env=env, readable=readable)
        return self._shells[key]

    async def _inside(self, shell: Shell, hook: Hook, line: str) -> Ended:
        read_only = self._session.mode == "plan" and shell.confined
        result = await shell.run(
            line, timeout=hook.timeout, cwd=self._folder(hook), read_only=read_only
        )
        return Ended(result.status, stderr=result.output, notes=result.notes)

    async def _outside(self, hook: Hook, line: str) -> Ended:
        env = {n: v for n, v in os.environ.items() if not (is_declared(n) or n in _LEAD_TO_CODE)}
        env["PATH"] = programs.path_outside(*self.writable.folders)
        # A clone can hold a folder that git takes for a repository, whose settings name programs.
        inherited = env.get("GIT_CONFIG_PARAMETERS", "")
        env["GIT_CONFIG_PARAMETERS"] = f"{inherited} 'safe.bareRepository=explicit'".lstrip()
        if not hook.folder.is_users:
            env["PYTHONSAFEPATH"] = "1"  # no module beside its script stands in for Python's own
        said: list[str] = []

        def hear(text: str) -> None:
            if len(said) < 1_000:
                said.append(text[:10_000])

        bash = programs.find("bash", *self.writable.folders, system_first=True) or "/bin/sh"
        try:
            async with asyncio.timeout(hook.timeout):
                status = await run_program(
                    [bash, "-c", line],
                    cwd=self._folder(hook),
                    env=env,
                    on_stdout=hear,
                    on_stderr=hear,
                )
        except TimeoutError:
            return Ended(None, notes=(f"Timed out after {hook.timeout:g} s, and was stopped.",))
        return Ended(status, stderr="\n".join(said))


@contextlib.contextmanager
def _file_with(content: bytes, folder: Path | None) -> Iterator[IO[bytes]]:
    """It stays open, since a hook could put a link in its place."""
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        try:
            file.write(content)
            file.seek(0)
            yield file
        finally:
            with contextlib.suppress(OSError):
                os.unlink(file.name)
