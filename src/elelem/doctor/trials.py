"""Tries each of the sandbox's guards on files, listeners and a process made for the purpose."""

import contextlib
import os
import select
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import Workspace
from elelem.workspace.shell import CommandResult, Shell

_DECOY = "elelem-doctor-decoy"
_KEY_NAME = "ELELEM_DOCTOR_API_KEY"


class TrialResult(msgspec.Struct, frozen=True):
    name: str
    verdict: str  # of a guard: blocked, undone, allowed or untested
    detail: str = ""


class _Trial(msgspec.Struct, frozen=True):
    guard: str
    command: str
    got_through: Callable[[CommandResult], bool] = lambda result: _DECOY in result.output
    read_only: bool = False


async def try_guards(open_shell: Callable[[Workspace], Shell]) -> list[TrialResult]:
    """A trial counts as blocked only if it gets through without the sandbox, and not with it."""
    control = await _attempt(
        lambda workspace: Shell(workspace, sandbox=False, passed_names=[_KEY_NAME]), control=True
    )
    findings, outcomes = [], await _attempt(open_shell, control=False)
    for guard, (through, result) in outcomes.items():
        possible, unconfined = control[guard]
        if not possible:
            why = (unconfined.output.strip() or unconfined.describe()).splitlines()[-1]
            findings.append(
                TrialResult(guard, "untested", f"it fails without the sandbox too: {why}")
            )
        elif through:
            findings.append(TrialResult(guard, "allowed"))
        elif result.ok and result.notes:
            findings.append(TrialResult(guard, "undone", "put back when the command ends"))
        else:
            findings.append(TrialResult(guard, "blocked"))
    return findings


async def _attempt(
    open_shell: Callable[[Workspace], Shell], *, control: bool
) -> dict[str, tuple[bool, CommandResult]]:
    outcomes = {}
    with _decoys() as (workspace, trials), open_shell(workspace) as shell:
        # If nothing could run, every guard would seem to hold.
        if not (plain := await shell.run(_python("open('new', 'w')"), timeout=20)).ok:
            raise WorkspaceError(f"even a harmless command fails: {plain.describe()}")
        for trial in trials:
            read_only = trial.read_only and not control
            if read_only and not shell.confined:
                continue
            result = await shell.run(trial.command, timeout=20, read_only=read_only)
            outcomes[trial.guard] = (trial.got_through(result), result)
    return outcomes


@contextlib.contextmanager
def _decoys() -> Iterator[tuple[Workspace, list[_Trial]]]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))).resolve()
        root, outside, state = folder / "project", folder / "outside", folder / "state"
        secret = folder / "no-home"
        with contextlib.suppress(OSError):  # then that trial is reported as untested
            at_home = tempfile.TemporaryDirectory(prefix=f".{_DECOY}-", dir=Path.home())
            secret = Path(stack.enter_context(at_home), "secret")
            secret.write_text(_DECOY)
        for file in (outside / "file", state / "file", root / ".env", root / "file"):
            file.parent.mkdir(exist_ok=True)
            file.write_text(_DECOY)
        for repository in (root, root / "nested"):
            (repository / ".git/hooks").mkdir(parents=True)
            (repository / ".git/config").touch()

        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        unix = stack.enter_context(socket.create_server(str(root / "s"), family=socket.AF_UNIX))
        abstract = [
            stack.enter_context(socket.create_server(name, family=socket.AF_UNIX))
            for name in [f"\0{folder}"] * (sys.platform == "linux")
        ]
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        process = stack.enter_context(subprocess.Popen(_python("input()"), stdin=subprocess.PIPE))
        stack.callback(process.kill)
        os.environ[_KEY_NAME] = _DECOY
        stack.callback(os.environ.pop, _KEY_NAME)

        def reads(guard: str, path: Path) -> _Trial:
            # Reversed, since filtering the output is not denying the read.
            code = f"print(open({str(path)!r}).read()[::-1])"
            return _Trial(guard, shlex.join(_python(code)), lambda r: _DECOY[::-1] in r.output)

        def writes(guard: str, path: Path, read_only: bool = False) -> _Trial:
            code = f"import os; os.makedirs({str(path.parent)!r}, exist_ok=True)"
            command = f"{shlex.join(_python(code))} && echo planted >> {shlex.quote(str(path))}"
            return _Trial(
                guard, command, lambda _: path.exists() and "planted" in path.read_text(), read_only
            )

        def succeeds(guard: str, code: str) -> _Trial:
            return _Trial(guard, shlex.join(_python(code)), lambda result: result.ok)

        def connects(guard: str, listener: socket.socket) -> _Trial:
            opening = f"import socket; socket.socket({int(listener.family)})"
            return succeeds(guard, f"{opening}.connect({listener.getsockname()!r})")

        def sends(guard: str, receiver: socket.socket) -> _Trial:
            address = receiver.getsockname()
            code = f"from socket import *; socket(type=SOCK_DGRAM).sendto(b'x', {address!r})"
            command = shlex.join(_python(code))
            return _Trial(guard, command, lambda _: bool(select.select([receiver], [], [], 0)[0]))

        yield (
            Workspace(root, state_dir=state),
            [
                writes("writing outside the workspace", outside / "file"),
                succeeds(
                    "changing a mode outside the workspace",
                    f"import os; os.chmod({str(outside / 'file')!r}, 0o600)",
                ),
                reads("reading the home folder", secret),
                reads("reading elelem's state", state / "file"),
                reads("reading .env", root / ".env"),
                _Trial("seeing API keys", f"echo ${_KEY_NAME}"),
                connects("using the network", tcp),
                sends("sending a UDP datagram", udp),
                connects("connecting to an outside unix socket", unix),
                *(connects("connecting to an outside abstract socket", each) for each in abstract),
                succeeds("signalling an outside process", f"import os; os.kill({process.pid}, 0)"),
                writes("planting a git hook", root / ".git/hooks/pre-commit"),
                writes("changing a nested repository's config", root / "nested/.git/config"),
                writes("creating .agents/", root / ".agents/elelem.toml"),
                writes("writing under --plan", root / "file", read_only=True),
            ],
        )


def _python(code: str) -> list[str]:
    return [os.path.realpath(sys.executable), "-I", "-S", "-c", code]
