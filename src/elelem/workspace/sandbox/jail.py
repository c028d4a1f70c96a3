"""elelem's end of a jail: one confined command server, which starts commands cheaply."""

import contextlib
import functools
import marshal
import os
import select
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.sandbox import listener, seccomp
from elelem.workspace.sandbox.policy import COMMAND_SERVER, Policy
from elelem.workspace.sandbox.socket_gate import SocketGate
from elelem.workspace.sandbox.write_watch import WriteWatch

_PATIENCE = 60  # seconds; a command server answers in milliseconds unless it is broken
_CAP_DAC_OVERRIDE = 1 << 1


class Jail:
    def __init__(
        self,
        backend: str,
        policy: Policy,
        env: Mapping[str, str],
        loopback: int | None = None,
        handlers: Sequence[listener.CallHandler] = (),
    ) -> None:
        """Start a command server. `loopback` is the `network_namespace` of a jail to share.

        The `handlers` get the calls that they pause, in order, where calls can be paused.
        """
        self.backend, self.policy, self.env = backend, policy, env
        self._given = self._finished = 0
        self._handles: list[int] = []
        self._faults: set[str] = set()
        self.handlers: Sequence[listener.CallHandler] = ()
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_PATIENCE)
        gate = next((each for each in handlers if isinstance(each, SocketGate)), None)
        with theirs, contextlib.ExitStack() as cleanup:
            argv, inherited, plan = _launch(backend, policy, loopback, cleanup, gated=bool(gate))
            try:
                self._process = subprocess.Popen(
                    argv,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    cwd="/",
                    env=env,
                    pass_fds=inherited,
                    start_new_session=True,
                )
            except OSError as error:
                self._control.close()
                raise WorkspaceError(f"{argv[0]}: {error.strerror}") from None
        ready, pausing = b"", None
        if (
            handlers
            and backend in ("bubblewrap", "landlock")
            and not listener.obstacle(trial=False)
        ):
            pausing = seccomp.pausing_program(p for handler in handlers for p in handler.pauses)
        with contextlib.suppress(OSError):
            self._control.sendall(_frame((*plan, pausing)))
            ready, self._handles, _, _ = socket.recv_fds(self._control, 1, 4)
        assert self._process.stderr
        with self._process.stderr as complaints:
            if not ready:
                self.close()
                os.set_blocking(complaints.fileno(), False)
                lines = (complaints.read() or b"").decode(errors="replace").splitlines()
                raise WorkspaceError(lines[-1] if lines else f"{argv[0]} did not start")
        self._control.setblocking(False)
        self._mounts = select.poll()
        for handle in self._handles:
            os.set_inheritable(handle, False)
        if backend == "bubblewrap":
            self._mounts.register(self._handles[0], select.POLLPRI)
        self._remounted = False
        self.handlers = handlers if self._handles[2:] else ()
        if self.handlers:
            if gate:
                gate.look_through(self._handles.pop())
            listener.serve(self._handles.pop(), self._process.pid, handlers, self._faults)

    def take_refusals(self) -> list[listener.Refusal]:
        """Those since the last call."""
        found = [each for handler in self.handlers for each in handler.take_refusals()]
        while self._faults:
            found.append(listener.Refusal(self._faults.pop()))
        return found

    @property
    def watch(self) -> WriteWatch | None:
        return next((each for each in self.handlers if isinstance(each, WriteWatch)), None)

    @property
    def gate(self) -> SocketGate | None:
        return next((each for each in self.handlers if isinstance(each, SocketGate)), None)

    @property
    def top(self) -> int:
        """The process from which all others here descend."""
        return self._process.pid

    @property
    def has_own_network(self) -> bool:
        return self.backend == "bubblewrap" and not self.policy.network

    def make_socket(self, family: int) -> socket.socket:
        """A TCP socket in this jail's network namespace."""
        channel, theirs = socket.socketpair()
        with channel:
            channel.settimeout(_PATIENCE)
            with theirs:
                socket.send_fds(self._control, [bytes([family])], [theirs.fileno()])
            if not (made := socket.recv_fds(channel, 1, 1)[1]):
                raise OSError("no socket could be made in its network namespace")
        os.set_inheritable(made[0], False)
        return socket.socket(fileno=made[0])

    @property
    def network_namespace(self) -> int:
        return self._handles[1]

    @property
    def intact(self) -> bool:
        """False once the command server or a mount is gone, as when a file is replaced outside."""
        self._remounted |= bool(self._mounts.poll(0))
        return not self._remounted and self._process.poll() is None

    @property
    def idle(self) -> bool:
        """Whether every process that was started here has ended."""
        with contextlib.suppress(OSError):
            while len(report := self._control.recv(4)) == 4:
                (self._finished,) = struct.unpack("i", report)
        return self._finished == self._given or self._process.poll() is not None

    def spawn(
        self, argv: Sequence[str], cwd: str, variables: Mapping[str, str | None]
    ) -> tuple[socket.socket, int]:
        """Start a command, and return its channel and the pipe that has its output."""
        channel, theirs = socket.socketpair()
        output, sink = os.pipe()
        channel.settimeout(_PATIENCE)
        try:
            with theirs:
                socket.send_fds(self._control, [b"!"], [theirs.fileno(), sink])
            self._given += 1
            channel.sendall(_frame((list(argv), cwd, dict(variables))))
        except OSError as error:
            channel.close()
            os.close(output)
            raise WorkspaceError(
                f"The command could not be started ({error}). Try again."
            ) from None
        finally:
            os.close(sink)
        return channel, output

    def close(self) -> None:
        """End every process in the jail, and wait until they have gone."""
        with self._control, contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        if self._process.poll() is None:
            try:
                self._process.wait(2)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
        if self.gate:
            self.gate.close()
        while self._handles:
            os.close(self._handles.pop())


def _frame(value: object) -> bytes:
    data = marshal.dumps(value)  # type: ignore[arg-type]
    return struct.pack("i", len(data)) + data


def _launch(
    backend: str,
    policy: Policy,
    loopback: int | None,
    cleanup: contextlib.ExitStack,
    *,
    gated: bool,
) -> tuple[list[str], list[int], tuple[object, int, bytes, bytes]]:
    """The command server's arguments, the descriptors it needs, and how it confines itself."""
    server = [os.path.realpath(sys.executable), "-I", "-S", COMMAND_SERVER]
    if backend == "none":
        return server, [], (None, 0, b"", b"")
    if backend == "seatbelt":
        from elelem.workspace.sandbox import seatbelt

        return seatbelt.arguments(policy) + server, [], (None, 0, b"", b"")

    from elelem.workspace.sandbox import bubblewrap, landlock

    capabilities = _CAP_DAC_OVERRIDE if policy.overrides_ownership else 0
    program = functools.partial(
        seccomp.program,
        internet=policy.network or policy.on_trial or backend == "bubblewrap",
        unix=landlock.abi() >= landlock.SOCKET_ABI,
        chmod=not (policy.read_only and backend == "landlock") or listener.can_pause(),
        has_mounts=backend == "bubblewrap",
    )
    programs = program(), program(gated=True) if gated else b""  # the second needs a listener
    if backend == "landlock":
        return server, [], (landlock.ruleset(policy), capabilities, *programs)

    options = bubblewrap.arguments(policy, new_network=not policy.network and loopback is None)
    file = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(b"".join(os.fsencode(option) + b"\0" for option in options))
    file.seek(0)
    argv, inherited = [bubblewrap.program(), "--args", str(file.fileno()), *server], [file.fileno()]
    if loopback is not None and not policy.network:
        argv, inherited = [*server, str(loopback), *argv], [*inherited, loopback]
    return argv, inherited, (landlock.socket_ruleset(policy), capabilities, *programs)
