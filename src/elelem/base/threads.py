"""Crossing between blocking and async code, in both directions."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import contextvars
import inspect
import os
import selectors
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
_MAX_IDLE_LOOPS = 8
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
            _start_thread(lambda: _close(runner)).result()


def _drive_here(runner: asyncio.Runner, task: asyncio.Task[Any]) -> None:
    async def wait() -> None:  # Runner turns Ctrl-C into a cancellation of this, and so of `task`
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # these have left the loop already
            await task

    try:
        runner.run(wait())
    except BaseException:
        # A signal handler raised. Left alone, the run would go on in the next blocking call.
        if not task.cancelling() and task.cancel():
            task.get_loop().run_until_complete(asyncio.wait([task]))
        raise


def _drive_on_a_thread(task: asyncio.Task[Any]) -> None:
    loop = task.get_loop()
    done = _start_thread(lambda: loop.run_until_complete(asyncio.wait([task])))
    try:
        done.result()
    except BaseException:
        loop.call_soon_threadsafe(task.cancel)
        done.result()
        raise


async def call_off_loop(function: Callable[..., Any], *args: Any) -> Any:
    """Await an async function, or run a blocking one on a thread that cannot delay exit."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    value, error = await asyncio.wrap_future(_start_thread(lambda: function(*args)))
    if error is not None:
        raise error
    return await value if inspect.isawaitable(value) else value


def _start_thread(function: Callable[[], Any]) -> Future[tuple[Any, BaseException | None]]:
    # The outcome is a pair because a future cannot carry every exception (StopIteration).
    future: Future[tuple[Any, BaseException | None]] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result((function(), None))
        except BaseException as error:
            future.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return future


def _new_loop() -> asyncio.AbstractEventLoop:
    if not hasattr(selectors, "PollSelector"):
        return asyncio.new_event_loop()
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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_loops_to_parent)
