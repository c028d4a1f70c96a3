"""Steps as a unified diff in git's style."""

import base64
import hashlib
import re
import stat
import string
import zlib
from collections.abc import Iterable, Iterator
from typing import Protocol

from elelem.workspace.hunks import hunks
from elelem.workspace.trees.compare import PathStep
from elelem.workspace.trees.store import Entry, Store

_UNUSUAL = re.compile(rb'[\x00-\x1f"\\\x7f]')
_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()


class Blobs(Protocol):
    def get(self, digest: bytes) -> bytes: ...


def patch(store: Store, steps: Iterable[PathStep]) -> str:
    """Bytes that are not UTF-8 are shown as escapes."""
    return patch_bytes(store, steps, exact=False).decode(errors="backslashreplace")


def exact_patch(store: Store, steps: Iterable[PathStep]) -> bytes:
    """With binary files written out, for `git apply`."""
    return patch_bytes(store, steps, exact=True)


def patch_bytes(store: Blobs, steps: Iterable[PathStep], *, exact: bool) -> bytes:
    lines: list[bytes] = []
    for step in steps:
        old, new = (side if side and not side.is_folder else None for side in (step.old, step.new))
        if old and new and stat.S_ISLNK(old.mode) != stat.S_ISLNK(new.mode):
            lines += _file(store, step.path, old, None, exact)
            lines += _file(store, step.path, None, new, exact)
        elif old or new:
            lines += _file(store, step.path, old, new, exact)
    return b"".join(lines)


def _file(
    store: Blobs, path: bytes, old: Entry | None, new: Entry | None, exact: bool
) -> Iterator[bytes]:
    a, b = _quote(b"a/" + path), _quote(b"b/" + path)
    yield b"diff --git %s %s\n" % (a, b)
    if any(side and not side.covered for side in (old, new)):
        yield b"Files %s and %s differ, and one is too large to compare\n" % (a, b)
        return
    if new and not old:
        a = b"/dev/null"
        yield b"new file mode %o\n" % new.mode
    elif old and not new:
        b = b"/dev/null"
        yield b"deleted file mode %o\n" % old.mode
    elif old and new and old.mode != new.mode:
        yield b"old mode %o\nnew mode %o\n" % (old.mode, new.mode)
    before, after = (store.get(side.digest) if side else b"" for side in (old, new))
    if before == after:
        return
    if b"\0" in before or b"\0" in after:
        if exact:
            yield from _binary(before if old else None, after if new else None)
        else:
            yield b"Binary files %s and %s differ\n" % (a, b)
        return
    for sign, name in ((b"---", a), (b"+++", b)):
        yield b"%s %s%s\n" % (sign, name, b"\t" * (b" " in name))
    yield from hunks(before, after)


def _binary(before: bytes | None, after: bytes | None) -> Iterator[bytes]:
    """git checks both sides by their object ids. Each line starts with a letter for its length."""
    yield b"index %s..%s\n" % (_object_id(before), _object_id(after))
    yield b"GIT binary patch\nliteral %d\n" % len(after or b"")
    packed = zlib.compress(after or b"")
    for start in range(0, len(packed), len(_LENGTHS)):
        piece = packed[start : start + len(_LENGTHS)]
        yield b"%c%s\n" % (_LENGTHS[len(piece) - 1], base64.b85encode(piece, pad=True))
    yield b"\n"


def _object_id(data: bytes | None) -> bytes:
    if data is None:
        return b"0" * 40
    return (
        hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest().encode()
    )


def _quote(path: bytes) -> bytes:
    is_text = path.decode(errors="surrogateescape").isprintable()
    if is_text and not _UNUSUAL.search(path):
        return path
    return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], path)
