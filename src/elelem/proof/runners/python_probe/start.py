"""Waits for a test runner to be imported. Every Python that the check starts pays for this file."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

# The module that is waited for, and ours, whose `attach` is then called.
_ATTACHMENTS = {
    "_pytest.config": "pytest_plugin",
    "unittest": "unittest_hooks",
    "tox": "launchers",
    "nox": "launchers",
}
# A project may test what its program imports, so these are put back only for a test runner.
_HIDDEN: dict[str, Any] = {}


class ProbeSettings:
    """What elelem asks of this run. `lines` has the spans of the watched statements, by file."""

    def __init__(
        self,
        *,
        root: str,
        folder: str,
        thorough: bool,
        retries: bool,
        repeat: list[str],
        lines: dict[str, list[tuple[int, int]]],
        locate: bool,
    ) -> None:
        self.root, self.folder, self.thorough = root, folder, thorough
        self.retries, self.repeat, self.lines = retries, set(repeat), lines
        self.locate = locate
        self.tracer: Any = None
        self.takeover: Any = None


class _ImportWatcher:
    def __init__(self, settings: ProbeSettings) -> None:
        self._settings, self._busy = settings, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _ATTACHMENTS or self._busy:
            return None
        self._busy = True
        try:
            finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
            found = (finder.find_spec(name, path, target) for finder in finders)
            spec: Any = next(filter(None, found), None)
        finally:
            self._busy = False
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _AttachingLoader(spec.loader, self._settings)
        return spec


class _AttachingLoader:
    def __init__(self, loader: Any, settings: ProbeSettings) -> None:
        self._loader, self._settings = loader, settings

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _attach(module, self._settings)


def _our_module(name: str) -> Any:
    __import__(f"{__package__}.{name}")
    return sys.modules[f"{__package__}.{name}"]


def _attach(module: Any, settings: ProbeSettings) -> None:
    for name, hidden in _HIDDEN.items():
        sys.modules.setdefault(name, hidden)
    try:
        _our_module(_ATTACHMENTS[module.__name__]).attach(module, settings)
    except Exception:  # such as a project's own module of that name; its status is still judged
        return


def append(path: str, text: str, system: Any = (os.open, os.write, os.close)) -> None:
    """Tests count and close descriptors and mock `os`, so none stays open and these are bound."""
    open_file, write, close = system
    try:
        descriptor = open_file(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            write(descriptor, text.encode())
        finally:
            close(descriptor)
    except OSError:
        return


def clock(times: Any = os.times) -> float:
    """Seconds, by a clock that tests neither freeze nor script."""
    return float(times()[4])


def install(loaded_before: set[str], takeover: bool, **values: Any) -> None:
    settings = ProbeSettings(**values)
    sys.meta_path.insert(0, _ImportWatcher(settings))
    if settings.lines:
        from .lines import follow

        settings.tracer = follow(settings.lines, settings.folder, append)
    if takeover:
        settings.takeover = _our_module("takeover").Takeover(settings)
    for name in set(sys.modules) - loaded_before:
        if name == "__future__" or name.startswith(str(__package__)):
            _HIDDEN[name] = sys.modules.pop(name)
    for name in _ATTACHMENTS:
        if name in sys.modules:  # a .pth file has imported it
            _attach(sys.modules[name], settings)
