"""Spans for a workflow, the pipelines that it calls, and its tasks."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from opentelemetry.trace import Span, get_current_span, use_span

from elelem.agentlang import Runner
from elelem.agentlang.calls import Branch, Outcome, TaskCall, WorkflowEvent
from elelem.tracing.spans import Spans


def runner_class(spans: Spans) -> type[Runner]:
    class TracedRunner(Runner):
        def __init__(
            self,
            *given: Any,
            observers: Iterable[Callable[[WorkflowEvent], None]] = (),
            **options: Any,
        ) -> None:
            super().__init__(*given, observers=[*observers, self._observe], **options)
            self._called: dict[str, contextlib.ExitStack] = {}
            self._forked_in: dict[str, Span] = {}

        def run(self, name: str, input: Mapping[str, Any] | None = None) -> Any:
            with self._workflow(name, input) as span, self._strand(""):
                result = super().run(name, input)
                spans.content(span, "elelem.workflow.result", result)
                return result

        def branch(self, branch: Branch) -> Outcome:
            # An executor's threads need not inherit the context in which the block began.
            parent = self._forked_in.get(branch.path.rpartition(".")[0]) or get_current_span()
            current = use_span(parent, record_exception=False, set_status_on_exception=False)
            with current, self._strand(branch.path):
                return super().branch(branch)

        def perform(self, call: TaskCall) -> Outcome:
            about = {
                "elelem.workflow.task": call.task,
                "elelem.workflow.path": call.path,
                "elelem.workflow.run_id": self.run_id,
                "gen_ai.agent.name": call.agent,
            }
            with spans.span(f"task {call.task}", about) as span:
                spans.content(span, "elelem.workflow.arguments", call.args)
                outcome = super().perform(call)
                if outcome.error is None:
                    spans.content(span, "elelem.workflow.result", outcome.value)
                else:
                    spans.fail(span, _class_in(outcome.cause), outcome.error)
                return outcome

        @contextlib.contextmanager
        def _workflow(self, name: str, arguments: Mapping[str, Any] | None) -> Iterator[Span]:
            about = {"gen_ai.workflow.name": name, "elelem.workflow.run_id": self.run_id}
            with spans.operation("invoke_workflow", name, about) as span:
                spans.content(span, "elelem.workflow.arguments", dict(arguments or {}))
                yield span

        @contextlib.contextmanager
        def _strand(self, path: str) -> Iterator[None]:
            """An interrupt leaves called pipelines with no event, so this ends their spans."""
            try:
                yield
            except BaseException as error:
                left = [each for each in list(self._called) if each.rpartition("/")[0] == path]
                for each in reversed(left):
                    self._called.pop(each).__exit__(type(error), error, error.__traceback__)
                raise

        def _observe(self, event: WorkflowEvent) -> None:
            kind, _, name = event.data.get("task", "").partition(":")
            if event.type == "parallel_start":
                self._forked_in[event.path] = get_current_span()
            elif event.type == "parallel_end":
                del self._forked_in[event.path]
            elif event.type == "retry":
                attempt = event.data["attempt"]
                about = {"elelem.attempt": attempt, "error.type": _class_in(event.data["error"])}
                get_current_span().add_event("elelem.retry", about)
            elif kind == "pipeline" and event.type == "task_start":
                called = self._called[event.path] = contextlib.ExitStack()
                called.enter_context(self._workflow(name, event.data["args"]))
            elif kind == "pipeline" and event.type in ("task_end", "task_error"):
                with self._called.pop(event.path):
                    if error := event.data.get("error"):
                        spans.fail(get_current_span(), _class_in(error), error)

    return TracedRunner


def _class_in(cause: str | None) -> str:
    return (cause or "ExecutionError").partition(":")[0]
