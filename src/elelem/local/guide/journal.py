"""Lets the guide be a plain program, though it keeps nothing between rounds.

Each round runs the program from its start. What it asked the model, the calls it made and the
replies it gave are answered from the history, and the round ends at the first call or reply that
is not there yet. So a turn that waits for consent can go on in another process.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

from msgspec import Struct

from elelem.engine.messages import Message, ToolCall
from elelem.proof.feedback import read_feedback

PROTOCOL = "elelem-guide-1"  # of the provider data that holds the model's answers of a round
Call = tuple[str, dict[str, Any]]
_FOREIGN = "this turn was not begun by this model; ask again"


class Question(Struct, frozen=True):
    """`talk` follows the opening: the user's side, the model's, and so on."""

    talk: tuple[str, ...]
    grammar: str = ""
    max_tokens: int = 700
    attempt: int = 0  # later ones are sampled


class Unfinished(Exception):
    """Why the work stops short, in words for the user."""


class ToolUse(Struct, frozen=True):
    """The model is to call a plugin's tool, or answer from what such tools have said."""

    messages: tuple[Message, ...]
    required: str | None


class RoundOver(Exception):
    def __init__(self, output: list[Call] | str | Question | ToolUse) -> None:
        self.output = output


class Journal:
    def __init__(
        self,
        history: Sequence[Message],
        offered: Collection[str],
        model: Callable[[Question], Awaitable[str]],
    ) -> None:
        """`history` is what has followed the user's request."""
        self.offered, self._model = offered, model
        self.new_answers: list[str] = []
        self._results = {message.tool_call_id: message for message in history}
        self._past: deque[str | Message] = deque()
        for message in history:
            if message.role == "assistant":
                data = message.provider_data
                self._past += data.items if data and data.protocol == PROTOCOL else ()
                self._past.append(message)
            elif message.role == "user" and read_feedback(message.text):
                self._past.append(message)

    async def ask(self, question: Question) -> str:
        if not self._past:
            self.new_answers.append(await self._model(question))
            return self.new_answers[-1]
        if not isinstance(answer := self._past.popleft(), str):
            raise self._lost()
        return answer

    def call(self, name: str, /, **arguments: Any) -> Message:
        return self.call_all([(name, arguments)])[0]

    def call_all(self, calls: list[Call]) -> list[Message]:
        if missing := [name for name, _ in calls if name not in self.offered]:
            raise Unfinished(f"it takes the `{missing[0]}` tool, which is not on offer here")
        made = self._round(calls).tool_calls if calls else ()
        if [call.name for call in made] != [name for name, _ in calls]:
            raise self._lost()
        return [self.result(call) for call in made]

    def result(self, call: ToolCall) -> Message:
        return self._results[call.id]

    def use_tools(self, use: ToolUse) -> Message:
        """The model's own message, with a call or an answer."""
        return self._round(use)

    def reply(self, reply: str | Question) -> None:
        self._round(reply)

    def objection(self) -> tuple[str, str] | None:
        """The check's command and what is wrong, if it has objected to the latest reply."""
        heard = self._past[0] if self._past else ""
        if isinstance(heard, str) or heard.role != "user":
            return None
        self._past.popleft()
        return read_feedback(heard.text)

    def _round(self, output: list[Call] | str | Question | ToolUse) -> Message:
        if not self._past:
            raise RoundOver(output)
        if isinstance(past := self._past.popleft(), str) or past.role != "assistant":
            raise self._lost()
        return past

    def _lost(self) -> Unfinished:
        self._past.clear()
        return Unfinished(_FOREIGN)
