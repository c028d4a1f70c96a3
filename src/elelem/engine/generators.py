"""Run a tool that yields its result piece by piece."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from typing import Any

from elelem.base.threads import call_off_loop
from elelem.engine.errors import ToolError
from elelem.engine.messages import ToolResult
from elelem.engine.tool_context import ToolContext

MAX_PIECES = 100_000


async def all_yielded(source: Iterator[Any] | AsyncIterator[Any], context: ToolContext) -> object:
    """The pieces as one value. If the call is cut short, they become its partial output."""
    pieces: list[Any] = []
    try:
        if isinstance(source, AsyncIterator):
            await _collect_async(source, pieces)
        else:
            await call_off_loop(_collect, source, pieces, context)
    except asyncio.CancelledError:
        if pieces and not context.partial_output:
            context.partial_output = ToolResult.of(_joined(pieces[:])).text
        raise
    return _joined(pieces)


def _collect(source: Iterator[Any], pieces: list[Any], context: ToolContext) -> None:
    try:
        while not context.cancelled:
            _keep(next(source), pieces)
    except StopIteration as end:
        _keep(end.value, pieces)
    finally:
        if isinstance(source, Generator):
            source.close()


async def _collect_async(source: AsyncIterator[Any], pieces: list[Any]) -> None:
    try:
        async for piece in source:
            _keep(piece, pieces)
    finally:
        if isinstance(source, AsyncGenerator):
            await source.aclose()


def _keep(piece: Any, pieces: list[Any]) -> None:
    if piece is not None:
        pieces.append(piece)
    if len(pieces) > MAX_PIECES:
        raise ToolError(f"The tool was stopped, as it yielded over {MAX_PIECES} values.")


def _joined(pieces: list[Any]) -> object:
    """Data stays a list. Texts and results follow each other, each from a new line."""
    is_text = all(isinstance(piece, str | bytes) for piece in pieces)
    if not is_text and not any(isinstance(piece, ToolResult) for piece in pieces):
        return pieces
    results = [ToolResult.of(piece) for piece in pieces]
    return ToolResult(
        "\n".join(each.text.removesuffix("\n") for each in results),
        any(each.is_error for each in results),
        tuple(image for each in results for image in each.images),
        {key: value for each in results for key, value in each.metadata.items()},
    )
