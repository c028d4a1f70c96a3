"""Sub-agents from files, as kinds that `task` can start. A file can only narrow what one may do."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from functools import partial

from msgspec.structs import replace

from elelem.engine.decisions import Deny
from elelem.engine.errors import ToolError
from elelem.engine.messages import ToolCall
from elelem.host.access import Access, Approval, Question
from elelem.host.consent import Mode
from elelem.host.events import Notice
from elelem.host.session import Session
from elelem.host.text import one_line
from elelem.service_types import AgentKind
from elelem.skills.finding import Finder
from elelem.skills.models import model_for
from elelem.skills.offer import LISTED_CHARACTERS
from elelem.skills.reading import Document
from elelem.skills.tool_lists import ListedTool, listed_tools
from elelem.skills.using import unexecuted, warn_of_ignored_fields

_STRICTEST_FIRST: tuple[Mode, ...] = ("plan", "ask", "edits", "yes")
_MODES: dict[str, Mode] = {
    "plan": "plan",
    "default": "ask",
    "dontask": "ask",
    "acceptedits": "edits",
    **dict.fromkeys(("", "auto", "bypasspermissions"), "yes"),
}


def agent_kinds(session: Session) -> list[AgentKind]:
    finder = Finder(session.host, session.workspace)
    agents = finder.find("sub-agent").values()
    for item in finder.skipped:
        session.emit(Notice(f"{item.file} {item.problem}.", "warning"))
    return [
        AgentKind(each.name, one_line(each.description, LISTED_CHARACTERS), partial(_make, each))
        for each in agents
    ]


def problems_of(agent: Document, skills: Collection[str]) -> Iterator[str]:
    """What in its file does not work as it is written."""
    fields = agent.fields
    if (mode := fields.text("permissionMode")).lower() not in _MODES:
        yield f"there is no permissionMode {mode}"
    if "maxTurns" in fields and not _max_turns(agent):
        yield "maxTurns must be a whole number above 0"
    if missing := [name for name in fields.items("skills") if name.lower() not in skills]:
        yield f"there is no skill {', '.join(missing)}"
    for each in listed_tools(agent, "tools"):
        if each.pattern and not {"shell", "task"} & set(each.tools):
            yield f"only Bash takes a pattern in `tools`, so {each.written} gives no tool"


def _make(agent: Document, parent: Session) -> Session:
    skills = {}
    if wanted := agent.fields.items("skills"):
        skills = Finder(parent.host, parent.workspace).find("skill")
        skills = {name: each for name, each in skills.items() if _may_load(parent, each)}
    warn_of_ignored_fields(parent, agent)
    for problem in problems_of(agent, skills):
        parent.emit(Notice(f"{agent.path}: {problem}.", "warning"))
    loaded = [unexecuted(parent, skills[name.lower()]) for name in wanted if name.lower() in skills]
    child = parent.child()
    child.instructions["agent"] = "\n\n".join([agent.body, *loaded])
    _tighten(child, agent)

    async def before_turn() -> None:
        if (model := await model_for(parent, agent)) != child.model:
            child.options["model"] = model
        _narrow(child, agent)  # only now are the MCP servers' tools there

    child.before_turn(before_turn)
    child.toolbox.before(partial(_check_call, child, agent))
    return child


def _may_load(session: Session, skill: Document) -> bool:
    return skill.for_model and session.judge("skill", Access("read", subject=skill.name)) == "allow"


def _tighten(child: Session, agent: Document) -> None:
    async def refuse(question: Question) -> Approval:
        return Deny("this sub-agent may do only what needs no approval")

    written = agent.fields.text("permissionMode").lower()
    if (
        mode := min(child.mode, _MODES.get(written, "yes"), key=_STRICTEST_FIRST.index)
    ) != child.mode:
        child.mode = mode
    if written == "dontask":
        child.approver = refuse
    if turns := _max_turns(agent):
        child.settings = replace(child.settings, max_rounds=min(turns, child.settings.max_rounds))


def _max_turns(agent: Document) -> int:
    text = agent.fields.text("maxTurns")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def _narrow(child: Session, agent: Document) -> None:
    if "tools" in agent.fields or "disallowedTools" in agent.fields:
        names = [entry.tool.name for entry in child.toolbox]
        child.toolbox.narrow(name for name in names if _has_tool(agent, name))
    if "skill" not in child.toolbox:
        child.instructions.pop("skills", None)


def _has_tool(agent: Document, tool: str) -> bool:
    if tool == "apply_patch":  # it can add a file as well as change one
        return _has_tool(agent, "edit") and _has_tool(agent, "write")
    if any(not _is_for_commands(each) for each in _naming(agent, "disallowedTools", tool)):
        return False
    if tool == "blocked" or not _is_limited(agent):
        return True
    return any(not each.pattern or _is_for_commands(each) for each in _naming(agent, "tools", tool))


def _is_limited(agent: Document) -> bool:
    return "tools" in agent.fields and agent.fields.text("tools").lower() not in (
        "all",
        "all tools",
    )


def _naming(agent: Document, key: str, tool: str) -> list[ListedTool]:
    listed = listed_tools(agent, key)
    return [each for each in listed if any(fnmatchcase(tool.lower(), t) for t in each.tools)]


def _is_for_commands(listed: ListedTool) -> bool:
    return bool(listed.pattern) and "shell" in listed.tools


def _check_call(child: Session, agent: Document, call: ToolCall) -> None:
    """Holds a command to the patterns of `Bash(...)`, and a patch within one to the tools."""
    entry = child.toolbox.get(call.name)
    if entry is None or call.name not in ("shell", "git"):
        return
    access = entry.access(call.arguments)
    if lacking := [
        t for t in ("edit", "write") if t in access.does_work_of and not _has_tool(agent, t)
    ]:
        raise ToolError(f"{agent.title} may not {lacking[0]} files")
    allowed = [each.pattern for each in _naming(agent, "tools", call.name)]
    denied = [each.pattern for each in _naming(agent, "disallowedTools", call.name)]
    if access.command is None or not any((*allowed, *denied)):
        return
    from elelem.workspace.command_analysis import parse

    parsed = parse(access.command)
    for pattern in denied:
        if not parsed.complete or any(s.matches(pattern, loosely=True) for s in parsed.simple):
            raise ToolError(f"{agent.title} may not run `{pattern}`, or what could hide that")
    if allowed and all(allowed):
        fits = all(s.is_inert(reading=False) or any(map(s.matches, allowed)) for s in parsed.simple)
        if not (fits and parsed.understood) or parsed.writes:
            raise ToolError(f"{agent.title} may run only: {', '.join(allowed)}")
