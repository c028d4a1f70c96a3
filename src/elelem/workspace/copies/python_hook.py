"""Makes any Python that starts in a private copy import the copy instead of the project.

elelem never imports this file. It saves it as the copy's `sitecustomize`, with a call of `install`
at the end, so it must run on any Python from 3.6 and import next to nothing.
"""

import os
import site
import sys
from importlib.machinery import PathFinder


class Redirection:
    def __init__(self, top: str, originals: "list[str]", shared: "list[str]") -> None:
        self._top, self._originals = top + "/", [folder + "/" for folder in originals]
        # These may lie inside the project, and are no part of its source.
        kept = [os.path.dirname(os.path.dirname(top)), *shared, sys.prefix, sys.base_prefix]
        prefixes = [os.path.realpath(folder) + "/" for folder in kept]
        self._kept = tuple(each for each in prefixes if each.startswith(tuple(self._originals)))

    def twin(self, path: str) -> str:
        """The copy's path for one that leads into the project's source. Others stay the same."""
        real = os.path.realpath(path) + "/"
        if not real.startswith(self._kept):
            for original in self._originals:
                if real.startswith(original):
                    return (self._top + real[len(original) :]).rstrip("/")
        return path

    def redo_editable_installs(self, folder: str) -> None:
        """`site` passed over what points at the project if the sandbox hides that."""
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.name.endswith((".pth", ".egg-link")) and entry.is_file():
                for line in _read(entry.path).splitlines():
                    if line.strip() and not line.startswith(("#", "import ", "import\t")):
                        self._add(os.path.join(folder, line.rstrip()), len(sys.path))
            elif entry.is_symlink() and self.twin(entry.path) != entry.path:  # as flit makes
                self._add(os.path.dirname(os.path.realpath(entry.path)), sys.path.index(folder))

    def redo_import_hook(self, module: object) -> None:
        """Build tools generate a module that maps package names to the project's paths."""
        path = getattr(module, "__file__", None) or ""
        if "editable" not in os.path.basename(path) or not path.endswith(".py"):
            return
        source = changed = _read(path)
        for quote in "'\"":
            pieces = changed.split(quote)
            changed = quote.join(self.twin(p) if p.startswith("/") else p for p in pieces)
        if changed != source:
            exec(compile(changed, path, "exec"), vars(module))

    def find_in_copy(self, entry: str) -> object:
        """A path hook, for folders that a program adds to `sys.path` later."""
        twin = self.twin(entry)
        if twin != entry and not os.path.isfile(twin):
            return _FolderInCopy(twin)
        raise ImportError(entry)

    def refuse_original(self, event: str, arguments: "tuple[object, ...]") -> None:
        """An audit hook: whatever way led here, running the original must not pass for a test."""
        if event == "exec":
            path = getattr(arguments[0], "co_filename", "")
            if path.startswith("/") and self.twin(path) != path:
                raise RuntimeError(self.refusal(path))

    def refusal(self, path: str) -> str:
        return (
            f"elelem: {path} belongs to the original project, and this command runs in a private "
            f"copy of it. Use a relative path, or {self.twin(path)}."
        )

    def _add(self, folder: str, position: int) -> None:
        twin = self.twin(folder)
        if twin != folder and twin not in sys.path:
            sys.path.insert(position, twin)


class _FolderInCopy:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(self, name: str, target: None = None) -> object:
        return PathFinder.find_spec(name, [self._folder], target)


def install(top: str, originals: "list[str]", shared: "list[str]", hooks: "list[str]") -> None:
    redirection = Redirection(top, originals, shared)
    sys.path[:] = [redirection.twin(entry) for entry in sys.path if entry not in hooks]
    for folder in list(sys.path):
        if folder.endswith(("site-packages", "dist-packages")) and os.access(folder, os.R_OK):
            redirection.redo_editable_installs(folder)
    for module in list(sys.modules.values()):
        path = getattr(module, "__file__", None)
        if path and redirection.twin(path) != path:  # a .pth file has imported it already
            sys.exit(redirection.refusal(path))
        redirection.redo_import_hook(module)
    sys.path_hooks.insert(0, redirection.find_in_copy)  # type: ignore[arg-type]
    sys.path_importer_cache.clear()
    if hasattr(sys, "addaudithook"):  # from Python 3.8
        sys.addaudithook(redirection.refuse_original)

    # The `sitecustomize` that this one is hiding gets its turn.
    this = sys.modules.pop("sitecustomize")
    site.execsitecustomize()
    sys.modules.setdefault("sitecustomize", this)


def _read(path: str) -> str:
    with open(path, encoding="utf-8", errors="surrogateescape") as file:
        return file.read()
