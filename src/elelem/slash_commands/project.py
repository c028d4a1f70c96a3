"""/plan and /init."""

from elelem.engine.messages import Message
from elelem.host.attachments import with_attachments
from elelem.host.consent import Mode
from elelem.host.errors import HostError
from elelem.host.modes import MEANINGS
from elelem.host.session import Session

INIT = (
    "Look through this project, then write AGENTS.md at its root for a coding agent that is new "
    "to it: what the project is, the exact commands to build, test and lint it, its layout, and "
    "conventions that the code does not make plain. State only what you checked, in under 60 "
    "lines. If the file exists, improve it and keep what is still true."
)
ACCEPTED = "I accept the plan, and plan mode is off. Carry it out now."
_ACCEPTING: dict[str, Mode | None] = {"accept": None, "accept edits": "edits", "accept ask": "ask"}
_MODE_BEFORE_PLAN = "commands.mode_before_plan"


async def plan(session: Session, rest: str) -> None:
    if (words := " ".join(rest.lower().split())) in _ACCEPTING:
        return await _accept(session, _ACCEPTING[words])
    on = rest.lower() != "off" if rest else session.mode != "plan"
    if on and session.mode != "plan":
        session.shared[_MODE_BEFORE_PLAN], session.mode = session.mode, "plan"
    elif not on and session.mode == "plan":
        usual = "yes" if session.settings.yes else "ask"
        session.mode = session.shared.pop(_MODE_BEFORE_PLAN, usual)
    session.output.say(
        "Plan mode is on: changes are refused, and commands run read-only."
        if on
        else "Plan mode is off."
    )
    if rest.lower() not in ("", "on", "off"):
        await session.aturn(with_attachments(session, rest))
    return None


async def _accept(session: Session, mode: Mode | None) -> None:
    if session.mode != "plan" or not any(
        message.role == "assistant" for message in session.conversation.messages
    ):
        raise HostError("there is no plan to accept; ask for one with /plan REQUEST")
    session.shared.pop(_MODE_BEFORE_PLAN, None)
    session.mode = mode or ("yes" if session.settings.yes else "edits")
    session.output.say(f"Plan mode is off. Mode: {session.mode}. {MEANINGS[session.mode]}.")
    await session.aturn(ACCEPTED)


def complete_plan(session: Session) -> list[str]:
    return ["on", "off", *_ACCEPTING]


async def init(session: Session, wishes: str) -> None:
    if session.mode == "plan":
        raise HostError("/init writes a file, which plan mode forbids; use /plan off first")
    conversation, report = session.conversation, ""
    with conversation.held():  # a turn of this conversation, so that /undo takes it back
        session.drop_waiting()
        conversation.add(Message.user(f"/init {wishes}".strip()), starts_turn=True)
        try:
            async with session.recording("/init", conversation.turn_id), session.child() as child:
                result = await child.aturn(with_attachments(child, f"{INIT} {wishes}".strip()))
            report = result.text
        finally:
            conversation.add(Message.assistant(report or "I did not finish AGENTS.md."))
    if result.status != "done":
        raise HostError(f"/init did not finish: {result.reason or result.status}")
    session.output.say(result.text, "markdown")
    if not (session.workspace.root / "AGENTS.md").exists():
        raise HostError("AGENTS.md was not written")
