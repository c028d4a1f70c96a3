"""The names that product code defines."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal, NamedTuple

from elelem.proof.reading.suite.normal_form import COMMENTS
from elelem.proof.reading.suite.terms import words
from elelem.proof.reading.syntax import parse, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTIONS = words(
    """function_definition function_declaration generator_function_declaration method_definition
    method_declaration function_item function_signature_item function_expression arrow_function
    func_literal closure_expression lambda method_elem macro_definition"""
)
_TYPES = words(
    """class_definition class_declaration abstract_class_declaration interface_declaration
    enum_declaration type_alias_declaration type_spec type_alias struct_item enum_item trait_item
    type_item mod_item"""
)
# The field of each kind of node that holds the name which it defines.
_VALUES = {
    **dict.fromkeys(("assignment", "assignment_expression"), "left"),
    **dict.fromkeys(("aliased_import", "use_as_clause", "export_specifier"), "alias"),
    **dict.fromkeys(("variable_declarator", "var_spec", "const_spec", "const_item"), "name"),
    **dict.fromkeys(("static_item", "field_declaration", "enum_variant"), "name"),
    **dict.fromkeys(("public_field_definition", "property_signature", "enum_assignment"), "name"),
    "field_definition": "property",
    "pair": "key",
}
_FOLDER_MODULES = ("__init__", "index", "mod", "lib")


class DefinedName(NamedTuple):
    name: str
    kind: Literal["name", "parameter", "module"]
    path: str
    owner: str  # its class or type; for a parameter, its function
    node: Node | None

    def vocabulary(self) -> set[str]:
        leaves = (n for n in walk(self.node) if not n.child_count) if self.node else ()
        return {text_of(n) for n in leaves if n.is_named and n.type not in COMMENTS} - {self.name}


def module_parts(path: str) -> tuple[str, ...]:
    """The folders and the stem by which a file is imported."""
    file = PurePosixPath(path)
    by_folder = file.stem in _FOLDER_MODULES or file.suffix == ".go"
    return file.parent.parts if by_folder else (*file.parent.parts, file.stem)


def definitions(path: str, content: bytes | None) -> Iterator[DefinedName]:
    """Local variables are left out, and so are a Rust file's inline tests."""
    root = parse(path, content)
    if root is None:
        return
    for part in module_parts(path):
        yield DefinedName(part, "module", path, "", root)
    pending = [(root, "", False)]
    while pending:
        node, owner, local = pending.pop()
        kind = node.type
        if kind in _FUNCTIONS or kind in _TYPES:
            name = text_of(node.child_by_field_name("name"))
            if kind == "mod_item" and name in ("test", "tests"):
                continue
            if name and not local:
                yield DefinedName(name, "name", path, _receiver(node) or owner, node)
            if kind in _TYPES:
                owner = name
            else:
                yield from _parameters(node, path, f"{owner}.{name}")
                local = local or bool(name) or _is_assigned(node)
        elif kind == "impl_item":
            owner = text_of(node.child_by_field_name("type")).partition("<")[0]
        elif kind in _VALUES:
            for target in node.children_by_field_name(_VALUES[kind]):
                member = target.child_by_field_name("attribute")
                member = member or target.child_by_field_name("property")
                if member or (target.type.endswith("identifier") and not local):
                    yield DefinedName(text_of(member or target), "name", path, owner, node)
        pending += [(child, owner, local) for child in node.named_children]


def _is_assigned(function: Node) -> bool:
    """False for a function that is only passed or called, as one that wraps a whole module is."""
    return function.parent is not None and function.parent.type in _VALUES


def _receiver(function: Node) -> str:
    receiver = function.child_by_field_name("receiver")
    types = (n for n in walk(receiver) if n.type == "type_identifier") if receiver else iter(())
    return text_of(next(types, None))


def _parameters(function: Node, path: str, owner: str) -> Iterator[DefinedName]:
    parameters = function.child_by_field_name("parameters")
    for parameter in parameters.named_children if parameters else ():
        if function.type == "function_definition":
            names = [n for n in walk(parameter) if n.type == "identifier"][:1]
        else:  # JavaScript's keywords are the fields of an object
            names = [n for n in walk(parameter) if "property_identifier" in n.type]
        for name in names:
            yield DefinedName(text_of(name), "parameter", path, owner, None)
