"""The status line."""

from __future__ import annotations

from typing import TYPE_CHECKING

from elelem.engine.errors import ElelemError
from elelem.host.text import one_line

if TYPE_CHECKING:
    from elelem.host.session import Session

MODE_NAMES = {"ask": [], "edits": ["accepting edits"], "plan": ["plan mode"], "yes": ["--yes"]}


def status(session: Session, *, priced: bool) -> list[str]:
    """Its parts after the mode, in order. Without `priced` the price list is left unloaded."""
    modes = [] if session.settings.sandbox else ["no sandbox"]
    try:
        model, size, used = session.model, session.window.size, session.window.used
    except ElelemError:  # the first message will say what is wrong
        return [*modes, f"{one_line(session.provider_name)} is not ready"]
    effort = session.settings.effort
    parts = [*modes, one_line(model, 60) + (f" {effort}" if effort else "")]
    parts.append(f"{used / size:.0%} of {_short(size)}" if size else f"{_short(used)} tokens")
    if priced and (cost := session.spending.cost):
        parts.append(f"${cost:.2f}" if cost >= 0.1 else f"${cost:.4f}")
    return parts


def _short(tokens: int) -> str:
    if tokens >= 1_000_000:
        return f"{tokens / 1_000_000:.3g}M"
    return f"{tokens / 1000:.0f}k" if tokens >= 1000 else str(tokens)
