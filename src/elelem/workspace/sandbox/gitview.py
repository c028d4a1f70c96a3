"""What git sees inside the sandbox: the user's identity, and no change in files that are hidden."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from elelem.workspace.safe_git import git
from elelem.workspace.sandbox.gitconfig import parse_listing
from elelem.workspace.sandbox.policy import git_top

_COPIED = re.compile(
    r"(?:user|author|committer)\.(?:name|email)|init\.defaultbranch|safe\.directory|pull\.\w+"
    r"|core\.(?:autocrlf|eol|quotepath)|filter\.lfs\.\w+|merge\.conflictstyle"
)
_LISTS = {"ignore": "core.excludesfile", "attributes": "core.attributesfile"}
_NOTICE = b"# denied to reading: the sandbox hides this file's real content\n"


class GitView:
    """A global git config of our own, in `folder`, because the user's may hold tokens."""

    def __init__(self, folder: str, root: str) -> None:
        self.folder, self.config = folder, f"{folder}/config"
        self.stand_ins = f"{folder}-stand-ins"
        os.mkdir(folder)
        theirs = _global_settings(root)
        settings = [(key, value) for key, value in theirs if _COPIED.fullmatch(key)]
        settings += [(key, f"{folder}/{name}") for name, key in _LISTS.items()]
        settings += [("filter.elelem-hidden.clean", "git cat-file blob :./%f")]
        Path(self.config).write_bytes(os.fsencode("".join(_entry(*each) for each in settings)))
        self._their_lists = dict.fromkeys(_LISTS, b"")
        for name, key in _LISTS.items():
            file = os.path.expanduser(dict(theirs).get(key, f"{_config_home()}/git/{name}"))
            if os.path.isabs(file) and os.path.isfile(file) and os.access(file, os.R_OK):
                self._their_lists[name] = Path(file).read_bytes()
        self.hide(())

    def hide(self, paths: Iterable[str]) -> None:
        """Keep `git add -A` from failing on hidden paths, or committing them as changed or gone.

        Untracked ones are ignored. A tracked file gets a stand-in of its own size, to be mounted
        in its place, which a filter turns back into what the index holds.
        """
        by_repository: dict[str, list[str]] = {}
        for path in paths:
            top = git_top(os.path.dirname(path))
            if top and top != "/" and "\n" not in path:
                by_repository.setdefault(top, []).append(path[len(top) + 1 :])
        ignored, filtered = [""], [""]
        for top, names in by_repository.items():
            ignored += map(_pattern, names)
            if tracked := _tracked(top, "literal", names):
                # Another filter, such as git-crypt, would win over ours: then git had better fail.
                plain = _tracked(top, "literal,attr:!filter", names)
                for name in tracked:
                    self._stand_in(f"{top}/{name}", readable=name in plain)
                filtered += [f"{_pattern(name)} filter=elelem-hidden" for name in plain]
        for name, lines in (("ignore", ignored), ("attributes", filtered)):
            text = self._their_lists[name] + os.fsencode("\n".join(lines))
            Path(self.folder, name).write_bytes(text)

    def _stand_in(self, path: str, *, readable: bool) -> None:
        with contextlib.suppress(OSError):
            real, stand_in = os.lstat(path), Path(self.stand_ins + path)
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISLNK(real.st_mode):
                stand_in.symlink_to(os.readlink(path))
            elif stat.S_ISREG(real.st_mode):
                with open(
                    os.open(stand_in, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW), "wb"
                ) as file:
                    file.write(_NOTICE.ljust(min(real.st_size, 1 << 16)))
                    file.truncate(real.st_size)
                stand_in.chmod(real.st_mode & 0o777 if readable else 0)


def _git(folder: str, *arguments: str) -> list[str]:
    return os.fsdecode(git(Path(folder), *arguments) or b"").split("\0")[:-1]


def _tracked(top: str, magic: str, names: list[str]) -> set[str]:
    return set(_git(top, "ls-files", "-z", "--", *(f":({magic}){name}" for name in names)))


def _config_home() -> str:
    return os.environ.get("XDG_CONFIG_HOME") or "~/.config"


def _global_settings(root: str) -> list[tuple[str, str]]:
    files = (f"{_config_home()}/git/config", "~/.gitconfig")
    chosen = os.environ.get("GIT_CONFIG_GLOBAL")
    listing = b""
    for file in filter(os.path.isfile, map(os.path.expanduser, [chosen] if chosen else files)):
        listing += git(Path(root), "config", "--file", file, "--includes", "--list", "-z") or b""
    return parse_listing(listing)


def _entry(key: str, value: str) -> str:
    section, _, name = key.rpartition(".")
    quoted = re.sub(r'(["\\])', r"\\\1", value).replace("\n", r"\n")
    return f'[{section}]\n\t{name} = "{quoted}"\n'


def _pattern(name: str) -> str:
    return "/" + re.sub(r"[ \t\r]", "[[:space:]]", re.sub(r"[*?\[\\]", r"\\\g<0>", name))
