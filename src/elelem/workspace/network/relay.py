"""Carries bytes between two sockets."""

import contextlib
import select
import socket
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from elelem.base.threads import start_thread

if TYPE_CHECKING:
    import ssl

_CHUNK = 1 << 18


def tunnel(near: socket.socket, far: socket.socket) -> None:
    """Both ways, until both have ended."""
    both_ways(near, far, lambda: carry(near, far), lambda: carry(far, near))


def both_ways(
    near: socket.socket, far: socket.socket, out: Callable[[], None], back: Callable[[], None]
) -> None:
    """Run both directions to their ends. A failure of either ends the other."""

    def run(direction: Callable[[], None]) -> None:
        try:
            direction()
        except (OSError, ValueError):
            hang_up([near, far])

    sending = start_thread(lambda: run(out))
    run(back)
    sending.result()


def carry(source: socket.socket, sink: socket.socket) -> None:
    buffer = memoryview(bytearray(_CHUNK))
    while size := source.recv_into(buffer):
        sink.sendall(buffer[:size])
    sink.shutdown(socket.SHUT_WR)


def hang_up(sockets: Iterable[socket.socket]) -> None:
    """Wake the threads that use these sockets, which then close them."""
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def in_the_clear(secured: "ssl.SSLSocket") -> socket.socket:
    """A plain socket for a TLS one, which two threads could not share."""
    import ssl

    ours, theirs = socket.socketpair()

    def work() -> None:
        waiting = select.poll()
        for each in (secured, ours):
            waiting.register(each, select.POLLIN)
        with secured, ours, contextlib.suppress(OSError):
            while True:
                if not secured.pending() and waiting.poll()[0][0] == ours.fileno():
                    if not (data := ours.recv(_CHUNK)):
                        return
                    secured.setblocking(True)
                    secured.sendall(data)
                    continue
                secured.setblocking(False)  # what has come may be no data, such as a session ticket
                with contextlib.suppress(ssl.SSLWantReadError):
                    if not (data := secured.recv(_CHUNK)):
                        return
                    ours.sendall(data)

    start_thread(work)
    return theirs
