"""What git sees inside the sandbox: the user's settings, and no change in files that are hidden."""

import contextlib
import os
import re
import shlex
import stat
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from elelem.workspace import disk
from elelem.workspace.receipts import RECORDS_FOLDER
from elelem.workspace.safe_git import git
from elelem.workspace.sandbox.git_settings import GitSettings
from elelem.workspace.sandbox.policy import git_top
from elelem.workspace.subpaths import inside, lineage

NOTICE = b"# denied to reading: the sandbox hides this file's real content\n"
WAY_OUT = 'Run it with shell(command, unconfined="reason"), which asks the user.'
_AS_IN_THE_INDEX = "filter=elelem-hidden -text -ident !working-tree-encoding"
_LARGEST_COMPARED = 16 << 20
_UNSIGNED = re.compile(r"^(?:error|fatal): (?:.* to sign the |failed to write commit object)", re.M)
_UNADDED = re.compile(r"Permission denied\nerror: unable to index file")
_UNFILTERED = re.compile(r"^fatal: .*(?:clean|smudge) filter '?([^\s']+)'? failed", re.M)
_UNFOUND = re.compile(
    r"(?i)permission denied|no such file|not found|read-only file|can.?t (?:open|exec)|withheld"
)


class GitView:
    """A global git config of our own, in `folder`, because the user's may hold tokens.

    Untracked hidden files are ignored. For a tracked one, `HiddenFileGate` gives git a notice,
    which a filter turns back into what the index holds.
    """

    def __init__(self, folder: str, root: str, tmp: str, is_secret: Callable[[str], bool]) -> None:
        self.folder, self.stand_ins = folder, f"{folder}-stand-ins"
        os.mkdir(folder)
        self.settings = GitSettings(folder, root, is_secret)
        former = f'{shlex.quote(self._moved("")).replace("%", "%%")}"$(pwd -P)"/%f'
        clean = f'git cat-file blob :0:./%f 2>/dev/null || git cat-file blob "$(cat {former})"'
        unsigned = self.settings.include([("commit.gpgsign", "false"), ("tag.gpgsign", "false")])
        self.config = self.settings.write(
            [
                ("filter.elelem-hidden.clean", clean),
                ("filter.elelem-hidden.smudge", "cat"),
                ("filter.elelem-hidden.required", "true"),
                (f"includeif.gitdir:{tmp}/.path", unsigned),  # where tests make repositories
            ]
        )
        self.hidden: frozenset[str] = frozenset()
        self.tracked: dict[str, str] = {}  # each hidden file that git knows, and its blob's id
        self._ignored: set[str] = set()
        self._arrived: dict[str, str] = {}  # those of `tracked` that came to their path by a move
        self._lock = threading.Lock()
        self._write_ignore_lists()

    def hide(self, paths: frozenset[str]) -> None:
        """Keep `git add -A` from failing on hidden paths, or committing them as changed or gone."""
        by_repository: dict[str, list[str]] = {}
        for path in paths:
            top = git_top(os.path.dirname(path))
            if top and top != "/" and "\n" not in path:
                by_repository.setdefault(top, []).append(path)
        tracked: dict[str, str] = {}
        with self._lock:
            for top, hidden in by_repository.items():
                tracked |= self._known_to_git(top, hidden)
            self.hidden, self.tracked = paths, tracked
            self._ignored = {path for hidden in by_repository.values() for path in hidden}
            self._write_ignore_lists()
        for path in tracked:
            self._stand_in(path)

    def follow(self, old: str, new: str) -> None:
        """A folder is about to be moved. What git knew in it, it must find again."""
        with self._lock:
            if not (carried := [p for p in self._ignored if p.startswith(f"{old}/")]):
                return
            self._ignored |= {new + path[len(old) :] for path in carried}
            for path in [each for each in self.tracked if inside(each, old)]:
                blob = blob_in_index(path) or self._arrived.get(path)
                self._arrived.pop(path, None)
                if blob and git_top(os.path.dirname(new)) == git_top(os.path.dirname(path)):
                    self._arrive(arrival := new + path[len(old) :], blob)
                    self.tracked = self.tracked | {arrival: blob}
            self._write_ignore_lists()

    def attributes(self, top: str) -> bytes:
        """The lines that have git convert this work tree's hidden files with our filter."""
        names = (path[len(top) + 1 :] for path in self.tracked if inside(path, top))
        return os.fsencode("".join(f"\n{_pattern(name)} {_AS_IN_THE_INDEX}" for name in names))

    def notes(self, command: str, output: str) -> list[str]:
        """For a git that failed at something which the user's settings require."""
        if _UNADDED.search(output) and self.hidden:
            return [
                f"The sandbox hides a file from git. Add the others by name. Or else: {WAY_OUT}"
            ]
        if _UNSIGNED.search(output):
            cause = "git is set to sign, and the sandbox hides the user's signing keys"
        elif (named := _UNFILTERED.search(output)) and named[1] != "elelem-hidden":
            cause = f"git needs the filter {named[1]}, which failed in the sandbox"
        elif (
            (self.settings.has_hooks or re.search(r"/(?:pre-commit|commit-msg)\b", output))
            and re.search(r"\bgit\b.*\b(?:commit|merge|push)\b", command)
            and _UNFOUND.search(output)
        ):
            cause = "The user's git hooks run in the sandbox, which may hide something they need"
        else:
            return []
        return [f"{cause}. Do not switch that off. {WAY_OUT}"]

    def _known_to_git(self, top: str, hidden: Collection[str]) -> dict[str, str]:
        """Those that the index has: at their own path, or at one that they were moved from."""
        specs = {f":(literal){path[len(top) + 1 :]}" for path in hidden}
        specs |= {f":(glob)**/{_escaped(os.path.basename(path))}" for path in hidden}
        entries, closed = dict(_index_entries(top, specs)), set(hidden)
        known = {path: id_ for path, id_ in entries.items() if not closed.isdisjoint(lineage(path))}
        gone = {blob for path, blob in entries.items() if not os.path.lexists(path)}
        for path in closed - known.keys():
            same = (blob for blob in gone if has_content(path, blob))
            if blob := self._arrived.get(path) or next(same, None):
                self._arrive(path, blob)
                known[path] = blob
        return known

    def _arrive(self, path: str, blob: str) -> None:
        self._arrived[path] = blob
        Path(self._moved(path)).parent.mkdir(parents=True, exist_ok=True)
        Path(self._moved(path)).write_text(blob)

    def _moved(self, path: str) -> str:
        """Where the filter finds the blob of a file that the index lacks at its new path."""
        return f"{self.folder}/moved{path}"

    def _write_ignore_lists(self) -> None:
        lines = ["", f"**/{RECORDS_FOLDER}/*"]
        for path in sorted(self._ignored - self._arrived.keys()):
            if top := git_top(os.path.dirname(path)):
                lines.append(_pattern(path[len(top) + 1 :]))
        for file, theirs in self.settings.ignore_lists.items():
            Path(f"{file}.new").write_bytes(theirs + os.fsencode("\n".join(lines)))
            os.replace(f"{file}.new", file)  # a git that is running never sees a part

    def _stand_in(self, path: str) -> None:
        """What is mounted in its place has its size and kind, and nothing can read it."""
        with contextlib.suppress(OSError):
            real, stand_in = os.lstat(path), Path(self.stand_ins + path)
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISLNK(real.st_mode):
                stand_in.symlink_to(os.readlink(path))
            elif stat.S_ISREG(real.st_mode):
                mode = real.st_mode & stat.S_IXUSR | stat.S_IWUSR
                with open(
                    os.open(stand_in, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW), "wb"
                ) as file:
                    os.fchmod(file.fileno(), mode)
                    file.truncate(real.st_size)


def blob_in_index(path: str) -> str | None:
    top = git_top(os.path.dirname(path))
    entries = _index_entries(top, [f":(literal){path[len(top) + 1 :]}"]) if top else ()
    return dict(entries).get(path)


def is_blob(data: bytes, blob: str) -> bool:
    import hashlib

    hashing = "sha1" if len(blob) == 40 else "sha256"
    return hashlib.new(hashing, b"blob %d\0%s" % (len(data), data)).hexdigest() == blob


def has_content(path: str, blob: str) -> bool:
    data = disk.read_if_regular(path, _LARGEST_COMPARED)
    return data is not None and is_blob(data, blob)


def _index_entries(top: str, specs: Collection[str]) -> Iterator[tuple[str, str]]:
    listing = git(Path(top), "ls-files", "-z", "--stage", "--", *specs) or b""
    for entry in os.fsdecode(listing).split("\0")[:-1]:
        described, _, name = entry.partition("\t")
        yield f"{top}/{name}", described.split()[1]


def _escaped(name: str) -> str:
    return re.sub(r"[*?\[\\]", r"\\\g<0>", name)


def _pattern(name: str) -> str:
    return "/" + re.sub(r"[ \t\r]", "[[:space:]]", _escaped(name))
