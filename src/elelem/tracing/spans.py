"""Opening and ending spans, and what may be written on them."""

import asyncio
import atexit
import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from elelem.base.secrets import Redactor
from elelem.base.text import clip
from elelem.engine.usage import Usage
from elelem.tracing.environment import setting

MAX_TEXT_CHARACTERS = 16_000
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_open: dict[Span, None] = {}


class Spans:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._redact = tracer, Redactor()
        self.captures = setting(_CAPTURE) in ("true", "1", "span_only", "span_and_event")
        atexit.unregister(_end_abandoned)
        atexit.register(_end_abandoned)  # last in, so that it runs before the provider shuts down

    @contextlib.contextmanager
    def span(
        self, name: str, attributes: Mapping[str, Any], kind: SpanKind = SpanKind.INTERNAL
    ) -> Iterator[Span]:
        """The current span for a block, which records how the block ended."""
        parent = context.get_current()
        if not trace.get_current_span().get_span_context().is_valid:
            inherited = {"traceparent": os.environ.get("TRACEPARENT", "")}
            parent = TraceContextTextMapPropagator().extract(inherited, parent)
        given = {key: self._clean(value) for key, value in attributes.items() if value is not None}
        span = self._tracer.start_span(self._clean(name), parent, kind, given)
        _open[span] = None
        token = context.attach(trace.set_span_in_context(span, parent))
        try:
            yield span
        except (asyncio.CancelledError, KeyboardInterrupt):
            self.fail(span, "interrupted")
            raise
        except Exception as error:
            self.fail(span, type(error).__name__, str(error))
            raise
        finally:
            context.detach(token)
            if _open.pop(span, True) is None:
                span.end()

    def operation(
        self, operation: str, target: str, attributes: Mapping[str, Any]
    ) -> contextlib.AbstractContextManager[Span]:
        kind = SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL
        named = {"gen_ai.operation.name": operation, **attributes}
        return self.span(f"{operation} {target}".strip(), named, kind)

    def fail(self, span: Span, kind: str, text: str = "") -> None:
        """An error's text may quote a prompt or a file, so it counts as content."""
        span.set_attribute("error.type", kind)
        span.set_status(StatusCode.ERROR, self._clean(text) if self.captures and text else None)

    def content(self, span: Span, name: str, value: object) -> None:
        if self.captures:
            value = self._clean(value)
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            span.set_attribute(name, text)

    def _clean(self, value: Any) -> Any:
        """Keys are blanked before text is cut or escaped, which would disguise them."""
        match value:
            case str():
                text = self._redact(value).encode(errors="replace").decode()
                return clip(text, MAX_TEXT_CHARACTERS)
            case dict():
                return {self._clean(key): self._clean(each) for key, each in value.items()}
            case list() | tuple():
                return [self._clean(each) for each in value]
        return value


def record_usage(span: Span, usage: Usage) -> None:
    details = {
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        # Its earlier name, which the conventions' Python package and many back ends still have.
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }
    span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
    span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
    span.set_attributes({name: count for name, count in details.items() if count})


def _end_abandoned() -> None:
    """An interrupt leaves blocking handlers behind on their threads."""
    while _open:
        span, _ = _open.popitem()
        span.set_attribute("error.type", "interrupted")
        span.set_status(StatusCode.ERROR)
        span.end()
