"""A policy as a profile for macOS's sandbox-exec. It has never been run on macOS."""

from elelem.workspace.sandbox.policy import AccessLevel, Policy

PROGRAM = "/usr/bin/sandbox-exec"

_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata pseudo-tty)
(allow ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"""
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
    rules, parameters = [_BASE, _NETWORK] if policy.network else [_BASE], []
    if policy.proxy_port:
        rules.append(f'(allow network-outbound (remote ip "localhost:{policy.proxy_port}"))')
    for number, path in enumerate(sorted(areas)):
        rules.append(_RULES[areas[path]].format(f'(subpath (param "P{number}"))'))
        parameters += ["-D", f"P{number}={path}"]
    return [PROGRAM, "-p", "\n".join(rules), *parameters]
