"""How the agent has left a path that it touched, and whether it has changed since."""

import contextlib
import os
import stat

from msgspec.structs import replace

from elelem.workspace.undo.contents import SHOWN_BYTES, SMALL_BYTES, Contents
from elelem.workspace.undo.looking import are_alike, digest_at, look, version_of
from elelem.workspace.undo.path_kinds import PathKinds
from elelem.workspace.undo.records import Touch
from elelem.workspace.undo.repositories.folders import is_state
from elelem.workspace.undo.versions import Version

_MANY_PATHS = 200  # in a larger move, ignored files are not read, and go by their sizes and times


def describe(touch: Touch, contents: Contents, kinds: PathKinds, among: int) -> Version | None:
    """What is there now, with as much of its content as a diff and a later undo need."""
    path = touch.path
    try:
        now = look(path)
    except OSError:
        return touch.old  # behind another user's closed folder, it is as good as untouched
    if now and not touch.old and not touch.is_named:
        touch.minor |= kinds.of(path, is_folder=now.is_folder) != "plain"
    if not now or not now.is_file or now.size > SHOWN_BYTES:
        return now
    with contextlib.suppress(OSError):  # its size and time will have to do
        if not touch.minor or is_state(path):
            kept = contents.keep_copy(path, now)
            return kept if kept.digest else replace(kept, digest=digest_at(path))
        if now.size <= SMALL_BYTES and not (touch.is_moved and among > _MANY_PATHS):
            return replace(now, digest=digest_at(path))
    return now


def has_moved_on(touch: Touch) -> bool:
    if touch.new and touch.new.is_file:
        with contextlib.suppress(OSError):
            now = version_of(os.lstat(touch.path))
            return not (now and now.inode == touch.new.inode and are_alike(now, touch.new))
    return not are_alike(_look_if_allowed(touch.path), touch.new)


def is_back(touch: Touch, contents: Contents) -> bool:
    """As when elelem itself has repaired a protected path."""
    now, old = _look_if_allowed(touch.path), touch.old
    if now and old:
        return now.mode == old.mode and contents.is_at(touch.path, now, old)
    return now is old


def is_doubtful(touch: Touch, died: float) -> bool:
    """Whether another may have saved it since. Restoring what is gone overwrites nothing."""
    with contextlib.suppress(OSError):
        info = os.lstat(touch.path)
        if stat.S_ISDIR(info.st_mode) or info.st_ctime <= died:
            return False
        with contextlib.suppress(OSError):
            return not (touch.new and touch.new.digest == digest_at(touch.path))
        return True
    return False


def _look_if_allowed(path: bytes) -> Version | None:
    with contextlib.suppress(OSError):
        return look(path)
    return None
