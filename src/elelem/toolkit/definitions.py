"""What the model is told of each tool, and the other names that it may use for the same things.

Every byte here is sent with every request, so the schemas are written out and terse.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec

from elelem.engine.errors import ToolError
from elelem.engine.tool_context import ToolContext
from elelem.engine.tools import Tool

if TYPE_CHECKING:
    from elelem.workspace.patches.parsing import FilePatch

Arguments = dict[str, Any]
Perform = Callable[[str, Arguments, ToolContext], Awaitable[object]]

COMMAND_TOOLS = ("shell", "git")
MAX_EDITS = 1_000
FIXED_BY_ALIAS: dict[str, tuple[str, Arguments]] = {"glob": ("search", {"pattern_is_glob": True})}
_PATH = "filepath file_path filename file directory dir"


class Definition:
    """`parameters` are advertised and `unlisted` are not. Each is "type alias alias ..."."""

    def __init__(
        self,
        name: str,
        description: str,
        parameters: dict[str, str],
        required: str = "",
        aliases: str = "",
        unlisted: dict[str, str] | None = None,
        grammar: str | None = None,
    ) -> None:
        self.name, self.description, self.grammar = name, description, grammar
        self.advertised, self.required = list(parameters), required.split()
        self.aliases = aliases.split()
        self._types: dict[str, str] = {}
        self.spellings: dict[str, str] = {}
        for parameter, line in (parameters | (unlisted or {})).items():
            self._types[parameter], *others = line.split()
            for other in (parameter, *others):
                self.spellings[other] = self.spellings[other.replace("_", "")] = parameter

    @property
    def schema(self) -> dict[str, Any]:
        properties: dict[str, Any] = {name: {"type": self._types[name]} for name in self.advertised}
        for each in properties.values():
            if each["type"] == "array":
                each["items"] = {"type": "string"}
            elif each["type"] == "edits":
                each.update(type="array", items=_ONE_EDIT.schema)
        return {"type": "object", "properties": properties, "required": self.required}

    def with_parameter(self, name: str, kind: str, meaning: str) -> Definition:
        wider = copy.copy(self)
        wider.description, wider.advertised = (
            f"{self.description} {meaning}",
            [*self.advertised, name],
        )
        wider._types, wider.spellings = self._types | {name: kind}, self.spellings | {name: name}
        return wider

    def normalize(self, given: Arguments) -> Arguments:
        """The arguments under their own names and of their own types. Twice is the same as once."""
        arguments: Arguments = {}
        for key, value in given.items():
            name = self.spellings.get(key.lower())
            if value is None or (name is None and key in ("description", "explanation")):
                continue  # models send null for "leave it out", and some say why they call
            if name is None:
                raise self._invalid(f"there is no argument {key!r}")
            if name == "content" and _is_a_json_file(value, given):
                from elelem.engine.arguments import as_file_text

                value = as_file_text(value)
            if self.name == "shell" and name == "command" and isinstance(value, list):
                value = _as_a_line(value)
            value = self._convert(name, value)
            if arguments.setdefault(name, value) != value:
                raise self._invalid(f"{name} is given twice")
        if self.name == "git" and "command" in arguments:
            arguments["args"] = arguments.pop("command") + arguments.get("args", [])
        if arguments.pop("pattern_is_glob", False) and "pattern" in arguments:
            arguments["glob"] = arguments.pop("pattern")
        if self.name == "search" and arguments.get("glob"):
            arguments.setdefault("pattern", "")
        if missing := [name for name in self.required if name not in arguments]:
            raise self._invalid(f"missing {', '.join(missing)}")
        if (folder := arguments.pop("workdir", ".")) not in (".", "") and arguments["command"]:
            arguments["command"] = _in_folder(folder, arguments["command"])
        if milliseconds := arguments.pop("timeout_ms", 0):
            arguments.setdefault("timeout", milliseconds / 1000)
        if "edits" in self._types:
            self._require_one_form(arguments)
        return arguments

    def _require_one_form(self, arguments: Arguments) -> None:
        """Models that fill in every argument leave the other form empty."""
        if not arguments.get("edits"):
            arguments.pop("edits", None)
            if missing := [name for name in ("old", "new") if name not in arguments]:
                raise self._invalid(f"missing {', '.join(missing)}")
        elif arguments.pop("old", "") + arguments.pop("new", ""):
            raise self._invalid("give either old and new, or edits")

    def tool(self, perform: Perform) -> Tool:
        def bind(arguments: Arguments, context: ToolContext) -> Callable[[], Awaitable[object]]:
            _, fixed = FIXED_BY_ALIAS.get(context.call.name.lower(), ("", {}))
            return partial(perform, self.name, self.normalize(arguments | fixed), context)

        def function(**arguments: object) -> NoReturn:
            raise TypeError(f"{self.name} is run by a Request or a Session, not called directly")

        # Sequential, reads too: a read must see the edit or the `cd` before it in the same reply.
        return Tool(
            name=self.name,
            description=self.description,
            schema=self.schema,
            function=function,
            bind=bind,
            aliases=self.aliases,
            sequential=True,
            grammar=self.grammar,
        )

    def _convert(self, name: str, value: object) -> object:
        kind = self._types[name]
        with contextlib.suppress(ValueError, OverflowError):
            match kind, value:
                case ("string", str()) | ("boolean", bool()):
                    return value
                case "boolean", str(text) if text.lower() in ("true", "false"):
                    return text.lower() == "true"
                case "integer" | "number", str() | int() | float() if not isinstance(value, bool):
                    number = float(value)
                    if number == int(number) or kind == "number":
                        return int(number) if number == int(number) else number
                case "array", list(items) if all(type(item) in (str, int) for item in items):
                    return [str(item) for item in items]
                case "array", str(text):
                    return _split(text)
                case "edits", list(items) if len(items) <= MAX_EDITS:
                    return list(map(_ONE_EDIT.normalize, msgspec.convert(items, list[Arguments])))
                case "edits", str(text):
                    return self._convert(name, msgspec.json.decode(text, type=list[Arguments]))
        wanted = _WANTED.get(kind, f"of type {kind}")
        raise self._invalid(f"{name} must be {wanted}")

    def _invalid(self, problem: str) -> ToolError:
        usage = ", ".join(name + "?" * (name not in self.required) for name in self.advertised)
        return ToolError(f"Invalid arguments: {problem}. Call {self.name}({usage}).")


def _is_a_json_file(content: object, given: Arguments) -> bool:
    """A list may also be meant as lines, so it counts only if the file's name says JSON."""
    names = (each.lower() for each in given.values() if isinstance(each, str))
    is_named_so = any(name.endswith(".json") for name in names)
    return isinstance(content, dict) or (isinstance(content, list) and is_named_so)


def patch_in(name: str, arguments: Arguments) -> list[FilePatch] | None:
    """The patch that a call holds, if it is to `apply_patch` or would run a program so named."""
    if name == APPLY_PATCH.name:
        from elelem.workspace.patches.parsing import parse

        return parse(arguments["input"])
    if name == "shell" and "*** Begin Patch" in arguments["command"]:
        from elelem.workspace.patches.commands import patch_in_command

        return patch_in_command(arguments["command"])
    return None


def _as_a_line(command: object) -> object:
    """Codex's models give a program and its arguments, which are mostly `bash -lc LINE`."""
    import shlex

    match command:
        case ["bash" | "sh" | "/bin/bash" | "/bin/sh", "-c" | "-lc", str(line)]:
            return line
        case [_, _, *_] if all(isinstance(word, str) for word in command):
            return shlex.join(map(str, command))
        case [str(line)]:
            return line
    return command


def _in_folder(folder: str, command: str) -> str:
    """No part of the command runs if the folder is missing."""
    import shlex

    is_one_command = not {*command} & {*";|&\n"}
    return f"cd {shlex.quote(folder)} {'&&' if is_one_command else '|| exit;'} {command}"


def _split(text: str) -> list[str]:
    import shlex

    return msgspec.json.decode(text, type=list[str]) if text[:1] == "[" else shlex.split(text)


_WANTED = {"array": "a list of strings", "edits": f"a list of at most {MAX_EDITS:,} {{old, new}}"}
_OLD_AND_NEW = {
    "old": "string old_str old_string old_text",
    "new": "string new_str new_string new_text",
}
_ALL = {"all": "boolean replace_all"}
_ONE_EDIT = Definition("edit with each of edits as ", "", _OLD_AND_NEW, "old new", unlisted=_ALL)
APPLY_PATCH = Definition(
    "apply_patch",
    "Change files with a patch from *** Begin Patch on.",
    {"input": "string patch patch_text"},
    required="input",
    aliases="applypatch",
    grammar=r"""start: "*** Begin Patch\n" file+ "*** End Patch" "\n"?
file: "*** Add File: " PATH ("+" LINE)+ | "*** Delete File: " PATH | update
update: "*** Update File: " PATH ("*** Move to: " PATH)? row+ "*** End of File\n"?
row: "@@\n" | ("@@ " | " " | "-" | "+") LINE
PATH: /[^\n]+\n/
LINE: /[^\n]*\n/""",
)
DEFINITIONS = (
    Definition(
        "read",
        "Read a file or image. Each line is shown after its number and a |. "
        "offset is the first line, limit how many.",
        {"path": f"string {_PATH}", "offset": "integer start_line", "limit": "integer"},
        required="path",
        aliases="read_file view_file open_file cat_file show_file get_file open",
    ),
    Definition(
        "write",
        "Create a file, or replace all of its content.",
        {"path": f"string {_PATH}", "content": "string contents text file_text"},
        required="path content",
        aliases="write_file create_file save_file",
    ),
    Definition(
        "edit",
        "Change the exact text old to new in a file. old must occur once, unless all. "
        "edits makes several, all or none.",
        {"path": f"string {_PATH}", **_OLD_AND_NEW, **_ALL, "edits": "edits"},
        required="path",
        aliases="edit_file replace_in_file patch_file multi_edit multiedit",
    ),
    Definition(
        "list",
        "List a directory, without its dotfiles.",
        {"path": f"string {_PATH}"},
        aliases="list_files ls list_dir list_directory dir",
        unlisted={"recursive": "boolean"},
    ),
    Definition(
        "search",
        "Find lines by text or regex, in any case. glob (*.py) picks the files; "
        "with an empty pattern it lists them.",
        {"pattern": "string query", "path": f"string {_PATH}", "glob": "string include"},
        required="pattern",
        aliases="search_files grep find_in_files rg glob",
        unlisted={"max_matches": "integer limit", "pattern_is_glob": "boolean"},
    ),
    Definition(
        "cd",
        "Change the working directory of all tools.",
        {"path": f"string {_PATH}"},
        required="path",
        aliases="change_directory cwd",
    ),
    Definition(
        "shell",
        "Run a bash command, with no stdin. timeout is in seconds. "
        "Set background for a server or watcher.",
        {"command": "string cmd", "timeout": "number", "background": "boolean run_in_background"},
        required="command",
        aliases="execute_shell run_command exec execute bash sh",
        unlisted={"workdir": "string", "timeout_ms": "number"},
    ),
    Definition(
        "git",
        'Run git, as in args=["diff","--stat"].',
        {"args": "array"},
        required="args",
        aliases="git_command",
        unlisted={"command": "array"},
    ),
)
# Only where there is a user to ask.
IN_A_SESSION = tuple(
    each.with_parameter(
        "unconfined", "string", "To push or deploy, unconfined=REASON asks to leave the sandbox."
    )
    if each.name == "shell"
    else each
    for each in DEFINITIONS
)
