"""A response whose body is still to be read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from elelem.http.urls import Url

_REDIRECTS = (301, 302, 303, 307, 308)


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
    def location(self) -> str | None:
        """Where the reply redirects to, if it does."""
        return self.headers.get("location") if self.status in _REDIRECTS else None
