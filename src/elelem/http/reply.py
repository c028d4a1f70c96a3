"""A response whose body is still to be read."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping

from elelem.http.urls import Url

_REDIRECTS = (301, 302, 303, 307, 308)
_STRAY_BYTE = re.compile("[\udc80-\udcff]")  # how a header keeps a byte that is not UTF-8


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

    async def read_up_to(self, limit: int) -> bytes:
        body = bytearray()
        while len(body) < limit and (piece := await self.read()):
            body += piece
        return bytes(body[:limit])

    @property
    def location(self) -> str:
        """Where the reply redirects to. It is empty if the reply is no redirect."""
        location = self.headers.get("location", "") if self.status in _REDIRECTS else ""
        return _STRAY_BYTE.sub(lambda byte: f"%{ord(byte[0]) & 0xFF:X}", location)
