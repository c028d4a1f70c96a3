"""Tells from a command's output what the sandbox seems to have refused, and how to grant it."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from elelem.base.folders import repository_top
from elelem.workspace import disk
from elelem.workspace.editable_installs import editable_folders
from elelem.workspace.sandbox.guard import RUNS_LATER, Attempt
from elelem.workspace.sandbox.jail import Jail
from elelem.workspace.sandbox.notes import HOLDS_GUARDED, printable, protected_note, secret_note
from elelem.workspace.sandbox.policy import SHARED_FOLDERS, AccessLevel, Policy, homes
from elelem.workspace.sandbox.write_gate import WriteGate
from elelem.workspace.subpaths import inside

_NETWORK = re.compile(
    "network is unreachable|could not resolve (?:host|proxy)|failed to lookup address"
    "|temporary failure (?:in name|resolving)|ENETUNREACH|EAI_AGAIN",
    re.IGNORECASE,
)
_CONNECT = re.compile(
    r"(?:failed to|couldn't|could not) connect|connection refused|ECONNREFUSED", re.I
)
_DENIED = "read-only file system|permission denied|not permitted|resource busy|EROFS|EACCES|EPERM"
_ABSENT = (
    "no such file|not a directory|ENOTDIR|directory nonexistent|ENOENT|cannot find|not found"
    "|does not appear to be a git repository|repository '.*' does not exist"
)
_NO_OBJECT = re.compile("alternate object|info/alternates|(?:bad|loose|failed to read) object")
_REFUSED = re.compile(f"({_DENIED})|{_ABSENT}", re.IGNORECASE)
_CREATING = re.compile(r"creat|touch|line \d+: |Errno 2")
_PATH = re.compile(r"""['"‘`]([^'"’`\0]+)['"’]|: ([^:'"‘`\0]+)(?=:)|(/[^\s:'"’`,\0]+)""")
_FORBIDDEN = re.compile("not permitted|permission denied", re.IGNORECASE)
_UNABLE = re.compile(
    rf"{_DENIED}|access ?denied|(?:not|n't|unable to|failed to) (?:create|write)", re.I
)
_OPTIONAL = re.compile(r"/__pycache__\b|/hsperfdata_")
# Fetching a package writes all over one of these, so a part of it would not do.
_PACKAGE_STORES = (".m2/repository", ".cargo", "go/pkg", ".nuget/packages")
_LINES = 40  # of those that complain, the last this many are looked at


def explain(
    output: str,
    cwd: str,
    jail: Jail,
    *,
    failed: bool,
    is_secret: Callable[[str], bool],
    objection: Callable[[Attempt], str | None],
    closed: Callable[[], list[str]],
    is_explained: bool,
) -> tuple[bool, list[str], list[str]]:
    """Whether the network was refused, which paths to grant, and notes for the output's reader.

    `closed` lists what no grant opens. `is_explained` if a handler or the proxy has its own note.
    """
    policy, backend = jail.policy, jail.backend
    notes, folders = [], []
    refused = _refused_paths(output, failed, cwd, policy)
    if _NO_OBJECT.search(output):
        refused += _hidden_alternates(cwd, policy)
    attempts = _attempts_outside(jail)
    if failed and not (refused or is_explained) and _UNABLE.search(output):
        refused = list(attempts)[-1:]  # for a program that does not say which file it meant
    for path in refused:
        if is_secret(path) or any(inside(path, secret) for secret in policy.unreadable):
            notes.append(secret_note(path))
        elif any(inside(path, original) for original in policy.originals):
            notes.append(
                f"The sandbox refused {path}: this is a private copy, which cannot use the "
                "original project or change its dependencies. Use a relative path."
            )
        elif any(inside(path, pin) for pin in policy.pinned) or path in policy.fixed:
            usual = HOLDS_GUARDED if path in policy.fixed else RUNS_LATER
            reason = None if path in policy.fixed else objection(Attempt(path))
            notes.append(protected_note(path, reason or usual))
        elif policy.read_only and not policy.on_trial:
            notes.append(
                f"The sandbox refused {path}: in plan mode commands only read the project."
            )
        else:
            folder, note = _outside(path, jail, closed(), is_folder=attempts.get(path, False))
            if folder not in folders:
                folders += [folder] if folder else []
                notes.append(note)
    if failed and "ModuleNotFoundError" in output:
        for source in _hidden_editable_installs(policy):
            notes.append(
                f"The virtual environment on PATH imports from {source}, which the sandbox hides. "
                "If that is another checkout of this project, this one needs an environment of its "
                f"own. Otherwise the user can grant it with --add-dir {source}."
            )
    # The proxy and the socket gate tell of connections. Only a look-up of a name goes unseen.
    network = failed and not (policy.network or is_explained) and bool(_NETWORK.search(output))
    if network:
        has_proxy = not policy.read_only and (jail.gate or backend != "landlock")
        whom = " to a program that does not use $HTTPS_PROXY" if has_proxy else ""
        notes.append(
            f"The sandbox refused the network{whom}. The user can grant it with --network."
        )
    elif failed and not (policy.network or jail.gate or is_explained) and _CONNECT.search(output):
        reach = "only servers that commands started" if backend == "bubblewrap" else "no server"
        notes.append(f"In the sandbox {reach} can be reached. The user can grant --network.")
    elif failed and not (refused or is_explained) and _FORBIDDEN.search(output):
        notes.append(
            "If the sandbox caused this: it refuses outside files, sockets and processes. "
            "The user can grant a folder with --add-dir."
        )
    return network, folders, list(map(printable, notes))


def _attempts_outside(jail: Jail) -> Mapping[str, bool]:
    """What commands tried to change outside, but for what programs try and do without."""
    gates = (each for each in jail.handlers if isinstance(each, WriteGate))
    attempts = {path: made for gate in gates for path, made in gate.take_outside().items()}

    def has_worked(path: str) -> bool:  # in bubblewrap's private /tmp
        top = "/".join(path.split("/")[:3])
        is_mounted = any(inside(area, top) for area in jail.policy.areas)
        return jail.backend == "bubblewrap" and inside(path, "/tmp") and not is_mounted

    return {p: made for p, made in attempts.items() if not (_OPTIONAL.search(p) or has_worked(p))}


def _outside(
    path: str, jail: Jail, closed: list[str], *, is_folder: bool
) -> tuple[str | None, str]:
    """The least that can be granted so that `path` can be used, if anything, and a note."""
    existing, missing = path, None
    while not os.path.exists(existing):
        existing, missing = os.path.dirname(existing), existing
    note = f"The sandbox refused {path}, which is outside the workspace"
    if missing and any(inside(path, home) for home in homes()):
        note += " (if a tool only keeps its own files there, run it with HOME=$TMPDIR)."
    else:
        note += " (use $TMPDIR for scratch files)."
    crowded = {
        os.path.join(home, name).rstrip("/") for home in homes() for name in ("", *SHARED_FOLDERS)
    }
    crowded |= {"/tmp", "/var/tmp"}
    if missing and existing in crowded and (is_folder or missing != path):
        while missing in crowded and missing != path:
            missing = os.path.join(missing, path[len(missing) + 1 :].partition("/")[0])
        return (
            missing,
            f"{note} The user can make {missing}, and grant it with --add-dir {missing}.",
        )
    if missing and jail.backend == "landlock" and any(inside(each, existing) for each in closed):
        return None, (
            f"{note} Landlock cannot grant a new file directly in {existing}, which holds secrets. "
            "Only a command that the user lets run unconfined can make it."
        )
    stores = (f"{home}/{name}" for home in homes() for name in _PACKAGE_STORES)
    existing = next((store for store in stores if inside(existing, store)), existing)
    shown = existing if os.path.isdir(existing) else os.path.dirname(existing)
    if os.path.basename(shown) == "bin" and os.path.isfile(f"{shown}/../pyvenv.cfg"):
        existing = shown = os.path.dirname(shown)  # or its programs would miss its packages
    return existing, f"{note} The user can grant it with --add-dir {shown}."


def _hidden_alternates(cwd: str, policy: Policy) -> list[str]:
    """Where a clone made with --shared or --reference borrows its objects."""
    if not (top := repository_top(Path(cwd))):
        return []
    objects = os.path.join(top, ".git/objects")
    listed = os.fsdecode(disk.read_if_regular(f"{objects}/info/alternates", 4096) or b"")
    folders = (os.path.join(objects, line) for line in listed.split("\n") if "\0" not in line)
    reals = (os.path.realpath(each) for each in folders if os.path.isdir(each))
    return [each for each in reals if policy.access(each) is AccessLevel.NONE][:3]


def _hidden_editable_installs(policy: Policy) -> list[str]:
    """Python passes over a folder that it cannot see, and then only misses the module."""
    on_path = (Path(folder).parent for folder in os.get_exec_path() if os.path.isabs(folder))
    environments = (each for each in on_path if os.path.isfile(each / "pyvenv.cfg"))
    folders = (folder for each in environments for folder in editable_folders(each))
    return [
        folder
        for folder in dict.fromkeys(folders)
        if policy.access(folder) is AccessLevel.NONE
        and not any(inside(folder, original) for original in policy.originals)
    ][:3]


def _refused_paths(output: str, failed: bool, cwd: str, policy: Policy) -> list[str]:
    lines = [
        (line[:2000], found) for line in output.split("\n") if (found := _REFUSED.search(line))
    ]
    refused = []
    for line, complaint in lines[-_LINES:]:
        creating = failed and bool(_CREATING.search(line))
        for match in reversed(list(_PATH.finditer(line))):
            named = match[1] or match[2] or match[3]
            if not named.startswith("/") and "/" in named and " " in named:
                named = named.rpartition(" ")[2]  # as in "cannot create /etc/x"
            if match.start() == 0 or re.fullmatch(r"(line )?\d+|\w+ .*", named):
                continue  # the program's own name, or prose
            path = os.path.realpath(os.path.join(cwd, named))
            if _is_refused(path, policy, denied=bool(complaint[1]), creating=creating):
                refused.append(path)
                break
    return list(dict.fromkeys(refused))[:3]


def _is_refused(path: str, policy: Policy, *, denied: bool, creating: bool) -> bool:
    access = policy.access(path)
    if inside(path, "/proc") or inside(path, "/sys"):
        return False
    if access is AccessLevel.NONE or any(inside(path, secret) for secret in policy.unreadable):
        # Under bubblewrap a hidden file seems not to exist.
        parent = os.path.dirname(path)
        hidden_parent = parent not in policy.areas and os.path.isdir(parent)
        return denied or os.path.exists(path) or (creating and hidden_parent)
    protected = path in policy.fixed or any(inside(path, pin) for pin in policy.pinned)
    return denied and (access is AccessLevel.READ or protected)
