"""Claude Code. It may edit and use simple file commands; other commands it refuses itself."""

import re
from collections.abc import Mapping

from elelem.delegates.agent import Job
from elelem.delegates.command_line import CommandLineAgent, Event, Transcript, amount
from elelem.delegates.connection import Connection, of_provider
from elelem.delegates.home_files import HomeFiles

_EDITORS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_SETTINGS = "settings*.json *.md *.sh *.py agents commands hooks output-styles plugins rules skills"
_HOSTS = ("api.anthropic.com", "console.anthropic.com", "platform.claude.com", "claude.ai")
_NO_SANDBOX_OF_ITS_OWN = '{"sandbox":{"enabled":false}}'  # it cannot start inside ours


class ClaudeTranscript(Transcript):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._edits: dict[str, str] = {}  # call id -> path; a write counts once it has worked
        self._worked: set[str] = set()

    def event(self, event: Event) -> None:
        match event:
            case {"type": "system", "subtype": "api_retry", "error": "authentication_failed"}:
                self.error, self.unauthorized = "its key or login was refused", True
            case {"type": "assistant" | "user", "message": {"content": [*blocks]}}:
                self.has_answered = False  # a background task can wake it for another turn
                for block in blocks:
                    if isinstance(block, dict):
                        self._block(block)
                if event.get("error") == "authentication_failed":
                    self.error, self.unauthorized = self.summary or "it is not logged in", True
            case {"type": "result"}:
                self._result(event)

    def _block(self, block: Event) -> None:
        match block:
            case {"type": "text", "text": str(text)}:
                self.summary = text
            case {"type": "tool_use", "name": "Read", "input": {"file_path": str(path)}}:
                self.job.note("read", path)
            case {"type": "tool_use", "name": "Bash", "input": {"command": str(command)}}:
                self.job.note("run", command)
            case {"type": "tool_use", "id": str(call), "name": name, "input": input}:
                if name in _EDITORS:
                    self._edits[call] = _path(input)
            case {"type": "tool_result", "tool_use_id": str(call)} if call in self._edits:
                if not block.get("is_error"):
                    self.wrote(self._edits[call])
                    self._worked.add(call)

    def _result(self, result: Event) -> None:
        self.finished = self.has_answered = True
        text = result.get("result")
        self.summary = text if isinstance(text, str) else self.summary
        failed = result.get("is_error")  # the subtype says "success" even then
        self.error = (self.summary or str(result.get("subtype"))) if failed else ""
        cached = amount(result, "usage", "cache_read_input_tokens")
        fresh = amount(result, "usage", "input_tokens")
        fresh += amount(result, "usage", "cache_creation_input_tokens")
        output = amount(result, "usage", "output_tokens")
        if (cost := result.get("total_cost_usd")) is not None:
            self.cost = 0  # each result has its own tokens, but the cost of the whole run so far
        self.spend(fresh + cached, output, cached, cost)

        # Only this list tells a refused edit from one that merely did not match.
        last_edit = {path: call for call, path in self._edits.items()}
        denials = result.get("permission_denials")
        for denial in denials if isinstance(denials, list) else ():
            if isinstance(denial, dict) and denial.get("tool_name") in _EDITORS:
                path = _path(denial.get("tool_input"))
                if last_edit.get(path) not in self._worked:
                    self.refused(path)


def _path(input: object) -> str:
    match input:
        case {"file_path": str(path)} | {"notebook_path": str(path)}:
            return path
    return "a file"


class ClaudeCode(CommandLineAgent):
    name = "claude-code"
    program = "claude"
    model_variable = "CODE_CLAUDE_MODEL"
    config_files = (".claude", ".mcp.json")
    transcript = ClaudeTranscript
    home = HomeFiles(
        settings=(".claude.json", *(f".claude/{name}" for name in _SETTINGS.split())),
        logins=(".claude/.credentials.json",),
        sessions=(".claude/projects/*/*.jsonl",),
        moved_by={".claude": "CLAUDE_CONFIG_DIR", ".claude.json": "CLAUDE_CONFIG_DIR/.claude.json"},
    )

    def connection(self, env: Mapping[str, str], settings: str) -> Connection:
        found = Connection(("ANTHROPIC_*", "CLAUDE_*"), _HOSTS)
        for cloud in ("bedrock", "vertex"):
            switch = f"CLAUDE_CODE_USE_{cloud.upper()}"
            in_settings = re.search(rf'"{switch}"\s*:\s*"?(1|true)', settings)
            if in_settings or env.get(switch, "").lower() in ("1", "true"):
                found += of_provider(cloud, env)
        return found

    def arguments(self, job: Job) -> list[str]:
        events = ["--output-format", "stream-json", "--verbose"]
        settings = ["--settings", _NO_SANDBOX_OF_ITS_OWN] if job.in_sandbox else []
        return ["-p", *events, "--permission-mode", "acceptEdits", *settings]
