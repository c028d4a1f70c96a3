"""Take a run as far as it can go: to its end, or to a question that nobody is here to answer."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, NoReturn

import msgspec
from dbos import DBOS, SetWorkflowID, error as dbos_errors

from elelem.agentlang import ExecutionError, Trace, loads
from elelem.agentlang.calls import Outcome
from elelem.durable.locks import Lock
from elelem.durable.runtime import Halt, Runtime
from elelem.host import saved_flags
from elelem.host.access import UserAnswer
from elelem.host.display.streams import say, stdout_to_stderr
from elelem.host.errors import HostError
from elelem.host.host import Host
from elelem.workflows.durable_runs.executors import (
    DurableExecutor,
    QueueExecutor,
    RecordingExecutor,
)
from elelem.workflows.durable_runs.performer import Performer
from elelem.workflows.durable_runs.questions import Asker
from elelem.workflows.durable_runs.records import Spec, StoredRun
from elelem.workflows.durable_runs.retry import reopen
from elelem.workflows.durable_runs.spec import (
    require_handlers,
)
from elelem.workflows.durable_runs.store import RunStore
from elelem.workflows.durable_runs.stored_trace import stored_trace
from elelem.workflows.options import RunOptions
from elelem.workflows.results import guarded, print_result, write_trace
from elelem.workflows.workflow_run import WorkflowRun

_WAITING, _INTERRUPTED = 3, 130
_LOST = dbos_errors.DBOSWorkflowCancelledError, dbos_errors.DBOSWorkflowConflictIDError


class DurableRunner:
    """`shown` is the command's Options, of which only those for traces count here."""

    def __init__(self, host: Host, store: RunStore, run_id: str, shown: RunOptions | None) -> None:
        self._host, self._store, self._id = host, store, run_id
        self._shown = shown or RunOptions()
        self._trace_path = self._shown.output_trace and os.path.abspath(self._shown.output_trace)
        self._live: Trace | None = None  # only a run that is made here, whole, has all its events
        self._runtime = Runtime()

    def answer(self, approved: bool, reason: str, began: float) -> int:
        """Only what was asked before the command `began`: nobody has seen a later question."""
        run = self._store.get(self._id)
        if run.outcome or run.cancelled:
            raise HostError(f"nothing is waiting: run {run.id} is {self._store.state(run)}")
        if not self._store.answer(run.id, UserAnswer(approved, self._host.redact(reason)), began):
            raise HostError(
                f"nothing was waiting in run {run.id}, or it has been answered already; "
                f"see `elelem runs show {run.id}`"
            )
        return self.finish(None, has_answered=True)

    def retry(self) -> int:
        with self._store.claim(self._id) or self._refuse():
            run = self._store.get(self._id)
            if run.outcome and run.outcome.error is not None:
                reopen(self._store, run)
        return self.finish(None)

    def _refuse(self) -> NoReturn:
        raise HostError(f"run {self._id} is running in another process")

    def finish(self, spec: Spec | None, *, has_answered: bool = False) -> int:
        """Start the run that `spec` describes, or go on with the stored one."""
        status = 1
        try:
            status = guarded(partial(self._finish, spec, has_answered))
        finally:
            self._runtime.close(status)
        return status

    def _finish(self, spec: Spec | None, has_answered: bool) -> int:
        store, id = self._store, self._id
        run = self._look_up(spec)
        self._write_trace(run)  # a bad path fails before any work
        while not (run and run.outcome):
            if not (lock := store.claim(id)):
                if not has_answered:
                    self._refuse()
                say(f"Answered. Run {id} goes on in another process.")
                return 0
            with lock:
                run = self._look_up(spec)
                try:
                    waiting = set() if run and run.outcome else self._drive(run, spec, lock)
                except KeyboardInterrupt:
                    store.database.patient = False
                    say(f"Interrupted; `elelem resume {id}` goes on from here.")
                    return _INTERRUPTED
            # Looked at after the lock is free, so no answer can fall between two processes.
            if waiting and waiting <= {question.call.path for question in store.waiting(id)}:
                self._write_trace(store.get(id))
                say(f"Run {id} is waiting: `elelem approve --run {id}` or `elelem deny --run {id}`")
                return _WAITING
            run, has_answered = self._look_up(spec), True
        self._write_trace(run)
        print_result(run.outcome.unwrap())
        return 0

    def _look_up(self, spec: Spec | None) -> StoredRun | None:
        run = self._store.find(self._id) if spec else self._store.get(self._id)
        if run and spec:
            differences = {
                "another program": _lines(run.spec.text) != _lines(spec.text),
                f"the pipeline '{run.spec.name}'": run.spec.name != spec.name,
                "other input": _canonical(run.spec.input) != _canonical(spec.input),
                f"the project {run.spec.root}": run.spec.root != spec.root and not run.outcome,
            }
            for difference in filter(differences.get, differences):
                raise HostError(f"run {run.id} began with {difference}; choose another --run-id")
        if run and run.cancelled:
            raise HostError(f"run {run.id} was cancelled")
        return run

    def _drive(self, run: StoredRun | None, new: Spec | None, lock: Lock) -> set[str]:
        """Gives the paths of the questions that it stopped at, if any."""
        store, runtime, id = self._store, self._runtime, self._id
        spec = run.spec if run else new
        assert spec
        store.database.patient = True
        kind = QueueExecutor if spec.queue else RecordingExecutor
        executor = kind(store, runtime, id, spec, resumed=bool(run))
        self._live = Trace() if self._trace_path and not (run or spec.queue) else None
        with self._workflow_run(spec, executor, resumed=bool(run)) as workflow_run:
            store.open_queue(id, executor.own_queue)
            runtime.launch(store.database, executor.own_queue)
            starting = threading.Lock()
            future = runtime.expect(id, partial(_run, executor, spec, starting))
            if run:
                executor.revive(id, future)
            else:
                with starting:
                    with SetWorkflowID(id):
                        DBOS.start_workflow(runtime.run, msgspec.to_builtins(spec))
                    with workflow_run.terminal():
                        say(f"Run {id}")
            try:
                self._watch(executor, future, lock)
            except Halt as halt:
                if isinstance(halt.error, _LOST):
                    self._check(taken=True)
                if halt.error:
                    say(f"Run {id} is unfinished; `elelem resume {id}` goes on from here.")
                    raise halt.error from None
            else:
                store.drop_rounds(id)
        store.drop_queues(id)
        return executor.asker.left_waiting

    def _watch(self, executor: DurableExecutor, future: Future[Any], lock: Lock) -> None:
        checked = time.monotonic()
        while not wait([future], timeout=executor.tend()).done:
            if time.monotonic() - checked >= 0.5:
                self._check(taken=lock.lost)
                checked = time.monotonic()
        future.result()
        for tries in range(200):  # DBOS stores the result now; about 100 s outlasts its retries
            if self._check(taken=lock.lost) == "SUCCESS":
                return
            time.sleep(0.005 * (tries + 1))
        raise HostError(f"the database did not store the result; try `elelem resume {self._id}`")

    def _check(self, *, taken: bool) -> str:
        """The run's status in DBOS. Raises if it is no longer this process's to run."""
        found = next(self._store.these([self._id]), None)
        if found is None or found.status == "CANCELLED":
            raise HostError(f"run {self._id} was cancelled")
        moved = found.status == "PENDING" and found.executor_id != self._runtime.executor_id
        if taken or moved:
            raise HostError(f"another process has taken over run {self._id}")
        return found.status

    @contextlib.contextmanager
    def _workflow_run(
        self, spec: Spec, executor: DurableExecutor, *, resumed: bool
    ) -> Iterator[WorkflowRun]:
        with stdout_to_stderr():  # whatever a plugin prints as it loads
            hosting = self._host_for(spec) if resumed else contextlib.nullcontext(self._host)
        with hosting as host:
            options = RunOptions(
                name=spec.name,
                adapter=None if "provider" in host.flags else spec.adapter,
                workers=spec.workers,
                trace_live=self._shown.trace_live,
            )
            executor.performer = performer = Performer(
                host,
                self._store,
                self._id,
                loads(spec.text, spec.file),
                options,
                executor=executor,
                turn=spec.turn,
                observers=[self._live] if self._live else [],
            )
            executor.asker = Asker(self._store, self._id, performer.workflow_run)
            with performer.workflow_run as workflow_run:
                yield workflow_run

    def _host_for(self, spec: Spec) -> contextlib.AbstractContextManager[Host]:
        """The project, flags and plugins that the run began with, under the flags given now."""
        given = saved_flags.lasting(self._host.flags)
        flags = saved_flags.resumed(spec.flags, given)
        if not os.path.isdir(spec.root):
            raise HostError(f"run {self._id} works in {spec.root}, which is not a folder here")
        moved = os.getcwd() != spec.directory and os.path.isdir(spec.directory)
        if moved:
            os.chdir(spec.directory)
        if not moved and str(self._host.root) == spec.root and flags == given:
            self._host.load_requested()
            require_handlers(self._host, spec)
            return contextlib.nullcontext(self._host)
        require_handlers(host := Host(spec.root, **flags), spec)
        if host.root != self._host.root:
            host.report_notices()
        return host

    def _write_trace(self, run: StoredRun | None) -> None:
        if self._trace_path:
            trace = self._live or (stored_trace(self._store, run) if run else Trace())
            write_trace(self._host, self._trace_path, trace, f"run {self._id}")


def _run(executor: DurableExecutor, spec: Spec, starting: threading.Lock) -> Any:
    with starting:  # the run's id is printed once it is stored, and before all that the run prints
        pass
    try:
        outcome = Outcome(executor.performer.workflow_run.runner.run(spec.name, spec.input))
    except ExecutionError as error:
        outcome = Outcome(error=str(error))
    return executor.performer.stored(outcome)


def _lines(text: str) -> list[str]:
    return text.removeprefix("\ufeff").splitlines()


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
