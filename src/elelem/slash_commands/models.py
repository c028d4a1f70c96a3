"""/provider, /model, /effort and /cost."""

import asyncio
import contextlib

from msgspec.structs import replace

from elelem.engine.errors import ElelemError
from elelem.engine.profile import EFFORTS
from elelem.host.display.tables import columns
from elelem.host.errors import HostError
from elelem.host.session import Session

_LISTING_SECONDS = 10
_MODELS_LISTED = 40


async def provider(session: Session, rest: str) -> None:
    names = rest.split()
    if len(names) > 2:
        raise HostError("/provider takes a name and, if you like, a model")
    if names:
        session.use(*names)
        _announce(session)
        return
    rows = [
        ("*" if name == session.provider_name else " ", name, "ready" * e.is_usable())
        for name, e in session.host.registry.registered("provider").items()
    ]
    session.output.say(columns(rows))


def complete_provider(session: Session) -> list[str]:
    return list(session.host.registry.registered("provider"))


async def model(session: Session, id: str) -> None:
    if len(id.split()) > 1:
        raise HostError("/model takes one id; /provider NAME MODEL changes the provider too")
    if id:
        session.use(model=id)
    _announce(session)
    if not id:
        with contextlib.suppress(ElelemError, TimeoutError):  # many servers cannot list theirs
            async with asyncio.timeout(_LISTING_SECONDS):
                offered = session.shared[_key(session)] = await session.provider.list_models()
            more = len(offered) - _MODELS_LISTED
            rest = f", and {more} more that Tab completes" if more > 0 else ""
            session.output.say(f"On offer: {', '.join(offered[:_MODELS_LISTED])}{rest}")


def complete_model(session: Session) -> list[str]:
    """Completing sends no request, so it knows the models that /model has listed."""
    return list(session.shared.get(_key(session)) or [session.model])


async def effort(session: Session, level: str) -> None:
    if level:
        if level.lower() not in ("min", *complete_effort(session)):
            raise HostError(f"/effort takes one of {', '.join(complete_effort(session))}")
        chosen = None if level.lower() == "default" else level.lower()
        session.settings = replace(session.settings, effort=chosen)
    wanted = session.settings.effort
    text = f"The effort is {wanted or 'the default'}."
    if (
        wanted
        and (sent := session.provider.profile(session.model).nearest_effort(wanted)) != wanted
    ):
        text += f" The nearest for {session.model} is {sent}." if sent else " This model has none."
    session.output.say(text)


def complete_effort(session: Session) -> list[str]:
    return [*EFFORTS, "default"]


async def cost(session: Session, rest: str) -> None:
    usage, dollars = session.spending.usage, session.spending.cost
    about = "about " if session.spending.is_estimated else ""
    price = "unknown: a model has no listed price" if dollars is None else f"{about}${dollars:.4f}"
    rows = [
        ("input", f"{usage.input_tokens:,} tokens, {usage.cache_read_tokens:,} from the cache"),
        ("output", f"{usage.output_tokens:,} tokens, {usage.reasoning_tokens:,} of thinking"),
        ("cost", price),
    ]
    if wasted := session.spending.wasted.total_tokens:
        rows.insert(-1, ("wasted", f"about {wasted:,} tokens, in replies that broke off"))
    session.output.say(columns(rows))


def _announce(session: Session) -> None:
    session.output.say(f"Using {session.model} on {session.provider_name}.")


def _key(session: Session) -> str:
    return f"commands.models.{session.provider_name}"
