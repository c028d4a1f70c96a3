"""The one way to run a check, for a turn, a delegate, a race, a workflow or `prove`."""

import asyncio
import string
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from elelem.base.secrets import Redactor
from elelem.base.terminal_codes import plain
from elelem.base.threads import finish_off_loop
from elelem.proof.bytecode import until_edits_are_noticed
from elelem.proof.results import RunOutcome, RunResults, joined
from elelem.proof.runners import cargo, go, javascript, junit, python
from elelem.proof.runners.probe import Probe, Watch
from elelem.proof.runners.python_traces import FailingTrace, Traces
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.removal import remove_folder
from elelem.workspace.shell import CommandResult, Shell


class RunnerAdapter(Protocol):
    def prepare(self, probe: Probe) -> None: ...

    def read(self, probe: Probe) -> RunResults: ...


_Trace = TypeVar("_Trace", bound=FailingTrace)
RUNNERS: tuple[RunnerAdapter, ...] = (python, javascript, go, cargo)
# Each probe cuts messages, at no fewer characters than this.
_CUT_MESSAGE = 300
_KEY_CHARACTERS = string.ascii_letters + string.digits + "_+/=.…-"


class CheckResult(Struct, frozen=True):
    """How a run of the user's check ended."""

    command: str
    run: CommandResult
    results: RunResults = RunResults()
    compiled_at: float = 0  # when it began, if it may have left Python's bytecode behind
    traces: Traces = Traces()

    @property
    def passed(self) -> bool:
        return self.run.ok

    @property
    def output(self) -> str:
        """What the check printed, with its exit status and the sandbox's notes."""
        return self.run.describe()

    @property
    def outcome(self) -> RunOutcome:
        return RunOutcome(self.passed, self.results, self.run.timed_out)

    async def wait_until_edits_are_noticed(self) -> None:
        await asyncio.sleep(until_edits_are_noticed(self.compiled_at))


async def run_check(
    shell: Shell,
    command: str,
    *,
    timeout: float,
    watch: Watch | None = None,
    read_only: bool = False,
    on_output: Callable[[str], None] | None = None,
    patience: float | None = None,
) -> CheckResult:
    """Run it in the sandbox, at the project's root, wherever the agent has gone with `cd`.

    It runs out of time after `timeout` seconds, or once it has printed nothing for `patience`.
    """
    root = shell.workspace.root
    folder = Path(tempfile.mkdtemp(prefix="check-", dir=shell.tmp))
    try:
        probe = Probe(command, root, folder, watch or Watch())
        wrapped = _prepare(probe)
        began = time.time()
        run = await shell.run(
            wrapped,
            timeout=timeout,
            read_only=read_only,
            cwd=root,
            on_output=on_output,
            patience=patience,
        )
        redact = Redactor()

        def filtered(text: str) -> str:
            return redact(shell.without_denied_lines(plain(text)))

        results = await finish_off_loop(lambda: _without_secrets(_read(probe), filtered))
        traces = await finish_off_loop(
            lambda: _traces_without_secrets(python.traces(probe), filtered)
        )
        compiled_at = began if python.has_compiled(probe) else 0
        return CheckResult(command, run, results, compiled_at, traces)
    finally:
        remove_folder(folder)


def _prepare(probe: Probe) -> str:
    try:
        for runner in RUNNERS:
            runner.prepare(probe)
        junit.prepare(probe)
        return probe.wrapped_command()
    except OSError as error:
        raise WorkspaceError(
            f"The check could not be prepared in {probe.folder}: {error.strerror}. Check free "
            "space, and stop any command that is at work in that folder."
        ) from error


def _without_secrets(results: RunResults, filtered: Callable[[str], str]) -> RunResults:
    """Results do not pass through the command's output, where secrets are looked for."""

    def filtered_message(message: str) -> str:
        if len(message) < _CUT_MESSAGE:
            return filtered(message)
        # Its last word may be the start of a key, which no filter would know.
        return filtered(message).rstrip(_KEY_CHARACTERS) + "…"

    return replace(
        results,
        tests=tuple(
            replace(
                t,
                id=filtered(t.id),
                case=filtered(t.case),
                names=tuple(map(filtered, t.names)),
                message=filtered_message(t.message),
            )
            for t in results.tests
        ),
        load_errors=tuple(
            replace(e, message=filtered_message(e.message)) for e in results.load_errors
        ),
        notes=tuple(map(filtered_message, results.notes)),
    )


def _traces_without_secrets(traces: Traces, filtered: Callable[[str], str]) -> Traces:

    def without(trace: _Trace) -> _Trace:
        return replace(
            trace,
            message=filtered(trace.message),
            values={name: filtered(value) for name, value in trace.values.items()},
            compared=tuple(map(filtered, trace.compared)),
        )

    failing, loading = tuple(map(without, traces.failing)), tuple(map(without, traces.loading))
    return replace(traces, failing=failing, loading=loading)


def _read(probe: Probe) -> RunResults:
    native = joined(runner.read(probe) for runner in RUNNERS)
    return joined((native, junit.read(probe, native)))
