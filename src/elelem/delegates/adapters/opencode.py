"""OpenCode 1 and 2. It gets neither commands nor the web unless the user says."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from elelem.delegates.agent import DelegateError, Job
from elelem.delegates.command_line import CommandLineAgent, Event, Transcript, amount
from elelem.delegates.connection import Connection, of_providers
from elelem.delegates.home_files import HomeFiles, text_of

_EDITS_ONLY = '{"bash":"deny","webfetch":"deny","websearch":"deny"}'
_EDITORS = ("edit", "write", "multiedit", "apply_patch", "patch")
_REFUSALS = ("rejected permission", "specified a rule", "ermission denied", "EACCES", "EROFS")
_RENAMED_IN_2 = {"bash": "shell", "task": "subagent", "write": "edit", "patch": "edit"}
_DATA = ".local/share/opencode"


class OpenCodeTranscript(Transcript):
    def event(self, event: Event) -> None:
        match event:
            case {"type": "text", "part": {"text": str(text)}}:
                self.summary = text
            case {"type": "step_start"}:
                self.has_answered = False
            case {"type": "tool_use", "part": {"tool": tool, "state": dict(state)}}:
                self._tool(tool, state)
            case {"type": "step_finish", "part": dict(part)}:
                self.finished = part.get("reason") == "stop"  # there is no result event
                self.has_answered = self.finished
                cached = amount(part, "tokens", "cache", "read")
                fresh = amount(part, "tokens", "input") + amount(part, "tokens", "cache", "write")
                output = amount(part, "tokens", "output") + amount(part, "tokens", "reasoning")
                self.spend(fresh + cached, output, cached, part.get("cost"))
            case {"type": "error", "error": {"data": {"message": str(message)}}}:
                self.error = message or "it reported an error"
                status = amount(event, "error", "data", "statusCode")
                if status == 401 or event["error"].get("name") == "ProviderAuthError":
                    self.error, self.unauthorized = f"its key or login was refused: {message}", True
            case {"type": "error", "error": {"type": kind, "message": str(message)}}:
                self.error = message or "it reported an error"
                if kind == "provider.auth":
                    self.error, self.unauthorized = f"its key or login was refused: {message}", True
            case {"type": "error"}:
                self.error = str(event.get("error"))

    def _tool(self, tool: object, state: dict[object, object]) -> None:
        match state:
            case {"input": {"command": str(command)}} if tool in ("bash", "shell"):
                self.job.note("run", command)
            case {"status": "completed"} if tool == "read":
                for path in _paths(state):
                    self.job.note("read", path)
            case {"status": "completed"} if tool in _EDITORS:
                for path in _paths(state):
                    self.wrote(path)
            case {"error": str(error)} if tool in _EDITORS:
                if any(words in error for words in _REFUSALS):
                    for path in _paths(state) or ["a patch"]:
                        self.refused(path)


def _paths(state: object) -> list[str]:
    match state:
        case {"input": {"filePath": str(path)} | {"path": str(path)}}:
            return [path]
        case {"metadata": {"files": [*files]} | {"metadata": {"files": [*files]}}}:
            paths = (f.get("filePath") or f.get("file") for f in files if isinstance(f, dict))
            return [path for path in paths if isinstance(path, str)]
    return []


class OpenCode(CommandLineAgent):
    name = "opencode"
    program = "opencode"
    model_variable = "CODE_OPENCODE_MODEL"
    config_files = (".opencode", "opencode.json", "opencode.jsonc")
    litter = (".git/opencode",)
    transcript = OpenCodeTranscript
    home: HomeFiles = HomeFiles(
        settings=(".config/opencode/*", ".local/state/opencode/model.json", ".claude/CLAUDE.md"),
        logins=(f"{_DATA}/auth.json", f"{_DATA}/opencode.db"),
    )

    def connection(self, env: Mapping[str, str], settings: str) -> Connection:
        from elelem.delegates.logins import logins_in

        models = re.findall(r'model"\s*:\s*"([^"/]+)/', settings)
        recent = re.findall(r'"providerID"\s*:\s*"([^"]+)', settings)[:1]
        stored = text_of(self.home.place(f"{_DATA}/auth.json", env))
        logins = re.findall(r'"([\w-]+)"\s*:\s*\{', stored)
        logins += logins_in(self.home.place(f"{_DATA}/opencode.db", env))
        chosen = [model] if (model := self.model(env)) else models or recent or logins
        named = re.findall(r"\{env:(\w+)\}", settings)
        # Its list of models is needed to know any provider.
        own = Connection(("OPENCODE_*", *named), ("models.dev", "opencode.ai", "*.opencode.ai"))
        return own + of_providers(chosen, env)

    def settings_text(self, home: HomeFiles, env: Mapping[str, str], folder: Path) -> str:
        in_file = text_of(Path(env.get("OPENCODE_CONFIG", "")))
        given = env.get("OPENCODE_CONFIG_CONTENT", "")
        return "\n".join((super().settings_text(home, env, folder), in_file, given))

    def arguments(self, job: Job) -> list[str]:
        # Without a title it spends a request on making one up. Its folder is that of $PWD.
        return ["run", "--format", "json", "--title", "elelem"]

    def environment(self, job: Job) -> Mapping[str, str]:
        return {"OPENCODE_PERMISSION": _EDITS_ONLY, **job.env}

    async def prepare(self, job: Job) -> tuple[list[str], Mapping[str, str]]:
        arguments, env = await super().prepare(job)
        version = await self.version(job.env)
        if version is None:
            raise DelegateError("`opencode --version` gave no version; see that it runs")
        if int(version.partition(".")[0]) == 1:
            return arguments, env
        # Otherwise a background service does the work, with an environment of its own.
        return [*arguments, "--standalone"], {**env, "OPENCODE_CONFIG_CONTENT": _with_rules(env)}


def _with_rules(env: Mapping[str, str]) -> str:
    """Version 2 ignores OPENCODE_PERMISSION, and allows paths outside the project by default."""
    content = _json_object(env, "OPENCODE_CONFIG_CONTENT")
    by_tool = {"external_directory": "deny"} | _json_object(env, "OPENCODE_PERMISSION")
    rules = [
        {"action": _RENAMED_IN_2.get(tool, tool), "resource": resource, "effect": effect}
        for tool, given in by_tool.items()
        for resource, effect in (given if isinstance(given, dict) else {"*": given}).items()
    ]
    return json.dumps(content | {"permissions": [*content.get("permissions", ()), *rules]})


def _json_object(env: Mapping[str, str], name: str) -> Event:
    try:
        found = json.loads(env.get(name) or "{}")
    except ValueError:
        found = None
    if not isinstance(found, dict):
        raise DelegateError(f"{name} must be a JSON object, without comments; correct it")
    return found
