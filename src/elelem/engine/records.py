"""Look inside record types, for what msgspec would leave out of their schemas and checks."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

import msgspec
from msgspec import inspect as types

_FORMATS = {types.DateTimeType: "date-time", types.TimeType: "time"}
_PYDANTIC = ("pydantic", "annotated_types")
_STANDS_FOR = ("__value__", "__supertype__")  # of a `type` statement, and of a NewType


def parts_of(annotation: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """The annotation and all that is in it, down to the fields of records and their metadata."""
    seen = set() if seen is None else seen
    yield annotation
    origin = get_origin(annotation)
    inner = [] if origin is Literal else list(get_args(annotation))
    named = origin or annotation
    if id(named) not in seen:
        seen.add(id(named))
        inner += field_types(named).values() if is_record(named) else ()
        inner += (getattr(named, name) for name in _STANDS_FOR if hasattr(named, name))
    for each in inner:
        yield from parts_of(each, seen)


def field_types(record: type) -> dict[str, Any]:
    """Each field's annotation. A pydantic `Field` that stands as its default is added to it."""
    hints = get_type_hints(record, include_extras=True)
    for field in getattr(record, "__dataclass_fields__", {}).values():
        if hasattr(field.default, "is_required"):
            hints[field.name] = Annotated[hints[field.name], field.default]
    return hints


def is_pydantics(part: Any) -> bool:
    modules = type(part).__module__, str(getattr(part, "__module__", ""))
    return hasattr(part, "__pydantic_core_schema__") or any(
        m.startswith(_PYDANTIC) for m in modules
    )


def is_a_pydantic_rule(part: Any) -> bool:
    """Metadata such as `Field(gt=0)`, which msgspec passes over."""
    return not isinstance(part, type) and type(part).__module__.startswith(_PYDANTIC)


def needs_msgspec(part: Any) -> bool:
    """Whether pydantic would refuse it or pass over it."""
    if isinstance(part, type) and issubclass(part, msgspec.Struct):
        return True
    return isinstance(part, msgspec.Meta) or (sys.version_info < (3, 12) and is_typeddict(part))


def nodes_of(annotation: Any, schema: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each part of the schema that msgspec made of an annotation, with its `inspect` type."""
    pending: list[tuple[Any, Any]] = [(types.type_info(annotation), schema)]
    seen = set()
    while pending:
        kind, node = pending.pop()
        if (pair := (id(kind), id(node))) in seen or not isinstance(node, dict):
            continue
        seen.add(pair)
        if isinstance(kind, types.Metadata):
            pending.append((kind.type, node))
        elif isinstance(kind, types.UnionType):  # msgspec reorders and groups the choices
            pending += ((each, node) for each in kind.types)
        elif "$ref" in node:
            pending.append((kind, schema["$defs"].get(node["$ref"].rpartition("/")[2])))
        elif "anyOf" in node:
            pending += ((kind, choice) for choice in node["anyOf"])
        elif not hasattr(kind, "fields") or node.get("title", "").startswith(kind.cls.__name__):
            yield kind, node
            pending += _children(kind, node)


def state_formats(annotation: Any, schema: dict[str, Any]) -> None:
    """msgspec advertises a time as any string, unless it must have a zone."""
    for kind, node in nodes_of(annotation, schema):
        if type(kind) in _FORMATS and node.get("type") == "string":
            node.setdefault("format", _FORMATS[type(kind)])


def _children(kind: Any, node: dict[str, Any]) -> list[tuple[Any, Any]]:
    if hasattr(kind, "fields") and "properties" in node:
        return [(field.type, node["properties"].get(field.encode_name)) for field in kind.fields]
    if hasattr(kind, "value_type"):
        return [(kind.value_type, node.get("additionalProperties"))]
    if hasattr(kind, "item_type"):
        return [(kind.item_type, node.get("items"))]
    in_order = getattr(kind, "item_types", [field.type for field in getattr(kind, "fields", ())])
    return list(zip(reversed(in_order), reversed(node.get("prefixItems", [])), strict=False))


def is_record(kind: Any) -> bool:
    """pydantic's own classes do not count: it looks inside them itself."""
    marks = ("__dataclass_fields__", "__struct_fields__", "__required_keys__", "_fields")
    is_class = isinstance(kind, type) and not is_pydantics(kind)
    return is_class and any(hasattr(kind, mark) for mark in marks)
