"""Run one tool call: its hooks, its function and its time limit."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from elelem.base.threads import call_off_loop
from elelem.engine.errors import ElelemError, InvalidRequest, ToolError
from elelem.engine.hooks import hook_failure
from elelem.engine.log import note
from elelem.engine.messages import ToolResult
from elelem.engine.mismatch import Mismatch
from elelem.engine.signatures import BadToolSchema
from elelem.engine.tool_context import ChildPaused, ToolContext
from elelem.engine.tools import Tool

INTERRUPTED = "Interrupted while running; it may have been partly done."
NOT_RUN = "Not run: the turn ended first."
_WIND_DOWN_SECONDS = 0.5


def failed(text: str) -> ToolResult:
    return ToolResult(text, is_error=True)


def result_of_exception(name: str, error: BaseException) -> ToolResult:
    """Only a `ToolError` speaks to the model: any other exception's text may hold a secret."""
    if isinstance(error, ToolError):
        return failed(str(error))
    if isinstance(error, Mismatch):
        return failed(f"Invalid arguments for {name}: {error}")
    note("tool_crashed", name, error)
    if isinstance(error, BadToolSchema):
        return failed(f"The tool {name} cannot be used: {error}")
    return failed(f"The tool {name} failed with {type(error).__name__}.")


async def value_of(function: Callable[[], Any], context: ToolContext) -> object:
    """What a tool's bound function returns, or all that it yields."""
    value = await call_off_loop(function)
    if isinstance(value, Iterator | AsyncIterator):
        from elelem.engine.generators import all_yielded

        return await all_yielded(value, context)
    return value


class ToolExecution:
    """Once `run` has ended in any way, there is a `result`, unless a child run has paused."""

    def __init__(self, tool: Tool, context: ToolContext) -> None:
        self._tool, self._context = tool, context
        self.result: ToolResult | None = None
        self.paused: ChildPaused | None = None
        self.abort: ElelemError | None = None

    async def run(self, timeout: float | None) -> None:
        task = asyncio.create_task(self._phases())
        try:
            await asyncio.sleep(0)  # a tool that never waits is done by then, with less ado
            if not task.done():
                await asyncio.wait([task], timeout=timeout)
        except asyncio.CancelledError:
            await self._abandon(task, INTERRUPTED)
            raise
        if not task.done():
            note("tool_timed_out", self._tool.name)
            await self._abandon(
                task, f"Timed out after {timeout:g} s; it may have been partly done."
            )
        elif not self.paused:
            self.result = self._context.result or failed("A hook removed this call's result.")

    async def _abandon(self, task: asyncio.Task[None], why: str) -> None:
        finished = self._context.result if task.done() else None
        self.result = finished or failed(why)
        if task.cancel():
            self._context._abandon()
            await asyncio.wait([task], timeout=_WIND_DOWN_SECONDS)
            if self._context.partial_output:
                self.result = failed(f"{self._context.partial_output}\n{why}")

    async def _phases(self) -> None:
        tool, context = self._tool, self._context
        try:
            await self._hook("before", tool.before)
            if context.cancelled:
                return
            context.phase = "run"
            context.result = await self._function()
            if context.result.is_error:
                await self._hook("on_error", tool.on_error)
            else:
                await self._hook("on_success", tool.on_success)
            await self._hook("after", tool.after)
        except ChildPaused as pause:
            self.paused = pause
        except (Exception, SystemExit) as error:
            self.abort = hook_failure(context.phase, error)
            context.result = context.result or result_of_exception(tool.name, error)

    async def _function(self) -> ToolResult:
        tool, context = self._tool, self._context
        try:
            return ToolResult.of(
                await value_of(tool.bind(context.call.arguments, context), context)
            )
        except (ChildPaused, KeyboardInterrupt, GeneratorExit):
            raise
        except BadToolSchema as error:  # no other arguments would do better, so the run ends
            context.result = result_of_exception(tool.name, error)
            raise InvalidRequest(f"the tool {tool.name} cannot be used: {error}") from None
        except BaseException as error:
            if context.cancelled:
                raise asyncio.CancelledError from error
            context.error = error
            return result_of_exception(tool.name, error)

    async def _hook(self, phase: str, hook: Callable[[ToolContext], Any] | None) -> None:
        if hook and not self._context.cancelled:
            self._context.phase = phase
            await call_off_loop(hook, self._context)
            if self._context.result is not None:
                self._context.result = ToolResult.of(self._context.result)
