"""Calls the plugins' hooks on a tool call, and weighs what they advise."""

from collections.abc import Callable, Iterable
from inspect import isawaitable

from elelem.engine.decisions import Allow, Ask, Deny
from elelem.engine.errors import ToolError
from elelem.engine.messages import ToolCall
from elelem.host.plugin_faults import must_not_yield

Advice = Allow | Ask | Deny | None


async def advice_of(
    hooks: Iterable[Callable[..., object]], call: ToolCall, *more: object
) -> Advice:
    """Deny beats Ask beats Allow, which holds only for the arguments that its hook left."""
    must_ask, allowed = False, None
    try:
        for hook in hooks:
            advice = await finished(hook(call, *more))
            if isinstance(advice, Deny):
                return advice
            must_ask |= isinstance(advice, Ask)
            allowed = call.copy() if isinstance(advice, Allow) else allowed
    except (Exception, SystemExit) as error:
        raise ToolError(f"Vetoed by a hook: {said(error)}") from error
    return Ask() if must_ask else Allow() if allowed == call else None


async def finished(returned_by_hook: object) -> object:
    must_not_yield(returned_by_hook, "the hook")
    return await returned_by_hook if isawaitable(returned_by_hook) else returned_by_hook


def said(error: BaseException) -> str:
    return str(error) or type(error).__name__
