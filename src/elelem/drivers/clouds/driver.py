"""What the clouds' drivers share: a protocol for each model, and a sign-in for each request."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from importlib import import_module
from typing import Any, ClassVar, Self

import msgspec

from elelem.base import secrets
from elelem.drivers.clouds.sign_in import CloudNotSetUp, Grant, SignIn, learn
from elelem.drivers.http import Anthropic, HttpDriver
from elelem.drivers.quirks import Quirks
from elelem.engine.driver import Delta, ModelRequest
from elelem.engine.errors import ProviderError
from elelem.engine.profile import ModelProfile
from elelem.http.reply import HttpReply

Fields = dict[str, Any]


class CloudDriver(HttpDriver):
    _module = "openai_chat"
    _protocols: ClassVar[tuple[str, ...]] = ("anthropic", "openai-chat")
    _headers = Anthropic._headers

    def __init__(self, sign_in: SignIn | None, protocol: str | None, **options: Any) -> None:
        """Without `sign_in`, the options hold a key."""
        if protocol and protocol not in self._protocols:
            raise CloudNotSetUp(f"the protocol is {' or '.join(self._protocols)}, not {protocol}")
        super().__init__(**options)
        learn(options.get("api_key"))
        self._sign_in, self._chosen_protocol = sign_in, protocol
        self._chosen_quirks = self.quirks if options.get("quirks") else None
        self._adopt(*self._wire(self.model or ""))

    @classmethod
    def usual_wire(cls, model: str) -> tuple[str, Quirks]:
        """The protocol and the quirks with which this cloud serves a model."""
        raise NotImplementedError

    def _wire(self, model: str) -> tuple[str, Quirks]:
        protocol, quirks = self.usual_wire(model)
        return self._chosen_protocol or protocol, self._chosen_quirks or quirks

    def _adopt(self, protocol: str, quirks: Quirks) -> None:
        self._adopted, self.quirks = (protocol, quirks), quirks
        self._protocol = import_module(f"elelem.drivers.{protocol.replace('-', '_')}")
        self._lacks = getattr(self._protocol, "LACKS", ())

    def _speaking_to(self, model: str) -> Self:
        """This driver, or one that shares its connections and sign-in but speaks differently."""
        if (wire := self._wire(model)) == self._adopted:
            return self
        twin = copy.copy(self)
        twin._adopt(*wire)
        return twin

    def profile(self, model: str) -> ModelProfile:
        return HttpDriver.profile(self._speaking_to(model), model)

    def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        return HttpDriver.stream(self._speaking_to(request.model), request)

    async def _send(self, path: str, body: bytes | None, patience: float | None) -> HttpReply:
        if self._sign_in is None:
            return await self._transport.send(*self._addressed(path, body, None), patience)
        grant = await self._sign_in.grant()
        reply = await self._send_signed(grant, path, body, patience)
        if not self._may_have_expired(reply):
            return reply
        try:
            renewed = await self._sign_in.grant(refused=grant)
        except BaseException:
            await reply.aclose()
            raise
        if reply.status != 401 and renewed.secrets == grant.secrets:
            return reply
        async with aclosing(reply):
            return await self._send_signed(renewed, path, body, patience)

    async def _send_signed(
        self, grant: Grant, path: str, body: bytes | None, patience: float | None
    ) -> HttpReply:
        self._secrets += [secret for secret in grant.secrets if secret not in self._secrets]
        return await self._transport.send(*self._addressed(path, body, grant), patience, grant.sign)

    def _addressed(
        self, path: str, body: bytes | None, grant: Grant | None
    ) -> tuple[str, bytes | None]:
        """The protocol's own path and body, as this cloud takes them."""
        return path, body

    def _may_have_expired(self, reply: HttpReply) -> bool:
        return reply.status == 401

    def _explained(self, error: ProviderError) -> ProviderError:
        # A long token that a server quotes may have been cut, which only a Redactor sees through.
        error.args = (secrets.Redactor()(str(error)),)
        if self._sign_in and error.advice == "check the API key":
            error.reword_advice(self._sign_in.advice)
        explained = super()._explained(error)
        error.args = (str(explained).removesuffix(" (none was given)"),)
        return error


def opened(body: bytes) -> tuple[str, bool, Fields]:
    """A request's model, whether it is streamed, and its other fields, which stay encoded."""
    fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    return msgspec.json.decode(fields.pop("model")), "stream" in fields, dict(fields)


def variable(*names: str) -> str:
    """The value of the first of these that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def checked_region(region: str | None, cloud: str, variable_name: str, example: str) -> str:
    """It becomes a part of the host's name, so a stray character could misdirect credentials."""
    advice = f"set {variable_name} or `region` to one such as {example}"
    if not region:
        raise CloudNotSetUp(f"{cloud} needs a region; {advice}")
    if not re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", region := region.strip().lower()):
        raise CloudNotSetUp(f"{region!r} is not a region of {cloud}; {advice}")
    return region
