"""One running command: its output, kept within bounds, and its end."""

import asyncio
import codecs
import contextlib
import math
import os
import select
import signal
import socket
import struct
import threading
from collections.abc import Callable

from elelem.base.terminal_codes import PlainStream
from elelem.workspace.kept_output import MAX_CHARACTERS, WholeOutput
from elelem.workspace.sandbox.output_filter import without

OUTPUT_LIMIT = 30_000  # characters kept of a command's output, from its start and its end
_CHUNK = 1 << 16
_PIPE_CHUNKS = 16  # a pipe holds at most this many, so a child that keeps printing cannot hold us
_CENSORED = 1 << 20  # characters of live output that are searched for denied lines
_GRACE = 0.3  # seconds between SIGTERM and SIGKILL


class BoundedOutput:
    """The start and the end of a text of any length."""

    def __init__(self, limit: int = OUTPUT_LIMIT) -> None:
        self._head_size = limit // 3
        self._tail_size = limit - self._head_size
        self._head = self._tail = ""
        self.length = 0

    def add(self, text: str) -> None:
        self.length += len(text)
        room = self._head_size - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-self._tail_size :]

    def skip(self, length: int) -> None:
        """Count text that is not given. The start must be full."""
        self.length += length
        self._tail = ""

    def __str__(self) -> str:
        left_out = self.length - len(self._head) - len(self._tail)
        gap = f"\n[... {left_out:,} characters left out ...]\n" if left_out else ""
        return self._head + gap + self._tail


class Process:
    """A command that a command server started. The event loop follows it, or else a thread."""

    def __init__(
        self, channel: socket.socket, pipe: int, censored: list[str], *, keeps_whole: bool = False
    ) -> None:
        self.status: int | None = None
        self.ended = self.fell_silent = False
        self._channel, self._pipe = channel, pipe
        self._pipe_open = True
        self._censored, self._heard = censored, 0
        self._output, self._plain = BoundedOutput(), PlainStream()
        self._whole = WholeOutput() if keeps_whole else None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._listener: Callable[[str], None] | None = None
        self._lock = threading.RLock()
        os.set_blocking(pipe, False)
        channel.setblocking(False)

    async def wait(
        self,
        timeout: float,
        listener: Callable[[str], None] | None,
        paused: Callable[[], float] = float,
        patience: float | None = None,
    ) -> bool:
        """Follow the command until it ends. If it runs out of time, stop it and return False.

        `paused` is a clock of the seconds that do not count. `patience` limits a silence.
        """
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[bool] = loop.create_future()
        channel = self._channel.fileno()

        def attend(step: Callable[[], object]) -> None:
            if outcome.done():
                return
            try:
                step()
            except Exception as error:  # the listener's
                outcome.set_exception(error)
                return
            if not self._pipe_open:
                loop.remove_reader(self._pipe)
            if self.ended and not outcome.done():
                outcome.set_result(True)

        timer: asyncio.TimerHandle
        heard = loop.time() - paused()

        def expire() -> None:
            nonlocal timer
            end = min(deadline, heard + (patience or math.inf))
            if (left := end + paused() - loop.time()) > 0:
                timer = loop.call_later(max(left, 0.05), attend, expire)
            else:
                self.fell_silent = end < deadline
                outcome.set_result(False)

        def read() -> None:
            nonlocal heard
            heard = loop.time() - paused()
            self._read()

        self._listener, deadline = listener, heard + timeout
        loop.add_reader(self._pipe, attend, read)
        loop.add_reader(channel, attend, self._collect)
        timer = loop.call_later(min(timeout, patience or timeout), attend, expire)
        try:
            return await outcome
        finally:
            timer.cancel()
            loop.remove_reader(self._pipe)
            loop.remove_reader(channel)
            try:
                if not self.ended:
                    self.stop()
            finally:
                self._listener = None
                self._channel.close()
                self.detach()

    def detach(self) -> None:
        """Go on reading, so that whatever still holds the pipe can print and not block or die."""
        if self._pipe_open:
            threading.Thread(target=self._follow, daemon=True).start()
        else:
            os.close(self._pipe)

    @property
    def running(self) -> bool:
        self._collect()
        if self.ended and not self._pipe_open:
            self.close()
        return not self.ended

    def take_output(self) -> tuple[str, WholeOutput | None]:
        """What was printed since the last call, as plain text; and all of it, if that is cut."""
        with self._lock:
            self._drain()
            self._add(self._plain.flush())
            text, self._output = str(self._output), BoundedOutput()
            whole, self._whole = self._whole, self._whole and WholeOutput()
        is_cut = whole and whole.length > OUTPUT_LIMIT
        return self.without_denied_lines(text), whole if is_cut else None

    def without_denied_lines(self, text: str) -> str:
        return without(text, self._censored)

    def stop(self) -> None:
        """End the command and what it started: politely, and then not."""
        for number, patience in ((signal.SIGTERM, _GRACE), (signal.SIGKILL, 2)):
            with contextlib.suppress(OSError):
                self._channel.send(bytes([number]))
            if not self.ended:
                _readable(self._channel.fileno(), patience)
                self._hear_status()
        self._drain()

    def close(self) -> None:
        self._channel.close()

    def _follow(self) -> None:
        while self._pipe_open:
            _readable(self._pipe, None)
            self._read()
        os.close(self._pipe)

    def _read(self) -> bool:
        with self._lock:
            if not self._pipe_open:
                return False
            try:
                data = os.read(self._pipe, _CHUNK)
            except BlockingIOError:
                return False
            self._pipe_open = bool(data)
            if text := self._decoder.decode(data, final=not data):
                self._take_in(text)
                if self._listener:
                    self._heard += len(text)
                    self._listener(without(text, self._censored if self._heard < _CENSORED else []))
            return self._pipe_open

    def _take_in(self, text: str) -> None:
        if self._output.length <= MAX_CHARACTERS:
            self._add(self._plain.feed(text))
        elif dropped := self._plain.skim(text):
            self._output.skip(dropped)
            if self._whole:
                self._whole.length += dropped

    def _add(self, text: str) -> None:
        self._output.add(text)
        if self._whole:
            self._whole.add(text)

    def _drain(self) -> None:
        for _ in range(_PIPE_CHUNKS):
            if not self._read():
                break

    def _collect(self) -> None:
        if not self.ended and self._hear_status():
            self._drain()

    def _hear_status(self) -> bool:
        try:
            report = self._channel.recv(4)
        except BlockingIOError:
            return False
        except OSError:
            report = b""
        self.ended = True
        if len(report) == 4:  # otherwise the command server went first, and took it along
            (code,) = struct.unpack("i", report)
            self.status = 128 - code if code < 0 else code
        return True


def _readable(fd: int, timeout: float | None) -> None:
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    poller.poll(None if timeout is None else timeout * 1000)
