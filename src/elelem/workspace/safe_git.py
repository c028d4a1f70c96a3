"""Git for elelem's own needs, running nothing that a project has configured.

Hooks, the file-system monitor and every transport are off. Filters cannot be switched off
wholesale, so callers keep to plumbing that never converts a working file: no `status`, `add`,
`diff` or `checkout`.
"""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from elelem.base import programs

_OPTIONS = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
_TIMEOUT = 60
_MIRRORED_REFS = ("refs/heads", "refs/remotes", "refs/tags")
_MIRRORED_SETTINGS = r"^(user\.(name|email)|core\.(autocrlf|eol|filemode))$"


def git(
    folder: Path | bytes,
    *arguments: str | bytes | Path,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    program: str | None = None,
    patience: float | None = None,
) -> bytes | None:
    """What git printed, or None if it failed or is not installed.

    With `patience`, what it has printed in that many seconds will do.
    """
    if not (program := program or programs.find("git", folder, system_first=True)):
        return None
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            [program, "-C", folder, *_OPTIONS, *arguments],
            input=stdin,
            capture_output=True,
            env={**inherited, **_ENVIRONMENT, **(env or {})},
            timeout=patience or _TIMEOUT,
        )
    except subprocess.TimeoutExpired as late:
        return late.stdout if patience else None
    except OSError:
        return None
    return done.stdout if done.returncode == 0 else None


def mirror_repository(source: Path, copy: Path, only: Path = Path()) -> Path | None:
    """Give `copy` a repository with the history, branches and index of the one at `source`.

    It has no remotes, hooks or filters, and is empty if `source` has none. Tracked files
    that the copy lacks outside the folder `only` are marked as left out on purpose. Returns the
    folder whose objects it borrows. Without git, nothing happens.
    """

    def ask(*arguments: str) -> bytes:
        found = git(source, *arguments) if os.path.lexists(source / ".git") else None
        return (found or b"").removesuffix(b"\n")

    hashing = b"--object-format=" + (ask("rev-parse", "--show-object-format") or b"sha1")
    if git(copy, "-c", "init.defaultRefFormat=files", "init", "--template=", hashing) is None:
        return None
    if not (common := ask("rev-parse", "--git-common-dir")):
        return None
    theirs, ours = source / os.fsdecode(common), copy / ".git"
    objects = (theirs / "objects").resolve()
    (ours / "objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")
    (ours / "info").mkdir(exist_ok=True)
    for name in ("info/exclude", "shallow"):
        if (theirs / name).is_file():
            (ours / name).write_bytes((theirs / name).read_bytes())
    refs = ask("for-each-ref", "--format=%(objectname) %(refname)", *_MIRRORED_REFS)
    (ours / "packed-refs").write_bytes(refs and refs + b"\n")
    branch = ask("symbolic-ref", "HEAD")
    if head := b"ref: " + branch if branch else ask("rev-parse", "HEAD"):
        (ours / "HEAD").write_bytes(head + b"\n")
    for setting in ask("config", "-z", "--local", "--get-regexp", _MIRRORED_SETTINGS).split(b"\0"):
        if b"\n" in setting:
            git(copy, "config", "--", *setting.split(b"\n", 1))

    index = ask("ls-files", "-z", "-t", "--stage").split(b"\0")[:-1]  # "TAG MODE ID STAGE\tPATH"
    git(copy, "update-index", "-z", "--index-info", stdin=b"".join(e[2:] + b"\0" for e in index))
    prefix = b"".join(os.fsencode(name) + b"/" for name in only.parts)

    def is_left_out(path: bytes) -> bool:
        return not path.startswith(prefix) and not os.path.lexists(copy / os.fsdecode(path))

    entries = (entry.split(b"\t", 1) for entry in index)
    if absent := [path for info, path in entries if info.startswith(b"S") or is_left_out(path)]:
        paths = b"".join(path + b"\0" for path in absent)
        git(copy, "update-index", "-z", "--skip-worktree", "--stdin", stdin=paths)
    return objects
