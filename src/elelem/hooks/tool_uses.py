"""A call as Claude Code's tools would have made it, and a hook's changes to that as ours."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any, NamedTuple

from elelem.engine.errors import ToolError
from elelem.engine.messages import ToolCall
from elelem.host.access import Access
from elelem.host.claude_tool_names import claude_names
from elelem.host.session import Session
from elelem.toolkit.command_tools import command_line
from elelem.toolkit.definitions import APPLY_PATCH, IN_A_SESSION, Arguments, patch_in
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.patches.parsing import FilePatch

_DEFINITIONS = {each.name: each for each in (*IN_A_SESSION, APPLY_PATCH)}
_FILE = {"path": "file_path"}
# Their names for our arguments, where the two differ.
_THEIRS = {
    "shell": {"background": "run_in_background"},
    "read": _FILE,
    "write": _FILE,
    "edit": _FILE | {"old": "old_string", "new": "new_string", "all": "replace_all"},
    "skill": {"name": "skill"},
    "task": {"agent": "subagent_type"},
}
_NAMES = {"cd": ("cd",), "search": ("Grep",), "list": ("LS",), "edit": ("Edit",)}


class ToolUse(NamedTuple):
    names: tuple[str, ...]  # that a matcher may fit, with the usual one first
    input: Arguments
    access: Access
    is_whole_call: bool = True

    @property
    def file(self) -> Path | None:
        """The one that it changes."""
        is_write = self.access.kind == "write" and self.access.paths
        return self.access.paths[0] if is_write else None


def uses_in(call: ToolCall, session: Session) -> list[ToolUse]:
    """One, or for a patch one for each file."""
    access, arguments = _access(call, session), _normalized(call)
    if arguments is None:
        in_full = tuple(name for name in access.does_work_of if name.startswith("mcp__"))
        names = *in_full, *claude_names(call.name), call.name
        return [ToolUse(names, _renamed(call.arguments, _THEIRS.get(call.name, {})), access)]
    if patch := patch_in(call.name, arguments):
        return [use for file in patch for use in _of_a_patch(file, session)]
    names = *(_NAMES.get(call.name) or claude_names(call.name)[:1]), call.name
    if "path" in arguments:
        arguments["path"] = str(session.workspace.resolve(arguments["path"]))
    if call.name == "git":
        arguments = {"command": command_line("git", arguments)}
    elif "timeout" in arguments:
        arguments["timeout"] *= 1000
    elif call.name == "search" and not arguments["pattern"]:
        names, arguments["pattern"] = ("Glob", "search"), arguments.pop("glob", "")
    elif "edits" in arguments:
        edits = [_renamed(each, _THEIRS["edit"]) for each in arguments["edits"]]
        return [ToolUse((*names, "MultiEdit"), _edit(arguments["path"], edits), access, False)]
    elif call.name == "edit":
        arguments.setdefault("all", False)
    return [ToolUse(names, _renamed(arguments, _THEIRS.get(call.name, {})), access)]


def updated(call: ToolCall, use: ToolUse, sent: Arguments, wanted: Arguments) -> Arguments:
    """The call's arguments, with what differs between the input that was `sent` and `wanted`."""
    changed = {name: value for name, value in wanted.items() if sent.get(name) != value}
    if not changed:
        return call.arguments
    if not use.is_whole_call:
        raise ToolError("it changes the input, so make one change a call, with edit or write")
    if call.name == "git":
        return {"args": _git_arguments(str(changed.get("command", use.input["command"])))}
    own = _normalized(call)
    if own is not None and isinstance(changed.get("timeout"), int | float):
        changed["timeout"] /= 1000
    ours = {theirs: name for name, theirs in _THEIRS.get(call.name, {}).items()}
    ours |= {"pattern": "glob"} if use.names[0] == "Glob" else {}
    return (own or call.arguments) | _renamed(changed, ours)


def _git_arguments(command: str) -> list[str]:
    from elelem.workspace.command_analysis import parse

    parsed = parse(command)
    if parsed.has_operators or not parsed.understood or shlex.split(command)[:1] != ["git"]:
        raise ToolError("it turns this into another command, so run it with shell")
    return shlex.split(command)[1:]


def _normalized(call: ToolCall) -> Arguments | None:
    """None for a plugin's tool, which may have taken a built-in one's name."""
    try:
        return _DEFINITIONS[call.name].normalize(call.arguments)
    except (KeyError, ToolError):
        return None


def _access(call: ToolCall, session: Session) -> Access:
    entry = session.toolbox.get(call.name)
    try:
        return entry.access(call.arguments) if entry else Access()
    except (ToolError, WorkspaceError):  # a hook may yet mend the call
        return Access()


def _of_a_patch(file: FilePatch, session: Session) -> list[ToolUse]:
    def use(names: tuple[str, ...], path: Path, given: Arguments) -> ToolUse:
        access = Access("write", (path,), does_work_of=(names[0].lower(),))
        return ToolUse((*names, "apply_patch"), given | {"file_path": str(path)}, access, False)

    def side(rows: list[tuple[str, str]], signs: str) -> str:
        return "\n".join(line for sign, line in rows if sign in signs)

    path = session.workspace.resolve(file.path)
    if file.action == "Add":
        return [use(("Write",), path, {"content": file.added})]
    edits = [
        {"old_string": side(c.rows, " -"), "new_string": side(c.rows, " +")} for c in file.chunks
    ]
    paths = [path, *([session.workspace.resolve(file.move_to)] if file.move_to else [])]
    uses = [use(("Edit", "MultiEdit"), each, _edit(str(each), edits)) for each in paths]
    # A move also makes a new file, which a hook for Write alone must hear of.
    return uses[:1] + [each._replace(names=(*each.names, "Write")) for each in uses[1:]]


def _edit(path: str, edits: list[Arguments]) -> Arguments:
    """All of a file's changes as one, for a hook that looks at the text, and apart in `edits`."""
    joined = {key: "\n".join(each[key] for each in edits) for key in ("old_string", "new_string")}
    return {"file_path": path, **joined, "replace_all": False, "edits": edits}


def _renamed(arguments: dict[str, Any], names: dict[str, str]) -> Arguments:
    return {names.get(name, name): value for name, value in arguments.items()}
