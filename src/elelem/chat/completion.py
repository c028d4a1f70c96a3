"""Completion of commands, their arguments, @paths and, on Tab, any path."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from elelem.engine.log import note
from elelem.host.text import one_line

if TYPE_CHECKING:
    from elelem.host.session import Session

OFFERED = 20
_FILES_SEARCHED = 50_000
_LISTING_SECONDS = 10
_LAST_WORD = re.compile(r'(?:^|(?<=\s))(?:@"[^"]*|(?:\\ |\S)*)\Z')


class Completions(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._files: tuple[float, str, list[str]] = (0, "", [])

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterable[Completion]:
        try:
            return list(self._complete(document.text_before_cursor, complete_event))
        except Exception as error:  # a plugin's completions must not take the input line down
            note("completion_failed", str(error), error)
            return []

    def _complete(self, text: str, event: CompleteEvent) -> Iterator[Completion]:
        commands = self._session.commands
        if re.fullmatch(r"/[^\s/]*", text):
            for each in commands:
                if each.name.startswith(text[1:].lower()):
                    meta = one_line(each.description)
                    yield Completion(f"/{each.name}", -len(text), display_meta=meta)
            return
        name, _, rest = text.partition(" ")
        command = commands.get(name) if name.startswith("/") else None
        if choices := command.complete(rest.lstrip()) if command else []:
            yield from (Completion(c, -len(rest.lstrip())) for c in choices if c.isprintable())
            return
        found = _LAST_WORD.search(text[-1000:])
        word = found[0] if found else ""
        if word.startswith("@"):
            for path in self._paths(word[1:].removeprefix('"').replace("\\ ", " "), anywhere=True):
                closing = "" if path.endswith("/") else '"'
                spelt = f'@"{path}{closing}' if " " in path else f"@{path}"
                yield Completion(spelt, -len(word), display=path)
        elif event.completion_requested:
            yield from (Completion(path, -len(word)) for path in self._paths(word, anywhere=False))

    def _paths(self, typed: str, *, anywhere: bool) -> list[str]:
        start = os.path.basename(typed)
        folder = typed.removesuffix(start)
        try:
            with os.scandir(self._session.workspace.cwd / os.path.expanduser(folder)) as entries:
                paths = sorted(
                    folder + entry.name + "/" * entry.is_dir()
                    for entry in entries
                    if entry.name.lower().startswith(start.lower())
                    if start or not entry.name.startswith(".")
                )
        except OSError:
            paths = []
        if anywhere and start and len(paths) < OFFERED:
            wanted, below = typed.lower(), tuple(paths)
            others = (p for p in self._project() if wanted in p.lower() and not p.startswith(below))
            paths += sorted(others, key=lambda p: (wanted not in p.rpartition("/")[2], len(p)))
        return list(islice(filter(str.isprintable, paths), OFFERED))

    def _project(self) -> list[str]:
        from elelem.workspace.ignore import walk

        cwd = self._session.workspace.cwd
        expires, listed, paths = self._files
        if listed != str(cwd) or time.monotonic() > expires:
            above = os.path.join(cwd, "")
            paths = [str(path).removeprefix(above) for path in islice(walk(cwd), _FILES_SEARCHED)]
            self._files = time.monotonic() + _LISTING_SECONDS, str(cwd), paths
        return paths
