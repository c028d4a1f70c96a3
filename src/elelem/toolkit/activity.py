"""What the tools have done lately in one conversation. It is kept in memory only."""

import time
from collections import deque
from typing import TYPE_CHECKING

import msgspec

from elelem.workspace.paths import Workspace

if TYPE_CHECKING:
    from elelem.toolkit.placeholders import Mark

KEPT_COMMANDS = 100
SHOWN_COMMANDS = 10
SHOWN_FILE_OPERATIONS = 8
OUTPUT_END = 4_000  # characters kept from each end of a longer output


class CommandRecord(msgspec.Struct, frozen=True):
    time: float
    directory: str
    command: str
    output: str
    outcome: str


class Activity:
    def __init__(self) -> None:
        self.commands: deque[CommandRecord] = deque(maxlen=KEPT_COMMANDS)
        self.file_operations: deque[tuple[float, str, str]] = deque(maxlen=SHOWN_FILE_OPERATIONS)
        self.literal_marks: set[Mark] = set()  # that results had, and elelem did not put there

    def add_command(self, directory: str, command: str, output: str, outcome: str) -> None:
        if len(output) > 2 * OUTPUT_END:
            output = f"{output[:OUTPUT_END]}\n[... cut ...]\n{output[-OUTPUT_END:]}"
        self.commands.append(CommandRecord(time.time(), directory, command, output, outcome))

    def add_file_operation(self, action: str, path: str) -> None:
        self.file_operations.append((time.time(), action, path))

    def status(self, workspace: Workspace) -> str:
        rows = [f"Current directory: {workspace.cwd}", f"Allowed directory: {workspace.root}"]
        rows.append("Recent commands:" if self.commands else "Recent commands: none")
        for each in list(self.commands)[-SHOWN_COMMANDS:]:
            rows.append(f"{_iso(each.time)} {each.directory}$ {each.command}")
            rows += [f"  {line}" for line in (*each.output.splitlines(), f"[{each.outcome}]")]
        rows.append("Recent file operations:" + " none" * (not self.file_operations))
        rows += [f"{_iso(when)} {action} {path}" for when, action, path in self.file_operations]
        return "\n".join(rows)


def _iso(when: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(when))
