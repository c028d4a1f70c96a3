"""The handlers that keep, under Landlock, what mounts and namespaces keep elsewhere."""

from collections.abc import Callable

from elelem.workspace.sandbox.attribute_gate import AttributeGate
from elelem.workspace.sandbox.denied_paths import DeniedPaths
from elelem.workspace.sandbox.guard import Attempt
from elelem.workspace.sandbox.ipc_gate import IpcGate, SharedMemoryGate
from elelem.workspace.sandbox.landlock import Rights
from elelem.workspace.sandbox.listener import CallHandler
from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.sandbox.process_gate import ProcessGate
from elelem.workspace.sandbox.read_gate import ReadGate
from elelem.workspace.sandbox.terminals import TerminalGate


def landlock_gates(
    policy: Policy,
    objection: Callable[[Attempt], str | None],
    denied: DeniedPaths,
    own_shared_memory: set[str],
) -> list[CallHandler]:
    rights, memory = Rights(policy), SharedMemoryGate(own_shared_memory)

    def is_off_limits(path: str) -> bool:
        is_protected = bool(objection(Attempt(path, is_by_git=True)))
        return is_protected or path in denied or memory.is_foreign(path)

    gates: list[CallHandler] = [ProcessGate(), IpcGate(), memory, TerminalGate()]
    gates.append(AttributeGate(rights, is_off_limits))
    if any(policy.access(path) is AccessLevel.WRITE for path in policy.unreadable):
        gates.append(ReadGate(policy, rights, denied))
    return gates
