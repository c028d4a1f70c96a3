"""The one way to run a check, for a turn, a delegate, a race or a workflow."""

from collections.abc import Callable

from msgspec import Struct

from elelem.workspace.shell import CommandResult, Shell


class CheckResult(Struct, frozen=True):
    """How a run of the user's check ended."""

    command: str
    run: CommandResult

    @property
    def passed(self) -> bool:
        return self.run.ok

    @property
    def output(self) -> str:
        """What the check printed, with its exit status and the sandbox's notes."""
        return self.run.describe()


async def run_check(
    shell: Shell,
    command: str,
    *,
    timeout: float,
    read_only: bool = False,
    on_output: Callable[[str], None] | None = None,
) -> CheckResult:
    """Run it in the sandbox, at the project's root, wherever the agent has gone with `cd`."""
    root = shell.workspace.root
    run = await shell.run(
        command, timeout=timeout, read_only=read_only, cwd=root, on_output=on_output
    )
    return CheckResult(command, run)
