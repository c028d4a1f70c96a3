"""/clear, /fork, /resume, /compact and /context."""

import time

import msgspec

from elelem.engine.messages import Message
from elelem.host.chat_loop import pick_up
from elelem.host.display.tables import columns
from elelem.host.errors import HostError
from elelem.host.io import gist
from elelem.host.session import Session
from elelem.host.text import one_line

_LISTED = 15


async def clear(session: Session, rest: str) -> None:
    left = session.conversation
    session.switch()
    back = f" /resume {left.id} goes back." if left.messages else ""
    session.output.say(f"Started a new conversation.{back}")


async def fork(session: Session, rest: str) -> None:
    if rest:
        raise HostError("/fork takes nothing; fork first, then send the message")
    left = session.conversation
    session.fork()
    waits = " The calls that wait stay in that one." if left.pause else ""
    session.output.say(
        f"Going on in the new conversation {session.conversation.id}, with the same files. "
        f"/resume {left.id} goes back.{waits}"
    )


async def resume(session: Session, id: str) -> None:
    id = id or await _choose(session)
    if id:
        session.switch(session.host.conversations.open(id))
        await pick_up(session)


def complete_resume(session: Session) -> list[str]:
    return [summary.id for summary in session.host.conversations.list(_LISTED)]


async def _choose(session: Session) -> str:
    latest = session.host.conversations.list(_LISTED)
    others = {
        str(number): summary
        for number, summary in enumerate((s for s in latest if s.id != session.conversation.id), 1)
    }
    if not others:
        raise HostError("this project has no other conversation")
    rows = [
        (
            number,
            time.strftime("%b %d %H:%M", time.localtime(summary.updated)),
            "(waiting) " * summary.waiting + one_line(summary.title, 60),
        )
        for number, summary in others.items()
    ]
    session.output.say(columns(rows))
    answer = (await session.input.read("Resume which number? ") or "").strip()
    if answer.isdecimal() and len(answer) < 4 and answer not in others:
        raise HostError(f"the list has no number {answer}")
    return others[answer].id if answer in others else answer


async def compact(session: Session, focus: str) -> None:
    await session.compact(focus)


async def context(session: Session, which: str) -> None:
    system = session.system_prompt()
    messages = [Message.system(system), *session.conversation.messages]
    if which.lower() == "json":
        session.output.print(_as_json(messages) + "\n")
    elif which.isdecimal() and len(which) < 10 and 0 < int(which) <= len(messages):
        session.output.print(_as_json(messages[int(which) - 1]) + "\n")
    elif which:
        raise HostError(f"/context takes json, or a number from 1 to {len(messages)}")
    else:
        rows = [(str(n), each.role, _preview(each)) for n, each in enumerate(messages, 1)]
        session.window.measure_preface(system, session.toolbox)
        session.window.measure(session.conversation.messages)
        size = f" of {session.window.size:,}" if session.window.size else ""
        session.output.say(f"{columns(rows)}\nAbout {session.window.used:,}{size} tokens.")


def complete_context(session: Session) -> list[str]:
    return ["json"]


def _preview(message: Message) -> str:
    calls = (f"{call.name}({gist(call.arguments)})" for call in message.tool_calls)
    return one_line(" ".join([message.text[:200], *calls]), 60)


def _as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()
