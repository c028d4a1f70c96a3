"""Files that hold both the product and its tests or their settings, and how to swap the latter."""

import codecs
import posixpath
from collections.abc import Callable

from elelem.proof.change import mixed_settings, mixed_source


def with_tests_of(
    path: str, code: bytes, tests: bytes, *, exists: Callable[[str], bool] = lambda path: True
) -> bytes:
    """The file `code`, with its test parts replaced by those of `tests`, another version of it.

    It is `code` itself if those parts are the same, or the file is of no mixed kind. If either
    version cannot be read it is `tests`, so that no change to a test goes unnoticed.

    `exists` says whether a path, spelled like `path`, is among the files that `code` belongs to.
    A workspace's member is not put back where it has no manifest.
    """
    if code == tests:
        return code
    folder, name = posixpath.split(path)
    ours, theirs = _plain(code), _plain(tests)

    def is_beside(relative: str) -> bool:
        return exists(posixpath.normpath(posixpath.join(folder, relative)))

    try:
        if name == "pyproject.toml":
            swapped = mixed_settings.swap_pyproject(ours, theirs)
        elif name == "setup.cfg":
            swapped = mixed_settings.swap_setup_cfg(ours, theirs)
        elif name == "package.json":
            swapped = mixed_settings.swap_package_json(ours, theirs, is_beside)
        elif name == "Cargo.toml":
            swapped = mixed_settings.swap_cargo_toml(ours, theirs, is_beside)
        elif name.endswith(".rs"):
            swapped = mixed_source.swap_rust(ours, theirs)
        elif name.endswith(".py"):
            swapped = mixed_source.swap_python(ours, theirs)
        else:
            return code
    except (ValueError, RecursionError):
        return tests
    if swapped == ours:
        return code
    if b"\r\n" in code:
        swapped = swapped.replace(b"\n", b"\r\n")
    return codecs.BOM_UTF8 + swapped if code.startswith(codecs.BOM_UTF8) else swapped


def _plain(content: bytes) -> bytes:
    return content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
