"""The driver that leads a small model through a task."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from secrets import token_hex

from msgspec.structs import replace

from elelem.drivers import Decorator, Delta, Finish, ModelRequest
from elelem.engine.driver import Generation
from elelem.engine.messages import Message, ProviderData
from elelem.engine.usage import Usage
from elelem.events import TextDelta, ToolCallDelta
from elelem.local.guide import prompt
from elelem.local.guide.job import Job
from elelem.local.guide.journal import PROTOCOL, Journal, Question, RoundOver, ToolUse
from elelem.local.guide.request import latest
from elelem.local.guide.work import Work

# The guide itself calls the first row. A small model cannot use the rest well.
_BUILT_IN = frozenset(
    {"read", "search", "shell", "write", "edit", "repair"}
    | {"apply_patch", "blocked", "cd", "code", "context", "fetch", "git"}
    | {"interview", "list", "task", "todo", "verify"}
)
_TEMPERATURES = (0.0, 0.5, 0.8)  # by attempt


class Guided(Decorator):
    """Wraps `TextTools`. It acts only by calling tools, so consent and the sandbox still rule."""

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        offered = {tool.name for tool in request.tools}
        free = request.params.keys() & {"json_schema", "json_mode", "force_tool", "tool_choice"}
        guided = {"read", "search"} <= offered and not free
        params: Generation = {"temperature": 0, **request.params}
        plain = replace(request, params=params)
        async with aclosing(self._lead(plain) if guided else self.inner.stream(plain)) as deltas:
            async for delta in deltas:
                yield delta

    async def _lead(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        usage = Usage()

        async def ask(question: Question) -> str:
            nonlocal usage
            text = ""
            async with aclosing(self.inner.stream(_asking(request, question))) as deltas:
                async for delta in deltas:
                    text += delta.text if isinstance(delta, TextDelta) else ""
                    usage += delta.usage if isinstance(delta, Finish) else Usage()
            return text

        asked = latest(request.system, request.messages)
        journal = Journal(asked.since, {tool.name for tool in request.tools}, ask)
        others = tuple(tool for tool in request.tools if tool.name not in _BUILT_IN)
        try:
            await Work(Job(asked, journal), others).run()
        except RoundOver as over:
            output = over.output
        if journal.new_answers:
            yield ProviderData(PROTOCOL, request.model, journal.new_answers)
        if isinstance(output, str):
            yield TextDelta(output)
            yield Finish(usage=usage)
        elif isinstance(output, list):
            for index, (name, arguments) in enumerate(output):
                yield ToolCallDelta(index, f"call_{token_hex(6)}", name, json.dumps(arguments))
            yield Finish("tool_calls", usage)
        else:
            last = (
                _using(replace(request, tools=others), output)
                if isinstance(output, ToolUse)
                else _asking(request, output)
            )
            async with aclosing(self.inner.stream(last)) as deltas:
                async for delta in deltas:
                    yield (
                        replace(delta, usage=usage + delta.usage)
                        if isinstance(delta, Finish)
                        else delta
                    )


def _asking(request: ModelRequest, question: Question) -> ModelRequest:
    params = request.params.copy()
    params["max_output_tokens"] = min(
        params.get("max_output_tokens") or question.max_tokens, question.max_tokens
    )
    if question.grammar:
        params["extra"] = {**(params.get("extra") or {}), "grammar": question.grammar}
    if question.attempt:
        params |= {"temperature": _TEMPERATURES[question.attempt], "seed": question.attempt}
    talk = (Message("assistant" if n % 2 else "user", text) for n, text in enumerate(question.talk))
    messages = (*prompt.OPENING, *talk)
    return replace(request, system=prompt.SYSTEM, messages=messages, tools=(), params=params)


def _using(request: ModelRequest, use: ToolUse) -> ModelRequest:
    params: Generation = {"max_output_tokens": 700, **request.params}
    if use.required:
        params["force_tool"] = use.required
    return replace(request, system="", messages=use.messages, params=params)
