"""Which proxy the environment names for a server."""

import os
import re
from urllib.parse import unquote, urlsplit

from msgspec import Struct

# A scheme as people write it: libcurl's name for it, and its usual port. A SOCKS5 proxy is always
# given the host's name, since a network that needs one may resolve no outside names.
_SCHEMES = {
    "http": ("http", 80),
    "https": ("https", 443),
    "socks": ("socks5h", 1080),
    "socks5": ("socks5h", 1080),
    "socks5h": ("socks5h", 1080),
    "socks4": ("socks4", 1080),
    "socks4a": ("socks4a", 1080),
}


class Proxy(Struct, frozen=True):
    scheme: str
    netloc: str
    user: str
    password: str

    def __repr__(self) -> str:
        return f"Proxy({self.scheme}://{self.netloc})"


def named_proxy(scheme: str, host: str, port: int) -> Proxy | None:
    """Raises ValueError, with the way out, if the variable cannot be understood."""
    variables = _variables()
    name = scheme if variables.get(scheme) else "all"
    exceptions = variables.get("no", "").lower().replace(",", " ").split()
    if not variables.get(name) or any(_covers(entry, host, port) for entry in exceptions):
        return None
    try:
        return _parse(variables[name])
    except ValueError:
        raise ValueError(
            f"{name.upper()}_PROXY is not an address like http://user:password@host:3128 or "
            "socks5://host:1080; correct it, with any / ? or # in the password percent-encoded"
        ) from None


def bracketed(host: str) -> str:
    """A host as it is written before a port."""
    return f"[{host}]" if ":" in host else host


def _variables() -> dict[str, str]:
    """Each `*_proxy` variable by its first word. Lower case wins, even if it is empty."""
    names = sorted(name for name in os.environ if name.lower().endswith("_proxy"))
    if "REQUEST_METHOD" in os.environ and "HTTP_PROXY" in names:
        names.remove("HTTP_PROXY")  # under CGI, a visitor's Proxy header sets it
    return {name.lower().removesuffix("_proxy"): os.environ[name].strip() for name in names}


def _parse(address: str) -> Proxy:
    parts = urlsplit(address if "://" in address else f"http://{address}")
    misread = "@" in parts.path + parts.query + parts.fragment  # the host is then the user's name
    if parts.scheme not in _SCHEMES or not parts.hostname or misread:
        raise ValueError
    scheme, port = _SCHEMES[parts.scheme]
    netloc = f"{bracketed(parts.hostname.encode('idna').decode())}:{parts.port or port}"
    return Proxy(scheme, netloc, unquote(parts.username or ""), unquote(parts.password or ""))


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY takes in a server: `*`, a network, or a domain and any port."""
    if entry == "*":
        return True
    if "/" in entry:
        return _in_network(host, entry)
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", entry):
        if int(with_port[2]) != port:
            return False
        entry = with_port[1]
    domain, host = entry.lstrip("*.").strip("[]."), host.rstrip(".")
    return host == domain or host.endswith(f".{domain}")


def _in_network(host: str, network: str) -> bool:
    from ipaddress import ip_address, ip_network

    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:  # the host is a name
        return False
