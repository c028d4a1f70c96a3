"""Carries out a plan. Whatever needs space comes before the first change, and a plan that was cut
short can be planned and carried out again.

No link is followed on the way to a path, so nothing else is ever written.
"""

import contextlib
import errno
import os
import shutil
import stat
import time
from collections.abc import Iterator

from msgspec.structs import replace

from elelem.workspace.undo import reaching
from elelem.workspace.undo.contents import SMALL_BYTES, Contents, copy
from elelem.workspace.undo.looking import inode_of
from elelem.workspace.undo.progress import Progress
from elelem.workspace.undo.repositories.folders import git_folder_of
from elelem.workspace.undo.versions import Step, Version

STAGING_PREFIX = b".elelem-undo-"
_RECENT_SECONDS = 5  # older bytecode cannot be of the same second as a restored file


def with_replaced_kept(steps: list[Step], contents: Contents, progress: Progress) -> list[Step]:
    """The steps, each with what it replaces kept or followed, so that they can be reversed."""
    destinations = {step.new.at: step.path for step in steps if step.new and step.new.at}
    kept = []
    for step in steps:
        old = step.old
        if old and old.is_file and not contents.holds(old):
            is_moved = step.path in destinations
            # Later commits, which only this record will hold, rest on a repository's moved files.
            if is_moved and not git_folder_of(step.path):
                old = replace(old, kept="", at=destinations[step.path])
            else:
                may_be_rewritten = step.new and step.new.inode == old.inode
                is_alone = old.size > SMALL_BYTES and reaching.status(step.path).st_nlink == 1
                is_going = is_alone and not (may_be_rewritten or is_moved)
                linked = contents.keep_link(step.path, old) if is_going else None
                old = linked or contents.keep_copy(
                    step.path, old, progress.copying(step.path, old.size)
                )
        kept.append(replace(step, old=old))
        progress.tell("Keeping files")
    return kept


class Restorer:
    """New files wait in the folder `staging`, in the project, under their number in `planned`."""

    def __init__(
        self, staging: bytes, planned: list[Step], contents: Contents, progress: Progress
    ) -> None:
        self._staging, self._contents, self._progress = staging, contents, progress
        self._began = time.time()
        self._numbers = {step.path: b"%d" % number for number, step in enumerate(planned)}

    def can_supply(self, step: Step) -> bool:
        """For a plan that is resumed, whose moved files are all staged or placed."""
        wanted = step.new
        if not wanted or not wanted.is_file or self._contents.holds(wanted):
            return True
        return os.path.lexists(os.path.join(self._staging, self._numbers[step.path]))

    def stage(self, steps: list[Step]) -> None:
        with self._staged() as staging:
            # An interrupt leaves the folder for a while, and `git add -A` must not take it.
            with _opened(staging, b".gitignore", os.O_WRONLY | os.O_CREAT) as rules:
                os.write(rules, b"*\n")
            waiting = set(map(os.fsencode, os.listdir(staging)))
            first_names: dict[Version, bytes] = {}  # one version at two paths is one file
            for step in steps:
                name = self._numbers[step.path]
                if step.new and not step.new.is_folder and name not in waiting:
                    first = first_names.setdefault(step.new, name) if step.new.inode else name
                    if first == name or not _link(staging, first, name):
                        self._stage(step, step.new, staging)
                with _naming(step.path), _writable(os.path.dirname(step.path), may_be_absent=True):
                    self._progress.tell("Preparing files")

    def apply(self, steps: list[Step]) -> None:
        for step in reversed(steps):
            if step.old and not (step.new and step.new.is_folder == step.old.is_folder):
                with _naming(step.path):
                    _remove(step.path, step.old)
                self._progress.tell("Removing files")
        with self._staged() as staging:
            for step in steps:
                if step.new:
                    with _naming(step.path):
                        self._place(step, step.new, staging)
                    if step.old and step.path.endswith(b".py"):
                        _drop_bytecode(step.path, since=self._began - _RECENT_SECONDS)
                    self._progress.tell("Restoring files")
        for step in reversed(steps):
            if step.new and step.new.is_folder:
                with _naming(step.path), reaching.open_folder(step.path) as folder:
                    os.fchmod(folder, stat.S_IMODE(step.new.mode))

    def clean_up(self) -> None:
        above, name = os.path.split(self._staging)
        with contextlib.suppress(OSError), _writable(above) as root:
            shutil.rmtree(name, ignore_errors=True, dir_fd=root)

    @contextlib.contextmanager
    def _staged(self) -> Iterator[int]:
        above, name = os.path.split(self._staging)
        with contextlib.suppress(FileExistsError), _writable(above) as root:
            os.mkdir(name, 0o700, dir_fd=root)
        with reaching.open_folder(self._staging) as staging:
            yield staging

    def _stage(self, step: Step, wanted: Version, staging: int) -> None:
        name = self._numbers[step.path]
        if wanted.is_link:
            os.symlink(wanted.target, name, dir_fd=staging)
            return
        is_kept = self._contents.holds(wanted)
        if not is_kept:
            with contextlib.suppress(OSError), reaching.parent_of(wanted.at) as (at, file):
                os.link(file, name, src_dir_fd=at, dst_dir_fd=staging, follow_symlinks=False)
                return
        with contextlib.suppress(FileNotFoundError):
            os.unlink(b"draft", dir_fd=staging)
        draft = os.open(b"draft", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=staging)
        try:
            copied = self._progress.copying(step.path, wanted.size)
            if is_kept:
                self._contents.write_out(wanted, draft, copied)
            else:
                with reaching.open_file(wanted.at) as (source, _):
                    copy(source, draft, copied)
            _dress(draft, step, wanted)
        finally:
            os.close(draft)
        os.rename(b"draft", name, src_dir_fd=staging, dst_dir_fd=staging)

    def _place(self, step: Step, wanted: Version, staging: int) -> None:
        name = os.path.basename(step.path)
        with _writable(os.path.dirname(step.path)) as folder:
            owner = wanted.owner if wanted.owner[0] >= 0 else _owner(folder, name)
            if wanted.is_folder:
                if not (step.old and step.old.is_folder):
                    os.mkdir(name, stat.S_IMODE(wanted.mode) | 0o700, dir_fd=folder)
                    _hand_over(folder, name, owner)
                return
            staged = self._numbers[step.path]
            if wanted.is_file and _is_shared(folder, name, wanted, staging, staged):
                _copy_over(staging, staged, step, wanted)
                return
            _hand_over(staging, staged, owner)
            if wanted.is_file and os.lstat(staged, dir_fd=staging).st_mode != wanted.mode:
                _set_mode(staging, staged, wanted)
            try:
                os.rename(staged, name, src_dir_fd=staging, dst_dir_fd=folder)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                _carry_across(self._staging, staged, folder, step, wanted, owner)


def _drop_bytecode(source: bytes, since: float) -> None:
    """Python would trust it, if the source has the same size and second as before."""
    folder, name = os.path.split(os.fsdecode(source))
    cache = os.fsencode(f"{folder}/__pycache__")
    with contextlib.suppress(OSError), reaching.open_folder(cache) as opened:
        for entry in os.scandir(opened):
            is_its_own = entry.name.startswith(name.removesuffix("py"))
            if is_its_own and entry.name.endswith(".pyc") and entry.stat().st_mtime > since:
                os.unlink(entry.name, dir_fd=opened)


def _link(staging: int, staged: bytes, name: bytes) -> bool:
    try:
        os.link(staged, name, src_dir_fd=staging, dst_dir_fd=staging)
    except OSError:
        return False
    return True


def _dress(file: int, step: Step, wanted: Version) -> None:
    """Source gets the current time, so that build tools notice it. Their output keeps its own."""
    os.fchmod(file, stat.S_IMODE(wanted.mode) | stat.S_IRUSR)
    if wanted.modified and (step.minor or wanted.at or wanted.size > SMALL_BYTES):
        os.utime(file, ns=(wanted.modified, wanted.modified))


def _set_mode(staging: int, staged: bytes, wanted: Version) -> None:
    try:
        with _opened(staging, staged, os.O_RDONLY) as file:
            os.fchmod(file, stat.S_IMODE(wanted.mode))
    except PermissionError:  # the turn has made it unreadable
        os.chmod(staged, stat.S_IMODE(wanted.mode), dir_fd=staging, follow_symlinks=False)


def _is_shared(folder: int, name: bytes, wanted: Version, staging: int, staged: bytes) -> bool:
    """Whether the very file that was changed is still there, and has other names as well."""
    try:
        info = os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return False
    is_itself = os.path.samestat(info, os.lstat(staged, dir_fd=staging))
    return inode_of(info) == wanted.inode and info.st_nlink > 1 and not is_itself


def _copy_over(staging: int, staged: bytes, step: Step, wanted: Version) -> None:
    with (
        _opened(staging, staged, os.O_RDONLY) as source,
        reaching.open_file(step.path, os.O_WRONLY | os.O_TRUNC) as (target, _),
    ):
        copy(source, target)
        _dress(target, step, wanted)
        os.fchmod(target, stat.S_IMODE(wanted.mode))


def _carry_across(
    staging: bytes, staged: bytes, folder: int, step: Step, wanted: Version, owner: tuple[int, int]
) -> None:
    """To another file system, such as a granted folder's."""
    draft = STAGING_PREFIX + staged
    with contextlib.suppress(FileNotFoundError):
        os.unlink(draft, dir_fd=folder)
    if wanted.is_link:
        os.symlink(wanted.target, draft, dir_fd=folder)
    else:
        with (
            reaching.open_file(os.path.join(staging, staged)) as (source, _),
            _opened(folder, draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as target,
        ):
            copy(source, target)
            _dress(target, step, wanted)
            os.fchmod(target, stat.S_IMODE(wanted.mode))
    _hand_over(folder, draft, owner)
    os.rename(draft, os.path.basename(step.path), src_dir_fd=folder, dst_dir_fd=folder)


def _remove(path: bytes, there: Version) -> None:
    above, name = os.path.split(path)
    with _writable(above) as folder:
        if not there.is_folder:
            os.unlink(name, dir_fd=folder)
            return
        with _writable(path) as inside:
            for left in os.scandir(inside):
                if left.is_dir(follow_symlinks=False):  # a cache, or the folder would have stayed
                    shutil.rmtree(left.name, dir_fd=inside)
        os.rmdir(name, dir_fd=folder)


@contextlib.contextmanager
def _writable(path: bytes, *, may_be_absent: bool = False) -> Iterator[int]:
    with contextlib.ExitStack() as stack:
        try:
            folder = stack.enter_context(reaching.open_folder(path))
        except OSError as error:
            if not may_be_absent or error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
            folder = -1
        if folder >= 0 and not os.access(
            b".", os.W_OK | os.X_OK, dir_fd=folder, effective_ids=True
        ):
            mode = stat.S_IMODE(os.fstat(folder).st_mode)
            os.fchmod(folder, mode | stat.S_IRWXU)
            stack.callback(os.fchmod, folder, mode)
        yield folder


@contextlib.contextmanager
def _opened(folder: int, name: bytes, flags: int) -> Iterator[int]:
    file = os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=folder)
    try:
        yield file
    finally:
        os.close(file)


@contextlib.contextmanager
def _naming(path: bytes) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fsdecode(path)) from None


def _owner(folder: int, name: bytes) -> tuple[int, int]:
    try:
        info = os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        info = os.fstat(folder)
    return info.st_uid, info.st_gid


def _hand_over(folder: int, name: bytes, owner: tuple[int, int]) -> None:
    """Root in a container must not take over the files of the project's owner."""
    with contextlib.suppress(OSError):
        os.chown(name, *owner, dir_fd=folder, follow_symlinks=False)
