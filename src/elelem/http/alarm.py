"""A timeout that does not blame a server for the time in which this process was not running."""

import asyncio
from collections.abc import Callable

_SECOND_LOOK_SECONDS = 0.02


class Alarm:
    """After a suspension the loop runs its timers before it looks at its sockets.

    So an alarm that is due first allows a second look, which is longer the later the alarm is.
    """

    def __init__(self, seconds: float, ring: Callable[[], object]) -> None:
        self._loop, self._seconds, self._ring = asyncio.get_running_loop(), seconds, ring
        self._timer = self._loop.call_later(seconds, self._look_again)

    def close(self) -> None:
        self._timer.cancel()

    def _look_again(self) -> None:
        late = self._loop.time() - self._timer.when()
        seconds = min(self._seconds, _SECOND_LOOK_SECONDS + 10 * late)
        self._timer = self._loop.call_later(seconds, self._ring)
