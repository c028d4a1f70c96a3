"""Agent Skills: names and descriptions in the prompt, and each body on demand."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry, Session


def register(registry: PluginRegistry) -> None:
    registry.setup("skills", _setup)


def _setup(session: Session) -> None:
    own, root = session.host.user_dir / "skills", session.workspace.root
    # A later folder's skill replaces an earlier one's of the same name.
    users = (folder / "skills" for folder in session.host.user_dirs)
    places = (*users, root / ".claude/skills", root / ".agents/skills")
    if folders := [folder for folder in dict.fromkeys(places) if folder.is_dir()]:
        from elelem.skills.offer import offer

        offer(session, folders, own)
    else:
        nothing = "There are no skills. Put one in .agents/skills/NAME/SKILL.md, then /reload."
        session.commands.register(
            "skills", lambda rest: session.output.say(nothing), description="List the skills"
        )
