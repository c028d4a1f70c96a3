"""Makes git's index forget a file's size and times, so that git compares its content again."""

import os
import struct
from collections.abc import Callable, Iterable

from elelem.workspace import disk

# An entry: ctime, mtime, device, inode, mode, owner, group and size, then the blob's id.
_MTIME_AT, _MODE_AT, _SIZE_AT, _ID_AT = 8, 24, 36, 40


def forget(
    index: str, statuses: Iterable[os.stat_result], digits: int, is_held: Callable[[str], bool]
) -> bool:
    """For the entry that records one of `statuses`, unless its blob `is_held`. True if it did.

    An id has that many hexadecimal `digits`. Git must be holding the index's lock.
    """
    import hashlib

    with disk.open_file(index, os.O_RDWR) as (file, size):
        data, length = bytearray(os.pread(file, size, 0)), digits // 2
        starts = (data.find(_from_mtime(status)) - _MTIME_AT for status in statuses)
        if (start := max(starts)) < 0 or is_held(data[start + _ID_AT :][:length].hex()):
            return False
        data[start : start + _MODE_AT] = bytes(_MODE_AT)
        data[start + _SIZE_AT : start + _ID_AT] = bytes(_ID_AT - _SIZE_AT)
        if any(data[-length:]):  # with index.skipHash, the checksum is zero
            hashing = "sha1" if digits == 40 else "sha256"
            data[-length:] = hashlib.new(hashing, data[:-length]).digest()
        os.pwrite(file, data, 0)
    return True


def _from_mtime(status: os.stat_result) -> bytes:
    fields = (*divmod(status.st_mtime_ns, 10**9), status.st_dev, status.st_ino)
    return struct.pack(">4I", *(field & 0xFFFFFFFF for field in fields))
