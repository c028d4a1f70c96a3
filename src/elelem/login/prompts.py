"""Read a key, a choice or a line from the user. Questions go to stderr."""

import os
import select
import sys
import termios
from collections.abc import Sequence

from elelem.host.display.streams import say
from elelem.host.display.tables import columns
from elelem.host.errors import UsageError

MAX_KEY_BYTES = 16 << 10
_MAX_TERMINAL_LINE = 4095  # Linux drops what follows
_LOCAL_MODES = 3  # an index of termios's list
_PASTE_SECONDS = 0.05


def read_key(question: str) -> str:
    """From a hidden prompt, or else from stdin. It is "" if nothing was given."""
    if sys.stdin.isatty():
        return clean_key(_hidden_input(question))
    return clean_key(sys.stdin.buffer.read(MAX_KEY_BYTES + 1))


def clean_key(data: bytes) -> str:
    """No error quotes the input, which may be a key with a flaw."""
    is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))  # as PowerShell writes
    key = data.decode("utf-16" if is_wide else "utf-8", "replace")
    key = key.strip().strip("\ufeff\u200b").strip()
    if len(data) > MAX_KEY_BYTES:
        flaw = "is over 16 KiB"
    elif len(key.splitlines()) > 1:
        flaw = "has more than one line"
    elif " " in key or not (key.isascii() and key.isprintable()):
        flaw = "has a space, or a character that no key has"
    elif key.startswith(("'", '"')):
        flaw = "is in quotes"
    else:
        return key
    raise UsageError(f"the input {flaw}, so nothing was stored; give the key alone")


def read_line(question: str) -> str:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question is no answer
    print(question, end="", file=sys.stderr, flush=True)
    return os.read(sys.stdin.fileno(), _MAX_TERMINAL_LINE + 1).decode(errors="replace").strip()


def choose(question: str, choices: Sequence[tuple[str, str]]) -> str | None:
    """The name of the choice that the user gives by number or by name. None for no answer."""
    numbered = {str(number): choice for number, choice in enumerate(choices, 1)}
    say(columns([(number, *choice) for number, choice in numbered.items()], indent="  "))
    names = {number: name for number, (name, _) in numbered.items()}
    while answer := read_line(f"{question} (1-{len(choices)}, Enter = none) ").lower():
        if answer in names or answer in names.values():
            return names.get(answer, answer)
        say("That is not one of the choices.")
    return None


def _hidden_input(question: str) -> bytes:
    """All that was pasted. `getpass` would keep the first line, and drop the rest in silence."""
    terminal = sys.stdin.fileno()
    usual, hidden = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    hidden[_LOCAL_MODES] &= ~termios.ECHO
    try:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, hidden)
        print(question, end="", file=sys.stderr, flush=True)
        data = os.read(terminal, MAX_KEY_BYTES)
        is_cut = len(data) > _MAX_TERMINAL_LINE
        hidden[_LOCAL_MODES] &= ~termios.ICANON  # or a last line with no end would not be read
        termios.tcsetattr(terminal, termios.TCSANOW, hidden)
        while select.select([terminal], [], [], _PASTE_SECONDS)[0]:
            if not (more := os.read(terminal, MAX_KEY_BYTES)):
                break
            data += more
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, usual)
        print(file=sys.stderr)
    if is_cut:
        raise UsageError("a terminal cuts a line this long; pipe the key to `elelem login` instead")
    return data
