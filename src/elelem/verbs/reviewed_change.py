"""The change that a review reads: since a commit, or without git, the latest turn's."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from elelem.host.access import Access
from elelem.proof.change.since_commit import BaseCommit, changed_since_commit, find_base
from elelem.proof.edits import ChangedFiles, FileEdit
from elelem.proof.wording import some
from elelem.workspace import ignore
from elelem.workspace.change import Change
from elelem.workspace.safe_git import git

if TYPE_CHECKING:
    from elelem.host.session import Session


class ReviewedChange(Struct, frozen=True):
    diffs: dict[str, str]  # by path
    base: BaseCommit | None = None
    files: ChangedFiles | None = None  # since `base`, with those that may not be read
    notes: tuple[str, ...] = ()


def find_change(session: Session, ref: str | None) -> ReviewedChange:
    root = session.host.root
    if ref is None and ignore.repository_of(root) is None and (diff := session.host.changes.diff()):
        files = re.findall(
            r"(?ms)(^diff --git .*? \"?b/([^\n]*?)\"?\n.*?)(?=^diff --git |\Z)", diff
        )
        return _readable(session, {_unquoted(path): text for text, path in files})
    base = find_base(root, ref or "HEAD")
    # What the other branch has gained since is no part of this change.
    if not base.is_ancestor and (parted := git(root, "merge-base", base.id, "HEAD")):
        base = find_base(root, parted.decode().strip())
    changed = changed_since_commit(root, base)
    diffs = {each.path: _diff(each) for each in changed.edits}
    return _readable(session, diffs, base, changed)


def _readable(
    session: Session,
    diffs: dict[str, str],
    base: BaseCommit | None = None,
    files: ChangedFiles | None = None,
) -> ReviewedChange:
    notes = files.notes if files else ()
    shown = {path: diff for path, diff in diffs.items() if _may_read(session, path)}
    if hidden := [path for path in diffs if path not in shown]:
        notes += (f"Not reviewed, since they may not be read: {some(hidden)}.",)
    return ReviewedChange(shown, base, files, notes)


def _unquoted(path: str) -> str:
    """A diff spells unusual names as C does. A rule must see the real one."""
    return os.fsdecode(os.fsencode(path).decode("unicode_escape").encode("latin-1"))


def _may_read(session: Session, path: str) -> bool:
    real = Path(os.path.normpath(session.host.root / path))
    is_denied = session.workspace.is_read_denied(real)
    return not is_denied and session.judge("read", Access("read", (real,))) == "allow"


def _diff(edit: FileEdit) -> str:
    if any(b"\0" in content for content in (edit.old, edit.new) if content):
        return f"{edit.path} changed, and is binary or too large to show.\n"
    diff = Change(Path(edit.path), edit.path, edit.old, edit.new, "").diff()
    is_new_mode = None not in (edit.old, edit.new) and edit.old_mode != edit.new_mode
    return diff + f"Its mode is now {edit.new_mode:o}, and was {edit.old_mode:o}.\n" * is_new_mode
