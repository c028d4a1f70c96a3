"""The JSON that carries a stopped run to another process."""

import msgspec
from msgspec import Struct

from elelem.engine.errors import InvalidPause, InvalidTranscript
from elelem.engine.history_rules import validate
from elelem.engine.messages import Message
from elelem.engine.state import FORMAT_VERSION, RunState


class _Version(Struct):
    version: int


def encode(state: RunState) -> str:
    try:
        return msgspec.json.encode(state).decode()
    except TypeError as error:
        raise InvalidPause(f"a tool result's metadata must be JSON: {error}") from None


def _check_history(state: RunState) -> None:
    open_ids = [each.call.id for each in state.calls]
    if not state.messages or open_ids != [call.id for call in state.messages[-1].tool_calls]:
        raise InvalidPause("the saved calls are not those of the last reply")
    try:
        validate([*state.messages, *(Message.result(call_id, "") for call_id in open_ids)])
    except InvalidTranscript as error:
        raise InvalidPause(f"the saved history is damaged: {error}") from None


def decode(text: str | bytes) -> RunState:
    try:
        version = msgspec.json.decode(text, type=_Version).version
        if version != FORMAT_VERSION:
            raise InvalidPause(
                f"this run was saved in format {version}, and this elelem reads "
                f"format {FORMAT_VERSION}; upgrade elelem"
            )
        state = msgspec.json.decode(text, type=RunState)
    except (msgspec.DecodeError, TypeError, UnicodeError, RecursionError) as error:
        raise InvalidPause(f"this is not text from Response.dumps(): {error}") from None
    _check_history(state)
    if not state.finished and not state.pause_id:  # a checkpoint: the same text, the same id
        from hashlib import sha256

        state.pause_id = sha256(msgspec.json.encode(state)).hexdigest()[:24]
    for call in state.calls:
        if call.started and call.result is None:  # it may have had its effect: the caller decides
            call.started, call.held = False, True
    return state
