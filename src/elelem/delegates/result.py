"""How an attempt ended."""

from typing import Literal

import msgspec

from elelem.delegates.agent import AgentUsage
from elelem.proof.verdict import Proof

# "stopped" is for a racer that was cut short because another had won.
# "check_failed" is for a suspect change too, and for one that did not stay sound when merged.
# "unmerged" is for a change that succeeded in a private copy, and could not be brought back.
Outcome = Literal[
    "succeeded", "unmerged", "unchanged", "failed", "check_failed", "timed_out", "stopped"
]


class Result(msgspec.Struct, frozen=True):
    """How an attempt ended, by the evidence of its files and its check."""

    agent: str
    outcome: Outcome
    summary: str = ""  # the agent's own words
    error: str = ""
    files: tuple[str, ...] = ()  # what really changed, whatever the agent says
    usage: AgentUsage = AgentUsage()
    cost: float | None = None  # in US dollars, if the agent tells
    seconds: float = 0.0
    checked: bool = False  # there was a check to pass
    unauthorized: bool = False
    notes: tuple[str, ...] = ()
    diff: str | None = None  # the file that holds the change, if that is not in the project
    proof: Proof | None = None  # the verdict, if the attempt got as far as its check

    @property
    def ok(self) -> bool:
        """Whether the attempt succeeded."""
        return self.outcome == "succeeded"
