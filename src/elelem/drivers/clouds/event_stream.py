"""Bedrock's binary event stream, read as the server-sent events that it wraps."""

import struct
from base64 import b64decode
from typing import Any

from botocore.eventstream import EventStreamBuffer, ParserError

from elelem.drivers.decoding import load
from elelem.drivers.encoding import dump
from elelem.engine.errors import TransportError
from elelem.http.reply import HttpReply

CONTENT_TYPE = "application/vnd.amazon.eventstream"
# The exceptions that waiting can cure, by what the Messages protocol calls them.
_TRANSIENT = {
    "throttlingexception": "rate_limit_error",
    "modelnotreadyexception": "overloaded_error",
    "serviceunavailableexception": "overloaded_error",
    "internalserverexception": "api_error",
    "modelstreamerrorexception": "api_error",
    "modeltimeoutexception": "timeout_error",
}


class EventStreamReply(HttpReply):
    def __init__(self, inner: HttpReply) -> None:
        self._inner, self._frames = inner, EventStreamBuffer()
        self.url, self.status, self.reason = inner.url, inner.status, inner.reason
        self.headers = {**inner.headers, "content-type": "text/event-stream"}

    async def read(self) -> bytes:
        """One event at a time, so that a damaged frame does not take earlier ones with it."""
        while True:
            try:
                for frame in self._frames:
                    if data := _event(frame.headers, frame.payload):
                        return b"data: %b\n\n" % b"\ndata: ".join(data.splitlines())
            except (ParserError, struct.error, ValueError, LookupError, TypeError, RecursionError):
                raise TransportError(
                    "sent a damaged event stream; try again", transient="transport"
                ) from None
            if not (piece := await self._inner.read()):
                return b""
            self._frames.add_data(piece)

    async def aclose(self) -> None:
        await self._inner.aclose()


def _event(headers: dict[str, Any], payload: bytes) -> bytes:
    name = headers.get(":exception-type") or headers.get(":error-code")
    if name is None and headers.get(":event-type") == "chunk":
        return b64decode(load(payload)["bytes"])
    name = str(name or headers.get(":event-type"))
    if headers.get(":message-type") == "event" and not name.endswith("Exception"):
        return b""
    details = dict(load(payload)) if payload else {}
    said = [details.get(field) for field in ("message", "Message", "originalMessage")]
    message = ": ".join(map(str, filter(None, [name, headers.get(":error-message"), *said])))
    error = {"type": _TRANSIENT.get(name.lower(), name), "message": message}
    return dump({"type": "error", "error": error})
