"""Reads the keyboard: pastes in linear time, and keys in the encodings of newer terminals."""

import re
import sys
from typing import TextIO

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

_PASTE_BEGINS, _PASTE_ENDS = "\x1b[200~", "\x1b[201~"
_FLOOD = 1000  # characters in one read, which nobody has typed
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_SEQUENCE = re.compile(r"\x1b\[([0-9;:<=>?]{1,64})([A-Za-z~])")
_UNFINISHED = re.compile(r"\x1b(?:\[[0-9;:<=>?]{0,64})?\Z")
_SHIFT, _ALT, _CTRL, _LOCKS = 1, 2, 4, 64 | 128
_RELEASED = 3
_SHIFT_ENTER = "\x1b[27;2;13~"
# The kitty protocol numbers the keys that have no character in Unicode's private use area.
_FUNCTION_KEYS = range(0xE000, 0xF900)
_KEYPAD = dict(enumerate("0123456789./*-+\r=", 57399))


class KeyReader(Vt100Input):
    def __init__(self, stdin: TextIO) -> None:
        super().__init__(stdin)
        self._unfinished = ""  # what may be the start of a sequence
        self._pasted: list[str] | None = None
        self._flood: list[str] = []  # a paste that the terminal did not mark

    def read_keys(self) -> list[KeyPress]:
        self.feed(self.stdin_reader.read(65536))
        keys, self._buffer = self._buffer, []
        return keys

    def flush_keys(self) -> list[KeyPress]:
        """Called when the keyboard has been still for a moment."""
        self._end_flood()
        if self._pasted is None and len(self._unfinished) <= len("\x1b["):
            self.vt100_parser.feed(self._unfinished)
            self._unfinished = ""
        return super().flush_keys()

    def feed(self, text: str) -> None:
        text, self._unfinished = self._unfinished + text, ""
        if unfinished := _UNFINISHED.search(text):
            text, self._unfinished = text[: unfinished.start()], unfinished[0]
        while text:
            if self._pasted is None:
                keys, begins, text = text.partition(_PASTE_BEGINS)
                self._type(keys)
                if begins:
                    self._end_flood()
                    self.vt100_parser.flush()
                    self._pasted = []
            else:
                piece, ends, text = text.partition(_PASTE_ENDS)
                self._pasted.append(piece)
                if ends:
                    self._buffer.append(KeyPress(Keys.BracketedPaste, "".join(self._pasted)))
                    self._pasted = None

    def _type(self, keys: str) -> None:
        if (self._flood or len(keys) >= _FLOOD) and not _CONTROL.search(keys):
            self._flood.append(keys)
        else:
            self._end_flood()
            self.vt100_parser.feed(_SEQUENCE.sub(_in_the_old_encoding, keys))

    def _end_flood(self) -> None:
        if self._flood:
            text, self._flood = "".join(self._flood), []
            pasted = text.removesuffix("\n").removesuffix("\r")
            self._buffer.append(KeyPress(Keys.BracketedPaste, pasted))
            self.vt100_parser.feed("\r" if pasted != text else "")


def _in_the_old_encoding(sequence: re.Match[str]) -> str:
    """What a VT100 would send for this key. Nothing, for a key or a report that it lacks."""
    if sequence[0] in ANSI_SEQUENCES:
        return sequence[0]
    if not sequence[1][0].isdigit() or re.search("[<=>?]", sequence[1]):
        return ""
    fields = [[int(n or 0) for n in field.split(":")] for field in f"{sequence[1]};;".split(";")]
    key, (modifiers, *event), text = fields[:3]
    modifiers, final = max(modifiers - 1, 0) & ~_LOCKS, sequence[2]
    if event == [_RELEASED]:
        return ""
    if final == "u":  # CSI key[:shifted key] ; modifiers[:event] ; text u
        shifted = key[1] if modifiers & _SHIFT and key[1:] else 0
        return _key(text[0] or shifted or key[0], modifiers)
    if final == "~" and key == [27]:  # xterm's modifyOtherKeys: CSI 27 ; modifiers ; key ~
        return _key(text[0], modifiers)
    number = f"{key[0]};{modifiers + 1}" if modifiers else key[0] if final == "~" else ""
    plain = f"\x1b[{number}{final}"
    return plain if plain in ANSI_SEQUENCES and plain != _PASTE_BEGINS else ""


def _key(code: int, modifiers: int) -> str:
    if code > sys.maxunicode or (code in _FUNCTION_KEYS and code not in _KEYPAD):
        return ""
    key = _KEYPAD.get(code, chr(code))
    if key == "\r":
        return _SHIFT_ENTER if modifiers else key
    if modifiers & ~(_SHIFT | _ALT | _CTRL):
        return ""
    if key == "\t":
        return "\x1b[Z" if modifiers & _SHIFT else key
    if key in "\x7f\b":
        return "\x1b\x7f" if modifiers & (_ALT | _CTRL) else "\x7f"
    if key == "\x1b":
        return key
    if not key.isprintable():
        return ""
    if modifiers & _CTRL:
        if not (key.isascii() and "@" <= key.upper() <= "_"):
            return ""
        key = chr(ord(key) & 0x1F)
    elif modifiers & _SHIFT:
        key = key.upper()
    return f"\x1b{key}" if modifiers & _ALT else key
