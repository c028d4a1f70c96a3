"""What one run of the check is asked to report, and the folder in which it does so."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from elelem.workspace.disk import parent_of, read_if_regular
from elelem.workspace.writing.whole import create

MAX_REPORT_BYTES = 256 << 20


class Watch(Struct, frozen=True, kw_only=True):
    """`thorough` runs every test that can be run, even if the check stops at a first failure.

    A test that fails is run again, to see whether it is flaky, and so are those in `repeat`,
    unless `retries` is off.
    `lines` are the changed lines of which to say whether they ran.
    With `locate`, Python's tests run once more after a failure, to see which lines they run.
    With a `takeover`, which is JSON, they are only loaded, and then used as it orders.
    """

    thorough: bool = False
    retries: bool = True
    repeat: frozenset[str] = frozenset()
    lines: dict[str, tuple[int, ...]] = {}
    locate: bool = False
    takeover: bytes = b""

    def run_settings(self) -> dict[str, object]:
        """What every probe is told, whatever its language."""
        return {"thorough": self.thorough, "retries": self.retries, "repeat": sorted(self.repeat)}


class Probe:
    """`root` is where the check runs. It can write to `folder`, so nothing there is trusted."""

    def __init__(self, command: str, root: Path, folder: Path, watch: Watch) -> None:
        self.command, self.root, self.folder, self.watch = command, root, folder, watch
        self._lines: list[str] = []

    def write(self, path: Path, content: str | bytes, *, executable: bool = False) -> None:
        """Make a file in `folder`. A command that is still running may have put a link there."""
        create(path, os.fsencode(content), 0o755 if executable else 0o644)

    def make_folder(self, path: Path) -> None:
        with parent_of(path, create=True) as (parent, name):
            os.mkdir(name, dir_fd=parent)

    def set(self, name: str, value: str) -> None:
        self._lines.append(f"export {name}={shlex.quote(value)}")

    def prepend(self, name: str, value: str, separator: str) -> None:
        """Put `value` before what the variable holds in the sandbox, if it holds anything."""
        self._lines.append(f'export {name}={shlex.quote(value)}"${{{name}:+{separator}${name}}}"')

    def run_first(self, line: str) -> None:
        """A line for the check's own shell, before the command."""
        self._lines.append(line)

    def wrapped_command(self) -> str:
        """On the same line, so that the shell's errors keep their line numbers."""
        script = self.folder / "environment.sh"
        self.write(script, "\n".join([*self._lines, ""]))
        return f". {shlex.quote(str(script))}; {self.command}"

    def reports(self, pattern: str) -> Iterator[bytes]:
        """The content of each regular file in `folder` that matches. No link is followed."""
        for path in sorted(self.folder.glob(pattern)):
            if (content := read_report(path)) is not None:
                yield content

    def relative(self, path: str) -> str:
        """A path that a runner gave, as results hold it."""
        return os.path.relpath(os.path.join(self.root, path), self.root)


def reads_variable(name: str, script: str) -> bool:
    """Then it may act otherwise once the variable is set, as make does for `NAME ?= value`."""
    return bool(re.search(rf"\$[{{(]?{name}\b|\b{name}\s*\?=|\bifn?def {name}\b", script))


def read_report(real: Path) -> bytes | None:
    return read_if_regular(real, MAX_REPORT_BYTES)
