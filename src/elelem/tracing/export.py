"""Where spans go. No address is ever assumed, and nothing here can stop a run."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from elelem.base.secrets import Redactor
from elelem.base.version import __version__
from elelem.host.text import one_line
from elelem.tracing.environment import ENDPOINTS, setting, uses_global_provider

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter
    from opentelemetry.trace import Tracer, TracerProvider

_EXIT_SECONDS = 1.5
_lock = threading.Lock()


def tracer() -> Tracer | None:
    with _lock:
        return _tracer()


@cache
def _tracer() -> Tracer | None:
    try:
        return _provider().get_tracer("elelem", __version__)
    except ImportError:
        _warn("tracing needs an extra: run `pip install '.[tracing]'` in elelem's checkout")
    except Exception as error:
        _warn(f"tracing is off: {error}")
    return None


def _provider() -> TracerProvider:
    from opentelemetry import trace

    shared = trace.get_tracer_provider()
    if uses_global_provider() and not isinstance(shared, trace.ProxyTracerProvider):
        return shared
    default = "otlp" if any(map(setting, ENDPOINTS)) else "none"
    names = (setting("OTEL_TRACES_EXPORTER") or default).replace(",", " ").split()
    exporters = [_exporter(name) for name in names if name != "none"]
    if not exporters:
        return shared
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    is_named = setting("OTEL_SERVICE_NAME") or "service.name" in setting("OTEL_RESOURCE_ATTRIBUTES")
    resource = Resource.create({} if is_named else {"service.name": "elelem"})
    # Never made the global one: other libraries would add spans, with content of their choosing.
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    _briefly_at_exit(provider.shutdown)
    return provider


def _exporter(name: str) -> SpanExporter:
    if name == "console":
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter

        return ConsoleSpanExporter(out=sys.stderr)
    if name != "otlp":
        raise ValueError(f"OTEL_TRACES_EXPORTER takes otlp, console or none, not {name}")
    variable = next(filter(setting, ENDPOINTS), ENDPOINTS[-1])
    if not setting(variable).startswith(("http://", "https://")):
        raise ValueError(f"set {variable} to your collector's address, with http:// or https://")
    protocol = setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or setting(
        "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    if protocol == "grpc":
        raise ValueError("gRPC is not spoken; use http/protobuf and the collector's HTTP port")
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    address = os.environ[variable].strip()
    is_base = variable == ENDPOINTS[-1]
    return OTLPSpanExporter(f"{address.rstrip('/')}/v1/traces" if is_base else address)


def _briefly_at_exit(send_the_rest: Callable[[], object]) -> None:
    """The thread starts now, since some Pythons start none while they exit."""
    exiting = threading.Event()
    sender = threading.Thread(target=lambda: exiting.wait() and send_the_rest(), daemon=True)
    sender.start()

    @atexit.register
    def wait() -> None:
        exiting.set()
        sender.join(_EXIT_SECONDS)
        if sender.is_alive():
            _warn("the trace collector did not answer in time, so the last spans may be lost")


def _warn(text: str) -> None:
    print(f"elelem: {one_line(Redactor()(text), 1000)}", file=sys.stderr)
