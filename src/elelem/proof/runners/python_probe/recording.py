"""The record of one run of a test runner: a file of JSON lines, written as the tests go."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
from collections.abc import Iterator
from json import dumps
from typing import Any

from .start import ProbeSettings, append, clock

MAX_SUBTESTS = 1000  # listed for one test; the rest count towards that test's own outcome
_MESSAGE_CHARACTERS = 300
_NUMBERS = itertools.count()
_INSIDE = "ELELEM_INSIDE_TESTS"
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]{6,}|\b0x[57][0-9a-f]{11}\b|(?<= id=')\d{9,}")


class SessionRecord:
    current: SessionRecord | None = None

    def __init__(self, runner: str, settings: ProbeSettings) -> None:
        self.settings, self.began = settings, clock()
        name = f"{self.began:015.2f}-{os.getpid()}-{next(_NUMBERS)}.jsonl"
        self._path = os.path.join(settings.folder, name)
        self._places = _places(settings.root)
        self._files: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        self._outer = os.environ.get(_INSIDE)
        SessionRecord.current = self
        os.environ[_INSIDE] = settings.folder
        append(_marker(settings, os.getpid()), "")
        self.write("began", runner=runner)

    def write(self, kind: str, **fields: Any) -> None:
        append(self._path, dumps({"type": kind, **fields}) + "\n")

    def test(self, test: dict[str, Any], outcome: str, message: str = "") -> None:
        self.write("test", test={**test, "outcome": outcome, "message": self.brief(message)})

    def subtests(self, parent: dict[str, Any], found: list[tuple[str, str, str]]) -> list[str]:
        """Record each label, outcome and message, and give their ids."""
        ids = []
        for label, outcome, message in found[:MAX_SUBTESTS]:
            label = self.stable(label)
            ids.append(self.unique(f"{parent['id']} {label}"))
            case = f"{parent.get('case', '')} {label}".strip()
            self.test({**parent, "id": ids[-1], "case": case}, outcome, message)
        return ids

    def load_error(self, path: str, message: str) -> None:
        self.write("load_error", path=path, message=self.brief(message))

    def close(self) -> None:
        """A runner that starts after this is the check's next one, and no test's."""
        SessionRecord.current = None
        if self.settings.tracer:
            self.settings.tracer.check()
        with contextlib.suppress(OSError):
            os.unlink(_marker(self.settings, os.getpid()))
        os.environ.pop(_INSIDE, None)
        if self._outer:
            os.environ[_INSIDE] = self._outer

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """A fault of the probe's becomes a note, and never a test's failure."""
        try:
            yield
        except Exception as error:
            self.write("fault", message=self.brief(describe(error)))

    def file(self, path: object) -> str:
        """From the check's folder. An installed package's file is from its site-packages."""
        text = str(path or "")
        if text and text not in self._files:
            _, installed, inner = text.rpartition("/site-packages/")
            self._files[text] = inner if installed else os.path.relpath(text, self.settings.root)
        return self._files.get(text, "")

    def stable(self, text: str) -> str:
        """Without what differs from one run, or one copy of the project, to the next."""
        for place, name in self._places:
            if place in text:
                text = re.sub(re.escape(place) + r"(?![\w-])", name, text)
        return _ADDRESS.sub("0x", text).encode(errors="backslashreplace").decode()

    def unique(self, name: str) -> str:
        count = self._counts[name] = self._counts.get(name, 0) + 1
        return name if count == 1 else f"{name} #{count}"

    def brief(self, message: str) -> str:
        lines = [line.strip() for line in message[:5000].splitlines() if line.strip()]
        return self.stable("\n".join(lines[:2]))[:_MESSAGE_CHARACTERS]


def begin(runner: str, settings: ProbeSettings) -> SessionRecord | None:
    """None for a runner that is not the check's own."""
    with contextlib.suppress(Exception):
        return None if _is_nested(settings) else SessionRecord(runner, settings)
    return None


def _is_nested(settings: ProbeSettings) -> bool:
    """Whether a test started this runner. It may have done so with any environment."""
    if SessionRecord.current or os.environ.get(_INSIDE) == settings.folder:
        return True
    process = os.getppid()
    while process > 1:
        if os.path.exists(_marker(settings, process)):
            return True
        try:
            with open(f"/proc/{process}/stat", "rb") as file:
                process = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, ValueError, IndexError):
            break
    return False


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _marker(settings: ProbeSettings, process: int) -> str:
    return os.path.join(settings.folder, f"running-{process}")


def _places(root: str) -> list[tuple[str, str]]:
    places = [(root, ".")]
    above = root
    while above != "/" and not os.path.exists(os.path.join(above, ".git")):
        above = os.path.dirname(above)
    if above != root:
        places.append((above, os.path.relpath(above, root)))
    if sys.prefix != sys.base_prefix and sys.prefix != root:
        places.append((sys.prefix, "$VIRTUAL_ENV"))
    if os.environ.get("TMPDIR", "").rstrip("/") not in ("", "/tmp"):
        places.append((os.environ["TMPDIR"].rstrip("/"), "$TMPDIR"))
    return sorted((each for each in places if each[0] != "/"), key=lambda each: -len(each[0]))
