"""Crossing between blocking and async code, in both directions.

A thread cannot be killed, only asked to stop (`long_work`), so there are three ways to await one.
When cancelled, `call_off_loop` asks and abandons it, `stoppable_off_loop` asks and waits for it,
and `finish_off_loop` lets it finish, unless it is waiting for a lock.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import contextvars
import inspect
import os
import selectors
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from elelem.base.long_work import StopRequest, is_cancelling, stop_request

T = TypeVar("T")
_MAX_IDLE_LOOPS = 8
_CLEANUP_SECONDS = 2
_WINDING_DOWN_SECONDS = 1  # for work that a task begins after it was cancelled
# Connections belong to an event loop, so loops are kept for the next blocking call, on any thread.
_idle: list[asyncio.Runner] = []
_inherited: list[asyncio.Runner] = []


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run to the end, on the calling thread unless an event loop is already running there."""
    try:
        runner = _idle.pop()
    except IndexError:
        runner = asyncio.Runner(loop_factory=_new_loop)
    try:
        task = runner.get_loop().create_task(coroutine)
        if asyncio._get_running_loop() is None:
            _drive_here(runner, task)
        else:
            _drive_on_a_thread(task)
        return task.result()
    finally:
        if len(_idle) < _MAX_IDLE_LOOPS:
            _idle.append(runner)
        else:
            start_thread(lambda: _close(runner)).exception()


def _drive_here(runner: asyncio.Runner, task: asyncio.Task[Any]) -> None:
    async def follow() -> None:  # Runner turns Ctrl-C into a cancellation of this, and of `task`
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # these have left the loop already
            await task

    try:
        runner.run(follow())
    except BaseException:
        # A signal handler raised. Left alone, the run would go on in the next blocking call.
        if not task.cancelling() and task.cancel():
            task.get_loop().run_until_complete(asyncio.wait([task]))
        raise


def _drive_on_a_thread(task: asyncio.Task[Any]) -> None:
    loop = task.get_loop()
    done = start_thread(lambda: loop.run_until_complete(asyncio.wait([task])))
    try:
        done.exception()  # only waits: the task holds its own outcome
    except BaseException:
        loop.call_soon_threadsafe(task.cancel)
        done.exception()
        raise


async def call_off_loop(function: Callable[..., Any], *args: Any) -> Any:
    """Await an async function, or run a blocking one on a thread that cannot delay exit."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    request = StopRequest(ends_work=True)
    try:
        return await _on_a_thread(request, function, args)
    except asyncio.CancelledError:
        request.at = 0
        raise


async def _on_a_thread(request: StopRequest, function: Callable[..., Any], args: Any) -> Any:
    def outcome() -> tuple[Any, BaseException | None]:
        """A pair, because an asyncio future cannot carry every exception (StopIteration)."""
        stop_request.set(request)
        try:
            return function(*args), None
        except BaseException as error:
            return None, error

    value, error = await asyncio.wrap_future(start_thread(outcome))
    if error is not None:
        raise error
    return await value if inspect.isawaitable(value) else value


async def finish_off_loop(function: Callable[..., T], *args: object) -> T:
    """Run work that must not be left half done, or have its folder removed from under it."""
    result: T = await _wait_for_thread(StopRequest(ends_work=False), function, args)
    return result


async def stoppable_off_loop(function: Callable[..., T], *args: object) -> T:
    """Run work that may be dropped where it calls `stop_if_asked`, but must not be left running."""
    result: T = await _wait_for_thread(StopRequest(ends_work=True), function, args)
    return result


async def _wait_for_thread(request: StopRequest, function: Callable[..., Any], args: Any) -> Any:
    def ask_to_stop() -> None:
        request.at = 0

    if is_cancelling():
        request.at = time.monotonic() + _WINDING_DOWN_SECONDS
    return await to_the_end(_on_a_thread(request, function, args), ask_to_stop)


async def to_the_end(work: Awaitable[T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """Await `work`. A cancellation takes effect only once it has finished."""
    task = asyncio.ensure_future(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
            on_cancel()
    if cancelled:
        if not task.cancelled():
            task.exception()  # retrieved, so that asyncio does not log it
        raise cancelled
    return task.result()


def start_thread(function: Callable[[], T]) -> Future[T]:
    """Call `function` on a thread that nobody has to wait for, even at exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return future


def finishes(future: Future[Any], seconds: float | None) -> bool:
    """Wait for `future`, and cancel it if time runs out or the wait is interrupted."""
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    try:
        return done.wait(seconds)
    finally:
        future.cancel()


def start_loop_thread() -> asyncio.AbstractEventLoop:
    """An event loop that runs on a thread of its own until it is stopped."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        with contextlib.closing(loop):
            loop.run_forever()

    threading.Thread(target=serve, daemon=True).start()
    return loop


class SharedLoop:
    """One loop for the async handlers of many threads: the caller's, or one on its own thread."""

    def __init__(self, borrowed: asyncio.AbstractEventLoop | None) -> None:
        self._loop = borrowed or start_loop_thread()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._owned = borrowed is None

    def submit(self, awaitable: Awaitable[Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(self._tracked(awaitable), self._loop)

    async def _tracked(self, awaitable: Awaitable[Any]) -> Any:
        task = asyncio.current_task()
        assert task is not None
        self._tasks.add(task)
        try:
            return await awaitable
        except SystemExit as exit:  # it would end the loop, and with it every other handler
            raise RuntimeError(f"the handler called exit({exit.code!r})") from exit
        finally:
            self._tasks.discard(task)

    async def _wind_down(self) -> None:
        """Cancel the handlers, with a moment for them to end the processes they started."""
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLEANUP_SECONDS)
        if self._owned:
            await self._loop.shutdown_asyncgens()

    def close(self) -> None:
        cancelled = asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop)
        if self._owned:
            wait([cancelled], _CLEANUP_SECONDS)
            self._loop.call_soon_threadsafe(self._loop.stop)


def _new_loop() -> asyncio.AbstractEventLoop:
    # Unlike epoll, poll has no kernel state that a forked child would share with its parent.
    return asyncio.SelectorEventLoop(selectors.PollSelector())


def _close(runner: asyncio.Runner) -> None:
    # Runner.close would wait for a tool that ignores its cancellation.
    with contextlib.closing(runner.get_loop()) as loop:
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.set_exception_handler(lambda loop, context: None)  # its timeout was logged already


@atexit.register
def _close_idle() -> None:
    while _idle:
        _close(_idle.pop())


def _leave_loops_to_parent() -> None:
    _inherited.extend(_idle)
    _idle.clear()


os.register_at_fork(after_in_child=_leave_loops_to_parent)
