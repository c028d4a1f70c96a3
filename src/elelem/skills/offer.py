"""Give a Session its skills and commands: the `skill` tool, the list in its prompt, and /NAME."""

from collections.abc import Sequence
from typing import Any

from elelem.engine.errors import ToolError
from elelem.engine.messages import ToolResult
from elelem.host.access import Access
from elelem.host.events import Notice
from elelem.host.session import Session
from elelem.host.text import one_line
from elelem.skills.commands import add_commands
from elelem.skills.finding import Finder
from elelem.skills.reading import Document
from elelem.skills.using import Uses

LISTED_CHARACTERS = 1024


def offer(session: Session) -> None:
    finder = Finder(session.host, session.workspace)
    commands, skills = finder.find("command"), finder.find("skill")
    every, uses = commands | skills, Uses(session, finder)
    advertised = [each for each in every.values() if each.for_model]
    readable = session.workspace.readable_dirs
    for each in skills.values():
        if not each.folder.is_relative_to(session.workspace.root) and each.folder not in readable:
            readable.append(each.folder)

    def find(name: str, among: Sequence[Document]) -> Document:
        found = every.get(name.strip().removeprefix("/").lower())
        if found is None or found not in among:
            names = ", ".join(each.name for each in among) or "none"
            raise ToolError(f"There is no skill {name!r}. The skills are: {names}.")
        return found

    async def skill(name: str, arguments: str = "") -> ToolResult:
        """Load a skill's instructions, before doing a task that it describes."""
        text = await uses.load(find(name, advertised), arguments.strip())
        return ToolResult(text, metadata={"whole": True})

    async def command(rest: str) -> None:
        match rest.split(None, 1):
            case [name, task]:
                await uses.turn(find(name, [*skills.values()]), task, typed=f"/skills {rest}")
            case [name]:
                session.output.say(find(name, [*skills.values()]).body, "markdown")
            case _:
                session.output.say(_listing([*skills.values()]) or "There are no skills.")

    session.commands.register(
        "skills",
        command,
        description="List the skills; show one; or use one: /skills NAME TASK",
        completions=[each.name for each in skills.values()],
    )
    if advertised:
        spellings = {"skill": "name", "command": "name", "args": "arguments"}
        session.toolbox.add(skill, access=_access, argument_aliases=spellings)
        session.instructions["skills"] = f"Skills, for the skill tool:\n{_listing(advertised)}"
    if not session.parent:
        for item in finder.skipped:
            session.emit(Notice(f"{item.file} {item.problem}.", "warning"))
        add_commands(session, [each for each in every.values() if each.for_user], uses)


def _access(arguments: dict[str, Any]) -> Access:
    """For a rule such as Skill(deploy)."""
    return Access("read", subject=str(arguments["name"]).strip().lstrip("/"))


def _listing(skills: Sequence[Document]) -> str:
    return "\n".join(f"- {s.name}: {one_line(s.description, LISTED_CHARACTERS)}" for s in skills)
