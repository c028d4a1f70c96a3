"""The handlers that keep, under Landlock, the promises about files that mounts keep elsewhere."""

from collections.abc import Callable

from elelem.workspace.sandbox.attribute_gate import AttributeGate
from elelem.workspace.sandbox.denied_paths import DeniedPaths
from elelem.workspace.sandbox.guard import Attempt
from elelem.workspace.sandbox.landlock import Rights
from elelem.workspace.sandbox.listener import CallHandler
from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.sandbox.read_gate import ReadGate
from elelem.workspace.sandbox.terminals import TerminalGate


def landlock_gates(
    policy: Policy,
    objection: Callable[[Attempt], str | None],
    denied: DeniedPaths,
) -> list[CallHandler]:
    rights = Rights(policy)

    def is_off_limits(path: str) -> bool:
        return path in denied or bool(objection(Attempt(path, is_by_git=True)))

    gates: list[CallHandler] = [TerminalGate(), AttributeGate(rights, is_off_limits)]
    if any(policy.access(path) is AccessLevel.WRITE for path in policy.unreadable):
        gates.append(ReadGate(policy, rights, denied))
    return gates
