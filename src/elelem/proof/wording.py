"""Phrases that findings and reports share."""

from collections.abc import Iterable


def some(names: Iterable[str], shown: int = 3) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def brief(message: str, width: int = 160) -> str:
    line = " ".join(message.split())
    return line if len(line) <= width else f"{line[: width - 1]}…"
