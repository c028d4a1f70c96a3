"""How attempts are judged: by a `Prover`, in words that are fit to keep and to show."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from msgspec import Struct

from elelem.delegates.agent import DelegateError
from elelem.delegates.prompts import check_briefing
from elelem.delegates.scrub import Scrubber
from elelem.proof.prover import MissingProgram, Prover
from elelem.proof.report import evidence
from elelem.proof.results import RunOutcome
from elelem.proof.verdict import Proof, with_texts
from elelem.workspace.shell import Shell
from elelem.workspace.snapshots import Snapshots

SUSPECT = "the change is suspect"  # in an error, the evidence follows these words

_OUTPUT_TAIL = 4000
_LINE_LIMIT = 1000


class CheckBaseline(Struct, frozen=True):
    """What a change is judged against. With no `outcome`, judging finds that out in a copy."""

    command: str
    snapshot: str
    began: float
    outcome: RunOutcome | None = None


class Ruling(Struct, frozen=True):
    """A change as judged. `objection` says what is wrong with it, unless the proof is `ok`."""

    proof: Proof
    objection: str
    before: RunOutcome | None
    after: RunOutcome


class Checker(Struct, frozen=True, kw_only=True):
    shell_in: Callable[[Path], AbstractAsyncContextManager[Shell]]
    timeout: float
    copies: Path
    tests_may_change: bool
    scrubber: Scrubber

    async def run_first(self, command: str, folder: Path) -> tuple[RunOutcome, str]:
        """How the check ends before any change, and what an agent is told of that."""
        prover = Prover(command, shell_in=self.shell_in, timeout=self.timeout, copies=self.copies)
        try:
            async with self.shell_in(folder) as shell:
                first = await prover.run_first(shell)
        except MissingProgram as missing:
            raise DelegateError(str(missing)) from missing
        failing = list(first.outcome.with_outcome("failed"))
        output = first.output.replace(f"{folder}/", "")  # the agent may work in another copy
        briefing = check_briefing(
            self.scrubber.text(command, _OUTPUT_TAIL),
            output=None if first.passed else self._tail(output),
            failing=list(map(self._line, failing)),
            tests_may_change=self.tests_may_change,
        )
        return first.outcome, briefing

    async def judge(
        self,
        baseline: CheckBaseline,
        folder: Path,
        snapshots: Snapshots,
        on_step: Callable[[str], None],
    ) -> Ruling:
        """Judge what is now in `folder`. `snapshots` are that folder's."""
        prover = Prover(
            baseline.command,
            shell_in=self.shell_in,
            timeout=self.timeout,
            copies=self.copies,
            before=baseline.outcome,
            began=baseline.began,
            tests_may_change=self.tests_may_change,
            on_step=on_step,
        )
        async with self.shell_in(folder) as shell:
            judgement = await prover.judge(shell, snapshots, baseline.snapshot)
        proof, check = with_texts(judgement.proof, self._line), judgement.check
        objection = ""
        if proof.verdict == "failed":
            objection = f"`{proof.command}` failed: {self._tail(check.output)}"
        elif proof.verdict == "suspect":
            found = self.scrubber.text(evidence(proof), _OUTPUT_TAIL)
            objection = f"`{proof.command}` passes, but {SUSPECT}:\n{found}"
        return Ruling(proof, objection, prover.before, check.outcome)

    def _tail(self, output: str) -> str:
        """A test runner ends with what matters."""
        output = self.scrubber.text(output, len(output))
        return output if len(output) <= _OUTPUT_TAIL else "…" + output[-_OUTPUT_TAIL:]

    def _line(self, text: str) -> str:
        return self.scrubber.line(text, _LINE_LIMIT)
