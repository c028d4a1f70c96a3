"""Whether a change has newly broken a file's syntax."""

import os
import re
import warnings
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

from elelem.proof.reading import syntax
from elelem.workspace.change import Change
from elelem.workspace.pages import cut

_SOURCE_NAME = "<changed file>"
# These are called JSON, but take comments and trailing commas.
_LOOSE_JSON = (
    r"(?i)(?:^|/)(?:(?:[tj]sconfig[^/]*|\.?devcontainer|\.eslintrc|deno|biome|turbo)\.json"
    r"|\.(?:vscode|zed)/[^/]+)$"
)
# The project's Python may be newer than the one that elelem runs on.
_NEWER_PYTHON = (
    r"""^\s*(?:type \w+|(?:async )?def \w+\[|class \w+\[|except\*? .*,|lazy (?:import|from) )"""
    r"""|(?i:\b(?:r?[ft]|[ft]r)["'])"""
)
# `<in T, out U>`, which TypeScript's grammar here does not know.
_VARIANCE = rb"(?:(?<=[<,])|(?m:^))([ \t]*)(?:in out|in|out) (?=[A-Z_$])"
_NEAR = 3  # lines


class SyntaxFault(NamedTuple):
    line: int
    problem: str


def warning(change: Change) -> str:
    """A sentence for the model, or nothing. Faults that the file had before do not count."""
    find = _finder(change.name)
    if not find or change.after is None or len(change.after) > syntax.MAX_BYTES:
        return ""
    if not (faults := find(change.name, change.after)):
        return ""
    earlier = find(change.name, change.before) if change.before else []
    if len(faults) <= len(earlier):
        return ""
    known = {_line(change.before or b"", fault) for fault in earlier}
    fault = next((each for each in faults if _line(change.after, each) not in known), faults[0])
    return (
        f"Warning: {change.name} now has a syntax error at line {fault.line}: {fault.problem}\n"
        f"{fault.line}|{cut(_line(change.after, fault), 200)}{_pointer(change, fault)}"
    )


def _pointer(change: Change, fault: SyntaxFault) -> str:
    """A lost bracket is noticed at the start or end of what held it, which may be far away."""
    old, new = (_text(each or b"").split("\n") for each in (change.before, change.after))
    first = _alike(old, new)
    last = len(new) - _alike(old[first:][::-1], new[first:][::-1])
    if not change.before or first + 1 - _NEAR <= fault.line <= last + _NEAR:
        return ""
    return f"\nThe cause may be in your change, which starts at line {first + 1}."


def _alike(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))


def _finder(name: str) -> Callable[[str, bytes], list[SyntaxFault]] | None:
    match os.path.splitext(name)[1].lower():
        case ".py" | ".pyi":
            return _in_python
        case ".json" if not re.search(_LOOSE_JSON, name):
            return _in_json
        case ".toml":
            return _in_toml
        case ".yaml" | ".yml":
            return _in_yaml
    return _in_tree if syntax.language_of(name) else None


def _in_python(name: str, content: bytes) -> list[SyntaxFault]:
    """The grammar alone would let wrong indentation pass."""
    warnings.filterwarnings("ignore", module=_SOURCE_NAME)
    try:
        compile(content, _SOURCE_NAME, "exec", dont_inherit=True)
    except SyntaxError as error:
        fault = SyntaxFault(error.lineno or 1, error.msg)
        may_be_newer = not isinstance(error, IndentationError) and re.search(
            _NEWER_PYTHON, _line(content, fault)
        )
        return _in_tree("as.py", content)[:1] if may_be_newer else [fault]
    except (ValueError, RecursionError, MemoryError):  # NUL bytes, or too deep to tell
        pass
    return []


def _in_tree(name: str, content: bytes) -> list[SyntaxFault]:
    root = syntax.parse(name, content)
    if root and root.has_error and syntax.language_of(name) == "javascript":
        if re.search(rb"(?m)^[ \t/*]+@flow\b", content[:4096]):
            return []
        root = syntax.parse(name, re.sub(_VARIANCE, rb"\1", content))
    faults, pending = [], [root] if root and root.has_error else []
    while pending:
        node = pending.pop()
        if inner := [child for child in node.children if child.has_error]:
            pending += reversed(inner)
        else:
            problem = f"`{node.type}` is missing" if node.is_missing else "this cannot be parsed"
            faults.append(SyntaxFault(syntax.line_of(node), problem))
    return faults


def _in_json(name: str, content: bytes) -> list[SyntaxFault]:
    import json

    def refuse(word: str) -> None:
        strings_or_it = re.finditer(rf'"(?:[^"\\]|\\.)*"|{word}', text)
        place = next(each.start() for each in strings_or_it if each[0] == word)
        raise json.JSONDecodeError(f"JSON has no {word}", text, place)

    try:
        json.loads(text := _text(content), parse_int=str, parse_constant=refuse)
    except json.JSONDecodeError as error:
        return [SyntaxFault(error.lineno, error.msg)]
    except RecursionError:
        pass
    return []


def _in_toml(name: str, content: bytes) -> list[SyntaxFault]:
    import tomllib

    try:
        tomllib.loads(_text(content))
    except ValueError as error:
        problem, _, place = str(error).partition(" (at ")
        line = re.search(r"line (\d+)", place)
        return [SyntaxFault(int(line[1]) if line else content.rstrip().count(b"\n") + 1, problem)]
    except RecursionError:
        pass
    return []


def _in_yaml(name: str, content: bytes) -> list[SyntaxFault]:
    """Only parsed, so that any tag passes and no alias is expanded."""
    import yaml

    if re.search(rb"(?m)^[ \t]*(?:\{\{|\{%)|\{\{-? *(?:\.|include )", content):
        return []  # a template, which is YAML only once it is filled in
    try:
        for _ in yaml.parse(_text(content), yaml.CSafeLoader):
            pass
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        return [SyntaxFault(min(line, content.rstrip().count(b"\n") + 1), str(error.problem))]
    except yaml.YAMLError:  # a control character, which has no line
        pass
    return []


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace")


def _line(content: bytes, fault: SyntaxFault) -> str:
    return _text(b"".join(content.split(b"\n", fault.line)[fault.line - 1 : fault.line])).rstrip()
