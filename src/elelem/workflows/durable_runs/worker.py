"""The verb `worker`: perform queued tasks, and take over those of workers that have died."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from dbos import DBOS

from elelem.agentlang import Program, loads
from elelem.agentlang.calls import TaskCall
from elelem.agentlang.errors import Stopped
from elelem.agentlang.mock import needs_model
from elelem.base.text import counted
from elelem.durable.locks import GRACE
from elelem.durable.runtime import TASKS, Halt, Runtime
from elelem.host import saved_flags
from elelem.host.display.streams import say
from elelem.host.errors import HostError
from elelem.host.failures import explain
from elelem.host.host import Host
from elelem.workflows.durable_runs.performer import Performer
from elelem.workflows.durable_runs.records import Order, Spec
from elelem.workflows.durable_runs.spec import (
    require_handlers,
)
from elelem.workflows.durable_runs.store import RunStore
from elelem.workflows.options import RunOptions

_POLL_SECONDS = 1.0  # between looks for dead workers and ended runs
_IDLE_SECONDS = 5.0  # a run that has sent nothing for this long is closed


class _OpenRun:
    """What a worker has set up for one run."""

    def __init__(self, run_id: str, spec: Spec, performer: Performer) -> None:
        self.run_id, self.spec, self.performer = run_id, spec, performer
        self.users, self.last_used = 0, time.monotonic()


class Worker:
    def __init__(self, host: Host, store: RunStore) -> None:
        self._host, self._store, self._runtime = host, store, Runtime()
        self._runtime.perform = self._perform
        self._hosts = {_key(str(host.root), saved_flags.lasting(host.flags)): host}
        self._open_runs: dict[str, _OpenRun] = {}
        self._lock = threading.Lock()
        self._missing_since: dict[str, float] = {}
        self._outages = 0
        self._leaving = False

    def serve(self) -> int:
        store, runtime = self._store, self._runtime
        lock = store.locks.take(f"worker {runtime.executor_id}", patience=1)
        assert lock, "its name is random"
        with lock:
            limits = _describe(*store.limits())
            store.database.patient = True
            try:
                runtime.launch(store.database, TASKS)
                say(f"Worker {runtime.executor_id} is ready: {limits}.")
                while True:
                    self._take_over()
                    self._close_unused()
                    time.sleep(_POLL_SECONDS)
            except KeyboardInterrupt:
                status = self._drain()
        runtime.close(status)
        return status

    def _drain(self) -> int:
        try:
            running = counted(sum(run.users for run in list(self._open_runs.values())), "task")
            say(f"Finishing {running}; a second signal leaves them to other workers.")
            self._runtime.drain()
            status = 0
        except KeyboardInterrupt:
            status = 130
        self._leaving = True
        for run in list(self._open_runs.values()):
            run.performer.workflow_run.close()
        return status

    def _perform(self, given: Any) -> Any:
        order = msgspec.convert(given, Order)
        try:
            with self._using(order) as run:
                root = run.spec.root
                if not os.path.isdir(root) and self._needs_files(run, order.call):
                    raise HostError(
                        f"it works on the project {root}, which the worker does not have"
                    )
                return run.performer.perform(order.call, approved=order.approved)
        except Exception as error:
            if self._leaving:
                raise Halt(error) from None
            if isinstance(error, Stopped):
                return "the run was cancelled"
            say(f"Run {order.run_id}, task {order.call.task}: {explain(error)}")
            return self._host.redact(explain(error))

    def _needs_files(self, run: _OpenRun, call: TaskCall) -> bool:
        workflow_run = run.performer.workflow_run
        program: Program = workflow_run.program
        if call.task in workflow_run.host.registry.get_task_handlers():
            return False
        if not needs_model(program.declared.tasks[call.task]):
            return call.task in ("code", "shell")
        agent = program.declared.agents.get(call.agent or "")
        return bool(
            agent and set(agent.tools) - workflow_run.host.registry.get_tool_handlers().keys()
        )

    @contextlib.contextmanager
    def _using(self, order: Order) -> Iterator[_OpenRun]:
        key = _key(order.run_id, order.token, order.adapter, order.flags)
        with self._lock:
            if key not in self._open_runs:
                self._open_runs[key] = self._set_up(order)
            run = self._open_runs[key]
            run.users += 1
        try:
            yield run
        finally:
            with self._lock:
                run.users, run.last_used = run.users - 1, time.monotonic()

    def _set_up(self, order: Order) -> _OpenRun:
        spec = self._store.get(order.run_id).spec
        root = spec.root if os.path.isdir(spec.root) else str(self._host.root)
        flags = saved_flags.resumed(order.flags, saved_flags.lasting(self._host.flags))
        if (key := _key(root, flags)) not in self._hosts:
            self._hosts[key] = Host(root, **flags)
        require_handlers(host := self._hosts[key], spec)
        adapter = None if "provider" in flags else order.adapter
        options = RunOptions(name=spec.name, adapter=adapter)
        program = loads(spec.text, spec.file)
        performer = Performer(
            host, self._store, order.run_id, program, options, turn=spec.turn, quiet=True
        )
        return _OpenRun(order.run_id, spec, performer)

    def _close_unused(self) -> None:
        """Closing a cancelled run stops its tasks. Until a run is closed, `undo` refuses it."""
        ids = [run.run_id for run in list(self._open_runs.values())]
        statuses = {each.workflow_id: each.status for each in self._store.these(ids)}
        live = {id for id in statuses if statuses[id] != "CANCELLED"}
        done = {id for id in statuses if statuses[id] == "SUCCESS"}
        gone, before = set(ids) - live, time.monotonic() - _IDLE_SECONDS
        with self._lock:
            ended = [
                self._open_runs.pop(key)
                for key, run in list(self._open_runs.items())
                if run.run_id in gone
                or (not run.users and (run.run_id in done or run.last_used < before))
            ]
        for run in ended:
            run.performer.workflow_run.close()

    def _take_over(self) -> None:
        """A worker is dead once its lock has stayed free for longer than reconnecting takes."""
        store = self._store
        started = store.workflows(status="PENDING", queue_name=TASKS)
        owners = {str(each.executor_id) for each in started} - {self._runtime.executor_id}
        alive = store.database.attempt(partial(store.locks.held, [f"worker {o}" for o in owners]))
        now, outages = time.monotonic(), store.database.outages
        since = self._missing_since if outages == self._outages else {}
        self._missing_since = {o: since.get(o, now) for o in owners if f"worker {o}" not in alive}
        self._outages = outages
        for owner, first in self._missing_since.items():
            if now - first >= GRACE and (taken := DBOS.recover_workflows([owner])):
                say(
                    f"Worker {owner} is gone; {counted(len(taken), 'task')} went back in the queue."
                )


def _key(*parts: Any) -> str:
    return json.dumps(parts, sort_keys=True)


def _describe(each: int, total: int, rate: tuple[int, float]) -> str:
    limits = [f"{counted(each, 'task')} at once"]
    limits += [f"{total} in all workers"] if total else []
    limits += [f"at most {rate[0]} started in {rate[1]:g} s"] if rate[0] else []
    return ", ".join(limits)
