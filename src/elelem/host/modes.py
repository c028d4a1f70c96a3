"""The modes as a person chooses among them."""

from __future__ import annotations

from elelem.host.consent import Mode
from elelem.host.settings import Settings

MEANINGS: dict[Mode, str] = {
    "ask": "Ask before each change; commands that only look run unasked",
    "edits": "Accept edits, and ask before a command that changes something",
    "plan": "Investigate, and change nothing",
    "yes": "Make changes and run sandboxed commands unasked",
}


def next_mode(mode: Mode, settings: Settings) -> Mode:
    """A key leads to `yes` only for someone who passed --yes."""
    is_open = settings.yes or "yes" in (mode, settings.default_mode)
    cycle = [each for each in MEANINGS if each != "yes" or is_open]
    return cycle[(cycle.index(mode) + 1) % len(cycle)]
