"""Ollama trims a prompt that is too long, and says nothing. So it is asked for its window first.

Its OpenAI-compatible endpoint has no way to set the window, and never reports it.
"""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from elelem.drivers.http import OpenAIChat
from elelem.engine.driver import Delta, ModelRequest, TokenCounter
from elelem.engine.errors import ContextExceeded, NotFound, ProviderError
from elelem.engine.profile import ModelProfile
from elelem.engine.tokens import byte_length, count_tokens, message_tokens, tools_tokens

_SMALLEST_DEFAULT = 4096
_PROMPT_SHARE = 0.9  # the rest is for the reply, and for a tokenizer that counts more than ours
_FAILURES = (401, 429, 500, 502, 503, 504)  # any other status means that it cannot say


class _LoadedModel(Struct):
    name: str = ""
    model: str = ""
    context_length: int = 0


class _NativeAnswer(Struct):
    """What is used of the answers of /api/ps, /api/show and /api/generate."""

    models: list[_LoadedModel] | None = None
    error: str = ""
    parameters: str = ""
    remote_host: str = ""
    model_info: dict[str, Any] | None = None


class Ollama(OpenAIChat):
    """`assumed` is the window if the server does not say. One in the settings can only lower it."""

    def __init__(self, assumed: int, *, base_url: str, **options: Any) -> None:
        super().__init__(base_url=base_url, **options)
        parts = urlsplit(base_url)
        root = parts._replace(path=parts.path.rstrip("/").removesuffix("/v1")).geturl()
        self._native = OpenAIChat(base_url=root, **options)
        self._assumed = assumed
        self._windows: dict[str, int | None] = {}
        self._reported: dict[str, int | None] = {}  # by /api/ps, just after loading
        self._in_the_cloud: set[str] = set()

    def profile(self, model: str) -> ModelProfile:
        """Not the window that the model was trained for, which is rarely the one in force."""
        known = self._chosen_window(model), self._windows.get(model, self._assumed)
        return replace(
            super().profile(model), context_window=min(filter(None, known), default=None)
        )

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        model = request.model
        if not await self._is_unchanged(model):
            self._windows[model] = await self._window_of(model)
        if (window := self._windows[model]) and model not in self._in_the_cloud:
            _refuse_if_too_long(request, window)
        async with aclosing(super().stream(request)) as deltas:
            async for delta in deltas:
                yield delta

    async def aclose(self) -> None:
        await self._native.aclose()
        await super().aclose()

    def _chosen_window(self, model: str) -> int | None:
        return self._amendments.get(model.lower(), {}).get("context_window")

    async def _is_unchanged(self, model: str) -> bool:
        """The server may have been restarted with another window since the last round."""
        if model in self._in_the_cloud:
            return True
        return model in self._windows and self._reported[model] == await self._loaded_window(model)

    async def _window_of(self, model: str) -> int | None:
        shown = await self._ask("/api/show", model)
        facts = (shown.model_info or {}).items()
        trained = next(
            (
                n
                for key, n in facts
                if re.fullmatch(r"[^.]+\.context_length", key) and type(n) is int
            ),
            None,
        )
        is_tagged = re.search(r"(?i):([^/]*-)?cloud$", model)
        if is_tagged or shown.remote_host or urlsplit(self.base_url).hostname == "ollama.com":
            self._in_the_cloud.add(model)
            return trained
        # This loads it as the request will, even if another program has it with another window.
        if re.search("model .* not found", (await self._ask("/api/generate", model)).error):
            advice = f"check its name, or run `ollama pull {model}`"
            error = NotFound(f"has no model {model}; {advice}", status=404, code="model_not_found")
            raise self._explained(error)
        loaded = self._reported[model] = await self._loaded_window(model)
        if loaded:
            return loaded
        own = re.search(r"(?m)^num_ctx\s+(\d{1,9})\s*$", shown.parameters)
        assumed = self._assumed or self._chosen_window(model) or _SMALLEST_DEFAULT
        window = (own and int(own[1])) or assumed
        return min(window, trained or window)

    async def _loaded_window(self, model: str) -> int | None:
        for each in (await self._ask("/api/ps")).models or ():
            if _short(model) in (_short(each.name), _short(each.model)):
                return each.context_length or None
        return None

    async def _ask(self, path: str, model: str | None = None) -> _NativeAnswer:
        """An old server, or a proxy that passes only /v1, gives an empty answer."""
        body = msgspec.json.encode({"model": model}) if model else None
        try:
            answer = await self._native.fetch(path, body, start_timeout=self._start_timeout)
            return msgspec.json.decode(answer, type=_NativeAnswer)
        except ProviderError as error:
            if error.status is None or error.status in _FAILURES:
                raise
            return _NativeAnswer(error=str(error))
        except (ValueError, msgspec.DecodeError, RecursionError):
            return _NativeAnswer()


def _short(name: str) -> str:
    """A model's name as /api/ps gives it."""
    name = name.lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
    return name.removesuffix(":local").removesuffix(":latest")


def _refuse_if_too_long(request: ModelRequest, window: int) -> None:
    def size(count: TokenCounter) -> int:
        messages = sum(message_tokens(message, count) for message in request.messages)
        return count(request.system) + tools_tokens(request.tools, count) + messages

    limit = _PROMPT_SHARE * window
    if size(byte_length) > limit and (tokens := size(count_tokens)) > limit:
        error = ContextExceeded(
            f"Ollama gives {request.model} a window of {window:,} tokens, and would trim this "
            f"prompt of about {tokens:,}, so it was not sent; for more room, set a larger "
            "OLLAMA_CONTEXT_LENGTH for Ollama and elelem, or num_ctx in the model's Modelfile",
            code="would_be_trimmed",
        )
        error.context_window = window
        raise error
