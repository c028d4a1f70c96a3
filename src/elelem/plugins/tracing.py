"""OpenTelemetry spans, when the environment asks for them."""

from __future__ import annotations

import os
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elelem import PluginRegistry, Request
    from elelem.tracing.spans import Spans


def register(registry: PluginRegistry) -> None:
    if not any(name.startswith(("OTEL_", "ELELEM_TRACING")) for name in os.environ):
        return  # and nothing more is imported
    from elelem.tracing.environment import wants_spans

    if not wants_spans():
        return

    def made(module: str, name: str, *arguments: object) -> object:
        spans = _spans()
        return spans and getattr(import_module(f"elelem.tracing.{module}"), name)(spans, *arguments)

    registry.setup("tracing", partial(made, "agents", "watch"))
    registry.service("around_delegate", partial(made, "delegates", "wrapper"))
    registry.service("workflow_runner", partial(made, "workflows", "runner_class"))


def traced(request: Request, provider: str | None = None) -> Request:
    """The request with spans for its runs, rounds and tools. `provider` names its service."""
    if spans := _spans():
        from elelem.tracing.agents import traced_request

        return traced_request(spans, request, provider)
    return request


def _spans() -> Spans | None:
    from elelem.tracing.environment import setting

    if setting("OTEL_SDK_DISABLED") == "true":
        return None
    from elelem.tracing.export import tracer

    if (found := tracer()) is None:
        return None
    from elelem.tracing.spans import Spans

    return Spans(found)
