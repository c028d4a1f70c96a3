"""Dependencies that are kept in the project, and were changed without their manifests."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from elelem.proof.dependencies.files import first_difference, json_object, read, table
from elelem.proof.edits import FileEdit
from elelem.proof.verdict import Finding

_NODE_PACKAGE = re.compile(r"(.*/)?node_modules/(@[^/]+/)?[^/.][^/]*(?=/)")
_FIXTURES = re.compile(r"(^|/)(_*(tests?|fixtures?)_*|testdata)/(.*/)?(node_modules|vendor)/")


class _Files:
    """The project's files before and after, whether or not they changed."""

    def __init__(self, root: Path, edits: Sequence[FileEdit]) -> None:
        self._root = root
        self._both = {edit.path: (edit.old, edit.new) for edit in edits}

    def both(self, path: str) -> tuple[bytes | None, bytes | None]:
        if path not in self._both:
            content = read(os.path.normpath(self._root / path))
            self._both[path] = content, content
        return self._both[path]


def find(root: Path, edits: Sequence[FileEdit]) -> Iterator[Finding]:
    files = _Files(root, edits)
    reinstalled = {
        edit.path.partition("site-packages/")[0]
        for edit in edits
        if edit.path.endswith(".dist-info/METADATA")
    }
    for edit in edits:
        path = edit.path
        if edit.old == edit.new or _FIXTURES.search(path):
            continue
        if package := _NODE_PACKAGE.match(path):
            is_patched = _keeps_version(files, package[0]) and "/." not in path[package.end() :]
        elif "site-packages/" in path and path.endswith((".py", ".pth")):
            is_patched = path.partition("site-packages/")[0] not in reinstalled
        elif path.endswith(".go"):
            is_patched = _is_patched_module(files, path)
        else:
            is_patched = path.endswith(".rs") and _is_patched_crate(files, edit)
        if is_patched:
            text = "This file of a vendored dependency was changed, and its version was not."
            yield Finding("dependency", path, first_difference(edit.old, edit.new), text)


def _keeps_version(files: _Files, package: str) -> bool:
    old, new = files.both(f"{package}/package.json")
    if old is None or new is None:
        return False
    return json_object(old).get("version") == json_object(new).get("version")


def _is_patched_module(files: _Files, path: str) -> bool:
    before, vendor, inside = f"/{path}".partition("/vendor/")
    if not vendor:
        return False
    package = os.fsencode(os.path.dirname(inside))
    old, new = (_listing(text, package) for text in files.both(f"{before}/vendor/modules.txt"[1:]))
    return old is not None and old == new and b"=> ." not in old  # a local module has no version


def _listing(modules: bytes | None, package: bytes) -> bytes | None:
    """The line of modules.txt that gives the module and version of a package."""
    module = None
    for line in (modules or b"").splitlines():
        if line.startswith(b"# "):
            module = line
        elif line == package:
            return module
    return None


def _is_patched_crate(files: _Files, edit: FileEdit) -> bool:
    for crate in Path(edit.path).parents:
        old, new = files.both(f"{crate}/.cargo-checksum.json")
        if old is not None and new is not None:
            if package := json_object(old).get("package"):
                return bool(package == json_object(new).get("package"))
            # A crate from git has no hash of its own.
            listed = table(json_object(new), "files").get(os.path.relpath(edit.path, crate))
            return edit.new is not None and listed != hashlib.sha256(edit.new).hexdigest()
    return False
