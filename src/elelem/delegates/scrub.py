"""Make an agent's words fit to keep and to show: no keys, no terminal controls, a bounded size."""

import re
from collections.abc import Mapping
from pathlib import Path

from elelem.base.secrets import Redactor, blank_key_shapes, learn_by_shape

_UNPRINTABLE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)
_LONGEST_KEY = 4096


class Scrubber:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._redact = Redactor(env)

    def text(self, text: str, limit: int) -> str:
        # Keys go before the cut, which could otherwise leave half of one.
        text = _UNPRINTABLE.sub("", text[: limit + _LONGEST_KEY])
        text = text.encode(errors="replace").decode()
        text = blank_key_shapes(self._redact(text)).strip()
        return text if len(text) <= limit else text[: limit - 1] + "…"

    def line(self, text: str, limit: int) -> str:
        return " ".join(self.text(text, limit).split())


def without_known_secrets(prompt: str, project: Path) -> str:
    """For what an agent is told: the task, and the lessons and check's output that come with it."""
    from elelem.workspace.paths import Workspace
    from elelem.workspace.secret_files import SecretFiles

    SecretFiles(Workspace(project)).look_around()
    learn_by_shape(prompt)
    return Redactor()(prompt)
