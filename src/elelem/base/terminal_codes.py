"""What a program wrote for a terminal, as plain text."""

import itertools
import re

_LONGEST_LINE = 1 << 16  # characters that wait for their line's end
_LONGEST_CODE = 1 << 12
_TO_FIRST_COLUMN = r"\x1b\[[01]?G"
_CODE = (
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]"  # CSI: colours and the cursor
    r"|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # OSC and its kin: titles, links and pictures
    r"|[ -/]*[0-~])?"
)
_UNFINISHED_CODE = r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)\Z"
_REDRAW = r"\r(?!\n)"


def plain(text: str) -> str:
    """Without escape codes, and with only the last state of a progress bar. CRLF stays."""
    if "\x1b" in text:
        text = re.sub(_CODE, "", re.sub(_TO_FIRST_COLUMN, "\r", text))
    if "\r" not in text or not re.search(_REDRAW, text):
        return text
    *lines, last = text.split("\n")
    lines = [_last_frames(line) if "\r" in line[:-1] else line for line in lines]
    return "\n".join([*lines, _last_frames(last) if "\r" in last else last])


def _last_frames(line: str) -> str:
    """A frame in other words than the next may be a message, so it gets a line of its own."""
    frames = filter(str.strip, line.split("\r"))
    runs = itertools.groupby(frames, lambda frame: re.sub(r"[\W\d_]+", "", frame))
    return "\n".join([*run][-1] for _, run in runs)


class PlainStream:
    """`plain`, for text that arrives in pieces which are cut anywhere."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, text: str) -> str:
        text = self._held + text
        end = text.rfind("\n") + 1
        self._held = text[end:]
        done = plain(text[:end])
        if len(self._held) > _LONGEST_LINE and (at := self._held.rfind("\r")) > 0:
            lines, newline, frame = plain(self._held[:at]).rpartition("\n")
            done, self._held = done + lines + newline, f"\r{frame}{self._held[at:]}"
        return done + self.flush() if len(self._held) > _LONGEST_LINE else done

    def skim(self, text: str) -> int:
        """Much quicker, where only the end matters: `flush` gives that. Says how much it drops."""
        self._held += text
        if len(self._held) <= 4 * _LONGEST_LINE:
            return 0
        dropped = len(self._held) - 2 * _LONGEST_LINE
        dropped = self._held.find("\n", dropped, -_LONGEST_LINE) + 1 or dropped
        self._held = self._held[dropped:]
        return dropped

    def flush(self) -> str:
        """The line so far, less a code that has only begun."""
        text, end = self._held, self._held[-_LONGEST_CODE:]
        begun = re.search(_UNFINISHED_CODE, end) if "\x1b" in end else None
        self._held = begun[0] if begun else ""
        return plain(text.removesuffix(self._held))
