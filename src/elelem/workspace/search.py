"""Search the workspace, in a process that can be killed: a regular expression may never end."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from pathlib import Path

from elelem.base import programs
from elelem.workspace import globs
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import Workspace

DEFAULT_MATCHES = 50
DEFAULT_FILES = 200
MAX_MATCHES = 500
MAX_PATTERN = 4_096
TIMEOUT = 30.0

_SEARCHER = "import sys; sys.path += sys.argv[1:]; import elelem.workspace.searcher as s; s.main()"
_SKIPPED = (
    "Unless git tracks them, ignored and hidden files, node_modules, dist, build and coverage are "
    "searched only when given as path."
)


async def search(
    workspace: Workspace,
    pattern: str,
    path: str = ".",
    glob: str = "",
    *,
    limit: int | None = None,
    timeout: float = TIMEOUT,
) -> str:
    """Rows of `file:L7: text`, or with no pattern the files that `glob` names."""
    if not pattern.strip() and not glob.strip():
        raise WorkspaceError(
            "pattern is blank. Give text to find, or a glob to find files by name."
        )
    if len(pattern) + len(glob) > MAX_PATTERN or "\n" in pattern.strip("\n"):
        raise WorkspaceError("Search matches one line at a time. Give a short piece of one line.")
    globs.anywhere(glob)  # refuses too many braces here, where the error reaches the caller whole
    start = workspace.for_reading(path)
    if not os.path.exists(start):
        advice = "Give wildcards as glob" if "*" in path else "Leave out path to search everywhere"
        raise WorkspaceError(f"{path} does not exist. {advice}.")
    pattern = pattern.strip("\n") if pattern.strip() else ""
    limit = max(1, min(limit or (DEFAULT_MATCHES if pattern else DEFAULT_FILES), MAX_MATCHES))
    # What an ask rule names is searched only as `path`, since that is what the user is asked about.
    unasked = [p for p in workspace.unsearched if not workspace.matches(start, p, loosely=True)]
    rg = programs.find("rg", workspace.root, *workspace.extra_dirs)
    git = programs.find("git", workspace.root, *workspace.extra_dirs, system_first=True)
    job = {
        "workspace": {
            "root": workspace.root,
            "extra_dirs": [
                *workspace.extra_dirs,
                *workspace.also_readable,
                *filter(None, [workspace.with_commands.tmp]),
            ],
            "state_dir": workspace.state_dir,
            "read_denied": [*workspace.read_denied, *unasked],
            "read_allowed": workspace.read_allowed,
        },
        "query": {"start": start, "pattern": pattern, "glob": glob.strip(), "rg": rg, "git": git},
        "output": workspace.with_commands.output,
        "rows": limit + 1,
        "timeout": timeout,
    }
    output, in_time = await _run_searcher(json.dumps(job, default=str).encode(), timeout)
    *rows, remark = output.split("\n")
    notes: list[str] = json.loads(remark) if remark and in_time else []
    if not in_time:
        notes.append(f"Stopped after {timeout:g} s. Simplify the pattern, or narrow the path.")
        if not rows:
            raise WorkspaceError(notes[0])
    if len(rows) > limit:
        notes.append(f"Only the first {limit} are shown. Narrow the pattern, path or glob.")
    if rows and workspace.cwd != workspace.root:
        notes.append(f"Paths are relative to {workspace.root}, not the current directory.")
    if not rows:
        rows, notes = ["No matches."], [*notes, _SKIPPED]
    return "\n".join([*rows[:limit], *(f"[{note}]" for note in notes)])


async def _run_searcher(job: bytes, timeout: float) -> tuple[str, bool]:
    """What the searcher printed, and whether it finished in time."""
    pipe, packages = asyncio.subprocess.PIPE, str(Path(__file__).parents[2])
    # Isolated, so that nothing in the project or the environment decides what it imports.
    python = (sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}")
    process = await asyncio.create_subprocess_exec(
        *(*python, "-c", _SEARCHER, packages),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd="/",
        env={k: v for k, v in os.environ.items() if k.startswith(("HOME", "LANG", "LC_"))},
        start_new_session=True,
    )
    finished = asyncio.ensure_future(process.communicate(job))
    try:
        in_time, _ = await asyncio.wait([finished], timeout=timeout)
    finally:
        if not finished.done():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output, errors = await finished
    if in_time and process.returncode:
        reason = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise WorkspaceError(f"The search failed: {reason or f'status {process.returncode}'}.")
    return output.decode(errors="replace"), bool(in_time)
