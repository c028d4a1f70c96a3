"""Gets instruction files to a Session's model: in the system prompt, or with a tool's result."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from elelem.host.events import Notice
from elelem.instructions.places import InstructionFile, project_files, subfolders_files, users_files

if TYPE_CHECKING:
    from elelem.engine.messages import Message, ToolCall
    from elelem.host.session import Session
    from elelem.host.toolbox import EditableResult
    from elelem.instructions.reading import InstructionReader


class SessionInstructions:
    """A subfolder's file, or a rule for some paths, comes with a result from there.

    In the system prompt it would move the cached prefix. It is left out if the history has it.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._after_users: InstructionReader | None = None
        self._for_prompt: InstructionReader | None = None
        self._for_results: InstructionReader | None = None
        self._history: list[Message] = []
        self._visited: set[str] = set()  # this only saves looking again

    def users(self) -> str:
        host, self._for_prompt = self._session.host, None
        root = self._session.workspace.root
        text = self._in_prompt(users_files(host.user_dir.parent, root) if host.user_dirs else [])
        self._after_users = self._for_prompt
        return text

    def projects(self) -> str:
        """Without what `users` last gave."""
        self._for_prompt = self._after_users and self._after_users.fork()
        return self._in_prompt(project_files(self._session.workspace.root))

    def look_again(self) -> None:
        self._visited.clear()
        self._after_users = self._for_prompt = self._for_results = None

    def on_the_way(self, call: ToolCall, result: EditableResult) -> None:
        history = self._session.conversation.messages
        if history is not self._history:  # whatever takes messages out makes a new list
            self._history, self._for_results = history, None
            self._visited.clear()
        if not result.is_error:
            for path in self._paths_of(call):
                self._add_what_is_due(path, result)

    def _paths_of(self, call: ToolCall) -> list[str]:
        session = self._session
        if call.name not in ("apply_patch", "shell"):
            name = "." if call.name == "cd" else str(call.arguments.get("path", ""))
            return [os.path.join(session.workspace.cwd, name)]
        entry = session.toolbox.get(call.name)
        if not entry or (call.name == "shell" and "*** Begin Patch" not in str(call.arguments)):
            return []
        return list(map(str, entry.access(call.arguments).paths))

    def _add_what_is_due(self, path: str, result: EditableResult) -> None:
        workspace, history = self._session.workspace, self._history
        files = self._newly_reached(os.path.dirname(path))
        known = self._for_results or self._for_prompt
        if not (files or (known and known.has_waiting_rules)):
            return
        reader = self._for_results = self._for_results or (known or self._reader()).fork()
        for text in reader.sections(files) + reader.rules_about(workspace.resolve(path)):
            if not any(message.role == "tool" and text in message.text for message in history):
                result.text = "\n\n".join(filter(None, (result.text, text)))
        self._warn(reader)

    def _newly_reached(self, place: str) -> list[InstructionFile]:
        if place in self._visited:
            return []
        workspace, files = self._session.workspace, []
        real = workspace.resolve(place)
        for folder in reversed([real, *real.parents]):
            if str(folder) not in self._visited and workspace.root in folder.parents:
                self._visited.add(str(folder))
                files += subfolders_files(folder, workspace.root)
        self._visited.add(place)
        return files

    def _in_prompt(self, files: list[InstructionFile]) -> str:
        if not files:
            return ""
        reader = self._for_prompt = self._for_prompt or self._reader()
        text = "\n\n".join(reader.sections(files))
        self._warn(reader)
        return text

    def _reader(self) -> InstructionReader:
        from elelem.instructions.reading import InstructionReader

        return InstructionReader(self._session.workspace)

    def _warn(self, reader: InstructionReader) -> None:
        session = self._session
        told: set[str] = (session.parent or session).shared.setdefault("instructions.told", set())
        for item in reader.items:
            if item.problem and (text := f"{item.file} {item.problem}.") not in told:
                told.add(text)
                session.emit(Notice(text, "warning"))
        reader.items.clear()
