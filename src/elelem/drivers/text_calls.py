"""Tool calls as plain text, which a small model writes far better than escaped JSON.

    write notes.txt         the tool's name, then its first required argument
    append: true            any other argument on a line of its own,
    content:                or in a fence if it has several lines
    ```
    Hello
    ```

Strings are bare unless that would be ambiguous. Every other value is JSON.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from elelem.base.text import fenced
from elelem.engine.driver import ToolSpec
from elelem.engine.messages import ToolCall

ANSWER, THOUGHT = "Answer:", "Thought:"
Schema = Mapping[str, Any]
_OPENING_FENCE = re.compile(r"(`{3,})[^`]*")


def properties(schema: Schema) -> dict[str, Schema]:
    """A tool's parameters, the required ones first."""
    found = {
        name: value if isinstance(value, Mapping) else {}
        for name, value in schema.get("properties", {}).items()
    }
    return {name: found.get(name, {}) for name in schema.get("required", ())} | found


def leading(schema: Schema) -> str | None:
    """The parameter that follows the tool's name without a label."""
    return next(iter(schema.get("required", ())), None)


def is_text(schema: Schema) -> bool:
    """Whether a value is a string, if it is given at all."""
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return all(isinstance(o, Mapping) and (is_text(o) or _is_null(o)) for o in options)
    if "enum" in schema:
        return all(isinstance(value, str) for value in schema["enum"])
    return schema.get("type") in ("string", ["string", "null"], ["null", "string"])


def _is_null(schema: Schema) -> bool:
    return schema.get("type") == "null"


def inline(value: object, schema: Schema) -> str:
    bare = isinstance(value, str) and is_text(schema) and value.isprintable()
    if bare and isinstance(value, str) and value == value.strip() and value[:1] not in ("", '"'):
        return value
    return json.dumps(value, ensure_ascii=False)


def usage(tool: ToolSpec) -> str:
    """How the system prompt presents a tool."""
    head, lines = tool.name, []
    for name, schema in properties(tool.schema).items():
        about = [
            "" if name in tool.schema.get("required", ()) else "optional",
            _shape(schema),
            " ".join(schema.get("description", "").split()),
        ]
        hint = "; ".join(filter(None, about))
        if name == leading(tool.schema):
            head += f" <{name}: {hint}>" if hint else f" <{name}>"
        else:
            lines.append(f"{name}: <{hint or 'text'}>")
    return "\n".join([f"# {' '.join(tool.description.split())}", head, *lines])


def _shape(schema: Schema) -> str:
    if "enum" in schema:
        return " or ".join(inline(value, schema) for value in schema["enum"])
    if is_text(schema):
        return ""
    if schema.get("type") in ("integer", "number", "boolean"):
        return str(schema["type"])
    return "JSON " + json.dumps({k: v for k, v in schema.items() if k != "description"})


def render(call: ToolCall, schema: Schema) -> str:
    head, lines, known = call.name, [], properties(schema)
    for name, value in call.arguments.items():
        if isinstance(value, str) and value.endswith("\n") and is_text(known.get(name, {})):
            lines.append(f"{name}:\n{fenced(value)}")
        elif name == leading(schema):
            head += f" {inline(value, known[name])}"
        else:
            lines.append(f"{name}: {inline(value, known.get(name, {}))}")
    return "\n".join([head, *lines])


def parse(text: str, schema: Schema) -> dict[str, Any] | None:
    """The arguments of the call that `text` holds, or None if it is malformed or unfinished."""
    known, arguments = properties(schema), {}
    lines = iter(text.lstrip().split("\n"))
    _, *rest = next(lines).split(None, 1) or [""]
    if rest:
        if (first := leading(schema)) is None:
            return None
        arguments[first] = _value(rest[0], known[first])
    for line in filter(str.strip, lines):
        name, colon, value = line.partition(": ") if ": " in line else line.rpartition(":")
        if not colon or name in arguments:
            return None
        if value.strip():
            arguments[name] = _value(value, known.get(name, {}))
            continue
        opening = _OPENING_FENCE.fullmatch(next(lines, ""))
        body = []
        for inside in lines if opening else ():
            if opening and inside.rstrip() == opening[1]:
                break
            body.append(f"{inside}\n")
        else:
            return None
        arguments[name] = "".join(body)
    return arguments


def _value(text: str, schema: Schema) -> Any:
    """What is not JSON stays text, so that the tool's own validation can explain the mistake."""
    text = text.strip()
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return text if is_text(schema) and not isinstance(value, str) else value
