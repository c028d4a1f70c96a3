"""shell and git."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Collection, Sequence

import msgspec

from elelem.base.terminal_codes import plain
from elelem.engine.errors import ToolError
from elelem.engine.messages import Message, ToolResult
from elelem.engine.tool_context import ToolContext
from elelem.toolkit.activity import Activity
from elelem.toolkit.definitions import Arguments
from elelem.toolkit.job_control import JobStep, job_steps
from elelem.toolkit.placeholders import Placeholders, literal_marks
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.output_keeper import CutCommands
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


def reason_to_leave_sandbox(arguments: Arguments) -> str:
    """Models that fill in every argument say no in several ways."""
    reason = str(arguments.get("unconfined", "")).strip()
    return "" if reason.lower() in ("false", "no", "none", "null") else reason


class CommandTools(msgspec.Struct, frozen=True, kw_only=True):
    """`ask_for` is given a command and what the sandbox refused it, and may grant that."""

    commands: CutCommands
    activity: Activity
    seen: Collection[str]  # the files that the agent has read
    timeout: float
    max_timeout: float
    read_only: bool
    on_output: Callable[[str], object] | None = None
    ask_for: Callable[[str, Grant], Awaitable[bool]] | None = None

    @property
    def shell(self) -> Shell:
        return self.commands.shell

    async def perform(self, name: str, arguments: Arguments, context: ToolContext) -> ToolResult:
        steps, command = job_steps(command_line(name, arguments))
        timeout = self._timeout(arguments)
        results = [each for step in steps for each in await self._take(step, timeout)]
        if command and not (results and results[-1].is_error and steps[-1].must_succeed):
            results.append(await self._command(command, arguments, context))
        if len(results) == 1:
            return results[0]
        return msgspec.structs.replace(results[-1], text="\n".join(each.text for each in results))

    async def look(
        self, name: str, arguments: Arguments, messages: Sequence[Message]
    ) -> ToolResult | None:
        """The call's result, if it does nothing but look."""
        command, timeout = command_line(name, arguments), self._timeout(arguments)
        if arguments.get("background") or job_steps(command)[0]:
            return None
        self._refuse_placeholders(command, messages)
        result = await self.shell.look(command, timeout=timeout, on_output=self._passing_on())
        return await self._finished(command, result, timeout) if result else None

    def _timeout(self, arguments: Arguments) -> float:
        asked: float = arguments.get("timeout", 0)
        return min(asked, self.max_timeout) if asked > 0 else self.timeout

    def _refuse_placeholders(self, command: str, messages: Sequence[Message]) -> None:
        placeholders = Placeholders(messages, self.seen, self.activity.literal_marks)
        placeholders.refuse_in_command(command, self.shell.workspace.cwd)

    async def _command(
        self, command: str, arguments: Arguments, context: ToolContext
    ) -> ToolResult:
        self._refuse_placeholders(command, context.messages)
        timeout = self._timeout(arguments)
        grant = Grant(unconfined=True) if reason_to_leave_sandbox(arguments) else None
        if arguments.get("background"):
            number = await self.shell.start(command, read_only=self.read_only, grant=grant)
            self._record(command, "", f"started in the background as %{number}")
            return ToolResult(
                f"Started as %{number}. Call shell with `output %{number}` for its new output, "
                f"`wait %{number}` to wait for its end, or `kill %{number}` to stop it."
            )
        result = await self._run(command, timeout, context, grant)
        if result.blocked and self.ask_for and await self.ask_for(command, result.blocked):
            result = await self._run(command, timeout, context, result.blocked)
        return await self._finished(command, result, timeout)

    async def _finished(self, command: str, result: CommandResult, timeout: float) -> ToolResult:
        outcome = "timed out" if result.timed_out else f"exit status {result.status}"
        self._record(command, result.output, outcome)
        text = await self.commands.describe(result)
        if result.timed_out and timeout < self.max_timeout:
            text += "\n[If it needs longer, raise timeout, or set background.]"
        return self._result(text, result, command)

    def _passing_on(self) -> Callable[[str], None]:
        room = LIVE_OUTPUT

        def pass_on(text: str) -> None:
            nonlocal room
            if self.on_output and room > 0:
                room -= len(text)
                self.on_output(text if room > 0 else f"{text}\n[Further output is not shown.]\n")

        return pass_on

    async def _run(
        self, command: str, timeout: float, context: ToolContext, grant: Grant | None = None
    ) -> CommandResult:
        from elelem.workspace.processes import BoundedOutput

        so_far, pass_on = BoundedOutput(), self._passing_on()

        def on_output(text: str) -> None:
            so_far.add(text)
            pass_on(text)

        try:
            return await self.shell.run(
                command, timeout=timeout, read_only=self.read_only, grant=grant, on_output=on_output
            )
        except asyncio.CancelledError:
            context.partial_output = output = plain(str(so_far))
            self._record(command, output, "interrupted")
            raise

    async def _take(self, step: JobStep, timeout: float) -> list[ToolResult]:
        results = []
        for number in step.numbers or [0]:
            try:
                result = await self._control(step.action, number, timeout)
            except WorkspaceError as error:
                result = ToolResult(str(error), is_error=True)
            results.append(ToolResult(result.text) if step.may_fail else result)
        return results

    async def _control(self, action: str, number: int, timeout: float) -> ToolResult:
        if action == "jobs":
            rows = [f"%{n} {command}" for n, command in self.shell.background.items()]
            return ToolResult("\n".join(rows) or "No background command is running.")
        if action == "kill":
            return ToolResult(await self.commands.describe_job(number, self.shell.stop(number)))
        result = await self.shell.wait(number, timeout=0 if action == "output" else timeout)
        text = await self.commands.describe_job(number, result)
        return self._result(text + "\n[Exit status 0.]" * result.ok, result)

    def _record(self, command: str, output: str, outcome: str) -> None:
        self.activity.add_command(str(self.shell.workspace.cwd), command, output, outcome)

    def _result(self, text: str, result: CommandResult, command: str = "") -> ToolResult:
        if self.shell.workspace.with_commands.output not in command:  # marks there are elelem's
            self.activity.literal_marks |= literal_marks(text)
        metadata = {"exit_status": result.status, "directory": str(self.shell.workspace.cwd)}
        return ToolResult(text, is_error=not (result.ok or result.running), metadata=metadata)
