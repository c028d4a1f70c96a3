"""Lead a small model through a task, one legal move at a time."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from secrets import token_hex

from msgspec.structs import replace

from elelem.drivers import Decorator, Delta, Finish, ModelRequest
from elelem.drivers.text_tools import Moves
from elelem.engine.driver import Generation
from elelem.engine.messages import Message, ToolCall
from elelem.engine.usage import Usage
from elelem.events import TextDelta, ToolCallDelta
from elelem.host.recovery.endings import UNFINISHED
from elelem.local.guide import prompt, review, steps
from elelem.local.guide.task import TaskWording
from elelem.local.guide.task_record import TaskRecord
from elelem.proof.feedback import is_note, read_feedback

_ROUTINE = "routine_"  # begins the id of a call that the guide made, not the model
_TEMPERATURES = (0.0, 0.6, 0.9)  # one for each attempt at a step
_MAX_TOKENS = 700
_REMEMBERED_CHARACTERS = 10_000  # past this, a new task starts without the earlier ones

_KNOWN = {tool.name for tool in prompt.TOOLS} | prompt.WITHHELD


class Guided(Decorator):
    """Wraps `TextTools`. It acts only by calling tools, so consent and the sandbox still rule.

    It keeps nothing between rounds: all is worked out again from the history, which therefore
    always gives the same prompt, in this process or the one that resumes it.
    """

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
        offered = {tool.name for tool in request.tools}
        story = _Story(request.system, request.messages)
        if calls := [call for call in steps.routine(story.work) if call[0] in offered]:
            for index, (name, arguments) in enumerate(calls):
                yield ToolCallDelta(index, _ROUTINE + token_hex(6), name, json.dumps(arguments))
            yield Finish("tool_calls")
        elif why := steps.verdict(story.work):
            yield _giving_up(why)
            yield Finish()
        else:
            async with aclosing(self._ask(request, story)) as deltas:
                async for delta in deltas:
                    yield delta

    async def _ask(self, request: ModelRequest, story: _Story) -> AsyncGenerator[Delta, None]:
        """Have the model take a step, and again with an objection while its call is unsound."""
        work, step, usage = story.work, story.close(), Usage()
        offered = {tool.name for tool in request.tools}
        others = tuple(tool for tool in request.tools if tool.name not in _KNOWN)
        tools = (*(tool for tool in prompt.TOOLS if tool.name in offered), *others)
        messages = (*prompt.EXAMPLES, *story.messages)
        for attempt, temperature in enumerate(_TEMPERATURES):
            moves = tuple(move for move in step.moves if move.name in offered)
            moves += others if step.open or not work.steps else ()
            # A wrong diagnosis tends to come back, so every other try goes without one.
            thinks = step.thought and (attempt + len(work.changed)) % 2 == 0
            params = _params(request.params, step, Moves(moves, thinks), work)
            if attempt:
                params |= {"temperature": temperature, "seed": work.steps * 10 + attempt}
            asked = replace(request, system=prompt.SYSTEM, messages=messages, tools=tools)
            thought, call, finish = "", None, Finish()
            async with aclosing(self.inner.stream(replace(asked, params=params))) as deltas:
                async for delta in deltas:
                    if isinstance(delta, ToolCallDelta):
                        call = _call(delta)
                    elif isinstance(delta, Finish):
                        finish = replace(delta, usage=(usage := usage + delta.usage))
                    elif isinstance(delta, TextDelta) and step.thought:
                        thought += delta.text
                    else:
                        yield delta
            exact = call and review.exact(work, call)
            objection = exact and review.objection(work, exact)
            if not (call and objection):
                if thought:
                    yield TextDelta(thought)
                if exact:
                    yield ToolCallDelta(0, exact.id, exact.name, json.dumps(exact.arguments))
                yield finish
                return
            last_chance = attempt == len(_TEMPERATURES) - 2
            if (step.open and last_chance) or (step.optional and objection == review.UNCHANGED):
                step = step if work.failing else steps.NextStep()
            if not (work.failing and objection in (review.UNCHANGED, review.TRIED)):
                refusal = Message("tool", objection, tool_call_id=call.id, is_error=True)
                messages += (Message.assistant(thought, [call]), refusal)
        yield _giving_up(f"`{work.check}` still fails" if work.failing else "I found no sound step")
        yield Finish(usage=usage)


def _giving_up(why: str) -> TextDelta:
    return TextDelta(f"{UNFINISHED}: {why.rstrip('.')}.")


def _params(given: Generation, step: steps.NextStep, moves: Moves, work: TaskRecord) -> Generation:
    params = given.copy()
    params["max_output_tokens"] = min(given.get("max_output_tokens") or _MAX_TOKENS, _MAX_TOKENS)
    params["tool_choice"] = "auto" if step.open else "required"
    params["extra"] = {**(given.get("extra") or {}), "moves": moves}
    if work.task.changes and not moves.tools:
        params["stop"] = ["\n"]  # or it recites the files
    return params


def _call(delta: ToolCallDelta) -> ToolCall:
    try:
        return ToolCall(delta.id, delta.name, json.loads(delta.arguments))
    except ValueError:
        return ToolCall(delta.id, delta.name, problem="unfinished")


class _Story:
    """The history as the model is shown it: its own calls, and what came to light between them."""

    def __init__(self, instructions: str, history: Sequence[Message]) -> None:
        self.messages: list[Message] = []
        self.work = TaskRecord(TaskWording(""))
        self._instructions, self._preface = instructions, [instructions]
        self._notes: list[str] = []
        self._answering: Message | None = None
        results = {message.tool_call_id: message for message in history}
        for message in history:
            if message.role == "assistant":
                self._reply(message, [results[call.id] for call in message.tool_calls])
            elif message.role != "tool":
                self._hear(message.text)

    def _hear(self, text: str) -> None:
        work = self.work
        if is_note(text):
            return  # the guide runs the tests itself, and shows the model their output
        if (failed := read_feedback(text)) and work.task.text:
            self._notes.append(work.check_failed(*failed))
        elif text.startswith("[Note: "):
            self._notes.append(text)
        else:
            unanswered = f"{work.task.text}\n" if not work.steps else ""
            self.work = TaskRecord(TaskWording(unanswered + text))
            if sum(len(message.text) for message in self.messages) > _REMEMBERED_CHARACTERS:
                self.messages, self._answering = [], None
                self._preface = [self._instructions]

    def _reply(self, message: Message, results: list[Message]) -> None:
        for call, result in zip(message.tool_calls, results, strict=True):
            if call.id.startswith(_ROUTINE):
                self._notes.append(self.work.record(call, result, chosen=False))
            else:
                self._advance(Message.assistant(message.text, [review.as_written(call)]))
                self._answering = replace(result, text=self.work.record(call, result, chosen=True))
        if not results:
            self._advance(Message.assistant(message.text))

    def _advance(self, reply: Message) -> None:
        self.work.nudges.append(self.close().hint)
        self.work.steps += 1
        self.messages.append(reply)

    def close(self) -> steps.NextStep:
        """End the user's side, with what the model needs for its next step."""
        work, news = self.work, self.work.news()
        if work.failing and work.changed and any(note.startswith("$ ") for note in self._notes):
            # A model that sees its failed attempt copies it, so it meets the fault as a new one.
            self.messages, self._answering, self._preface = [], None, [self._instructions]
            news = [work.show(path) for path in work.shown if path in work.files]
        step = steps.next_step(self.work)
        text = "\n\n".join(filter(None, self._parts(news, step)))
        self.messages.append(replace(self._answering or Message("user"), text=text))
        self._preface, self._notes, self._answering = [], [], None
        return step

    def _parts(self, news: list[str], step: steps.NextStep) -> Iterator[str]:
        yield self._answering.text if self._answering else ""
        yield from (*self._preface, *news, *self._notes)
        work = self.work
        if not work.steps or step.hint == prompt.NEXT or not work.task.changes or news:
            yield f"Task: {work.task.text}\n{step.hint}".rstrip()
        else:
            yield step.hint
