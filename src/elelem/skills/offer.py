"""Give a Session the `skill` tool, the list in its prompt, and /skills."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from elelem.engine.errors import ToolError
from elelem.engine.messages import Message, Text
from elelem.host.access import Access
from elelem.host.events import Notice
from elelem.host.session import Session
from elelem.host.text import one_line
from elelem.skills.reading import BadSkill, Skill, read

MAX_SKILLS = 200
_LISTED_CHARACTERS = 1024


def offer(session: Session, folders: Sequence[Path], own: Path) -> None:
    skills = {each.name.lower(): each for each in _found(session, folders, own)}
    advertised = [each for each in skills.values() if each.for_model]
    readable = session.workspace.readable_dirs
    for each in skills.values():
        if not each.folder.is_relative_to(session.workspace.root) and each.folder not in readable:
            readable.append(each.folder)

    def find(name: str, among: Sequence[Skill]) -> Skill:
        found = skills.get(name.strip().lower())
        if found is None or found not in among:
            names = ", ".join(each.name for each in among) or "none"
            raise ToolError(f"There is no skill {name!r}. The skills are: {names}.")
        return found

    def skill(name: str) -> str:
        """Load a skill's instructions, before doing a task that it describes."""
        return _instructions(find(name, advertised))

    async def command(rest: str) -> None:
        match rest.split(None, 1):
            case [name, _]:
                await session.aturn(_task(session, find(name, [*skills.values()]), rest))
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
        session.toolbox.add(skill, access=_access)
        session.instructions["skills"] = f"Skills, for the skill tool:\n{_listing(advertised)}"


def _task(session: Session, skill: Skill, rest: str) -> Message:
    """The skill is a part of its own: it needs no trust, so an @name in it must attach nothing."""
    from elelem.host.attachments import with_attachments

    typed = with_attachments(session, f"/skills {rest}")
    return Message.user(typed.text, Text(_instructions(skill)), *typed.parts)


def _instructions(skill: Skill) -> str:
    return f"The skill {skill.name}. Its files are in {skill.folder}.\n\n{skill.body}"


def _access(arguments: dict[str, Any]) -> Access:
    """For a rule such as Skill(deploy)."""
    return Access("read", subject=str(arguments["name"]).strip().lstrip("/"))


def _listing(skills: Sequence[Skill]) -> str:
    return "\n".join(f"- {s.name}: {one_line(s.description, _LISTED_CHARACTERS)}" for s in skills)


def _found(session: Session, folders: Sequence[Path], own: Path) -> Iterator[Skill]:
    def skip(what: Path, why: object) -> None:
        if not session.parent:
            session.emit(Notice(f"{what} was skipped: {why}.", "warning"))

    workspace = session.workspace
    for folder in folders:
        paths = sorted(folder.glob("*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"))
        if len(paths) > MAX_SKILLS:
            skip(paths[MAX_SKILLS], f"a folder may hold {MAX_SKILLS} skills, so the rest were too")
        for path in filter(Path.is_file, paths[:MAX_SKILLS]):
            # A project needs no trust for its skills, so a link must not open up other folders.
            if folder != own and not all(
                real.is_relative_to(own.resolve())
                or (real.is_relative_to(workspace.root) and not workspace.is_read_denied(real))
                for real in (path.resolve(), path.parent.resolve())
            ):
                skip(path, "it leads outside the project, or to a file that may not be read")
                continue
            try:
                yield read(path)
            except BadSkill as error:
                skip(path, error)
