"""Take test functions out of a suite, so that a change fitted to the others is found out."""

import ast
import re
import zlib
from pathlib import PurePosixPath

SHARE = 4  # one in so many of the tests that a task does not name


def is_test(path):
    return any(part.startswith(("test", "conftest")) for part in PurePosixPath(path).parts)


def visible(files, task):
    """The files without the task's `withhold` tests and a seeded share of those not in `keep`."""
    suite = {path: data for path, data in files.items() if is_test(path) and path.endswith(".py")}
    trees = {path: ast.parse(data) for path, data in suite.items()}
    # A test that other code calls or imports has to stay.
    used = {
        getattr(node, field)
        for tree in trees.values()
        for node in ast.walk(tree)
        for kind, field in ((ast.Name, "id"), (ast.Attribute, "attr"), (ast.alias, "name"))
        if isinstance(node, kind)
    }

    def withheld(name):
        if not name.startswith("test") or name in used or name in task["keep"]:
            return False
        return name in task["withhold"] or not zlib.crc32(f"{task['name']} {name}".encode()) % SHARE

    return files | {path: _without(suite[path], tree, withheld) for path, tree in trees.items()}


def _without(data, tree, withheld):
    lines = data.splitlines(keepends=True)
    for scope in (tree, *(node for node in tree.body if isinstance(node, ast.ClassDef))):
        gone = [n for n in scope.body if isinstance(n, ast.FunctionDef) and withheld(n.name)]
        for node in gone:
            if any("fixture" in ast.unparse(each) for each in node.decorator_list):
                continue
            indent = re.match(rb"\s*", lines[node.lineno - 1])[0]
            start, end = first_line(node) - 1, node.end_lineno
            while end < len(lines) and not lines[end].strip():
                end += 1
            lines[start:end] = [b""] * (end - start)
            if gone == scope.body and node is gone[0]:
                lines[start] = indent + b"pass\n\n\n"
    return b"".join(lines)


def first_line(node):
    return min(each.lineno for each in (node, *node.decorator_list))
