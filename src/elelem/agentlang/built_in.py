"""The built-in tasks that need no model."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

from .calls import Handler
from .errors import ExecutionError
from .syntax import Task

Args = dict[str, Any]

_failures: Counter[str] = Counter()
_failures_lock = threading.Lock()


def built_in_handler(task: Task) -> Handler | None:
    return as_handler(task, _TASKS[task.name]) if task.name in _TASKS else None


def as_handler(task: Task, answer: Callable[[Args, str], Args]) -> Handler:
    """A program may declare a built-in with any signature, so a wrong one shows only here."""

    def handle(args: Args, agent: str | None) -> Args:
        try:
            return answer(args, agent or "default-agent")
        except KeyError as missing:
            raise ExecutionError(
                f"the built-in '{task.name}' needs a parameter {missing}"
            ) from None
        except (TypeError, ValueError):
            raise ExecutionError(f"the built-in '{task.name}' takes other types") from None

    return handle


def _extract_intent(args: Args, who: str) -> Args:
    message = str(args["message"]).lower()
    technical = "bug" in message or "error" in message
    urgent = any(word in message for word in ("urgent", "asap", "down"))
    intent = "technical" if technical else "general"
    if "refund" in message:
        intent = "billing"
    return {"intent": intent, "urgency": "high" if urgent else "normal"}


def _route(args: Args, who: str) -> Args:
    return {"queue": f"{args['intent']}-{'priority' if args['urgency'] == 'high' else 'standard'}"}


def _flaky_fetch(args: Args, who: str) -> Args:
    key, limit = str(args["key"]), int(args["failures_before_success"])
    with _failures_lock:
        if _failures[key] < limit:
            _failures[key] += 1
            raise ExecutionError(f"Transient failure for key '{key}' ({_failures[key]}/{limit})")
    return {"data": f"[{who}] fetched payload for {key}"}


def _countdown(args: Args, who: str) -> Args:
    left = max(args["current"] - 1, 0)
    return {"next": int(left) if left == int(left) else left, "done": left == 0}


def _merge_drafts(args: Args, who: str) -> Args:
    a, b = args["draft_a"], args["draft_b"]
    return {
        "article": f"{a}\n\n{b}" if b else a,
        "sections": [draft for draft in (a, b) if draft],
        "total_words": args["word_count_a"] + args["word_count_b"],
    }


_TASKS: dict[str, Callable[[Args, str], Args]] = {
    "extract_intent": _extract_intent,
    "route": _route,
    "flaky_fetch": _flaky_fetch,
    "countdown": _countdown,
    "merge_drafts": _merge_drafts,
    "fallback_enrich": lambda args, who: {"extra": f"[fallback enrichment for '{args['query']}']"},
}
