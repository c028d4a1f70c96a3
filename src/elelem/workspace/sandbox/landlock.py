"""A policy as Landlock rules. Landlock only grants, so a hole is made by granting its siblings."""

import functools
import os

from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.subpaths import inside, lineage

MINIMUM_ABI = 3  # earlier ones let a command truncate any file
TCP_ABI = 4
SIGNAL_ABI = 6
SOCKET_ABI = 9

_CREATE_RULESET, _ASK_VERSION = 444, 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICE = 1 << 6 | 1 << 11
_REFER, _TRUNCATE, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 16
_FILES = (1 << 15) - 1
_CONNECT_TCP = 2
_SCOPES = 0b11  # abstract sockets and signals
_RIGHTS = {
    AccessLevel.NONE: 0,
    AccessLevel.READ: _EXECUTE | _READ_FILE,
    AccessLevel.WRITE: _FILES & ~_MAKE_DEVICE,
}
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts/ptmx")

# File rights handled, network rights handled, scopes, grants.
Ruleset = tuple[int, int, int, list[tuple[str, int]]]


class Rights:
    """What a policy's ruleset allows, for the calls that elelem makes on a command's behalf."""

    def __init__(self, policy: Policy) -> None:
        self.overrides_ownership = policy.overrides_ownership
        self._granted: dict[str, int] = {}
        for path, rights in ruleset(policy)[-1]:
            self._granted[path] = self._granted.get(path, 0) | rights

    def may_open(self, path: str, *, writes: bool) -> bool:
        needed = _READ_FILE | _WRITE_FILE * writes
        return self._at(path) & needed == needed

    def may_change(self, path: str) -> bool:
        """Whether `path` is in a writable area. A device that can be written to is not."""
        return bool(self._at(path) & _TRUNCATE)

    def _at(self, path: str) -> int:
        if not path.startswith("/"):
            return 0
        rights = self._granted["/"]
        for folder in lineage(path):
            rights |= self._granted.get(folder, 0)
        return rights


@functools.cache
def abi() -> int:
    import ctypes

    version = ctypes.CDLL(None).syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)
    return max(0, int(version))


def ruleset(policy: Policy) -> Ruleset:
    areas = policy.areas | {"/dev": AccessLevel.NONE, "/dev/shm": AccessLevel.WRITE}
    # A hole in a writable folder would leave its new files unreadable: that is the ReadGate's job.
    areas |= {
        p: AccessLevel.NONE for p in policy.unreadable if policy.access(p) is AccessLevel.READ
    }
    grants = [("/", _READ_DIR)]
    grants += [(f"/dev/{name}", _READ_FILE | _WRITE_FILE) for name in _DEVICES]
    for path, access in areas.items():
        if access is not AccessLevel.NONE:
            holes = {p for p, less in areas.items() if less < access and inside(p, path)}
            grants += [(part, _RIGHTS[access]) for part in _around(path, holes)]
            if access is AccessLevel.WRITE and holes:
                hidden = {hole for hole in holes if areas[hole] is AccessLevel.NONE}
                grants += [(part, _RIGHTS[AccessLevel.READ]) for part in _around(path, hidden)]
    handled = _FILES | (_RESOLVE_UNIX if abi() >= SOCKET_ABI else 0)
    # No port is granted, as that would be on every host: elelem makes the connections it allows.
    network = _CONNECT_TCP if abi() >= TCP_ABI and not policy.network else 0
    return handled, network, _SCOPES if abi() >= SIGNAL_ABI else 0, grants + _sockets(policy)


def socket_ruleset(policy: Policy) -> Ruleset | None:
    """Rules for use inside bubblewrap, whose read-only mounts leave socket files open."""
    if abi() < SOCKET_ABI:
        return None
    return _RESOLVE_UNIX | _REFER, 0, _SCOPES, [("/", _REFER), *_sockets(policy)]


def _sockets(policy: Policy) -> list[tuple[str, int]]:
    return [(path, _RESOLVE_UNIX) for path in policy.sockets]


def _around(path: str, holes: set[str]) -> list[str]:
    """The fewest existing paths that cover `path` without covering a hole."""
    on_the_way = set()
    for hole in holes:
        while hole != path:
            on_the_way.add(hole := os.path.dirname(hole))
    parts, pending = [], [path]
    while pending:
        part = pending.pop()
        if part in holes or os.path.islink(part):
            continue
        if part not in on_the_way:
            parts.append(part)
        elif os.path.isdir(part) and os.access(part, os.R_OK):
            pending += [os.path.join(part, name) for name in os.listdir(part)]
    return parts
