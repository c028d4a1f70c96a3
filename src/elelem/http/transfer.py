"""One request and its response, on a libcurl handle. The `_on` methods are libcurl's callbacks."""

import asyncio
import os

import pycurl

from elelem.http.alarm import Alarm
from elelem.http.errors import (
    ConnectTimeout,
    HttpFailure,
    NotConnected,
    Silence,
    StaleConnection,
    UntrustedCertificate,
    Unworkable,
)
from elelem.http.pool import ConnectionPool
from elelem.http.reply import HttpReply
from elelem.http.urls import Url

MAX_UNREAD_BYTES = 2**20
# A server may close a kept connection just as a request sets out, and libcurl then sends the
# request again. One that held the request for longer than this had probably begun to work on it.
RESEND_SECONDS = 1.0
_TOO_LARGE = 100  # an error of libcurl's that pycurl has no name for
_HUNG_UP = "it closed the connection"


class Transfer(HttpReply):
    def __init__(
        self,
        url: Url,
        curl: pycurl.Curl,
        pool: ConnectionPool,
        timeout: float,
        connect_timeout: float,
    ) -> None:
        self.url = url
        self.headers: dict[str, str] = {}
        self._curl, self._pool, self._loop = curl, pool, asyncio.get_running_loop()
        self._timeout, self._connect_timeout = timeout, connect_timeout
        self._head: list[bytes] = []
        self._body: list[bytes] = []
        self._unread = 0
        self._connected = self._paused = self._ended = self._closed = False
        self._is_reused = True
        self._sent_at: float | None = None
        self._failure: HttpFailure | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._alarm: Alarm | None = None
        curl.setopt(pycurl.SOCKOPTFUNCTION, self._on_new_socket)
        curl.setopt(pycurl.PREREQFUNCTION, self._on_connected)
        curl.setopt(pycurl.HEADERFUNCTION, self._on_header)
        curl.setopt(pycurl.WRITEFUNCTION, self._on_body)

    async def begin(self) -> None:
        """Send the request, and wait for the response's status and headers."""
        self._outcome = self._pool.start(self._curl)
        self._outcome.add_done_callback(self._on_end)
        try:
            await self._wait()
            if not self.status and not self._ended:
                raise Silence(self._timeout)
            if not self.status:
                raise self._failure or HttpFailure(_HUNG_UP)
        except BaseException:
            await self.aclose()
            raise

    async def read(self) -> bytes:
        if self._paused and not self._body:
            self._resume()
        if not self._body and not self._ended:
            self._set_alarm()  # only now, so that a slow reader is not taken for a silent server
            await self._wait()
        if self._body:
            data = b"".join(self._body)
            self._body.clear()
            self._unread = 0
            return data
        if not self._ended:
            raise Silence(self._timeout)
        if self._failure:
            raise self._failure
        return b""

    async def drain(self, seconds: float) -> None:
        await asyncio.sleep(0)  # by then libcurl has told of the end of most replies
        if not self._outcome.done():
            await super().drain(seconds)

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            await self._pool.release(self._curl)

    def _resume(self) -> None:
        self._paused = False
        try:
            self._curl.pause(pycurl.PAUSE_CONT)
        except pycurl.error as error:
            if error.args[0] != pycurl.E_BAD_FUNCTION_ARGUMENT:  # else it ended: `_on_end` is due
                self._ended, self._failure = True, self._explain(*error.args)

    async def _wait(self) -> None:
        self._waiter = self._loop.create_future()
        try:
            await self._waiter
        finally:
            self._clear_alarm()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _set_alarm(self) -> None:
        self._alarm = Alarm(self._timeout, self._wake)

    def _clear_alarm(self) -> None:
        if self._alarm:
            self._alarm.close()
            self._alarm = None

    def _on_new_socket(self, socket: int, purpose: int) -> int:
        self._connected = self._is_reused = False
        self._clear_alarm()  # libcurl times the connecting
        return 0

    def _on_connected(self, *addresses: object) -> int:
        now = self._loop.time()
        if self._sent_at is not None:
            if self.sent_twice or now - self._sent_at > RESEND_SECONDS:
                return pycurl.PREREQFUNC_ABORT
            self.sent_twice = True
        self._connected, self._sent_at = True, now
        self._clear_alarm()
        self._set_alarm()
        return pycurl.PREREQFUNC_OK

    def _on_header(self, line: bytes) -> None:
        if not self._connected or self.status:  # a proxy's answer to CONNECT, or a trailer
            return
        if line.strip():
            self._head.append(line)
            return
        start, *lines = b"".join(self._head).decode("utf-8", "surrogateescape").strip().split("\n")
        self._head.clear()
        _, status, *reason = start.strip().split(None, 2)  # libcurl has checked its form
        if int(status[:3]) < 200:  # the real response follows
            return
        for header in lines:
            name, _, value = header.partition(":")
            self.headers[name.strip().lower()] = value.strip()
        self.status, self.reason = int(status[:3]), "".join(reason)
        self._wake()

    def _on_body(self, data: bytes) -> int | None:
        if self._unread >= MAX_UNREAD_BYTES:
            self._paused = True
            return pycurl.WRITEFUNC_PAUSE
        if data:
            if not self._body:
                self._wake()
            self._body.append(data)
            self._unread += len(data)
        return None

    def _on_end(self, outcome: asyncio.Future[pycurl.Curl]) -> None:
        error = None if outcome.cancelled() else outcome.exception()
        if self._closed:
            return
        if error and not self._ends_the_body(*error.args):
            self._failure = self._explain(*error.args)
        self._ended, self._paused = True, False
        self._wake()

    def _ends_the_body(self, code: int, message: str = "") -> bool:
        """Many servers end a body of no stated length by hanging up, with no goodbye in TLS."""
        unframed = self.status and not self.headers.keys() & {"content-length", "transfer-encoding"}
        return bool(unframed) and code == pycurl.E_RECV_ERROR and "eof" in message.lower()

    def _explain(self, code: int, message: str = "") -> HttpFailure:
        message = message.rstrip(".")
        match code:
            case pycurl.E_OPERATION_TIMEDOUT if not self._connected:
                return ConnectTimeout(self._connect_timeout)
            case pycurl.E_PEER_FAILED_VERIFICATION:
                return UntrustedCertificate(message.rpartition(": ")[2])
            case pycurl.E_SSL_CACERT_BADFILE:
                return Unworkable(f"{message}; set SSL_CERT_FILE to a file of PEM certificates")
            case pycurl.E_BAD_CONTENT_ENCODING:
                coding = self.headers.get("content-encoding")
                return Unworkable(f"its reply is compressed as {coding}, and cannot be unpacked")
            case _ if code == _TOO_LARGE and self.status:
                return Unworkable("a small piece of its reply unpacks to over 64 MiB")
            case pycurl.E_COULDNT_CONNECT if number := self._curl.getinfo(pycurl.OS_ERRNO):
                return NotConnected(os.strerror(number).lower())
            case pycurl.E_SEND_ERROR if self._is_reused and not self.sent_twice:
                return StaleConnection(_HUNG_UP)
            case pycurl.E_GOT_NOTHING | pycurl.E_ABORTED_BY_CALLBACK:
                return HttpFailure(_HUNG_UP)
            case pycurl.E_UNSUPPORTED_PROTOCOL | pycurl.E_FTP_WEIRD_SERVER_REPLY:  # HTTP too
                return HttpFailure(f"it does not speak HTTP: {message}")
        return HttpFailure(message) if self._connected else NotConnected(message)
