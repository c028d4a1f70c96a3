"""A Session's tools, and the hooks around them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from msgspec import Struct

from elelem.base.threads import run_blocking
from elelem.engine.log import note
from elelem.engine.messages import Image, ToolCall, ToolResult
from elelem.engine.tools import Tool, tool
from elelem.host.access import Access

Arguments = dict[str, Any]
Caller = Callable[[str, Arguments, bool], Awaitable[ToolResult]]
_SHELLS_OTHER_NAME = "execute"


class ToolEntry(Struct, frozen=True):
    tool: Tool
    access: Callable[[Arguments], Access]
    argument_aliases: Mapping[str, str]
    parallel: bool


class EditableResult(Struct):
    """A result as an `after` hook gets it: to read, or to change before the model sees it."""

    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    metadata: dict[str, Any] = {}


class Toolbox:
    """A Session's tools and the hooks around them, as `session.toolbox`."""

    def __init__(self, call: Caller) -> None:
        self._call = call
        self._entries: dict[str, ToolEntry] = {}
        self._aliases: dict[str, tuple[str, Arguments]] = {}
        self._hooks: dict[str, list[tuple[str | None, Callable[..., object]]]] = {
            "before": [],
            "question": [],
            "after": [],
        }
        # New tools' names, and the tools that had answered to them.
        self._shadows: dict[str, str] = {}
        self.revision = 0
        self.narrowed_to: frozenset[str] | None = None

    def add(
        self,
        function: Callable[..., Any] | str | None = None,
        handler: Callable[..., Any] | None = None,
        *,
        name: str | None = None,
        description: str | None = None,
        params: Mapping[str, Any] | None = None,
        required: Sequence[str] = (),
        schema: Mapping[str, Any] | None = None,
        aliases: Sequence[str] = (),
        argument_aliases: Mapping[str, str] | None = None,
        read_only: bool = False,
        access: Callable[[Arguments], Access] | None = None,
        parallel: bool = False,
        hidden: bool = False,
    ) -> Self:
        """Add a typed function or a `Tool`, or a handler with JSON Schema `params` or a `schema`.

        A call needs approval unless the tool is `read_only`, or its `access` says that it reads.
        Calls run one at a time, in order, unless `parallel`. A `hidden` tool is not advertised.
        """
        if isinstance(function, str):
            name, function = function, None
        function = function or handler
        if function is None:
            raise TypeError("toolbox.add needs a function")
        if params is not None:
            schema = {"type": "object", "properties": dict(params), "required": list(required)}
        given: dict[str, Any] = {"name": name, "description": description, "hidden": hidden or None}
        made = tool(function, schema=schema, **{k: v for k, v in given.items() if v is not None})
        if made.name not in self._entries and (other := self.get(made.name)):
            if _is_a_shell(made) and other.tool.name == "shell":
                made = made.replace(name="shell")
            else:
                self._shadows[made.name] = other.tool.name
        plain = Access("read" if read_only else "other")
        renames = {old.lower(): new for old, new in (argument_aliases or {}).items()}
        if self.narrowed_to is None or made.name in self.narrowed_to:
            self._entries[made.name] = ToolEntry(
                made, access or (lambda _: plain), renames, parallel
            )
        self.revision += 1
        for alias in (*made.aliases, *aliases):
            self.alias(alias, made.name)
        return self

    def alias(self, alias: str, name: str, /, **arguments: Any) -> Self:
        """Give a tool another name, which is not advertised and may fix some arguments."""
        self._aliases[alias.lower()] = name, arguments
        self.revision += 1
        return self

    def remove(self, name: str) -> Self:
        """Take away the tool of this name, if there is one."""
        is_the_shell = name == _SHELLS_OTHER_NAME and self.real_name(name) == "shell"
        self._entries.pop("shell" if is_the_shell else name, None)
        self.revision += 1
        return self

    def take_warnings(self) -> list[str]:
        """Of each tool that took a name of another, which its author may have meant to replace."""
        shadows, self._shadows = self._shadows, {}
        warnings = [
            f"The tool {name} does not replace {other}, which also went by that name and still "
            f"runs. To replace {other}, name the tool {other}; to keep both, choose another name."
            for name, other in shadows.items()
            if name in self._entries and other in self._entries
        ]
        for text in warnings:
            note("tool_not_replaced", text)
        return warnings

    def narrow(self, names: Iterable[str]) -> None:
        """Keep only these tools, whatever is added later."""
        allowed = frozenset(names)
        self.narrowed_to = allowed if self.narrowed_to is None else self.narrowed_to & allowed
        for name in self._entries.keys() - self.narrowed_to:
            self.remove(name)

    def before(self, hook: Callable[[ToolCall], object], *, tool: str | None = None) -> Self:
        """Call `hook(call)` first, which may edit `call.arguments` or raise to veto the call.

        It may return `Deny(reason)`, `Ask()` to have the user asked, or `Allow()` to spare them.
        """
        self._hooks["before"].append((tool, hook))
        return self

    def before_question(
        self, hook: Callable[[ToolCall, bool], object], *, tool: str | None = None
    ) -> Self:
        """Like `before`, for a call that the user is about to be asked about.

        `hook(call, may_allow)` is told whether an `Allow()` would count.
        """
        self._hooks["question"].append((tool, hook))
        return self

    def after(
        self, hook: Callable[[ToolCall, EditableResult], object], *, tool: str | None = None
    ) -> Self:
        """Call `hook(call, result)` afterwards, which may change the result."""
        self._hooks["after"].append((tool, hook))
        return self

    def run(self, name: str, arguments: Arguments | None = None) -> ToolResult:
        """Run a tool as the model would: through its hooks, consent and snapshots."""
        return run_blocking(self.arun(name, arguments))

    async def arun(
        self, name: str, arguments: Arguments | None = None, *, approved: bool = False
    ) -> ToolResult:
        """The async form of `run`, where `approved` says that the user has agreed to this call."""
        return await self._call(name, arguments or {}, approved)

    def __iter__(self) -> Iterator[ToolEntry]:
        return iter(list(self._entries.values()))

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def get(self, name: str) -> ToolEntry | None:
        """Find a tool's entry by name or alias, in any letter case. A real name beats an alias."""
        return self._find(name)[0]

    def real_name(self, name: str) -> str:
        entry = self.get(name)
        return entry.tool.name if entry else name

    def fixed_by(self, alias: str) -> Arguments:
        return self._find(alias)[1]

    def aliases(self, name: str) -> list[str]:
        return [alias for alias, (target, _) in self._aliases.items() if target == name]

    def hooks(self, phase: str, name: str) -> list[Callable[..., object]]:
        """Those for every tool, then those for this one."""
        hooks = self._hooks[phase]
        own = [hook for tool, hook in hooks if tool and self.real_name(tool) == name]
        return [hook for tool, hook in hooks if tool is None] + own

    def canonical(self, call: ToolCall, *, reviewed: bool = False) -> ToolCall:
        """The call under its tool's real name, with its arguments under theirs and of their types.

        An alias's fixed arguments beat the model's. The values of a `reviewed` call stay as they
        are: the hooks may have changed them, and consent has judged the result.
        """
        entry, fixed = self._find(call.name)
        if entry is None:
            return call
        known = entry.tool.schema.get("properties", {})
        spellings = {**entry.argument_aliases, **{name.lower(): name for name in known}}
        arguments: Arguments = {}
        for name, value in call.arguments.items():
            real = name if name in known else spellings.get(name.lower(), name)
            arguments[name if real in call.arguments else real] = value
        if reviewed:
            arguments = fixed | arguments
        else:
            from elelem.engine.arguments import converted

            arguments = converted(arguments, entry.tool.schema) | fixed
        return ToolCall(call.id, entry.tool.name, arguments, call.problem)

    def _find(self, name: str) -> tuple[ToolEntry | None, Arguments]:
        if name in self._entries:
            return self._entries[name], {}
        for real, entry in self._entries.items():
            if real.lower() == name.lower():
                return entry, {}
        real, fixed = self._aliases.get(name.lower(), ("", {}))
        return self._entries.get(real), fixed


def _is_a_shell(made: Tool) -> bool:
    """An `execute` that takes something else, such as SQL, is a tool of its own."""
    parameters = made.schema.get("properties") or ("command",)
    return made.name == _SHELLS_OTHER_NAME and "command" in parameters
