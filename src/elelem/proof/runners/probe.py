"""What one run of the check is asked to report, and the folder in which it does so."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from elelem.workspace.disk import open_file

MAX_REPORT_BYTES = 256 << 20


class Watch(Struct, frozen=True, kw_only=True):
    """`thorough` runs every test that can be run, even if the check stops at a first failure.

    A test that fails is run again, to see whether it is flaky, and so are those in `repeat`,
    unless `retries` is off.
    `lines` are the changed lines of which to say whether they ran.
    """

    thorough: bool = False
    retries: bool = True
    repeat: frozenset[str] = frozenset()
    lines: dict[str, tuple[int, ...]] = {}


class Probe:
    """`root` is where the check runs. It can write to `folder`, so nothing there is trusted."""

    def __init__(self, command: str, root: Path, folder: Path, watch: Watch) -> None:
        self.command, self.root, self.folder, self.watch = command, root, folder, watch
        self._lines: list[str] = []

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
        script.write_bytes(os.fsencode("\n".join([*self._lines, ""])))
        return f". {shlex.quote(str(script))}; {self.command}"

    def reports(self, pattern: str) -> Iterator[bytes]:
        """The content of each regular file in `folder` that matches. No link is followed."""
        for path in sorted(self.folder.glob(pattern)):
            if (content := read_report(path)) is not None:
                yield content

    def relative(self, path: str) -> str:
        """A path that a runner gave, as results hold it."""
        return os.path.relpath(os.path.join(self.root, path), self.root)


def read_report(real: Path) -> bytes | None:
    """None for a link, a pipe, a file past the limit, or one that is gone."""
    try:
        with open_file(real) as (descriptor, size), open(descriptor, "rb", closefd=False) as file:
            return file.read() if size <= MAX_REPORT_BYTES else None
    except OSError:
        return None
