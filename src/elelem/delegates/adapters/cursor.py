"""Cursor's agent, from its documentation. It never gets --force, which allows every command."""

from collections.abc import Mapping

from elelem.delegates.agent import Job
from elelem.delegates.command_line import CommandLineAgent, Event, Transcript, amount
from elelem.delegates.connection import Connection
from elelem.delegates.home_files import HomeFiles

_EDITORS = ("editToolCall", "writeToolCall", "deleteToolCall")


class CursorTranscript(Transcript):
    def event(self, event: Event) -> None:
        match event:
            case {"type": "assistant", "message": {"content": [*_, {"text": str(text)}]}}:
                self.summary = text
            case {"type": "tool_call", "subtype": stage, "tool_call": dict(calls)}:
                for kind, call in calls.items():
                    self._tool(stage, kind, call)
            case {"type": "result"}:
                self.finished = self.has_answered = True
                everything = str(event.get("result") or "")  # all of its messages, run together
                self.summary = self.summary or everything
                if event.get("is_error"):
                    self.error = everything or "it reported an error"
                cached = amount(event, "usage", "cacheReadTokens")
                fresh = amount(event, "usage", "inputTokens")
                fresh += amount(event, "usage", "cacheWriteTokens")
                self.spend(fresh + cached, amount(event, "usage", "outputTokens"), cached)

    def _tool(self, stage: object, kind: str, call: object) -> None:
        match stage, call:
            case "started", {"args": {"path": str(path)}} if kind == "readToolCall":
                self.job.note("read", path)
            case "started", {"args": {"command": str(command)}} if kind == "shellToolCall":
                self.job.note("run", command)
            case "completed", {"result": dict(result)} if kind in _EDITORS:
                if "success" in result:
                    self.wrote(_path(call))
                elif "rejected" in result:
                    self.refused(_path(call))

    def stderr_line(self, text: str) -> None:
        super().stderr_line(text)
        if "Authentication required" in text:
            self.error, self.unauthorized = text.strip(), True


def _path(call: object) -> str:
    match call:
        case {"args": {"path": str(path)}}:
            return path
    return "a file"


class Cursor(CommandLineAgent):
    name = "cursor"
    program = "cursor-agent"  # `cursor` is the editor, and `agent` could be anything
    model_variable = "CODE_CURSOR_MODEL"
    config_files = (".cursor", ".claude")  # it runs Claude Code's hooks too
    transcript = CursorTranscript
    home = HomeFiles(
        settings=(".cursor/*.json", ".cursor/rules", ".config/cursor/*.json"),
        logins=(".config/cursor/auth.json",),
        moved_by={".cursor": "CURSOR_CONFIG_DIR"},
    )

    def connection(self, env: Mapping[str, str], settings: str) -> Connection:
        return Connection(("CURSOR_*",), ("*.cursor.sh", "cursor.com", "*.cursor.com"))

    def arguments(self, job: Job) -> list[str]:
        return ["-p", "--output-format", "stream-json", "--trust"]
