"""Whether a git config file could run anything. What is not plainly harmless counts as harmful."""

import functools
import os
import re
from pathlib import Path

from elelem.workspace.safe_git import git

# What `git init` and `git clone` write, and an identity.
_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf"
    r"|precomposeunicode)|extensions\.(objectformat|refstorage)|user\.(name|email)"
    r"|remote\..+\.(url|fetch|tagopt|mirror)|init\.defaultbranch"
)
# What may come and go in the user's own config: it runs nothing, and names no new place to push to.
_FREE = re.compile(
    r"branch\..+\.(merge|rebase|description|vscode-merge-base)|user\.(name|email)"
    r"|pull\.(rebase|ff)|push\.autosetupremote|merge\.conflictstyle|rerere\.enabled"
    r"|rebase\.auto(stash|squash)|core\.(autocrlf|filemode|quotepath)|advice\.\w+"
)
_REMOTE = re.compile(r"branch\..+\.remote")
INCLUDE = re.compile(r"include\.path|includeif\..*\.path")


def is_harmless(data: bytes) -> bool:
    settings = _settings(data)
    return settings is not None and all(
        _HARMLESS.fullmatch(key) and "::" not in value for key, value in settings
    )


def is_harmless_change(before: bytes, after: bytes) -> bool:
    """Upstreams and the like may change. A branch's other settings may follow it, or go with it."""
    old, new = _settings(before), _settings(after)
    if old is None or new is None:
        return False
    (old_rest, old_of_branches), (new_rest, new_of_branches) = _split(old), _split(new)
    return new_rest == old_rest and new_of_branches <= old_of_branches


def _split(settings: list[tuple[str, str]]) -> tuple[list[tuple[str, str]], set[tuple[str, str]]]:
    """The settings of no branch, and those of branches without the branch's name."""
    rest, of_branches = [], set()
    for key, value in settings:
        if named := re.fullmatch(r"branch\..+\.(.+)", key):
            of_branches.add((named[1], value))
        else:
            rest.append((key, value))
    return rest, of_branches


def named_paths(config: str, data: bytes) -> list[str]:
    """The hook folders and further config files that a config file brings in."""
    if b"path" not in data.lower():  # a key cannot be escaped, so most commands are spared git
        return []
    folder, named = os.path.dirname(config), []
    for key, value in _settings(data) or ():
        if value and key == "core.hookspath":
            named.append(os.path.join(os.path.dirname(folder), os.path.expanduser(value)))
        elif value and INCLUDE.fullmatch(key):
            named.append(os.path.join(folder, os.path.expanduser(value)))
    return named


def parse_listing(listing: bytes) -> list[tuple[str, str]]:
    """The keys and values that `git config --list --null` printed."""
    fields = (field.partition("\n") for field in os.fsdecode(listing).split("\0")[:-1])
    return [(key, value if has_value else "true") for key, has_value, value in fields]


@functools.lru_cache(maxsize=256)
def _settings(data: bytes) -> list[tuple[str, str]] | None:
    """All but what may change freely, as git reads it. None if git cannot."""
    options = ("--file", "-", "--no-includes", "--list", "--null")
    if (listing := git(Path("/"), "config", *options, stdin=data)) is None:
        return None
    return [
        (key, value)
        for key, value in parse_listing(listing)
        if not _FREE.fullmatch(key)
        and not (_REMOTE.fullmatch(key) and re.fullmatch(r"\w[\w./+-]*|\.", value))
    ]
