"""Quick, shallow looks at source text, to catch what a small model often gets wrong."""

import ast
import builtins
import json
import re
import shlex
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

_DEFINITION = re.compile(
    r"^[ \t]*(?:(?:export|async|pub)\s+)*(?:def|class|function|fn|func)\s+(\w+)"
    r"|^(?:(?:export|const|let|var)\s+)*(\w+)\s*(?::[^=\n]+)?=(?!=)",
    re.MULTILINE,
)
_INEQUALITY = re.compile(
    r"^(.*assertEqual\(.*)\n(?:[ ~^]+\n)?AssertionError: (?:\w+ differ: )?(.+) != (.+)\n"
    r"(?:[-+?] .*\n|\n)*",
    re.MULTILINE,
)
_ALWAYS_DEFINED = {*dir(builtins), "__file__", "__path__"}


def definitions(text: str) -> set[str]:
    """Functions, classes and top-level variables, in the most common languages."""
    return {first or second for first, second in _DEFINITION.findall(text)}


def uses(word: str, text: str) -> int:
    return len(re.findall(rf"\b{re.escape(word)}\b", text))


def syntax_error(path: str, text: str) -> str | None:
    try:
        match PurePosixPath(path).suffix:
            case ".py":
                _parse(text)
            case ".json":
                json.loads(text)
            case ".toml":
                tomllib.loads(text)
    except (SyntaxError, ValueError, RecursionError) as error:
        return str(error).replace("<unknown>, ", "")
    return None


def loose_ends(files: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each Python file that lacks a name which it uses or another imports, and what to say."""
    trees = {p: _parse(t) for p, t in files.items() if p[-3:] == ".py" and not syntax_error(p, t)}
    bound = {path: _bound(tree) for path, tree in trees.items()}
    for path, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and not bound[path] & {node.id, "*"}:
                if node.id not in _ALWAYS_DEFINED:
                    yield path, f"{path} uses {node.id} but does not import or define it."
            elif isinstance(node, ast.ImportFrom) and node.module:
                module = f"/{node.module.replace('.', '/')}.py"
                for other in (other for other in trees if f"/{other}".endswith(module)):
                    for name in (alias.name for alias in node.names if alias.name != "*"):
                        if not bound[other] & {name, "*", "__getattr__"}:
                            yield other, f"{path} imports {name}, but {other} does not have it."


def _bound(tree: ast.AST) -> set[str]:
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


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def test_command(tests: Mapping[str, str]) -> str | None:
    """How to run these files, if they are Python tests."""
    python = {p: t for p, t in tests.items() if p.endswith(".py") and "assert" in t}
    paths = shlex.join(f"./{path}" if path.startswith("-") else path for path in python)
    if not python:
        return None
    if all("TestCase" in text for text in python.values()):
        return f"python3 -m unittest {paths}"
    if len(python) == 1 and "def test" not in "".join(python.values()):
        return f"python3 {paths}"
    return f"python3 -m pytest -q --tb=short {paths}"


def run_command(path: str) -> str | None:
    program = {".py": "python3", ".js": "node", ".sh": "sh"}.get(PurePosixPath(path).suffix)
    return shlex.join([program, path]) if program and not path.startswith("-") else None


def condensed(output: str, limit: int = 1200) -> str:
    """A command's output without rulers and interpreter frames, each of which costs time."""
    output = re.sub(r'^  File "(?:<|[^"\n]*/lib/python).*\n(?:    .*\n)*', "", output, flags=re.M)
    output = re.sub(r'^  File "(?:[^"\n]*/)?([^"\n]*)",', r"\1,", output, flags=re.M)
    output = re.sub(r"^((?:FAIL|ERROR): \w+) \(.*\)$", r"\1", output, flags=re.M)
    output = re.sub(r"^(Ran \d+ tests?) in [\d.]+s$", r"\1", output, flags=re.M)
    output = _INEQUALITY.sub(_got_and_expected, output)
    noise = re.compile(r"\s*[~^]*|[-=]{20,}|[.FEs]*\.[.FEs]*|[FE]+|Traceback \(most recent.*")
    lines = output.splitlines()
    if re.search(r"^(?:Ran \d+ test|Traceback )", output, re.M):
        lines = [line for line in lines if not noise.fullmatch(line)]
    text = "\n".join(lines)
    return text if len(text) <= limit else f"{text[: limit // 2]}\n…\n{text[-limit // 2 :]}"


def _got_and_expected(failure: re.Match[str]) -> str:
    """`a != b` does not say which is wanted. It is the one that the test spells out."""
    line, left, right = failure.groups()
    spelt = line.replace('"', "'").strip()
    if spelt.endswith(f", {right})"):
        return f"{line}\nExpected {right}, but got {left}.\n"
    if f"assertEqual({left}, " in spelt:
        return f"{line}\nExpected {left}, but got {right}.\n"
    return failure[0]
