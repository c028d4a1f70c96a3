"""`${VAR}` in a server's entry, as Claude Code, Cursor and VS Code expand it."""

import os
import re
from pathlib import Path
from typing import Any

from elelem.base.secrets import random_words, secrets_in

_VARIABLE = r"\$\{(env:)?(\w+|/)(?::-((?:[^{}]|\{[^{}]*\})*))?\}"
_UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

# One word with a sign that no name has, or with digits among its letters.
_PASSWORD = r"""(?!.*://)(?![\[{])(?=\S*(?:[!"#$%&'<>^|]|[A-Za-z]\d+[A-Za-z]+\d))\S+"""


class Expansion:
    """Expands one entry, and notes which variables were `unset` and which gave `secrets`."""

    def __init__(self, root: Path) -> None:
        self.secrets: set[str] = set()
        self.unset: list[str] = []
        self._built_in = {
            "workspaceFolder": str(root),
            "workspaceRoot": str(root),
            "CLAUDE_PROJECT_DIR": str(root),
            "workspaceFolderBasename": root.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def of(self, value: Any, label: str = "") -> Any:
        """`label` is what the entry calls the value: its key, or the option before it."""
        if isinstance(value, dict):
            return {key: self.of(each, key) for key, each in value.items()}
        if isinstance(value, list | tuple):
            options = ("", *(each if re.fullmatch(r"-[\w-]+", each) else "" for each in value))
            return [self.of(each, option) for each, option in zip(value, options, strict=False)]
        if not isinstance(value, str):
            return value
        if "${input:" in value:
            raise ValueError("${input:...} is not supported, only ${VAR} from the environment")
        return re.sub(_VARIABLE, lambda found: self._fill(found, label), value)

    def _fill(self, found: re.Match[str], label: str) -> str:
        prefix, name, default = found.groups()
        if name in self._built_in:
            return self._built_in[name]
        if setting := os.environ.get(name):
            # As in `?api_key=${K}` or `Authorization: Basic ${K}`.
            before = found.string[max(found.start() - 100, 0) : found.start()]
            inline = re.findall(r"([\w-]+)(?:=|: ?(?:\w+ )?)$", before)
            self.secrets.update(_secrets_of(setting, name, label, *inline))
            return setting
        if default is not None:
            return str(self.of(default, label))
        if setting is None and name not in self.unset:
            self.unset.append(name)
        # Claude Code leaves it as written; `env:` is VS Code's, which leaves nothing.
        return found[0] if setting is None and not prefix else ""


def has_variable(text: str) -> bool:
    return bool(re.search(_VARIABLE, text))


def _secrets_of(value: str, *names: str) -> list[str]:
    found = list(secrets_in(dict.fromkeys(filter(None, names), value)).values())
    is_an_id = re.search(r"(?i)(?<!session)_(?:id|sha)$", names[0])
    looks_secret = random_words(value) or re.search(_UUID, value) or re.fullmatch(_PASSWORD, value)
    if looks_secret and not is_an_id:
        found.append(value)
    return found
