"""Find plugins and have them register."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from elelem.host.errors import HostError
from elelem.host.plugin_faults import blame, must_block
from elelem.host.registrations import Registration, Registrations
from elelem.host.store.trust import Trust, file_digest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from elelem.host.project_code import ProjectCode

ENTRY_POINT_GROUP = "elelem.plugins"
_BUILT_INS = "elelem.plugins"
Origin = Literal["built-in", "package", "user", "project", "flag"]


class Plugin(Struct, frozen=True):
    name: str
    origin: Origin
    source: str
    disabled: bool = False
    error: str | None = None
    registered: tuple[Registration, ...] = ()
    digest: str | None = None  # of a --plugin file, as it was loaded


class Loader:
    """A plugin that fails leaves nothing registered. With `fresh`, packages are imported anew."""

    def __init__(
        self,
        registry: Registrations,
        disabled: Collection[str],
        fresh: bool,
        trust: Trust,
        add_dirs: Collection[str],
    ) -> None:
        self.registry, self._fresh = registry, fresh
        self._trust, self._add_dirs = trust, add_dirs
        self._disabled = {name.lower() for name in disabled}
        self.plugins: list[Plugin] = []
        self.providers_sought: list[str] = []  # those whose names led to a package

    def built_ins(self) -> None:
        for name in built_in("BUILT_IN"):
            module = f"{_BUILT_INS}.{name}"
            self._load(name, "built-in", module, importlib.import_module, module)

    def packages(self) -> None:
        if any(_declares_plugins(folder) for folder in sys.path):
            from importlib.metadata import entry_points

            for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda p: p.name):
                self._forget(point.module)
                self._load(point.name, "package", point.value, self._load_package, point)

    def folder(self, folder: Path, origin: Origin) -> None:
        for path in plugin_files(folder):
            self._project_code.watch(str(path))
            self._load(path.stem, origin, str(path), _execute, path)

    def provider_package(self, provider: str) -> Plugin | None:
        """Load the module that a provider's name leads to, if no plugin offers that provider."""
        if provider.lower() in map(str.lower, self.registry.registered("provider")):
            return None
        from importlib.util import find_spec

        name = package_of(provider)
        tried = next((plugin for plugin in self.plugins if plugin.source == name), None)
        if tried or not (name.isidentifier() and find_spec(name)):
            return tried
        self._forget(name)
        self.providers_sought.append(provider)
        return self._load(name, "flag", name, self._project_code.import_module, name)

    def requested(self, name: str) -> None:
        """A file or a module that the user named. Its failure stops start-up."""
        if names_a_file(name):
            path = Path(name).expanduser().absolute()
            if not path.is_file():
                raise HostError(f"there is no plugin file {name}; check the path")
            digest = file_digest(path)
            plugin = self._load(path.stem, "flag", str(path), _execute, path)
            self.plugins[-1] = replace(plugin, digest=digest)
        else:
            self._forget(name)
            plugin = self._load(name, "flag", name, _import_also_from_here, name)
        if plugin.error:
            raise HostError(plugin.error)

    @functools.cached_property
    def _project_code(self) -> ProjectCode:
        from elelem.host.project_code import ProjectCode
        from elelem.workspace.writable_folders import WritableFolders

        return ProjectCode(WritableFolders(self._trust.root, self._add_dirs), self._trust)

    def _load_package(self, point: EntryPoint) -> Any:
        """The project may be on Python's path, as after `pip install -e`."""
        self._project_code.import_module(point.module)
        return point.load()

    def _forget(self, module: str) -> None:
        package = module.partition(".")[0]
        if self._fresh and package != "elelem":
            importlib.invalidate_caches()
            for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                # Bytecode goes by whole seconds and size, which a quick edit leaves the same.
                with contextlib.suppress(OSError):
                    os.unlink(getattr(sys.modules.pop(name), "__cached__", None) or "")

    def _load(
        self, name: str, origin: Origin, source: str, get: Callable[..., Any], *args: Any
    ) -> Plugin:
        names = {name.lower(), "built-ins"} if origin == "built-in" else {name.lower()}
        plugin = Plugin(name, origin, source, origin != "flag" and bool(names & self._disabled))
        registry, start = self.registry, len(self.registry.log)
        try:
            if not plugin.disabled:
                registry.plugin = name
                found = get(*args)
                register = getattr(found, "register", found)
                if not callable(register):
                    raise HostError("it defines no register(registry) function")
                must_block(register(registry), "register")
                plugin = Plugin(name, origin, source, registered=tuple(registry.log[start:]))
        except (Exception, SystemExit) as error:
            del registry.log[start:]
            plugin = Plugin(name, origin, source, error=f"plugin {blame(error, source)}")
        self.plugins.append(plugin)
        return plugin


def built_in(group: Literal["BUILT_IN", "ABILITIES"]) -> tuple[str, ...]:
    """Names of built-in plugins. The host depends on no plugin, so it looks them up."""
    names: tuple[str, ...] = getattr(importlib.import_module(_BUILT_INS), group)
    return names


def package_of(provider: str) -> str:
    return f"elelem_{provider.lower().replace('-', '_')}"


def names_a_file(plugin: str) -> bool:
    """Whether the value of a --plugin is a path, and not a module's name."""
    return plugin.lower().endswith(".py") or os.sep in plugin


def plugin_files(folder: Path) -> list[Path]:
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    return [folder / name for name in names if name.lower().endswith(".py") and name[0] != "."]


def _execute(path: Path) -> ModuleType:
    """From the source alone: cached bytecode beside it is not what the user trusted."""
    source = path.read_bytes()
    if b"\0" in source:
        raise HostError("it holds NUL bytes, as UTF-16 does; save it as UTF-8")
    module = ModuleType(f"_elelem_plugin_{path.stem.replace('.', '_')}_{hash(path) & 0xFFFFFF:x}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _import_also_from_here(name: str) -> ModuleType:
    sys.path.append(here := os.getcwd())
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(here)


def _declares_plugins(folder: str) -> bool:
    """A look that is far quicker than importing `importlib.metadata`."""
    marker = f"[{ENTRY_POINT_GROUP}]".encode()
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if name.endswith((".dist-info", ".egg-info")):
            with contextlib.suppress(OSError), open(f"{folder}/{name}/entry_points.txt", "rb") as f:
                if marker in f.read():
                    return True
    return False
