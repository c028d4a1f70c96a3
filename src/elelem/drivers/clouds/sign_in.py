"""Credentials that are looked up when first needed, and again when they are about to expire."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from copy import copy
from dataclasses import dataclass, field
from importlib import import_module

from elelem.base import secrets
from elelem.base.threads import start_thread
from elelem.drivers.transport import Signer
from elelem.engine.errors import InvalidRequest, ProviderError, TransportError, Unauthenticated

LOOK_UP_SECONDS = 120
_QUOTED_CHARACTERS = 300


class CloudNotSetUp(InvalidRequest):
    """An extra, a region or the like is missing. The message gives the way out."""


@dataclass(frozen=True)
class Grant:
    """What one look-up found. Its functions run on the event loop, so they may not block."""

    sign: Signer = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    is_fresh: Callable[[], bool] = lambda: True
    project: str | None = None


def bearer(token: str, headers: Mapping[str, str] = {}) -> Signer:
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("the token is empty, or holds a line break or a non-ASCII character")
    signed = {**headers, "authorization": f"Bearer {token}"}
    return lambda url, body: signed


class SignIn:
    """Requests on any thread or event loop share one look-up, which has a thread of its own."""

    def __init__(self, look_up: Callable[[], Grant], cloud: str, advice: str) -> None:
        self._look_up, self._cloud, self.advice = look_up, cloud, advice
        self._lock = threading.Lock()
        self._grant: Grant | None = None
        self._pending: Future[Grant | ProviderError] | None = None

    async def grant(self, refused: Grant | None = None) -> Grant:
        with self._lock:
            if self._grant and self._grant is not refused and self._grant.is_fresh():
                return self._grant
            self._grant = None
            if self._pending is None or self._pending.done():
                self._pending = start_thread(self._renew)
            pending = self._pending
        try:
            outcome = await asyncio.wait_for(asyncio.wrap_future(pending), LOOK_UP_SECONDS)
        except TimeoutError:
            raise TransportError(
                f"was not asked, as signing in to {self._cloud} took over {LOOK_UP_SECONDS} s; "
                f"{self.advice}"
            ) from None
        finally:
            with self._lock:  # a look-up that hangs must not hold up the next prompt as well
                if self._pending is pending:
                    self._pending = None
        if isinstance(outcome, ProviderError):
            raise copy(outcome)  # each run writes its own conversation into its error
        return outcome

    def _renew(self) -> Grant | ProviderError:
        """A failure is not raised here, where it would get a context that could quote a secret."""
        try:
            grant = self._look_up()
        except Exception as error:  # the libraries raise errors of every kind for a bad file
            return self._failure(error)
        learn(*grant.secrets)
        with self._lock:
            self._grant = grant
        return grant

    def _failure(self, error: Exception) -> ProviderError:
        said = secrets.blank_key_shapes(secrets.Redactor()(str(error) or type(error).__name__))
        said = " ".join(said.split())
        if len(said) > _QUOTED_CHARACTERS:
            said = f"{said[:_QUOTED_CHARACTERS]}…"
        text = f"was not asked, as signing in to {self._cloud} failed: {said.rstrip('.')}"
        if isinstance(error, ConnectionError):
            text += "; check the network"
            return TransportError(text, code="unreachable", transient="transport")
        return Unauthenticated(f"{text}; {self.advice}")


def learn(*values: object) -> None:
    """Have these blanked wherever they turn up."""
    secrets.learn_in_passing(v for v in values if isinstance(v, str) and secrets.can_be_blanked(v))


def require_extra(extra: str, module: str, who: str) -> None:
    try:
        import_module(module)
    except ImportError:
        raise CloudNotSetUp(
            f"{who} needs an extra: run `pip install '.[{extra}]'` in elelem's checkout"
        ) from None
