"""Filters the whole of an output that was cut, saves it, and words the note that says where."""

import os
from collections.abc import Callable

from elelem.base.text import counted
from elelem.base.threads import call_off_loop
from elelem.workspace import kept_output
from elelem.workspace.kept_output import CutOutput, WholeOutput
from elelem.workspace.paths import Workspace
from elelem.workspace.secret_filter import SecretFilter
from elelem.workspace.shell import CommandResult, Shell


class OutputKeeper:
    """`owner` gives the id of the conversation with which a file is to be deleted.

    `redact` blanks what must not be saved, though `secrets` lets the user see it.
    """

    def __init__(
        self,
        workspace: Workspace,
        secrets: SecretFilter,
        redact: Callable[[str], str] = str,
        owner: Callable[[], str] = lambda: "command",
    ) -> None:
        self._workspace, self._secrets = workspace, secrets
        self._redact, self._owner = redact, owner

    async def keep_text(self, text: str) -> str:
        return await self.keep(CutOutput(WholeOutput(text)))

    async def filtered(self, command: str, output: str) -> str:
        await self._secrets.before_a_call((), may_see_all=True)
        return await self._secrets.after_a_command(command, output)

    async def keep(self, cut: CutOutput) -> str:
        """Save it, and give the note that says where."""
        text = await call_off_loop(lambda: cut.without_denied_lines(str(cut.whole)))
        text = await self.filtered(cut.command, text)
        if cut.unconfined:
            await call_off_loop(self._secrets.learn_from_unconfined, text)
        path = f"{self._workspace.with_commands.output}/{self._owner()}-{os.urandom(4).hex()}.txt"
        try:
            lines = await call_off_loop(self._save, path, text)
        except OSError as error:
            return f"[The whole output could not be kept: {error.strerror}.]"
        what = "The whole output"
        if cut.whole.length > (limit := kept_output.MAX_CHARACTERS):
            what = f"The output's start, up to the limit of {limit:,} characters,"
        return f"[{what} is in {path} ({counted(lines, 'line')}). Read or search it.]"

    def _save(self, path: str, text: str) -> int:
        content = self._redact(self._secrets(text)).encode(errors="replace")
        kept_output.save(path, content, self._workspace.state_dir)
        return content.count(b"\n") + (not content.endswith(b"\n"))


class CutCommands:
    """What its `shell` runs can be kept afterwards, if the output was cut."""

    def __init__(self, shell: Shell, keeper: OutputKeeper) -> None:
        self._keeper = keeper
        self._cut: dict[str, CutOutput] = {}  # by what is left of each
        self.shell = shell.fork(shell.workspace, cut_outputs=self._cut)

    async def describe(self, result: CommandResult) -> str:
        """`result.describe()`, and where the rest is."""
        if not (cut := self._cut.pop(result.output, None)):
            return result.describe()
        return f"{result.describe()}\n{await self._keeper.keep(cut)}"

    async def describe_job(self, number: int, result: CommandResult) -> str:
        """The call that asks for it does not hold the command, by which output is filtered."""
        text = await self.describe(result)
        return await self._keeper.filtered(self.shell.command_of(number), text)

    async def note(self, result: CommandResult, command: str, limit: int) -> str:
        """Where the output is, for a reader who is shown only `limit` characters of it."""
        if len(result.describe()) <= limit:
            return ""
        uncut = CutOutput(WholeOutput(result.output), command)
        return await self._keeper.keep(self._cut.pop(result.output, uncut))
