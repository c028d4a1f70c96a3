"""Azure OpenAI, signed in with Entra."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar
from urllib.parse import urlsplit

from elelem.drivers.clouds.driver import CloudDriver, variable
from elelem.drivers.clouds.sign_in import CloudNotSetUp, Grant, SignIn, bearer, require_extra
from elelem.drivers.quirks import SERVICES, Quirks

SCOPE = "https://ai.azure.com/.default"
_RENEWAL_SECONDS = 300  # before expiry, which is when azure-identity stops giving out its copy
_ADVICE = (
    "run `az login`, check AZURE_CLIENT_ID and the role Cognitive Services OpenAI User, "
    "or set AZURE_OPENAI_API_KEY"
)
# Without a handler, their warnings would be printed.
logging.getLogger("azure").addHandler(logging.NullHandler())
logging.getLogger("msal").addHandler(logging.NullHandler())


class Azure(CloudDriver):
    """A driver for Azure OpenAI with Entra sign-in, which needs the `azure` extra.

    `base_url` is the resource's endpoint, and a model is a deployment's name. `credential` is one
    of azure-identity's. The other options are those of `OpenAIChat`.
    """

    _protocols = ("openai-chat", "openai-responses")
    _headers: ClassVar[Mapping[str, str]] = {}

    def __init__(
        self,
        *,
        base_url: str | None = None,
        credential: Any = None,
        scope: str | None = None,
        api_key: str | None = None,
        protocol: str | None = None,
        **options: Any,
    ) -> None:
        if not (base_url := base_url or variable("AZURE_OPENAI_ENDPOINT")):
            raise CloudNotSetUp("Azure has no address; set AZURE_OPENAI_ENDPOINT or `base_url`")
        if not (parts := urlsplit(base_url.strip())).path.strip("/"):
            base_url = parts._replace(path="/openai/v1").geturl()
        if api_key:
            sign_in = None
        elif not credential and (token := variable("AZURE_OPENAI_AD_TOKEN")):
            advice = "renew or unset AZURE_OPENAI_AD_TOKEN"
            sign_in = SignIn(lambda: Grant(bearer(token), (token,)), "Azure", advice)
        else:
            require_extra("azure", "azure.identity", "without AZURE_OPENAI_API_KEY, Azure")
            sign_in = SignIn(partial(_look_up, credential, scope or SCOPE), "Azure", _ADVICE)
        options["quirks"] = options.get("quirks") or "azure"
        super().__init__(sign_in, protocol, api_key=api_key, base_url=base_url, **options)

    @classmethod
    def usual_wire(cls, model: str) -> tuple[str, Quirks]:
        return "openai-chat", SERVICES["azure"]


def _look_up(credential: Any, scope: str) -> Grant:
    from azure.identity import DefaultAzureCredential

    if credential:
        token, expiry = credential.get_token(scope)
    else:
        # A new one has no cached token, which may be the one that was refused. An authority that
        # the user names is not checked with the public cloud's, which may be out of reach.
        is_named = bool(variable("AZURE_AUTHORITY_HOST"))
        with DefaultAzureCredential(disable_instance_discovery=is_named) as default:
            try:
                token, expiry = default.get_token(scope)
            except Exception as error:
                raise _cause(str(error)) from None
    lifetime = expiry - time.time()
    renewal = expiry - min(_RENEWAL_SECONDS, lifetime / 2)
    return Grant(bearer(token), (token,), lambda: time.time() < renewal)


def _cause(report: str) -> Exception:
    """The report has a line for each way to sign in. One that was tried and failed ends it."""
    attempts = report.partition("\nTo mitigate")[0].split("\n\t")
    if re.search("Failed to establish|Failed to resolve|timed out", attempts[-1]):
        return ConnectionError(attempts[-1])
    if "Authentication failed" in attempts[-1]:
        return LookupError(attempts[-1])
    likeliest = next((line for line in attempts if line.startswith("AzureCli")), attempts[-1])
    return LookupError(f"no credentials were found ({likeliest})")
