"""The interpreter."""

import os
import random
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextvars import copy_context
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

from . import limits
from .calls import (
    Branch,
    CallContext,
    Handler,
    Outcome,
    RunLog,
    Strand,
    TaskCall,
    WorkflowEvent,
    calling,
    describe,
    failure,
)
from .compiler import RESULT, Action, CompiledStep, Compiler, Invocation
from .errors import (
    ExecutionError,
    HandlerTimeoutError,
    InvalidResultError,
    RecursionLimitError,
    Stopped,
)
from .evaluation import Evaluate, Variables, evaluator, object_builder
from .executor import Executor
from .mock import mock_handler
from .syntax import Call, Let, Return, Task, Variable
from .types import Enum, Primitive
from .values import Admit, Misfit, admitter, copy_json

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Future

    from elelem.base.threads import SharedLoop

    from .program import Program

_TOO_NESTED = f"a value is nested more than {limits.VALUE_DEPTH} deep"


class Runner:
    """The interpreter that runs a program's pipelines and tests.

    It is safe to share between threads. Use it in a `with` block, or call `stop` when done.

    A task's handler is the one named in `handlers`, else what `default_handler` gives for it.
    `observers` are called with each `WorkflowEvent`, on whichever thread it happens.
    """

    def __init__(
        self,
        program: "Program",
        handlers: Mapping[str, Handler] | None = None,
        *,
        default_handler: Callable[[Task], Handler | None] = mock_handler,
        workers: int = 8,
        observers: Iterable[Callable[[WorkflowEvent], None]] = (),
        executor: Executor | None = None,
        run_id: str | None = None,
        loop: "AbstractEventLoop | None" = None,
    ) -> None:
        if workers < 1:
            raise ValueError("workers must be at least 1")
        self.program, self.workers = program, workers
        self.executor = executor or Executor()
        self.run_id = run_id or os.urandom(8).hex()
        observers = tuple(observers)
        self._log = RunLog(self.run_id, observers, unwatched=executor is None and not observers)
        named = dict(handlers or {})
        self.handler = cache(lambda task: named.get(task.name) or default_handler(task))
        self.admitter: Callable[[Task], Admit] = cache(lambda task: admitter(task.result))
        self._compiler = compiler = Compiler(program.declared, self._task_action, self._fork)
        self._entry = cache(lambda name: compiler.body(program.pipeline(name).body))
        self._branch_entry = cache(self._compile_branch)
        self._borrowed_loop = loop
        self._loop: SharedLoop | None = None
        self._lock = threading.Lock()
        self._stop_reason: str | None = None
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self, reason: str = "the run was stopped") -> None:
        """Start nothing more, cancel async handlers and abandon blocking ones."""
        with self._lock:
            self._stop_reason = self._stop_reason or reason
            self._stopping.set()
            loop, self._loop = self._loop, None
        if loop:
            loop.close()

    def check_running(self) -> None:
        """Raise `Stopped` if `stop` has been called."""
        if self._stop_reason:
            raise Stopped(self._stop_reason)

    def emit(self, type: str, path: str, /, **data: Any) -> None:
        """Send an event to the observers."""
        self._log.emit(type, path, **data)

    def run(self, name: str, input: Mapping[str, Any] | None = None) -> Any:
        """The result of a pipeline or workflow. Raises InputError or ExecutionError."""
        args = self.program.admit_input(name, {} if input is None else input)
        self._log.emit("pipeline_call", "", pipeline=name, args=dict(args))
        result = self._execute(self._entry(name), args, Strand(self._log, "", 0))
        try:
            return copy_json(result)
        except Misfit as misfit:
            raise ExecutionError(misfit.describe("The result")) from None

    def tests(self) -> Iterator[tuple[str, str | None]]:
        """Run the test blocks, yielding each one's name and its failure, if any."""
        for number, test in enumerate(self.program.declared.tests, 1):
            try:
                self._execute(
                    self._compiler.body(test.body), {}, Strand(self._log, f"t{number}-", 0)
                )
            except ExecutionError as error:
                yield test.name, str(error)
            else:
                yield test.name, None

    def branch(self, branch: Branch) -> Outcome:
        """Run one parallel branch, which may come from another process."""
        strand = Strand(self._log, f"{branch.path}/", branch.depth)
        try:
            return Outcome(
                self._execute(self._branch_entry(branch.site), {**branch.variables}, strand)
            )
        except ExecutionError as error:
            return Outcome(error=str(error), too_deep=isinstance(error, RecursionLimitError))

    def _compile_branch(self, site: int) -> CompiledStep:
        call = self.program.branch_sites[site]
        return self._compiler.body([Let(site, RESULT, call), Return(site, Variable(site, RESULT))])

    def _execute(self, step: CompiledStep, variables: Variables, strand: Strand) -> Any:
        token = calling.set(strand)
        try:
            return self._follow(step, variables, strand)
        except (RecursionError, Misfit):  # comparing or copying what pipelines have wrapped
            raise Stopped(_TOO_NESTED) from None
        finally:
            calling.reset(token)

    def _follow(self, step: CompiledStep, variables: Variables, strand: Strand) -> Any:
        callers: list[tuple[CompiledStep, Variables, str]] = []
        while True:
            try:
                while not self._stop_reason and (following := step.run(variables, strand)):
                    step = following
                self.check_running()
                value = variables.pop(RESULT)
                if step.invokes:
                    name = step.invokes.pipeline
                    callers.append((step, variables, self._enter(name, value, strand)))
                    step, variables = self._entry(name), value
                elif callers:
                    step, variables, path = callers.pop()
                    invoked = self._leave("task_end", step, path, strand, result=value)
                    step, variables[invoked.variable] = invoked.then, value
                else:
                    return value
            except ExecutionError as error:
                while not step.catch and callers:
                    step, variables, path = callers.pop()
                    self._leave("task_error", step, path, strand, error=f"ExecutionError: {error}")
                if not step.catch:
                    raise
                variable, step = step.catch
                variables[variable] = str(error)

    def _enter(self, name: str, args: Variables, strand: Strand) -> str:
        if strand.depth == limits.CALL_DEPTH:
            raise RecursionLimitError(
                f"Calling '{name}' would nest pipelines more than {limits.CALL_DEPTH} deep"
            )
        strand.depth += 1
        path = strand.next_path()
        if self._log.observers:
            self._log.emit("task_start", path, task=f"pipeline:{name}", args=dict(args), agent=None)
            self._log.emit("pipeline_call", path, pipeline=name, args=dict(args))
        return path

    def _leave(
        self, event: str, step: CompiledStep, path: str, strand: Strand, **data: Any
    ) -> Invocation:
        assert step.invokes is not None
        strand.depth -= 1
        self._log.emit(event, path, task=f"pipeline:{step.invokes.pipeline}", **data)
        return step.invokes

    def _task_action(self, name: str, call: Call, then: CompiledStep) -> Action:
        task = self.program.declared.tasks[call.target]
        plain = not (call.retries or call.timeout or call.fallback)
        if plain and self._log.unwatched and (handler := self.handler(task)):
            return self._direct_action(name, call, task, handler, then)
        arguments = self.program.declared.arguments(call)
        build = object_builder({key: evaluator(value) for key, value in arguments.items()})
        fallback = evaluator(call.fallback) if call.fallback else None

        def run(variables: Variables, strand: Strand) -> CompiledStep:
            path, args = strand.next_path(), build(variables)
            self._log.emit("task_start", path, task=task.name, args=args, agent=call.agent)
            request = TaskCall(path, task.name, args, call.agent, call.retries, call.timeout)
            outcome = self.executor.task(self, request)
            try:
                value = fallback(variables) if fallback and outcome.cause else outcome.unwrap()
            except ExecutionError as error:
                cause = outcome.cause or f"ExecutionError: {error}"
                self._log.emit("task_error", path, task=task.name, error=cause)
                raise
            self._log.emit(
                "task_end", path, task=task.name, result=value, fell_back=bool(outcome.cause)
            )
            variables[name] = value
            return then

        return run

    def _direct_action(
        self, name: str, call: Call, task: Task, handler: Handler, then: CompiledStep
    ) -> Action:
        """One attempt with nobody watching, which is what tight loops are made of."""
        agent, admit = call.agent, self.admitter(task)
        fields = {}
        for key, value in self.program.declared.arguments(call).items():
            scalar = isinstance(task.params[key], Primitive | Enum)
            fields[key] = evaluator(value) if scalar else _copying(evaluator(value))
        build = object_builder(fields)

        def run(variables: Variables, strand: Strand) -> CompiledStep:
            strand.count += 1
            strand.task = task
            try:
                args = build(variables)
            except Misfit as too_nested:
                raise ExecutionError(failure(task.name, agent, 1, too_nested).error) from None
            try:
                value = handler(args, agent)
                try:
                    variables[name] = admit(value)
                except Misfit:
                    variables[name] = self.settle(task, value)
            except (Exception, SystemExit) as error:
                self.check_running()
                raise ExecutionError(failure(task.name, agent, 1, error).error) from error
            return then

        return run

    def _fork(
        self, strand: Strand, work: list[tuple[int, Variables]], limit: int | None
    ) -> list[Any]:
        path = strand.next_path()
        branches = [Branch(f"{path}.{i}", *job, strand.depth) for i, job in enumerate(work)]
        self._log.emit("parallel_start", path, branch_count=len(branches))
        outcomes = self.executor.branches(self, branches, limit or self.workers)
        values = [outcome.unwrap() for outcome in outcomes]
        self._log.emit("parallel_end", path, branch_count=len(branches))
        return values

    def perform(self, call: TaskCall) -> Outcome:
        """Make all the attempts of one task call, which may come from another process."""
        task = self.program.declared.tasks[call.task]
        handler = self.handler(task)
        if handler is None:
            return Outcome(error=f"Task '{task.name}' has no handler; a plugin must register one")
        context = copy_context()
        context.run(calling.set, CallContext(self._log, task, call.path, call.timeout))
        attempts = 0
        while True:
            self.check_running()
            attempts += 1
            try:
                return Outcome(context.run(self._attempt, task, handler, call))
            except (Exception, SystemExit) as error:
                self.check_running()
                self._log.emit(
                    "retry", call.path, task=task.name, attempt=attempts, error=describe(error)
                )
                if attempts > call.retries or isinstance(error, HandlerTimeoutError):
                    return failure(task.name, call.agent, attempts, error)
            self._stopping.wait(min(0.1 * 2 ** min(attempts, 6), 5) * random.uniform(0.5, 1.5))

    def _attempt(self, task: Task, handler: Handler, call: TaskCall) -> Any:
        args = copy_json(call.args)
        if call.timeout is None:
            return self.settle(task, handler(args, call.agent))
        from elelem.base.threads import finishes, start_thread

        deadline = time.monotonic() + call.timeout
        future = start_thread(partial(handler, args, call.agent))
        in_time = finishes(future, call.timeout)
        if in_time and isinstance(future.result(), Awaitable):
            future = self._submit(future.result())
            in_time = finishes(future, deadline - time.monotonic())
        if not in_time:
            raise HandlerTimeoutError(f"no result within {call.timeout:g} s")
        return self.settle(task, future.result())

    def settle(self, task: Task, value: Any) -> Any:
        """What a handler returned, awaited if need be, as a value of the task's result type."""
        if isinstance(value, Awaitable):
            value = self.wait(value)
        try:
            return self.admitter(task)(value)
        except Misfit as misfit:
            raise InvalidResultError(misfit.describe("the result")) from None

    def wait(self, awaitable: Awaitable[Any]) -> Any:
        """Block until `awaitable` has run on the loop that async handlers share."""
        from elelem.base.threads import finishes

        future = self._submit(awaitable)
        finishes(future, None)
        return future.result()

    def _submit(self, awaitable: Awaitable[Any]) -> "Future[Any]":
        from elelem.base.threads import SharedLoop

        with self._lock:
            self.check_running()
            self._loop = self._loop or SharedLoop(self._borrowed_loop)
            return self._loop.submit(awaitable)


def _copying(evaluate: Evaluate) -> Evaluate:
    return lambda variables: copy_json(evaluate(variables))
