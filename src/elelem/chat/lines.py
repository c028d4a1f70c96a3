"""The Input for a pipe or a dumb terminal: one line is one message or answer."""

import asyncio
import contextlib
import select
import signal
import sys
import threading
from collections import deque
from collections.abc import Awaitable, Iterator
from concurrent.futures import Future
from typing import Any

from elelem.base.user_text import NotUtf8, user_text
from elelem.chat.stoppable_input import StoppableInput
from elelem.host.access import Approval, Question
from elelem.host.chat_loop import Exit
from elelem.host.text import visible


class LineInput(StoppableInput):
    def __init__(self) -> None:
        self._typed = sys.stdin.isatty()
        # Not sys.stdin, whose lock a waiting thread would hold while Python shuts down.
        self._file = open(0, "rb", buffering=0 if self._typed else -1, closefd=False)  # noqa: SIM115
        self._reading: Future[bytes] | None = None
        self._ahead: deque[str] = deque()
        self._ended = self._is_refused = False

    def ask(self, prompt: str) -> str | None:
        from elelem.base.threads import run_blocking

        return run_blocking(self.read(prompt))

    async def read(self, prompt: str) -> str | None:
        if self._ahead and not self.busy:
            return self._ahead.popleft()
        # Lines typed before a question was put are messages. A script's next line is its answer.
        while self.busy and self._typed and self._has_line():
            if (line := await self._line()) is None:
                return None
            self._ahead.append(line)
        if self._typed or self.busy:
            end = "" if self._typed else "\n"
            stream = sys.stdout if sys.stdout.isatty() else sys.stderr
            print(visible(prompt), end=end, file=stream, flush=True)
        return await self._line()

    async def approve(self, question: Question) -> Approval:
        answer = await super().approve(question)
        if self._ended and self.session.conversation.pause:
            raise Exit  # nobody answered, so a resumed conversation's calls go on waiting
        return answer

    async def during(self, work: Awaitable[Any]) -> Any:
        with self._ctrl_c_stops() if self._typed else contextlib.nullcontext():
            return await super().during(work)

    def _has_line(self) -> bool:
        return self._reading.done() if self._reading else bool(select.select([0], [], [], 0)[0])

    async def _line(self) -> str | None:
        if self._is_refused:
            return None
        if self._reading is None:  # else a question was interrupted, and its read goes on
            self._reading = Future()
            self._reading.set_running_or_notify_cancel()
            threading.Thread(target=self._read_into, args=[self._reading], daemon=True).start()
        data = await asyncio.wrap_future(self._reading)
        self._reading, self._ended = None, not data
        try:
            return user_text(data, "a line of the input").rstrip("\r\n") if data else None
        except NotUtf8 as error:
            if not self._typed:
                self._is_refused = True  # a script's later lines build on this one
                raise
            self.session.output.say(str(error), "error")
            return await self._line()

    def _read_into(self, future: Future[bytes]) -> None:
        try:
            future.set_result(self._file.readline())
        except OSError:  # the terminal has gone
            future.set_result(b"")

    @contextlib.contextmanager
    def _ctrl_c_stops(self) -> Iterator[None]:
        before = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
        for number, handler in before.items():
            if callable(handler):  # the other two must still end elelem, as Ctrl-C would have
                signal.signal(number, before[signal.SIGINT])
        signal.signal(signal.SIGINT, lambda *_: self.stop())
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
