"""A response whose body is still to be read."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress

from elelem.http.errors import HttpFailure
from elelem.http.urls import Url

_REDIRECTS = (301, 302, 303, 307, 308)
_STRAY_BYTE = "[\udc80-\udcff]"  # how a header keeps a byte that is not UTF-8


class HttpReply(ABC):
    """Whoever is given one closes it. Closing it before its end closes its connection."""

    url: Url
    status = 0
    reason = ""
    headers: Mapping[str, str]  # by lower-case name
    sent_twice = False  # the request first went to a kept connection, which closed unanswered

    @abstractmethod
    async def read(self) -> bytes:
        """The next piece, decompressed. It is empty only at the end."""

    @abstractmethod
    async def aclose(self) -> None: ...

    async def drain(self, seconds: float) -> None:
        """Read to the end if that comes soon, so that the connection can be used again."""
        with suppress(TimeoutError, HttpFailure):
            async with asyncio.timeout(seconds):
                while await self.read():
                    pass

    async def read_up_to(self, limit: int) -> bytes:
        body = bytearray()
        while len(body) < limit and (piece := await self.read()):
            body += piece
        return bytes(body[:limit])

    @property
    def location(self) -> str:
        """Where the reply redirects to. It is empty if the reply is no redirect."""
        if self.status not in _REDIRECTS:
            return ""
        location = self.headers.get("location", "")
        return re.sub(_STRAY_BYTE, lambda byte: f"%{ord(byte[0]) & 0xFF:X}", location)
