"""Keeps a plugin from running project files that have changed since they were trusted.

Plugins run outside the sandbox, and the model can edit what they import or start.
"""

import functools
import importlib
import os
import re
import shlex
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from elelem.host.errors import HostError
from elelem.host.store.trust import Trust
from elelem.workspace.subpaths import inside
from elelem.workspace.writable_folders import WritableFolders

_EVENTS = frozenset(("exec", "import", "open", "subprocess.Popen", "os.system"))
_INTERPRETER = r"(?:ba|da|z)?sh|python[\d.]*|node|ruby|perl|php|bun|tsx|source|\."
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")

# By the file name in a frame of a plugin's code, or of code that a plugin has run.
_guards: dict[str, "ProjectCode"] = {}


class ProjectCode:
    def __init__(self, writable: WritableFolders, trust: Trust) -> None:
        self._writable, self._trust = writable, trust
        # elelem's own installation may be in the project, and is no plugin's doing.
        installed = (*site.getsitepackages(), _STANDARD_LIBRARY, str(Path(__file__).parents[1]))
        self._exempt = [os.path.realpath(folder) for folder in installed]

    def watch(self, file: str) -> None:
        """From now on, check what the code of this file runs."""
        _guards[file] = self
        _start_listening()

    def import_module(self, name: str) -> ModuleType:
        """Import a plugin that is a package, as if a watched file did so."""
        self.watch(__file__)
        module = importlib.import_module(name)
        if file := getattr(module, "__file__", None):
            self.watch(file)
        return module

    def require_trust(self, file: str) -> None:
        if not self._is_editable(file):
            return
        path = os.path.abspath(file)
        if not self._trust.covers_code(path):
            raise HostError(
                f"a plugin would run {path} outside the sandbox, and it is new or changed since "
                "this project was trusted. Read it, then run `elelem trust`."
            )

    def hear(self, event: str, arguments: tuple[Any, ...], *, is_direct: bool) -> None:
        if event == "open" and self._is_editable(arguments[0]):
            # Python then falls back on the source, which is what the user can read.
            raise PermissionError(f"{arguments[0]} is bytecode, which cannot be trusted")
        if event == "exec":
            self.require_trust(file := arguments[0].co_filename)
            if self._writable.reach(file) and (self._is_editable(file) or "/.agents/" in file):
                _guards[file] = self
        elif event == "import":  # of a compiled extension
            self.require_trust(arguments[1])
        elif event != "open" and is_direct:
            words, cwd = arguments[1:3] if event == "subprocess.Popen" else (arguments[0], None)
            for path in _started(words, os.fsdecode(cwd or ".")):
                self.require_trust(path)

    def _is_editable(self, file: str) -> bool:
        if file.startswith("<") or not self._writable.reach(file):
            return False
        real = os.path.realpath(file)
        is_protected = "/.agents/" in real and "/.agents/skills/" not in real
        return not (is_protected or any(inside(real, folder) for folder in self._exempt))


@functools.cache
def _start_listening() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    if event == "open" and not (isinstance(arguments[0], str) and arguments[0].endswith(".pyc")):
        return
    if (event == "import" and not arguments[1]) or (
        event == "exec" and not hasattr(arguments[0], "co_filename")
    ):
        return
    frame: FrameType | None = sys._getframe(1)
    if event == "open" and frame and "importlib" not in frame.f_code.co_filename:
        return  # it is being read as data
    is_direct = True  # nothing but the standard library lies between the plugin and the event
    while frame:
        file = frame.f_code.co_filename
        if guard := _guards.get(file):
            guard.hear(event, arguments, is_direct=is_direct)
            return
        is_standard = file.startswith(("<", _STANDARD_LIBRARY)) and "-packages/" not in file
        is_direct, frame = is_direct and is_standard, frame.f_back


def _started(command: Any, cwd: str) -> Iterator[str]:
    """The programs and scripts that a command line names."""
    import shutil

    is_line = isinstance(command, str | bytes)
    words = ["sh", "-c", os.fsdecode(command)] if is_line else list(map(os.fsdecode, command))
    program, *rest = words or [""]
    paths = [program if "/" in program else shutil.which(program) or ""]
    if re.fullmatch(_INTERPRETER, os.path.basename(program)):
        script = next((word for word in rest if not word.startswith("-")), "")
        if script and "-m" in rest[: rest.index(script)]:
            module = script.replace(".", "/")
            paths += [f"{module}.py", f"{module}/__init__.py", f"{module}/__main__.py"]
        elif program.endswith("sh") and rest[:1] == ["-c"]:
            for part in re.split(r"[;&|\n]+", script):
                yield from _started(_split(part), cwd)
        else:
            paths.append(script)
    yield from filter(os.path.isfile, (os.path.join(cwd, path) for path in paths if path))


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        return line.split()
