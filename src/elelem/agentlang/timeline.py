"""A run's events as one HTML page. It has no script, and its policy forbids any."""

import json
import re
from collections.abc import Iterator
from html import escape
from importlib.resources import files

from .calls import WorkflowEvent, program_order

_ROWS = 5_000
_TEXT = 20_000  # characters of one value
_DEEPEST_INDENT = 12


class _Span:
    """A task call, pipeline call or parallel block: one row."""

    def __init__(self, start: WorkflowEvent, parent: "_Span | None") -> None:
        self.start, self.parent = start, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.last = start.timestamp
        self.end: WorkflowEvent | None = None
        self.retries: list[WorkflowEvent] = []
        self.notes: list[str] = []
        self.tokens_in = self.tokens_out = 0
        self.cost: float | None = None
        self.failed_inside = False

    @property
    def is_group(self) -> bool:
        return str(self.start.data.get("task", "pipeline:")).startswith("pipeline:")

    @property
    def state(self) -> str:
        if self.end is None:
            return "failed" if self.is_group and self.failed_inside else "unfinished"
        if self.end.type == "task_error":
            return "failed"
        return "fallback" if self.end.data.get("fell_back") else "done"

    def add_usage(self, tokens_in: int, tokens_out: int, cost: float | None) -> None:
        self.tokens_in += tokens_in
        self.tokens_out += tokens_out
        if cost is not None:
            self.cost = (self.cost or 0) + cost


def _spans(events: list[WorkflowEvent]) -> list[_Span]:
    spans: dict[str, _Span] = {}
    open_pipelines: dict[str, list[_Span]] = {}  # by branch
    for event in events:
        branch = event.path.rpartition("/")[0]
        callers = open_pipelines.setdefault(branch, [])
        if event.type in ("task_start", "parallel_start") and event.path not in spans:
            parent = callers[-1] if callers else spans.get(branch.rpartition(".")[0])
            spans[event.path] = _Span(event, parent)
            if event.data.get("task", "").startswith("pipeline:"):
                callers.append(spans[event.path])
        if (span := spans.get(event.path)) is None:
            continue
        span.last = event.timestamp
        if event.type == "retry":
            span.retries.append(event)
        elif event.type == "note":
            span.notes.append(event.data["text"])
        elif event.type == "usage":
            span.add_usage(*(event.data[key] for key in ("input_tokens", "output_tokens", "cost")))
        elif event.type in ("task_end", "task_error", "parallel_end"):
            span.end = event
            if callers and callers[-1] is span:
                callers.pop()
    for span in reversed(spans.values()):
        if parent := span.parent:
            parent.last = max(parent.last, span.last)
            parent.failed_inside |= span.state == "failed"
            parent.add_usage(span.tokens_in, span.tokens_out, span.cost)
    return sorted(spans.values(), key=lambda span: program_order(span.start.path))


def _text(text: str) -> str:
    if len(text) > _TEXT:
        text = f"{text[:_TEXT]}\n[{len(text) - _TEXT:,} more characters]"
    return escape(text.encode(errors="replace").decode())


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def _dollars(cost: float | None) -> str:
    return "" if cost is None else f"${cost:.4f}"


def _panel(heading: str, text: str) -> str:
    return f"<section><h2>{heading}</h2><pre>{_text(text)}</pre></section>"


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _panels(span: _Span) -> Iterator[str]:
    if "args" in span.start.data:
        yield _panel("Input", _json(span.start.data["args"]))
    if span.end and "result" in span.end.data:
        yield _panel("Output", _json(span.end.data["result"]))
    if span.retries:
        attempts = (f"{e.data['attempt']}. {e.data['error']}" for e in span.retries)
        yield _panel("Failed attempts", "\n".join(attempts))
    elif span.end and "error" in span.end.data:
        yield _panel("Error", span.end.data["error"])
    if span.notes:
        yield _panel("Activity", "\n".join(span.notes))
    if span.tokens_in or span.tokens_out:
        yield _panel("Tokens", f"{span.tokens_in:,} in, {span.tokens_out:,} out")


def _row(span: _Span, first: float, length: float) -> str:
    def percent(seconds: float) -> str:
        return f"{100 * seconds / length:.2f}%"

    data, began = span.start.data, span.start.timestamp
    ended = first + length if span.state == "unfinished" else span.last
    name = (
        data["task"].replace(":", " ") if "task" in data else f"parallel × {data['branch_count']}"
    )
    details = [f"by {data['agent']}"] if data.get("agent") else []
    details += [v[:60] for v in data.get("args", {}).values() if isinstance(v, str)][:1]
    marks = "".join(
        f'<i class="retry" style="left:{percent(event.timestamp - first)}"></i>'
        for event in span.retries
    )
    state = span.state
    if state == "done" and span.retries:
        state = f"attempt {len(span.retries) + 1}"
    tokens = span.tokens_in + span.tokens_out
    return (
        f'<details class="{span.state}{" group" * span.is_group}"><summary>'
        f'<span class="name" style="padding-left:{min(span.depth, _DEEPEST_INDENT)}em">'
        f"{_text(name)} <small>{_text(' · '.join(details))}</small></span>"
        f'<span class="lane"><i class="bar" style="left:{percent(began - first)};'
        f'width:{percent(ended - began)}"></i>{marks}</span>'
        f'<span class="state">{state}</span><span>{_duration(ended - began)}</span>'
        f"<span>{f'{tokens:,}' if tokens else ''}</span><span>{_dollars(span.cost)}</span>"
        f"</summary><div>{''.join(_panels(span))}</div></details>\n"
    )


def page(title: str, events: list[WorkflowEvent]) -> str:
    spans = _spans(events)
    times = [event.timestamp for event in events] or [0.0]
    first, length = min(times), max(max(times) - min(times), 1e-6)
    roots = [span for span in spans if span.parent is None]
    costs = [span.cost for span in roots if span.cost is not None]
    totals = {
        "time": _duration(length),
        "task calls": f"{sum(not span.is_group for span in spans):,}",
        "failed attempts": f"{sum(len(span.retries) for span in spans):,}",
        "tokens": f"{sum(span.tokens_in + span.tokens_out for span in roots):,}",
        "cost": _dollars(sum(costs)) if costs else "–",
    }
    left_out = len(spans) - _ROWS
    parts = {
        "title": _text(title),
        "totals": "".join(f"<div><dt>{k}</dt><dd>{v}</dd></div>" for k, v in totals.items()),
        "axis": "".join(f"<span>{_duration(length * n / 4)}</span>" for n in range(5)),
        "rows": "".join(_row(span, first, length) for span in spans[:_ROWS]),
        "footer": f"{left_out:,} more rows are in a JSON trace only." if left_out > 0 else "",
    }
    template = files(__package__).joinpath("timeline.html").read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], template)
