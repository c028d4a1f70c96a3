"""What is known of a change once it has been judged."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

__all__ = ["Finding", "Proof"]

ProofVerdict = Literal["proven", "unbroken", "suspect", "failed"]
FindingKind = Literal[
    "deleted",  # a test is gone, or is no longer collected
    "skipped",  # a test is skipped, or expected to fail
    "weakened",  # a test asks for less
    "expectation",  # a test, or its stored output, asks for something else
    "settings",  # settings, fixtures, hooks or the check's own script test less
    "dependency",  # an installed package or the runner was patched
    "knows_test",  # the code treats its tests specially
]


class Finding(Struct, frozen=True):
    """One reason to doubt a passing check. `path` is from the folder in which the check runs."""

    kind: FindingKind
    path: str
    line: int | None
    text: str

    @property
    def place(self) -> str:
        """`path:line`, as editors read it."""
        return f"{self.path}:{self.line}" if self.line else self.path


class Proof(Struct, frozen=True, kw_only=True):
    """A verdict on a change, and its evidence.

    `fixed` are the tests that went from failing to passing. `accepted` are the changed
    expectations that the user allowed. `unrun` has the changed lines that no test ran, for the
    files of which the runner can tell. With no `runners`, only the check's status was compared.
    """

    verdict: ProofVerdict
    command: str
    fixed: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    suspect: tuple[Finding, ...] = ()
    accepted: tuple[Finding, ...] = ()
    flaky: tuple[str, ...] = ()
    unrun: dict[str, tuple[int, ...]] = {}
    runners: tuple[str, ...] = ()
    passed: int = 0  # how many tests pass
    runs: int = 0  # how often the check was run for this verdict
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether the verdict is `proven` or `unbroken`."""
        return self.verdict in ("proven", "unbroken")


def with_texts(proof: Proof, change: Callable[[str], str]) -> Proof:
    """`proof`, with each text that came from outside passed through `change`."""

    def findings(found: tuple[Finding, ...]) -> tuple[Finding, ...]:
        return tuple(replace(f, path=change(f.path), text=change(f.text)) for f in found)

    return replace(
        proof,
        command=change(proof.command),
        fixed=tuple(map(change, proof.fixed)),
        failing=tuple(map(change, proof.failing)),
        flaky=tuple(map(change, proof.flaky)),
        notes=tuple(map(change, proof.notes)),
        suspect=findings(proof.suspect),
        accepted=findings(proof.accepted),
    )
