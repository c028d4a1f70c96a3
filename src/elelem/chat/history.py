"""What the user has typed in this project: a line of JSON for the version, then one for each."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from prompt_toolkit.history import History

from elelem.chat.long_texts import LongTexts

VERSION = 1
KEPT = 1000
MAX_CHARACTERS = 100_000  # a longer entry is recalled until elelem ends, but not stored


class InputHistory(History):
    def __init__(
        self,
        path: Path,
        redact: Callable[[str], str],
        warn: Callable[[str], None],
        long_texts: LongTexts,
    ) -> None:
        super().__init__()
        self._path, self._redact, self._warn = path, redact, warn
        self._long_texts, self._usable = long_texts, True

    def load_history_strings(self) -> Iterable[str]:
        return map(self._long_texts.fold, reversed(self._read()[-KEPT:]))

    def store_string(self, string: str) -> None:
        string = self._long_texts.unfold(string)
        if self._usable and len(string) <= MAX_CHARACTERS:
            try:
                self._append(self._path, [self._redact(string)])
            except OSError as error:
                self._give_up(str(error.strerror))

    def _read(self) -> list[str]:
        try:
            values = list(map(_value, self._path.read_bytes().splitlines()))
            if any(isinstance(v, dict) and v.get("version") != VERSION for v in values):
                self._give_up("a newer elelem wrote it")
                return []
            entries = [value for value in values if isinstance(value, str)]
            if len(entries) > 2 * KEPT:
                shorter = self._path.with_suffix(f".{os.getpid()}")
                self._append(shorter, entries[-KEPT:])
                shorter.replace(self._path)
        except FileNotFoundError:
            return []
        except OSError as error:
            self._give_up(str(error.strerror))
            return []
        return entries

    def _append(self, path: Path, entries: list[str]) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "a") as file:
            values = entries if file.tell() else [{"version": VERSION}, *entries]
            # The newline comes first, so that a write that was cut short spoils only itself.
            lines = "\n".join(map(json.dumps, values))
            file.write(f"\n{lines}" if file.tell() else lines)

    def _give_up(self, reason: str) -> None:
        self._usable = False
        self._warn(f"The input history in {self._path} is not used: {reason}.")


def _value(line: bytes) -> object:
    with contextlib.suppress(ValueError):
        return json.loads(line)
    return None
