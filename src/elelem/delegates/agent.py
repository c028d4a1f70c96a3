"""What an agent is: something that is given a job and reports on it."""

import abc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from elelem.workspace.errors import WorkspaceError

if TYPE_CHECKING:
    from elelem.workspace.shell import Shell

Activity = Literal["read", "write", "run"]
WORKING_IN = "ELELEM_AGENT_FOLDER"  # the variable that holds the folder in which an agent works


class DelegateError(WorkspaceError):
    """The error of an attempt that cannot start. One that starts and fails is a result."""


class AgentUsage(msgspec.Struct, frozen=True):
    """The tokens that an agent has used."""

    input_tokens: int = 0  # the cached ones included
    output_tokens: int = 0
    cached_tokens: int = 0


class Job(msgspec.Struct, frozen=True):
    """What an agent is given: a prompt, a folder to work in, and ways to tell of its progress."""

    prompt: str
    folder: Path
    env: Mapping[str, str]
    note: Callable[[Activity, str], None]  # tell the live status of a file or a command
    spent: Callable[[AgentUsage, float | None], None]  # running totals, which outlive a deadline
    shell: "Shell | None" = None  # for a `confined` agent: the folder's, with the user's rules
    remark: Callable[[str], None] = lambda text: None  # add a note to the result

    @property
    def in_sandbox(self) -> bool:
        return bool(self.shell and self.shell.sandbox)


class Report(msgspec.Struct, frozen=True):
    """An agent's own account. The attempt weighs it against the diff and the check."""

    summary: str = ""
    error: str = ""
    refused: tuple[str, ...] = ()  # edits that it asked for and did not get
    unauthorized: bool = False  # its key or login was refused, which says nothing of the task


class Agent(abc.ABC):
    """Something that can be given a coding task."""

    name: str
    external = True  # not elelem itself, so each use needs the user's approval
    confined = False  # whether it does all its work in the sandbox of `job.shell`
    config_files: tuple[str, ...] = ()  # a project's files that it obeys: they need trust
    # Globs of what it drops in a project, removed if new. With a final slash, only if empty.
    litter: tuple[str, ...] = ()

    def available(self, env: Mapping[str, str]) -> bool:
        """Whether it is installed. This must be quick, so it starts no program."""
        return True

    def model(self, env: Mapping[str, str]) -> str | None:
        return None

    async def version(self, env: Mapping[str, str]) -> str | None:
        return None

    @abc.abstractmethod
    async def work(self, job: Job) -> Report:
        """Do the job in its folder. When cancelled, end everything that was started."""
