"""The handlers that let git work in the sandbox as it does outside."""

import errno
import os
from collections.abc import Callable

from elelem.workspace import disk
from elelem.workspace.sandbox import gitconfig
from elelem.workspace.sandbox.git_settings import listed, missing_check
from elelem.workspace.sandbox.gitview import WAY_OUT, GitView
from elelem.workspace.sandbox.guard import Attempt
from elelem.workspace.sandbox.listener import CallHandler, PausedCall, Refusal, descendants
from elelem.workspace.sandbox.notes import printable
from elelem.workspace.sandbox.policy import Policy
from elelem.workspace.sandbox.saved import FILE_LIMIT
from elelem.workspace.sandbox.seccomp import Pause
from elelem.workspace.sandbox.whole_checkouts import WholeCheckouts, folder_of, is_git
from elelem.workspace.sandbox.write_calls import resolve_in, write_pauses
from elelem.workspace.sandbox.write_watch import WriteWatch

_COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "pre-merge-commit")


def git_gates(
    policy: Policy,
    view: GitView,
    watch: WriteWatch | None,
    is_protected: Callable[[str], bool],
    objection: Callable[[Attempt], str | None],
) -> list[CallHandler]:
    """These come before `watch`, and tell it of the changes that they make."""
    announce = watch.announce if watch else lambda _: None
    checkouts = (
        watch.checkouts if watch else WholeCheckouts(policy, is_protected, announce, descendants)
    )
    gates: list[CallHandler] = []
    if policy.unreadable:
        from elelem.workspace.sandbox.hidden_file_gate import HiddenFileGate

        gates.append(HiddenFileGate(policy, view, checkouts))
    if not policy.read_only:
        gates.append(RepositoryGate(policy, view, announce, objection))
        gates += [CheckoutGate(checkouts)] if view.tracked and not watch else []
    return gates


class RepositoryGate:
    """Applies harmless changes to a read-only config, and refuses commits that would skip hooks."""

    def __init__(
        self,
        policy: Policy,
        view: GitView,
        announce: Callable[[bytes], None],
        objection: Callable[[Attempt], str | None],
    ) -> None:
        self._policy, self._view = policy, view
        self._announce, self._objection = announce, objection
        self._notes: list[str] = []
        self.pauses = write_pauses()

    def start(self, top: int) -> None:
        pass

    def take_refusals(self) -> list[Refusal]:
        notes, self._notes = self._notes, []
        return [Refusal(printable(note)) for note in notes]

    def handle(self, call: PausedCall) -> bool:
        paths = call.paths_to_change
        if not paths or not paths[-1].endswith((b"/config", b"/COMMIT_EDITMSG")):
            return False
        act, path = call.write_intent and call.write_intent[0], os.fsdecode(paths[-1])
        try:
            if path.endswith("/config"):
                is_commit = act == "move" and paths[0] == paths[1] + b".lock"
                return is_commit and path in self._policy.pinned and self._configure(call, path)
            return is_git(call.thread) and self._refuses_commit(call, os.path.dirname(path))
        except OSError as error:
            call.fail(error.errno or errno.EIO)
            return True

    def _configure(self, call: PausedCall, config: str) -> bool:
        """The bytes that were judged are written, and in place: a new file would lose its mount."""
        lock = f"{config}.lock"
        before, after = (disk.read_if_regular(each, FILE_LIMIT) for each in (config, lock))
        if before is None or after is None or not gitconfig.is_harmless_change(before, after):
            return False
        if self._objection(Attempt(config, source=lock)):
            return False
        if after != before:
            self._announce(os.fsencode(config))
            with disk.open_file(config, os.O_WRONLY) as (file, size):
                os.pwrite(file, after.ljust(size, b"\n"), 0)  # valid at once, even if shorter
                os.ftruncate(file, len(after))
        self._announce(os.fsencode(lock))
        with disk.parent_of(lock) as (folder, name):
            os.unlink(name, dir_fd=folder)
        call.succeed()
        return True

    def _refuses_commit(self, call: PausedCall, git_folder: str) -> bool:
        """Git passes over a hook or an included file that it cannot see, and says nothing."""
        top = os.fsdecode(folder_of(call.thread))
        if top.startswith(self._policy.tmp) or not os.path.isdir(git_folder):
            return False
        if unseen := next((h for h in _hooks(top, git_folder) if not self._sees(call, h)), None):
            cause = f"it hides the user's hook {unseen}"
        elif self._view.settings.withheld:
            cause = f"hooks may need {self._view.settings.withheld[0]}, which seems to hold a key"
        elif key := missing_check(top, self._view.config, self._policy.access):
            cause = f"the user's setting {key} is new, or is in a file that it hides"
        else:
            return False
        self._notes.append(f"The sandbox refused the commit, because {cause}. {WAY_OUT}")
        call.fail(errno.EACCES)
        return True

    def _sees(self, call: PausedCall, hook: str) -> bool:
        real = os.path.realpath(hook)
        if not self._policy.access(real):
            return False
        if os.path.realpath(os.path.dirname(hook)) in self._view.settings.readable:
            hook = os.path.join(os.path.realpath(os.path.dirname(hook)), os.path.basename(hook))
        return resolve_in(call.thread, os.fsencode(hook), follows=True) == os.fsencode(real)


class CheckoutGate:
    """Shows changes to `WholeCheckouts` in a jail that has no `WriteWatch` to do so."""

    def __init__(self, checkouts: WholeCheckouts) -> None:
        self._checkouts = checkouts
        self.pauses: list[Pause] = write_pauses()

    def start(self, top: int) -> None:
        pass

    def take_refusals(self) -> list[Refusal]:
        return self._checkouts.take_refusals()

    def handle(self, call: PausedCall) -> bool:
        if not call.paths_to_change or not call.write_intent:
            return False
        try:
            if self._checkouts.allows(call.thread, *call.write_intent, is_kept=True):
                return False
            call.fail(errno.EPERM)
        except OSError as error:
            call.fail(error.errno or errno.EIO)
        return True


def _hooks(top: str, git_folder: str) -> list[str]:
    """Those that the user's own git would run for a commit there."""
    common = disk.read_if_regular(f"{git_folder}/commondir", FILE_LIMIT) or b"."
    folder = os.path.normpath(os.path.join(git_folder, os.fsdecode(common).strip(), "hooks"))
    for _, _, (key, value) in listed(top, "--includes"):
        if key == "core.hookspath":
            folder = os.path.join(top, os.path.expanduser(value))
    hooks = (f"{folder}/{name}" for name in _COMMIT_HOOKS)
    return [hook for hook in hooks if os.access(hook, os.X_OK)]
