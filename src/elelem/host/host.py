"""One project as elelem sees it: its settings, trust, plugins and saved state."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from elelem.base import secrets
from elelem.engine.driver import Driver
from elelem.engine.errors import ElelemError
from elelem.host import settings
from elelem.host.errors import HostError
from elelem.host.flags import Flags
from elelem.host.loading import Loader, Plugin, package_of, plugin_files
from elelem.host.no_provider import NO_PROVIDER, NoProvider
from elelem.host.plugin_faults import blame
from elelem.host.project import Project
from elelem.host.registry import PluginRegistry
from elelem.host.settings import Settings
from elelem.host.setup_folders import TRUST_ADVICE, SetupFolder, settings_files, setup_folders
from elelem.host.text import visible

if TYPE_CHECKING:
    from elelem.host.claude_settings import ClaudeSettings
    from elelem.host.io import Input, Output
    from elelem.host.session import Session
    from elelem.host.slash_commands import Commands
    from elelem.host.store.conversations import Conversation

__all__ = ["Host"]


class _Loaded:
    """All that a reload replaces."""

    def __init__(
        self,
        settings: Settings,
        registry: PluginRegistry,
        *,
        trusted: bool,
        skipped: list[str],
        claude_settings: list[ClaudeSettings],
        fresh: bool,
    ) -> None:
        self.settings, self.registry = settings, registry
        self.trusted, self.skipped, self.claude_settings = trusted, skipped, claude_settings
        self.loader = Loader(
            registry, settings.plugins.disable, fresh, registry.host.trust, settings.add_dirs
        )
        self.has_requested = False  # whether the --plugin files have been loaded too


class Host(Project):
    """One project, with its settings, trust, plugins and saved state.

    `flags` are the global flags that were given: `Host(provider="stub", yes=True)`.
    An unknown one raises `InvalidRequest`.
    """

    def __init__(
        self, root: Path | str | None = None, *, defer_plugins: bool = False, **flags: Any
    ) -> None:
        self.flags: Flags = settings.checked_flags(flags)
        super().__init__(root)
        self.load()
        if not defer_plugins:
            self.load_requested()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.database.close()

    def load(self, *, fresh: bool = False) -> None:
        """Read the settings and load the plugins, all but those named by --plugin."""
        project: Path | None = self.root / ".agents"
        if _same(self.root / ".agents", self.user_dir):
            project = None
        trusted = bool(self.user_dirs) and (project is None or self.trust.covers())
        taken_over: list[ClaudeSettings] = []
        if files := settings_files(self.setup_folders):
            from elelem.host.claude_settings import read_all

            taken_over = read_all(files, self.trust, is_personal=bool(self.user_dirs))
        chosen, skipped = settings.load(
            self.flags,
            self.root,
            self.user_dir / "elelem.toml",
            project and project / "elelem.toml",
            trusted,
            [(each.file, each.values) for each in taken_over],
        )
        secrets.declare(_key_variables(chosen))
        registry = PluginRegistry(self)
        self._loaded = _Loaded(
            chosen,
            registry,
            trusted=trusted,
            skipped=skipped,
            claude_settings=taken_over,
            fresh=fresh,
        )
        loader = self._loaded.loader
        loader.built_ins()
        if self.user_dirs:
            loader.packages()
            loader.folder(self.user_dir / "plugins", "user")
        if project and trusted:
            loader.folder(project / "plugins", "project")
        elif project:
            skipped += [f"plugins/{path.name}" for path in plugin_files(project / "plugins")]

    @property
    def user_dirs(self) -> tuple[Path, ...]:
        """Where the user's own set-up is read from, which is nowhere without `user_settings`."""
        return (self.user_dir,) if self.flags.get("user_settings", True) else ()

    @property
    def setup_folders(self) -> list[SetupFolder]:
        """The `.claude` and `.agents` folders of the user and the project. A later one wins."""
        return setup_folders(self.root, self.user_dir.parent if self.user_dirs else None)

    def _undo_limit(self) -> float:
        return self.settings.undo_limit

    @contextmanager
    def reloading(self) -> Iterator[None]:
        """Load everything anew. If a sound plugin or the block fails, all is put back as it was."""
        working = self._loaded
        sound = {plugin.source for plugin in self.plugins if not (plugin.error or plugin.disabled)}
        try:
            self.load(fresh=True)
            self.load_requested()
            for provider in working.loader.providers_sought:
                self._loaded.loader.provider_package(provider)
            for plugin in self.plugins:
                if plugin.error and plugin.source in sound:
                    raise HostError(plugin.error)
            yield
        except BaseException:
            self._loaded = working
            raise

    def load_requested(self) -> None:
        """Load each --plugin, once, and then the package that the provider's name leads to."""
        if not self._loaded.has_requested:
            self._loaded.has_requested = True
            for name in self.flags.get("plugins", ()):
                self._loaded.loader.requested(name)
            if self.settings.provider:
                self._loaded.loader.provider_package(self.settings.provider)

    @property
    def settings(self) -> Settings:
        """The flags, variables and settings files, as one."""
        return self._loaded.settings

    @property
    def registry(self) -> PluginRegistry:
        """What the plugins have registered."""
        return self._loaded.registry

    @property
    def trusted(self) -> bool:
        """Whether the project's own plugins and settings are in force."""
        return self._loaded.trusted

    @property
    def skipped(self) -> list[str]:
        """The parts of the project's `.agents/` that are not in force, for want of trust."""
        return self._loaded.skipped

    @property
    def claude_settings(self) -> list[ClaudeSettings]:
        """Each `settings.json` and `settings.local.json` in the `setup_folders`."""
        return self._loaded.claude_settings

    @property
    def plugins(self) -> list[Plugin]:
        """Every plugin that was found, in the order of loading."""
        return self._loaded.loader.plugins

    @property
    def notices(self) -> list[str]:
        """What the user should know of how loading went."""
        notices = [p.error for p in self.plugins if p.error and p.origin != "flag"]  # those raise
        known = {"built-ins", *(plugin.name.lower() for plugin in self.plugins)}
        for name in self.settings.plugins.disable:
            if name.lower() not in known:
                notices.append(f"there is no plugin {name!r} to disable; see `elelem plugins`")
        if self.skipped and not self.user_dirs:
            skipped = ", ".join(self.skipped)
            notices.append(f"without user_settings, these parts of .agents/ are skipped: {skipped}")
        elif self.skipped:
            notices.append(
                f"this project is not trusted, so these parts of .agents/ were skipped: "
                f"{', '.join(self.skipped)}.{TRUST_ADVICE}"
            )
        if self.claude_settings:
            from elelem.host import claude_settings

            notices += claude_settings.notices(
                self.claude_settings, is_personal=bool(self.user_dirs)
            )
        is_bare = all(plugin.origin == "built-in" for plugin in self.plugins)
        if is_bare and not (self.flags.get("plugins") or self.skipped):
            unread = self.settings.tables.keys() - {"providers", "web", self.settings.provider}
            for name in sorted(unread):
                notices.append(f"no plugin reads the table [{name}] in the settings")
        return notices

    def report_notices(self, *, trust_is_offered: bool = False) -> None:
        for notice in self.notices:
            notice = notice.removesuffix(TRUST_ADVICE) if trust_is_offered else notice
            print(f"elelem: {visible(notice)}", file=sys.stderr)

    def default_provider(self) -> str:
        providers = self.registry.registered("provider")
        if self.settings.provider:
            return self.settings.provider
        ready = (name for name, each in providers.items() if each.ready and each.ready())
        standby = (name for name, each in providers.items() if each.standby and each.standby())
        last = NO_PROVIDER if "local" in providers else next(iter(providers), NO_PROVIDER)
        return next(ready, None) or next(standby, last)

    def default_model(self, provider: str) -> str | None:
        """The model that the flags and settings choose, were this the default provider."""
        named = self.flags.get("model") or settings.model_from_environment(provider)
        return named or self.settings.model

    def driver(self, provider: str | None = None, model: str | None = None) -> Driver:
        """A provider's driver, by default the one that the flags and settings choose."""
        name = provider or self.default_provider()
        if name == self.default_provider():
            model = model or self.default_model(name)
        model = model or settings.model_from_environment(name)
        factory = self._provider(name)
        try:
            driver = factory(model=model)
        except ElelemError:
            raise
        except Exception as error:
            raise HostError(f"provider {name}: {blame(error, name)}") from error
        if not isinstance(driver, Driver):
            raise HostError(f"the provider {name} gave {driver!r}; it must return an elelem.Driver")
        driver.model = driver.model or model or name
        return driver

    def session(
        self,
        conversation: Conversation | None = None,
        *,
        input: Input | Callable[[Commands], Input] | None = None,
        output: Output | None = None,
    ) -> Session:
        """A Session that shows its progress, on the conversation of -c or --resume or a new one."""
        from elelem.host.session import Session

        if conversation is None and "resume" in self.flags:
            conversation = self.conversations.open(self.flags["resume"])
        elif conversation is None and self.flags.get("latest"):
            conversation = self.conversations.latest()
        if output is None and (make_output := self.registry.get_service("progress")):
            output = make_output()
        return Session(self, conversation, input=input, output=output)

    def _registered_provider(self, name: str) -> Callable[..., Any] | None:
        providers = self.registry.registered("provider")
        return next((p.value for p in providers.values() if p.name.lower() == name.lower()), None)

    def _provider(self, name: str) -> Any:
        plugin = self._loaded.loader.provider_package(name)
        if plugin and plugin.error:
            raise HostError(plugin.error)
        if factory := self._registered_provider(name):
            return factory
        if name == NO_PROVIDER:
            raise NoProvider
        raise HostError(
            f"there is no provider {name!r}; use -p with one of "
            f"{', '.join(self.registry.registered('provider'))}, or install {package_of(name)}"
        )


def _key_variables(chosen: Settings) -> list[str]:
    """The variables that the settings name as holding a provider's key."""
    rows = chosen.tables.get("providers", {}).values()
    return [str(row["key_env"]) for row in rows if "key_env" in row]


def _same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
