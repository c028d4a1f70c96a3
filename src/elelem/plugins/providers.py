"""The hosted services, the user's own from the settings, and `stub`."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elelem import Driver, PluginRegistry

_OPENAI = {"key_env": "OPENAI_API_KEY", "url_env": "OPENAI_BASE_URL", "model": "gpt-6.2-sol"}

# With no -p, the first row whose key is set is used. `ProviderRow` describes the fields.
ROWS: dict[str, dict[str, Any]] = {
    "anthropic": {
        "protocol": "anthropic",
        "key_env": "ANTHROPIC_API_KEY",
        "token_env": "ANTHROPIC_AUTH_TOKEN",
        "model": "claude-sonnet-5-5",
    },
    "openai": {**_OPENAI, "protocol": "openai"},
    "openai-chat": _OPENAI,
    "openai-responses": {**_OPENAI, "protocol": "openai-responses"},
    "openrouter": {
        "base_url": "https://openrouter.ai/api/v1",
        "key_env": "OPENROUTER_API_KEY",
        "model": "openai/gpt-5.5",
    },
    "gemini": {
        "base_url": "https://generativelanguage.googleapis.com/v1beta/openai",
        "key_env": "GEMINI_API_KEY",
        "model": "gemini-3.8-flash",
    },
    "groq": {
        "base_url": "https://api.groq.com/openai/v1",
        "key_env": "GROQ_API_KEY",
        "model": "openai/gpt-oss-120b",
    },
    "mistral": {
        "base_url": "https://api.mistral.ai/v1",
        "key_env": "MISTRAL_API_KEY",
        "model": "mistral-medium-3-5",
    },
    "deepseek": {
        "base_url": "https://api.deepseek.com/v1",
        "key_env": "DEEPSEEK_API_KEY",
        "model": "deepseek-v4-pro",
    },
    "cerebras": {
        "base_url": "https://api.cerebras.ai/v1",
        "key_env": "CEREBRAS_API_KEY",
        "model": "gpt-oss-120b",
    },
    "bedrock": {
        "cloud": "bedrock",
        "key_env": "AWS_BEARER_TOKEN_BEDROCK",
        "model": "global.anthropic.claude-sonnet-5-5",
    },
    "vertex": {"cloud": "vertex", "model": "claude-sonnet-5-5"},
    "azure": {
        "cloud": "azure",
        "base_url": "",
        "url_env": "AZURE_OPENAI_ENDPOINT",
        "default_path": "/openai/v1",
        "key_env": "AZURE_OPENAI_API_KEY",
        "model": "gpt-5.5",
    },
    "ollama": {
        "base_url": "localhost",
        "url_env": "OLLAMA_HOST",
        "default_port": 11434,
        "default_path": "/v1",
        "model": "gpt-oss:20b",
        "window_env": "OLLAMA_CONTEXT_LENGTH",
        "start_timeout": 300,  # it loads the model before it answers
    },
}


def register(registry: PluginRegistry) -> None:
    own = {
        name.lower(): row
        for name, row in registry.host.settings.tables.get("providers", {}).items()
    }
    rows = {name: ROWS.get(name, {}) | own.get(name, {}) for name in ROWS | own}
    for name, row in rows.items():
        factory = partial(_service, registry, name, own.get(name, {}))
        stored = partial(_has_stored_key, name, row)
        registry.provider(name, factory, ready=partial(_has_key, row), standby=stored)
    registry.provider("stub", _stub)
    with_keys = {
        name: row
        for name, row in rows.items()
        if "key_env" in row or (name in own and "cloud" not in row)
    }
    registry.service("key_slots", partial(_key_slots, with_keys))


def _has_key(row: dict[str, Any]) -> bool:
    if row.get("cloud") == "bedrock":  # other programs set AWS's variables, so they are no choice
        return False
    variables = (str(row[field]) for field in ("key_env", "token_env") if field in row)
    return any(os.environ.get(variable, "").strip() for variable in variables)


def _has_stored_key(name: str, row: dict[str, Any]) -> bool:
    from elelem.providers.stored_keys import has_stored_key

    return has_stored_key(name, row)


def _key_slots(rows: dict[str, dict[str, Any]]) -> object:
    from elelem.providers.stored_keys import key_slots

    return key_slots(rows)


def _service(
    registry: PluginRegistry, name: str, own: dict[str, Any], model: str | None = None
) -> Driver:
    from elelem.providers.from_settings import connect
    from elelem.providers.stored_keys import stored_key

    built_in = ROWS.get(name, {"base_url": ""})
    return connect(
        name, built_in, own, model, partial(stored_key, registry.host, name, built_in | own)
    )


def _stub(model: str | None = None) -> Driver:
    from elelem.providers.stub import Stub

    return Stub(model or "stub")
