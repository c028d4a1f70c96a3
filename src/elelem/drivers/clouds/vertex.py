"""Google Vertex AI: Claude through rawPredict, and other models through chat completions."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec

from elelem.drivers.clouds.driver import CloudDriver, checked_region, opened, variable
from elelem.drivers.clouds.sign_in import Grant, SignIn, bearer, learn, require_extra
from elelem.drivers.quirks import SERVICES, Quirks
from elelem.engine.driver import Driver
from elelem.engine.errors import NotFound

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_VERSION = "vertex-2023-10-16"  # which, like 2023-06-01 at Anthropic, takes `temperature`
_ADVICE = (
    "run `gcloud auth application-default login`, or check GOOGLE_APPLICATION_CREDENTIALS, "
    "and that the project may use this model"
)
_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


class Vertex(CloudDriver):
    """A driver for Google Vertex AI. It needs the `vertex` extra. `base_url` ends in /v1.

    What is not given comes from Google's variables and Application Default Credentials.
    `credentials` are google-auth's. The other options are those of `Anthropic`.
    """

    def __init__(
        self,
        *,
        region: str | None = None,
        project: str | None = None,
        credentials: Any = None,
        api_key: str | None = None,
        base_url: str | None = None,
        protocol: str | None = None,
        **options: Any,
    ) -> None:
        region = region or variable("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION")
        self.region = checked_region(region, "Vertex", "GOOGLE_CLOUD_LOCATION", "global")
        self.project = project or variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
        host = _HOSTS.get(self.region, f"{self.region}-aiplatform.googleapis.com")
        base_url = base_url or variable("ANTHROPIC_VERTEX_BASE_URL") or f"https://{host}/v1"
        if not api_key:
            require_extra("vertex", "google.auth.transport.requests", "Vertex")
        sign_in = None if api_key else SignIn(partial(_look_up, credentials), "Google", _ADVICE)
        super().__init__(sign_in, protocol, api_key=api_key, base_url=base_url, **options)

    @classmethod
    def usual_wire(cls, model: str) -> tuple[str, Quirks]:
        if "claude" in model.lower():
            return "anthropic", Quirks()
        return "openai-chat", SERVICES["gemini"] if "gemini" in model.lower() else Quirks()

    async def list_models(self) -> list[str]:
        return await Driver.list_models(self)  # the catalogue is another API

    def _addressed(
        self, path: str, body: bytes | None, grant: Grant | None
    ) -> tuple[str, bytes | None]:
        if not (project := self.project or (grant and grant.project)):
            raise NotFound("needs a project; set GOOGLE_CLOUD_PROJECT or `project` to its id")
        place = f"/projects/{quote(project, safe=':')}/locations/{self.region}"
        model, streamed, fields = opened(body or b"")
        if self._protocol.PROTOCOL == "anthropic":
            fields.setdefault("anthropic_version", _VERSION)
            action = "streamRawPredict" if streamed else "rawPredict"
            path = f"/publishers/anthropic/models/{quote(model, safe='@')}:{action}{self._query}"
        elif path.startswith("/responses"):
            fields["model"], path = model, f"/publishers/openai/v1{path}"
        else:
            fields["model"] = model if "/" in model else f"google/{model}"  # its publisher
            path = f"/endpoints/openapi{path}"
        return place + path, msgspec.json.encode(fields)


def _look_up(credentials: Any) -> Grant:
    import google.auth
    import requests
    from google.auth.credentials import with_scopes_if_required
    from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, TransportError
    from google.auth.transport.requests import Request

    # The project is in the path, so Vertex needs no quota project.
    warnings.filterwarnings("ignore", "Your application has authenticated using end user")
    project = getattr(credentials, "project_id", None)
    with requests.Session() as session:
        request = Request(session)
        try:
            if credentials is None:
                credentials, project = google.auth.default(_SCOPES, request)
            credentials = with_scopes_if_required(credentials, _SCOPES)  # type: ignore[no-untyped-call]
            learn(*(getattr(credentials, name, "") for name in ("refresh_token", "client_secret")))
            credentials.refresh(request)
        except GoogleAuthError as error:
            said = str(error.args[0] if error.args else "")  # the rest is the server's whole reply
            if isinstance(error, TransportError) or error.retryable:
                raise ConnectionError(said) from None
            is_absent = isinstance(error, DefaultCredentialsError) and "were not found" in said
            raise LookupError("no credentials were found" if is_absent else said) from None
    quota = credentials.quota_project_id
    sign = bearer(credentials.token, {"x-goog-user-project": quota} if quota else {})
    return Grant(sign, (credentials.token,), lambda: credentials.valid, project or quota)
