"""Keeps a baseline true: the user's changes join it at once, and the agent's when accepted.

Who changed a file is told by when it changed. Between turns, and while a question is open, the
agent rests, so what changes then is the user's.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from elelem.base.threads import call_off_loop, stoppable_off_loop
from elelem.host.events import Notice
from elelem.host.resources import SharedResources
from elelem.host.store.baselines import Baseline, StoredBaseline
from elelem.host.turn.saving import TurnSaver
from elelem.proof.change.since_snapshot import changed_since_snapshot
from elelem.proof.dependencies import find_patched
from elelem.proof.dependencies.installations import Installations
from elelem.proof.results import RunOutcome
from elelem.proof.runners.probe import read_report
from elelem.proof.verdict import Finding, Proof
from elelem.proof.wording import some
from elelem.workspace.disk import FILE_CLOCK_TICK, changed_at
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.snapshots import TooLarge


class BaselineKeeper:
    """For one turn, which calls `take_up` or `start` first and `leave` last."""

    baseline: Baseline

    def __init__(
        self,
        stored: StoredBaseline,
        saver: TurnSaver,
        resources: SharedResources,
        tell: Callable[[Notice], None],
    ) -> None:
        self._saver = saver
        self._stored, self._recorder, self._tell = stored, resources.recorder, tell
        self._root, self._snapshots = resources.workspace.root, resources.snapshots
        self._has_baseline, self._is_asking = False, False
        self._cannot_snapshot = False
        self.users_edits = 0  # how often the user was found to have changed something

    async def take_up(self, *, is_expected: bool) -> bool:
        """Go on with the stored baseline. False if there is none that can be used."""
        baseline = self._stored.load()
        if baseline and baseline.snapshot is None:
            return False  # nothing tells whether its result still holds
        if baseline and baseline.snapshot:
            needed = filter(None, (baseline.snapshot, baseline.left))
            with self._doing_without_a_snapshot():
                if await call_off_loop(lambda: all(map(self._snapshots.has, needed))):
                    self.baseline, self._has_baseline = baseline, True
                    await self._come_back()
                    # This may not fail: the agent's work would later be taken for the user's.
                    self._stored.save(baseline)
                    return True
        if baseline or is_expected:
            text = "No baseline is kept for the earlier turns, so changes are judged from here on."
            self._tell(Notice(text, "warning" if baseline else "info"))
        return False

    async def start(self) -> None:
        """Make the project, as it is now, the baseline."""
        snapshot = await self._snapshot_if_possible(None)
        self.baseline = Baseline(snapshot=snapshot, began=await call_off_loop(_moment))
        self._has_baseline = True
        if patched := await call_off_loop(
            partial(find_patched, self._root, [], since=None, env=os.environ)
        ):
            names = some(finding.path for finding in patched)
            text = (
                f"Already patched, and taken as it is: {names}. Reinstall if you did not do that."
            )
            self._tell(Notice(text, "warning"))

    async def move_on(self, proof: Proof, outcome: RunOutcome, *, read_only: bool) -> None:
        """An accepted change sets the standard for later ones, so the tests that it added count."""
        if now := await self.now():
            fixed = proof.fixed if proof.verdict == "proven" else None
            self.baseline.accept(self._stored.turn, now, fixed)
            self.baseline.outcome, self.baseline.read_only = outcome, read_only

    def save(self) -> None:
        self.baseline.turns.setdefault(self._stored.turn)
        self._saver.write("the check's baseline", partial(self._stored.save, self.baseline))

    async def leave(self) -> None:
        """Note how the agent leaves the project, unless it was stopped before it came back."""
        if self._has_baseline and not self.baseline.left:
            self.baseline.left_at = await call_off_loop(_moment)
            self.baseline.left = await self.now()
            self.save()

    @contextlib.asynccontextmanager
    async def while_asking(self) -> AsyncIterator[None]:
        if self._is_asking:  # sub-agents may ask at the same time
            yield
            return
        begun, self._is_asking = self._recorder.changes_begun, True
        try:
            await self.leave()
            yield
        finally:
            self._is_asking = False
            if self._recorder.changes_begun != begun:  # another call went on meanwhile
                self.baseline.left = None
            with self._doing_without_a_snapshot():
                await self._come_back()
            self.baseline.left = None
            self.save()

    @contextlib.asynccontextmanager
    async def taking_in_litter(self) -> AsyncIterator[None]:
        """What the check leaves behind when it runs on the baseline is no change."""
        before = await self.now()
        yield
        after = await self.now()
        if self.baseline.snapshot and before and after:
            carry = self._snapshots.carry
            with self._doing_without_a_snapshot():
                self.baseline.snapshot = await stoppable_off_loop(
                    carry, before, after, self.baseline.snapshot
                )

    async def now(self) -> str | None:
        """A snapshot of the project, if it can have one."""
        since = self.baseline.snapshot
        return since and await self._snapshot_if_possible(since)

    async def equals_the_project(self) -> bool:
        since = self.baseline.snapshot
        assert since
        with self._doing_without_a_snapshot():
            changed = await stoppable_off_loop(
                changed_since_snapshot, self._root, self._snapshots, since
            )
            return not changed.edits
        return False

    async def patches_beside_the_users(self) -> list[Finding] | None:
        """If the user has patched a dependency, the patches that are not theirs."""
        baseline = self.baseline

        def others() -> list[Finding] | None:
            found = find_patched(self._root, [], since=baseline.began, env=os.environ)
            theirs = set(filter(self._is_the_users, found))
            fingerprints = {fingerprint(self._root, finding) for finding in theirs}
            if fingerprints != baseline.users_patches:
                baseline.users_patches = fingerprints
                baseline.forget_runs()
            return [finding for finding in found if finding not in theirs] if theirs else None

        return await call_off_loop(others) if baseline.users_times else None

    def note_patches(self, suspect: Iterable[Finding]) -> None:
        """These stay the agent's, even if an installer later moves their files' times."""
        patches = (finding for finding in suspect if finding.kind == "dependency")
        self.baseline.agents_patches.update(fingerprint(self._root, each) for each in patches)

    def _is_the_users(self, finding: Finding) -> bool:
        if fingerprint(self._root, finding) in self.baseline.agents_patches:
            return False
        when = changed_at(self._root / finding.path)
        return any(start < when <= end for start, end in self.baseline.users_times)

    async def _come_back(self) -> None:
        if edited := await stoppable_off_loop(self._carry_the_users_changes):
            self.users_edits += 1
            self._tell(Notice(f"Your own changes are now part of the baseline: {some(edited)}."))

    def _carry_the_users_changes(self) -> list[str]:
        baseline, snapshots, edited = self.baseline, self._snapshots, list[str]()
        if baseline.snapshot and (left := baseline.left):
            now = snapshots.take(since=left)
            if now != left:
                earlier = baseline.snapshot
                baseline.snapshot = snapshots.carry(left, now, earlier)
                baseline.forget_runs()
                edited = [each.path for each in snapshots.changes(earlier, baseline.snapshot)]
            elif _was_installed_in(self._root, since=baseline.left_at):
                baseline.forget_runs()
            baseline.users_times.append((baseline.left_at, _moment()))
        baseline.left = None
        return edited

    async def _snapshot_if_possible(self, since: str | None) -> str | None:
        if not self._cannot_snapshot:  # a second try would only be a second wait
            with self._doing_without_a_snapshot():
                return await stoppable_off_loop(partial(self._snapshots.take, since=since))
        return None

    @contextlib.contextmanager
    def _doing_without_a_snapshot(self) -> Iterator[None]:
        """The project may be too large for one, the disk full, or the store locked or damaged."""
        try:
            yield
        except WorkspaceError as error:
            self._cannot_snapshot = not isinstance(error, TooLarge)
            self._saver.note_lost("a snapshot for the check's baseline", error)


def fingerprint(root: Path, finding: Finding) -> str:
    """Stays the same for as long as the finding and its file's content do."""
    content = read_report(Path(os.path.realpath(root / finding.path)))
    about = f"{finding.path}\0{finding.text}\0".encode(errors="backslashreplace")
    return hashlib.sha256(about + (content or b"")).hexdigest()


def _was_installed_in(root: Path, *, since: float) -> bool:
    """Whether a package has come or gone, which a snapshot does not show."""
    installed = Installations(root, os.environ)
    folders = list(map(Path, installed.node_modules))
    for virtualenv in installed.virtualenvs:
        folders += Path(virtualenv).glob("lib/*/site-packages")
    return any(changed_at(folder) > since for folder in folders)


def _moment() -> float:
    """A time that parts what was written before this call from what is written after it."""
    now = time.time()
    time.sleep(FILE_CLOCK_TICK)
    return now
