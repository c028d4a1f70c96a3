"""The process that lives in a jail, starts its commands and ends them when elelem goes.

It runs as a script under `python -I -S`, and imports little because it stays in memory. Standard
input is a socket to elelem; the end of that stream, however elelem ended, is the order to stop.

    elelem -> server   the plan; then a byte for each command, carrying two descriptors:
                       the command's channel and its output;
                       or an address family, carrying a channel on which to send a new socket
    server -> elelem   one byte, carrying on Linux its mount table, its network namespace and,
                       if calls are paused, their listener and, if sockets are gated, a sock_diag
                       socket;
                       then, whenever no process is left, how many commands it has been given
    on a channel       (argv, cwd, changes to the environment) and then signal numbers in;
                       the exit status out
"""

import _queue
import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import ctypes
import marshal
import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    T = TypeVar("T")

LINUX = sys.platform == "linux"
SIGKILL = _signal.SIGKILL
# Python ignores some of these, and elelem may have been started with others ignored.
RESET_SIGNALS = [
    getattr(_signal, f"SIG{name}") for name in ("HUP", "INT", "QUIT", "PIPE", "TERM", "XFSZ")
]
PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 4, 22, 36, 38
LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 444, 445, 446
LANDLOCK_FILE_RIGHTS = 0b1_1100_0000_0000_0111
NS_GET_USERNS = 0xB701
SECCOMP_SET_FILTER, NEW_LISTENER, WAIT_KILLABLE = 1, 8, 32
NETLINK_SOCK_DIAG = 4
CAPABILITY_VERSION = 0x20080522

libc = ctypes.CDLL(None, use_errno=True)
# For the first thread, which ends at None.
errands: "_queue.SimpleQueue[Callable[[], object] | None]" = _queue.SimpleQueue()


def call(function: str, *arguments: int | bytes | None) -> int:
    widened = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    result: int = getattr(libc, function)(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def pack(size: int, *numbers: int) -> bytes:
    return b"".join(number.to_bytes(size, sys.byteorder, signed=True) for number in numbers)


def receive(fd: int) -> bytes:
    def read(size: int) -> bytes:
        data = b""
        while len(data) < size and (more := os.read(fd, size - len(data))):
            data += more
        return data

    return read(int.from_bytes(read(4), sys.byteorder))


def make_ruleset(handled: int, network: int, scoped: int, rules: list[tuple[str, int]]) -> int:
    ruleset = call("syscall", LANDLOCK_CREATE_RULESET, pack(8, handled, network, scoped), 24, 0)
    for path, rights in rules:
        try:
            fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        is_folder = os.fstat(fd).st_mode & 0o170000 == 0o040000
        if rights := rights & handled & (-1 if is_folder else LANDLOCK_FILE_RIGHTS):
            call("syscall", LANDLOCK_ADD_RULE, ruleset, 1, pack(8, rights) + pack(4, fd), 0)
        os.close(fd)
    return ruleset


def drop_privileges(capabilities: int) -> None:
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("capset", pack(4, CAPABILITY_VERSION, 0), pack(4, capabilities, capabilities, 0, 0, 0, 0))
    call("prctl", PR_SET_DUMPABLE, 0, 0, 0, 0)


def add_filter(program: bytes) -> None:
    buffer = ctypes.create_string_buffer(program)
    call("prctl", PR_SET_SECCOMP, 2, pack(8, len(program) // 8, ctypes.addressof(buffer)), 0, 0)


def listen(seccomp: int, program: bytes) -> list[int]:
    """The filter's listener; or none, and no filter, if the kernel refuses one."""
    buffer = ctypes.create_string_buffer(program)
    described = pack(8, len(program) // 8, ctypes.addressof(buffer))
    for flags in (NEW_LISTENER | WAIT_KILLABLE, NEW_LISTENER):  # the first is from Linux 5.19
        try:
            return [call("syscall", seccomp, SECCOMP_SET_FILTER, flags, described)]
        except OSError:
            continue
    return []


def descendants(session: int | None = None) -> list[int]:
    """Our descendants; or those of them that are in a session, or below one that is."""
    children: dict[int, list[tuple[int, int]]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
            children.setdefault(int(fields[1]), []).append((int(name), int(fields[3])))
        except (OSError, IndexError):
            continue
    found, pending = [], [(os.getpid(), session is None)]
    while pending:
        parent, parent_chosen = pending.pop()
        for pid, its_session in children.pop(parent, ()):
            if chosen := parent_chosen or its_session == session:
                found.append(pid)
            pending.append((pid, chosen))
    return found


def kill(targets: list[int], number: int) -> None:
    for target in targets:
        try:
            os.kill(target, number)
        except OSError:
            continue


def in_first_thread(function: "Callable[[], T]") -> "T":
    """Only that thread can open files: the other's calls are paused, and its memory is closed."""
    result: _queue.SimpleQueue[T] = _queue.SimpleQueue()
    errands.put(lambda: result.put(function()))
    return result.get()


def spawn(argv: list[str], env: dict[str, str], nothing: int, output: int) -> int:
    """Start a command in a session of its own, with `nothing` as its input."""
    streams = [
        (os.POSIX_SPAWN_DUP2, nothing, 0),
        (os.POSIX_SPAWN_DUP2, output, 1),
        (os.POSIX_SPAWN_DUP2, output, 2),
    ]
    try:
        return os.posix_spawnp(
            argv[0], argv, env, file_actions=streams, setsid=True, setsigdef=RESET_SIGNALS
        )
    except NotImplementedError:  # conda's Python is built for a C library without setsid
        in_first_thread(lambda: __import__("subprocess"))
        import subprocess

        process = subprocess.Popen(
            argv, stdin=nothing, stdout=output, stderr=output, env=env, start_new_session=True
        )
        process.returncode = 0  # so that only `reap` waits for it
        return process.pid


class CommandServer:
    def __init__(self, control: _socket.socket) -> None:
        self.control = control
        self.given = 0
        self.nothing = os.open(os.devnull, os.O_RDONLY)
        self.leaders: dict[int, int] = {}  # channel -> process id, until elelem closes the channel
        self.running: dict[int, int] = {}  # process id -> channel, until the process is reaped
        self.poller = select.poll()
        self.wakeups, notify = os.pipe()
        os.set_blocking(notify, False)
        _signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)

    def serve(self) -> None:
        self.poller.register(0, select.POLLIN)
        self.poller.register(self.wakeups, select.POLLIN)
        while True:
            for fd, _ in self.poller.poll():
                if fd == self.wakeups:
                    os.read(fd, 4096)
                    self.reap()
                elif fd != 0:
                    self.obey(fd)
                elif not self.start():
                    return

    def start(self) -> bool:
        message, extras, _, _ = self.control.recvmsg(1, _socket.CMSG_SPACE(8))
        if not message:
            return False
        if message != b"!":
            self.send_socket(message[0], memoryview(extras[0][2]).cast("i")[0])
            return True
        channel, output = memoryview(extras[0][2]).cast("i")
        os.set_inheritable(channel, False)
        os.set_inheritable(output, False)
        argv, cwd, changes = marshal.loads(receive(channel))
        self.given += 1
        try:
            os.chdir(cwd)
            env = os.environ | changes | {"PWD": cwd}
            pid = spawn(argv, {n: v for n, v in env.items() if v is not None}, self.nothing, output)
        except OSError as error:
            self.tell(output, os.fsencode(f"{error.filename}: {error.strerror}\n"))
            self.reap()
            self.tell(channel, pack(4, 127))
            os.close(channel)
        else:
            self.leaders[channel], self.running[pid] = pid, channel
            self.poller.register(channel, select.POLLIN)
        os.close(output)
        return True

    def send_socket(self, family: int, channel: int) -> None:
        """A socket belongs to the network namespace in which it was made, whoever holds it."""
        reply = _socket.socket(fileno=channel)
        try:
            made = _socket.socket(family)
            reply.sendmsg(
                [b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, pack(4, made.fileno()))]
            )
            made.close()
        except OSError:
            return
        finally:
            reply.close()

    def obey(self, channel: int) -> None:
        leader = self.leaders[channel]
        try:
            order = os.read(channel, 1)
        except OSError:
            order = b""
        if order:
            group = [-leader] if leader in self.running or not LINUX else []
            below = in_first_thread(lambda: descendants(leader)) if LINUX else []
            kill(group + below, order[0])
        else:
            del self.leaders[channel]
            self.running.pop(leader, None)
            self.poller.unregister(channel)
            os.close(channel)

    def reap(self) -> None:
        ended = []
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                ended.append(child)
        except ChildProcessError:
            # Before the statuses, so that whoever hears of the last exit can know it was the last.
            self.tell(0, pack(4, self.given))
        for pid, status in ended:
            if pid in self.running:
                self.tell(self.running.pop(pid), pack(4, os.waitstatus_to_exitcode(status)))

    def tell(self, fd: int, data: bytes) -> None:
        try:
            os.write(fd, data)
        except OSError:
            return

    def end_everything(self) -> None:
        if not LINUX:
            kill([-leader for leader in self.leaders.values()], SIGKILL)
        elif os.getpid() != 1:  # the kernel empties a process namespace whose first process ends
            while True:
                try:
                    os.waitpid(-1, os.WNOHANG)
                    kill(descendants(), SIGKILL)
                except ChildProcessError:
                    return
                select.select([], [], [], 0.002)


def join_network(namespace: int, argv: list[str]) -> None:
    """Become `argv` in another jail's network namespace, so that both have one loopback."""
    owner = call("ioctl", namespace, NS_GET_USERNS)
    if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):
        call("setns", owner, 0)
    call("setns", namespace, 0)
    os.close(namespace)
    os.execv(argv[0], argv)


def main() -> None:
    control = _socket.socket(fileno=0)
    landlock, capabilities, program, gated_program, pausing = marshal.loads(receive(0))
    handles, ruleset = [], None
    if LINUX:
        handles = [os.open(f"/proc/self/{name}", os.O_RDONLY) for name in ("mountinfo", "ns/net")]
        call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if program:
        drop_privileges(capabilities)
    diag = None
    if gated_program:  # now, as `socket` may be paused
        diag = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, NETLINK_SOCK_DIAG)
    if landlock:
        ruleset = make_ruleset(*landlock)
        call("syscall", LANDLOCK_RESTRICT_SELF, ruleset, 0)
    server = CommandServer(control)

    def serve() -> None:
        try:
            # Commands descend from this thread and its second Landlock domain. They can signal each
            # other but not the first thread, so `pkill python` does not end their server.
            if ruleset is not None:
                call("syscall", LANDLOCK_RESTRICT_SELF, ruleset, 0)
            # The first thread's calls are not paused, so it can end the rest once elelem has gone.
            listeners = listen(*pausing) if pausing else []
            if listeners and diag:
                listeners.append(diag.detach())
            if program:
                add_filter(gated_program if listeners and diag else program)
            rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, pack(4, *handles, *listeners))]
            control.sendmsg([b"!"], rights if handles else [])
            for listener in listeners:  # so that writes fail, and do not hang, once elelem has gone
                os.close(listener)
            server.serve()
        finally:
            errands.put(None)

    _thread.start_new_thread(serve, ())
    while errand := errands.get():
        errand()
    server.end_everything()
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[1:]:
        join_network(int(sys.argv[1]), sys.argv[2:])
    main()
