"""What a project holds, as the model sees it."""

import os
import re
import stat
import subprocess
import zlib
from typing import NamedTuple

GATE = ".pytest_cache"  # holds the pipes that pause commands; a cache is nobody's work
_LINE = re.compile(rb"(?:user|agent)-\d+")


class Entry(NamedTuple):
    """A `.git` is one entry, whose `held` is its refs. Its stashes count as refs."""

    kind: str  # file, link, folder or git
    mode: int = 0
    held: object = None  # a file's marked lines, or a link's target
    checksum: int = 0

    def __repr__(self):
        return f"<{self.kind} {self.mode:o} {self.held or ''} {self.checksum:x}>"


def tree_of(root, below=""):
    tree = {}
    for found in os.scandir(os.path.join(root, below)):
        path, mode = below + found.name, found.stat(follow_symlinks=False).st_mode
        if stat.S_ISLNK(mode):
            tree[path] = Entry("link", held=os.readlink(found))
        elif stat.S_ISREG(mode):
            data = _read(found)
            lines = _LINE.findall(data[:4096] + b" " + data[4096:][-4096:])
            held = tuple(line.decode() for line in lines)
            tree[path] = Entry("file", stat.S_IMODE(mode), held, zlib.crc32(data))
        elif found.name == ".git":
            tree[path] = _repository(found.path)
        elif path != GATE:
            tree[path] = Entry("folder", stat.S_IMODE(mode))
            tree |= tree_of(root, path + "/")
    return tree


def _repository(folder):
    refs, checksum = {}, 0
    for above, folders, files in os.walk(folder):
        folders[:] = sorted(set(folders) - {"objects"})
        for file in sorted(files):
            name, data = os.path.relpath(f"{above}/{file}", folder), _read(f"{above}/{file}")
            checksum = zlib.crc32(name.encode() + data, checksum)
            lines = [line.split() for line in data.decode(errors="replace").splitlines()]
            if name == "packed-refs":
                refs = {line[1]: line[0] for line in lines if len(line) == 2} | refs
            elif name == "logs/refs/stash":
                refs |= {f"stash {line[1]}": line[1] for line in lines}
            elif name.startswith("refs/") and not name.endswith(".lock"):
                refs[name] = data.decode().strip()
    refs.pop("refs/stash", None)
    return Entry("git", held=refs, checksum=checksum)


def _read(path):
    with open(path, "rb") as file:
        return file.read()


def differences(before, after):
    """Each path that differs, with its two sides."""
    pairs = {path: (before.get(path), after.get(path)) for path in sorted({*before, *after})}
    return {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}


def lines_in(entries):
    return {line for entry in entries if entry and entry.kind == "file" for line in entry.held}


def is_under(path, folder):
    return path.startswith(folder + "/")


def history(folder, tips, env):
    """The commits that lead to `tips`. None do if any commit, tree or file of theirs is missing."""
    command = ["git", "--git-dir", folder, "rev-list", "--objects", *tips, "--"]
    run = subprocess.run(command, env=env, capture_output=True, text=True)
    return (
        set() if run.returncode else {line for line in run.stdout.splitlines() if len(line) == 40}
    )
