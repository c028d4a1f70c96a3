"""A policy as bubblewrap's mounts and namespaces."""

import os

from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.subpaths import inside

_CAP_SYS_ADMIN = 21
_SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin")


def program() -> str:
    """Never found through PATH, which may name a folder that commands can write to."""
    places = [f"{folder}/bwrap" for folder in _SYSTEM_FOLDERS]
    return next(filter(os.path.exists, places), places[0])


def arguments(policy: Policy, *, new_network: bool) -> list[str]:
    options = ["--unshare-pid", "--unshare-ipc", "--as-pid-1", "--new-session", "--chdir", "/"]
    options += ["--unshare-net"] if new_network else []
    if not has_capability(_CAP_SYS_ADMIN):
        options += ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
    options += ["--cap-drop", "ALL"]
    options += ["--cap-add", "CAP_DAC_OVERRIDE"] if policy.overrides_ownership else []

    areas = policy.areas | dict.fromkeys(policy.unreadable, AccessLevel.NONE)
    areas = dict.fromkeys(policy.fixed, AccessLevel.WRITE) | areas
    areas |= {path: AccessLevel.READ for path in policy.pinned if path not in policy.unreadable}
    own_tmp = areas.get("/tmp") is AccessLevel.NONE
    if own_tmp:
        # What is mounted below the private /tmp gets a read-only frame. Otherwise a write beside
        # the project would seem to succeed, and a command could put a link where a mount will go.
        for path in [*areas, *policy.links, *policy.placeholders]:
            if inside(os.path.dirname(path), "/tmp") and path.count("/") > 2:
                areas.setdefault("/".join(path.split("/")[:3]), AccessLevel.NONE)
    sealed = []
    for path in sorted(areas):
        if path == "/tmp" and own_tmp:
            options += ["--bind", policy.tmp, path]
        elif areas[path] is not AccessLevel.NONE:
            options += ["--bind-try" if areas[path] is AccessLevel.WRITE else "--ro-bind-try"]
            options += [path, path]
        elif path in policy.unreadable and os.path.exists(policy.stand_ins + path):
            options += ["--ro-bind", policy.stand_ins + path, path]
        elif os.path.isdir(path):
            options += ["--tmpfs", path]
            sealed += ["--remount-ro", path]
        elif os.path.exists(path):
            options += ["--ro-bind", os.devnull, path]  # mounted nodev, so opening it is refused
        if path == "/":
            options += ["--dev", "/dev", "--proc", "/proc"]
    for link, target in policy.links.items():
        options += ["--symlink", target, link] if os.path.dirname(link) != "/tmp" else []
    made = {*areas, *policy.links}
    for path in sorted(policy.placeholders, reverse=True):  # the deepest first
        is_hidden = policy.access(path) is AccessLevel.NONE and os.path.dirname(path) != "/tmp"
        if is_hidden and not any(inside(other, path) for other in made):
            # Not an empty folder, in which a linter would find nothing wrong.
            options += ["--ro-bind", os.devnull, path]
            made.add(path)
    return options + sealed


def has_capability(number: int) -> bool:
    with open("/proc/self/status") as status:
        held = next(line for line in status if line.startswith("CapEff:")).split()[1]
    return bool(int(held, 16) >> number & 1)
