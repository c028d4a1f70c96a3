"""The versions of secret files that git holds, which `git show` and `git log -p` can print."""

import os
import re
from collections.abc import Callable, Iterator

from elelem.workspace.paths import DEFAULT_READ_DENIED, Workspace
from elelem.workspace.safe_git import git

MAX_COMMITS = 20_000
MAX_VERSIONS = 500
_CHANGE = rb":\d+ \d+ ([0-9a-f]+) ([0-9a-f]+) \w+\0([^\0]+)\0"


def old_versions(
    workspace: Workspace, is_secret: Callable[[str], bool], seconds: float
) -> Iterator[tuple[str, bytes]]:
    """Each with its path, newest first. In a long history, those that are found in time."""
    if not (tops := workspace.with_commands.repository()):
        return
    names = [f":(glob,icase)**/{name}" for name in (*DEFAULT_READ_DENIED, ".envrc", "*.env")]
    has_rules = len(workspace.read_denied) > len(DEFAULT_READ_DENIED)
    options = "--all", "--reflog", "--raw", "-z", "--no-abbrev", "--no-renames", "--format="
    limits = f"--max-count={MAX_COMMITS}", "--full-history", "--", *([] if has_rules else names)
    listing = (
        git(
            tops[0],
            "log",
            "--no-show-signature",
            *options,
            *limits,
            env={"GIT_FLUSH": "1"},
            patience=seconds,
        )
        or b""
    )
    paths: dict[bytes, str] = {}
    verdicts: dict[bytes, bool] = {}
    for *objects, name in re.findall(_CHANGE, listing):
        path = os.path.join(tops[0], os.fsdecode(name))
        if name not in verdicts:
            verdicts[name] = is_secret(path)
        if verdicts[name] and len(paths) < MAX_VERSIONS:
            paths |= {each: path for each in objects if each.strip(b"0")}
    asked = b"".join(name + b"\n" for name in paths)
    answers, at = (paths and git(tops[0], "cat-file", "--batch", stdin=asked)) or b"", 0
    while (end := answers.find(b"\n", at)) >= 0:
        name, _, *size = answers[at:end].split()
        at = end + 1
        if size:  # or else it is missing
            yield paths[name], answers[at : at + int(size[0])]
            at += int(size[0]) + 1
