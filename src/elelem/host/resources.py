"""What a Session shares with the sub-agents in its folder: paths, the sandbox and the recorder."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import AsyncIterator, Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from elelem.base.secrets import Redactor
from elelem.host.events import Notice
from elelem.host.loading import plugin_files
from elelem.host.project import Project
from elelem.host.settings import Settings
from elelem.host.setup_folders import SETTINGS_FILES, setup_folders
from elelem.host.text import one_line
from elelem.host.turn.recorder import Recorder, Recording
from elelem.workspace.paths import Workspace
from elelem.workspace.secret_filter import SecretFilter
from elelem.workspace.shell import Shell

if TYPE_CHECKING:
    from elelem.workspace.output_keeper import OutputKeeper
    from elelem.workspace.snapshots import Snapshots


class SharedResources:
    def __init__(
        self,
        project: Project,
        settings: Settings,
        tell: Callable[[Notice], None],
        root: Path | None = None,
    ) -> None:
        """With a `root`, a private copy of the project: no extra folders, and nothing to undo."""
        self._project, self._settings, self._tell = project, settings, tell
        granted = () if root else settings.add_dirs
        self.workspace = Workspace(
            root or project.root,
            extra_dirs=[project.root / Path(folder).expanduser() for folder in granted],
            state_dir=project.state_dir,
        )
        shared = self.workspace.with_commands
        shared.output, shared.output_lasts = project.output_dir, True
        self.owner: Callable[[], str] = lambda: "command"  # the id of the user's conversation
        in_project = self.workspace.root == project.root
        self.recorder = Recorder(project.changes if in_project else None, tell)
        self.shell = self.recorder.shell = Shell(
            self.workspace,
            sandbox=settings.sandbox,
            network=settings.network,
            cache_dir=project.cache_dir / "projects" / project.project_key,
            backend=settings.shell.sandbox,
            passed_names=settings.shell.pass_env,
            observer=self.recorder if in_project else None,
        )
        self.refused_hosts: dict[str, dict[str, None]] = {}  # by the grant that would allow them
        # The user sees what they passed to commands. It is blanked when it is sent or saved.
        withheld = {n: v for n, v in os.environ.items() if n not in settings.shell.pass_env}
        redact = Redactor(withheld) if settings.shell.pass_env else project.redact
        self.secrets = SecretFilter(self.shell, redact)

    def copy_at(self, root: Path) -> SharedResources:
        there = SharedResources(self._project, self._settings, self._tell, root)
        there.owner = self.owner
        there.workspace.readable_dirs += self.workspace.readable_dirs
        there.refused_hosts, there.shell.gatekeeper = self.refused_hosts, self.shell.gatekeeper
        return there

    @contextlib.asynccontextmanager
    async def shell_in(self, root: Path) -> AsyncIterator[Shell]:
        """A shell for a private copy, under the rules that hold here."""
        with contextlib.closing(self.copy_at(root)) as copy:
            here, there = self.workspace, copy.workspace
            there.read_denied, there.read_allowed = here.read_denied, here.read_allowed
            there.write_denied = here.write_denied
            described = there.private_copy
            assert described
            for folder in here.extra_dirs:
                # Through a folder above the project, a command could write to the original.
                is_above = any(Path(top).is_relative_to(folder) for top in described.originals)
                granted = there.readable_dirs if is_above else there.extra_dirs
                granted.append(folder if is_above else Path(described.twin(str(folder))))
            yield copy.shell

    def output_keeper(self) -> OutputKeeper:
        from elelem.workspace.output_keeper import OutputKeeper

        return OutputKeeper(self.workspace, self.secrets, self._project.redact, self.owner)

    @cached_property
    def snapshots(self) -> Snapshots:
        return self._project.changes.snapshots_of(self.workspace.root)

    def recording(self, label: str, turn: str) -> Recording:
        return Recording(self.recorder, turn, one_line(self._project.redact(label), 80))

    def notes_on_hosts(self) -> list[str]:
        """What commands were refused since the last call, and the flags that grant it."""
        if not self.refused_hosts:
            return []
        from elelem.host.network_consent import closing_notes

        return closing_notes(self.refused_hosts)

    def protect_linked_config(self) -> None:
        self.workspace.write_denied += self._linked_config()

    def repair(self) -> None:
        """Put right what commands that are still running have done to protected paths."""
        for text in self.shell.repair():
            self._tell(Notice(text, "warning"))

    def close(self) -> None:
        for text in self.shell.close():
            self._tell(Notice(text, "warning"))
        self.recorder.flush()

    def _linked_config(self) -> tuple[str, ...]:
        """Patterns for the settings and plugins that links keep elsewhere, as in dotfiles."""
        root, found = self.workspace.root, list[str]()
        named = [root / ".mcp.json"]
        for folder in (self._project.user_dir, root / ".agents"):
            named += [folder / name for name in ("elelem.toml", "mcp.json", "plugins")]
            named += plugin_files(folder / "plugins")
        folders = [each.path for each in setup_folders(root, self._project.user_dir.parent)]
        named += [folder / name for folder in folders for name in (*SETTINGS_FILES, "hooks")]
        for real in (Path(os.path.realpath(path)) for path in named):
            tops = [top for top in (root, *self.workspace.extra_dirs) if top in real.parents]
            if tops and not {".agents", ".claude", ".mcp.json"} & {
                *real.relative_to(tops[0]).parts
            }:
                found.append(re.sub(r"[*?\[{\\]", r"\\\g<0>", str(real)))
        return tuple(found)
