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
_TRACKING = re.compile(r"branch\..+\.(remote|merge|vscode-merge-base)")
_INCLUDE = re.compile(r"include\.path|includeif\..*\.path")


def is_harmless(data: bytes) -> bool:
    settings = _settings(data)
    return settings is not None and all(
        _HARMLESS.fullmatch(key) and "::" not in value for key, value in settings
    )


def same_but_for_tracking(before: bytes, after: bytes) -> bool:
    """`git push -u`, `git switch` and editors record each branch's upstream all the time."""
    settings = _settings(after)
    return settings is not None and settings == _settings(before)


def named_paths(config: str, data: bytes) -> list[str]:
    """The hook folders and further config files that a config file brings in."""
    if b"path" not in data.lower():  # a key cannot be escaped, so most commands are spared git
        return []
    folder, named = os.path.dirname(config), []
    for key, value in _settings(data) or ():
        if value and key == "core.hookspath":
            named.append(os.path.join(os.path.dirname(folder), os.path.expanduser(value)))
        elif value and _INCLUDE.fullmatch(key):
            named.append(os.path.join(folder, os.path.expanduser(value)))
    return named


def parse_listing(listing: bytes) -> list[tuple[str, str]]:
    """The keys and values that `git config --list --null` printed."""
    fields = (field.partition("\n") for field in os.fsdecode(listing).split("\0")[:-1])
    return [(key, value if has_value else "true") for key, has_value, value in fields]


@functools.lru_cache(maxsize=256)
def _settings(data: bytes) -> list[tuple[str, str]] | None:
    """All but branch tracking, as git reads it. None if git cannot."""
    options = ("--file", "-", "--no-includes", "--list", "--null")
    if (listing := git(Path("/"), "config", *options, stdin=data)) is None:
        return None
    return [
        (key, value)
        for key, value in parse_listing(listing)
        if not (_TRACKING.fullmatch(key) and re.fullmatch(r"\w[\w./+-]*|\.", value))
    ]
