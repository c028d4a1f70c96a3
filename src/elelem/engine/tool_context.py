"""What a running tool and its hooks can see and do."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from typing import Any, Protocol

from msgspec.structs import replace

from elelem.base.threads import run_blocking
from elelem.engine.decisions import Allow, Answer
from elelem.engine.errors import InvalidRequest, ProviderError
from elelem.engine.log import note
from elelem.engine.messages import History, Injection, Message, Prompt, ToolCall, ToolResult
from elelem.engine.response import Response
from elelem.engine.state import CallState, RunState


class SubAgent(Protocol):
    """What `ToolContext.run` needs of a `Request`: to start a run, and to load a stopped one."""

    async def arun(self, prompt: Prompt, *, history: History, context: Any) -> Response[Any]: ...

    async def arun_into(
        self, prompt: Prompt, into: object, *, history: History, context: Any
    ) -> Response[Any]: ...

    def loads(self, text: str, into: object, *, context: Any) -> Response[Any]: ...


class ChildPaused(BaseException):
    """Unwinds a tool whose child run has stopped. A tool's `except Exception` lets it by."""

    def __init__(self, calls: Iterable[ToolCall]) -> None:
        self.calls = tuple(calls)


class ToolContext:
    """What a running tool and its hooks can see and do.

    Annotate a parameter with this to get it. One call's hooks share one.

    Hooks may assign `result`. Whatever a tool puts in `partial_output` reaches the model if the
    call times out or is interrupted. A blocking tool cannot be stopped then, but sees `cancelled`.
    """

    def __init__(self, state: CallState, run: RunState, context: Any) -> None:
        self.call = state.call.copy()
        self.context = context
        self.round = run.rounds - 1
        # With the round, as a server may use an id again once the budget has dropped its call.
        self.idempotency_key = f"{run.run_id}:{self.round}:{state.call.id}"
        self.cancelled = False
        self.phase = "before"
        self.result: ToolResult | None = None
        self.error: BaseException | None = None
        self.partial_output = ""
        self.injections: list[Message] = []
        self._state, self._run, self._children_started = state, run, 0
        self._child: asyncio.Task[Any] | None = None

    @property
    def messages(self) -> list[Message]:
        """The conversation so far, up to the reply that made this call."""
        return list(self._run.messages)

    def inject(self, message: Message | str) -> None:
        """Add a message after all of this round's results. Text becomes a user message."""
        message = Message.user(message) if isinstance(message, str) else message
        if message.role not in ("user", "assistant", "system") or message.tool_calls:
            note("injection_dropped", f"{self.call.name} injected a call or a result")
            return
        stamp = Injection(self.call.name, self.call.id, self.phase, self.round)
        self.injections.append(replace(message, injection=stamp))

    async def arun(
        self,
        request: SubAgent,
        prompt: Prompt,
        *,
        into: Any = None,
        history: Iterable[Message] = (),
    ) -> Response[Any]:
        """Run a sub-agent to its end. If it stops for a decision, so does the parent's run.

        The tool is then called again from its top, and this picks the child up where it stopped.
        """
        if self._child:
            raise InvalidRequest("a call runs one sub-agent at a time; use a call for each")
        self._child = asyncio.current_task()
        index = self._children_started
        try:
            if self.cancelled:
                raise asyncio.CancelledError
            return await self._advance_child(request, prompt, into, history)
        except ProviderError:  # its saved pause is spent, so a second attempt takes its place
            self._state.children, self._children_started = self._state.children[:index], index
            raise
        finally:
            self._child = None

    def _abandon(self) -> None:
        """Nobody waits for this call any more. A sub-agent on its thread must not go on."""
        self.cancelled = True
        child = self._child
        if child and child.get_loop() is not asyncio.get_running_loop():
            child.get_loop().call_soon_threadsafe(child.cancel)

    async def _advance_child(
        self, request: SubAgent, prompt: Prompt, into: Any, history: Iterable[Message]
    ) -> Response[Any]:
        state, index = self._state, self._children_started
        self._children_started += 1
        if index < len(state.children):
            child = request.loads(state.children[index], into, context=self.context)
            if not child.finished:
                decisions = {
                    call_id: outcome if isinstance(outcome, Allow) else Answer(outcome)
                    for call_id, outcome in state.child_decisions.items()
                }
                state.child_decisions = {}
                if decisions or not child.tool_calls:
                    child = await child.aresume(decisions)
        elif into is None:
            child = await request.arun(prompt, history=history, context=self.context)
        else:
            child = await request.arun_into(prompt, into, history=history, context=self.context)
        state.children = (*state.children[:index], child.dumps(), *state.children[index + 1 :])
        if not child.finished:
            raise ChildPaused(child.tool_calls)
        return child

    def run(
        self,
        request: SubAgent,
        prompt: Prompt,
        *,
        into: Any = None,
        history: Iterable[Message] = (),
    ) -> Response[Any]:
        """The blocking form of `arun`."""
        return run_blocking(self.arun(request, prompt, into=into, history=history))
