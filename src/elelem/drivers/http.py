"""The drivers that reach a model over HTTP: each is a protocol joined to the transport."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Awaitable, Mapping
from contextlib import aclosing
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from elelem.base.long_work import report
from elelem.drivers.decoding import Decoder, load
from elelem.drivers.dialect import Dialect, usual_dialect
from elelem.drivers.failures import failure
from elelem.drivers.models import MODELS, find_profile
from elelem.drivers.quirks import SERVICES, Quirks, quirks_for
from elelem.drivers.transport import Transport, drain, interrupted
from elelem.engine.capabilities import check_params
from elelem.engine.driver import Delta, Driver, ModelRequest, TokenCounter
from elelem.engine.errors import (
    ContextExceeded,
    InvalidRequest,
    ProviderError,
    TransportError,
    Unauthenticated,
)
from elelem.engine.log import note
from elelem.engine.profile import ModelProfile
from elelem.engine.usage import Usage
from elelem.http.errors import HttpFailure
from elelem.http.reply import HttpReply
from elelem.http.urls import Url

if TYPE_CHECKING:
    import httpx2

_MAX_ERROR_BYTES = 2**16
_MAX_FETCHED_BYTES = 2**25
_MAX_ERROR_CHARACTERS = 600
_SHORTEST_SECRET = 6
_MAX_REMEDIES = 8  # for one request


class HttpDriver(Driver):
    _module: ClassVar[str]
    _default_url: ClassVar[str]
    _models_path: ClassVar[str] = "/models"
    _key_header: ClassVar[str] = "authorization"
    _headers: ClassVar[Mapping[str, str]] = {}

    def __init__(
        self,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        model: str | None = None,
        streaming: bool = True,
        headers: Mapping[str, str] | None = None,
        quirks: Quirks | str | None = None,
        profiles: Mapping[str, ModelProfile] | None = None,
        token_counter: TokenCounter | None = None,
        timeout: float = 300.0,
        connect_timeout: float = 5.0,
        start_timeout: float | None = None,
        trust_env: bool = True,
        http_client: httpx2.AsyncClient | None = None,
    ) -> None:
        """Timeouts are in seconds: of silence, to connect, and for a stream's headers to come."""
        self.model, self.streaming, self.token_counter = model, streaming, token_counter
        self._protocol: Any = import_module(f"elelem.drivers.{self._module}")
        self._lacks: tuple[str, ...] = getattr(self._protocol, "LACKS", ())
        self.base_url, host, self._query = _split(base_url or self._default_url)
        if isinstance(quirks, str) and quirks not in SERVICES:
            raise InvalidRequest(f"no quirks are named {quirks!r}; use {', '.join(SERVICES)}")
        self.quirks = SERVICES[quirks] if isinstance(quirks, str) else quirks or quirks_for(host)
        self.profiles = dict(profiles or {})
        self._amendments: dict[str, dict[str, Any]] = {}
        self._learned: dict[str, Dialect] = {}
        self._start_timeout = start_timeout
        key = (api_key or "").strip()
        given = {name.lower(): value for name, value in (headers or {}).items()}
        user, password = _credentials(base_url or "")
        self._secrets = [key, password, *(value.rpartition(" ")[2] for value in given.values())]
        private = {}
        if key:
            name = (self.quirks.key_header or self._key_header).lower()
            private[name] = f"Bearer {key}" if name == "authorization" else key
        if user or password:
            from base64 import b64encode

            pair = b64encode(f"{user}:{password}".encode("utf-8", "surrogateescape")).decode()
            private["authorization"] = f"Basic {pair}"
            self._secrets.append(pair)
        for name, value in (private | given).items():
            if not (name.isascii() and name.replace("-", "").replace("_", "").isalnum()):
                raise InvalidRequest(f"{name!r} is not the name of a header")
            if not (value.isascii() and value.isprintable()):
                what = f"the header {name}" if name in given else "the API key"
                raise InvalidRequest(f"{what} holds a line break or a non-ASCII character")
        self._transport = Transport(
            self.base_url,
            headers={"content-type": "application/json", **self._headers},
            private_headers=private | given,
            timeout=timeout,
            connect_timeout=connect_timeout,
            trust_env=trust_env,
            client=http_client,
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(base_url={self.base_url!r}, model={self.model!r})"

    def profile(self, model: str) -> ModelProfile:
        profile = find_profile(model, self.profiles) or find_profile(model, MODELS)
        profile = profile or ModelProfile()
        changes: dict[str, Any] = dict.fromkeys(self._lacks, False)
        profile = replace(profile, **self._amendments.get(model.lower(), {}) | changes)
        if (lacking := getattr(self._protocol, "LACKS_EFFORT", None)) in profile.efforts:
            return replace(profile, efforts=tuple(e for e in profile.efforts if e != lacking))
        return profile

    def amend_profile(self, model: str, **fields: Any) -> None:
        """Change some fields of the profile of this one id, and keep the rest."""
        self._amendments[model.lower()] = self._amendments.get(model.lower(), {}) | fields

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        profile = self.profile(request.model)
        check_params(request.model, profile, request.params, request.tools)
        reader: Decoder | None = None
        try:
            reply, protocol, streamed = await self._start(request, profile)
            async with aclosing(reply):
                kind = reply.headers.get("content-type", "")
                streamed = "event-stream" in kind or (streamed and not _is_document(kind))
                reader = protocol.DECODER(request.model, streamed)
                assert reader is not None
                try:
                    while not reader.ended and (chunk := await reply.read()):
                        reader.feed(chunk)
                        deltas, reader.deltas = reader.deltas, []
                        for delta in deltas:
                            yield delta
                except HttpFailure as cause:
                    if not reader.whole:
                        raise interrupted(cause) from None
                except TransportError:
                    if not reader.whole:
                        raise
                else:
                    await drain(reply)
            reader.close()
        except ProviderError as error:
            for delta in reader.deltas if reader else ():
                yield delta
            if reader and reader.usage != Usage():
                error.usage, error.cost = reader.usage, reader.cost
            if isinstance(error, ContextExceeded) and error.context_window:
                self.amend_profile(request.model, context_window=error.context_window)
            raise self._explained(error) from None
        for delta in reader.deltas:
            yield delta

    async def _start(
        self, request: ModelRequest, profile: ModelProfile
    ) -> tuple[HttpReply, Any, bool]:
        """The accepted request's reply, its protocol, and whether a stream was asked for.

        A refusal that shows how to put the request is followed, and remembered if that works.
        """
        dialect = self._learned.get(request.model)
        dialect = dialect or usual_dialect(self._protocol, self.quirks, request, profile)
        streaming = self.streaming if request.streaming is None else request.streaming
        encoded = dialect.encode(request, profile, streaming)
        refused: list[tuple[str, bytes, bool]] = []
        lessons: list[str] = []
        while True:
            path, body, streamed = encoded
            patience = self._start_timeout if streamed else None
            reply = await self._send(path + self._query, body, patience or None)
            if 200 <= reply.status < 300:
                break
            async with aclosing(reply):
                error = await _failure_of(reply)
            from elelem.drivers.remedies import remedies

            refused.append(encoded)
            for remedy, deed in remedies(error, dialect, request, profile):
                encoded = remedy.encode(request, profile, streaming)
                if encoded not in refused and len(refused) <= _MAX_REMEDIES:
                    cause = self._explained(error).without_advice()
                    lessons.append(f"For {request.model}, now {deed}, because {cause}")
                    dialect = remedy
                    break
            else:
                raise error
        for lesson in lessons:
            self._learned[request.model] = dialect
            note("request_adapted", lesson)
            report(lesson)
        return reply, dialect.protocol, streamed

    async def list_models(self) -> list[str]:
        body = await self.fetch(self._models_path, start_timeout=30)
        try:
            return [str(row["id"]) for row in load(body)["data"]]
        except (ValueError, TypeError, LookupError):
            error = TransportError("sent no list of models; check the base URL")
            raise self._explained(error) from None

    async def fetch(
        self, path: str, body: bytes | None = None, *, start_timeout: float | None = None
    ) -> bytes:
        """GET a path under the base URL, or POST a JSON body, with this driver's key and errors."""
        try:
            async with aclosing(await self._send(path + self._query, body, start_timeout)) as reply:
                if not 200 <= reply.status < 300:
                    raise await _failure_of(reply)
                try:
                    return await reply.read_up_to(_MAX_FETCHED_BYTES)
                except HttpFailure as cause:
                    raise interrupted(cause) from None
        except ProviderError as error:
            raise self._explained(error) from None

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _send(self, path: str, body: bytes | None, patience: float | None) -> Awaitable[HttpReply]:
        """Every request goes through here, where a cloud's driver readdresses and signs it."""
        return self._transport.send(path, body, patience)

    def _explained(self, error: ProviderError) -> ProviderError:
        """Make the message one printable line that names the host and holds no secret."""
        text = str(error)
        for secret in self._secrets:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
                error.code = error.code and error.code.replace(secret, "[hidden]")
        if isinstance(error, Unauthenticated) and not any(self._secrets):
            text += " (none was given)"
        text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
        if len(text) > _MAX_ERROR_CHARACTERS:
            text = f"{text[: _MAX_ERROR_CHARACTERS - 100]}…{text[-100:]}"
        error.args = (f"{urlsplit(self.base_url).netloc} {text}",)
        return error


class OpenAIChat(HttpDriver):
    """A driver for chat completions, at OpenAI or a compatible server. `base_url` ends in /v1."""

    _module, _default_url = "openai_chat", "https://api.openai.com/v1"


class OpenAIResponses(HttpDriver):
    """A driver for OpenAI's Responses API that stores nothing there. `base_url` ends in /v1."""

    _module, _default_url = "openai_responses", "https://api.openai.com/v1"


class Anthropic(HttpDriver):
    """A driver for Anthropic's Messages API. As in their SDK, `base_url` is the part before /v1."""

    _module, _default_url = "anthropic", "https://api.anthropic.com"
    _models_path, _key_header = "/v1/models", "x-api-key"
    _headers: ClassVar[Mapping[str, str]] = {"anthropic-version": "2023-06-01"}


def _split(url: str) -> tuple[str, str, str]:
    """The URL without credentials, query or final slash; its host; its query."""
    try:
        parts, host = urlsplit(url.strip()), Url.parse(url).host
    except ValueError:
        raise InvalidRequest("the base URL is not an address like https://example.com/v1") from None
    if parts.port and "@" not in parts.netloc and re.search("[^/]@", url):  # user:123/x@host
        raise InvalidRequest("the base URL's password must have any / ? or # percent-encoded")
    bare = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    return bare, host, f"?{parts.query}" if parts.query else ""


def _credentials(url: str) -> tuple[str, str]:
    """The URL's user name and password."""
    parts = urlsplit(url.strip())
    user, password = parts.username or "", parts.password or ""
    return unquote(user, errors="surrogateescape"), unquote(password, errors="surrogateescape")


def _is_document(content_type: str) -> bool:
    return "json" in content_type or "html" in content_type


async def _failure_of(reply: HttpReply) -> ProviderError:
    try:
        data = await reply.read_up_to(_MAX_ERROR_BYTES)
    except HttpFailure:  # the status says enough
        data = b""
    try:
        body = load(data)
    except (ValueError, RecursionError):
        body = data.decode("utf-8", "replace")
    return failure(body, reply.status, reply.headers)
