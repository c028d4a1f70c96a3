"""A file's imports, one name at a time, and the way to write them again."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from elelem.proof.reading.syntax import language_of, parse, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node


class Imported(NamedTuple):
    module: str
    name: str  # empty for the module as a whole
    alias: str  # what the file calls it

    @property
    def parts(self) -> list[str]:
        """The module's folders and its stem, with no suffix and no word for "here"."""
        stem = re.sub(r"\.[cm]?[jt]sx?$", "", self.module) if "/" in self.module else self.module
        return [p for p in re.split(r"[./:]+", stem) if p not in ("", "crate", "super", "index")]


class ImportStatement(NamedTuple):
    node: Node
    names: list[Imported]


def import_statements(path: str, content: bytes | None) -> list[ImportStatement]:
    root = parse(path, content)
    language = language_of(path)
    if root is None or language is None or content is None:
        return []
    kinds, read = _READERS[language]
    # Looking around each keyword is several times faster than walking the whole tree.
    nodes: dict[Node, None] = {}
    for keyword in re.finditer(rb"\b(import|require|use)\b", content):
        node = root.descendant_for_byte_range(*keyword.span())
        for _ in range(3 if keyword[0] == b"require" else 1):
            node = node and node.parent
        if node and node.type == "import_declaration":
            nodes |= dict.fromkeys(inner for inner in walk(node) if inner.type in kinds)
        elif node and node.type in kinds:
            nodes[node] = None
    found = (ImportStatement(node, list(read(node))) for node in nodes)
    return [statement for statement in found if statement.names]


def written(path: str, imported: Imported, like: Node) -> str:
    """One import, in the manner of the statement `like`, with no `;` at its end."""
    module, name, alias = imported
    language = language_of(path)
    if language == "go":
        return f'"{module}"' if alias == module.rpartition("/")[2] else f'{alias} "{module}"'
    renamed = name if alias == name else f"{name} as {alias}"
    if language == "rust":
        return f"use {module}::{renamed}"
    if language == "python":
        whole = module if alias == module else f"{module} as {alias}"
        return f"from {module} import {renamed}" if name else f"import {whole}"
    if like.type != "import_statement":
        target = f"{{ {renamed.replace(' as ', ': ')} }}" if name else alias
        return f'const {target} = require("{module}")'
    target = alias if name == "default" else f"{{ {renamed} }}" if name else f"* as {alias}"
    return f'import {target} from "{module}"'


def _field(node: Node, name: str) -> str:
    return text_of(node.child_by_field_name(name))


def _python(node: Node) -> Iterator[Imported]:
    module = _field(node, "module_name")
    for item in node.children_by_field_name("name"):
        name = _field(item, "name") or text_of(item)
        alias = _field(item, "alias") or name
        yield Imported(module, name, alias) if module else Imported(name, "", alias)
    if any(child.type == "wildcard_import" for child in node.children):
        yield Imported(module, "*", "*")


def _javascript(node: Node) -> Iterator[Imported]:
    if node.type != "import_statement":
        yield from _required(node)
        return
    module = _field(node, "source")[1:-1]
    for item in walk(node):
        if item.type == "import_specifier" and item.children[0].type != "type":
            yield Imported(
                module, _field(item, "name"), _field(item, "alias") or _field(item, "name")
            )
        elif item.type == "namespace_import":
            yield Imported(module, "", text_of(item.children[-1]))
        elif item.type == "import_clause" and item.children[0].type == "identifier":
            yield Imported(module, "default", text_of(item.children[0]))


def _required(declaration: Node) -> Iterator[Imported]:
    if declaration.named_child_count != 1:
        return
    target, call = (declaration.named_children[0].child_by_field_name(f) for f in ("name", "value"))
    if not target or not call or call.type != "call_expression":
        return
    if _field(call, "function") != "require":
        return
    module = _field(call, "arguments").strip("() \r\n,")[1:-1]
    if target.type == "identifier":
        yield Imported(module, "", text_of(target))
    for item in target.named_children:
        if item.type != "comment":
            name = _field(item, "key") or text_of(item)
            yield Imported(module, name, _field(item, "value") or name)


def _go(node: Node) -> Iterator[Imported]:
    module = _field(node, "path")[1:-1]
    yield Imported(module, "", _field(node, "name") or module.rpartition("/")[2])


def _rust(node: Node) -> Iterator[Imported]:
    pending = [("", item) for item in node.children_by_field_name("argument")]
    while pending:
        prefix, item = pending.pop()
        if item.type == "scoped_use_list":
            pending.append((f"{prefix}{_field(item, 'path')}::", item.children[-1]))
        elif item.type == "use_list":
            pending += [(prefix, inner) for inner in reversed(item.named_children)]
        elif "comment" not in item.type:
            alias = _field(item, "alias")
            path = prefix + (_field(item, "path") if alias else text_of(item))
            module, _, name = path.removesuffix("::self").rpartition("::")
            yield Imported(module, name, alias or name)


_READERS = {
    "python": (("import_statement", "import_from_statement"), _python),
    "javascript": (
        ("import_statement", "lexical_declaration", "variable_declaration"),
        _javascript,
    ),
    "go": (("import_spec",), _go),
    "rust": (("use_declaration",), _rust),
}
