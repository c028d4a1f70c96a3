"""Read a `[providers.NAME.models."ID"]` table, whose keys are the fields of `ModelProfile`."""

import math
from typing import Any

import msgspec

from elelem.engine.profile import ModelProfile
from elelem.engine.usage import Pricing
from elelem.host.errors import HostError


def profile_fields(provider: str, model: str, table: dict[str, Any]) -> dict[str, Any]:
    """The fields that the table gives, checked and converted."""
    try:
        profile = msgspec.convert(table, ModelProfile)
        _check(table, profile)
    except ValueError as error:
        heading = f'[providers.{provider}.models."{model}"]'
        problem = str(error).replace("`$.", "`")
        raise HostError(f"{heading} in elelem.toml: {problem}; correct it") from None
    fields = {field: getattr(profile, field) for field in table}
    if profile.max_output_tokens:  # whoever states the limit expects it to be the one in force
        fields.setdefault("default_output_tokens", profile.max_output_tokens)
    return fields


def _check(table: dict[str, Any], profile: ModelProfile) -> None:
    prices = table.get("pricing", {})
    for given, kind in ((table, ModelProfile), (prices, Pricing)):
        if unknown := given.keys() - set(kind.__struct_fields__):
            known = ", ".join(kind.__struct_fields__)
            raise ValueError(f"there is no setting `{min(unknown)}` (there are {known})")
    for field in ("context_window", "max_output_tokens", "default_output_tokens"):
        if field in table and getattr(profile, field) < 1:
            raise ValueError(f"`{field}` must be at least 1")
    for field, price in prices.items():
        if not 0 <= price < math.inf:
            raise ValueError(f"`pricing.{field}` must be a number, 0 or more")
