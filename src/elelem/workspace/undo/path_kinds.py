"""Tells what can plainly be made again, and what git ignores, from the files that people made."""

import os
from collections.abc import Iterator
from typing import Literal, NamedTuple

from elelem.workspace import disk
from elelem.workspace.ignore import VERSION_CONTROL, Rules
from elelem.workspace.trees.scan import VIRTUALENV_FOLDERS, Tracked

PathKind = Literal["plain", "ignored", "cache", "packages"]
DISPOSABLE = ("cache", "packages")
MARKERS = (b".gitignore", b"CACHEDIR.TAG", b"pyvenv.cfg", b".git")

_CACHES = (b"__pycache__", b".pytest_cache", b".mypy_cache", b".ruff_cache")
# These count only where they are ignored too.
_IGNORED_CACHES = (b".tox", b".nox", b".gradle", b".next", b".nuxt", b".turbo", b".parcel-cache")
_PACKAGES = (b"node_modules", b"bower_components", b"__pypackages__")
# What merely running a program writes among installed packages.
_PACKAGE_CACHES = (b"__pycache__", b".cache", b".tmp", b".vite", b".vite-temp", b".vitest")
_COMPILED = (b".pyc", b".o", b".class", b".gcda", b".gcno", b".tsbuildinfo")
_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"


class _Folder(NamedTuple):
    kind: PathKind
    top: bytes  # the outermost folder of that kind
    rules: Rules | None  # None in a folder that is not plain
    tracked: Tracked
    is_virtualenv: bool = False


class PathKinds:
    """Each folder is judged once, when a path in it is first asked about."""

    def __init__(self, root: bytes) -> None:
        self._root = root
        self._folders: dict[bytes, _Folder] = {}

    def of(self, path: bytes, *, is_folder: bool = False) -> PathKind:
        if is_folder:
            folder = self._folder(path)
            is_hidden = folder.kind == "ignored" and not folder.tracked.holds(path)
            return "plain" if folder.kind == "ignored" and not is_hidden else folder.kind
        above, name = os.path.split(path)
        folder = self._folder(above)
        if folder.kind in DISPOSABLE:
            return "cache" if name in _PACKAGE_CACHES else folder.kind
        if folder.rules and not folder.rules.ignores(_slashed(above), name, is_folder=False):
            return "plain"
        if name == b".gitignore" and folder.rules and not folder.is_virtualenv:
            return "plain"  # it must not hide itself
        if folder.tracked.holds(path):
            return "plain"
        if folder.is_virtualenv and name in (*MARKERS, b"lib64"):
            return "packages"
        return "cache" if name.endswith(_COMPILED) else "ignored"

    def forget(self, folder: bytes) -> None:
        """Judge it anew, with all that it holds."""
        if self._folders.pop(folder, None):
            inside = _slashed(folder)
            self._folders = {p: f for p, f in self._folders.items() if not p.startswith(inside)}

    def top_of(self, path: bytes) -> bytes:
        """The outermost ignored or disposable folder that holds `path`, or else `path`."""
        folder = self._folder(os.path.dirname(path))
        return path if folder.kind == "plain" else folder.top

    def _folder(self, path: bytes) -> _Folder:
        if path not in self._folders:
            for each in reversed(list(self._unjudged(path))):
                self._folders[each] = self._judge(each)
        return self._folders[path]

    def _unjudged(self, path: bytes) -> Iterator[bytes]:
        while path not in self._folders:
            yield path
            if path in (self._root, b"/"):
                return
            path = os.path.dirname(path)

    def _judge(self, path: bytes) -> _Folder:
        inside = _slashed(path)
        if path in (self._root, b"/"):
            rules = Rules.above(inside).entering(inside, _markers(inside))
            return _Folder("plain", path, rules, Tracked(inside))
        above, name = os.path.split(path)
        outer = self._folders[above]
        if outer.kind in DISPOSABLE:
            return outer._replace(kind="cache") if name in _PACKAGE_CACHES else outer
        if name in VERSION_CONTROL or os.path.basename(outer.top) in VERSION_CONTROL:
            top = outer.top if os.path.basename(outer.top) in VERSION_CONTROL else path
            return _Folder("ignored", top, None, outer.tracked)
        is_ignored = not outer.rules or outer.rules.ignores(_slashed(above), name, is_folder=True)
        markers = _markers(inside)
        kind = _disposable_kind(inside, name, markers, outer, is_ignored)
        if kind and (name == b"__pycache__" or not outer.tracked.holds(path)):
            return _Folder(kind, above if outer.is_virtualenv else path, None, outer.tracked)
        is_virtualenv = b"pyvenv.cfg" in markers
        if b".git" in markers:
            rules = Rules(b"").entering(inside, markers)
            if not is_ignored:
                return _Folder("plain", path, rules, Tracked(inside))
        if is_ignored or not outer.rules:
            top = outer.top if outer.kind == "ignored" else path
            return _Folder("ignored", top, None, outer.tracked, is_virtualenv)
        rules = outer.rules.entering(inside, markers)
        return _Folder("plain", path, rules, outer.tracked, is_virtualenv)


def _disposable_kind(
    inside: bytes, name: bytes, markers: list[bytes], outer: _Folder, is_ignored: bool
) -> PathKind | None:
    if is_ignored and (name in _PACKAGES or (outer.is_virtualenv and name in VIRTUALENV_FOLDERS)):
        return "packages"
    if name in _CACHES or (is_ignored and name in _IGNORED_CACHES):
        return "cache"
    if b"CACHEDIR.TAG" in markers and b"pyvenv.cfg" not in markers:
        tag = disk.read_if_regular(os.fsdecode(inside + b"CACHEDIR.TAG"), 1 << 16) or b""
        return "cache" if tag.startswith(_CACHE_TAG) else None
    return None


def _markers(inside: bytes) -> list[bytes]:
    return [name for name in MARKERS if os.access(inside + name, os.F_OK)]


def _slashed(folder: bytes) -> bytes:
    return folder.rstrip(b"/") + b"/"
