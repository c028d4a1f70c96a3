"""How services that speak the same protocol differ."""

from typing import Literal

from msgspec import Struct


class Quirks(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How one service departs from the protocol that it speaks.

    The defaults suit local servers. A driver given no row takes the one for its `host`.
    """

    host: str | None = None
    key_header: str | None = None
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    seed_field: str = "seed"
    stream_usage: bool = True
    strict_field: bool = True
    schema_format: bool = True
    system_anywhere: bool = False
    user_after_tool: bool = True
    trailing_assistant: bool = False
    alternating_roles: bool = False
    system_role: bool = True
    parallel_calls: bool = True
    call_id_length: int | None = None
    echo_reasoning: bool | None = None
    reasoning_field: str = "reasoning_content"
    blank_reasoning: str = ""
    thinking_switch: bool = False
    responses: bool | None = None
    thought_signatures: bool = False
    reasoning_summary: bool = True
    encrypted_reasoning: bool = True
    cache_marks: bool = True


SERVICES: dict[str, Quirks] = {
    "openai": Quirks(
        host="api.openai.com", max_tokens_field="max_completion_tokens", system_anywhere=True
    ),
    "azure": Quirks(
        host="openai.azure.com",
        key_header="api-key",
        max_tokens_field="max_completion_tokens",
        system_anywhere=True,
        responses=True,
    ),
    "anthropic": Quirks(host="api.anthropic.com"),
    "cerebras": Quirks(host="api.cerebras.ai", max_tokens_field="max_completion_tokens"),
    "deepseek": Quirks(
        host="api.deepseek.com",
        echo_reasoning=True,
        thinking_switch=True,
        schema_format=False,
        strict_field=False,
    ),
    "gemini": Quirks(
        host="generativelanguage.googleapis.com", thought_signatures=True, strict_field=False
    ),
    "groq": Quirks(host="api.groq.com", max_tokens_field="max_completion_tokens"),
    "mistral": Quirks(
        host="api.mistral.ai",
        seed_field="random_seed",
        stream_usage=False,
        user_after_tool=False,
        call_id_length=9,
    ),
    "ollama": Quirks(echo_reasoning=True, reasoning_field="reasoning"),
    "openrouter": Quirks(host="openrouter.ai"),
}
"""The built-in quirks, by the service's name."""


def quirks_for(host: str) -> Quirks:
    rows = (row for row in SERVICES.values() if row.host and f".{host}".endswith(f".{row.host}"))
    return next(rows, Quirks())
