"""Move a definition to another Python or JavaScript module. A small model would only copy it."""

import ast
import posixpath
import re

from elelem.local.guide import pieces, source, words
from elelem.local.guide.job import Job
from elelem.local.guide.journal import Unfinished
from elelem.local.guide.plan import Step
from elelem.local.guide.project import stem


def definition_meant(job: Job, step: Step, files: list[str]) -> str | None:
    """To move a function out of a file is not to move the file, even if the model says so."""
    texts = ["\n".join(job.project.files[path]) for path in job.project.read(files)]
    defined = {name for text in texts for name in source.definitions(text)}
    both = (t for t in words.tokens(job.request.text) if t in words.tokens(step.text))
    return next((token for token in both if token in defined), None)


def move_definition(job: Job, name: str, target: str) -> None:
    project, suffix = job.project, posixpath.splitext(target)[1]
    if suffix not in (".py", ".js", ".mjs", ".cjs", ".ts"):
        raise Unfinished("I can move code only between Python or JavaScript files")
    users = [path for path in project.containing(name) if path.endswith(suffix)]
    homes = [path for path in users if _start(project.files[path], name) is not None]
    if len(homes) != 1 or homes == [target]:
        raise Unfinished(f"{name} is not at the top level of just one other file")
    had = project.files[target] if project.read([target]) else []
    if suffix == ".py":
        project.save(_in_python(job, name, homes[0], target, had, users))
    else:
        project.save(_in_javascript(name, homes[0], project.files[homes[0]], target, had))
    job.done.append(f"Moved {name} from {homes[0]} to {target}.")


def _start(lines: list[str], name: str) -> int | None:
    top = (n for n, line in enumerate(lines) if not pieces.margin(line))
    return next((n for n in top if name in source.definitions(lines[n])), None)


def _in_javascript(
    name: str, home: str, lines: list[str], target: str, had: list[str]
) -> dict[str, list[str]]:
    start = _start(lines, name) or 0
    after = (n for n in range(start + 1, len(lines)) if re.match(r"[^\s)\]}]", lines[n]))
    end = next(after, len(lines))
    block, left = "\n".join(lines[start:end]).rstrip(), [*lines[:start], *lines[end:]]
    staying = source.definitions("\n".join(line for line in left if not pieces.margin(line)))
    for line in left:
        if taken := re.match(r"import (.*) from|const (\{.*\}) =", line):
            staying += re.findall(r"\w+", taken[1] or taken[2])
    if lacking := [each for each in staying if words.whole(each).search(block)]:
        raise Unfinished(f"{name} needs {lacking[0]}, which would stay behind in {home}")

    path = posixpath.relpath(f"/{target}", f"/{posixpath.dirname(home)}").removesuffix(".ts")
    path, text = path if path.startswith("../") else f"./{path}", "\n".join(had)
    if re.search(r"(?m)^(import|export) ", "\n".join([*lines, text])) or home.endswith("ts"):
        text += f"\n\nexport {block.removeprefix('export ')}"
        taking = [f"import {{ {name} }} from '{path}';"]
        taking += [f"export {{ {name} }};"] if block.startswith("export ") else []
    else:
        exports = f"module.exports.{name} = {name};" if had else f"module.exports = {{ {name} }};"
        text += f"\n\n{block}\n\n{exports}"
        taking = [f"const {{ {name} }} = require('{path}');"]
    at = next((n for n, row in enumerate(left) if not re.match("#!|.use strict", row)), len(left))
    return {target: text.lstrip("\n").split("\n"), home: [*left[:at], *taking, *left[at:]]}


def _in_python(
    job: Job, name: str, home: str, target: str, had: list[str], users: list[str]
) -> dict[str, list[str]]:
    project, lines = job.project, job.project.files[home]
    if not (node := _definition(home, lines, name)):
        raise Unfinished(f"I could not parse {name} in {home}")
    start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
    block, rest = lines[start : node.end_lineno], lines[node.end_lineno :]
    while rest and not rest[0].strip():
        rest = rest[1:]
    left = "\n".join([*lines[:start], *rest]).rstrip().splitlines()

    arrived = [*had, *[""] * (2 if had and len(block) > 1 else 0), *block]
    needed = source.undefined(target, arrived) - source.undefined(target, had)
    arrived = source.with_imports(target, arrived, _imports(home, lines, needed))
    if lacking := source.undefined(target, arrived) & needed:
        raise Unfinished(f"{name} needs {min(lacking)}, which would stay behind in {home}")

    folder = posixpath.dirname(target)
    is_loose = folder == posixpath.dirname(home) and f"{folder}/__init__.py" not in project.paths
    taking = f"from {stem(target) if is_loose else source.module(target)} import {name}"
    changed = {target: arrived} | {p: project.files[p] for p in users if p not in (home, target)}
    changed = {
        p: _importing(new, name, home, "" if p == target else taking) for p, new in changed.items()
    }
    is_reached = any(f"{stem(home)}.{name}" in line for new in changed.values() for line in new)
    is_used = is_reached or words.whole(name).search("\n".join(left))
    changed[home] = source.with_imports(home, left, [taking] if is_used else [])
    return changed


def _definition(path: str, lines: list[str], name: str) -> ast.stmt | None:
    tree = source.python_tree(path, lines)
    nodes = tree.body if tree else []
    return next(
        (node for node in nodes if name in source.definitions(lines[node.lineno - 1])), None
    )


def _imports(path: str, lines: list[str], names: set[str]) -> list[str]:
    tree, found = source.python_tree(path, lines), []
    for node in tree.body if tree else ():
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [alias for alias in node.names if source.bound(alias) & names]
            found += [ast.unparse(node)] if node.names else []
    return found


def _importing(lines: list[str], name: str, home: str, taking: str) -> list[str]:
    """The lines, with `taking` in place of an import of the name from its old home."""
    tree, lines = source.python_tree(home, lines), list(lines)
    for node in reversed(tree.body if tree else ()):
        if isinstance(node, ast.ImportFrom) and f".{node.module}".endswith(f".{stem(home)}"):
            for alias in [alias for alias in node.names if alias.name == name][:1]:
                node.names.remove(alias)
                new = [ast.unparse(node)] if node.names else []
                new += [f"{taking} as {alias.asname}" if alias.asname else taking] if taking else []
                lines[node.lineno - 1 : node.end_lineno] = new
    return lines
