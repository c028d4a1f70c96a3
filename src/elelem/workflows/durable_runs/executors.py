"""The two ways in which a durable run makes its calls: recorded here, or handed to workers."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import Context
from functools import partial
from typing import Any

import msgspec
from dbos import DBOS, SetWorkflowID

from elelem.agentlang import Runner, limits
from elelem.agentlang.calls import Branch, Outcome, TaskCall
from elelem.agentlang.executor import TOO_MANY_BRANCHES, Executor
from elelem.durable.runtime import Halt, Runtime, settle
from elelem.host import saved_flags
from elelem.host.display.streams import say
from elelem.host.errors import HostError
from elelem.workflows.durable_runs.performer import Performer
from elelem.workflows.durable_runs.questions import Asker, as_step
from elelem.workflows.durable_runs.records import Order, Spec, StoredStep
from elelem.workflows.durable_runs.store import UNFINISHED, RunStore

Start = Callable[[Branch, Callable[[], Any]], Future[Any]]
# Past this many open branches a block runs one at a time, which leaves room for those nested in it.
_CROWDED = limits.THREADS // 4


class DurableExecutor(Executor, ABC):
    """`performer` and `asker` are set later, as their WorkflowRun needs its executor first."""

    performer: Performer
    asker: Asker

    def __init__(
        self, store: RunStore, runtime: Runtime, run_id: str, spec: Spec, *, resumed: bool
    ) -> None:
        self._store, self._runtime, self._run_id, self._resumed = store, runtime, run_id, resumed
        self._spec = spec
        self.own_queue = f"{run_id}:{runtime.executor_id}"
        self._open: set[Future[Any]] = set()

    @abstractmethod
    def _starter(self, branches: list[Branch]) -> Start: ...

    def tend(self) -> float:
        """Called for as long as the run goes on. Gives the seconds until the next call."""
        return 0.5

    def revive(self, workflow_id: str, future: Future[Any]) -> None:
        """Have DBOS run an unfinished workflow again, in this process."""
        self._store.resume(workflow_id, self.own_queue)
        DBOS.wake_queue(self.own_queue)
        # Its last runner may have finished it just before losing it.
        for ended in self._store.these([workflow_id], status="SUCCESS", output=True):
            if self._runtime.give_up(workflow_id):
                future.set_result(ended.output)

    def branches(self, runner: Runner, branches: list[Branch], limit: int) -> list[Outcome]:
        """A branch that waits for a person holds up no other."""
        start = self._starter(branches)
        futures: list[Future[Any]] = []
        running: set[Future[Any]] = set()
        errors: list[BaseException] = []
        too_deep, room = threading.Event(), threading.Condition()

        def work(branch: Branch) -> Any:
            # Every branch starts, even after one went too deep: a replay must count as many.
            return self.performer.stored(Outcome() if too_deep.is_set() else runner.branch(branch))

        def ended(future: Future[Any]) -> None:
            if not (halt := future.exception()):
                if future.result().get("too_deep"):
                    too_deep.set()
            elif isinstance(halt, Halt) and halt.error:
                errors.append(halt)
            self._open.discard(future)
            with room:
                running.discard(future)
                room.notify()

        for branch in branches:
            with room:
                room.wait_for(lambda: len(running) < (limit if len(self._open) < _CROWDED else 1))
            if len(self._open) >= limits.THREADS:
                runner.stop(TOO_MANY_BRANCHES)
            runner.check_running()
            if errors:
                break
            futures.append(future := start(branch, partial(work, branch)))
            running.add(future)
            self._open.add(future)
            future.add_done_callback(ended)
        with room:
            room.wait_for(lambda: not running)
        if errors:
            raise errors[0]
        return [msgspec.convert(future.result(), Outcome) for future in futures]


class RecordingExecutor(DurableExecutor):
    """A task call is a step, and a branch is a child workflow.

    DBOS numbers steps in the order in which they start, and only within a branch is that fixed.
    """

    def task(self, runner: Runner, call: TaskCall) -> Outcome:
        step = DBOS.run_step({"name": f"{call.path} {call.task}"}, self._perform, call)
        return msgspec.convert(step["outcome"], Outcome)

    def _perform(self, call: TaskCall) -> Any:
        try:
            if (question := self.asker.consult(call)) and (step := as_step(question)):
                return self.performer.stored(step)
            return self.performer.perform(call, approved=question is not None)
        except Exception as error:
            raise Halt(error) from None

    def _starter(self, branches: list[Branch]) -> Start:
        ids = [f"{self._run_id}:{branch.path}" for branch in branches if self._resumed]
        known = {each.workflow_id: each for each in self._store.these(ids, output=True)}

        def start(branch: Branch, work: Callable[[], Any]) -> Future[Any]:
            earlier = known.get(id := f"{self._run_id}:{branch.path}")
            future = self._runtime.expect(id, work)
            with SetWorkflowID(id):
                DBOS.start_workflow(self._runtime.branch)
            if earlier and earlier.status != "SUCCESS":
                self.revive(id, future)
            elif earlier and self._runtime.give_up(id):
                future.set_result(earlier.output)
            return future

        return start


class QueueExecutor(DurableExecutor):
    """A task call is a workflow that a worker runs. Its path names it, so order does not matter.

    A worker answers with a step, or with the reason why it could not try.
    """

    def __init__(
        self, store: RunStore, runtime: Runtime, run_id: str, spec: Spec, *, resumed: bool
    ) -> None:
        super().__init__(store, runtime, run_id, spec, resumed=resumed)
        finished = store.parts(run_id, status="SUCCESS", output=True) if resumed else []
        self._finished = {f.workflow_id: f.output for f in finished if isinstance(f.output, dict)}
        failed = finished + (store.parts(run_id, status="ERROR") if resumed else [])
        store.forget([f.workflow_id for f in failed if f.workflow_id not in self._finished])
        self._awaited: dict[str, Future[Any]] = {}
        self._last_news = time.monotonic()
        self._has_seen_a_worker = False

    def task(self, runner: Runner, call: TaskCall) -> Outcome:
        id, workflow_run = f"{self._run_id}:{call.path}", self.performer.workflow_run
        adapter = workflow_run.options.adapter
        if finished := self._finished.pop(id, None):
            return msgspec.convert(finished["outcome"], Outcome)
        if (question := self.asker.consult(call)) and (answer := as_step(question)):
            return answer.outcome
        flags, approved = saved_flags.lasting(workflow_run.host.flags), question is not None
        order = Order(self._run_id, self._spec.token, call, flags, adapter, approved)
        self._store.enqueue(id, self.performer.stored(order))
        future = self._awaited[id] = Future()
        while not wait([future], timeout=1).done:
            runner.check_running()
        if not isinstance(result := future.result(), dict):
            raise HostError(f"a worker could not take the task '{call.task}': {result}")
        step = msgspec.convert(result, StoredStep)
        for event in step.events:
            runner.emit(event.type, event.path, **event.data)
        return step.outcome

    def tend(self) -> float:
        ids = list(self._awaited)
        for ended in self._store.these(ids, status=["SUCCESS", "ERROR"], output=True):
            self._awaited.pop(ended.workflow_id).set_result(ended.output or ended.error)
            self._last_news, self._has_seen_a_worker = time.monotonic(), True
        quiet = time.monotonic() - self._last_news
        if ids and quiet > 5 and not self._has_seen_a_worker:
            self._has_seen_a_worker = True
            if all(e.status == "ENQUEUED" for e in self._store.these(ids, status=UNFINISHED)):
                with self.performer.workflow_run.terminal():
                    say("No worker has taken a task yet; start one with `elelem worker`.")
        return min(0.02 + quiet / 10 + len(ids) / 2000, 0.5)

    def _starter(self, branches: list[Branch]) -> Start:
        def start(branch: Branch, work: Callable[[], Any]) -> Future[Any]:
            future: Future[Any] = Future()
            threading.Thread(target=Context().run, args=(settle, future, work), daemon=True).start()
            return future

        return start
