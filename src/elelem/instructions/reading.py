"""Reads instruction files and what they import, each text once."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from elelem.base import front_matter
from elelem.base.user_text import NotUtf8, read_user_text
from elelem.host.setup_folders import SetupItem, may_be_read
from elelem.instructions.imports import is_surely_a_path, mentions
from elelem.instructions.places import InstructionFile
from elelem.workspace import globs
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import Workspace

MAX_CHARACTERS = 64_000
MAX_TOTAL_CHARACTERS = 400_000
MAX_HOPS = 5


class _Skipped(Exception):
    """The text says why."""


class InstructionReader:
    """`items` tell what became of each file. A rule with `paths` waits for `rules_about`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._known: set[Path | str] = set()  # real paths, and texts
        self._room = MAX_TOTAL_CHARACTERS
        self._waiting: dict[InstructionFile, re.Pattern[str]] = {}
        self.items: list[SetupItem] = []

    def fork(self) -> InstructionReader:
        """One that leaves out what this has given so far."""
        fork = InstructionReader(self._workspace)
        fork._known, fork._waiting = set(self._known), dict(self._waiting)
        fork._room = self._room
        return fork

    def sections(self, files: Iterable[InstructionFile], *, is_due: bool = False) -> list[str]:
        """Each file's text under its name, followed by its imports', the nearest first."""
        sections = []
        for first in files:
            pending = deque([(first, 0)])
            while pending:
                file, hops = pending.popleft()
                if text := self._take(file, hops, is_due):
                    name = self._workspace.display(file.path)
                    sections.append(f"Instructions from {name}:\n{text}")
                    pending += [(each, hops + 1) for each in self._imports(file, text)]
        return sections

    @property
    def has_waiting_rules(self) -> bool:
        return bool(self._waiting)

    def rules_about(self, path: Path) -> list[str]:
        due = [file for file, paths in self._waiting.items() if paths.fullmatch(str(path))]
        for file in due:
            del self._waiting[file]
        return self.sections(due, is_due=True)

    def _take(self, file: InstructionFile, hops: int, is_due: bool) -> str:
        real, problem = Path(os.path.realpath(file.path)), ""
        what = "the import" if hops else "the rule" if file.rule_for else "the instructions"
        if real in self._known:
            return ""
        try:
            self._check(file, real, hops)
            text = read_user_text(real, "it", MAX_CHARACTERS + 1)
            if len(text) > MAX_CHARACTERS:
                text, problem = text[:MAX_CHARACTERS], f"was cut to {MAX_CHARACTERS:,} characters"
            if file.rule_for:
                fields, text = front_matter.split(text)
                if (paths := fields.items("paths")) and not is_due:
                    either = "|".join(map(globs.anywhere, paths))
                    start = re.escape(str(file.rule_for))
                    self._waiting[file] = re.compile(f"{start}/(?:{either})(?:/.*)?")
                    self.items.append(SetupItem(file.path, f"{what}, for {', '.join(paths)}"))
                    return ""
        except (_Skipped, NotUtf8, front_matter.BadFrontMatter, WorkspaceError) as error:
            text, problem = "", f"was skipped: {str(error).rstrip('.')}"
        except OSError as error:
            text, problem = "", f"was skipped: {error.strerror}"
        self.items.append(SetupItem(file.path, what, problem))
        if not (text := text.strip()) or text in self._known:
            return ""
        self._known |= {real, text}
        self._room -= len(text)
        return text

    def _check(self, file: InstructionFile, real: Path, hops: int) -> None:
        workspace = self._workspace
        if file.limit and not real.is_relative_to(file.limit):
            raise _Skipped(f"it is {real}, which lies outside the repository")
        if file.limit:
            is_allowed = may_be_read(workspace, file.path) and not (
                hops and workspace.first_match(str(real), workspace.unsearched)  # an ask rule
            )
        else:  # the user's own Markdown may be in ~/.claude, which is otherwise closed
            is_allowed = real.suffix.lower() == ".md" or not (
                hops and workspace.is_read_denied(real)
            )
        if not is_allowed:
            raise _Skipped(f"it is {real}, which may not be read")
        if hops > MAX_HOPS:
            raise _Skipped(f"imports may nest only {MAX_HOPS} deep")
        if self._room <= 0:
            raise _Skipped(f"the instructions are over {MAX_TOTAL_CHARACTERS:,} characters in all")

    def _imports(self, file: InstructionFile, text: str) -> list[InstructionFile]:
        root, found = self._workspace.root, []
        # If the file is a link, its author may have meant either place.
        folders = file.path.parent, os.path.dirname(os.path.realpath(file.path))
        for spellings in mentions(text):
            paths = [
                Path(os.path.normpath(os.path.join(folder, os.path.expanduser(spelling))))
                for spelling in spellings
                for folder in folders
            ]
            if path := next(filter(os.path.isfile, paths), None):
                # What the user imports from a project is still the project's.
                is_projects = path.is_relative_to(root) and not Path.home().is_relative_to(root)
                found.append(InstructionFile(path, file.limit or (root if is_projects else None)))
            elif is_surely_a_path(spellings[-1]) and not os.path.isdir(paths[-1]):
                problem = f"imports {spellings[-1]}, which does not exist"
                self.items.append(SetupItem(file.path, "an import", problem))
        return found
