"""Aider. It prints plain text, mixed with the model's words, and exits 0 whatever happens."""

import collections
import os
import re
from collections.abc import Mapping

from elelem.base.folders import repository_top
from elelem.delegates.agent import Job, Report
from elelem.delegates.command_line import CommandLineAgent, Transcript
from elelem.delegates.connection import Connection, of_providers
from elelem.delegates.home_files import HomeFiles, text_of

_NUMBER = r"(\d{1,12}(?:\.\d{1,12})?)"
_TOKENS = re.compile(_NUMBER + r"(k?) (sent|received|cache hit)")
_COST = re.compile(rf"Cost: \${_NUMBER} message")
_API_FAILURE = re.compile(r"litellm\.\w+(Error|Timeout)\b|litellm\.Timeout\b")
_EDIT_FAILURE = re.compile(r"The LLM did not conform to the edit format|Only \d+ reflections all")
_BANNER = re.compile(r"Aider v\d|(Main model|Weak model|Editor model|Model|Git repo|Repo-map): ")
_NO_KEY = "No LLM model was specified and no API keys were provided"
_BAD_KEY = "The API provider is not able to authenticate you."
# --yes-always is its only way to accept an edit, so whatever else it would accept is off.
# So is its lint, whose `python -m flake8` would run a project's own flake8.py.
_SWITCHED_OFF = """
    auto-commits dirty-commits gitignore pretty fancy-input detect-urls suggest-shell-commands
    show-model-warnings check-update show-release-notes analytics auto-lint
"""
_MODEL_SETTING = r"""(?m)^(?:weak-|editor-)?model:\s*["']?([^\s"']+)"""
_ASSIGNMENT = r"""(?m)^\s*(?:export\s+)?(\w+)\s*=\s*["']?([^\s"']*)"""


class AiderTranscript(Transcript):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._prose: collections.deque[str] = collections.deque(maxlen=40)
        self._in_code = self._started = False
        self._api_error = self._edit_error = ""
        self._in_chat: set[str] = set()

    def line(self, text: str) -> None:
        text = text.strip()[:2000]
        if text.startswith("Tokens: ") and (counts := _TOKENS.findall(text)):
            tokens = {kind: float(n) * (1000 if k else 1) for n, k, kind in counts}
            self.spend(*(tokens.get(kind, 0) for kind in ("sent", "received", "cache hit")))
            # A reply has ended, so an earlier failure was retried, or was the model's own words.
            self.summary, self._api_error = "\n".join(self._prose), ""
            self._prose.clear()
            self.finished, self._in_code = True, False
        if text.startswith(("Tokens: ", "Cost: ")):
            if cost := _COST.search(text):
                self.spend(0, 0, cost=float(cost[1]))
        elif _API_FAILURE.match(text):
            self._api_error = text
        elif text.startswith("```"):
            self._in_code = not self._in_code
            if self._prose and re.fullmatch(r"\S*[./]\w+", self._prose[-1]):  # a new file's name
                self._prose.pop()
        elif self._in_code or not text:
            pass
        elif _BANNER.match(text):
            self._started = True
            self._prose.clear()
        elif text.startswith(_NO_KEY) and not self._started:  # next it would wait for a login
            self.error, self.unauthorized = text, True
        elif text.startswith(_BAD_KEY) and self._api_error:
            self.unauthorized = True
        elif text.startswith("Applied edit to "):
            self._edit_error, self.finished = "", True
            self.wrote(text.removeprefix("Applied edit to "))
        elif _EDIT_FAILURE.match(text):
            self._edit_error = text
        elif os.path.isfile(os.path.join(self.job.folder, text)):  # a file that joins the chat
            if text not in self._in_chat:
                self._in_chat.add(text)
                self.job.note("read", text)
        else:
            self._prose.append(text)

    def report(self, status: int) -> Report:
        self.error = self.error or self._api_error or self._edit_error
        self.summary = "" if self._edit_error else self.summary  # it is Aider's complaint
        self.unauthorized |= self._api_error.startswith("litellm.AuthenticationError")
        if not self.finished:  # its complaints are on standard output
            for line in self._prose:
                self.stderr_line(line)
        return super().report(status)


class Aider(CommandLineAgent):
    name = "aider"
    program = "aider"
    model_variable = "CODE_AIDER_MODEL"
    # It takes any of its options, a test command or a base URL say, from .env too.
    config_files = (".aider.conf.yml", ".aider.model.settings.yml", ".env")
    litter = (".aider.tags.cache.v*", ".aider.chat.history.md", ".aider.input.history")
    transcript = AiderTranscript
    home: HomeFiles = HomeFiles(
        settings=(
            *(".aider.conf.yml", ".aider.model.*", ".aider/*.json"),
            *(".aider/caches/model_prices_*", ".aider/oauth-keys.env"),
        )
    )

    def connection(self, env: Mapping[str, str], settings: str) -> Connection:
        names = ("AIDER_MODEL", "AIDER_WEAK_MODEL", "AIDER_EDITOR_MODEL")
        models = [self.model(env) or "", *(env.get(name, "") for name in names)]
        models += re.findall(_MODEL_SETTING, settings)
        return Connection(("AIDER_*",)) + of_providers(models, env)

    def arguments(self, job: Job) -> list[str]:
        off = _SWITCHED_OFF.split()
        if repository_top(job.folder) is None:
            off.append("git")  # or it would create a repository
        return [
            *("--message-file", "/dev/stdin", "--yes-always"),
            *(f"--no-{feature}" for feature in off),
            *("--chat-history-file", os.devnull, "--input-history-file", os.devnull),
        ]

    def environment(self, job: Job) -> Mapping[str, str]:
        # It reads these files itself, but only its own part of them is let into the sandbox.
        files = self.home.find((".aider/oauth-keys.env", ".env"), job.env)
        stored = dict(re.findall(_ASSIGNMENT, "\n".join(text_of(real) for _, real in files)))
        everything = {**stored, **job.env}
        settings = self.settings_text(self.home, everything, job.folder)
        env = {**self.connection(everything, settings).own(stored), **job.env}
        # Lines must not wrap, nor wait in a buffer, and its offers to open a page go nowhere.
        env |= {"COLUMNS": "1000", "PYTHONUNBUFFERED": "1", "BROWSER": "true"}
        # It commits nothing, but if git has no identity it writes one into .git/config.
        identity = "'user.name=aider' 'user.email=aider@localhost'"
        env["GIT_CONFIG_PARAMETERS"] = f"{identity} {env.get('GIT_CONFIG_PARAMETERS', '')}".strip()
        return env
