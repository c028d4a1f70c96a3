"""Cut a tool's result to what the model's window can spare, and keep the whole in a file."""

from contextvars import ContextVar

from elelem.base.text import clip
from elelem.engine.tokens import byte_length
from elelem.host.resources import SharedResources

MAX_RESULT_CHARACTERS = 60_000
_NOTES_BYTES = 500  # what a tool that has kept to the room may add, such as the next offset
# The bytes that the running call's result should keep to. A plugin's own call has no such limit.
result_room: ContextVar[int | None] = ContextVar("result_room", default=None)


async def fitted(own: str, final: str, room: int | None, resources: SharedResources) -> str:
    """`own` is the tool's text, and `final` what hooks made of it. What they appended stays."""
    text, limit, appended = final, MAX_RESULT_CHARACTERS, ""
    if len(final) <= limit and final.startswith(own):
        text, appended = own, final[len(own) :]
    if room and (size := byte_length(text)) > room + _NOTES_BYTES:
        limit = min(limit, room * len(text) // size)
    if len(text) <= limit:
        return final
    note = await resources.output_keeper().keep_text(text)
    # Secrets go first, as half of one would not be recognised.
    shown = resources.secrets(text) if room else text
    return f"{clip(shown, limit)}\n{note}{appended}"
