"""The connections that a client keeps, which belong to one event loop in one process."""

import asyncio
import atexit
import os
from collections.abc import AsyncGenerator
from weakref import WeakSet

import pycurl

IDLE_CONNECTIONS = 100
IDLE_SECONDS = 60


class ConnectionPool:
    """Once closed, it lets the transfers under way finish before it hangs up."""

    def __init__(self) -> None:
        self.inherited = False  # by a forked child, which must leave every socket to its parent
        self._multi = pycurl.AsyncCurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, IDLE_CONNECTIONS)
        self._transfers: dict[pycurl.Curl, asyncio.Future[pycurl.Curl]] = {}
        self._closing = False
        self._spare: pycurl.Curl | None = None
        self._options_of: dict[pycurl.Curl, dict[int, object]] = {}
        _pools.add(self)

    def handle(self, options: dict[int, object]) -> pycurl.Curl:
        """A handle with these options. The last one serves again: a new one is slow to make."""
        spare, self._spare = self._spare, None
        if spare is not None and self._options_of[spare] is options:
            return spare
        self._discard(spare)
        curl = pycurl.Curl()
        for option, value in options.items():
            curl.setopt(option, value)
        self._options_of[curl] = options
        return curl

    def start(self, curl: pycurl.Curl) -> asyncio.Future[pycurl.Curl]:
        self._transfers[curl] = self._multi.add_handle(curl)
        return self._transfers[curl]

    async def release(self, curl: pycurl.Curl) -> None:
        if self.inherited or curl not in self._transfers:
            return
        outcome = self._transfers.pop(curl)
        if not outcome.done():
            self._multi.remove_handle(curl)
        if outcome.cancelled() or outcome.exception():
            self._discard(curl)
        else:  # after pycurl's own callback, which would take the handle's next transfer for this
            outcome.add_done_callback(lambda _: self._keep(curl))
        if self._closing:
            await self.aclose()

    async def aclose(self) -> None:
        self._closing = True
        if not self._transfers and not self.inherited:
            self._discard(self._spare)
            self._spare = None
            await self._multi.aclose()

    def _keep(self, curl: pycurl.Curl) -> None:
        if self._spare is None and not self._closing:
            self._spare = curl
        else:
            self._discard(curl)

    def _discard(self, curl: pycurl.Curl | None) -> None:
        if curl is not None:
            del self._options_of[curl]
            curl.close()


# Each pool is kept with the generator that closes it.
_Kept = dict[asyncio.AbstractEventLoop, tuple[ConnectionPool, AsyncGenerator[None, None]]]


class PoolPerLoop:
    """A pool closes on `aclose`, when its loop shuts down, or when this object is collected."""

    def __init__(self) -> None:
        self._kept: _Kept = {}

    async def current(self) -> ConnectionPool:
        loop = asyncio.get_running_loop()
        if (kept := self._kept.get(loop)) and not kept[0].inherited:
            return kept[0]
        for other in list(self._kept):
            if other.is_closed():
                self._kept.pop(other, None)
        pool = ConnectionPool()
        closer = _close_at_shutdown(pool, self._kept, loop)
        self._kept[loop] = pool, closer
        await anext(closer)
        return pool

    async def aclose(self) -> None:
        for loop, (_, closer) in list(self._kept.items()):
            if loop is asyncio.get_running_loop():
                await closer.aclose()
            else:
                self._kept.pop(loop, None)  # its loop finalises a generator that is let go


async def _close_at_shutdown(
    pool: ConnectionPool, kept: _Kept, loop: asyncio.AbstractEventLoop
) -> AsyncGenerator[None, None]:
    """asyncio's only notice of a loop's end is that it closes the loop's async generators."""
    try:
        yield
    finally:
        if (entry := kept.get(loop)) and entry[0] is pool:
            kept.pop(loop, None)
        await pool.aclose()


_pools: WeakSet[ConnectionPool] = WeakSet()
_inherited: list[ConnectionPool] = []


def _leave_pools_to_parent() -> None:
    for pool in _pools:
        pool.inherited = True
        _inherited.append(pool)
    _pools.clear()


@atexit.register
def _never_free_inherited_pools() -> None:
    """As it freed a pool, libcurl would end the parent's TLS sessions and wait for its threads."""
    if _inherited:
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_inherited))


os.register_at_fork(after_in_child=_leave_pools_to_parent)
