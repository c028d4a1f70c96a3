"""A permission rule of Claude Code's, as rules of elelem's.

Where the two differ, a deny or ask rule comes out wider, and an allow rule narrower.
"""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from elelem.host.claude_tool_names import OUR_TOOLS
from elelem.host.inherited_settings import moved_down
from elelem.host.rules import Rule, check_host, spans_commands
from elelem.host.setup_folders import SetupFolder
from elelem.workspace.paths import DEFAULT_READ_DENIED

# What a rule with no pattern stands for. Claude Code's rules for Edit cover every way of writing.
_TOOLS = OUR_TOOLS | {"Bash": ("shell", "git"), "Edit": ("edit", "write"), "Glob": ("search",)}
_ANY_CASE = {name.lower(): name for name in _TOOLS} | {"shell": "Bash", "fetch": "WebFetch"}
_NO_SUCH_TOOL = (
    r"(?i)WebSearch|Notebook\w+|TodoRead|SlashCommand|BashOutput|Kill(Bash|Shell)|PowerShell|LSP"
    r"|(Enter|Exit)(PlanMode|Worktree)|(Task|Cron|Team)[a-z]+|\w+McpResource\w*|ToolSearch|Monitor"
    r"|SendMessage|ScheduleWakeup|RemoteTrigger|PushNotification|Workflow|Artifact"
)


class Translation(NamedTuple):
    """With a `problem`, the rules are all that could be made of it, which may be none."""

    rules: tuple[str, ...] = ()
    problem: str = ""
    is_harmless: bool = False


def translate(text: object, *, allows: bool, folder: SetupFolder, root: Path) -> Translation:
    found = isinstance(text, str) and re.fullmatch(r"(?s)([\w*-]+)\s*(?:\((.*)\))?", text.strip())
    if not found or "\0" in found[0]:
        return Translation(problem="it is not a rule such as Bash(npm test) or Read(./.env)")
    tool = found[1] if allows else _ANY_CASE.get(found[1].lower(), found[1])
    pattern = re.sub(r"\\([()])", r"\1", found[2] or "").strip()
    pattern = "" if pattern == "*" else pattern
    if re.fullmatch(_NO_SUCH_TOOL, tool):
        return Translation(problem=f"elelem has no {tool} tool", is_harmless=True)
    try:
        if tool.lower().startswith("mcp__") or (tool == "*" and not allows):
            return _for_mcp(tool, pattern, allows)
        if tool not in _TOOLS:
            raise ValueError(f"no tool is called {tool}")
        if not pattern:
            return Translation(_TOOLS[tool])
        if tool == "Bash":
            return _checked(_for_commands(pattern, allows))
        if tool == "WebFetch":
            return _checked(_for_hosts(pattern, allows))
        if tool in ("Agent", "Task", "Skill"):
            return _checked(_for_names(_TOOLS[tool][0], pattern))
        if tool in ("TodoWrite", "AskUserQuestion"):
            raise ValueError(f"{tool} takes no pattern")
        if allows:
            return _checked(_allowing_paths(tool, pattern, folder, root))
        kind = "edit" if "Edit" in tool or tool == "Write" else "read"
        return _restricting_paths(kind, pattern, folder, root)
    except ValueError as error:
        return Translation(problem=str(error).rpartition("cannot be understood: ")[2])


def _checked(rules: Iterator[Rule]) -> Translation:
    return Translation(tuple(dict.fromkeys(str(Rule.parse(str(rule))) for rule in rules)))


def _for_mcp(tool: str, pattern: str, allows: bool) -> Translation:
    server, _, name = tool[len("mcp__") :].partition("__")
    if allows and (pattern or "*" in server):
        raise ValueError("an allow rule must name one server, and take no pattern")
    rule = tool if name or tool.endswith("*") else f"mcp__{server}__*"
    return Translation(
        (rule.lower(),), "it binds the whole tool, whatever the pattern" * bool(pattern)
    )


def _for_commands(pattern: str, allows: bool) -> Iterator[Rule]:
    if allows and spans_commands(pattern) and re.search(r"\*|^\w+=", pattern):
        raise ValueError("each simple command needs an allow rule of its own")
    # A deny or ask rule keeps its `:*`, which consent reads both as a colon and as a space.
    yield Rule("shell", re.sub(r"\s*:\*$", " *", pattern) if allows else pattern)


def _for_hosts(pattern: str, allows: bool) -> Iterator[Rule]:
    if allows and not pattern.startswith("domain:"):
        raise ValueError("write it as WebFetch(domain:example.com)")
    host = re.sub(r"(?i)^domain:\s*", "", pattern)
    if not allows:
        host = re.sub(r"^(?:url:)?\w+://|/.*", "", host)
    check_host(re.sub(r"\*", "x", host))
    yield Rule("fetch", host.rstrip("."))
    if not allows and "*" not in host.removeprefix("*."):
        yield Rule("network", host)


def _for_names(tool: str, pattern: str) -> Iterator[Rule]:
    if re.match(r"(?:model|isolation|run_in_background):", pattern):
        raise ValueError("a rule can name a sub-agent or a skill, but no other parameter")
    yield Rule(tool, re.sub(r"^(?:subagent_type:|skill:|/)|[ :]\*$", "", pattern))


def _allowing_paths(tool: str, pattern: str, folder: SetupFolder, root: Path) -> Iterator[Rule]:
    if tool not in ("Read", "Edit"):
        raise ValueError(f"Claude Code ignores a path for {tool} too; use Read or Edit")
    if pattern.startswith("/"):  # to elelem, /x would mean both the project's x and the system's
        anchor = "/" if pattern.startswith("//") else _anchor(folder)
        pattern = _from_root(os.path.join(anchor, pattern.lstrip("/")), root)
    name = pattern.rpartition("/")[2]
    if tool == "Edit":
        yield Rule("edit", pattern)
    elif any(fnmatchcase(name, secret) for secret in DEFAULT_READ_DENIED):
        yield Rule("read", pattern)  # only by name: Read(**) is not meant to open up keys
    elif pattern.startswith(("~", "../")):
        raise ValueError("to read outside the project, use additionalDirectories or --add-dir")


def _restricting_paths(tool: str, pattern: str, folder: SetupFolder, root: Path) -> Translation:
    try:
        pattern, doubt = Rule.parse(f"{tool}({pattern})").pattern or "", ""
    except ValueError as error:  # to Claude Code it is a file's name, however odd
        doubt = f"it binds only a path of that very name; {str(error).rpartition('stood: ')[2]}"
        pattern = re.sub(r"""[\s,;|"'`“”‘’!$%^=:()]""", "?", pattern)
    rules = (Rule(tool, each) for each in _restricted(pattern, folder, root))
    if not folder.is_users and not pattern.startswith("/") and folder.path.parent != root:
        down = root.relative_to(folder.path.parent)
        texts = [text for rule in rules for text in (str(rule), *moved_down(str(rule), down))]
        rules = (Rule.parse(text) for text in texts)
    return _checked(rules)._replace(problem=doubt)


def _restricted(pattern: str, folder: SetupFolder, root: Path) -> Iterator[str]:
    if pattern.startswith("//**/"):  # as an absolute path, the sandbox would search the whole disk
        yield pattern[2:]
    elif re.match(r"//(?:proc|dev)(?:/|$)", pattern):  # no sandbox starts without its own
        yield _from_root(pattern[1:], root)
    elif pattern.startswith("//"):
        yield pattern[1:]
    elif pattern.startswith("/"):
        yield _from_root(f"{root if folder.is_users else folder.path.parent}{pattern}", root)
        if pattern.startswith((f"{root}/", f"{Path.home()}/")):  # it was meant to be absolute
            yield pattern
    else:
        yield pattern
        if re.fullmatch(r"(?!\.\.?/|~)[^/*]+/\*\*", pattern):  # one folder's name, at any depth
            yield f"**/{pattern}"


def _anchor(folder: SetupFolder) -> Path:
    """Where a path with one leading slash starts."""
    return folder.path if folder.is_users else folder.path.parent


def _from_root(pattern: str, root: Path) -> str:
    relative = os.path.relpath(pattern, root)
    return relative if relative.startswith("../") else f"./{relative}"
