"""Steps as a unified diff in git's style."""

import re
import stat
from collections.abc import Iterable, Iterator

from elelem.workspace.hunks import hunks
from elelem.workspace.trees.compare import PathStep
from elelem.workspace.trees.store import Entry, Store

_UNUSUAL = re.compile(rb'[\x00-\x1f"\\\x7f]')


def patch(store: Store, steps: Iterable[PathStep]) -> str:
    """Bytes that are not UTF-8 are shown as escapes."""
    lines: list[bytes] = []
    for step in steps:
        old, new = (side if side and not side.is_folder else None for side in (step.old, step.new))
        if old and new and stat.S_ISLNK(old.mode) != stat.S_ISLNK(new.mode):
            lines += *_file(store, step.path, old, None), *_file(store, step.path, None, new)
        elif old or new:
            lines += _file(store, step.path, old, new)
    return b"".join(lines).decode(errors="backslashreplace")


def _file(store: Store, path: bytes, old: Entry | None, new: Entry | None) -> Iterator[bytes]:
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
        yield b"Binary files %s and %s differ\n" % (a, b)
        return
    for sign, name in ((b"---", a), (b"+++", b)):
        yield b"%s %s%s\n" % (sign, name, b"\t" * (b" " in name))
    yield from hunks(before, after)


def _quote(path: bytes) -> bytes:
    is_text = path.decode(errors="surrogateescape").isprintable()
    if is_text and not _UNUSUAL.search(path):
        return path
    return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], path)
