"""What /proc tells of TCP sockets: who is at the other end of one, and which servers listen."""

import contextlib
import os
import socket
from collections.abc import Iterator

from elelem.workspace.network.ticket import TICKET_VARIABLE
from elelem.workspace.sandbox.listener import descendants

_LISTENING = "0A"


def loopback_servers() -> set[tuple[str, int]]:
    """The machine's servers, by each address and port on which the loopback reaches them."""
    found = set()
    for row in _rows("self"):
        packed = row[1].partition(":")[0]
        if row[3] == _LISTENING:
            if packed.endswith(_packed("127.0.0.1")) or not int(packed, 16):
                found.add(("127.0.0.1", _port(row[1])))
            if len(packed) > 8 and packed.lstrip("0") in ("", _packed("::1").lstrip("0")):
                found.add(("::1", _port(row[1])))
    return found


def process_behind(connection: socket.socket, top: int) -> int | None:
    """The descendant of `top` that holds the other end of a loopback connection."""
    processes = list(descendants(top))
    ends = connection.getpeername()[1], connection.getsockname()[1]
    if len(processes) < 2:
        return None
    # The first process may be bubblewrap itself, which stays outside the network namespace.
    rows = (row for row in _rows(str(processes[1])) if (_port(row[1]), _port(row[2])) == ends)
    own = _packed(connection.getpeername()[0])
    names = {f"socket:[{row[9]}]" for row in rows if row[1].partition(":")[0].endswith(own)}
    return next((each for each in processes if names and names & _open_files(each)), None)


def ticket_of(process: int) -> str:
    """The password in a process's environment, if it has kept it."""
    with contextlib.suppress(OSError), open(f"/proc/{process}/environ", "rb") as file:
        found = file.read().partition(f"{TICKET_VARIABLE}=".encode())[2]
        return found.partition(b"\0")[0].decode("latin-1")
    return ""


def _rows(process: str) -> Iterator[list[str]]:
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError), open(f"/proc/{process}/net/{table}") as file:
            yield from (line.split() for line in file.readlines()[1:])


def _open_files(process: int) -> set[str]:
    found = set()
    with contextlib.suppress(OSError):
        for name in os.listdir(f"/proc/{process}/fd"):
            with contextlib.suppress(OSError):
                found.add(os.readlink(f"/proc/{process}/fd/{name}"))
    return found


def _port(address: str) -> int:
    return int(address.partition(":")[2], 16)


def _packed(address: str) -> str:
    """The last word of an address, as the tables print it."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return f"{memoryview(socket.inet_pton(family, address)).cast('I')[-1]:08X}"
