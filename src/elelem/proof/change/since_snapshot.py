"""The change since a snapshot, as a turn or a delegate makes it."""

import os
import stat
from pathlib import Path

from elelem.proof.change.file_names import is_litter, steers_a_runner
from elelem.proof.change.project_files import read_file
from elelem.proof.edits import TOO_LARGE, ChangedFiles, FileEdit
from elelem.proof.wording import some
from elelem.workspace.snapshots import Snapshots, compared
from elelem.workspace.trees.compare import PathStep
from elelem.workspace.trees.store import HUGE, SKIPPED_FILE, Entry, Store


def changed_since_snapshot(root: Path, snapshots: Snapshots, since: str) -> ChangedFiles:
    edits, too_large = [], []
    with compared(snapshots, since, None) as (store, steps):
        for step in steps:
            path, sides = os.fsdecode(step.path), (step.old, step.new)
            if is_litter(root, path):
                continue
            if step.old and step.old.mode == HUGE:
                too_large.append(path)
            elif step.new and step.new.mode == SKIPPED_FILE and steers_a_runner(path):
                edits.append(FileEdit(path, None, read_file(root, path)))
            elif _is_known(step) and any(side and not side.is_folder for side in sides):
                (old, old_mode), (new, new_mode) = (_content(store, side) for side in sides)
                edits.append(FileEdit(path, old, new, old_mode, new_mode))
    notes = [f"Too large to compare with the baseline: {some(too_large)}."] if too_large else []
    return ChangedFiles(tuple(edits), tuple(notes))


def _is_known(step: PathStep) -> bool:
    return step.can_be_undone or bool(step.new and step.new.mode == HUGE and not step.old)


def _content(store: Store, entry: Entry | None) -> tuple[bytes | None, int]:
    if entry is None or entry.is_folder:
        return None, stat.S_IFREG | 0o644
    if entry.mode == HUGE:
        return TOO_LARGE, stat.S_IFREG | 0o644
    return store.get(entry.digest), entry.mode
