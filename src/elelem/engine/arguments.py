"""Give a call's arguments the types that its tool's schema asks for, where that leaves no doubt.

Models often send a list, an object, a number or a switch as text. Such text is read as JSON if the
schema allows no string in its place and does allow what the text holds. All else stays as it was
sent, for the tool to refuse. The schema may be a server's and unchecked: nothing here trusts its
shape, and a rule that is not understood allows everything.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import msgspec

from elelem.engine.reply import nests_too_deep

_KIND_OF = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_ANY_KIND = frozenset(_KIND_OF.values())
_MAY_BE_JSON = re.compile(r"\s*(?:[-\d[{]|(?P<word>true|false|null)\s*\Z)", re.IGNORECASE)
_LARGEST_EXACT_FLOAT = 2**53


def converted(arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """The arguments, converted. If nothing was, it is the same object."""
    try:
        new: dict[str, Any] = _Converter(schema).convert(arguments, schema)
    except RecursionError:
        return arguments
    return arguments if new is arguments or nests_too_deep(new) else new


def as_file_text(value: object) -> str:
    """The text of the JSON file whose content a model sent as data."""
    return msgspec.json.format(msgspec.json.encode(value)).decode() + "\n"


class _Converter:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._known_kinds: dict[int, tuple[object, frozenset[str]]] = {}

    def convert(self, value: Any, schema: Any) -> Any:
        if isinstance(value, str):
            value = self._from_text(value, schema)
        if not isinstance(value, dict | list):
            return value
        new = value
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list) or (type(item) is str and _MAY_BE_JSON.match(item)):
                wanted = self._member(schema, value, key, {})
                if key == "content" and type(item) is dict and self._is_only_text(wanted):
                    made = as_file_text(item)
                else:
                    made = self.convert(item, wanted)
                if made is not item:
                    new = value.copy() if new is value else new
                    new[key] = made
        return new

    def _is_only_text(self, schema: Any) -> bool:
        return self._kinds(schema) - {"null"} == {"string"}

    def _from_text(self, text: str, schema: Any) -> Any:
        allowed, start = self._kinds(schema), _MAY_BE_JSON.match(text)
        if "string" in allowed or not start:
            return text
        try:
            value = msgspec.json.decode(text.lower() if start["word"] else text)
        except ValueError:
            return text
        is_whole = type(value) is float and value.is_integer() and abs(value) < _LARGEST_EXACT_FLOAT
        if is_whole and "number" not in allowed:
            value = int(value)
        return value if _KIND_OF[type(value)] in allowed else text

    def _kinds(self, schema: Any) -> frozenset[str]:
        """The JSON types that the schema may allow."""
        if not isinstance(schema, dict):
            return frozenset() if schema is False else _ANY_KIND
        if id(schema) not in self._known_kinds:
            # For a schema that refers to itself. Holding the schema keeps its id from being reused.
            self._known_kinds[id(schema)] = schema, _ANY_KIND
            kinds = _own_kinds(schema).intersection(*map(self._kinds, self._all_of(schema)))
            for choices in _alternatives(schema):
                kinds &= frozenset().union(*map(self._kinds, choices))
            self._known_kinds[id(schema)] = schema, kinds
        return self._known_kinds[id(schema)][1]

    def _member(self, schema: Any, value: Any, key: str | int, seen: dict[int, Any]) -> Any:
        """The schema of `value[key]`, where `schema` is that of `value`."""
        if not isinstance(schema, dict):
            return schema
        if id(schema) not in seen:
            seen[id(schema)] = True
            parts = [_own_member(schema, key)]
            parts += (self._member(each, value, key, seen) for each in self._all_of(schema))
            for choices in _alternatives(schema):
                possible = (each for each in choices if self._may_describe(each, value))
                parts.append({"anyOf": [self._member(each, value, key, seen) for each in possible]})
            seen[id(schema)] = parts[0] if len(parts) == 1 else {"allOf": parts}
        return seen[id(schema)]

    def _may_describe(self, choice: Any, value: Any) -> bool:
        """Whether an alternative is left open by the value's type, its fields and their tags."""
        if _KIND_OF[type(value)] not in self._kinds(choice):
            return False
        if not (isinstance(choice, dict) and isinstance(value, dict)):
            return True
        for record in (choice, *self._all_of(choice)):
            if any(str(name) not in value for name in _part(record, "required", list)):
                return False
            for name, field in _part(record, "properties", dict).items():
                tags, given = _constants(field), value.get(name)
                is_tag = tags and all(isinstance(each, str) for each in (*tags, given))
                if is_tag and given not in tags:
                    return False
        return True

    def _all_of(self, schema: dict[str, Any]) -> list[Any]:
        """The other schemas that a value must fit too."""
        others: list[Any] = _part(schema, "allOf", list)
        reference = _part(schema, "$ref", str)
        if reference != "#" and not reference.startswith("#/"):
            return others
        target: Any = self._root
        for step in reference.split("/")[1:]:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            name = step.replace("~1", "/").replace("~0", "~")
            target = target.get(name) if isinstance(target, dict) else None
        return [*others, target]


def _own_kinds(schema: dict[str, Any]) -> frozenset[str]:
    kinds, named = _ANY_KIND, schema.get("type")
    names = set(map(str, named if isinstance(named, list) else [named]))
    if names <= _ANY_KIND:
        kinds = frozenset(names | {"integer"} if "number" in names else names)
    if constants := _constants(schema):
        kinds &= {_KIND_OF.get(type(each), "string") for each in constants}
    return kinds


def _own_member(schema: dict[str, Any], key: str | int) -> Any:
    if isinstance(key, str):
        others = True if "patternProperties" in schema else schema.get("additionalProperties")
        return _part(schema, "properties", dict).get(key, others)
    first, rest = _part(schema, "prefixItems", list), schema.get("items")
    if isinstance(rest, list):  # a tuple, before 2020-12
        first, rest = rest, schema.get("additionalItems")
    return first[key] if key < len(first) else rest


def _alternatives(schema: dict[str, Any]) -> list[list[Any]]:
    return [choices for key in ("anyOf", "oneOf") if (choices := _part(schema, key, list))]


def _constants(schema: Any) -> list[Any]:
    has_one = isinstance(schema, dict) and "const" in schema
    return [schema["const"]] if has_one else list(_part(schema, "enum", list))


def _part(schema: Any, keyword: str, kind: Callable[[], Any]) -> Any:
    """The keyword's value if it is of the right kind, or else an empty one."""
    value = schema.get(keyword) if isinstance(schema, dict) else None
    return value if type(value) is kind else kind()
