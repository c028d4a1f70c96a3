"""Tools for a model that was never taught to call them."""

import json
import re
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing
from secrets import token_hex

from msgspec import Struct
from msgspec.structs import replace

from elelem.drivers import text_calls
from elelem.drivers.decorator import Decorator
from elelem.drivers.text_calls import ANSWER, THOUGHT, Schema
from elelem.drivers.text_grammar import grammar
from elelem.engine.capabilities import check_params
from elelem.engine.driver import Delta, Driver, Finish, Generation, ModelRequest, ToolSpec
from elelem.engine.events import TextDelta, ToolCallDelta
from elelem.engine.history_rules import validate
from elelem.engine.messages import Message
from elelem.engine.profile import ModelProfile

_INSTRUCTIONS = f"""Reply with one of these actions and nothing else.

{{}}

# Finish, and reply to the user.
{ANSWER} <text>"""
_THOUGHT_LINE = re.compile(rf"{THOUGHT}(.*)\n\s*")
_LONGEST_OPENING = 2000  # characters; a reply that is still undecided by then is an answer


class Moves(Struct, frozen=True):
    """Narrows one round, as `extra={"moves": ...}`, while the prompt stays as it was.

    `tools` are the request's with stricter schemas, and a name may come more than once.
    With `thought`, the model says one line before its call.
    """

    tools: tuple[ToolSpec, ...]
    thought: bool = False


class TextTools(Decorator):
    """Describes the tools in the system prompt, and reads one call a round from the reply's text.

    Replies are held to a grammar derived from the tools' schemas, sent as llama.cpp's `grammar`
    field; pass `grammar=False` for a server that refuses it. Each round's prompt begins with the
    one before, so a server computes only what is new.
    """

    def __init__(self, inner: Driver, *, grammar: bool = True) -> None:
        super().__init__(inner)
        self._send_grammar = grammar

    def profile(self, model: str) -> ModelProfile:
        return replace(
            self.inner.profile(model),
            strict_tools=False,
            parallel_tool_calls=False,
            tool_choice=self._send_grammar,
        )

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        check_params(request.model, self.profile(request.model), request.params, request.tools)
        validate(request.messages)
        schemas = {tool.name: tool.schema for tool in request.tools}
        system = [request.system]
        if request.tools:
            system.append(_INSTRUCTIONS.format("\n\n".join(map(text_calls.usage, request.tools))))
        plain = replace(
            request,
            system="\n\n".join(filter(None, system)),
            messages=_as_text(request.messages, schemas),
            tools=(),
            params=self._params(request) if request.tools else request.params,
        )
        reader = _TextCallReader(schemas)
        async with aclosing(self.inner.stream(plain)) as deltas:
            async for delta in deltas:
                for translated in reader.read(delta) if request.tools else (delta,):
                    yield translated

    def _params(self, request: ModelRequest) -> Generation:
        params = request.params.copy()
        extra = dict(params.pop("extra", None) or {})
        moves: Moves = extra.pop("moves", None) or Moves(request.tools)
        choice, forced = params.pop("tool_choice", None), params.pop("force_tool", None)
        shape, json_mode = params.pop("json_schema", None), params.pop("json_mode", None)
        tools = [t for t in moves.tools if choice != "none" and forced in (None, t.name)]
        answer: Schema | bool = shape.schema if shape else {"type": "object"} if json_mode else True
        if tools and (forced or choice == "required"):
            answer = False
        if self._send_grammar:
            extra["grammar"] = grammar(tools, answer, moves.thought)
        if extra:
            params["extra"] = extra
        return params


def _as_text(messages: Sequence[Message], schemas: Mapping[str, Schema]) -> tuple[Message, ...]:
    """The history as the model would have written it: one call, then its result, and so on."""
    results = {message.tool_call_id: message for message in messages if message.role == "tool"}
    turns: list[Message] = []
    for message in messages:
        if message.role == "assistant":
            thought = f"{THOUGHT} {' '.join(message.text.split())}\n" if message.text else ""
            for call in message.tool_calls:
                text = text_calls.render(call, schemas.get(call.name, {}))
                turns.append(Message.assistant(thought + text))
                thought = ""
                result = results.get(call.id) or Message("tool")
                text = f"{'Error' if result.is_error else 'Result'}:\n{result.text}"
                turns.append(Message("user", text, result.parts, cache=result.cache))
            if not message.tool_calls:
                text = f"{ANSWER} {message.text}" if schemas else message.text
                turns.append(replace(message, text=text))
        elif message.role == "user" and turns and turns[-1].role == "user" and not turns[-1].parts:
            # Many chat templates refuse two user messages in a row.
            turns[-1] = replace(message, text=f"{turns[-1].text}\n\n{message.text}")
        elif message.role != "tool":
            turns.append(message)
    return tuple(turns)


class _TextCallReader:
    """Streams an answer as it comes, and holds a call back until it is whole."""

    def __init__(self, schemas: Mapping[str, Schema]) -> None:
        self._schemas = schemas
        self._held: list[str] = []
        self._tool: str | None = None
        self._answering = self._began = False

    def read(self, delta: Delta) -> Iterator[Delta]:
        if isinstance(delta, Finish):
            yield from self._finish(delta)
        elif not isinstance(delta, TextDelta):
            yield delta
        elif self._answering:
            yield from self._say(delta.text)
        else:
            self._held.append(delta.text)
            if not self._tool:
                yield from self._decide(ended=False)

    def _say(self, text: str) -> Iterator[Delta]:
        if text := text if self._began else text.lstrip():
            self._began = True
            yield TextDelta(text)

    def _decide(self, ended: bool) -> Iterator[Delta]:
        text = "".join(self._held).lstrip()
        thought = _THOUGHT_LINE.match(text)
        rest = text[thought.end() :] if thought else text
        word = re.match(r"\S*", rest)[0]  # type: ignore[index]
        thinking = not thought and text.startswith(THOUGHT)
        growing = word == rest and any(name.startswith(word) for name in self._openings())
        if not ended and len(text) < _LONGEST_OPENING and (thinking or growing):
            self._held = [text]
        elif word in self._schemas:
            self._tool, self._held = word, [rest]
            yield from self._say(thought[1].strip() if thought else "")
        else:
            self._answering = True
            yield from self._say(rest.removeprefix(ANSWER) if rest.startswith(ANSWER) else text)

    def _openings(self) -> tuple[str, ...]:
        return (ANSWER, THOUGHT, *self._schemas)

    def _finish(self, finish: Finish) -> Iterator[Delta]:
        if not (self._tool or self._answering):
            yield from self._decide(ended=True)
        if self._tool:
            text = "".join(self._held)
            cut = finish.reason in ("length", "context_exceeded")
            arguments = None if cut else text_calls.parse(text, self._schemas[self._tool])
            # Text in place of JSON makes the engine refuse the call and show the model why.
            encoded = text if arguments is None else json.dumps(arguments)
            yield ToolCallDelta(0, f"call_{token_hex(6)}", self._tool, encoded)
            finish = finish if cut else replace(finish, reason="tool_calls")
        yield finish
