"""DBOS itself: how it is set up, the three kinds of workflow, and how it is shut down."""

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from dbos import DBOS, Serializer

from elelem.durable.database import FORMAT, SCHEMA, DurableDatabase

APPLICATION = "elelem"
VERSION = f"format-{FORMAT}"  # DBOS's default is a hash of the code, so upgrades strand runs
TASKS = "tasks"


class Halt(BaseException):
    """Leave the run unfinished. DBOS would record an Exception as a step's result for good."""

    def __init__(self, error: BaseException | None = None) -> None:
        self.error = error  # without one, the run waits for a person


class Json(Serializer):
    """DBOS's default is pickle, which would run whatever the database holds."""

    def serialize(self, data: Any) -> str:
        return json.dumps(data, separators=(",", ":"), default=_as_text)

    def deserialize(self, serialized_data: str) -> Any:
        return json.loads(serialized_data)

    def name(self) -> str:
        return "elelem_json"


def _as_text(value: object) -> str:
    if not isinstance(value, BaseException):
        raise TypeError(f"{type(value).__name__} is not JSON")
    return type(value).__name__


def settle(future: Future[Any], work: Callable[[], Any]) -> None:
    """Whatever goes wrong becomes a Halt: even a cancellation, which DBOS would wait out."""
    try:
        result = work()
    except BaseException as error:
        future.set_exception(error if isinstance(error, Halt) else Halt(error))
    else:
        future.set_result(result)


class Runtime:
    """DBOS is one per process, and finds workflows by name. These send them on to their work."""

    def __init__(self) -> None:
        self.executor_id = os.urandom(8).hex()
        self.perform: Callable[[Any], Any] | None = None
        self._expected: dict[str, tuple[Callable[[], Any], Future[Any]]] = {}
        self._launched = False
        workflow = DBOS.workflow

        @workflow(name="run", max_recovery_attempts=None)
        def run(spec: Any) -> Any:
            return self._strand()

        @workflow(name="branch", max_recovery_attempts=None)
        def branch() -> Any:
            return self._strand()

        @workflow(name="task", max_recovery_attempts=None)
        def task(order: Any) -> Any:
            assert self.perform
            return self.perform(order)

        self.run, self.branch = run, branch

    def launch(self, database: DurableDatabase, queue: str) -> None:
        """Start DBOS, if it is not running, and take work from this queue alone."""
        if self._launched:
            return
        self._launched = True
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": database.address,
                "dbos_system_schema": SCHEMA,
                "application_version": VERSION,
                "executor_id": self.executor_id,
                "serializer": Json(),
                "sys_db_pool_size": 8,
                "log_level": "WARNING",
                "enable_otlp": False,
            }
        )
        DBOS.listen_queues([queue])
        DBOS.launch()

    def expect(self, workflow_id: str, work: Callable[[], Any]) -> Future[Any]:
        """What the run or branch of this id does, once DBOS starts or resumes it."""
        future: Future[Any] = Future()
        self._expected[workflow_id] = work, future
        return future

    def give_up(self, workflow_id: str) -> bool:
        """Stop expecting it. False if it has started."""
        return self._expected.pop(workflow_id, None) is not None

    def _strand(self) -> Any:
        if (expected := self._expected.pop(str(DBOS.workflow_id), None)) is None:
            raise Halt
        work, future = expected
        settle(future, work)
        return future.result()

    def drain(self) -> None:
        """Take no more work, and wait for what is running."""
        self._launched = False
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=10**9)

    def close(self, status: int) -> None:
        """Python waits for DBOS's threads as it exits, so a stuck handler forces the exit."""
        before = set(threading.enumerate())
        if self._launched:
            threading.Thread(target=DBOS.destroy, daemon=True).start()
        deadline = time.monotonic() + 2
        for thread in [thread for thread in before if thread.name.startswith("dbos-executor")]:
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                with contextlib.suppress(OSError):
                    sys.stdout.flush()
                os._exit(status)
