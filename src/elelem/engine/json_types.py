"""Between Python types and JSON: a schema for the model, and checked values from it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import msgspec

from elelem.engine.errors import InvalidRequest
from elelem.engine.mismatch import Mismatch

Json = dict[str, Any]
_PLAIN = (str, int, float, bool, Any)
_DEFINITIONS = "#/$defs/"
_SCHEMA_MAPS = ("properties", "$defs", "patternProperties")
_LITERAL_KEYWORDS = ("default", "const", "enum", "examples")


class JsonType:
    """A dataclass, TypedDict, msgspec or pydantic type, or any plain type built from them."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        self._adapter: Any = None
        self._has_added_rules = False
        self._checkers: dict[str, Callable[[Any], None]] = {}  # by the name of the value
        try:
            self.schema = _inline(self._schema())
        except (TypeError, NameError, RuntimeError) as error:
            raise InvalidRequest(f"{annotation!r} has no JSON form: {error}") from error

    def _schema(self) -> Json:
        """msgspec is far quicker to import, so pydantic takes only what needs it."""
        if any(self._annotation is plain for plain in _PLAIN):
            return self._msgspec_schema()
        from elelem.engine import records

        parts = list(records.parts_of(self._annotation))
        has_pydantics = any(map(records.is_pydantics, parts))
        suits_pydantic = not any(map(records.needs_msgspec, parts))
        if has_pydantics and suits_pydantic:
            return self._pydantic_schema()
        try:
            schema = self._msgspec_schema()
        except TypeError:  # as for `str | Path`, or a union of records with no tag
            if suits_pydantic:
                with contextlib.suppress(TypeError, RuntimeError):
                    return self._pydantic_schema()
            raise
        records.state_formats(self._annotation, schema)
        if any(map(records.is_a_pydantic_rule, parts)):
            from elelem.engine.pydantic_rules import add_rules

            add_rules(self._annotation, schema, _inline)
            self._has_added_rules = True
        return schema

    def _pydantic_schema(self) -> Json:
        from pydantic import TypeAdapter

        self._adapter = TypeAdapter(self._annotation)
        schema: Json = self._adapter.json_schema()
        return schema

    def _msgspec_schema(self) -> Json:
        definitions: Json = {}

        def nested_model(model: Any) -> Json:
            if _is_path(model):
                return {"type": "string"}
            if not hasattr(model, "model_json_schema"):
                raise NotImplementedError
            schema: Json = model.model_json_schema()
            definitions.update(schema.pop("$defs", {}))
            return schema

        schema = msgspec.json.schema(self._annotation, schema_hook=nested_model)
        return schema | {"$defs": definitions | schema.get("$defs", {})}

    def convert(self, value: Any, where: str = "$") -> Any:
        try:
            return self._convert(value, where)
        except Mismatch:  # to JSON Schema 2.0 is an integer, and some models write it so
            return self._convert(_whole_floats_as_integers(value), where)

    def _convert(self, value: Any, where: str) -> Any:
        if self._has_added_rules:
            from elelem.engine.json_schema import schema_checker

            if where not in self._checkers:
                self._checkers[where] = schema_checker(self.schema, where)
            self._checkers[where](value)
        data = msgspec.json.encode(value)
        try:
            if self._adapter:
                return self._adapter.validate_json(data)
            return msgspec.json.decode(data, type=self._annotation, dec_hook=_nested_value)
        except msgspec.ValidationError as error:
            problem, _, path = str(error).partition(" - at `$")
            raise Mismatch(f"{where}{path.removesuffix('`')}: {problem}") from None
        except ValueError as error:
            raise Mismatch(_pydantic_problems(error, where)) from None


def _is_path(kind: type) -> bool:
    from pathlib import PurePath  # 2 ms, which a program with only plain types need not pay

    return issubclass(kind, PurePath)


def _whole_floats_as_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_floats_as_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_floats_as_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _nested_value(model: Any, value: Any) -> Any:
    if _is_path(model):
        return model(msgspec.convert(value, str))
    try:
        return model.model_validate_json(msgspec.json.encode(value))
    except ValueError as error:
        raise ValueError(_pydantic_problems(error, model.__name__)) from None


def _pydantic_problems(error: Any, where: str) -> str:
    return "; ".join(
        f"{'.'.join(map(str, (where, *each['loc'])))}: {each['msg']}" for each in error.errors()
    )


def _inline(root: Json) -> Json:
    """Drop titles and references, which cost tokens. Only recursive types keep a `$defs`."""
    definitions = root.get("$defs", {})
    recursive: Json = {}

    def expand(node: Any, open_names: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [expand(item, open_names) for item in node]
        if not isinstance(node, dict):
            return node
        if reference := node.get("$ref"):
            name = reference.removeprefix(_DEFINITIONS)
            if name not in open_names:
                beside = {key: value for key, value in node.items() if key != "$ref"}
                return expand(definitions[name] | beside, (*open_names, name))
            if name not in recursive:
                recursive[name] = None
                recursive[name] = expand(definitions[name], tuple(definitions))
        expanded: Json = {}
        for key, value in node.items():
            if key in ("title", "$defs", "discriminator"):
                continue
            if key == "format" and value == "path":  # pydantic's own, which strict services refuse
                continue
            if key in _SCHEMA_MAPS:
                expanded[key] = {name: expand(item, open_names) for name, item in value.items()}
            else:
                expanded[key] = value if key in _LITERAL_KEYWORDS else expand(value, open_names)
        if (choices := expanded.get("anyOf")) and all(each == choices[0] for each in choices):
            return expanded.pop("anyOf")[0] | expanded
        return expanded

    schema: Json = expand(root, ())
    return schema | {"$defs": recursive} if recursive else schema
