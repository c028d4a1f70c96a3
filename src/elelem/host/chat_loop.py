"""The chat loop, for any Input and Output."""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from elelem.base.long_work import reporting_to
from elelem.base.text import counted
from elelem.base.threads import call_off_loop, run_blocking
from elelem.base.user_text import user_text
from elelem.base.version import __version__
from elelem.host.attachments import with_attachments
from elelem.host.display.bell import ring_for
from elelem.host.events import TurnFinished
from elelem.host.failures import explain
from elelem.host.io import Output, as_output
from elelem.host.no_provider import NO_PROVIDER, NoProvider
from elelem.proof.feedback import is_from_the_check

if TYPE_CHECKING:
    from elelem.host.host import Host
    from elelem.host.session import Session
    from elelem.host.slash_commands import Command

PROMPT = "> "  # any other prompt is a question
_RECAP_MESSAGES = 8


class Exit(Exception):
    """Raise this in a command to end the chat."""


def chat(host: Host) -> int:
    """Converse through the Input and Output that were registered last."""
    make_output = host.registry.registered("output").get("chat")
    make_input = host.registry.registered("input")["chat"]
    output = as_output(make_output.value()) if make_output else Output()
    with (
        contextlib.closing(output),
        host.session(output=output, input=make_input.value) as session,
        contextlib.closing(session.input),
    ):
        ring_for(session)
        hint = " · /help lists the commands" if session.commands.get("help") else ""
        output.say(f"elelem {__version__}{hint}")
        with reporting_to(output.say):
            status = run_blocking(converse(session))
    return 0 if os.isatty(0) else status  # a person has seen each failure; a script has not


async def converse(session: Session) -> int:
    """Gives the exit status of the latest turn that failed, or 0."""
    status = 0

    def note_failure(finished: TurnFinished) -> None:
        nonlocal status
        if finished.result.status != "waiting":
            status = finished.result.exit_status or status

    async def attempt(work: Awaitable[None], *, is_turn: bool) -> None:
        nonlocal status
        try:
            await session.input.during(work)
        except (Exit, BrokenPipeError):
            raise
        except Exception as error:
            if isinstance(error, NoProvider) and not os.isatty(0):
                raise  # nobody is there to choose one
            session.output.say(explain(error), "error")
            status = 1 if is_turn else status  # it may have failed before it began

    session.on(TurnFinished, note_failure)
    with contextlib.suppress(Exit):
        if session.conversation.messages:
            await attempt(pick_up(session), is_turn=False)
        is_silent = not session.conversation.messages
        while (line := await session.input.read(PROMPT)) is not None:
            if line.strip():
                is_silent = False
                found = command_in(session, line)
                await attempt(respond(session, line), is_turn=not found or found[0].is_prompt)
                gc.collect(0)  # or the first finished runs would wait hours for a collection
        if is_silent and session.provider_name == NO_PROVIDER and not os.isatty(0):
            session.provider  # noqa: B018  it says what to type, unless a plugin has set a driver
    return status


async def respond(session: Session, line: str) -> None:
    """Run a command, or take a turn."""
    line = user_text(line, "the message")
    if found := command_in(session, line):
        await call_off_loop(found[0].handler, found[1])
    else:
        await session.aturn(with_attachments(session, line))


def command_in(session: Session, line: str) -> tuple[Command, str] | None:
    """The command that a line names, and the rest of it. An unknown /word is for the model."""
    line = line.strip()
    if not line.startswith(("/", "!")):
        return None
    word, *rest = ("!", line[1:]) if line[0] == "!" else line.split(None, 1)
    command = session.commands.get(word)
    return (command, "".join(rest).strip()) if command else None


async def pick_up(session: Session) -> None:
    """Show how the conversation ended, and put any calls that wait in it to the user."""
    conversation = session.conversation
    session.window.measure(conversation.messages)
    said = [message for message in conversation.messages if message.role != "tool"]
    said = [message for message in said if not is_from_the_check(message.text)]
    session.output.say(f"Resumed {conversation.id}, {counted(len(said), 'message')}.")
    session.output.recap(said[-_RECAP_MESSAGES:])
    if conversation.pause and session.approver:
        await session.adecide()
