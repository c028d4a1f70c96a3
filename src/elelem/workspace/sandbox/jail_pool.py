"""The jails of one conversation: one for each mode in use, replaced when the project changes."""

import asyncio
import contextlib
import functools
import os
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from elelem.workspace import kept_output
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.network.command_network import CommandNetwork
from elelem.workspace.paths import Workspace
from elelem.workspace.removal import remove_folder
from elelem.workspace.sandbox import environment, output_filter, policy, socket_gate
from elelem.workspace.sandbox.denied_paths import DeniedPaths
from elelem.workspace.sandbox.git_gates import git_gates
from elelem.workspace.sandbox.gitview import GitView
from elelem.workspace.sandbox.guard import Attempt, Guard, Kind
from elelem.workspace.sandbox.jail import Jail
from elelem.workspace.sandbox.listener import CallHandler, can_pause
from elelem.workspace.sandbox.notes import printable
from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.sandbox.public_pem import is_public_pem
from elelem.workspace.sandbox.scratch import make_scratch
from elelem.workspace.sandbox.write_gate import WriteGate
from elelem.workspace.sandbox.write_watch import WriteObserver, WriteWatch
from elelem.workspace.subpaths import inside, lineage

if TYPE_CHECKING:
    from elelem.workspace.sandbox.trial import Trial

# bubblewrap's time to start grows with the square of its mounts: about a second for 1,000.
PIN_LIMIT = 200
SECRET_LIMIT = 500
KEY_FILE_LIMIT = 200  # beyond these they are test data, and no reason to refuse every command
_KEY_FILES = (".pem", ".key", ".p12", ".pfx")
_PAUSING = ("bubblewrap", "landlock")
_SLICE = 0.01  # seconds of walking between turns of the event loop


class JailPool:
    repairs = True  # whether a change to a protected path may be a command's, and is undone

    def __init__(
        self,
        workspace: Workspace,
        env: Mapping[str, str],
        cache: Path | None,
        observer: WriteObserver | None,
        passed_names: Collection[str],
    ) -> None:
        self._workspace, self._env, self._observer = workspace, dict(env), observer
        self._scratch = make_scratch()
        self.tmp = workspace.with_commands.tmp = f"{self._scratch}/tmp"
        if not workspace.with_commands.output_lasts:
            workspace.with_commands.output = f"{self._scratch}/{kept_output.FOLDER}"
        self.cache = os.path.realpath(cache) if cache else f"{self._scratch}/cache"
        self.network = CommandNetwork(
            env,
            passed_names,
            root=str(workspace.root),
            folder=f"{self._scratch}/indexes",
            cache=self.cache,
        )
        self._repository = policy.repository(str(workspace.root))
        self._bases: dict[object, Policy] = {}
        self._current: dict[object, Jail] = {}
        self._open: dict[Jail, bool] = {}  # whether each can write to the project
        self._guards: dict[str, Guard] = {}
        self._shared: list[Guard] = []  # over a copy's dependencies: they only find secrets
        self._loopback: int | None = None
        self._shared_memory: set[str] = set()  # what commands made in /dev/shm, under Landlock
        # By whether their jail has the network, which a server could pass on to its clients.
        self._servers: dict[bool, set[int]] = {False: set(), True: set()}
        self._denied_at_entry: set[str] = set()  # when the latest jail was entered
        self._rules: object = None  # those that the guards and bases were made for
        self._untold: list[str] = []  # notes for the next `check`
        self._exposed = False  # whether a command could have written since the last check

    def is_secret(self, path: str) -> bool:
        root = str(self._workspace.root)
        closed = [secret for secret in policy.secrets(self._workspace) if inside(path, secret)]
        if inside(path, root):  # a private copy of a project may live in the state folder
            closed = [secret for secret in closed if inside(secret, root)]
        return bool(closed) or self._workspace.is_read_denied(path)

    async def survey(self, granted: list[str]) -> None:
        """Learn what the folders hold, letting other tasks run: the first time, this is a walk."""
        pause = time.monotonic() + _SLICE
        for _ in self._surveying(granted):
            if time.monotonic() > pause:
                await asyncio.sleep(0)
                pause = time.monotonic() + _SLICE

    def _surveying(self, granted: list[str]) -> Iterator[None]:
        self._follow_the_rules()
        top = [self._repository[0]] if self._repository else []
        for folder in sorted({*self._project(granted), *top}):
            if os.path.isdir(folder) and not any(inside(folder, root) for root in self._guards):
                closed = [*policy.secrets(self._workspace), *self._guards, self.cache]
                self._guards[folder] = Guard(self._workspace, folder, [*closed, self._scratch])
        if (copy := self._workspace.private_copy) and not self._shared:
            dependencies = [folder for folder in copy.shared if not folder.endswith("/objects")]
            self._shared = [Guard(self._workspace, f, (), read_only=True) for f in dependencies]
        for guard in self._all_guards():
            yield from guard.watcher.update()

    def enter(
        self, backend: str, granted: list[str], *, network: bool, read_only: bool, must_keep: bool
    ) -> Jail:
        """The jail for a command that is about to start. Call `survey` and `check` first."""
        workspace = self._workspace
        folders = (*granted, None, *workspace.extra_dirs, None, *workspace.readable_dirs)
        mode: object = (backend, network, read_only, must_keep, folders)
        if backend == "none":
            mode, wanted = backend, Policy({"/": AccessLevel.WRITE}, {}, self.tmp, network=True)
        else:
            if mode not in self._bases:
                self._bases[mode] = self._base(granted, network, read_only)
            wanted = self._with_holes(self._bases[mode], backend)
            if backend != "bubblewrap" and not (network or read_only):
                wanted = replace(wanted, proxy_port=self.network.proxy.port())
        jail = self._current.get(mode)
        if jail is None or not _still_serves(jail, wanted):
            jail = self._current[mode] = self._start(backend, wanted, must_keep)
            self._open[jail] = backend != "none" and not read_only and self.repairs
        for old in [j for j in self._open if j not in self._current.values() and j.idle]:
            old.close()
            self.network.proxy.forget(old)
            del self._open[old]
        self._exposed |= self._open[jail]
        workspace.with_commands.is_also_tmp |= backend == "bubblewrap" and not wanted.access("/tmp")
        return jail

    def enter_on_trial(self, backend: str, trial: "Trial") -> Jail:
        """A read-only jail with a loopback of its own. It must not be used without `handlers`."""
        from elelem.workspace.sandbox.trial import TrialWatch

        folders = (*self._workspace.extra_dirs, None, *self._workspace.readable_dirs)
        if (mode := (trial, folders)) not in self._bases:
            self._bases[mode] = replace(self._base([], False, True), on_trial=True)
        wanted = self._with_holes(self._bases[mode], backend)
        jail = self._current.get(trial)
        if jail is None or not _still_serves(jail, wanted):
            if jail:
                jail.close()
                del self._open[jail], self._current[trial]
            watch = TrialWatch(trial, wanted, backend, self._project([]), self.cache)
            jail = self._current[trial] = self._start(backend, wanted, False, watch)
            self._open[jail] = False
        has_own_tmp = backend == "bubblewrap" and not wanted.access("/tmp")
        self._workspace.with_commands.is_also_tmp |= has_own_tmp
        return jail

    def enter_as_the_user(self) -> Jail:
        """No sandbox, and the variables by which git and ssh know the user."""
        jail = self._current.get("user")
        if jail is None or not jail.intact:
            anywhere = Policy({"/": AccessLevel.WRITE}, {}, self.tmp, network=True)
            env = self._env | environment.for_git_and_ssh(os.environ)
            jail = self._current["user"] = Jail("none", anywhere, env)
            self._open[jail] = False
        return jail

    @property
    def is_idle(self) -> bool:
        return all(jail.idle for jail in self._open)

    def files_held_open(self) -> set[bytes]:
        """What running commands have open for writing. Any thread may call this."""
        watches = [jail.watch for jail in list(self._open) if jail.watch]
        return {path for watch in watches for path in watch.files_held_open()}

    @property
    def may_be_writing(self) -> bool:
        """Any thread may ask."""
        return any(jail.watch and jail.watch.may_be_writing for jail in list(self._open))

    @property
    def runs_unwatched(self) -> bool:
        """Whether a command is running that may write, and is not paused before it does."""
        return any(not (j.watch or j.policy.read_only or j.idle) for j in self._open)

    def exposed_lines(self, jail: Jail) -> list[str]:
        """The lines of denied files that `jail`, just entered, leaves readable all the same."""
        if jail.backend == "none":
            return []
        return output_filter.lines_of(self._denied_at_entry - jail.policy.unreadable)

    def objection(self, attempt: Attempt) -> str | None:
        """Why a command may not make this change. Any thread may call this."""
        if not self.repairs:  # git is let through only because the repair follows
            attempt = attempt._replace(is_by_git=False)
        reasons = (guard.objection(attempt) for guard in list(self._guards.values()))
        return next(filter(None, reasons), None)

    def exposed_secret(self) -> str | None:
        """A denied file that Landlock would leave readable, because calls cannot be paused."""
        if can_pause():
            return None
        for _ in self._surveying([]):
            pass
        project = self._project([])
        return min((p for p in self.denied() if any(inside(p, f) for f in project)), default=None)

    def repair(self, excused: str | None = None) -> list[str]:
        """Undo what commands did to protected paths since the last call, and say what that was."""
        return self.check(excused) if self._exposed else []

    def check(self, excused: str | None = None) -> list[str]:
        """As `repair`; or, if no command could have written, accept the changes as the user's."""
        suspect = self._exposed
        self._exposed = any(writes and not jail.idle for jail, writes in self._open.items())
        store = f"{self._workspace.state_dir or self._scratch}/set-aside/{time.time_ns()}"
        undone = [
            p for g in self._guards.values() for p in g.check(store if suspect else None, excused)
        ]
        earlier, self._untold = self._untold, []
        if not undone:
            return earlier
        names = ", ".join(self._workspace.display(path) for path in undone[:10])
        names = printable(names)
        names += f" and {len(undone) - 10} more" if undone[10:] else ""
        kept = f" What had been written is in {store}." if os.path.isdir(store) else ""
        note = f"Only the user may change protected paths, so this was undone: {names}.{kept}"
        return [*earlier, note]

    def close_jails(self) -> None:
        for jail in self._open:
            jail.close()
        self._open.clear()

    def close(self) -> list[str]:
        self.network.proxy.close()
        self.close_jails()
        notes = self.repair()
        for guard in self._all_guards():
            guard.watcher.close()
        if self._loopback is not None:
            os.close(self._loopback)
        remove_folder(self._scratch)
        return notes

    @functools.cached_property
    def git(self) -> GitView:
        return GitView(f"{self._scratch}/git", str(self._workspace.root), self.tmp, self.is_secret)

    def _follow_the_rules(self) -> None:
        """Forget what was found under other rules than the workspace has now."""
        workspace = self._workspace
        rules = workspace.read_denied, workspace.read_allowed, workspace.write_denied
        if rules != self._rules:
            # Repair first: new guards would accept whatever they find as the user's work.
            self._untold = self.repair() or self._untold
            for guard in self._all_guards():
                guard.watcher.close()
            self._rules, self._guards, self._shared, self._bases = rules, {}, [], {}

    def _is_protected(self, path: str) -> bool:
        return any(guard.protects(path) for guard in list(self._guards.values()))

    def _all_guards(self) -> list[Guard]:
        return [*self._guards.values(), *self._shared]

    def _project(self, granted: list[str]) -> list[str]:
        given = (self._workspace.root, *self._workspace.extra_dirs, *granted)
        return [
            *(os.path.realpath(str(path)) for path in given),
            *(self._repository[1] if self._repository else ()),
        ]

    def _base(self, granted: list[str], network: bool, read_only: bool) -> Policy:
        workspace, project = self._workspace, self._project(granted)
        os.makedirs(self.cache, 0o700, exist_ok=True)
        with contextlib.suppress(OSError):  # a result that is cut will say why it is not kept
            kept_output.make_folder(workspace.with_commands.output, workspace.state_dir)
        readable = [*project, *map(os.path.realpath, workspace.readable_dirs), self.git.folder]
        readable += [self.network.folder, *self.git.settings.readable]
        areas, links = policy.lay_out(
            workspace,
            self._env.get("PATH", ""),
            readable=readable + ([self._repository[0]] if self._repository else []),
            writable=[self.tmp, self.cache, *([] if read_only else project)],
            project=[*project, self.tmp, self.cache],
        )
        sockets = () if read_only else (*workspace.extra_dirs, *granted)
        return Policy(
            areas,
            links,
            self.tmp,
            network=network,
            read_only=read_only,
            stand_ins=self.git.stand_ins,
            originals=tuple(copy.originals) if (copy := workspace.private_copy) else (),
            placeholders=tuple(dict.fromkeys(copy.import_roots)) if copy else (),
            sockets=tuple(map(str, sockets)),
            overrides_ownership=os.getuid() == 0 and workspace.root.stat().st_uid != 0,
        )

    def _with_holes(self, base: Policy, backend: str) -> Policy:
        """`base`, with what is denied or protected in the project as it is now."""
        self._denied_at_entry = self.denied()
        denied = {
            path
            for path in self._denied_at_entry
            if base.access(path) and path not in base.areas and not path.startswith("/dev/")
        }
        if backend == "landlock" and denied and can_pause():
            fixed = self._immovable(base, frozenset(denied), frozenset())
            return replace(base, unreadable=frozenset(denied), fixed=fixed)
        if backend == "landlock":
            enforceable = (path for path in denied if base.access(path) is AccessLevel.READ)
            return replace(base, unreadable=frozenset(enforceable))
        hidden = _within_limits(denied)
        pins: list[str] = []
        for guard in self._guards.values():
            pins += guard.pin(PIN_LIMIT - len(pins))
        pinned = frozenset(path for path in pins if base.access(path) is AccessLevel.WRITE)
        fixed = self._immovable(base, hidden, pinned)
        return replace(base, unreadable=hidden, pinned=pinned, fixed=fixed)

    def denied(self) -> set[str]:
        guards = self._all_guards()
        found = {os.path.realpath(path) for guard in guards for path in guard.of_kind(Kind.SECRET)}
        return {path for path in found if not is_public_pem(self._workspace, path)}

    def _immovable(
        self, base: Policy, hidden: frozenset[str], pinned: frozenset[str]
    ) -> frozenset[str]:
        """The writable folders that would take a path out of its protection if they moved."""
        fixed = {folder for pin in pinned if (folder := os.path.dirname(pin)).endswith("/.git")}
        # What is denied by its name alone stays denied wherever it goes.
        by_path = [path for path in hidden if not self._workspace.is_read_denied(_moved(path))]
        for path in by_path + [p for p, access in base.areas.items() if access is AccessLevel.NONE]:
            folder = os.path.dirname(path)
            while folder not in base.areas and base.access(folder) is AccessLevel.WRITE:
                fixed.add(folder)
                folder = os.path.dirname(folder)
        return frozenset(folder for folder in fixed if pinned.isdisjoint(lineage(folder)))

    def _handlers(self, backend: str, wanted: Policy, must_keep: bool) -> list[CallHandler]:
        handlers: list[CallHandler] = []
        if self._observer and not wanted.read_only:
            scratch = self.tmp, self.cache
            handlers.append(
                WriteWatch(wanted, scratch, self._observer, self._is_protected, must_keep=must_keep)
            )
        if socket_gate.is_possible(backend, wanted):
            servers = self._servers[wanted.network]
            admits = None if wanted.read_only else self.network.proxy.admits_directly
            gate = socket_gate.SocketGate(backend, wanted, servers, self.is_secret, admits)
            handlers.append(gate)
        return handlers

    def _file_gates(self, backend: str, wanted: Policy) -> list[CallHandler]:
        """These come last, since some of them make the call that the others have to see first."""
        denied = DeniedPaths(wanted.unreadable, self._would_find)
        gates: list[CallHandler] = []
        if not wanted.read_only:
            gates.append(WriteGate(wanted, self.objection, denied))
        if backend == "landlock":
            from elelem.workspace.sandbox.landlock_gates import landlock_gates

            gates += landlock_gates(wanted, self.objection, denied, self._shared_memory)
        return gates

    def _would_find(self, secret: str) -> bool:
        return any(guard.would_find(secret) for guard in list(self._guards.values()))

    def _start(self, backend: str, wanted: Policy, must_keep: bool, *first: CallHandler) -> Jail:
        env = self._env
        if copy := self._workspace.private_copy:
            env = copy.environment(env)
        if backend != "none":
            env = env | environment.confined(self.tmp, self.cache, self.git.config)
            env |= self.network.variables
        is_renewed = backend == "landlock" and wanted.read_only  # for every command
        if backend in _PAUSING and not (is_renewed and wanted.unreadable <= self.git.hidden):
            self.git.hide(wanted.unreadable)
        if backend == "landlock" and not wanted.access("/tmp"):
            env = env | environment.for_java(env, self.tmp)
        handlers = self._handlers(backend, wanted, must_keep)
        if backend in _PAUSING:
            watch = next((each for each in handlers if isinstance(each, WriteWatch)), None)
            for_git = git_gates(wanted, self.git, watch, self._is_protected, self.objection)
            handlers = for_git + handlers + self._file_gates(backend, wanted)
        handlers = [*first, *handlers]
        try:
            jail = Jail(backend, wanted, env, None if wanted.on_trial else self._loopback, handlers)
        except WorkspaceError as error:
            raise WorkspaceError(
                f"The sandbox did not start: {error}. Run `elelem doctor`."
            ) from None
        counts_on_pausing = backend == "landlock" and (wanted.unreadable or wanted.read_only)
        if counts_on_pausing and not jail.handlers and can_pause():
            jail.close()
            raise WorkspaceError("The sandbox could not pause its commands. Run `elelem doctor`.")
        if (
            backend == "bubblewrap"
            and not (wanted.network or wanted.on_trial)
            and self._loopback is None
        ):
            self._loopback = os.dup(jail.network_namespace)
        return jail


def _still_serves(jail: Jail, wanted: Policy) -> bool:
    # Landlock grants a read-only project file by file, so it would not show what is new.
    outdated = jail.backend == "landlock" and any(
        wanted.access(path) is AccessLevel.READ for path in wanted.unreadable
    )
    return jail.policy == wanted and jail.intact and not outdated


def _within_limits(denied: set[str]) -> frozenset[str]:
    """The denied paths to hide with mounts. The rest are only filtered from the output."""
    if len(keys := [path for path in denied if path.endswith(_KEY_FILES)]) > KEY_FILE_LIMIT:
        denied = denied - set(sorted(keys, key=_age)[KEY_FILE_LIMIT:])
    if len(denied) > SECRET_LIMIT:
        raise WorkspaceError(
            f"{len(denied):,} files are denied to reading, such as {min(denied)}, and the "
            f"sandbox can hide {SECRET_LIMIT:,}. Deny their folders instead, or allow them, "
            "under [permissions] in the settings."
        )
    return frozenset(denied)


def _age(path: str) -> tuple[int, str]:
    """Oldest first, so that a command cannot uncover a file by making many more."""
    with contextlib.suppress(OSError):
        return os.lstat(path).st_ctime_ns, path
    return 0, path


def _moved(path: str) -> str:
    return "/moved/" + os.path.basename(path)
