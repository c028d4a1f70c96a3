"""What the environment says about tracing."""

import os

ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def uses_global_provider() -> bool:
    return setting("ELELEM_TRACING") in ("1", "true")


def wants_spans() -> bool:
    exporter = setting("OTEL_TRACES_EXPORTER")
    exports = exporter != "none" and bool(exporter or any(map(setting, ENDPOINTS)))
    return exports or uses_global_provider()
