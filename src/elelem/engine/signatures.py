"""Read a function as a tool: its description, its parameters' schema, and how to call it."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from types import FrameType, SimpleNamespace
from typing import Annotated, Any, get_type_hints

from elelem.engine.errors import InvalidRequest
from elelem.engine.json_types import Json, JsonType
from elelem.engine.mismatch import Mismatch
from elelem.engine.tool_context import ToolContext

Binder = Callable[[dict[str, Any], ToolContext], Callable[[], Any]]


class BadToolSchema(InvalidRequest):
    """The JSON Schema that a tool was given is not valid, so no call of it can be checked."""


def describe(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The function's description, and each parameter's, from its docstring."""
    text = inspect.getdoc(_unwrapped(function)) or ""
    if not any(map(_may_open_a_section, text.splitlines())):
        return text, {}
    from elelem.engine.docstrings import split_docstring

    return split_docstring(text)


def _may_open_a_section(line: str) -> bool:
    """Most docstrings are plain prose, which is not worth the parser's import."""
    return line.startswith((":", "---")) or (line.rstrip().endswith(":") and len(line.split()) <= 2)


def from_annotations(function: Callable[..., Any]) -> tuple[Json, Binder]:
    parameters, with_context = _parameters(function)
    hints = dict.fromkeys(parameters, Any) | _hints(function, parameters)
    descriptions = describe(function)[1]
    for name, hint in hints.items():
        notes = [each for each in getattr(hint, "__metadata__", ()) if isinstance(each, str)]
        if notes:
            descriptions[name] = notes[-1]
    # `limit: int = Field(5, gt=0)`: pydantic's field holds the rules and the true default.
    fields = {n: p.default for n, p in parameters.items() if hasattr(p.default, "is_required")}
    hints |= {name: Annotated[hints[name], field] for name, field in fields.items()}
    shapes = {name: JsonType(hint) for name, hint in hints.items()}
    required = [
        name
        for name, each in parameters.items()
        if (fields[name].is_required() if name in fields else each.default is each.empty)
    ]
    properties: Json = {}
    schema: Json = {"type": "object", "properties": properties, "required": required}
    for name, shape in shapes.items():
        properties[name] = dict(shape.schema)
        if definitions := properties[name].pop("$defs", None):
            schema.setdefault("$defs", {}).update(definitions)
        if type(default := parameters[name].default) in (bool, int, str) and default != "":
            properties[name]["default"] = default
        if name in descriptions:
            properties[name]["description"] = descriptions[name]
    schema["additionalProperties"] = False

    def bind(arguments: dict[str, Any], context: ToolContext) -> Callable[[], Any]:
        if unknown := arguments.keys() - shapes.keys():
            known = ", ".join(shapes) or "none"
            raise Mismatch(f"there is no argument {min(unknown)!r} (the arguments are: {known})")
        if missing := [name for name in required if name not in arguments]:
            raise Mismatch(f"missing {', '.join(missing)}")
        values = {
            name: each.get_default(call_default_factory=True) for name, each in fields.items()
        }
        for name, value in arguments.items():
            try:
                values[name] = shapes[name].convert(value, name)
            except Mismatch:
                if value is not None or name in required:  # models send null for "leave it out"
                    raise
        return partial(with_context(context), **values)

    return schema, bind


def _hints(function: Any, parameters: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
    """Only the model's parameters are resolved: other names may exist just for a type checker."""
    wanted = {n: p.annotation for n, p in parameters.items() if p.annotation is not p.empty}
    source = inspect.unwrap(_unwrapped(function))
    names = getattr(source, "__globals__", None) or vars(inspect.getmodule(source) or inspect)
    try:
        holder = SimpleNamespace(__annotations__=wanted)
        return get_type_hints(holder, names, _names_around(source), include_extras=True)
    except NameError as error:
        raise InvalidRequest(
            f"{error} in a tool's annotations; define it at module level"
        ) from None


def _names_around(function: Any) -> dict[str, Any]:
    """The local names where the function was defined, which annotations kept as text may use."""
    frame: FrameType | None = sys._getframe()
    code = getattr(function, "__code__", object())
    while frame and not any(each is code for each in frame.f_code.co_consts):
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


def from_schema(function: Callable[..., Any], schema: Mapping[str, Any]) -> Binder:
    """Arguments go by keyword, or as one dict to a function whose only parameter is not one."""
    parameters, with_context = _parameters(function)
    only = next(iter(parameters)) if len(parameters) == 1 else None
    whole = only if only not in schema.get("properties", {}) else None

    @cache
    def checker() -> Callable[[Any], None]:
        """Made at the first call, as the validator's import would slow every start."""
        from elelem.engine.json_schema import schema_checker

        try:
            return schema_checker(schema, "arguments")
        except InvalidRequest as error:
            raise BadToolSchema(str(error)) from None

    def bind(arguments: dict[str, Any], context: ToolContext) -> Callable[[], Any]:
        checker()(arguments)
        ready = with_context(context)
        values = {whole: arguments} if whole else arguments
        if taken := values.keys() & _bound(ready):
            raise Mismatch(f"there is no argument {min(taken)!r}")
        return partial(ready, **values)

    return bind


def name_of(function: Any) -> str:
    inner = function.func if isinstance(function, partial) else None
    return getattr(function, "__name__", None) or getattr(inner, "__name__", "")


def _bound(function: Any) -> set[str]:
    """The keywords that a `partial` has fixed, which the model must not override."""
    return {*function.keywords, *_bound(function.func)} if isinstance(function, partial) else set()


def _unwrapped(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return (
        function if inspect.isroutine(function) or inspect.isclass(function) else function.__call__
    )


def _parameters(
    function: Callable[..., Any],
) -> tuple[dict[str, inspect.Parameter], Callable[[ToolContext], Callable[..., Any]]]:
    """The parameters that the model fills, and the function with its `ToolContext` filled."""
    parameters: dict[str, inspect.Parameter] = {}
    wants: inspect.Parameter | None = None
    fixed = _bound(function)
    for name, each in inspect.signature(function).parameters.items():
        if re.search(r"\bToolContext\b", str(each.annotation)):
            wants = each
        elif each.kind is each.POSITIONAL_ONLY:
            raise InvalidRequest(f"a tool's parameter {name!r} must be one that takes a keyword")
        elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and name not in fixed:
            parameters[name] = each

    def with_context(context: ToolContext) -> Callable[..., Any]:
        if wants is None:
            return function
        if wants.kind is wants.POSITIONAL_ONLY:
            return partial(function, context)
        return partial(function, **{wants.name: context})

    return parameters, with_context
