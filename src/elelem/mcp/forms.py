"""A server's form (elicitation), put to the user one field at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Coroutine
from typing import Any

from elelem.host.text import one_line

Ask = Callable[[str], Coroutine[Any, Any, str | None]]
_TRUTHS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_TRIES = 3


async def fill(opening: str, schema: dict[str, Any], ask: Ask) -> dict[str, Any] | None:
    """The answers, or None if the user declines. An empty answer takes the field's default."""
    agreed = await ask(f"{one_line(opening, 2000)}\nGo on? (y/n) ")
    if not _TRUTHS.get((agreed or "").strip().lower()):
        return None
    answers = {}
    for name, field in schema.get("properties", {}).items():
        problem = ""
        for _ in range(_TRIES):
            if (typed := await ask(problem + _label(name, field))) is None:
                return None
            try:
                if typed.strip():
                    answers[name] = _value(typed.strip(), field)
                elif "default" in field:
                    answers[name] = field["default"]
                elif name in schema.get("required", ()):
                    raise ValueError
                break
            except (ValueError, KeyError):
                problem = f"That needs to be {_wanted(field)}. "
        else:
            return None
    return answers


def _label(name: str, field: dict[str, Any]) -> str:
    default = f" [{field['default']}]" if "default" in field else ""
    title = field.get("description") or field.get("title") or name
    return one_line(f"{title} ({_wanted(field)}){default}", 500) + ": "


def _wanted(field: dict[str, Any]) -> str:
    if field.get("type") == "array":
        return f"any of {', '.join(_choices(field.get('items', {})))}, with commas"
    if choices := _choices(field):
        return f"one of {', '.join(choices)}"
    kinds = {"boolean": "y or n", "integer": "a whole number", "number": "a number"}
    return kinds.get(str(field.get("type")), "text")


def _choices(field: dict[str, Any]) -> list[str]:
    titled = field.get("oneOf") or field.get("anyOf") or ()
    return [str(each) for each in field.get("enum") or (t["const"] for t in titled if "const" in t)]


def _value(typed: str, field: dict[str, Any]) -> Any:
    match field.get("type"):
        case "array":
            return [_value(each.strip(), field.get("items", {})) for each in typed.split(",")]
        case "boolean":
            return _TRUTHS[typed.lower()]
        case "integer":
            return int(typed)
        case "number" if math.isfinite(float(typed)):
            return float(typed)
        case "number":
            raise ValueError(typed)
    choices = {choice.lower(): choice for choice in _choices(field)}
    return choices[typed.lower()] if choices else typed
