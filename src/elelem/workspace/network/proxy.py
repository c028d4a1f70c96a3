"""A conversation's proxy. Until a command connects, it is a listening socket and a sleeping thread.

Under bubblewrap it listens inside the jails' network namespace. There it also listens in place of
the machine's own servers that rules name, since programs do not use a proxy for the loopback.
"""

import contextlib
import errno
import functools
import os
import select
import socket
import sys
import threading
import time
from typing import TYPE_CHECKING

from elelem.workspace.network.questions import HostQuestions
from elelem.workspace.network.ticket import Ticket

if TYPE_CHECKING:
    from elelem.workspace.network.connection import ProxyConnection
    from elelem.workspace.sandbox.jail import Jail

CONNECTION_LIMIT = 256  # more wait their turn, so that elelem keeps descriptors for itself


class SandboxProxy:
    def __init__(self) -> None:
        self.questions = HostQuestions()
        self._tickets: dict[str, Ticket] = {}
        self._latest: dict[Jail, Ticket] = {}
        self._ports: dict[bool, int] = {}  # by whether it is inside the namespace
        self._listeners: dict[socket.socket, int] = {}  # the port that each stands in for, or 0
        self._stand_ins: dict[tuple[str, int], socket.socket] = {}
        self._admitted: dict[tuple[str, int], list[Ticket]] = {}  # on their way to a stand-in
        self._making = threading.Lock()  # a stand-in, for which parallel connections wait
        self._connections: set[ProxyConnection] = set()
        self._lock = threading.Lock()
        self._wake: int | None = None
        self._thread: threading.Thread | None = None
        self._was_used = self._is_closed = False

    def port(self, jail: "Jail | None" = None) -> int:
        """Where the proxy listens for commands in `jail`; with none, on the machine's loopback."""
        is_inside = bool(jail and jail.has_own_network)
        if is_inside not in self._ports:
            made = jail.make_socket(socket.AF_INET) if jail and is_inside else socket.socket()
            self._ports[is_inside] = self._listen(made, "127.0.0.1", 0)
        return self._ports[is_inside]

    def register(self, ticket: Ticket, jail: "Jail") -> None:
        """For a command that is about to start."""
        self._tickets[ticket.password] = self._latest[jail] = ticket
        if not jail.has_own_network:
            return
        # A socket gate asks for each stand-in as it is needed. Without one they must be ready.
        may_name_ports = ticket.gatekeeper.names_hosts or ticket.indexes.any_on_loopback
        is_due = not jail.gate and (may_name_ports or ticket.hosts or ticket.everything)
        ports = ticket.rules().loopback_ports() if is_due else set()
        if ports or self._stand_ins:
            self._renew_stand_ins(ports, jail)

    def admits_directly(self, thread: int, address: str, port: int) -> int:
        """Where a connection to a server of this machine's may go, or 0. It may wait for a person.

        One to an index is refused in HTTP, by the proxy: npm tries a closed port for a minute.
        """
        from elelem.workspace.network.connection import admit
        from elelem.workspace.network.hosts import Endpoint, canonical
        from elelem.workspace.network.peers import ticket_of

        if port == self._ports.get(True):  # the machine merely has the same port in use
            return port
        self._was_used = True
        ticket = self._tickets.get(ticket_of(thread)) or [*self._tickets.values()][-1]
        endpoint = Endpoint(canonical(address), port)
        if admit(ticket, endpoint, self.questions, lambda: not os.path.exists(f"/proc/{thread}")):
            if endpoint not in ticket.rules().loopback_indexes():
                return 0
            if True not in self._ports:
                return self._ports[False]
        for jail in [each for each in list(self._latest) if each.has_own_network][-1:]:
            self._admitted.setdefault(endpoint, []).append(ticket)
            with self._making:
                self._stand_in(*endpoint, jail)
        return port

    def _stand_in(self, address: str, port: int, jail: "Jail") -> None:
        """Listen in the namespace, in place of the machine's server."""
        if (address, port) not in self._stand_ins:
            with contextlib.suppress(OSError):  # a command's own server has the port, or no IPv6
                listener = jail.make_socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
                self._listen(listener, address, port)
                self._stand_ins[address, port] = listener

    def forget(self, jail: "Jail") -> None:
        self._latest.pop(jail, None)

    def report(self, ticket: Ticket | None, is_running: bool) -> tuple[list[str], tuple[str, ...]]:
        """Notes for a command's result, and the hosts that a second run could be granted."""
        if ticket:
            ticket.is_followed = is_running
        if not (ticket and self._was_used):
            return [], ()
        notes, wanted, ticket.wanted = ticket.take_notes(), ticket.wanted, []
        notes += [
            f"The sandbox holds the connection to {endpoint} until the user has answered, "
            "who is asked while a command is waited for."
            for endpoint in self.questions.waiting(ticket)
        ]
        earlier = (each for each in self._tickets.values() if not each.is_followed)
        notes += [f"From an earlier command: {n}" for each in earlier for n in each.take_notes()]
        return notes, tuple(dict.fromkeys(wanted))

    def close(self) -> None:
        self._is_closed = True
        self.questions.close()
        if self._thread and self._wake is not None:
            with self._lock:
                os.close(self._wake)
                self._wake = None
            if self._thread is not threading.current_thread():
                self._thread.join()
        for connection in list(self._connections):
            connection.hang_up()

    def _renew_stand_ins(self, ports: set[int], jail: "Jail") -> None:
        """Only where the machine has a server: elsewhere the port is free for a command's own."""
        from elelem.workspace.network.peers import loopback_servers

        servers = loopback_servers()
        for ended in self._stand_ins.keys() - servers:
            with self._lock, contextlib.suppress(OSError):
                self._listeners[listener := self._stand_ins.pop(ended)] = -1
                listener.shutdown(socket.SHUT_RDWR)  # frees the port, and wakes the thread
        for address, port in servers:
            if {0, port} & ports:
                self._stand_in(address, port, jail)

    def _listen(self, listener: socket.socket, address: str, port: int) -> int:
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((address, port))
            listener.listen(socket.SOMAXCONN)
        except OSError:
            listener.close()
            raise
        listener.setblocking(False)
        with self._lock:
            self._listeners[listener] = port
        if self._thread is None:
            woken, self._wake = os.pipe()
            os.set_blocking(self._wake, False)
            self._thread = threading.Thread(target=self._accept, args=[woken], daemon=True)
            self._thread.start()
        else:
            self._rouse()
        return int(listener.getsockname()[1])

    def _rouse(self) -> None:
        with self._lock, contextlib.suppress(BlockingIOError):
            if self._wake is not None:
                os.write(self._wake, b"!")

    def _accept(self, woken: int) -> None:
        while not self._is_closed:
            with self._lock:
                for ended in [each for each, port in self._listeners.items() if port < 0]:
                    del self._listeners[ended]
                    ended.close()
                has_room = len(self._connections) < CONNECTION_LIMIT
                listeners = {each.fileno(): each for each in self._listeners if has_room}
            waiting = select.poll()
            for fd in (woken, *listeners):
                waiting.register(fd, select.POLLIN)
            for fd, _ in waiting.poll():
                if fd == woken:
                    os.read(woken, 4096)
                else:
                    self._take(listeners[fd])
        os.close(woken)
        for listener in self._listeners:
            listener.close()

    def _take(self, listener: socket.socket) -> None:
        from elelem.workspace.network.connection import ProxyConnection

        port = self._listeners[listener]
        try:
            client = listener.accept()[0]
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                time.sleep(0.05)
            return
        client.setblocking(True)
        identify = functools.partial(self._identify, client)
        connection = ProxyConnection(client, identify, self.questions)

        def serve() -> None:
            try:
                connection.serve(port)
            finally:
                self._connections.discard(connection)
                self._rouse()

        self._was_used = True
        self._connections.add(connection)
        threading.Thread(target=serve, daemon=True).start()

    def _identify(self, client: socket.socket, password: str) -> Ticket | None:
        """By its password, or else by its process: a JVM sends none, and git only when asked."""
        with contextlib.suppress(LookupError):
            return self._admitted[client.getsockname()[:2]].pop(0)
        ticket = self._tickets.get(password)
        # Once its command has returned, a password could have been left for a read-only one.
        if password and (not ticket or ticket.is_waited_for or sys.platform != "linux"):
            return ticket
        from elelem.workspace.network.peers import process_behind, ticket_of

        for jail, latest in list(self._latest.items()):
            if process := process_behind(client, jail.top):
                return ticket or self._tickets.get(ticket_of(process), latest)
        return None
