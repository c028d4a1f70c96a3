"""A record of a run."""

from collections.abc import Iterable
from typing import Any

from .calls import WorkflowEvent

# The keys that each type of event has in a trace file, besides those worked out here.
_FILE_KEYS = {
    "pipeline_call": ("pipeline", "args"),
    "task_start": ("task", "args"),
    "retry": ("task", "attempt", "error"),
    "task_end": ("task", "result"),
    "task_error": ("task", "error"),
    "parallel_start": ("branch_count",),
    "parallel_end": ("branch_count",),
}


class Trace:
    """An observer that keeps every event: `program.run(..., observers=[trace])`."""

    def __init__(self, events: Iterable[WorkflowEvent] = ()) -> None:
        self.events = list(events)

    def __call__(self, event: WorkflowEvent) -> None:
        self.events.append(event)

    def as_json(self) -> dict[str, Any]:
        """The events in the format of a trace file."""
        entries = []
        starts: dict[str, tuple[int, float]] = {}
        started = 0
        for event in self.events[:]:
            if event.type not in _FILE_KEYS:
                continue
            entry = {"type": event.type, "timestamp": event.timestamp}
            entry |= {key: event.data[key] for key in _FILE_KEYS[event.type]}
            if event.type == "task_start":
                started += 1
                starts[event.path] = started, event.timestamp
            if "task" in entry:
                number, start = starts[event.path]
                if event.type == "task_end":
                    entry["duration_s"] = round(event.timestamp - start, 4)
                entry["id"] = f"task:{entry['task']}:{number}"
            entries.append(entry)
        return {"trace": entries}

    def as_html(self, title: str) -> str:
        """A self-contained page with the run's timeline."""
        from .timeline import page

        return page(title, self.events[:])
