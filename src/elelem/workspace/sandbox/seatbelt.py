"""A policy as a profile for macOS's sandbox-exec. It has never been run on macOS."""

import os

from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.subpaths import lineage

PROGRAM = "/usr/bin/sandbox-exec"

_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata pseudo-tty)
(allow ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow system-socket (socket-domain AF_UNIX))"""
# Not kern.procargs2, which shows other processes' arguments and environments.
_SYSCTL_PREFIXES = ("hw.", "machdep.", "kern.os", "kern.max", "kern.proc.pid.", "kern.proc.pgrp.")
_SYSCTL_NAMES = (
    *("kern.argmax", "kern.boottime", "kern.hostname", "kern.ngroups", "kern.secure_kernel"),
    *("kern.tcsm_available", "kern.tcsm_enable", "kern.usrstack64", "kern.version"),
    *("sysctl.proc_cputype", "sysctl.proc_translated", "vm.loadavg"),
)
_SYSCTLS = "(allow sysctl-read {} {})".format(
    " ".join(f'(sysctl-name-prefix "{prefix}")' for prefix in _SYSCTL_PREFIXES),
    " ".join(f'(sysctl-name "{name}")' for name in _SYSCTL_NAMES),
)
# The extension marks the terminals that the sandbox's own processes made.
_TERMINALS = """(deny file-read-data file-write* (regex #"^/dev/ttys[0-9]+$"))
(allow file-read* file-read-data file-write* file-ioctl
    (literal "/dev/ptmx") (literal "/dev/tty")
    (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))"""
_DEVICES = '(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))'
_OWN_SOCKETS = '(allow network-bind network-inbound network-outbound (subpath (param "TMP")))'
_NETWORK = """(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent")
                   (global-name "com.apple.SystemConfiguration.configd"))"""
_RULES = {
    AccessLevel.NONE: "(deny file-read-data file-write* {0})",
    AccessLevel.READ: "(allow file-read* file-read-data {0})\n(deny file-write* {0})",
    AccessLevel.WRITE: "(allow file-read* file-read-data file-write* {0})",
}


def arguments(policy: Policy) -> list[str]:
    """Later rules win, so parents come first. Paths go as parameters and need no quoting."""
    areas = policy.areas | dict.fromkeys(policy.pinned, AccessLevel.READ)
    areas |= dict.fromkeys(policy.unreadable, AccessLevel.NONE)
    rules, parameters = [_BASE, _SYSCTLS, _OWN_SOCKETS], []
    rules += [_NETWORK] if policy.network else []
    # Seatbelt cannot tell a command's own servers from the machine's, so only this one is reached.
    if policy.proxy_port:
        rules.append(f'(allow network-outbound (remote ip "localhost:{policy.proxy_port}"))')
    for number, path in enumerate(sorted(areas)):
        rules.append(_RULES[areas[path]].format(f'(subpath (param "P{number}"))'))
        parameters += ["-D", f"P{number}={path}"]
    # Rules go by path, so a folder that moved would take what it holds out of its rule.
    holes = (path for path, access in areas.items() if access is not AccessLevel.WRITE)
    above = {folder for hole in holes for folder in lineage(os.path.dirname(hole))}
    for number, folder in enumerate(sorted(above)):
        if policy.access(folder) is AccessLevel.WRITE:
            rules.append(f'(deny file-write-unlink (literal (param "F{number}")))')
            parameters += ["-D", f"F{number}={folder}"]
    rules += [_TERMINALS, _DEVICES]
    return [PROGRAM, "-p", "\n".join(rules), *parameters, "-D", f"TMP={policy.tmp}"]
