"""Which addresses lie outside this machine and its networks."""

import socket
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# The metadata services of Azure, Alibaba and AWS that are not link-local.
_METADATA = ("168.63.129.16", "100.100.100.200", "fd00:ec2::254")
# No network is numbered from these, so VPNs and gateways hand them out in place of public hosts.
_STAND_INS = ("198.18.0.0/15", "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")


def unwrapped(address: str) -> Address:
    """The IPv4 address that an IPv6 one leads to, or else the address itself."""
    ip = ip_address(address)
    if isinstance(ip, IPv4Address):
        return ip
    return IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour or ip


def is_public(address: str) -> bool:
    """False for every special range, however wrapped."""
    ip = unwrapped(address)
    if isinstance(ip, IPv6Address) and ip not in _GLOBAL_UNICAST:
        return False
    return ip.is_global and not ip.is_multicast and not is_metadata(address)


def is_metadata(address: str) -> bool:
    """Whether a cloud's metadata service, which hands out keys, may be there."""
    ip = unwrapped(address)
    return ip.is_link_local or str(ip) in _METADATA


def is_outside(address: str) -> bool:
    """Whether an address may be that of a public host, and is not this machine's."""
    ip = unwrapped(address)
    stands_in = any(ip in ip_network(network) for network in _STAND_INS)
    return (is_public(address) or stands_in) and not is_own(str(ip))


def is_own(address: str) -> bool:
    """The route to one of this machine's addresses starts at that address. Nothing is sent."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as route:
            route.connect((address, 9))
            return ip_address(route.getsockname()[0]) == ip_address(address)
    except OSError:
        return False
