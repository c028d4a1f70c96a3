"""What a confined agent needs to reach its provider: which variables, and which hosts."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from msgspec import Struct

_URL_NAME = r"(?i:base[-_]?url|api[-_]?base|endpoint(?:_url)?)"
_URL_SETTING = rf"""(?m)(?:{_URL_NAME}|"api")["']?\s*[:=]\s*["']?(https?://[^\s"',]+)"""


class Connection(Struct, frozen=True):
    """`variables` are globs of names. Of all the secrets, the agent gets only those."""

    variables: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()  # as --allow-host takes them

    def __add__(self, other: "Connection") -> "Connection":
        return Connection(self.variables + other.variables, self.hosts + other.hosts)

    def own(self, env: Mapping[str, str]) -> dict[str, str]:
        return {
            name: value
            for name, value in env.items()
            if any(fnmatch.fnmatchcase(name, glob) for glob in self.variables)
        }


def _provider(variables: str, hosts: str = "") -> Connection:
    return Connection(tuple(variables.split()), tuple(hosts.split()))


# For the agents that can use any provider. The first six are in the order in which Aider tries
# their keys when no model is named.
PROVIDERS = {
    "openrouter": _provider("OPENROUTER_*", "openrouter.ai"),
    "anthropic": _provider("ANTHROPIC_*", "api.anthropic.com"),
    "deepseek": _provider("DEEPSEEK_*", "api.deepseek.com"),
    "openai": _provider(
        "OPENAI_API_* OPENAI_BASE_URL OPENAI_ORG*", "api.openai.com auth.openai.com chatgpt.com"
    ),
    "gemini": _provider(
        "GEMINI_* GOOGLE_API_KEY GOOGLE_GENERATIVE_AI_*", "generativelanguage.googleapis.com"
    ),
    "vertex": _provider(
        "GOOGLE_APPLICATION_CREDENTIALS VERTEX*", "aiplatform.googleapis.com oauth2.googleapis.com"
    ),
    "bedrock": _provider("AWS_*"),
    "azure": _provider("AZURE_API_* AZURE_OPENAI_*"),
    "groq": _provider("GROQ_*", "api.groq.com"),
    "mistral": _provider("MISTRAL_*", "api.mistral.ai"),
    "xai": _provider("XAI_*", "api.x.ai"),
    "cerebras": _provider("CEREBRAS_*", "api.cerebras.ai"),
    "together": _provider("TOGETHER*", "api.together.xyz"),
    "fireworks": _provider("FIREWORKS_*", "api.fireworks.ai"),
    "copilot": _provider("", "api.github.com *.githubcopilot.com"),
    "ollama": _provider("OLLAMA_*", "localhost:11434 127.0.0.1:11434"),
    "opencode": _provider("OPENCODE_API_KEY", "opencode.ai"),
}
_OTHER_NAMES = {
    **dict.fromkeys(("claude", "sonnet", "opus", "haiku"), "anthropic"),
    **dict.fromkeys(("gpt", "chatgpt", "4o", "o1", "o3", "o4"), "openai"),
    **dict.fromkeys(("google", "flash"), "gemini"),
    "r1": "deepseek",
    "grok": "xai",
    "togetherai": "together",
}


def of_provider(name: str, env: Mapping[str, str]) -> Connection:
    """`name` is a provider, or a model that implies one, as any of these agents spells it."""
    words = re.split(r"[-_.:]", name.partition("/")[0].lower())
    known = [word for word in words if word in PROVIDERS]
    known += [_OTHER_NAMES[word] for word in words if word in _OTHER_NAMES]
    if not known:
        prefix = "_".join(words).upper()
        return Connection((f"{prefix}_API_KEY", f"{prefix}_API_BASE", f"{prefix}_BASE_URL"))
    regional = []
    if known[0] == "bedrock":
        region = _first(env, "AWS_REGION", "AWS_REGION_NAME", "AWS_DEFAULT_REGION") or "us-east-1"
        regional = [f"{part}.{region}.amazonaws.com" for part in ("bedrock", "bedrock-runtime")]
    if known[0] == "vertex":
        region = _first(env, "CLOUD_ML_REGION", "VERTEXAI_LOCATION", "VERTEX_LOCATION")
        regional = [f"{region}-aiplatform.googleapis.com"] if region else []
    return PROVIDERS[known[0]] + Connection(hosts=tuple(regional))


def of_providers(names: Iterable[str], env: Mapping[str, str]) -> Connection:
    """With no names, the first provider whose key is set, so that the agent has just one."""
    with_key = (
        name
        for name, provider in PROVIDERS.items()
        if any(value for key, value in provider.own(env).items() if key.endswith("_API_KEY"))
    )
    chosen = list(filter(None, names)) or list(with_key)[:1]
    return sum((of_provider(name, env) for name in chosen), Connection())


def base_url_hosts(variables: Mapping[str, str], settings: str) -> list[str]:
    """HOST:PORT for each address that an agent's own variables and settings send it to."""
    urls = [value for name, value in variables.items() if re.search(f"{_URL_NAME}$", name)]
    return list(filter(None, map(_host, urls + re.findall(_URL_SETTING, settings))))


def _host(url: str) -> str | None:
    from elelem.workspace.network.hosts import Endpoint, canonical

    try:
        parts = urlsplit(url.strip())
        port = parts.port or (80 if parts.scheme == "http" else 443)
        return str(Endpoint(canonical(parts.hostname or ""), port))
    except ValueError:  # the agent says what is wrong with its own setting
        return None


def _first(env: Mapping[str, str], *names: str) -> str:
    return next((env[name] for name in names if env.get(name)), "")
