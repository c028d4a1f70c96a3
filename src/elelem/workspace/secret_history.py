"""The versions of secret files that git holds, which `git show` and `git log -p` can print."""

import os
import re
from collections.abc import Callable, Iterator, Mapping

from elelem.workspace.paths import DEFAULT_READ_DENIED, Workspace
from elelem.workspace.safe_git import git
from elelem.workspace.sandbox import output_filter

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


def without_denied(
    output: str, command: str, versions: Mapping[str, list[str]], workspace: Workspace
) -> str:
    """Less the rows that `git grep` found in denied files, and the lines of those it names.

    Other denied files' lines are left, since ordinary files have many of the same.
    """
    folders = {*map(str, workspace.with_commands.repository()[:1]), str(workspace.cwd)}

    def paths(name: str) -> set[str]:
        return {os.path.normpath(os.path.join(folder, name)) for folder in folders}

    def row(found: re.Match[str]) -> str:
        is_denied = any(path in versions for path in paths(found[2]))
        return found[1] + output_filter.MARK if is_denied else found[0]

    named = {path for word in re.findall(r"""[^\s:'"=;|&()]++""", command) for path in paths(word)}
    texts: list[str] = []
    for path, contents in versions.items():
        folder = os.path.dirname(path)
        while folder not in named and folder != "/":
            folder = os.path.dirname(folder)
        if path in named or (folder in named and workspace.is_read_denied(f"{folder}/any")):
            texts += contents
    output = re.sub(r"(?m)^([^\s:]++:([^:\n]++):).*", row, output) if "grep" in command else output
    return output_filter.without(output, output_filter.telling_lines(texts))
