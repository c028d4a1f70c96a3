"""Waits between attempts that take no time."""

import asyncio
from types import SimpleNamespace

from elelem.drivers import retry
from elelem.host import attempts


def skip_waits(monkeypatch):
    """Gives the list to which the seconds of each wait are added."""
    waits = []

    async def sleep(seconds):
        waits.append(seconds)
        await asyncio.sleep(0)

    for module in (retry, attempts):
        monkeypatch.setattr(module, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    return waits
