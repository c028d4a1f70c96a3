"""A run's messages, with running totals so that a round's work does not grow with them."""

from __future__ import annotations

from binascii import crc32
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from elelem.engine import history_rules
from elelem.engine.driver import TokenCounter, ToolSpec
from elelem.engine.log import note
from elelem.engine.messages import Message
from elelem.engine.state import RunState, Untrimmed
from elelem.engine.tokens import message_tokens, tools_tokens


class RunTranscript:
    def __init__(self, state: RunState) -> None:
        self.state, self.messages = state, state.messages
        self._system, self._tools = "", tuple[ToolSpec, ...]()
        self._start_over()

    def _start_over(self) -> None:
        self.call_ids = {call.id for message in self.messages for call in message.tool_calls}
        self.call_ids.update(self.state.dropped_call_ids)
        self._has_bound_data = any(map(_is_bound, self.messages))
        self._totals: dict[TokenCounter, tuple[int, int]] = {}  # messages counted, their tokens
        self._fingerprint: tuple[int, int] | None = None  # messages covered, their checksum

    def copy(self) -> RunTranscript:
        twin = RunTranscript(self.state.snapshot())
        twin.preface(self._system, self._tools)
        return twin

    def append(self, message: Message) -> Message:
        if message.provider_data and message.provider_data.bound:
            self._has_bound_data = True
            stamped = replace(message.provider_data, prefix=self._drop_stale_data())
            message = replace(message, provider_data=stamped)
        self.messages.append(message)
        self.call_ids.update(call.id for call in message.tool_calls)
        return message

    def rewrite(self, messages: Iterable[Message], *, repair: bool = False) -> None:
        """Replace every message, or raise and change nothing."""
        rewritten = history_rules.repair(list(messages)) if repair else list(messages)
        history_rules.validate(rewritten)
        if self.state.untrimmed:  # what follows the present last message is new
            ends = (n for n, each in enumerate(rewritten, 1) if each is self.messages[-1])
            covers = next(ends, len(rewritten))
            self.state.untrimmed = Untrimmed(tuple(self.state.own_messages), covers, False)
        self._replace(rewritten)

    def trim(self, kept: list[Message]) -> None:
        """Send only these valid messages from now on, but keep the run's own for its response."""
        state, present, taken = self.state, set(map(id, self.messages)), self.call_ids
        own, earlier = state.own_messages, state.untrimmed
        self._replace(kept)
        if earlier or own != kept[state.seeded :]:
            only_dropped = present.issuperset(map(id, kept)) and (
                not earlier or earlier.only_dropped
            )
            state.untrimmed = Untrimmed(tuple(own), len(kept), only_dropped)
        state.dropped_call_ids += tuple(sorted(taken - self.call_ids))
        self.call_ids |= taken

    def _replace(self, rewritten: list[Message]) -> None:
        new = set(map(id, self.messages[self.state.seeded :]))
        places = (index for index, message in enumerate(rewritten) if id(message) in new)
        self.state.seeded = next(places, len(rewritten))
        self.messages[:] = rewritten
        self._start_over()

    def amend_reply(self, reply: Message | None) -> None:
        """Replace or remove the last message, whose calls are still open."""
        self.messages[-1:] = [reply] if reply else []
        self._start_over()

    def preface(self, system: str, tools: tuple[ToolSpec, ...]) -> None:
        """Say what goes before the messages in the coming round."""
        if (system, tools) != (self._system, self._tools):
            self._system, self._tools = system, tools
            self._totals, self._fingerprint = {}, None

    def for_sending(self) -> tuple[Message, ...]:
        if self._has_bound_data:
            self._drop_stale_data()
        return tuple(self.messages)

    def preface_tokens(self, count: TokenCounter) -> int:
        system = message_tokens(Message.system(self._system), count) if self._system else 0
        return system + tools_tokens(self._tools, count)

    def tokens(self, count: TokenCounter) -> int:
        counted, total = self._totals.get(count) or (0, self.preface_tokens(count))
        total += sum(message_tokens(message, count) for message in self.messages[counted:])
        self._totals[count] = len(self.messages), total
        return total

    def _drop_stale_data(self) -> int:
        """Drop provider data whose prompt has changed. Returns the whole prompt's fingerprint."""
        covered, checksum = self._fingerprint or (0, _checksum((self._system, self._tools), 0))
        for index in range(covered, len(self.messages)):
            message = self.messages[index]
            data = message.provider_data
            if data and data.bound and data.prefix not in (None, checksum):
                note("reasoning_dropped", f"what came before message {index} has changed")
                message = self.messages[index] = replace(message, provider_data=None)
                self._totals = {}
            sent = (message.role, message.text, message.parts, message.tool_calls)
            checksum = _checksum((*sent, message.is_error, _is_bound(message)), checksum)
        self._fingerprint = len(self.messages), checksum
        return checksum


def _is_bound(message: Message) -> bool:
    return message.provider_data is not None and message.provider_data.bound


def _checksum(value: object, previous: int) -> int:
    return crc32(msgspec.msgpack.encode(value), previous)
