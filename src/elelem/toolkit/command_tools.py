"""shell and git."""

import asyncio
import re
import shlex
from collections.abc import Awaitable, Callable, Collection

import msgspec

from elelem.engine.errors import ToolError
from elelem.engine.messages import ToolResult
from elelem.engine.tool_context import ToolContext
from elelem.toolkit.activity import Activity
from elelem.toolkit.definitions import Arguments
from elelem.toolkit.placeholders import Placeholders, literal_marks
from elelem.workspace.shell import CommandResult, Grant, Shell

LIVE_OUTPUT = 2**20  # characters of one command that are passed on as they come


def command_line(name: str, arguments: Arguments) -> str:
    """What a call would run, as rules see it."""
    if name == "git":
        words = arguments["args"]
        words = words[1:] if words[:1] == ["git"] else words
        if not words:
            raise ToolError('args is empty. Give a subcommand, as in args=["status"].')
        return shlex.join(["git", *words])
    if not arguments["command"].strip():
        raise ToolError("command is blank. Give a line of bash, such as `ls -a`.")
    return str(arguments["command"])


def job_control(command: str) -> re.Match[str] | None:
    """Each call has a new shell, so these lines are free to address background commands."""
    return re.fullmatch(r"\s*(?:jobs|(output|wait|fg|kill)(?: -\w+)? +%([0-9]{1,9}))\s*", command)


class CommandTools(msgspec.Struct, frozen=True, kw_only=True):
    """`ask_for` is given a command and what the sandbox refused it, and may grant that."""

    shell: Shell
    activity: Activity
    seen: Collection[str]  # the files that the agent has read
    timeout: float
    max_timeout: float
    read_only: bool
    on_output: Callable[[str], object] | None = None
    ask_for: Callable[[str, Grant], Awaitable[bool]] | None = None

    async def perform(self, name: str, arguments: Arguments, context: ToolContext) -> ToolResult:
        command, asked = command_line(name, arguments), arguments.get("timeout", 0)
        timeout = min(asked, self.max_timeout) if asked > 0 else self.timeout
        if control := job_control(command):
            return await self._control(control[1], int(control[2] or 0), timeout)
        placeholders = Placeholders(context.messages, self.seen, self.activity.literal_marks)
        placeholders.refuse_in_command(command, self.shell.workspace.cwd)
        if arguments.get("background"):
            number = await self.shell.start(command, read_only=self.read_only)
            self._record(command, "", f"started in the background as %{number}")
            return ToolResult(
                f"Started as %{number}. Call shell with `output %{number}` for its new output, "
                f"`wait %{number}` to wait for its end, or `kill %{number}` to stop it."
            )
        result = await self._run(command, timeout, context)
        if result.blocked and self.ask_for and await self.ask_for(command, result.blocked):
            result = await self._run(command, timeout, context, result.blocked)
        text = result.describe()
        if result.timed_out and timeout < self.max_timeout:
            text += "\n[If it needs longer, raise timeout, or set background.]"
        return self._result(text, result)

    async def _run(
        self, command: str, timeout: float, context: ToolContext, grant: Grant | None = None
    ) -> CommandResult:
        from elelem.workspace.processes import BoundedOutput

        so_far, room = BoundedOutput(), LIVE_OUTPUT

        def on_output(text: str) -> None:
            nonlocal room
            so_far.add(text)
            if self.on_output and room > 0:
                room -= len(text)
                self.on_output(text if room > 0 else f"{text}\n[Further output is not shown.]\n")

        try:
            result = await self.shell.run(
                command, timeout=timeout, read_only=self.read_only, grant=grant, on_output=on_output
            )
        except asyncio.CancelledError:
            context.partial_output = str(so_far)
            self._record(command, str(so_far), "interrupted")
            raise
        outcome = "timed out" if result.timed_out else f"exit status {result.status}"
        self._record(command, result.output, outcome)
        return result

    async def _control(self, action: str | None, number: int, timeout: float) -> ToolResult:
        if action is None:
            rows = [f"%{n} {command}" for n, command in self.shell.background.items()]
            return ToolResult("\n".join(rows) or "No background command is running.")
        if action == "kill":
            return ToolResult(self.shell.stop(number).describe())
        result = await self.shell.wait(number, timeout=0 if action == "output" else timeout)
        return self._result(result.describe() + "\n[Exit status 0.]" * result.ok, result)

    def _record(self, command: str, output: str, outcome: str) -> None:
        self.activity.add_command(str(self.shell.workspace.cwd), command, output, outcome)

    def _result(self, text: str, result: CommandResult) -> ToolResult:
        self.activity.literal_marks |= literal_marks(text)
        metadata = {"exit_status": result.status, "directory": str(self.shell.workspace.cwd)}
        return ToolResult(text, is_error=not (result.ok or result.running), metadata=metadata)
