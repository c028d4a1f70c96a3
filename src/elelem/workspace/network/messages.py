"""HTTP/1 as far as a proxy reads it: heads, and where a request's body ends."""

import re
import socket
from base64 import b64decode, b64encode
from collections.abc import Iterator
from typing import NamedTuple

_CHUNK = 1 << 18
_HEAD_LIMIT = 1 << 16
_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
_FOR_ONE_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade")


class Head(NamedTuple):
    first: str
    fields: list[tuple[str, str]]

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.fields if key.lower() == name]

    @property
    def status(self) -> int:
        if not (found := re.match(r"HTTP/1\.[01] ([0-9]{3})", self.first)):
            raise ValueError("the answer is not HTTP")
        return int(found[1])

    @property
    def password(self) -> str:
        """The one that is meant for the proxy, if any."""
        given = "".join(self.values("proxy-authorization")[:1]).partition(" ")[2]
        return b64decode(given).decode("latin-1").partition(":")[2]

    def passed_on(self, first: str, *fields: tuple[str, str]) -> bytes:
        """For the next hop, whose connection serves this one exchange."""
        dropped = {*_FOR_ONE_HOP, *(name.lower() for name, _ in fields)}
        kept = [field for field in self.fields if field[0].lower() not in dropped]
        return bytes(Head(first, [*fields, *kept, ("Connection", "close")]))

    def __bytes__(self) -> bytes:
        lines = (self.first, *(f"{name}: {value}" for name, value in self.fields), "", "")
        return "\r\n".join(lines).encode("latin-1")


class Reader:
    """Reads a socket by lines and lengths. What is not HTTP raises ValueError."""

    def __init__(self, source: socket.socket) -> None:
        self.source, self.unread = source, b""

    def head(self) -> Head:
        first, fields, size = self._line(), [], 0
        while line := self._line():
            found = re.fullmatch(rf"({_TOKEN}):(.*)", line, re.ASCII)
            if not found or (size := size + len(line)) > _HEAD_LIMIT:
                raise ValueError("a header is malformed or too long")
            fields.append((found[1], found[2].strip(" \t")))
        return Head(first, fields)

    def body(self, head: Head) -> Iterator[bytes]:
        """A request's body and no more, since a second request would not have been judged."""
        lengths, codings = head.values("content-length"), head.values("transfer-encoding")
        if [coding.lower() for coding in codings] == ["chunked"] and not lengths:
            return self._chunks()
        if codings or lengths[1:] or not all(re.fullmatch("[0-9]{1,18}", n) for n in lengths):
            raise ValueError("the length of the body is in doubt")
        return self._exactly(int(lengths[0]) if lengths else 0)

    def _chunks(self) -> Iterator[bytes]:
        size = 1
        while size:
            if not (found := re.fullmatch(r"([0-9a-fA-F]{1,15})\s*(;.*)?", self._line())):
                raise ValueError("a chunk has no size")
            yield b"%x\r\n" % (size := int(found[1], 16))
            yield from self._exactly(size)
            while self._line():  # the end of the chunk, or trailers after the last
                continue
            yield b"\r\n"

    def _exactly(self, size: int) -> Iterator[bytes]:
        while size:
            data = self.unread or self._more()
            piece, self.unread = data[:size], data[size:]
            size -= len(piece)
            yield piece

    def _line(self) -> str:
        while b"\n" not in self.unread and len(self.unread) <= _HEAD_LIMIT:
            self.unread += self._more()
        line, end, self.unread = self.unread.partition(b"\n")
        if not end or re.search(rb"[\0\r]", line := line.removesuffix(b"\r")):
            raise ValueError("a line is malformed or too long")
        return line.decode("latin-1")

    def _more(self) -> bytes:
        if not (data := self.source.recv(_CHUNK)):
            raise ConnectionError("the connection was closed")
        return data


def basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()


def answer(status: str, text: str, *fields: tuple[str, str]) -> bytes:
    """The proxy's own response."""
    body = f"{text}\n".encode(errors="replace")
    about = [("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(body)))]
    return bytes(Head(f"HTTP/1.1 {status}", [*fields, *about, ("Connection", "close")])) + body
