"""Lets a jail's commands reach elelem's proxy and their own servers, and not the machine's.

Another thread can swap a paused call's address, or the socket behind its descriptor. So a call goes
on only if the kernel would keep any such call within bounds. Otherwise elelem makes it, on the very
socket and address that were checked.
"""

import contextlib
import errno
import functools
import os
import socket
import stat
import struct
import threading
from collections.abc import Callable
from pathlib import Path

from elelem.workspace.sandbox import landlock, seccomp, socket_calls
from elelem.workspace.sandbox.listener import PausedCall, Refusal
from elelem.workspace.sandbox.notes import printable
from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.sandbox.seccomp import Pause
from elelem.workspace.sandbox.socket_calls import LOCALHOST, BorrowedSocket, Endpoint
from elelem.workspace.sandbox.socket_maker import SocketMaker
from elelem.workspace.sandbox.socket_table import SocketTable, UnixSocket, file_id
from elelem.workspace.sandbox.write_calls import resolve_in
from elelem.workspace.subpaths import inside

_DNS = 53
_NOTES = 5  # in one result
# The C library tries these whenever it looks up a name, and does without them.
_NAME_SERVICES = (
    *("/run/nscd", "/var/run/nscd", "/run/systemd/userdb", "/run/systemd/resolve"),
    *("/run/systemd/machine", "/run/avahi-daemon", "/run/nslcd", "/var/lib/sss/pipes"),
)


class SocketGate:
    """The listener's handler for `connect` and `listen` in one jail.

    `servers` holds the cookies of the sockets on which commands have listened. Jails that share it
    may use each other's servers. `admits(thread, address, port)` judges a connection to one of the
    machine's, and gives the port to connect to, or 0 once it has told the command of a refusal.
    """

    def __init__(
        self,
        backend: str,
        policy: Policy,
        servers: set[int],
        is_secret: Callable[[str], bool],
        admits: Callable[[int, str, int], int] | None = None,
    ) -> None:
        self._admits = admits
        self._policy, self._servers, self._is_secret = policy, servers, is_secret
        self._started_here: set[int] = set()
        self._guards_tcp = backend == "landlock" and not policy.network
        self._kernel_guards = landlock.abi() >= landlock.SOCKET_ABI
        self._numbers = seccomp.socket_calls()
        self.pauses = [Pause(self._numbers.connect), Pause(self._numbers.listen)]
        self._maker: SocketMaker | None = None
        if not socket_calls.can_borrow():
            self._maker = SocketMaker(self._adopt, unix=not self._kernel_guards)
            self.pauses += self._maker.pauses
        self._refusals: dict[Refusal, None] = {}
        self._lock = threading.Lock()

    def look_through(self, channel: int) -> None:
        """`channel` is a sock_diag socket from the jail's network namespace, for keeps."""
        self._jail = SocketTable(socket.socket(fileno=channel))
        self._machine = SocketTable.of_this_process()

    def close(self) -> None:
        self._jail.close()
        self._machine.close()
        if self._maker:
            self._maker.close()

    def start(self, top: int) -> None:
        pass

    def take_refusals(self) -> list[Refusal]:
        with self._lock:
            taken, self._refusals = self._refusals, {}
        return list(taken)

    def handle(self, call: PausedCall) -> bool:
        if self._maker and self._maker.handle(call):
            return True
        if call.number == self._numbers.connect:  # which may wait for minutes
            call.answer_on_a_thread(
                lambda call: self._answer(call, self._connect, can_go_on=self._kernel_guards)
            )
        else:
            self._answer(call, self._listen, can_go_on=not self._guards_tcp)
        return True

    def _answer(
        self,
        call: PausedCall,
        make: Callable[[PausedCall, BorrowedSocket], bool],
        *,
        can_go_on: bool,
    ) -> None:
        """`make` returns True if it has made the call, and False to leave it to the command."""
        borrow = self._maker.borrow if self._maker else socket_calls.borrow
        try:
            borrowed = borrow(call.thread, call.integer(0))
        except OSError as error:  # a bad descriptor, or a program that may be run but not read
            return call.go_on() if can_go_on else call.fail(error.errno or errno.EIO)
        try:
            with contextlib.closing(borrowed):
                is_made = make(call, borrowed)
        except OSError as error:
            return call.fail(error.errno or errno.EIO)
        if is_made:
            return call.succeed()
        return call.go_on() if can_go_on else call.fail(errno.EPERM)

    def _adopt(self, cookie: int) -> None:
        self._servers.add(cookie)
        self._started_here.add(cookie)

    def _listen(self, call: PausedCall, borrowed: BorrowedSocket) -> bool:
        call.confirm()
        self._adopt(borrowed.cookie)
        if not self._guards_tcp:
            return False
        # Landlock has no rule for `listen`, which gives an unbound socket a port on every address.
        if borrowed.family != socket.AF_UNIX:
            borrowed.keep_to_loopback()
        borrowed.listen(call.integer(1))
        return True

    def _connect(self, call: PausedCall, borrowed: BorrowedSocket) -> bool:
        address = socket_calls.read_address(call.thread, call.arguments[1], call.integer(2))
        call.confirm()
        family, named = borrowed.family, socket_calls.family_of(address)
        if family == socket.AF_UNIX:
            return self._connect_unix(call.thread, borrowed, address)
        if family == socket.AF_NETLINK:
            if any(address[2:]) and not self._kernel_guards:  # elelem may have the privilege
                raise OSError(errno.EPERM, "only the kernel can be connected to")
        elif named != socket.AF_UNSPEC and self._guards_tcp:
            self._connect_tcp(call.thread, borrowed, Endpoint.parse(address))
            return True
        elif named != socket.AF_UNSPEC and not (self._policy.network or borrowed.is_datagram):
            self._explain_namespace(call.thread, Endpoint.parse(address))
        if not self._kernel_guards:
            borrowed.connect(address)
        return not self._kernel_guards

    def _connect_tcp(self, thread: int, borrowed: BorrowedSocket, target: Endpoint) -> None:
        if not target.is_loopback:
            self._note_tcp(target)
            raise OSError(errno.ENETUNREACH, "it is not on loopback")
        if not (target.port and target == (LOCALHOST, self._policy.proxy_port)):
            listeners = self._machine.tcp_listeners(target) if target.port else set()
            if not listeners:
                raise OSError(errno.ECONNREFUSED, "nothing listens there")
            # Docker's NAT gives 127.0.0.11:53 to its resolver, whoever listens there.
            is_own = listeners <= self._servers and target.port != _DNS
            port = target.port if is_own else self._admitted_port(thread, target)
            target = target if port == target.port else Endpoint(LOCALHOST, port)
        borrowed.keep_to_loopback()
        borrowed.connect(target.sockaddr(borrowed.family))

    def _explain_namespace(self, thread: int, target: Endpoint) -> None:
        """The jail's network namespace refuses these, but without saying why."""
        if not target.is_loopback:
            self._note_tcp(target)
            return
        is_own = not target.port or self._jail.tcp_listeners(target) & self._servers
        # If it is allowed, the proxy listens in the namespace in place of the machine's server.
        if not is_own and self._machine.tcp_listeners(target):
            self._admitted_port(thread, target)

    def _admitted_port(self, thread: int, target: Endpoint) -> int:
        if not self._admits:
            self._note_tcp(target)
        elif port := self._admits(thread, str(target).rpartition(":")[0], target.port):
            return port
        raise OSError(errno.ECONNREFUSED, "the server is another program's")

    def _note_tcp(self, target: Endpoint) -> None:
        if target.is_loopback:
            note = (
                f"The sandbox refused a connection to {target}, a server that no command started."
            )
        else:
            note = (
                f"The sandbox refused a direct connection to {target}: --allow-host serves only "
                "programs that use $HTTPS_PROXY."
            )
        self._note(note, "The user can grant it with --network.", network=True)

    def _connect_unix(self, thread: int, borrowed: BorrowedSocket, address: bytes) -> bool:
        if borrowed.is_datagram:
            return False  # the filter lets none be opened unless the kernel guards them
        name = address[2:]
        if socket_calls.family_of(address) != socket.AF_UNIX or not name:
            raise OSError(errno.EINVAL, "not a unix socket's address")
        if name.startswith(b"\0"):
            bound = [each for each in self._jail.unix_sockets() if each.name == name]
            if bound and not self._are_own(bound):
                shown = printable(name[1:].rstrip(b"\0"))
                note = f"The sandbox refused the abstract socket @{shown}, which no command opened."
                self._note(note, "Only --no-sandbox grants it.")
                raise OSError(errno.EPERM, note)
            if not (bound or self._kernel_guards):
                raise OSError(errno.ECONNREFUSED, "nothing listens there")
            return self._join(borrowed, address, bound)
        path = os.path.join(b"/proc/self/cwd", name.partition(b"\0")[0])
        path = resolve_in(thread, path, follows=True)
        try:
            file = os.open(b"/proc/%d/root%s" % (thread, path), os.O_PATH)
        except FileNotFoundError:
            if Path(os.fsdecode(path)).is_socket():  # bubblewrap hides it
                self._note_file(os.fsdecode(path))
            raise
        try:
            return self._connect_file(thread, borrowed, file)
        finally:
            os.close(file)

    def _connect_file(self, thread: int, borrowed: BorrowedSocket, file: int) -> bool:
        """From here on only the open `file` counts, whatever becomes of its name."""
        held = f"/proc/self/fd/{file}"
        address, path = struct.pack("H", socket.AF_UNIX) + held.encode(), os.readlink(held)
        if not stat.S_ISSOCK(os.fstat(file).st_mode) or _is_stale(held):
            raise OSError(errno.ECONNREFUSED, "nothing listens there")
        if self._is_granted(path, file):
            return self._join(borrowed, address, [])
        wanted = file_id(thread, file)
        bound = [each for each in self._jail.unix_sockets() if wanted and each.file == wanted]
        if bound and self._are_own(bound):
            return self._join(borrowed, address, bound)
        is_known = bound or any(each.file == wanted for each in self._machine.unix_sockets())
        if self._kernel_guards and not (is_known or self._is_secret(path)):
            return False  # it is from a third network namespace, which a command may have made
        if _is_stale(held):  # its server has just ended
            raise OSError(errno.ECONNREFUSED, "nothing listens there")
        self._note_file(path)
        raise OSError(errno.EACCES, "the socket is another program's")

    def _note_file(self, path: str) -> None:
        if any(inside(path, folder) for folder in _NAME_SERVICES):
            return
        note = f"The sandbox refused the socket {printable(path)}, which no command opened."
        if self._is_secret(path):
            self._note(note, "It is in a secret folder. Go on without it.")
        else:
            folder = os.path.dirname(path)
            grant = f"The user can grant it with --add-dir {printable(folder)}."
            self._note(note, grant, paths=(folder,))

    def _are_own(self, bound: list[UnixSocket]) -> bool:
        listening = {each.cookie for each in bound if each.listening}
        if not listening:
            raise OSError(errno.ECONNREFUSED, "nothing listens there yet")
        # A server that can write, such as tmux, would do so for a command that cannot.
        return listening <= (self._started_here if self._policy.read_only else self._servers)

    def _is_granted(self, path: str, file: int) -> bool:
        policy = self._policy
        if not any(inside(path, folder) for folder in policy.sockets):
            return False
        if policy.access(path) is AccessLevel.NONE or self._is_secret(path):
            return False
        try:  # a command with a mount namespace of its own can show any file under any name
            same = os.open(path, os.O_PATH)
        except OSError:
            return False
        try:
            return os.readlink(f"/proc/self/fd/{same}") == path and os.path.sameopenfile(same, file)
        finally:
            os.close(same)

    def _join(self, borrowed: BorrowedSocket, address: bytes, bound: list[UnixSocket]) -> bool:
        """The command's own call is best, as the server then learns the right process id."""
        if self._kernel_guards and all(each.cookie in self._started_here for each in bound):
            return False
        borrowed.connect(address)
        return True

    def _note(
        self, note: str, grant: str, *, network: bool = False, paths: tuple[str, ...] = ()
    ) -> None:
        if self._policy.read_only:
            grant = "A command that may only read cannot be granted that."
        with self._lock:
            if len(self._refusals) < _NOTES:
                self._refusals[Refusal(f"{note} {grant}", network, paths)] = None


def is_possible(backend: str, policy: Policy) -> bool:
    """Whether a jail's sockets can be gated, provided that its calls can be paused."""
    if backend not in ("bubblewrap", "landlock") or not _can_list_sockets():
        return False
    return socket_calls.can_borrow() or (backend == "landlock" and not policy.network)


@functools.cache
def _can_list_sockets() -> bool:
    try:
        with contextlib.closing(SocketTable.of_this_process()) as table:
            table.tcp_listeners(Endpoint(LOCALHOST, 1))
            next(table.unix_sockets(), None)
    except OSError:
        return False
    return True


def _is_stale(path: str) -> bool:
    """Whether no socket is bound to this file. A datagram probe disturbs no server."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(path) == errno.ECONNREFUSED
