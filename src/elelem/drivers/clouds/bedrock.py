"""Amazon Bedrock: Claude through InvokeModel, and other models through chat completions."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec

from elelem.base import secrets
from elelem.drivers.clouds.driver import CloudDriver, checked_region, opened, variable
from elelem.drivers.clouds.sign_in import CloudNotSetUp, Grant, SignIn, require_extra
from elelem.drivers.quirks import Quirks
from elelem.engine.driver import Driver
from elelem.http.reply import HttpReply
from elelem.http.urls import Url

_ADVICE = (
    "run `aws sso login`, or check AWS_PROFILE, AWS_ACCESS_KEY_ID or AWS_BEARER_TOKEN_BEDROCK, "
    "and that the account may use this model"
)
# Bedrock offers the API's later version, 2026-10-21, only for Claude 4.7 and newer.
_VERSION = "bedrock-2023-05-31"
_CLAUDE = "anthropic", Quirks()
_OTHERS = "openai-chat", Quirks(max_tokens_field="max_completion_tokens")


class Bedrock(CloudDriver):
    """A driver for Amazon Bedrock. It needs the `bedrock` extra.

    What is not given comes from AWS's variables and files. `session` is a botocore session.
    The other options are those of `Anthropic`.
    """

    def __init__(
        self,
        *,
        region: str | None = None,
        aws_profile: str | None = None,
        session: Any = None,
        api_key: str | None = None,
        base_url: str | None = None,
        protocol: str | None = None,
        **options: Any,
    ) -> None:
        require_extra("bedrock", "botocore.session", "Bedrock")
        from botocore.exceptions import BotoCoreError

        if not (aws_profile or session):
            api_key = api_key or variable("AWS_BEARER_TOKEN_BEDROCK")
        try:
            configured = session or _session(aws_profile)
            region = region or variable("AWS_REGION") or configured.get_config_variable("region")
            self.region = checked_region(region, "Bedrock", "AWS_REGION", "us-east-1")
            base_url = base_url or variable("ANTHROPIC_BEDROCK_BASE_URL")
            base_url = base_url or _endpoint(configured, self.region)
        except CloudNotSetUp:
            raise
        except (BotoCoreError, ValueError) as error:
            advice = "check AWS_PROFILE, AWS_ENDPOINT_URL and the files in ~/.aws"
            raise CloudNotSetUp(f"AWS's settings cannot be used: {error}; {advice}") from None
        headers = {name.lower(): value for name, value in (options.get("headers") or {}).items()}
        # Bedrock reads them from the body.
        self._betas = headers.pop("anthropic-beta", "").replace(",", " ").split()
        options["headers"] = headers
        look_up = partial(_look_up, session, aws_profile, self.region)
        sign_in = None if api_key else SignIn(look_up, "AWS", _ADVICE)
        super().__init__(sign_in, protocol, api_key=api_key, base_url=base_url, **options)

    @classmethod
    def usual_wire(cls, model: str) -> tuple[str, Quirks]:
        name = model.lower()
        is_opaque = name.startswith("arn:") and "." not in name.rpartition("/")[2]
        return _CLAUDE if "claude" in name or is_opaque else _OTHERS

    async def list_models(self) -> list[str]:
        return await Driver.list_models(self)  # the catalogue is at another origin

    def _addressed(
        self, path: str, body: bytes | None, grant: Grant | None
    ) -> tuple[str, bytes | None]:
        if body is None or self._protocol.PROTOCOL != "anthropic":
            return f"/openai/v1{path}", body
        model, streamed, fields = opened(body)
        fields.pop("stream", None)
        fields.setdefault("anthropic_version", _VERSION)
        if self._betas:
            fields.setdefault("anthropic_beta", self._betas)
        action = "invoke-with-response-stream" if streamed else "invoke"
        return f"/model/{quote(model, safe=':')}/{action}{self._query}", msgspec.json.encode(fields)

    async def _send(self, path: str, body: bytes | None, patience: float | None) -> HttpReply:
        from elelem.drivers.clouds.event_stream import CONTENT_TYPE, EventStreamReply

        reply = await super()._send(path, body, patience)
        is_framed = CONTENT_TYPE in reply.headers.get("content-type", "").lower()
        return EventStreamReply(reply) if is_framed and reply.status == 200 else reply

    def _may_have_expired(self, reply: HttpReply) -> bool:
        return reply.status in (401, 403)  # AWS answers an expired session token with 403


def _session(aws_profile: str | None) -> Any:
    from botocore.session import Session

    return Session(profile=aws_profile)


def _endpoint(session: Any, region: str) -> str:
    """Where botocore would send it. A client that signs nothing looks for no credentials."""
    from botocore import UNSIGNED
    from botocore.config import Config

    config = Config(signature_version=UNSIGNED, defaults_mode="legacy")  # `auto` asks EC2
    return str(session.create_client("bedrock-runtime", region, config=config).meta.endpoint_url)


def _look_up(session: Any, aws_profile: str | None, region: str) -> Grant:
    from botocore import exceptions
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import RefreshableCredentials

    logging.getLogger("botocore.auth").addFilter(_without_secrets)
    if session is None:  # a new one reads the files again, which another program may have renewed
        session = _session(aws_profile)
        session.set_config_variable("region", session.get_config_variable("region") or region)
    try:
        if (credentials := session.get_credentials()) is None:
            raise LookupError("no credentials were found")
        keys = credentials.get_frozen_credentials()
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise ConnectionError(str(error)) from None
    if not all(key.isascii() and key.isprintable() for key in (keys.access_key, keys.token or "")):
        raise ValueError("the credentials hold a line break or a non-ASCII character")

    def sign(url: Url, body: bytes | None) -> dict[str, str]:
        request = AWSRequest("GET" if body is None else "POST", str(url), data=body)
        SigV4Auth(keys, "bedrock", region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}

    def is_fresh() -> bool:
        expires = isinstance(credentials, RefreshableCredentials)
        return not (expires and credentials.refresh_needed())

    return Grant(sign, tuple(filter(None, (keys.secret_key, keys.token))), is_fresh)


def _without_secrets(record: logging.LogRecord) -> bool:
    """botocore's debug log quotes what it signs, the session token included."""
    record.msg, record.args = secrets.Redactor()(record.getMessage()), ()
    return True
