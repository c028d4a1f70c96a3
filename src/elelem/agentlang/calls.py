"""Task calls, parallel branches and events as plain data, and what a handler knows of its call.

Each call and branch has a *path*, which depends on the program and its data but never on timing.
Steps are numbered from 1 along one line of execution: `2` is the second, `3.0` the first branch of
the third, and `3.0/1` the first step inside that branch.
"""

import re
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from msgspec import Struct

from .errors import ExecutionError, RecursionLimitError
from .syntax import Task

Handler = Callable[[dict[str, Any], str | None], Any]


class TaskCall(Struct, frozen=True):
    path: str
    task: str
    args: dict[str, Any]
    agent: str | None = None
    retries: int = 0
    timeout: float | None = None


class Branch(Struct, frozen=True):
    path: str
    site: int  # identifies the branch's call, given the same program text
    variables: dict[str, Any]  # those that the call reads
    depth: int  # of pipeline calls, so far


class Outcome(Struct, frozen=True, omit_defaults=True):
    """How a task call or a branch ended."""

    value: Any = None
    error: str | None = None  # the text that `catch` sees
    cause: str | None = None  # the last attempt's `Class: text`; without one, no fallback applies
    too_deep: bool = False

    def unwrap(self) -> Any:
        if self.error is not None:
            raise (RecursionLimitError if self.too_deep else ExecutionError)(self.error)
        return self.value


class WorkflowEvent(Struct, frozen=True):
    type: str
    path: str
    timestamp: float
    data: dict[str, Any]


class RunLog(Struct, frozen=True):
    """Where one run's events go."""

    run_id: str
    observers: tuple[Callable[[WorkflowEvent], None], ...]
    unwatched: bool  # no observer and no executor of the caller's will see its calls

    def emit(self, type: str, path: str, /, **data: Any) -> None:
        if self.observers:
            event = WorkflowEvent(type, path, time.time(), data)
            for observer in self.observers:
                observer(event)


class CallContext(Struct, frozen=True):
    """What `current_call()` gives a handler."""

    log: RunLog
    task: Task
    path: str
    timeout: float | None = None  # from the call's clause

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt at this call, even after a durable run is resumed."""
        return f"{self.log.run_id}:{self.path}"

    @property
    def in_parallel(self) -> bool:
        return "/" in self.path

    def note(self, text: str) -> None:
        """Say what the handler is doing, for live progress and the timeline."""
        self.log.emit("note", self.path, task=self.task.name, text=text)

    def add_usage(self, input_tokens: int, output_tokens: int, cost: float | None = None) -> None:
        """Count tokens, and their cost in dollars, towards this call."""
        tokens = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        self.log.emit("usage", self.path, **tokens, cost=cost)


class Strand:
    """One line of execution: a whole run, or a branch of it."""

    __slots__ = ("count", "depth", "log", "prefix", "task")
    task: Task  # the one being called directly

    def __init__(self, log: RunLog, prefix: str, depth: int) -> None:
        self.log, self.prefix, self.depth, self.count = log, prefix, depth, 0

    def next_path(self) -> str:
        self.count += 1
        return f"{self.prefix}{self.count}"


calling: ContextVar[CallContext | Strand] = ContextVar("calling")


def current_call() -> CallContext:
    """The task call that the running handler is answering."""
    caller = calling.get(None)
    if caller is None:
        raise LookupError("current_call() works only inside a task's handler")
    if isinstance(caller, Strand):
        return CallContext(caller.log, caller.task, f"{caller.prefix}{caller.count}")
    return caller


def program_order(path: str) -> list[int]:
    """A key that sorts paths as the program has them."""
    return [int(number) for number in re.findall(r"\d+", path)]


def describe(error: BaseException) -> str:
    text = str(error).strip()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def failure(task: str, agent: str | None, attempts: int, error: BaseException) -> Outcome:
    by, cause = f" by agent '{agent}'" if agent else "", describe(error)
    text = f"Task '{task}'{by} failed after {attempts} attempts. Last error: {cause}"
    return Outcome(error=text, cause=cause)
