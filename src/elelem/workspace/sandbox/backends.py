"""Which of the sandbox's back ends works on this machine."""

import functools
import os
import subprocess
import sys

from elelem.workspace.sandbox.policy import AccessLevel, Policy

_PATIENCE = 60  # seconds; a trial takes milliseconds unless something is broken


def choose(asked_for: str | None) -> tuple[str, str]:
    """The best back end that works here, or "none", and why those before it do not."""
    reasons: list[str] = []
    for backend in [asked_for] if asked_for else candidates():
        if (problem := obstacle(backend)) is None:
            return backend, "; ".join(reasons)
        reasons.append(f"{backend}: {problem}")
    return "none", "; ".join(reasons) or "this system has none"


def candidates() -> list[str]:
    """The back ends that may work here, best first."""
    if sys.platform == "darwin":
        return ["seatbelt"]
    return ["bubblewrap", "landlock"] if sys.platform == "linux" else []


@functools.cache
def obstacle(backend: str) -> str | None:
    """Why a back end cannot be used here, or None if it can."""
    if backend not in candidates():
        return f"this system can use {' or '.join(candidates()) or 'no back end'}"
    from elelem.workspace.sandbox import bubblewrap, landlock, seatbelt, seccomp

    policy = Policy({"/": AccessLevel.READ}, {}, "/tmp")
    if backend == "seatbelt":
        argv = seatbelt.arguments(policy)
    elif not seccomp.supported():
        return f"there is no seccomp filter for {os.uname().machine}"
    elif backend == "landlock":
        recent = landlock.abi() >= landlock.MINIMUM_ABI
        return None if recent else "it needs Linux 6.2 or later, with Landlock switched on"
    else:
        argv = [bubblewrap.program(), *bubblewrap.arguments(policy, new_network=True)]
    try:
        trial = subprocess.run(
            [*argv, "/bin/sh", "-c", ":"], input=b"", capture_output=True, env={}, timeout=_PATIENCE
        )
    except FileNotFoundError:
        return "it is not installed"
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    complaint = trial.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return (complaint or "it failed to start") if trial.returncode else None
