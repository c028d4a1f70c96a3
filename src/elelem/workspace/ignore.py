"""Ignore rules as git reads them, and a walk that obeys them. Needs no git.

Paths are bytes, as they are for git and the kernel, so every file name works.
"""

import hashlib
import itertools
import os
import re
import stat
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from elelem.base.folders import repository_top
from elelem.workspace import globs

VERSION_CONTROL = frozenset({b".git", b".hg", b".jj", b".svn"})
# Weaker than any ignore file, so `!node_modules/` brings that folder back.
_DEFAULTS = b"__pycache__/\nnode_modules/\n.venv/\n"


class Rules:
    """One ignore file on top of the weaker ones before it. Compiled when first used."""

    def __init__(self, text: bytes, folder: bytes = b"", weaker: "Rules | None" = None) -> None:
        self._text = text
        self._folder = folder
        self._weaker = weaker

    @cached_property
    def digest(self) -> bytes:
        """Equal for rules that were read from the same text in the same places."""
        weaker = self._weaker.digest if self._weaker else b""
        return hashlib.sha256(b"\0".join((weaker, self._folder, self._text))).digest()

    @staticmethod
    def above(folder: bytes) -> "Rules":
        """What `folder` (absolute, ending in a slash) inherits from a repository around it."""
        return _surroundings(Path(os.fsdecode(folder)))[1]

    def entering(self, folder: bytes, names: Collection[bytes]) -> "Rules":
        """The rules inside `folder`, which holds `names`. A repository starts afresh."""
        rules = self
        if b".git" in names:
            rules = Rules(_DEFAULTS + _read(folder + b".git/info/exclude"), folder)
        if b".gitignore" in names:
            rules = Rules(_read(folder + b".gitignore"), folder, rules)
        return rules

    def ignores(self, folder: bytes, name: bytes, *, is_folder: bool) -> bool:
        if name in VERSION_CONTROL:
            return True
        if is_folder:
            name += b"/"
        rules: Rules | None = self
        while rules:
            for ignored, by_name, by_path in rules._runs:
                if by_name.fullmatch(name) or by_path.fullmatch(folder + name, len(rules._folder)):
                    return ignored
            rules = rules._weaker
        return False

    @cached_property
    def _runs(self) -> list[tuple[bool, re.Pattern[bytes], re.Pattern[bytes]]]:
        """Neighbouring lines of one polarity share their expressions. The last line is first."""
        lines = [_trim(line) for line in reversed(self._text.split(b"\n"))]
        lines = [line for line in lines if line and not line.startswith(b"#")]
        runs = []
        for negated, run in itertools.groupby(lines, lambda line: line.startswith(b"!")):
            names: list[bytes] = []
            paths: list[bytes] = []
            for line in run:
                glob = line[negated:].removesuffix(b"/")
                ending = b"/" if line.endswith(b"/") else b"/?"
                (paths if b"/" in glob else names).append(_path(glob.removeprefix(b"/")) + ending)
            runs.append((not negated, _any_of(names), _any_of(paths)))
        return runs


def folder_path(folder: Path) -> bytes:
    """A folder as `Rules` takes it."""
    return os.path.join(os.fsencode(folder.absolute()), b"")


def repository_of(folder: Path) -> Path | None:
    """The top of the repository that `folder` is part of. An ignored folder is part of none."""
    return _surroundings(folder)[0]


def walk(root: Path) -> Iterator[Path]:
    """Files and symbolic links under `root` that are not ignored, a folder at a time, by name.

    Links are never followed, and folders that cannot be read are passed over.
    """
    for entry in entries(root):
        if entry.is_file(follow_symlinks=False) or entry.is_symlink():
            yield Path(os.fsdecode(entry.path))


def entries(root: Path) -> Iterator[os.DirEntry[bytes]]:
    """Everything under `root` that is not ignored, folders included."""
    top = folder_path(root)
    pending = [(top, Rules.above(top))]
    while pending:
        folder, rules = pending.pop()
        try:
            with os.scandir(folder) as listing:
                found = {entry.name: entry for entry in listing}
        except OSError:
            continue
        rules = rules.entering(folder, found)
        inner = []
        for name, entry in sorted(found.items()):
            is_folder = entry.is_dir(follow_symlinks=False)
            if not rules.ignores(folder, name, is_folder=is_folder):
                yield entry
                if is_folder:
                    inner.append((entry.path + b"/", rules))
        pending += reversed(inner)


def _surroundings(folder: Path) -> tuple[Path | None, Rules]:
    rules = defaults = Rules(_DEFAULTS, folder_path(folder))
    if (top := repository_top(folder)) is None:
        return None, defaults
    chain = [each for each in (*reversed(folder.parents), folder) if each.is_relative_to(top)]
    for parent, child in itertools.pairwise(chain):
        markers = (b".gitignore", b".git") if parent == top else (b".gitignore",)
        rules = rules.entering(folder_path(parent), markers)
        if rules.ignores(folder_path(parent), os.fsencode(child.name), is_folder=True):
            return None, defaults  # say, a project in a home folder whose repository ignores `*`
    return top, rules


def _read(path: bytes) -> bytes:
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):  # a link may lead anywhere; a pipe blocks
            return b""
        with open(path, "rb") as file:
            return file.read().removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return b""


def _trim(line: bytes) -> bytes:
    line = line.removesuffix(b"\r")
    bare = line.rstrip(b" ")
    last_space_is_escaped = (len(bare) - len(bare.rstrip(b"\\"))) % 2
    return line[: len(bare) + last_space_is_escaped]


def _any_of(expressions: list[bytes]) -> re.Pattern[bytes]:
    return re.compile(b"|".join(expressions) or b"(?!)", re.DOTALL)


def _path(glob: bytes) -> bytes:
    """Latin-1 makes a character of each byte, so that `?` matches one byte, as it does for git."""
    return globs.translate_as_git(glob.decode("latin-1")).encode("latin-1")
