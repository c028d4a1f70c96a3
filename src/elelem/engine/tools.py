"""A tool: a function, what the model is told of it, and how it is to be run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MethodType
from typing import Any, TypedDict, Unpack, overload

from msgspec import Struct, structs

from elelem.engine import signatures
from elelem.engine.driver import ToolSpec
from elelem.engine.errors import InvalidRequest
from elelem.engine.messages import ToolCall
from elelem.engine.tool_context import ToolContext

ToolHook = Callable[[ToolContext], object]


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    strict: bool
    timeout: float | None
    sequential: bool
    in_order: bool
    needs_approval: bool | Callable[[ToolCall], bool]
    aliases: Sequence[str]
    hidden: bool
    grammar: str | None
    before: ToolHook | None
    on_success: ToolHook | None
    on_error: ToolHook | None
    after: ToolHook | None


class Tool(Struct, frozen=True, kw_only=True):
    """A function that a model may call, with its description and options.

    `tool` makes one. Calling it calls the function.
    """

    name: str
    description: str
    schema: dict[str, Any]
    function: Callable[..., Any]
    bind: signatures.Binder
    strict: bool = False
    timeout: float | None = None
    sequential: bool = False
    in_order: bool = False  # like `sequential` it waits its turn, but it need not run alone
    needs_approval: bool | Callable[[ToolCall], bool] = False
    aliases: Sequence[str] = ()
    hidden: bool = False
    grammar: str | None = None
    before: ToolHook | None = None
    on_success: ToolHook | None = None
    on_error: ToolHook | None = None
    after: ToolHook | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise InvalidRequest(
                f"{self.name!r} cannot name a tool: pass name= with 1 to 64 letters, digits, _ or -"
            )
        if self.timeout is not None and self.timeout <= 0:
            raise InvalidRequest(f"the timeout of {self.name} must be above 0")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool:
        """A decorated method is bound to its object, as a plain one is."""
        if instance is None or "self" not in self.schema.get("properties", {}):
            return self
        method = MethodType(self.function, instance)
        schema, bind = signatures.from_annotations(method)
        return structs.replace(self, function=method, schema=schema, bind=bind)

    def replace(self, **options: Unpack[ToolOptions]) -> Tool:
        """The same tool with these options changed."""
        return structs.replace(self, **options)


@overload
def tool(
    function: Callable[..., Any],
    /,
    *,
    schema: Mapping[str, Any] | None = None,
    **options: Unpack[ToolOptions],
) -> Tool: ...
@overload
def tool(
    *, schema: Mapping[str, Any] | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    schema: Mapping[str, Any] | None = None,
    **options: Unpack[ToolOptions],
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a blocking or async function, from its annotations or a JSON `schema`."""
    if function is None:
        return lambda function: tool(function, schema=schema, **options)
    if isinstance(function, Tool) and schema is None:
        return function.replace(**options)
    if unknown := options.keys() - ToolOptions.__annotations__.keys():
        raise InvalidRequest(f"a tool has no option named {min(unknown)}")
    if not callable(function):
        raise InvalidRequest(f"a tool is made from a function, not from {function!r}")
    if schema is None:
        schema, bind = signatures.from_annotations(function)
    else:
        bind = signatures.from_schema(function, schema)
    options.setdefault("name", signatures.name_of(function))
    options.setdefault("description", signatures.describe(function)[0])
    return Tool(schema=dict(schema), function=function, bind=bind, **options)


class ToolSet:
    """The tools of one round. A repeated name replaces the earlier tool in its place."""

    def __init__(self, tools: Iterable[Tool | Callable[..., Any]] = ()) -> None:
        made = (each if isinstance(each, Tool) else tool(each) for each in tools)
        self._by_name = {each.name: each for each in made}
        self.tools = tuple(self._by_name.values())
        self.specs = tuple(
            ToolSpec(t.name, t.description, t.schema, t.strict, t.grammar)
            for t in self.tools
            if not t.hidden
        )
        self._loosely = {alias.lower(): each for each in self.tools for alias in each.aliases}
        self._loosely |= {each.name.lower(): each for each in self.tools}

    def find(self, name: str) -> Tool | None:
        """By name, then by name or alias in any letter case."""
        return self._by_name.get(name) or self._loosely.get(name.lower())

    def unknown(self, name: str) -> str:
        names = ", ".join(spec.name for spec in self.specs) or "none"
        return f"There is no tool named {name!r}. The tools are: {names}."
