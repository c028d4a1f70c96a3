"""!COMMAND is the user's own, so it has their rights and environment, and no sandbox."""

import asyncio
import codecs
import contextlib
import os
import signal
import subprocess
from collections.abc import Callable

from elelem.base.terminal_codes import PlainStream
from elelem.base.text import fenced
from elelem.engine.messages import Message
from elelem.host.errors import HostError
from elelem.host.session import Session
from elelem.workspace.processes import BoundedOutput

SHOWN_CHARACTERS = 2**20
_LAST_OUTPUT_SECONDS = 0.2  # what the command left running may hold the pipe open for ever


async def shell(session: Session, line: str) -> None:
    private, command = line.startswith("!"), line.removeprefix("!").strip()
    if not command:
        raise HostError("give a command, as in: !git status")
    output, room, last = BoundedOutput(), SHOWN_CHARACTERS, "\n"
    plain = PlainStream()

    def show(text: str) -> None:
        nonlocal room, last
        output.add(plain.feed(text))
        if room > 0 and text:
            room, last = room - len(text), text[-1]
            session.output.print(text if room > 0 else f"{text}\n[Further output is not shown.]")

    try:
        status = await _run(command, str(session.workspace.cwd), show)
    finally:
        session.output.print("" if last == "\n" and room > 0 else "\n")
    if status:
        session.output.say(f"exit status {status}", "error")
    if private:
        return
    output.add(plain.flush())
    printed = await session.without_secrets(command, str(output).rstrip())
    with session.conversation.held():
        if session.conversation.pause:
            session.output.say("The model does not see this, since calls are waiting.")
            return
        transcript = fenced(f"$ {command}\n{printed}")
        text = f"[The user ran a command, which ended with status {status}.]\n{transcript}"
        session.conversation.close_open_calls()
        session.conversation.add(Message.user(session.host.redact(text)))


async def _run(command: str, folder: str, show: Callable[[str], None]) -> int:
    loop = asyncio.get_running_loop()
    transport, following = await loop.subprocess_exec(
        lambda: _Follower(show),
        *(os.environ.get("SHELL") or "/bin/sh", "-c", command),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,  # so that it has no way to the terminal
    )
    with contextlib.closing(transport):
        try:
            await following.exited.wait()
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
            await following.exited.wait()
            raise
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(following.drained.wait(), _LAST_OUTPUT_SECONDS)
    status = transport.get_returncode() or 0
    return 128 - status if status < 0 else status


class _Follower(asyncio.SubprocessProtocol):
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show, self._decoder = show, codecs.getincrementaldecoder("utf-8")("replace")
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._show(self._decoder.decode(data))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()
