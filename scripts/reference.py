"""Make docs/reference.md from the source: a signature and a sentence for each public name.

Signatures come from the text of the source, so every version of Python writes the same page.
"""

import ast
import functools
import re
from collections.abc import Iterator
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
MODULES = (
    "elelem",
    "elelem.errors",
    "elelem.events",
    "elelem.steps",
    "elelem.drivers",
    "elelem.testing",
    "elelem.agentlang",
    "elelem.delegates",
    "elelem.delegates.adapters",
    "elelem.host.access",
    "elelem.host.errors",
    "elelem.host.events",
    "elelem.host.flags",
    "elelem.host.hook_points",
    "elelem.host.host",
    "elelem.host.io",
    "elelem.host.setup_folders",
    "elelem.host.text",
    "elelem.workspace.change",
    "elelem.workspace.paths",
    "elelem.workspace.shell",
    "elelem.workspace.snapshots",
    "elelem.workspace.worktrees",
    "elelem.plugins.tracing",
)

# The methods and properties that are promised. Any others may change between releases.
MEMBERS = {
    "Agent": "available work",
    "ApprovalDecided": "answer",
    "Change": "diff",
    "Checkpoint": "result dumps",
    "CommandLineAgent": "arguments",
    "CommandResult": "ok describe",
    "Commands": "register get",
    "Delegates": "add run arun arace",
    "DelegatesService": "add through",
    "Driver": "stream profile list_models aclose",
    "Endpoint": "take",
    "EventStream": "response aclose",
    "Finding": "place",
    "Host": "settings registry trusted project_state_dir conversations changes redact "
    "load_requested driver session",
    "Input": "attach ask approve during suggest close",
    "McpService": "add",
    "Message": "system user assistant result",
    "ModelProfile": "nearest_effort",
    "Output": "attach event say print thinking waiting doing display_file recap close",
    "Overflow": "recount drop_oldest",
    "PluginRegistry": "host setup provider verb output input service get_service register_task "
    "register_tool get_task_handlers get_tool_handlers",
    "Pricing": "cost",
    "Program": "run arun graph",
    "Proof": "ok",
    "Request": "driver options replace with_tools on off run arun run_into arun_into stream loads "
    "over_budget",
    "Response": "messages new_messages value wasted billed dumps resume aresume stream",
    "Result": "ok",
    "ScriptedDriver": "installed",
    "Session": "toolbox context instructions options on emit before_turn before_done on_close "
    "provider model spending use mode judge approver ask waiting recording changing turn aturn "
    "adecide steer cancel block compact undo switch child reload close aclose",
    "Shell": "run start read stop close",
    "Snapshots": "take include changes uncovered diff revert prune",
    "Tool": "replace",
    "ToolContext": "messages inject run arun",
    "Toolbox": "add alias remove get before after run arun",
    "Trace": "as_json",
    "Transcript": "line event wrote refused spend report",
    "TurnResult": "exit_status",
    "Workspace": "for_reading for_writing",
    "Worktree": "create opened changes diff patch apply close",
}
# elelem makes these for its callers, so their constructors are not promised.
HANDED_OUT = {
    "Checkpoint",
    "Commands",
    "Endpoint",
    "EventStream",
    "Overflow",
    "PluginRegistry",
    "Program",
    "ProgramError",
    "Response",
    "Tool",
    "Toolbox",
    "ToolContext",
    "Worktree",
}

INTRODUCTION = """\
# Reference

Every public name, by module, with the methods and properties that you can rely on. The other pages
have the examples, and describe attributes such as `session.workspace`. A name that is neither here
nor on those pages may change between releases. A class that extends another has that one's fields
and methods too.

`scripts/reference` writes this page from the source. To change it, edit the docstrings.
"""

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Definition(NamedTuple):
    module: str
    node: ast.stmt
    docstring: str | None

    def text(self, node: ast.expr) -> str:
        """An expression on one line, as it was written: `ast.unparse` varies between Pythons."""
        written = " ".join((ast.get_source_segment(source(self.module), node) or "").split())
        return re.sub(r"(?<=[(\[]) |,? (?=[)\]])", "", written)


@functools.cache
def source(module: str) -> str:
    path = ROOT.joinpath("src", *module.split("."))
    file = path / "__init__.py" if (path / "__init__.py").exists() else path.with_suffix(".py")
    return file.read_text(encoding="utf-8")


@functools.cache
def tree(module: str) -> ast.Module:
    return ast.parse(source(module))


def exports(module: str) -> list[str]:
    return sorted(import_module(module).__all__, key=lambda name: (name.lower(), name))


def defined_in(module: str, body: list[ast.stmt], name: str) -> Definition | None:
    """A value's docstring is the string after it. Overloads and setters are passed over."""
    for node, following in pairwise([*body, None]):
        match node:
            case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef() if node.name == name:
                if not decorators(node) & {"overload", "setter"}:
                    return Definition(module, node, ast.get_docstring(node))
            case ast.Assign([ast.Name(target)]) | ast.AnnAssign(ast.Name(target)) if target == name:
                match following:
                    case ast.Expr(ast.Constant(str(docstring))):
                        return Definition(module, node, docstring)
                return Definition(module, node, None)
    return None


def find(module: str, name: str) -> Definition | None:
    """Follow a name's imports to its definition. None if that is outside elelem."""
    if found := defined_in(module, tree(module).body, name):
        return found
    for node in ast.walk(tree(module)):
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            origin = f"{module}.{node.module}" if node.level else node.module or ""
            return find(origin, name) if origin.startswith("elelem") else None
    return None


def decorators(node: ast.ClassDef | Function) -> set[str]:
    return {ast.unparse(each).rpartition(".")[2] for each in node.decorator_list}


def bases(cls: Definition) -> list[Definition]:
    names = (base.id for base in cls.node.bases if isinstance(base, ast.Name))
    return [found for name in names if (found := find(cls.module, name))]


@functools.cache
def is_exported(cls: Definition) -> bool:
    name = cls.node.name
    return any(name in exports(module) and find(module, name) == cls for module in MODULES)


def exported_bases(cls: Definition) -> Iterator[Definition]:
    for base in bases(cls):
        yield from [base] if is_exported(base) else exported_bases(base)


def member(cls: Definition, name: str) -> Definition | None:
    """What an exported base class defines is shown with that class alone."""
    inherited = (member(base, name) for base in bases(cls) if not is_exported(base))
    return defined_in(cls.module, cls.node.body, name) or next(filter(None, inherited), None)


def parameter(owner: Definition, name: str, kind: ast.expr | None, default: ast.expr | None) -> str:
    annotation = f": {owner.text(kind)}" if kind else ""
    return name + annotation + (f" = {owner.text(default)}" if default else "")


def parameters(function: Definition) -> str:
    given = function.node.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults

    def shown(each: ast.arg, default: ast.expr | None = None, stars: str = "") -> str:
        return parameter(function, stars + each.arg, each.annotation, default)

    parts = list(map(shown, positional, defaults))
    if given.posonlyargs:
        parts.insert(len(given.posonlyargs), "/")
    if given.vararg:
        parts.append(shown(given.vararg, stars="*"))
    elif given.kwonlyargs:
        parts.append("*")
    parts += map(shown, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        parts.append(shown(given.kwarg, stars="**"))
    return ", ".join(part for part in parts if part not in ("self", "cls"))


def fields(cls: Definition) -> str:
    """Those of a Struct, a dataclass or a TypedDict. Another class's annotations are no fields."""
    if not is_record(cls):
        return ""
    parts = [
        parameter(cls, node.target.id, node.annotation, node.value)
        for node in cls.node.body
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_")
    ]
    by_keyword = any(keyword.arg == "kw_only" for keyword in cls.node.keywords)
    return ", ".join(["*", *parts] if by_keyword and parts else parts)


def is_record(cls: Definition) -> bool:
    header = " ".join(map(ast.unparse, [*cls.node.bases, *cls.node.decorator_list]))
    is_declared = bool(re.search(r"\b(Struct|TypedDict|NamedTuple|dataclass)\b", header))
    return is_declared or any(map(is_record, bases(cls)))


def class_signature(name: str, cls: Definition) -> str:
    constructor = member(cls, "__init__")
    arguments = parameters(constructor) if constructor else fields(cls)
    shown = f"{name}({arguments})" if arguments and name not in HANDED_OUT else name
    extended = [f"`{base.node.name}`" for base in exported_bases(cls)]
    return f"`class {shown}`" + (f", extends {' and '.join(extended)}" if extended else "")


def signature(name: str, definition: Definition) -> str:
    match node := definition.node:
        case ast.ClassDef():
            return class_signature(name, definition)
        case ast.AnnAssign():
            return f"`{name}: {definition.text(node.annotation)}`"
        case ast.Assign() if name.isupper():
            return f"`{name}`"
        case ast.Assign():
            return f"`{name} = {definition.text(node.value)}`"
    returned, marks = definition.text(node.returns), decorators(node)
    if marks & {"property", "cached_property"}:
        return f"`{name}: {returned}`"
    call = f"{name}({parameters(definition)})"
    if marks & {"contextmanager", "asynccontextmanager"}:
        statement = "async with" if "asynccontextmanager" in marks else "with"
        return f"`{statement} {call} as {returned.partition('[')[2].removesuffix(']')}`"
    return f"`{'async ' if isinstance(node, ast.AsyncFunctionDef) else ''}{call} -> {returned}`"


def first_sentence(name: str, docstring: str | None) -> str:
    paragraph = " ".join((docstring or "").partition("\n\n")[0].split())
    sentence = re.split(r"(?<=\.) ", paragraph)[0]
    if not sentence.endswith(".") or len(sentence.split()) < 3:
        raise SystemExit(f"{name} needs a docstring that starts with a whole sentence")
    return sentence


def entry(name: str, definition: Definition | None, indent: str = "") -> str:
    if definition is None:
        raise SystemExit(f"{name} is not defined; correct `__all__`, or MEMBERS in {__file__}")
    sentence = first_sentence(name, definition.docstring)
    return f"{indent}- {signature(name, definition)}\\\n{indent}  {sentence}"


def section(module: str) -> Iterator[str]:
    yield f"\n## `{module}`\n"
    yield first_sentence(module, ast.get_docstring(tree(module))) + "\n"
    if not exports(module):
        yield "This module exports no names."
    for name in exports(module):
        definition = find(module, name)
        yield entry(name, definition)
        for each in MEMBERS.get(name, "").split():
            yield entry(f"{name}.{each}", member(definition, each), "  ")


def page() -> str:
    lines = [line for module in MODULES for line in section(module)]
    return INTRODUCTION + "\n".join(lines) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/reference.md").write_text(page(), encoding="utf-8")
