"""What `model:` in a file means on the provider in use. It never leads to another provider."""

from __future__ import annotations

import asyncio
import re

from elelem.engine.errors import ElelemError
from elelem.host.events import Notice
from elelem.host.session import Session
from elelem.skills.reading import Document

_ALIASES = {"opus": "claude-opus-5-5", "sonnet": "claude-sonnet-5-5", "haiku": "claude-haiku-4-5"}
_LISTING_SECONDS = 5


async def model_for(session: Session, document: Document) -> str:
    """The current one, with a notice, if the provider does not have the one that is named."""
    wanted, current = document.fields.text("model"), session.model
    if wanted.lower() in ("", "inherit", "default", current.lower()):
        return current
    if found := await _on_this_provider(session, wanted.removesuffix("[1m]")):
        return found
    text = (
        f"{document.path} asks for the model {wanted}, which is not on offer from "
        f"{session.provider_name}, so {current} is used."
    )
    told: set[str] = session.shared.setdefault("skills.told_of_models", set())
    if text not in told:
        told.add(text)
        session.emit(Notice(text, "warning"))
    return current


async def _on_this_provider(session: Session, wanted: str) -> str | None:
    current = session.model
    prefix, is_claude, _ = current.partition("claude-")  # as in `us.anthropic.` or `anthropic/`
    if alias := _ALIASES.get(wanted.lower()):
        if not is_claude:
            return None
        if f"-{wanted.lower()}" in current:
            return current
        start, usual = f"{prefix}claude-{wanted.lower()}", prefix + alias
        if listed := await _listed(session):
            family = [each for each in listed if each.startswith(start) and ":" not in each]
            return usual if usual in family else max(family, default=None)
        return None if prefix else usual  # a cloud's ids have endings that cannot be guessed
    if is_claude and wanted.startswith("claude-"):
        wanted = prefix + wanted
    # Behind a gateway, what stands before the slash says who gets the code.
    is_elsewhere = wanted.rpartition("/")[0] != current.rpartition("/")[0]
    if is_elsewhere or session.provider_name == "local" or wanted.lower().endswith(".gguf"):
        return None
    if listed := await _listed(session):
        dated = (each for each in listed if re.fullmatch(rf"{re.escape(wanted)}-\d{{8}}", each))
        return wanted if wanted in listed else max(dated, default=None)
    return wanted if ("claude" in wanted) == bool(is_claude) else None


async def _listed(session: Session) -> list[str]:
    """Empty unless it has the current model, since many servers list nothing, or only a part."""
    key = f"skills.models.{session.provider_name}"
    if key not in session.shared:
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                session.shared[key] = await session.provider.list_models()
        except (ElelemError, TimeoutError):
            session.shared[key] = []
    listed: list[str] = session.shared[key]
    return listed if any(each.startswith(session.model) for each in listed) else []
