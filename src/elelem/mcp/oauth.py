"""Signing in to a server. A browser opens only when the user asks for that."""

from __future__ import annotations

import threading
from dataclasses import replace

from mcp.client.oauth import (
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
    client_credentials,
)

from elelem.host.text import one_line
from elelem.mcp.config import SIGN_IN_SECONDS, Config, McpError, OpenUrl
from elelem.mcp.redaction import ServerSecrets

# The version is in the name, so that no release reads or spoils another's format.
_STORE = "mcp-tokens-v1"


async def auth(config: Config, open_url: OpenUrl | None = None) -> UserAuth:
    """It sends and refreshes the stored token, if there is one. `open_url` signs in at need."""
    url, given = config.entry.url, config.entry.oauth
    store = FileOAuthStore(config.state_dir / _STORE, encryption_key=None)
    config.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)

    async def when_needed(auth: UserAuth, challenge: Challenge | None) -> None:
        assert open_url
        await _in_browser(auth, challenge, open_url)

    def made_with(settings: ServerSettings) -> UserAuth:
        return OAuthApp(
            "elelem",
            store=store,
            authorization_handler=when_needed if open_url else None,
            client_metadata_url=given.client_metadata_url or None,
            server_settings={url: settings},
        ).auth(url, user_id="local")

    settings = ServerSettings(
        issuer=given.issuer or None,
        scopes=given.scopes,
        skip_issuer_metadata_validation=given.allow_issuer_mismatch,
    )
    if given.callback_port or given.client_metadata_url:
        redirect = f"http://localhost:{given.callback_port}/callback"
        settings = replace(settings, redirect_uri=redirect, allow_fixed_redirect_uri=True)
    if given.client_id:
        issuer = given.issuer or (await made_with(settings).discover()).authorization_server.issuer
        client = RegisteredClient(
            issuer=issuer, client_id=given.client_id, client_secret=given.client_secret or None
        )
        settings = replace(settings, client=client)
    if given.grant == "client_credentials":
        if not (given.client_id and given.client_secret):
            raise McpError('the grant "client_credentials" needs "clientId" and "clientSecret"')
        settings = replace(settings, grant=client_credentials, scopes=given.scopes or ())
    return made_with(settings)


async def sign_in(
    config: Config, secrets: ServerSecrets, challenge: Challenge | None, open_url: OpenUrl
) -> None:
    try:
        await _in_browser(await auth(config), challenge, open_url)
    except PreRegistrationRequiredError as error:
        raise McpError(
            f"{one_line(error.issuer)} does not register clients by itself; register one there, "
            f'and give its "clientId" and "callbackPort" in the "oauth" of {config.name}'
        ) from None
    except (OAuthError, ValueError) as error:
        cause = one_line(secrets.redact(str(error)), 500)
        raise McpError(f"could not sign in to {config.name}: {cause}") from None


async def sign_out(config: Config, secrets: ServerSecrets) -> None:
    try:
        await (await auth(config)).delete_tokens()
    except (OAuthError, ValueError) as error:
        cause = one_line(secrets.redact(str(error)), 500)
        raise McpError(f"could not sign out of {config.name}: {cause}") from None


async def _in_browser(auth: UserAuth, challenge: Challenge | None, open_url: OpenUrl) -> None:
    async def opened(url: str) -> None:  # some browsers return only when they are closed
        threading.Thread(target=open_url, args=(url,), daemon=True).start()

    await authorize_in_browser(auth, challenge, open_url=opened, timeout=SIGN_IN_SECONDS)
