"""Showing a run while it goes."""

import contextlib
import json
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from elelem.agentlang.calls import WorkflowEvent
from elelem.base.secrets import Redactor
from elelem.base.text import counted
from elelem.host.display.live_rows import FRAMES_PER_SECOND, LiveRows
from elelem.host.display.streams import say
from elelem.host.text import one_line

if TYPE_CHECKING:
    from rich.text import Text

_SHOWN_RUNNING, _SHOWN_FINISHED = 10, 5
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


def trace_line(event: WorkflowEvent) -> None:
    """The observer behind --trace-live."""
    data = event.data
    match event.type:
        case "task_start" | "task_end":
            word, key = ("start", "args") if event.type == "task_start" else ("end", "result")
            text = f"{word} {json.dumps(data[key], ensure_ascii=False)}"
        case "retry":
            text = f"attempt {data['attempt']} failed: {data['error']}"
        case "note":
            text = data["text"]
        case _:
            return
    say(f"[trace] {event.path} {data['task']}: {one_line(Redactor()(text), 300)}")


class TaskProgress:
    """An observer that keeps the running tasks, the last few finished and totals on screen."""

    def __init__(self) -> None:
        self._running: dict[str, tuple[WorkflowEvent, str]] = {}  # with the latest news of each
        self._finished: deque[tuple[WorkflowEvent, WorkflowEvent]] = deque(maxlen=_SHOWN_FINISHED)
        self._totals: Counter[str] = Counter()
        self._cost, self._began = 0.0, time.time()
        self._lock = threading.Lock()
        self._redact = Redactor()
        self.live = LiveRows(self._rows)

    @contextlib.contextmanager
    def drawing(self) -> Iterator[None]:
        """Afterwards only the totals stay on the screen."""
        try:
            with self.live:
                yield
        finally:
            if self._totals:
                self.live.console.print(self._summary(), style="dim", highlight=False)

    def __call__(self, event: WorkflowEvent) -> None:
        data = event.data
        with self._lock:
            if event.type == "task_start" and not data["task"].startswith("pipeline:"):
                self._running[event.path] = event, ""
            elif event.type == "usage":
                self._totals["tokens"] += data["input_tokens"] + data["output_tokens"]
                self._cost += data["cost"] or 0
            elif event.path in self._running:
                start = self._running[event.path][0]
                if event.type == "note":
                    self._running[event.path] = start, data["text"]
                elif event.type == "retry":
                    self._running[event.path] = start, f"attempt {data['attempt']}: {data['error']}"
                else:
                    del self._running[event.path]
                    self._finished.append((start, event))
                    self._totals[event.type] += 1

    def _summary(self) -> str:
        totals = self._totals
        parts = [
            f"{counted(totals['task_end'], 'task')} done",
            f"{totals['task_error']} failed" if totals["task_error"] else "",
            f"{len(self._running)} running" if self._running else "",
            f"{totals['tokens']:,} tokens" if totals["tokens"] else "",
            f"${self._cost:.4f}" if self._cost else "",
            f"{time.time() - self._began:.1f} s",
        ]
        return " · ".join(filter(None, parts))

    def _rows(self) -> list["Text"]:
        from rich.text import Text

        with self._lock:
            finished, running = list(self._finished), list(self._running.values())[:_SHOWN_RUNNING]
        rows, now = [], time.time()
        for start, end in finished:
            mark, style = ("✗", "red") if "error" in end.data else ("✓", "green")
            news = "failed; used its fallback" if end.data.get("fell_back") else ""
            rows.append(self._row(mark, style, start, end.timestamp, end.data.get("error", news)))
        spinner = _SPINNER[int(now * FRAMES_PER_SECOND) % len(_SPINNER)]
        rows += [self._row(spinner, "cyan", start, now, news) for start, news in running]
        return [*rows, Text(self._summary(), "dim")]

    def _row(self, mark: str, style: str, start: WorkflowEvent, until: float, news: str) -> "Text":
        from rich.text import Text

        data = start.data
        subject = next((v for v in data["args"].values() if isinstance(v, str)), "")
        return Text.assemble(
            (f"{mark} ", style),
            (data["task"], "bold"),
            f" by {data['agent']}" if data["agent"] else "",
            f" {one_line(self._redact(subject), 40)}".rstrip(),
            (f"  {until - start.timestamp:.1f} s  {one_line(self._redact(news))}".rstrip(), "dim"),
        )
