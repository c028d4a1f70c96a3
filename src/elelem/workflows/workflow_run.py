"""A program, joined to the plugins, model, workspace and terminal of one host."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, Self

from elelem.agentlang import ExecutionError, Program, Runner, current_call
from elelem.agentlang.built_in import built_in_handler
from elelem.agentlang.calls import Handler, TaskCall, WorkflowEvent
from elelem.agentlang.executor import Executor
from elelem.agentlang.mock import mock_handler, needs_model
from elelem.agentlang.syntax import Task
from elelem.host.access import Question, UserAnswer
from elelem.host.display.live_rows import can_redraw
from elelem.host.display.streams import say, stdout_to_stderr
from elelem.host.host import Host
from elelem.workflows.approve_task import (
    approve_result,
    ask_on_terminal,
    has_person,
    question_about,
)
from elelem.workflows.models import Models
from elelem.workflows.options import RunOptions

if TYPE_CHECKING:
    from elelem.host.session import Session
    from elelem.workflows.journal import Journal
    from elelem.workflows.progress import TaskProgress
    from elelem.workflows.tool_tasks import ToolTasks

_MAIN_PARAMETER = {"approve": "question", "code": "goal", "shell": "command"}


class WorkflowRun:
    """Use `runner` inside `with WorkflowRun(...)`. In there, only `stdout` reaches the real stdout.

    A `quiet` run leaves stdout and the terminal alone, so several can be open at once.
    Processes that give the same `turn` share one step for `undo`.
    """

    def __init__(
        self,
        host: Host,
        program: Program,
        options: RunOptions,
        *,
        observers: Iterable[Callable[[WorkflowEvent], None]] = (),
        executor: Executor | None = None,
        run_id: str | None = None,
        journal: Journal | None = None,
        turn: str | None = None,
        quiet: bool = False,
    ) -> None:
        self.host, self.program, self.options = host, program, options
        self._journal, self._turn = journal, turn
        self.models = Models(host, options.adapter)
        self._is_approved = ContextVar("is_approved", default=False)
        self._handlers = host.registry.get_task_handlers()
        self._quiet, self.stdout = quiet, sys.stdout
        self._cleanup, self._lock = contextlib.ExitStack(), threading.RLock()
        self._cleanup.callback(self.models.close)
        self._session: Session | None = None
        self._made_tool_tasks: ToolTasks | None = None
        self._progress: TaskProgress | None = None
        self._say_once = cache(say)
        observers = list(observers)
        if options.trace_live:
            from elelem.workflows.progress import trace_line

            observers.append(trace_line)
        elif not quiet and can_redraw():
            from elelem.workflows.progress import TaskProgress

            self._progress = TaskProgress()
            observers.append(self._progress)
        make_runner = host.registry.get_service("workflow_runner") or Runner
        self.runner: Runner = make_runner(
            program,
            self._handlers,
            default_handler=self._default_handler,
            workers=options.workers,
            observers=observers,
            executor=executor,
            run_id=run_id,
        )

    def __enter__(self) -> Self:
        if not self._quiet:
            self.stdout = self._cleanup.enter_context(stdout_to_stderr())
            self._cleanup.enter_context(contextlib.redirect_stdout(sys.stderr))
        if self._progress:
            self._cleanup.enter_context(self._progress.drawing())
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the tasks that are running, and release what they used."""
        with self._cleanup:
            self.runner.stop()

    def terminal(self) -> contextlib.AbstractContextManager[object]:
        """Live progress stands aside in here."""
        return self._progress.live.paused() if self._progress else contextlib.nullcontext()

    def question(self, call: TaskCall) -> Question | None:
        """What a person has to be asked before this call can be answered or run, if anything."""
        task = self.program.declared.tasks[call.task]
        if task.name in self._handlers or task.by_agent or not _is_well_declared(task):
            return None
        if task.name == "approve":
            text: str | None = str(call.args["question"])
        else:
            text = self._tool_tasks.question(call)
        if text is None:
            return None
        return question_about(call.path, call.task, call.args, self.host.redact(text))

    @contextlib.contextmanager
    def approved(self) -> Iterator[None]:
        """A person has said yes to the `code` or `shell` call that is performed in here."""
        token = self._is_approved.set(True)
        try:
            yield
        finally:
            self._is_approved.reset(token)

    @property
    def session(self) -> Session:
        """The parent of every task's Session. All that they change is one step for `undo`."""
        from elelem import events
        from elelem.host.events import ChildEvent, Notice
        from elelem.host.io import NullOutput

        def warn(event: events.Event) -> None:
            if isinstance(event, ChildEvent):
                warn(event.event)
            elif isinstance(event, Notice) and event.level == "warning":
                self._say_once(event.text)

        with self._lock:
            if self._session is None:
                session = self.host.session(self.host.conversations.new(), output=NullOutput())
                self._cleanup.enter_context(session)
                recording = session.recording(f"run {self.options.name}", self._turn)
                self._cleanup.enter_context(recording)
                session.on(events.Event, warn)
                session.provider_name = self.models.provider
                self._session = session
            return self._session

    @property
    def _tool_tasks(self) -> ToolTasks:
        """Made at first use, which several branches may reach at once."""
        from elelem.workflows.code_task import CodeTask
        from elelem.workflows.tool_tasks import ToolTasks

        with self._lock:
            if self._made_tool_tasks is None:
                code = CodeTask(
                    self.program, self.models, lambda: self.session, self._say_once, self._journal
                )
                self._made_tool_tasks = ToolTasks(lambda: self.session, code, self._is_approved)
            return self._made_tool_tasks

    def _default_handler(self, task: Task) -> Handler | None:
        if needs_model(task) and self.options.adapter == "mock":
            return self._mocked(task)
        if needs_model(task):
            from elelem.workflows.agent_task import AgentTasks
            from elelem.workflows.journal import SavedRounds

            rounds = SavedRounds(self._journal, self.host.redact)
            return AgentTasks(self.program, self.models, lambda: self.session, rounds).answer
        if task.name not in _MAIN_PARAMETER:
            return built_in_handler(task)
        if not _is_well_declared(task):
            return _misdeclared(task)
        if task.name == "approve":
            return self._approve
        return self._tool_tasks.code if task.name == "code" else self._tool_tasks.shell

    def _mocked(self, task: Task) -> Handler:
        answer = mock_handler(task)
        assert answer

        def handle(args: dict[str, Any], agent: str | None) -> Any:
            with self._lock:
                self._say_once(
                    "Note: the mock adapter is answering; pass -p NAME for a real model."
                )
            return answer(args, agent)

        return handle

    async def _approve(self, args: dict[str, Any], agent: str | None) -> Any:
        if not has_person():
            raise ExecutionError("there is no terminal to ask on; use --durable to answer later")
        question = question_about(current_call().path, "approve", args, args["question"])
        with self.terminal():
            answer = await self.session.questions.ask(question, ask_on_terminal)
        return approve_result(answer or UserAnswer(False))


def _is_well_declared(task: Task) -> bool:
    return str(task.params.get(_MAIN_PARAMETER.get(task.name, ""))) == "String"


def _misdeclared(task: Task) -> Handler:
    def fail(args: dict[str, Any], agent: str | None) -> None:
        needed = f"{_MAIN_PARAMETER[task.name]}: String"
        raise ExecutionError(f"the built-in '{task.name}' needs the parameter '{needed}'")

    return fail
