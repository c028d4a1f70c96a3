"""Finds out which version stands at a path now. No link is followed on the way."""

import contextlib
import errno
import hashlib
import os
import stat

from elelem.workspace.undo import reaching
from elelem.workspace.undo.path_kinds import DISPOSABLE, PathKinds
from elelem.workspace.undo.versions import Version

_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


def look(path: bytes) -> Version | None:
    """Without a file's content. A pipe, socket or device holds nothing, and counts as absent."""
    try:
        reaching.status(path)  # what is absent even through links needs no careful walk
        with reaching.parent_of(path) as (folder, name):
            info = os.lstat(name, dir_fd=folder)
            is_link = stat.S_ISLNK(info.st_mode)
            return version_of(
                info, os.readlink(os.fsencode(name), dir_fd=folder) if is_link else b""
            )
    except OSError as error:
        if error.errno in _NOT_THERE:
            return None
        raise


def version_of(info: os.stat_result, target: bytes = b"") -> Version | None:
    mode, owner = info.st_mode, (info.st_uid, info.st_gid)
    if stat.S_ISREG(mode):
        return Version(mode, owner, info.st_size, info.st_mtime_ns, inode_of(info))
    if stat.S_ISLNK(mode):
        return Version(stat.S_IFLNK, owner, target=target)
    return Version(mode, owner) if stat.S_ISDIR(mode) else None


def inode_of(info: os.stat_result) -> int:
    """One number for a file, among all the disks that a turn may write to."""
    return (info.st_ino ^ info.st_dev << 44) % (1 << 64)


def hard_links(root: bytes, kinds: PathKinds) -> dict[int, list[bytes]]:
    """The names of each file that has several in the project, by its inode."""
    names: dict[int, list[bytes]] = {}
    pending = [root]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if kinds.of(entry.path, is_folder=True) not in DISPOSABLE:
                        pending.append(entry.path)
                elif (info := entry.stat(follow_symlinks=False)).st_nlink > 1:
                    names.setdefault(inode_of(info), []).append(entry.path)
    return names


def digest_at(path: bytes) -> str:
    with reaching.open_file(path) as (file, _), open(file, "rb", closefd=False) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def are_alike(one: Version | None, other: Version | None) -> bool:
    """By their digests if both have one, or else by their inodes, sizes and times."""
    if one is None or other is None:
        return one is other
    return one.mode == other.mode and hold_the_same(one, other)


def hold_the_same(one: Version, other: Version) -> bool:
    if stat.S_IFMT(one.mode) != stat.S_IFMT(other.mode):
        return False
    if one.digest and other.digest:
        return one.digest == other.digest
    return _outward(one) == _outward(other)


def _outward(version: Version) -> tuple[int, int, int, bytes]:
    """Files that were made or unpacked together often share a size and a time."""
    return version.inode, version.size, version.modified, version.target
