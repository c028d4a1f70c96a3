"""Where a Session works: its paths, rules, sandbox and snapshots, which sub-agents share."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from elelem.host.consent import Consent
from elelem.host.host import Host
from elelem.host.loading import plugin_files
from elelem.host.settings import Settings
from elelem.host.turn.recorder import Recorder
from elelem.workspace.paths import Workspace

if TYPE_CHECKING:
    from elelem.host.toolbox import Toolbox
    from elelem.workspace.shell import Shell


class SharedResources:
    def __init__(self, host: Host, warn: Callable[[str], None], root: Path | None = None) -> None:
        """With a `root`, a private copy of the project: no extra folders, and nothing to undo."""
        self._host, self._warn = host, warn
        granted = () if root else host.settings.add_dirs
        self.workspace = Workspace(
            root or host.root,
            extra_dirs=[host.root / Path(folder).expanduser() for folder in granted],
            state_dir=host.state_dir,
        )
        self.consent = Consent(host.settings, self.workspace)
        self.recorder = Recorder(host.changes if self.workspace.root == host.root else None, warn)

    def copy_at(self, root: Path) -> SharedResources:
        site = SharedResources(self._host, self._warn, root)
        site.consent.yes, site.consent.plan = self.consent.yes, self.consent.plan
        site.workspace.readable_dirs += self.workspace.readable_dirs
        return site

    def configure(self, settings: Settings, toolbox: Toolbox) -> None:
        self.consent.configure(settings, toolbox)
        self.workspace.write_denied += self._linked_config()

    def _linked_config(self) -> tuple[str, ...]:
        """Patterns for the settings and plugins that links keep elsewhere, as in dotfiles."""
        root, found = self.workspace.root, list[str]()
        named = [root / ".mcp.json"]
        for folder in (self._host.user_dir, root / ".agents"):
            named += [folder / name for name in ("elelem.toml", "mcp.json", "plugins")]
            named += plugin_files(folder / "plugins")
        for real in (Path(os.path.realpath(path)) for path in named):
            tops = [top for top in (root, *self.workspace.extra_dirs) if top in real.parents]
            if tops and not {".agents", ".mcp.json"} & {*real.relative_to(tops[0]).parts}:
                found.append(re.sub(r"[*?\[{\\]", r"\\\g<0>", str(real)))
        return tuple(found)

    @cached_property
    def shell(self) -> Shell:
        from elelem.workspace.shell import Shell

        host, settings = self._host, self._host.settings
        return Shell(
            self.workspace,
            sandbox=settings.sandbox,
            network=settings.network,
            cache_dir=host.cache_dir / "projects" / host.project_key,
            backend=settings.shell.sandbox,
            secret_names=host.secret_names,
            passed_names=settings.shell.pass_env,
        )

    def repair(self) -> None:
        """Put right what commands that are still running have done to protected paths."""
        for text in self.shell.repair() if "shell" in vars(self) else ():
            self._warn(text)

    def close(self) -> None:
        for text in self.shell.close() if "shell" in vars(self) else ():
            self._warn(text)
