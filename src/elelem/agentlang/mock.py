"""Stand-in answers for the tasks that a model would answer."""

from typing import Any

from .built_in import Args, as_handler, built_in_handler
from .calls import Handler
from .syntax import Task
from .types import BOOL, NUMBER, STRING, Enum, ListOf, Obj, OptionOf, Type

# task: (result field, mock text). With a real model, the field holds its reply.
WRITING_TASKS = {
    "research": ("notes", "key points for '{topic}'"),
    "draft": ("article", "Draft article:\n{notes}"),
    "compare": ("decision", "Option A vs B\nA: {note_a}\nB: {note_b}"),
    "respond": ("reply", "Routed as {intent} to {queue}."),
    "llm_complete": ("text", "{prompt}"),
}


def needs_model(task: Task) -> bool:
    return task.by_agent or task.name in WRITING_TASKS


def mock_handler(task: Task) -> Handler | None:
    """The handler that a task has when no plugin gives it one and there is no model."""
    if task.by_agent:
        return lambda args, agent: _sample(task.result, f"{agent}:{task.name}", _subject(args))
    if task.name in WRITING_TASKS:
        field, text = WRITING_TASKS[task.name]
        return as_handler(task, lambda args, who: {field: f"[{who}] {text.format_map(args)}"})
    return built_in_handler(task)


def _subject(args: Args) -> str:
    return next((f" {args[name]}" for name in ("topic", "query") if name in args), "")


def _sample(type: Type, label: str, subject: str) -> Any:
    match type:
        case Obj(fields):
            value = {name: _sample(t, f"{label}.{name}", subject) for name, t in fields.items()}
            if fields.get("approved") is BOOL and fields.get("feedback") is STRING:
                value |= {"approved": True, "feedback": "mock approved"}
            return value
        case Enum():
            return type.variants[0]
        case ListOf():
            return []
        case OptionOf():
            return None
    if type is NUMBER:
        return 0
    if type is BOOL:
        return False
    return f"[{label}]{subject}"
