"""The filter on prompts and tools' results: it looks for secrets, and then blanks them."""

import re
from collections.abc import Iterable
from pathlib import Path

from elelem.base import secrets
from elelem.base.threads import call_off_loop
from elelem.workspace.secret_files import SecretFiles, secrets_of
from elelem.workspace.shell import Shell

DENIED_DIFF = "[the changes of a file that is denied to reading]"
_DIFF = (
    r'(?m)^diff --git (?=.*+\n)"?a/(.+?)"? "?b/(.+?)"?\n'
    r"(?s:.*?)(?=^diff --git |^commit [0-9a-f]{7}|\Z)"  # a repeated group would fill memory
)
_HUNKS = r"(?ms)^@@ .*?(?:\n(?![-+ \\@])|\Z)"


class SecretFilter:
    def __init__(self, shell: Shell, redact: secrets.Redactor) -> None:
        self._shell, self._redact = shell, redact
        self._files = SecretFiles(shell.workspace)

    def look_around(self, paths: Iterable[Path] = ()) -> None:
        self._files.look_around(map(str, paths))

    def survey(self) -> None:
        self._files.survey()

    def for_a_prompt(self, text: str) -> str:
        """A mention or a pipe may have brought in any file."""
        if "@" in text or "=" in text or "\n" in text:
            self._files.survey()
        self.look_around()
        return self(text)

    async def for_the_users_command(self, command: str, output: str) -> str:
        await self.before_a_call((), may_see_all=True)
        output = await self.after_a_command(command, output)
        self.learn_from_unconfined(output)
        return self(output)

    def learn_from_unconfined(self, output: str) -> None:
        """A command outside the sandbox may have printed credentials from anywhere."""
        named = secrets_of(output, is_denied=False).values()
        secrets.learn_in_passing(value for value in named if secrets.random_words(value))

    def __call__(self, text: str) -> str:
        """For text from outside the model, in which a key may also be known by its shape."""
        secrets.learn_by_shape(text)
        return self._redact(self._without_denied_diffs(text))

    async def before_a_call(self, paths: Iterable[Path], *, may_see_all: bool) -> None:
        """Before, since a command may print a file and then remove it."""
        if may_see_all and not self._files.is_surveyed:
            await call_off_loop(self._files.survey)
        self.look_around(paths)

    async def after_a_command(self, command: str, output: str) -> str:
        """Learns what it may have printed. Returns its output, less denied files from git."""
        for path in self._shell.denied_files():
            self._files.learn_from(path)
        self.look_around()
        if not _may_print_history(command):
            return output
        if not self._files.knows_history:
            await call_off_loop(self._files.learn_history)
        if not (versions := self._files.denied_versions):
            return output
        from elelem.workspace.secret_history import without_denied

        return without_denied(output, command, versions, self._shell.workspace)

    def _without_denied_diffs(self, text: str) -> str:
        if "diff --git " not in text:
            return text
        workspace = self._shell.workspace
        top = next(iter(workspace.with_commands.repository()), workspace.root)

        def section(found: re.Match[str]) -> str:
            if not any(workspace.is_read_denied(top / name) for name in found.group(1, 2)):
                return found[0]
            return re.sub(_HUNKS, DENIED_DIFF + "\n", found[0])

        return re.sub(_DIFF, section, text)


def _may_print_history(command: str) -> bool:
    return bool(re.search(r"\bgit\b(?! +(?:status|add|commit|branch|init)\b)", command))
