"""What is reported. Rows that name the same job share its trials."""

from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.comparison.subjects import OURS, SUBJECTS

UNITS = {"ms": 1e3, "µs": 1e6, "MiB": 2**-20, "bytes": 1}


class Job(NamedTuple):
    kind: str
    name: str
    size: int


@dataclass(frozen=True)
class Row:
    title: str
    job: Job
    figure: str  # a key of what a trial prints
    unit: str
    share: float | None = None  # the target, as a share of the best peer's figure
    limit: int | None = None  # or as a figure to stay under
    grows: bool = False  # measured at ten times the size, too

    @property
    def jobs(self):
        return [self.job, self.job._replace(size=10 * self.job.size)][: 1 + self.grows]

    def job_of(self, name):
        """An agent with no tool for the job still starts, and sends a first request."""
        subject = SUBJECTS[self.job.kind][name]
        if self.job.name not in ("read", "shell") or getattr(subject, self.job.name):
            return self.job
        return None if self.figure in ("each", "memory") else Job("agent", "reply", 1)

    def subjects(self, peers):
        if self.job.name in ("chat", "write", "resume"):
            return ["elelem"]
        wanted = [*OURS, *(peers if self.share or self.limit else ())]
        return [name for name in SUBJECTS[self.job.kind] if name in wanted and self.job_of(name)]


_READS, _COMMANDS = Job("agent", "read", 50), Job("agent", "shell", 50)
_ROUNDS, _DELTAS = Job("library", "add", 200), Job("library", "deltas", 20_000)
ROWS = {
    "start": Row("ask: process start to first request", _COMMANDS, "start", "ms", 0.65),
    "read": Row("A round that reads a file", _READS, "each", "ms", 1 / 5),
    "shell": Row("A round that runs a command", _COMMANDS, "each", "ms", 0.6),
    "memory": Row("Peak memory, 50 rounds", _COMMANDS, "memory", "MiB", 0.35),
    "request": Row("Size of the first request", _COMMANDS, "request", "bytes", limit=5500),
    "import": Row("Library: import to first reply", _ROUNDS, "start", "ms", 0.15),
    "round": Row("Library: a round, over 200 rounds", _ROUNDS, "each", "ms", 0.08),
    "delta": Row("Library: a streamed delta", _DELTAS, "each", "µs", 1 / 2),
    "chat": Row("chat: process start to a usable prompt", Job("agent", "chat", 1), "start", "ms"),
    "more-reads": Row(
        "ask: a round, over {} rounds", Job("agent", "read", 200), "each", "ms", grows=True
    ),
    "more-rounds": Row("Library: a round, over {} rounds", _ROUNDS, "each", "ms", grows=True),
    "more-deltas": Row("Library: a delta, over {} deltas", _DELTAS, "each", "µs", grows=True),
    "more-argument": Row(
        "ask: a MB of a {} MB tool argument", Job("agent", "write", 1), "each", "ms", grows=True
    ),
    "more-conversations": Row(
        "ask -c: start to first request, {} saved conversations",
        Job("agent", "resume", 1000),
        "start",
        "ms",
        grows=True,
    ),
}
GROUPS = {
    "agent": ["start", "read", "shell", "memory", "request"],
    "library": ["import", "round", "delta"],
    "growth": [name for name, row in ROWS.items() if row.grows],
}
