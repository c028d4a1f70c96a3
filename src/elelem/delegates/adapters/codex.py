"""Codex. It edits and runs commands: in elelem's sandbox, or in its own if that is off."""

import json
import re
from collections.abc import Mapping

from elelem.delegates.agent import Job
from elelem.delegates.command_line import CommandLineAgent, Event, Transcript, amount
from elelem.delegates.connection import Connection, of_provider
from elelem.delegates.home_files import HomeFiles

_SHELL_WRAPPER = re.compile(r"\S*sh -l?c (['\"]?)(.*)\1", re.DOTALL)
_SETTINGS = "*.toml *.md hooks.json hooks plugins prompts rules skills/[!.]*"
_KEY_SETTING = r"""(?:env_key|bearer_token_env_var)\s*=\s*["'](\w+)"""
_HEADER_TABLE = r"env_http_headers(?:\s*=\s*\{([^}]*)|\]([^\[]*))"


class CodexTranscript(Transcript):
    def event(self, event: Event) -> None:
        match event:
            # Other `error` events are notices of a retry. Only turn.failed is final.
            case {"type": "error", "message": str(message)} if "status 401" in message:
                reason = message.partition("401")[2].partition(", url: ")[0].strip()
                self.error, self.unauthorized = f"its key or login was refused: {reason}", True
            case {"type": "turn.failed"}:
                self.error = _reason(event.get("error")) or "its turn failed"
            case {"type": "turn.completed"}:
                self.finished = self.has_answered = True
                names = ("input_tokens", "output_tokens", "cached_input_tokens")
                self.spend(*(amount(event, "usage", name) for name in names))
            case {"type": "item.started", "item": {"command": str(command)}}:
                wrapped = _SHELL_WRAPPER.fullmatch(command)
                self.job.note("run", wrapped[2] if wrapped else command)
            case {"type": "item.completed", "item": item}:
                self._completed(item)

    def _completed(self, item: object) -> None:
        match item:
            case {"type": "agent_message", "text": str(text)}:
                self.summary = text
            case {"type": "file_change", "changes": [*changes], "status": status}:
                for change in changes:
                    match change:
                        case {"path": str(path)} if status == "completed":
                            self.wrote(path)
                        case {"path": str(path)}:
                            self.refused(path)

    def stderr_line(self, text: str) -> None:
        super().stderr_line(text)
        if "patch rejected" in text:  # there is no event for this
            self.refused(f"a patch ({text.partition('patch rejected')[2].strip(': ')})")


def _reason(error: object) -> str:
    """The message, which may be the service's JSON reply in a string."""
    match error:
        case {"message": str(message)}:
            try:
                return _reason(json.loads(message)["error"]) or message
            except (ValueError, TypeError, KeyError, RecursionError):
                return message
    return ""


class Codex(CommandLineAgent):
    name = "codex"
    program = "codex"
    model_variable = "CODE_CODEX_MODEL"
    config_files = (".codex",)
    litter = (".agents/", ".aws/", ".codex/", ".git/")  # mount points, while a command runs
    transcript = CodexTranscript
    home = HomeFiles(
        settings=tuple(f".codex/{name}" for name in _SETTINGS.split()),
        logins=(".codex/auth.json",),
        sessions=(".codex/sessions/*/*/*/*.jsonl",),
        moved_by={".codex": "CODEX_HOME"},
    )

    def connection(self, env: Mapping[str, str], settings: str) -> Connection:
        names = re.findall(_KEY_SETTING, settings)
        for table in re.findall(_HEADER_TABLE, settings):
            names += re.findall(r"""=\s*["'](\w+)""", "".join(table))
        chosen = re.findall(r"""(?m)^\s*model_provider\s*=\s*["']([\w-]+)""", settings)
        providers = (of_provider(name, env) for name in chosen or ["openai"])
        return sum(providers, Connection(("CODEX_*", *names)))

    def arguments(self, job: Job) -> list[str]:
        # Its own sandbox cannot start inside ours.
        sandbox = "danger-full-access" if job.in_sandbox else "workspace-write"
        return ["exec", "--json", "--skip-git-repo-check", "--sandbox", sandbox, "-"]
