"""Hand a task to a coding agent: the `code` verb and tool, and what is known of the agents."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from elelem.host.events import TurnFinished, TurnStarted

if TYPE_CHECKING:
    from elelem import DelegatesService, PluginRegistry, Session, ToolCall
    from elelem.delegation.service import HostDelegates
    from elelem.host.access import Access

# A verb and slash command, its family of context blocks, and what it shows.
_VIEWS = (
    ("agents", "CODE_AGENTS", "list the coding agents that can take a task"),
    ("lessons", "CODE_LESSONS", "show why earlier attempts failed"),
    ("stats", "CODE_STATS", "show how each agent has done in this project"),
    ("status", "CODE_EXECUTION_STATUS", "show what the agents are doing now"),
)
_BLOCK_ALIASES = {
    "DETECT_AGENTS": "CODE_AGENTS",
    "VIEW_LESSONS": "CODE_LESSONS",
    "SHOW_STATS": "CODE_STATS",
}
_DETAILS = ("overview", "table", "full")


def register(registry: PluginRegistry) -> None:
    def service() -> DelegatesService:
        from elelem.delegation.service import HostDelegates

        return HostDelegates(registry.host)

    def code(arguments: list[str]) -> int:
        from elelem.delegation.code_verb import code

        return code(registry.host, arguments)

    def view(name: str, description: str, arguments: list[str]) -> int:
        from elelem.delegation.views import verb

        return verb(registry.host, name, description, arguments)

    registry.service("delegates", service).setup("delegation", _setup)
    registry.verb("code", code, description="one attempt by the best agent, or a race of several")
    for name, _, description in _VIEWS:
        registry.verb(name, partial(view, name, description), description=description)


def _setup(session: Session) -> None:
    for name, _, description in _VIEWS:
        command = partial(_command, session, name)
        session.commands.register(name, command, description=description, completions=_DETAILS)
    if not session.settings.toolkit:
        return
    for name, family, _ in _VIEWS:
        session.context.add_family(family, partial(_block, session, name))
    for alias, block in _BLOCK_ALIASES.items():
        session.toolbox.alias(alias, "context", name=block)

    def note_turn(event: TurnStarted | TurnFinished) -> None:
        session.shared["delegation.in_turn"] = isinstance(event, TurnStarted)

    session.on(TurnStarted, note_turn).on(TurnFinished, note_turn)

    async def code(task: str, agent: str | None = None) -> dict[str, Any]:
        return await _delegates(session).tool(task, agent)

    def access(arguments: dict[str, Any]) -> Access:
        return _delegates(session).access(arguments.get("agent"), arguments.get("task", ""))

    def name_the_agent(call: ToolCall) -> None:
        """What is approved must be what runs, even if the best agent is another by then."""
        _delegates(session).pin(call.arguments)

    session.toolbox.add(
        code,
        description="Hand a whole task to another coding agent, for one attempt.",
        params={
            "task": {"type": "string"},
            "agent": {"type": "string", "description": "One of CODE_AGENTS. Default: the best."},
        },
        required=["task"],
        access=access,
    ).before(name_the_agent, tool="code")
    for agent in ("claude-code", "cursor", "aider", "codex", "opencode"):
        session.toolbox.alias(agent.replace("-", "_"), "code", agent=agent)


def _delegates(session: Session) -> HostDelegates:
    service: HostDelegates = session.host.registry.get_service("delegates")
    return service.through(session)


def _block(session: Session, name: str, detail: str) -> str:
    from elelem.delegation.views import render

    return render(_delegates(session), name, detail, for_model=True)


def _command(session: Session, name: str, rest: str) -> None:
    from elelem.delegation.views import render

    detail = rest.lower().removeprefix("--detail").strip(" =") or "table"
    if detail in _DETAILS:
        session.output.say(render(_delegates(session), name, detail, for_model=False))
    else:
        session.output.say(f"Use /{name} with overview, table or full.", "error")
