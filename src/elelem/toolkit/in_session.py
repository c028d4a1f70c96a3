"""The tools in a Session, which does consent, snapshots and saving. Each call says what it touches.

This is loaded at start-up, so what does the work is imported when it is first needed.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from elelem.engine.errors import ToolError
from elelem.engine.messages import ToolCall, ToolResult, well_formed
from elelem.engine.tool_context import ToolContext
from elelem.host.access import Access, Question
from elelem.host.events import ToolOutput
from elelem.host.text import one_line
from elelem.host.turn.long_results import result_room
from elelem.toolkit.activity import Activity
from elelem.toolkit.definitions import (
    APPLY_PATCH,
    COMMAND_TOOLS,
    FIXED_BY_ALIAS,
    IN_A_SESSION,
    Arguments,
    Definition,
    patch_in,
)

if TYPE_CHECKING:
    from elelem.host.session import Session
    from elelem.toolkit.command_tools import CommandTools
    from elelem.toolkit.file_tools import FileTools
    from elelem.workspace.patches.parsing import FilePatch
    from elelem.workspace.shell import Grant


class SessionToolkit:
    def __init__(self, session: Session) -> None:
        self._session = session

    def install(self) -> None:
        session, enabled = self._session, self._session.settings.toolkit
        for each in IN_A_SESSION:
            self._add(each, hidden=not enabled)  # a call by name is still told why it cannot run
        self._add(APPLY_PATCH, hidden=True)
        for alias, (name, arguments) in FIXED_BY_ALIAS.items():
            session.toolbox.alias(alias, name, **arguments)
        if enabled:
            session.before_turn(self._offer_patches)
            session.context.add("CODER_STATUS", lambda: self._activity.status(session.workspace))
            session.context.add("CODE_HELP", partial(_block, "help", session))
            session.context.add("CODE_SETTINGS", partial(_block, "settings", session))

    def _add(self, definition: Definition, *, hidden: bool) -> None:
        self._session.toolbox.add(
            definition.tool(self._perform),
            argument_aliases=definition.spellings,
            access=partial(self._access, definition),
            hidden=hidden,
        )

    def _offer_patches(self) -> None:
        """Any model may call it, but only those that were trained on it are told of it."""
        session = self._session
        entry = session.toolbox.get(APPLY_PATCH.name)
        is_known = session.provider.profile(session.model).patches
        hidden = not is_known or self._goes_around_a_plugin(APPLY_PATCH.name)
        if entry and entry.tool.grammar == APPLY_PATCH.grammar and entry.tool.hidden != hidden:
            self._add(APPLY_PATCH, hidden=hidden)

    def _goes_around_a_plugin(self, name: str) -> bool:
        """Whether a patch sent to that tool would miss a plugin's guard on `edit` or `write`."""
        toolbox = self._session.toolbox
        own = toolbox.hooks("before", name)
        return any(
            tool not in toolbox or any(hook not in own for hook in toolbox.hooks("before", tool))
            for tool in ("edit", "write")
        )

    @property
    def _activity(self) -> Activity:
        """The present conversation's. It outlives a reload of the plugins."""
        shared, key = self._session.shared, f"toolkit.activity.{self._session.conversation.id}"
        activity: Activity = shared.get(key) or shared.setdefault(key, Activity())
        return activity

    def _file_tools(self) -> FileTools:
        from elelem.toolkit.file_tools import FileTools

        session, room = self._session, result_room.get()
        return FileTools(session.workspace, session.seen, self._activity, session.writing, room)

    def _access(self, definition: Definition, given: Arguments) -> Access:
        if not self._session.settings.toolkit:
            raise ToolError("The coding tools are off. The user can unset CODER_ENABLED.")
        name, arguments = definition.name, definition.normalize(given)
        workspace = self._session.workspace
        if patch := patch_in(name, arguments):
            if self._goes_around_a_plugin(name):
                raise ToolError("Not run: patches are off in this session. Use your other tools.")
            return self._patch_access(patch)
        if name in COMMAND_TOOLS:
            return self._command_access(name, arguments)
        if name in ("write", "edit"):
            paths = (workspace.for_writing(arguments["path"]),)
            plan = partial(self._file_tools().plan, name, arguments)
            return Access("write", paths, preview=lambda: plan().diff(), planned=plan, scan=False)
        return Access("read", (workspace.resolve(arguments.get("path", ".")),))

    def _patch_access(self, patch: list[FilePatch]) -> Access:
        from elelem.workspace.patches.planning import paths_in, plan

        planned = partial(plan, self._file_tools().files, patch)

        def preview() -> str:
            return "".join(change.diff() for change in planned())

        paths = tuple(dict.fromkeys(map(self._session.workspace.for_writing, paths_in(patch))))
        tools = {"write" if file.action == "Add" else "edit" for file in patch} | {"apply_patch"}
        return Access(
            "write", paths, preview=preview, planned=planned, scan=False, does_work_of=tuple(tools)
        )

    def _command_access(self, name: str, arguments: Arguments) -> Access:
        from elelem.toolkit.command_tools import command_line, reason_to_leave_sandbox
        from elelem.toolkit.job_control import job_steps

        session = self._session
        if not (command := job_steps(command_line(name, arguments))[1]):
            return Access("read")
        if not (reason := reason_to_leave_sandbox(arguments)):
            look = partial(self._look, name, arguments)
            warning = "" if session.mode == "plan" else session.shell.warning()
            return Access("command", command=command, warning=warning, scan=False, look=look)
        if session.workspace.private_copy or (session.parent and session.approver is None):
            raise ToolError(
                "Refused: this agent cannot leave the sandbox. Say in your report what has to run."
            )
        warning = (
            "This runs OUTSIDE the sandbox, with your files, logins and network. "
            f"The model's reason: {one_line(reason, 500)}"
        )
        return Access("command", command=command, warning=warning, scan=False, unconfined=True)

    async def _look(
        self, name: str, arguments: Arguments, on_output: Callable[[str], None]
    ) -> ToolResult | None:
        messages = self._session.conversation.messages
        return await self._command_tools(on_output).look(name, arguments, messages)

    async def _perform(self, name: str, arguments: Arguments, context: ToolContext) -> ToolResult:
        if patch := patch_in(name, arguments):
            return await self._file_tools().apply_patch(patch, context)
        if name not in COMMAND_TOOLS:
            result = await self._file_tools().perform(name, arguments, context)
            if name in ("read", "write", "edit"):  # for `Output.display_file`
                result.metadata["file"] = well_formed(
                    str(self._session.workspace.cwd / arguments["path"])
                )
            return result
        tools = self._command_tools(
            lambda text: self._session.emit(ToolOutput(context.call, text)),
            partial(self._ask_for, context.call),
        )
        return await tools.perform(name, arguments, context)

    def _command_tools(
        self,
        on_output: Callable[[str], None],
        ask_for: Callable[[str, Grant], Awaitable[bool]] | None = None,
    ) -> CommandTools:
        from elelem.toolkit.command_tools import CommandTools
        from elelem.workspace.output_keeper import CutCommands

        session = self._session
        return CommandTools(
            commands=CutCommands(session.shell, session.output_keeper()),
            activity=self._activity,
            seen=session.seen,
            timeout=session.settings.shell.timeout,
            max_timeout=session.settings.shell.max_timeout,
            read_only=session.mode == "plan",
            on_output=on_output,
            ask_for=ask_for,
        )

    async def _ask_for(self, call: ToolCall, command: str, grant: Grant) -> bool:
        # Whoever passed --yes may have walked away, so the refusal stands and the work goes on.
        if self._session.approver is None or self._session.mode == "yes":
            return False
        wanted = ["the network"] * grant.network + [f"writing to {path}" for path in grant.paths]
        wanted += [f"connecting to {host}" for host in grant.hosts]
        wanted += ["a change that undo cannot take back"] * grant.beyond_undo
        warning = (
            f"The sandbox refused {' and '.join(wanted)}. "
            "Approving runs the whole command again with that granted."
        )
        answer = await self._session.ask(Question(call, "grant", command, warning))
        return answer is not None and answer.approved


def _block(name: str, session: Session) -> str:
    from elelem.toolkit import context_blocks

    return context_blocks.HELP if name == "help" else context_blocks.settings(session)
