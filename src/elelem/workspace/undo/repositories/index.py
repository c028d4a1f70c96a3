"""The index, entry by entry. Git reads and changes a copy, whatever its format."""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence

from elelem.workspace.undo.repositories.records import IndexChange
from elelem.workspace.undo.repositories.repository import Repository, Unreadable, locked, read_state
from elelem.workspace.undo.versions import Version

Entries = dict[bytes, tuple[bytes, ...]]

# Tags are those of `git ls-files -v`, and this one for `git add --intent-to-add`.
_INTENDED = b"N"
_INTENDED_FLAG = 1 << 29
_UNMERGED = (b"M", b"m")
_SUBMODULE = b"160000"
_VERSION_2, _HEADER_BYTES, _BATCH = b"DIRC\0\0\0\2", 12, 500


def differences(old: Repository, new: Repository) -> tuple[IndexChange, ...]:
    if _differ_in_times_only(old, new):
        return ()
    before, after = _listing(old), _listing(new)
    if before == after:
        return ()
    was, now = set(before.split(b"\0")), set(after.split(b"\0"))
    paths = {line.partition(b"\t")[2] for line in was ^ now}
    unmerged = {line for line in was if line.startswith(_UNMERGED)}  # one stage may be unchanged
    olds = _by_path((was - now) | unmerged, paths)
    news = _by_path((now - was) | (unmerged & now), paths)
    return tuple(IndexChange(path, olds[path], news[path]) for path in sorted(paths))


def is_only_refreshed(path: bytes, version: Version, read: Callable[[Version], bytes]) -> bool:
    """Whether the index at `path` has the entries that `version` has, as after `git status`."""
    folder = os.path.dirname(path)
    if (state := read_state(folder)) is None:
        return False
    with Repository(folder, state, {path: version}, read) as old, Repository(folder, state) as new:
        try:
            return _listing(old) == _listing(new)
        except Unreadable:
            return False


def entries(repository: Repository, paths: Collection[bytes]) -> Entries:
    return _by_path(_listing(repository).split(b"\0"), paths)


def apply(repository: Repository, changes: Sequence[IndexChange]) -> tuple[int, int]:
    """Make each change whose old side stands. Returns how many were made, and how many could not
    be for lack of their content."""
    with locked(repository.folder + b"/index") as file:
        now = entries(repository, {change.path for change in changes})
        due = [change for change in changes if now[change.path] == change.old]
        present = repository.types({name for change in due for name in needed_by(change.new)})
        possible = [change for change in due if all(n in present for n in needed_by(change.new))]
        if possible:
            _update(repository, possible)
            # Git doubts the entries that are as new as the index, so the index must grow no newer.
            file.replace((repository.scratch / ".git/index").read_bytes(), keep_time=True)
    return len(possible), len(due) - len(possible)


def needed_by(stages: Iterable[bytes]) -> list[bytes]:
    """The objects without which these entries would be damage."""
    fields = (entry.split() for entry in stages)
    return [name for tag, mode, name, _ in fields if tag in b"HhMmN" and mode != _SUBMODULE]


def _differ_in_times_only(old: Repository, new: Repository) -> bool:
    """Tells a refresh from a change without git, for the usual format. False if in doubt."""
    one, other = (each.content(each.folder + b"/index") or b"" for each in (old, new))
    if not one.startswith(_VERSION_2) or one[:_HEADER_BYTES] != other[:_HEADER_BYTES]:
        return False
    # Times and inode, mode, owner and size; then id, flags and name, padded to 8 bytes with NULs.
    fixed = 16 if new.state.hashing == "sha1" else 32
    entry = rb"(?s:.{24}(.{4}).{12}(.{%d}(?>(?:.{7}[^\0])*).{8}))" % fixed
    start, left = _HEADER_BYTES, int.from_bytes(one[len(_VERSION_2) : _HEADER_BYTES])
    while left:
        count = min(left, _BATCH)
        if not (batch := re.compile(b"%s{%d}" % (entry, count)).match(one, start)):
            return False
        ours, theirs = batch[0], other[start : batch.end()]
        if ours != theirs and re.findall(entry, ours) != re.findall(entry, theirs):
            return False
        start, left = batch.end(), left - count
    return b"link" not in one[start:] + other[start:]  # a split index has more entries elsewhere


def _listing(repository: Repository) -> bytes:
    """Put the index into the scratch repository, and list it."""
    ours = repository.scratch / ".git"
    content = repository.content(repository.folder + b"/index")
    if content is None:
        (ours / "index").unlink(missing_ok=True)
        return b""
    (ours / "index").write_bytes(content)
    size = len(repository.no_id) // 2
    for link in re.finditer(rb"link(?=\0...(.{%d}))" % size, content, re.DOTALL):
        name = f"sharedindex.{link[1].hex()}"
        if shared := repository.content(repository.folder + b"/" + name.encode()):
            (ours / name).write_bytes(shared)
    listed = repository.git("ls-files", "-z", "-v", "--stage")
    empty = hashlib.new(repository.state.hashing, b"blob 0\0").hexdigest().encode()
    has_extended_flags = content[4:8] != b"\0\0\0\2"
    return _mark_intended(repository) if has_extended_flags and empty in listed else listed


def _mark_intended(repository: Repository) -> bytes:
    listed = repository.git("ls-files", "-z", "-v", "--stage", "--debug")
    found = re.finditer(rb"(.)([^\0]*\0)(?:.*\n){4}.*flags: (\w+)\n", listed)
    return b"".join(
        (_INTENDED if int(each[3], 16) & _INTENDED_FLAG else each[1]) + each[2] for each in found
    )


def _by_path(lines: Iterable[bytes], paths: Collection[bytes]) -> Entries:
    found: Entries = dict.fromkeys(paths, ())
    for line in lines:
        entry, _, path = line.partition(b"\t")
        if path in found and entry:
            found[path] = tuple(sorted((*found[path], entry)))
    return found


def _update(repository: Repository, changes: Sequence[IndexChange]) -> None:
    new = [(entry, change.path) for change in changes for entry in change.new]
    lines = [b"0 %s\t%s\0" % (repository.no_id, change.path) for change in changes]
    lines += [b"%s\t%s\0" % (entry[2:], path) for entry, path in new if entry[:1] != _INTENDED]
    repository.git("update-index", "-z", "--index-info", stdin=b"".join(lines))
    for tags, option in ((b"Ss", "--skip-worktree"), (b"hs", "--assume-unchanged")):
        if paths := b"".join(path + b"\0" for entry, path in new if entry[:1] in tags):
            repository.git("update-index", "-z", option, "--stdin", stdin=paths)
    intended = [path for entry, path in new if entry[:1] == _INTENDED and _stays_inside(path)]
    for path in intended:
        stand_in = repository.scratch / os.fsdecode(path)
        stand_in.parent.mkdir(parents=True, exist_ok=True)
        stand_in.touch()
    if intended:
        options = ("--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
        repository.git("add", *options, stdin=b"\0".join(intended))


def _stays_inside(path: bytes) -> bool:
    return not {b"", b"..", b".git"} & set(path.lower().split(b"/"))
