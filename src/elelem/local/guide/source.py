"""Quick, shallow looks at source text, to catch what a small model often gets wrong."""

import ast
import builtins
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from elelem.proof.reading.syntax_check import warning
from elelem.workspace.change import Change

_DEFINITION = re.compile(
    r"^[ \t]*(?:(?:export|default|async|pub)\s+)*(?:def|class|function|fn|func|type)\s+"
    r"(?:\([^)]*\)\s*)?(\w+)|^(\w+)\(\)\s*\{"
    r"|^(?:(?:export|const|let|var)\s+)*(\w+)\s*(?::[^=\n]+)?=(?!=)",
    re.MULTILINE,
)
_ALWAYS_DEFINED = {*dir(builtins), "__file__", "__path__"}


def definitions(text: str) -> list[str]:
    """Functions, classes and top-level variables, in the most common languages."""
    return ["".join(groups) for groups in _DEFINITION.findall(text)]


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


def with_standard_imports(path: str, lines: Sequence[str]) -> list[str]:
    """A model that is shown one function cannot add an import at the top."""
    text = "\n".join(lines)
    modules = sorted(undefined(path, lines) & sys.stdlib_module_names)
    return with_imports(path, lines, [f"import {m}" for m in modules if f"{m}." in text])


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
