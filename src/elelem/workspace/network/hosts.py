"""Hosts in one spelling, and the patterns that rules and --allow-host give for them."""

import functools
import re
import socket
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import NamedTuple

from elelem.base.proxies import bracketed
from elelem.workspace.network.addresses import unwrapped

PACKAGES = "packages"
_LOOPBACK = (ip_network("127.0.0.0/8"), ip_network("::1"))
_NAME = r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}"


class Endpoint(NamedTuple):
    host: str  # as `canonical` spells it
    port: int

    @property
    def addresses(self) -> tuple[str, ...]:
        """Those that the host stands for without a look-up: none, unless it is a literal."""
        if self.host == "localhost" or self.host.endswith(".localhost"):
            return "127.0.0.1", "::1"
        return (self.host,) if _is_address(self.host) else ()

    @property
    def is_loopback(self) -> bool:
        return any(unwrapped(address).is_loopback for address in self.addresses)

    @property
    def grant(self) -> str:
        """The narrowest pattern that a person would write for it."""
        return bracketed(self.host) if self.port in (80, 443) and not self.addresses else str(self)

    def __str__(self) -> str:
        return f"{bracketed(self.host)}:{self.port}"


class HostPattern(NamedTuple):
    """A name, `*.name` or `*`; or, for a literal, the networks that it names. Port 0 is any."""

    name: str
    networks: tuple[IPv4Network | IPv6Network, ...]
    port: int

    def fits(self, endpoint: Endpoint) -> bool:
        if self.port not in (0, endpoint.port):
            return False
        if self.networks:
            found = map(unwrapped, endpoint.addresses)
            return any(address in network for address in found for network in self.networks)
        if self.name.startswith("*"):
            return endpoint.host.endswith(self.name[1:])
        return endpoint.host == self.name


def canonical(host: str) -> str:
    """Lower case ASCII with no final dot, and one spelling for each address. Raises ValueError."""
    if ":" in host and "%" not in host:
        ip = IPv6Address(host.removeprefix("[").removesuffix("]"))
        name = str(ip.ipv4_mapped or ip)
    else:
        name = host.encode("idna").decode().lower().removesuffix(".")
        if len(name) > 253 or not re.fullmatch(_NAME, name):
            raise ValueError(f"{host!r} is not a host")
        if re.fullmatch(r"[0-9]+|0x[0-9a-f]*", name.rpartition(".")[2]):
            try:  # resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses
                name = socket.inet_ntoa(socket.inet_aton(name))
            except OSError:
                raise ValueError(f"{host!r} is not an address") from None
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(name, name)


def parse_endpoint(authority: str, usual_port: int = 0) -> Endpoint:
    """From `host:port`. Raises ValueError."""
    host, port = _split_port(authority)
    if not (port or usual_port):
        raise ValueError(f"{authority!r} has no port")
    return Endpoint(canonical(host), port or usual_port)


@functools.cache
def parse_pattern(text: str) -> HostPattern:
    """Raises ValueError, which says what a pattern looks like."""
    try:
        if "/" in text:
            return HostPattern("", (ip_network(text, strict=False),), 0)
        host, port = _split_port(text)
        if host == "*":
            return HostPattern(host, (), port)
        name = canonical(host.removeprefix("*."))
        if host.startswith("*."):
            if _is_address(name):
                raise ValueError
            return HostPattern(f"*.{name}", (), port)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a host such as example.com, *.example.com, localhost:8000, "
            f"10.0.0.0/8 or {PACKAGES}"
        ) from None
    if _is_address(name):
        return HostPattern("", (ip_network(unwrapped(name)),), port)
    return HostPattern(name, _LOOPBACK if Endpoint(name, port).addresses else (), port)


def allow_host(grant: str) -> str:
    """The flag, as a shell takes it."""
    return f"--allow-host '{grant}'" if "[" in grant else f"--allow-host {grant}"


def _split_port(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", text)
    if found and not 0 < int(found[2]) < 1 << 16:
        raise ValueError(f"{found[2]} is not a port")
    return (found[1], int(found[2])) if found else (text, 0)


def _is_address(host: str) -> bool:
    return ":" in host or host.rpartition(".")[2].isdigit()
