"""What a model is told of a failed check.

The message is saved with the conversation, and it is all that a driver sees of the check. So the
way to read it back is here too, beside the way to write it.
"""

from elelem.base.text import clip

_OPENING, _MIDDLE, _CLOSING = "The check `", "` failed:\n", "\nFix the cause, not the check."
_OUTPUT_CHARACTERS = 8000


def write_feedback(command: str, output: str) -> str:
    return f"{_OPENING}{command}{_MIDDLE}{clip(output, _OUTPUT_CHARACTERS)}{_CLOSING}"


def read_feedback(message: str) -> tuple[str, str] | None:
    """The command and its output, if `write_feedback` wrote this message."""
    if not (message.startswith(_OPENING) and message.endswith(_CLOSING) and _MIDDLE in message):
        return None
    command, _, output = message[len(_OPENING) : -len(_CLOSING)].partition(_MIDDLE)
    return command, output
