"""Which git folder a path belongs to. Paths are real and absolute."""

import os
import re

_OBJECTS = re.compile(rb"/(?:objects|lfs)(?!/info/alternates\Z)(?:/|\Z)")
_PASSING = re.compile(
    rb"""/(?:
        [^/]*\.lock | gc\.pid | packed-refs\.new | index\.stash\.\d+ | sharedindex_\w{6}
        | objects/(?:[^/]+/)*(?:tmp_|\.tmp-)[^/]*(?:/.*)? | (?:info/refs|info/packs)_\w{6}
        | reftable/[^/]*\.(?:temp|ref)\.\w{6} | lfs/(?:tmp|incomplete)/.*
    )\Z""",
    re.VERBOSE | re.DOTALL,
)


def git_folder_of(path: bytes) -> bytes | None:
    """The innermost git folder that `path` lies in or is.

    A submodule's folder and a linked worktree's count as their own. A bare repository is known
    by a name that ends in `.git`.
    """
    end = len(path) + 1
    while (end := (path + b"/").rfind(b".git/", 0, end)) >= 0:
        folder = path[: end + 4]
        if folder.endswith(b"/.git"):
            is_pointer = folder == path and os.path.isfile(path)
            return None if is_pointer else _innermost(folder, path)
        if os.path.lexists(folder + b"/HEAD") and os.path.isdir(folder + b"/objects"):
            return _innermost(folder, path)
    return None


def is_passing(path: bytes) -> bool:
    """Whether this is one of git's locks or temporary files."""
    if b".git/" not in path or not (folder := git_folder_of(path)):
        return False
    return _PASSING.search(path, len(folder)) is not None


def is_object(path: bytes) -> bool:
    """Whether this lies in a git folder's `objects` or `lfs`, or is one of them."""
    folder = git_folder_of(path)
    return folder is not None and _OBJECTS.match(path, len(folder)) is not None


def is_state(path: bytes) -> bool:
    """Whether this is a ref, an index or the like, whose content tells what a command did."""
    return git_folder_of(path) is not None and not is_object(path) and not is_passing(path)


def is_index(path: bytes) -> bool:
    return path.endswith(b"/index") and git_folder_of(path) == os.path.dirname(path)


def is_refs_folder(path: bytes) -> bool:
    return path.endswith(b"/refs") and git_folder_of(path) == os.path.dirname(path)


def common_folder(folder: bytes) -> bytes:
    """The git folder with the objects and shared refs.

    It is known by position, since a command may have written any path into `commondir`.
    """
    above = os.path.dirname(folder)
    is_linked = above.endswith(b"/worktrees") and not os.path.isdir(folder + b"/objects")
    return os.path.dirname(above) if is_linked else folder


def _innermost(folder: bytes, path: bytes) -> bytes:
    kind, *names = path[len(folder) + 1 :].split(b"/")
    inner = folder + b"/" + kind
    if kind == b"worktrees" and names:
        return _innermost(inner + b"/" + names[0], path)
    if kind == b"modules":
        for name in names:  # a submodule's name may have slashes
            inner += b"/" + name
            if os.path.lexists(inner + b"/HEAD"):
                return _innermost(inner, path)
    return folder
