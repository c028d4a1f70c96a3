"""An http or https address, in a form that every parser reads alike."""

import re
from typing import Self
from urllib.parse import quote, urljoin, urlsplit

from msgspec import Struct

from elelem.base.proxies import bracketed

_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f.]*:[0-9a-f:.]+")
_UNESCAPED = "/%:@!$&'()*+,;=?[]"


class Url(Struct, frozen=True):
    """All in ASCII, and with no user name, password or fragment."""

    scheme: str
    host: str
    port: int
    target: str  # the path and the query

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError for anything but an http or https URL."""
        parts = urlsplit(text.strip())
        host = parts.hostname or ""
        if not host.isascii():
            host = host.encode("idna").decode()
        if parts.scheme not in _PORTS or not _HOST.fullmatch(host) or parts.port == 0:
            raise ValueError("not an http:// or https:// URL")
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        escaped = quote(target, safe=_UNESCAPED, errors="surrogateescape")
        return cls(parts.scheme, host, parts.port or _PORTS[parts.scheme], escaped)

    def join(self, reference: str) -> Self:
        return self.parse(urljoin(str(self), reference))

    @property
    def netloc(self) -> str:
        """The host, and the port unless it is the usual one."""
        host = bracketed(self.host)
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.netloc}"

    def __str__(self) -> str:
        return self.origin + self.target
