"""The coding tools for a `Request`, with no Session."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from elelem.base.folders import state_folder
from elelem.base.secrets import Redactor
from elelem.engine.errors import ToolError
from elelem.engine.messages import ToolResult
from elelem.engine.tool_context import ToolContext
from elelem.engine.tools import Tool
from elelem.errors import InvalidRequest
from elelem.toolkit.activity import Activity
from elelem.toolkit.command_tools import CommandTools, command_line
from elelem.toolkit.definitions import COMMAND_TOOLS, DEFINITIONS, Arguments, patch_in
from elelem.toolkit.file_tools import FileTools
from elelem.workspace import command_analysis
from elelem.workspace.credential_files import credential_files
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.output_keeper import CutCommands, OutputKeeper
from elelem.workspace.paths import DEFAULT_READ_DENIED, Workspace
from elelem.workspace.secret_filter import SecretFilter
from elelem.workspace.shell import Shell

_MAX_TIMEOUT = 3600


def coding_tools(
    root: str | os.PathLike[str] = ".",
    *,
    read_only: bool = False,
    network: bool = False,
    sandbox: bool = True,
    add_dirs: Iterable[str | os.PathLike[str]] = (),
    read_denied: Sequence[str] = (),
    forbidden: Sequence[str] = (),
    timeout: float = 120,
) -> list[Tool]:
    """read, write, edit, list, search, cd, shell and git, confined to the folder `root`.

    The tools share a current directory and background commands, so make a set for each
    conversation. What they started ends when they are dropped, or when the process does.
    `read_only` leaves out write and edit, and has the kernel keep commands from writing.
    """
    lists = {"add_dirs": add_dirs, "read_denied": read_denied, "forbidden": forbidden}
    for option, value in lists.items():
        if isinstance(value, str | os.PathLike):
            raise InvalidRequest(f"{option} takes a list, as in {option}=[{value!r}]")
    if not timeout > 0:
        raise InvalidRequest("timeout is in seconds, and must be above 0")
    workspace = Workspace(
        Path(root),
        extra_dirs=map(Path, add_dirs),
        state_dir=state_folder(),
        read_denied=(*DEFAULT_READ_DENIED, *read_denied),
    )
    workspace.read_denied += credential_files(workspace)
    for folder in (workspace.root, *workspace.extra_dirs):
        if not folder.is_dir():
            raise InvalidRequest(f"{folder} is not a folder; make it first")
    activity = Activity()
    file_tools = FileTools(workspace, {}, activity)
    shell = Shell(workspace, sandbox=sandbox, network=network)
    secrets = SecretFilter(shell, Redactor())
    command_tools = CommandTools(
        commands=CutCommands(shell, OutputKeeper(workspace, secrets)),
        activity=activity,
        seen=file_tools.files.seen,
        timeout=timeout,
        max_timeout=max(timeout, _MAX_TIMEOUT),
        read_only=read_only,
    )

    async def perform(name: str, arguments: Arguments, context: ToolContext) -> ToolResult:
        await secrets.before_a_call((), may_see_all=True)
        result = await perform_plainly(name, arguments, context)
        text = result.text
        if name in COMMAND_TOOLS:
            text = await secrets.after_a_command(command_line(name, arguments), text)
        return replace(result, text=secrets(text))

    async def perform_plainly(name: str, arguments: Arguments, context: ToolContext) -> ToolResult:
        try:
            if not read_only and (patch := patch_in(name, arguments)):
                return await file_tools.apply_patch(patch, context)
            if name not in COMMAND_TOOLS:
                return await file_tools.perform(name, arguments, context)
            if reason := command_analysis.forbidden(command_line(name, arguments), forbidden):
                raise ToolError(f"Refused: {reason}.")
            return await command_tools.perform(name, arguments, context)
        except WorkspaceError as error:
            raise ToolError(str(error)) from error

    left_out = ("write", "edit") if read_only else ()
    return [each.tool(perform) for each in DEFINITIONS if each.name not in left_out]
