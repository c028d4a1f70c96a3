"""Quick, shallow looks at source text, to catch what a small model often gets wrong."""

import ast
import builtins
import re
import sys
import warnings
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from elelem.proof.reading.syntax_check import warning
from elelem.workspace.change import Change

_DEFINITION = re.compile(
    r"^[ \t]*(?:(?:export|default|async|pub)\s+)*(?:def|class|function|fn|func|type)\s+"
    r"(?:\([^)]*\)\s*)?(\w+)|^(\w+)\(\)\s*\{"
    r"|^(?:(?:export|const|let|var)\s+)*(\w+)\s*(?::[^=\n]+)?=(?!=)",
    re.MULTILINE,
)
_WELL_KNOWN = {
    "collections": "Counter defaultdict deque namedtuple",
    "dataclasses": "dataclass",
    "datetime": "timedelta timezone",
    "functools": "cache lru_cache partial reduce wraps",
    "pathlib": "Path",
    "typing": "Any Callable Dict Iterable List Optional Set Tuple Union",
}
_ALWAYS_DEFINED = {*dir(builtins), "__file__", "__path__"}


def definitions(text: str) -> list[str]:
    """Functions, classes and top-level variables, in the most common languages."""
    return ["".join(groups) for groups in _DEFINITION.findall(text)]


def arities(text: str) -> dict[str, int]:
    """How many arguments each function must be given."""
    heads = re.findall(r"\b(?:def|function|func|fn) (\w+)\((.*?)\)", text)
    needed = re.compile(r"(?:^|, )\w[^=,]*(?=,|$)")
    return {name: len(needed.findall(given)) for name, given in heads}


def with_constants_hoisted(path: str, before: Sequence[str], after: Sequence[str]) -> list[str]:
    """A model that is shown one Python function puts a new constant inside it."""
    tree, found = python_tree(path, after), []
    for function in ast.walk(tree) if tree else ():
        for node in function.body[:-1] if isinstance(function, ast.FunctionDef) else ():
            line = after[node.lineno - 1]
            if re.fullmatch(r"""\s+[A-Z][A-Z_]{2,} = ([\d._]+|"[^"]*"|'[^']*')""", line):
                found += [] if line in before else [line]
    return with_imports(path, [x for x in after if x not in found], [x.strip() for x in found])


def new_syntax_error(path: str, before: Sequence[str], after: Sequence[str]) -> str:
    old, new = ("".join(f"{line}\n" for line in lines).encode() for lines in (before, after))
    return warning(Change(Path(path), path, old, new, "")).removeprefix("Warning: ").split("\n")[0]


def python_tree(path: str, lines: Sequence[str]) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("\n".join(lines)) if path.endswith(".py") else None
    except (SyntaxError, ValueError, RecursionError):
        return None


def undefined(path: str, lines: Sequence[str]) -> set[str]:
    """The names that a Python file uses, and binds nowhere."""
    tree = python_tree(path, lines)
    if not tree or "*" in (known := bound(tree)):
        return set()
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return used - known - _ALWAYS_DEFINED


def displaced(path: str, before: Sequence[str], after: Sequence[str]) -> list[str]:
    """The Python methods that are still in the file, but no longer in a class."""

    def methods(lines: Sequence[str]) -> set[str]:
        tree = python_tree(path, lines)
        classes = [n for n in ast.walk(tree) if isinstance(n, ast.ClassDef)] if tree else []
        return {n.name for each in classes for n in each.body if isinstance(n, ast.FunctionDef)}

    return sorted((methods(before) - methods(after)) & {*definitions("\n".join(after))})


def completed(path: str, lines: Sequence[str], others: Mapping[str, Sequence[str]]) -> list[str]:
    """With the imports or commas that a model cannot supply, since it sees only one piece."""
    if path.endswith(".json") and new_syntax_error(path, [], lines):
        return _with_commas(lines)
    text, names = "\n".join(lines), undefined(path, lines)
    modules = sorted(names & sys.stdlib_module_names)
    imports = [f"import {name}" for name in modules if f"{name}." in text]
    homes = {name: home for home, held in _WELL_KNOWN.items() for name in held.split()}
    for other, rows in others.items() if names else ():
        if other.endswith(".py") and other != path:
            top = "\n".join(row for row in rows if row.startswith(("def ", "async ", "class ")))
            homes |= dict.fromkeys(definitions(top), module_from(path, other, others))
    imports += [f"from {homes[n]} import {n}" for n in sorted(names - {*modules}) if n in homes]
    return with_imports(path, lines, imports)


def module(path: str) -> str:
    return path.removeprefix("src/").removesuffix(".py").replace("/", ".")


def module_from(path: str, other: str, files: Mapping[str, Sequence[str]]) -> str:
    """By its bare name only if it is a neighbour, and no import shows their folder's name."""
    folder, _, name = module(other).rpartition(".")
    package = re.compile(rf"(from|import) (\.|{re.escape(folder)}\b)")
    is_package = any(package.match(row) for rows in files.values() for row in rows)
    return name if Path(path).parent == Path(other).parent and not is_package else module(other)


def _with_commas(lines: Sequence[str]) -> list[str]:
    lines = list(lines)
    for here, after in pairwise(n for n, line in enumerate(lines) if line.strip()):
        bare = lines[here].rstrip().removesuffix(",")
        is_last = bare.endswith(("{", "[", ":")) or lines[after].lstrip().startswith(tuple("}],"))
        lines[here] = bare if is_last else f"{bare},"
    return lines


def with_imports(path: str, lines: Sequence[str], imports: Sequence[str]) -> list[str]:
    """Put them after a Python file's docstring and its first imports."""
    if not (imports and (tree := python_tree(path, lines))):
        return [*imports, *lines]
    at = next((n for n, line in enumerate(lines) if not line.startswith("#")), len(lines))
    for node in tree.body:
        is_docstring = node is tree.body[0] and ast.get_docstring(tree)
        if not (is_docstring or isinstance(node, ast.Import | ast.ImportFrom)):
            break
        at = node.end_lineno or at
    above = [""] if at and lines[at - 1].endswith('"""') else []
    below = [""] if lines[at:] and lines[at].strip() else []
    return [*lines[:at], *above, *imports, *below, *lines[at:]]


def bound(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            names |= set() if isinstance(node.ctx, ast.Load) else {node.id}
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            names.add(name)
    return names
