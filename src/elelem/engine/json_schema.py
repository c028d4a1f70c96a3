"""Check values against a JSON Schema: 2020-12, unless its `$schema` names another draft."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from jsonschema_rs import ValidationError, ValidationErrorKind, validator_for

from elelem.engine.errors import InvalidRequest
from elelem.engine.mismatch import Mismatch

_MAX_MESSAGE_CHARACTERS = 400


def schema_checker(schema: Mapping[str, Any], where: str = "$") -> Callable[[Any], None]:
    """A function that raises `Mismatch` for a value that does not fit. `where` names the value."""
    try:
        validator = validator_for(msgspec.to_builtins(schema), offline=True, validate_formats=False)
    except ValidationError as error:
        raise InvalidRequest(_schema_problem(error)) from None
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"the JSON Schema is not JSON: {error}") from None

    def check(value: Any) -> None:
        try:
            validator.validate(value)
        except ValidationError as error:
            raise Mismatch(_value_problem(error, where)) from None
        except ValueError as error:  # nested too deeply, or not JSON
            raise Mismatch(f"{where}: {error}") from None

    return check


def _schema_problem(error: ValidationError) -> str:
    if isinstance(error.kind, ValidationErrorKind.Referencing):
        return (
            f"the JSON Schema refers to something that is not in it ({error.message}); "
            "nothing is fetched, so put what it needs under $defs"
        )
    return (
        f"the JSON Schema is not valid at {_value_problem(error, 'schema')}; "
        "mend it, or name its draft in $schema if that is not 2020-12"
    )


def _value_problem(error: ValidationError, where: str) -> str:
    return f"{_path(where, error.instance_path)}: {_reason(error, where)}"


def _reason(error: ValidationError, where: str) -> str:
    """What would fit. The validator's own message says that for most rules."""
    match error.kind:
        case ValidationErrorKind.Type(types):
            return f"must be {' or '.join(types)}"
        case ValidationErrorKind.Enum(options):
            return f"must be one of {msgspec.json.encode(options).decode()}"
        case ValidationErrorKind.AnyOf(choices) | ValidationErrorKind.OneOfNotValid(choices):
            problems = "; ".join(_value_problem(errors[0], where) for errors in choices if errors)
            return f"fits none of its alternatives ({problems})"
        case ValidationErrorKind.FalseSchema():
            return "no value is allowed here"
    if len(error.message) <= _MAX_MESSAGE_CHARACTERS:
        return error.message
    half = _MAX_MESSAGE_CHARACTERS // 2  # it quotes the whole value, and ends with the rule
    return f"{error.message[:half]}…{error.message[-half:]}"


def _path(root: str, steps: Iterable[str | int]) -> str:
    return root + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
