"""Claude Code's names for tools, and which of elelem's do the same work."""

from __future__ import annotations

# Where several share a tool of ours, the first is the name that the tool goes by there.
OUR_TOOLS: dict[str, tuple[str, ...]] = {
    "Bash": ("shell", "git", "cd"),
    "BashOutput": ("shell",),
    "KillShell": ("shell",),
    "KillBash": ("shell",),
    "Read": ("read",),
    "NotebookRead": ("read",),
    "Edit": ("edit", "apply_patch"),
    "MultiEdit": ("edit",),
    "NotebookEdit": ("edit",),
    "Write": ("write",),
    "Grep": ("search",),
    "LS": ("list",),
    "Glob": ("search", "list"),
    "WebFetch": ("fetch",),
    "Agent": ("task",),
    "Task": ("task",),
    "TodoWrite": ("todo",),
    "TodoRead": ("todo",),
    "TaskCreate": ("todo",),
    "TaskUpdate": ("todo",),
    "TaskList": ("todo",),
    "TaskGet": ("todo",),
    "Skill": ("skill",),
    "SlashCommand": ("skill",),
    "AskUserQuestion": ("interview",),
}
_IN_LOWER_CASE = {name.lower(): ours for name, ours in OUR_TOOLS.items()}


def our_tools(claude_name: str) -> tuple[str, ...]:
    """The closest comes first, and an unknown name has none. A whole MCP server's is a glob."""
    name = claude_name.strip().lower()
    if name.startswith("mcp__"):
        server, _, tool = name.removeprefix("mcp__").partition("__")
        return (f"{server}_{tool or '*'}",)
    return _IN_LOWER_CASE.get(name, ())


def claude_names(tool: str) -> tuple[str, ...]:
    """What Claude Code calls one of elelem's built-in tools, the usual name first."""
    return tuple(name for name, ours in OUR_TOOLS.items() if tool in ours)
