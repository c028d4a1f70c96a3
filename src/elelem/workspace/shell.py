"""Runs commands in the workspace, confined by the kernel. docs/security.md says what holds."""

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy as shallow_copy
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import SharedWithCommands, Workspace
from elelem.workspace.receipts import RECORDS_FOLDER

if TYPE_CHECKING:
    from elelem.workspace.copies.description import CopyDescription
    from elelem.workspace.kept_output import CutOutput
    from elelem.workspace.network.gatekeeper import Gatekeeper
    from elelem.workspace.network.ticket import Ticket
    from elelem.workspace.processes import Process
    from elelem.workspace.sandbox.jail import Jail
    from elelem.workspace.sandbox.jail_pool import JailPool
    from elelem.workspace.sandbox.trial import Trial
    from elelem.workspace.sandbox.write_watch import WriteObserver

__all__ = ["CommandResult", "Grant", "Shell"]

COMMAND_LIMIT = 128 * 1024 - 1  # bytes: Linux's limit on one argument
BACKGROUND_LIMIT = 32
ENDED_WITH_ITS_SANDBOX = "The command ended along with its sandbox."
_POLL_SECONDS = 0.02
_ONLY_THE_PROXY = (
    "While a rule denies or asks about a host, even --network leads only through $HTTPS_PROXY. "
    "The user can approve the command as unconfined."
)


class Grant(msgspec.Struct, frozen=True):
    """What one command may use beyond the usual: the network, and paths to read and write.

    With `beyond_undo` it may destroy what undo cannot keep. `hosts` are as --allow-host takes them.
    With `unconfined` it runs outside the sandbox, with the user's variables for git and ssh.
    """

    network: bool = False
    paths: tuple[Path, ...] = ()
    beyond_undo: bool = False
    hosts: tuple[str, ...] = ()
    unconfined: bool = False


class CommandResult(msgspec.Struct, frozen=True):
    """How a command ended, or how far it has got, and what it printed."""

    status: int | None  # None if it is still running, or was stopped; 128 + N for signal N
    output: str  # both streams, in order, as plain text; the start and the end if it was long
    timed_out: bool = False
    running: bool = False
    blocked: Grant | None = None  # what the sandbox seems to have refused, if that can be granted
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether the command exited with status 0."""
        return self.status == 0

    def describe(self) -> str:
        """The output, and whatever else its reader needs to know."""
        state = [f"Exit status {self.status}."] if self.status else []
        state += ["Still running."] if self.running else []
        remarks = [f"[{remark}]" for remark in (*state, *self.notes)]
        return "\n".join([self.output.rstrip("\n") or "(no output)", *remarks])


class _Job(msgspec.Struct):
    command: str
    process: "Process"
    jail: "Jail"
    cwd: str
    ticket: "Ticket | None"
    unconfined: bool
    stopped: bool = False


class _SharedByForks:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace  # the first shell's, whose rules the sandbox enforces
        workspace.with_commands.repository = functools.cache(
            functools.partial(_repository, workspace.root)
        )
        self.jail_pool: JailPool | None = None
        self.close_jail_pool: Callable[[], list[str] | None] = list
        self.jobs: dict[int, _Job] = {}
        self.notes: list[str] = []
        self.spare_trials: list[Trial] = []
        self.apart: list[weakref.ref[_SharedByForks]] = []  # those that the observer hears too
        self.censored: list[str] = []  # lines that the latest command could read, though denied

    def observed_pools(self) -> "list[JailPool]":
        """Any thread may call this."""
        others = filter(None, (each() for each in self.apart))
        pools = [pool for other in others for pool in other.observed_pools()]
        return [own, *pools] if (own := self.jail_pool) else pools


class Shell:
    """The commands of one conversation. Everything that they start ends with it, or with elelem.

    `cache_dir` is where tools keep their caches between conversations. The variables in
    `secret_names` are kept from commands, as are all that look like keys but `passed_names`.
    Without `network`, commands reach only `hosts`, which are as --allow-host takes them.
    A Session passes an `observer`, which keeps what commands are about to replace.
    """

    def __init__(
        self,
        workspace: Workspace,
        *,
        sandbox: bool = True,
        network: bool = False,
        hosts: Collection[str] = (),
        cache_dir: Path | None = None,
        backend: str | None = None,
        secret_names: Collection[str] = (),
        passed_names: Collection[str] = (),
        observer: "WriteObserver | None" = None,
    ) -> None:
        self.workspace, self.sandbox, self.network = workspace, sandbox, network
        self.hosts = tuple(hosts)
        self.gatekeeper: Callable[[], Gatekeeper] | None = None  # a Session's rules and questions
        self._cache_dir, self._asked_for = cache_dir, backend
        self._secret_names, self._passed_names = secret_names, passed_names
        self._observer, self._shared = observer, _SharedByForks(workspace)
        self._own_env: Mapping[str, str] | None = None
        self._repairs = True
        self._cut_outputs: dict[str, CutOutput] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def fork(
        self, workspace: Workspace, *, cut_outputs: "dict[str, CutOutput] | None" = None
    ) -> Self:
        """The same sandbox and background commands, starting from `workspace.cwd`.

        `workspace` is a fork of this shell's. Closing either shell closes both.
        A Session passes `cut_outputs`, which is given the whole of each output that is cut.
        """
        fork = shallow_copy(self)
        fork.workspace, fork._cut_outputs = workspace, cut_outputs
        return fork

    def apart(
        self,
        name: str,
        *,
        env: Mapping[str, str],
        readable: Sequence[Path] = (),
        hosts: Sequence[str] = (),
        servers: Sequence[str] = (),
        lasting: bool = False,
    ) -> Self:
        """The same rules and grants in another sandbox, for a program that has secrets of its own.

        It gets all of `env`, and shares no process, $TMPDIR or cache with this shell's commands.
        It also reaches `hosts`, and `servers`, which are HOST:PORT and may be private.
        A `lasting` one runs beside the user's own work, so no change is put down to it.
        """
        from elelem.workspace.network.gatekeeper import Unattended

        other = self.fork(self.workspace.fork())
        other.workspace.readable_dirs = [*self.workspace.readable_dirs, *readable]
        other.workspace.with_commands = SharedWithCommands()
        other._shared, other._own_env = _SharedByForks(other.workspace), env
        other._observer = None if lasting else self._observer
        other._repairs = not lasting
        if not lasting:
            alive = (each for each in self._shared.apart if each())
            self._shared.apart = [*alive, weakref.ref(other._shared)]
        if self._cache_dir:
            other._cache_dir = self._cache_dir.with_name(f"{self._cache_dir.name}-{name}")
        other.hosts = (*self.hosts, *hosts, *servers)
        other.gatekeeper = lambda: Unattended(self._gatekeeper(), servers)
        return other

    @property
    def passed_names(self) -> Collection[str]:
        """The variables that commands get although they look like keys."""
        return self._passed_names

    @property
    def backend(self) -> str:
        """bubblewrap, landlock, seatbelt or none."""
        return self._choose()[0] if self.sandbox else "none"

    @property
    def confined(self) -> bool:
        return self.backend != "none"

    @property
    def problem(self) -> str:
        """Why better back ends than the one in use do not work here."""
        return self._choose()[1]

    def warning(self) -> str:
        """What a command that may write could do here, though the sandbox should refuse it."""
        if self.backend != "landlock" or not (path := self._jail_pool.exposed_secret()):
            return ""
        from elelem.workspace.sandbox.listener import obstacle

        return (
            f"This command could read {self.workspace.display(path)}, which is denied: Landlock "
            f"needs to pause commands to refuse that, and here it cannot ({obstacle()}). "
            "To end these questions, install bubblewrap, or move the file out of the project."
        )

    @property
    def tmp(self) -> Path:
        """A private folder that commands can write to, even read-only ones, at this very path."""
        return Path(self._jail_pool.tmp)

    async def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: float,
        read_only: bool = False,
        grant: Grant | None = None,
        cwd: Path | None = None,
        on_output: Callable[[str], None] | None = None,
        patience: float | None = None,
    ) -> CommandResult:
        """Run a line of bash, or a program and its arguments, until it exits or time runs out.

        What it leaves running goes on. A timeout or a cancellation ends all that it started.
        `on_output` is given every piece of output, however much there is.
        With `patience`, time also runs out once it has printed nothing for that many seconds.
        """
        job = await self._spawn(command, read_only, grant, cwd)
        questions = self._jail_pool.network.proxy.questions
        try:
            async with questions.attended(job.ticket) if job.ticket else contextlib.nullcontext():
                in_time = await job.process.wait(
                    timeout, on_output, questions.seconds_asking, patience
                )
        finally:
            self._shared.notes += self._jail_pool.repair() if self._shared.jail_pool else []
        return self._ended(job, timeout, in_time, patience)

    async def look(
        self, command: str, *, timeout: float, on_output: Callable[[str], None] | None = None
    ) -> CommandResult | None:
        """Run a line of bash on a read-only project with no network, if it does nothing but look.

        None if it tried to do more, and was stopped there; or if that cannot be told here.
        """
        from elelem.workspace.sandbox import trial

        if self.backend not in ("bubblewrap", "landlock"):
            return None
        if not self._jail_pool.is_idle and trial.looks_at_processes(command):
            return None
        spare = self._shared.spare_trials
        this = spare.pop() if spare else trial.Trial()
        try:
            job = await self._spawn(command, True, None, None, this)
            in_time = await this.follow(job.process, job.jail, timeout, on_output)
            earlier_notes, self._shared.notes = self._shared.notes, []
            result = None if this.has_failed else self._ended(job, timeout, in_time)
            if result and not (result.blocked or this.missed_something(result.output)):
                return msgspec.structs.replace(result, notes=(*earlier_notes, *result.notes))
            self._shared.notes += earlier_notes
            this.clear_scratch()
        except trial.CannotWatch:
            pass
        finally:
            spare.append(this)
        return None

    async def start(
        self,
        command: str | Sequence[str],
        *,
        read_only: bool = False,
        grant: Grant | None = None,
        cwd: Path | None = None,
    ) -> int:
        """Start a command in the background, and return its number for `read` and `stop`."""
        if len(self.background) >= BACKGROUND_LIMIT:
            raise WorkspaceError(
                f"{BACKGROUND_LIMIT} commands are running already. Stop one first."
            )
        job = await self._spawn(command, read_only, grant, cwd)
        job.process.detach()
        self._shared.jobs[number := len(self._shared.jobs) + 1] = job
        return number

    @property
    def background(self) -> dict[int, str]:
        """The background commands that are still running, by number."""
        return {n: job.command for n, job in self._shared.jobs.items() if job.process.running}

    def command_of(self, number: int) -> str:
        return self._job(number).command

    def read(self, number: int) -> CommandResult:
        """What a background command has printed since it was last read, and its state."""
        job = self._job(number)
        self._shared.notes += self._jail_pool.repair()
        return self._result(job)

    async def wait(self, number: int, *, timeout: float) -> CommandResult:
        """`read`, once the command has ended or time has run out. Questions about hosts are put."""
        import asyncio

        process, questions = self._job(number).process, self._jail_pool.network.proxy.questions
        now = asyncio.get_running_loop().time
        deadline = now() + timeout - questions.seconds_asking()
        async with questions.attended(None):
            while process.running and now() < deadline + questions.seconds_asking():
                await asyncio.sleep(_POLL_SECONDS)
        return self.read(number)

    def stop(self, number: int) -> CommandResult:
        """End a background command and all that it started, and return its last output."""
        job = self._job(number)
        if job.process.running:
            job.stopped = True
            self._shared.notes.append("Stopped.")
        job.process.stop()
        job.process.close()
        return self.read(number)

    def denied_files(self) -> set[str]:
        """The files and folders denied to reading that the sandbox has found."""
        return pool.denied() if (pool := self._shared.jail_pool) else set()

    def files_held_open(self) -> set[bytes]:
        """The files that running commands have open for writing, where writes are watched."""
        return {path for pool in self._shared.observed_pools() for path in pool.files_held_open()}

    @property
    def may_be_writing(self) -> bool:
        """Whether a change that the observer has heard of may have yet to be made."""
        return any(pool.may_be_writing for pool in self._shared.observed_pools())

    @property
    def runs_unwatched(self) -> bool:
        """Whether a command is running whose writes are not watched."""
        return any(pool.runs_unwatched for pool in self._shared.observed_pools())

    def without_denied_lines(self, text: str) -> str:
        """Filter what the latest command wrote elsewhere, as its output was filtered."""
        from elelem.workspace.sandbox.output_filter import without

        return without(text, self._shared.censored)

    def repair(self) -> list[str]:
        """Undo what commands still running have done to protected paths; return unread notes."""
        notes, self._shared.notes = self._shared.notes, []
        return notes + (self._shared.jail_pool.repair() if self._shared.jail_pool else [])

    @contextlib.contextmanager
    def own_changes(self, folder: str = RECORDS_FOLDER) -> Iterator[None]:
        """For elelem's own writes to a protected folder of the project, while commands may run."""
        self._shared.notes = self.repair()
        try:
            yield
        finally:
            if self._shared.jail_pool:
                own = str(self.workspace.root / folder)
                self._shared.notes += self._shared.jail_pool.repair(excused=own)

    def end_commands(self) -> None:
        """End everything that was started, but keep `tmp`."""
        if self._shared.jail_pool:
            self._shared.jail_pool.close_jails()

    def close(self) -> list[str]:
        """End everything that was started, and return the notes that nobody has read."""
        notes, self._shared.notes = self._shared.notes, []
        if self._shared.jail_pool:
            self._shared.jail_pool = None
            notes += self._shared.close_jail_pool() or []
        while self._shared.jobs:
            self._shared.jobs.popitem()[1].process.close()
        return notes

    @property
    def _jail_pool(self) -> "JailPool":
        if self._shared.jail_pool is None:
            from elelem.workspace.sandbox import environment, jail_pool

            env = environment.scrubbed(os.environ, self._secret_names, self._passed_names)
            if (own := self._own_env) is not None:
                env = environment.scrubbed(own, (), own)
            self._shared.jail_pool = jail_pool.JailPool(
                self._shared.workspace, env, self._cache_dir, self._observer, self._passed_names
            )
            self._shared.jail_pool.repairs = self._repairs
            self._shared.close_jail_pool = weakref.finalize(
                self._shared, self._shared.jail_pool.close
            )
        return self._shared.jail_pool

    def _choose(self) -> tuple[str, str]:
        from elelem.workspace.sandbox.backends import choose

        return choose(self._asked_for)

    def _job(self, number: int) -> _Job:
        if number not in self._shared.jobs:
            running = ", ".join(map(str, self.background)) or "none"
            raise WorkspaceError(f"There is no background command {number}. Running: {running}.")
        return self._shared.jobs[number]

    async def _spawn(
        self,
        command: str | Sequence[str],
        read_only: bool,
        grant: Grant | None,
        cwd: Path | None,
        trial: "Trial | None" = None,
    ) -> _Job:
        from elelem.workspace.processes import Process

        argv, folder = _argv(command), os.path.abspath(cwd or self.workspace.cwd)
        if copy := self.workspace.private_copy:
            argv, folder = _argv(self._in_copy(command, copy)), copy.translate(folder)
        if not os.path.isdir(folder):
            raise WorkspaceError(f"The folder {folder} no longer exists. Change to another.")
        pool, backend = self._jail_pool, "none"
        granted = [os.path.realpath(path) for path in grant.paths] if grant else []
        unconfined = bool(grant and grant.unconfined) and not read_only
        if (self.sandbox and not unconfined) or read_only:
            backend, problem = self._choose()
            if backend == "none":
                steps = ["leave out --plan"] * read_only + ["pass --no-sandbox"] * self.sandbox
                raise WorkspaceError(
                    f"There is no sandbox here ({problem}). "
                    f"Install bubblewrap, or {' and '.join(steps)} to run commands unconfined."
                )
            for path in filter(pool.is_secret, granted):
                raise WorkspaceError(f"{path} is secret, and cannot be granted to a command.")
            for path in filter(copy.is_original, granted) if copy else ():
                raise WorkspaceError(f"{path} cannot be granted to a command in a private copy.")
            for path in () if read_only else granted:
                with contextlib.suppress(OSError):  # a tool's own folder, on its first run
                    os.makedirs(path, 0o700)
            await pool.survey(granted)
            if pool is not self._shared.jail_pool:
                raise WorkspaceError("The shell was closed before the command started.")
            self._shared.notes += pool.check()
        else:  # it would run what a background command has planted
            self._shared.notes += pool.repair()
        gatekeeper, hosts = self._gatekeeper(), _checked(*self.hosts, *grant.hosts if grant else ())
        everything = not read_only and (self.network or bool(grant and grant.network))
        network = everything and not gatekeeper.restricts
        text = command if isinstance(command, str) else " ".join(command)
        must_keep = not (grant and grant.beyond_undo)
        try:
            if trial:
                jail = pool.enter_on_trial(backend, trial)
                argv = trial.begin(jail, argv, pool.cache)
            elif unconfined:
                jail = pool.enter_as_the_user()
            else:
                jail = pool.enter(
                    backend, granted, network=network, read_only=read_only, must_keep=must_keep
                )
            ticket, variables = None, dict[str, str | None]()
            if backend != "none" and not trial:
                argv = pool.network.seeding(argv, folder)
                ticket, variables = pool.network.admit(
                    text, jail, gatekeeper, hosts, everything=everything
                )
        except OSError as error:
            raise WorkspaceError(f"The sandbox could not be set up: {error}.") from None
        if self._observer and not (jail.watch or read_only):
            await self._observer.before_unwatched_command()
        censored = self._shared.censored = pool.exposed_lines(jail)
        keeps_whole = self._cut_outputs is not None
        process = Process(*jail.spawn(argv, folder, variables), censored, keeps_whole=keeps_whole)
        return _Job(text, process, jail, folder, ticket, unconfined)

    def _gatekeeper(self) -> "Gatekeeper":
        from elelem.workspace.network.gatekeeper import Gatekeeper

        return (self.gatekeeper or Gatekeeper)()

    def _in_copy(self, command: str | Sequence[str], copy: "CopyDescription") -> str | list[str]:
        from elelem.workspace.copies.command_lines import for_copy

        meant, has_other_paths = for_copy(command, copy)
        if has_other_paths:
            self._shared.notes.append("Paths into the project were changed to lead to this copy.")
        return meant

    def _ended(
        self, job: _Job, timeout: float, in_time: bool, patience: float | None = None
    ) -> CommandResult:
        if not in_time:
            job.stopped = True
            limit = (
                f"{patience:g} s with no output" if job.process.fell_silent else f"{timeout:g} s"
            )
            self._shared.notes.append(f"Timed out after {limit}, and was stopped.")
        return self._result(job, timed_out=not in_time)

    def _result(self, job: _Job, timed_out: bool = False) -> CommandResult:
        from elelem.workspace.sandbox.policy import secrets
        from elelem.workspace.sandbox.refusals import explain

        running = job.process.running
        output, whole = job.process.take_output()
        if whole and self._cut_outputs is not None:
            from elelem.workspace.kept_output import CutOutput

            hide = job.process.without_denied_lines
            self._cut_outputs[output] = CutOutput(whole, job.command, hide, job.unconfined)
        status = None if job.stopped or running else job.process.status
        notes, self._shared.notes = self._shared.notes, []
        if status is None and not (job.stopped or running):
            notes.append(ENDED_WITH_ITS_SANDBOX)
        blocked = None
        if job.jail.backend != "none" and self._shared.jail_pool:
            refusals = job.jail.take_refusals()
            told, hosts = self._shared.jail_pool.network.proxy.report(job.ticket, running)
            network, folders, more = explain(
                output,
                job.cwd,
                job.jail,
                failed=status != 0 and not any(each.beyond_undo for each in refusals),
                is_secret=self._shared.jail_pool.is_secret,
                objection=self._shared.jail_pool.objection,
                closed=functools.partial(secrets, self._shared.workspace),
                is_explained=bool(refusals or told),
            )
            more += self._shared.jail_pool.git.notes(job.command, output)
            notes += dict.fromkeys([*told, *more, *(refusal.note for refusal in refusals)])
            folders += [path for refusal in refusals for path in refusal.paths]
            network |= any(refusal.network for refusal in refusals)
            if network and job.ticket and job.ticket.gatekeeper.restricts:
                network = False
                notes.append(_ONLY_THE_PROXY)
            grant = Grant(
                network,
                tuple(map(Path, dict.fromkeys(folders))),
                any(refusal.beyond_undo for refusal in refusals),
                hosts=hosts,
            )
            if grant != Grant() and (job.jail.policy.on_trial or not job.jail.policy.read_only):
                blocked = grant
        return CommandResult(status, output, timed_out, running, blocked, tuple(notes))


def _repository(root: Path) -> list[Path]:
    from elelem.workspace.sandbox.policy import repository

    return [Path(found[0])] if (found := repository(str(root))) else []


def _checked(*hosts: str) -> tuple[str, ...]:
    for host in hosts:
        from elelem.workspace.network.hosts import parse_pattern

        try:
            parse_pattern(host)
        except ValueError as error:
            raise WorkspaceError(f"{error}.") from None
    return hosts


def _argv(command: str | Sequence[str]) -> list[str]:
    if isinstance(command, str):
        if sys.platform == "darwin":
            from elelem.workspace.bash_syntax import for_old_bash

            command = for_old_bash(command)
        argv = ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", "--", command]
    else:
        argv = list(command)
    try:
        encoded = b"".join(map(os.fsencode, argv[-1:] if isinstance(command, str) else argv))
    except UnicodeError:
        encoded = b"\0"
    if b"\0" in encoded or not (argv and argv[0]):
        raise WorkspaceError(
            "That is not a command: it is empty, or has a NUL or broken character."
        )
    if len(encoded) > COMMAND_LIMIT:
        raise WorkspaceError("The command is over 128 KiB. Write it to a file, and run that.")
    return argv
