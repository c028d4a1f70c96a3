"""Make a driver from a provider's row and the environment."""

import math
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import asdict, replace

from elelem.drivers import (
    SERVICES,
    Anthropic,
    Decorator,
    Delta,
    Driver,
    ModelRequest,
    OpenAIChat,
    OpenAIResponses,
    Quirks,
    Retry,
)
from elelem.drivers.quirks import quirks_for
from elelem.engine.retry_policy import RetryPolicy
from elelem.errors import InvalidRequest, ProviderError
from elelem.host.errors import HostError
from elelem.host.keys.slots import url_variable, variable
from elelem.host.settings_tables import ProviderRow
from elelem.providers.model_tables import profile_fields

# A hosted model may think for minutes before its headers; a mistyped address must not get as long.
_OWN_SERVER_START_TIMEOUT = 45.0
_OLLAMA_PORT = 11434
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def connect(
    name: str,
    built_in: dict[str, Any],
    own: dict[str, Any],
    model: str | None,
    stored_key: Callable[[], str] = str,
) -> Driver:
    row = _read(name, built_in, own)
    prefix = name.upper().replace("-", "_")
    url_env = url_variable(name, row.url_env)
    url = variable(url_env) or row.base_url
    is_elsewhere = url != built_in.get("base_url")
    key, token = variable(row.key_env), variable(row.token_env)
    if url == "" and row.cloud in (None, "azure"):
        raise HostError(f"{name} has no address; set {url_env}, or base_url in [providers.{name}]")
    is_stored = not (key or token) and bool(key := stored_key())
    # A server that stands in for a known service may need no key.
    needs_key = row.key_env and not (is_elsewhere and row.key_env == built_in.get("key_env"))
    if needs_key and not key and not token and not row.cloud:
        raise HostError(f"{name} needs a key; set {row.key_env}, or run `elelem login {name}`")
    if not (model := model or row.model):
        raise HostError(f"{name} has no default model; pass --model, or set {prefix}_MODEL")
    timeout, window = _number("ELELEM_TIMEOUT"), int(_number(row.window_env))
    usual_start = _OWN_SERVER_START_TIMEOUT if is_elsewhere else None
    kinds = {"anthropic": Anthropic, "openai-responses": OpenAIResponses}
    protocol = "openai-responses" if row.protocol == "openai" and not url else row.protocol
    try:
        url = url and _completed(url, row)
        make: Any = kinds.get(protocol, OpenAIChat)
        if make is OpenAIChat and url and (name == "ollama" or urlsplit(url).port == _OLLAMA_PORT):
            from elelem.providers.ollama import Ollama

            make, window = partial(Ollama, window), 0  # what the server says beats the variable
        if _uses_cloud_driver(row, has_key=bool(key or token)):
            from elelem.providers.clouds import cloud_driver

            make, key = partial(cloud_driver, row, own.get("protocol")), key or token
        driver = make(
            api_key=key,
            base_url=url,
            model=model,
            streaming=row.streaming,
            headers=({"authorization": f"Bearer {token}"} if token else {}) | row.headers,
            quirks=_quirks(name, row, url),
            timeout=timeout or row.timeout,
            start_timeout=timeout or row.start_timeout or usual_start,
            trust_env=not (row.default_port and urlsplit(url or "").hostname in _LOOPBACK),
        )
    except (InvalidRequest, ValueError) as error:
        source = url_env if variable(url_env) else f"[providers.{name}]"
        # urllib's own words may quote a piece of a password.
        problem = (
            str(error) if isinstance(error, InvalidRequest) else "the base URL is not an address"
        )
        raise HostError(f"{problem}; check {row.key_env if 'key' in problem else source}") from None
    if row.context_window:
        driver.amend_profile(model, context_window=row.context_window)
    if limit := row.max_output_tokens:
        driver.amend_profile(model, max_output_tokens=limit, default_output_tokens=limit)
    for model_id, table in row.models.items():
        driver.amend_profile(model_id, **profile_fields(name, model_id, table))
    if window:
        driver.amend_profile(model, context_window=window)
    key_env = row.token_env if token and not key else row.key_env or "key_env in the settings"
    key_env = f"the stored key, which `elelem login {name}` replaces" if is_stored else key_env
    policy = RetryPolicy(attempts=row.attempts, patience=0) if row.attempts else RetryPolicy()
    return Retry(_Advice(driver, key_env), **asdict(policy))


def _uses_cloud_driver(row: ProviderRow, *, has_key: bool) -> bool:
    """Given a key, in a variable or among the headers, Azure is a service like any other."""
    has_header = any(name.lower() in ("authorization", "api-key") for name in row.headers)
    return not (has_key or has_header) if row.cloud == "azure" else bool(row.cloud)


def _read(name: str, built_in: dict[str, Any], own: dict[str, Any]) -> ProviderRow:
    try:
        if "api_key" in own or not re.fullmatch(r"[A-Za-z_]\w*", str(own.get("key_env", "_"))):
            raise ValueError(
                "keys are never stored in the settings, so use `elelem login`, "
                "or give a variable's name as `key_env`"
            )
        row = msgspec.convert(built_in | own, ProviderRow)
        msgspec.convert(row.quirks, Quirks)  # only to validate them
    except ValueError as error:
        problem = str(error).replace("`$.", "`")
        raise HostError(f"[providers.{name}] in elelem.toml: {problem}; correct it") from None
    return row


def _quirks(name: str, row: ProviderRow, url: str | None) -> Quirks:
    """The row's own, on top of those of the service that its name or its address stands for."""
    if name in SERVICES and (name, row.protocol) != ("openai", "openai"):
        usual = SERVICES[name]
    elif url:
        usual = quirks_for(urlsplit(url).hostname or "")
    else:
        usual = SERVICES["anthropic" if row.protocol == "anthropic" else "openai"]
    by_model = {"responses": True} if url and row.protocol == "openai" else {}
    return replace(usual, **by_model | row.quirks)


def _completed(url: str, row: ProviderRow) -> str:
    if row.default_port and "://" not in url:
        url = f"http://{url}" if urlsplit(f"//{url}").port else f"http://{url}:{row.default_port}"
    parts = urlsplit(url)
    return url if parts.path.strip("/") else parts._replace(path=row.default_path).geturl()


def _number(name: str) -> float:
    """The variable's value, or 0 if it is unset."""
    text = variable(name)
    if text and not (re.fullmatch(r"\d*\.?\d+", text) and 0 < float(text) < math.inf):
        raise HostError(f"{name}={text} is not a positive number; correct it or unset it")
    return float(text or 0)


class _Advice(Decorator):
    """Fits the library's errors to a user who is waiting, and who sets variables."""

    def __init__(self, inner: Driver, key_env: str) -> None:
        super().__init__(inner)
        self._key_env, self._reached = key_env, False

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        try:
            async with aclosing(self.inner.stream(request)) as deltas:
                async for delta in deltas:
                    self._reached = True
                    yield delta
        except ProviderError as error:
            if error.advice == "check the API key":
                error.reword_advice(f"check {self._key_env}")
            elif error.code == "unreachable" and not self._reached:  # likelier a wrong address
                error.transient = None
            elif error.code in ("timeout", "start_timeout") and error.status is None:
                advice = "set ELELEM_TIMEOUT to more seconds"
                error.args = (str(error).replace(f"raise {error.code}", advice),)
                if error.code == "start_timeout" and not self._reached:  # likewise
                    error.transient = None
            raise
