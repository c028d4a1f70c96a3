"""A program that changes one open file in place, and finishes even if elelem is killed.

Arguments: the file's descriptor, and the sizes of the old and the new content, which are on stdin.
The exit status is 0 or an errno. It imports nothing of elelem, so that it starts quickly.
"""

import _signal  # type: ignore[import-not-found]  # `signal` takes several milliseconds to load
import errno
import os
import sys

_BLOCK = 2**16


def main() -> int:
    for stop in (_signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP, _signal.SIGQUIT):
        _signal.signal(stop, _signal.SIG_IGN)
    file, old_size, new_size = map(int, sys.argv[1:])
    before, after = sys.stdin.buffer.read(old_size), sys.stdin.buffer.read(new_size)
    if (len(before), len(after)) != (old_size, new_size):
        return errno.EPIPE  # elelem died before it had said everything
    start = 0
    while start < old_size and before[start : start + _BLOCK] == after[start : start + _BLOCK]:
        start += _BLOCK
    try:
        if os.pread(file, old_size + 1, 0) != before or os.fstat(file).st_size != old_size:
            return errno.ESTALE
        _overwrite(file, before, after, start)
    except OSError as error:
        return error.errno or errno.EIO
    return 0


def _overwrite(file: int, before: bytes, after: bytes, start: int) -> None:
    """The part that needs new space goes first, so a full disk fails before an old byte is hit."""
    shared = min(len(before), len(after))
    try:
        _write(file, after, shared, len(after))
        _write(file, after, start, shared)
        if len(after) < len(before):
            os.ftruncate(file, len(after))
    except OSError:
        os.ftruncate(file, len(before))
        if os.pread(file, len(before), 0) != before:
            _write(file, before, start, shared)  # at worst, it stops where the failed write did
        raise


def _write(file: int, content: bytes, start: int, end: int) -> None:
    while start < end:
        start += os.pwrite(file, memoryview(content)[start:end], start)


if __name__ == "__main__":
    sys.exit(main())
