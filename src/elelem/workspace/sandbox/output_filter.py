"""Takes the lines of denied files out of a command's output, where the kernel cannot deny them.

This stops `cat .env` and `grep -r`, which are accidents. It does not stop `base64 .env`.
"""

import contextlib
import os
from collections.abc import Iterable

MARK = "[a line of a file that is denied to reading]"
_SHORTEST = 8  # a shorter line would be found in innocent output
_LIMIT = 256 * 1024  # bytes of denied files that are looked for


def lines_of(files: Iterable[str]) -> list[str]:
    """The telling lines of files and of the files in folders, longest first."""
    texts, room, pending = list[str](), _LIMIT, sorted(files, key=len, reverse=True)
    while pending and room > 0:
        path = pending.pop()
        with contextlib.suppress(OSError):
            if os.path.isfile(path):
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    text = file.read(min(room, _LIMIT // 8))
                room -= len(text)
                texts.append(text)
            elif not os.path.islink(path):
                pending[:0] = [f"{path}/{name}" for name in os.listdir(path)]
    return telling_lines(texts)


def telling_lines(texts: Iterable[str]) -> list[str]:
    lines = {line.strip() for text in texts for line in text.splitlines()}
    telling = (line for line in lines if len(line) >= _SHORTEST and len(set(line)) > 3)
    return sorted(telling, key=len, reverse=True)


def without(text: str, lines: list[str]) -> str:
    for line in lines:
        text = text.replace(line, MARK)
    return text
