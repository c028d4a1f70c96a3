"""Make the change between two stored trees to a third one."""

import stat

from elelem.workspace.three_way import merged_text
from elelem.workspace.trees.store import Entry, Store


def carried(store: Store, onto: bytes | None, before: bytes | None, after: bytes) -> bytes:
    """`onto`, changed as `before` was to give `after`. Where they clash, `after` wins."""
    kept, was, now = (store.tree(tree) if tree else {} for tree in (onto, before, after))
    for name in was.keys() | now.keys():
        if was.get(name) == now.get(name):
            continue
        if name in now:
            kept[name] = _entry(store, kept.get(name), was.get(name), now[name])
        else:
            kept.pop(name, None)
    return store.put_tree(kept)


def _entry(store: Store, kept: Entry | None, was: Entry | None, now: Entry) -> Entry:
    if kept == was:
        return now
    mode = kept.mode if kept and was and was.mode == now.mode else now.mode
    if all(side.is_folder for side in (kept, was, now) if side):
        onto, before = (side.digest if side else None for side in (kept, was))
        return Entry(mode, carried(store, onto, before, now.digest))
    if not (kept and was and all(stat.S_ISREG(side.mode) for side in (kept, was, now))):
        return now
    if was.digest == now.digest:
        return Entry(mode, kept.digest)
    joined = merged_text(*(store.get(side.digest) for side in (kept, was, now)), theirs_win=True)
    return Entry(mode, now.digest if joined is None else store.put(joined))
