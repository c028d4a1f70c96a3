"""OpenTelemetry spans, when the environment asks for them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import AroundDelegate, PluginRegistry, Request, Session, WorkflowRunner
    from elelem.tracing.spans import Spans

__all__ = ["traced"]


def register(registry: PluginRegistry) -> None:
    if not any(name.startswith(("OTEL_", "ELELEM_TRACING")) for name in os.environ):
        return  # and nothing more is imported
    from elelem.tracing.environment import wants_spans

    if not wants_spans():
        return

    registry.setup("tracing", _setup)
    registry.service("around_delegate", _around_delegate)
    registry.service("workflow_runner", _workflow_runner)


def traced(request: Request, provider: str | None = None) -> Request:
    """The request with spans for its runs, rounds and tools. `provider` names its service."""
    if spans := _spans():
        from elelem.tracing.agents import traced_request

        return traced_request(spans, request, provider)
    return request


def _setup(session: Session) -> None:
    if spans := _spans():
        from elelem.tracing.agents import watch

        watch(spans, session)


def _around_delegate() -> AroundDelegate | None:
    if spans := _spans():
        from elelem.tracing.delegates import wrapper

        return wrapper(spans)
    return None


def _workflow_runner() -> WorkflowRunner | None:
    if spans := _spans():
        from elelem.tracing.workflows import runner_class

        return runner_class(spans)
    return None


def _spans() -> Spans | None:
    from elelem.tracing.environment import setting

    if setting("OTEL_SDK_DISABLED") == "true":
        return None
    from elelem.tracing.export import tracer

    if (found := tracer()) is None:
        return None
    from elelem.tracing.spans import Spans

    return Spans(found)
