"""Put pydantic's rules, such as `Field(gt=0)`, in the schema of a type that only msgspec reads."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin

from pydantic import TypeAdapter

from elelem.engine import records

Json = dict[str, Any]
_STAND_INS = {"array": list, "object": dict, "string": str, "integer": int, "number": float}


def add_rules(annotation: Any, schema: Json, inline: Callable[[Json], Json]) -> None:
    """Raises TypeError for a rule that the schema cannot state, as nothing would enforce it."""
    for part in filter(records.is_a_pydantic_rule, records.parts_of(annotation)):
        if type(part).__name__.endswith(("Validator", "Predicate")):
            raise _cannot_state(part)
    places = [(annotation, schema)]
    for kind, node in records.nodes_of(annotation, schema):
        if hasattr(kind, "fields"):
            hints = records.field_types(get_origin(kind.cls) or kind.cls)
            nodes = node.get("prefixItems", [])[-len(kind.fields) :]
            if "properties" in node:
                nodes = [node["properties"][field.encode_name] for field in kind.fields]
            places += zip((hints[field.name] for field in kind.fields), nodes, strict=False)
    for hint, node in places:
        _add(hint, node, inline)


def _add(hint: Any, node: Json, inline: Callable[[Json], Json]) -> None:
    rules = list(_rules_outside_records(hint))
    if not rules:
        return
    origin, (inner, *metadata) = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired):
        _add(inner, node, inline)
    elif not any(map(records.needs_msgspec, records.parts_of(hint))):
        node.pop("$ref", None)
        node.update(inline(TypeAdapter(hint).json_schema()))
    elif origin is Annotated:
        _add(inner, node, inline)
        for choice in node.get("anyOf", [node]):
            if stand_in := _STAND_INS.get(choice.get("type", "object")):
                added = TypeAdapter(Annotated[(stand_in, *metadata)]).json_schema()
                plain = TypeAdapter(stand_in).json_schema()
                choice.update({key: value for key, value in added.items() if key not in plain})
    else:
        raise _cannot_state(rules[0])


def _rules_outside_records(hint: Any) -> Iterator[Any]:
    for each in get_args(hint):
        yield from [each] if records.is_a_pydantic_rule(each) else _rules_outside_records(each)


def _cannot_state(rule: object) -> TypeError:
    return TypeError(
        f"pydantic's {type(rule).__name__} cannot be enforced there, beside a TypedDict or "
        "msgspec's types; use dataclasses or pydantic models throughout"
    )
