"""The user's check in a turn: run before the first request, and judged when the model is done."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from elelem.base.threads import finish_off_loop
from elelem.engine.messages import Message
from elelem.host.events import (
    CheckFinished,
    CheckJudged,
    CheckStarted,
    FirstCheckFinished,
    FirstCheckStarted,
    JudgingStep,
    ToolOutput,
    TurnResult,
)
from elelem.host.failures import explain
from elelem.host.store.baselines import StoredBaseline
from elelem.host.turn.baseline import BaselineKeeper
from elelem.host.turn.expectations import ChangedExpectations
from elelem.host.turn.parts import TurnParts
from elelem.host.turn.saving import STORAGE_FAILURES
from elelem.proof import feedback
from elelem.proof.check import CheckResult
from elelem.proof.prover import MissingProgram, Prover
from elelem.proof.report import evidence
from elelem.proof.results import RunOutcome
from elelem.proof.verdict import Finding, Proof
from elelem.workspace.output_keeper import CutCommands
from elelem.workspace.shell import Shell


class TurnCheck:
    """The last of a turn's `before_done` hooks. The turn calls `begin` first and `end` last."""

    def __init__(
        self,
        command: str,
        parts: TurnParts,
        stored: StoredBaseline,
        *,
        read_only: Callable[[], bool],
        patience: Callable[[], float | None],
    ) -> None:
        self.command, self._read_only, self._patience = command, read_only, patience
        self._conversation, self._settings = parts.conversation, parts.settings
        self._resources, self._recorder = parts.resources, parts.resources.recorder
        self._toolbox, self._emit = parts.tool_calls.toolbox, parts.emit
        self._redact = parts.conversation.owner.redact
        self._questions, self._saver = parts.questions, parts.saver
        self._keeper = BaselineKeeper(stored, parts.saver, parts.resources, parts.emit)
        self._expectations = ChangedExpectations(
            parts.resources, parts.questions, allowed=parts.settings.tests_may_change
        )
        # In plan mode the model could mend nothing, so a failure is not handed back.
        self.retries = self._retries_left = 0 if read_only() else parts.settings.check_retries
        self._has_begun = self._must_withdraw_prompt = False
        self._changes_when_judged = 0
        self.proof: Proof | None = None
        self.obstacle = ""  # why the latest change has no verdict, such as no room for a copy

    async def begin(self, *, has_new_prompt: bool) -> Message | None:
        """Take up the baseline, or make one. Gives what the model is to be told of the check."""
        try:
            first_run = await self._prepare_baseline()
        except MissingProgram:
            self._must_withdraw_prompt = has_new_prompt
            raise
        self._keeper.save()
        self._saver.save_state()  # so that `-c` finds this check, even after a kill
        self._has_begun, self._changes_when_judged = True, self._recorder.changes_begun
        self._recorder.while_asking.append(self._keeper.while_asking)
        may_change = self._settings.tests_may_change
        if first_run is None and self._model_knows_the_command() and not may_change:
            return None
        note = feedback.write_note(
            self.command,
            first_run,
            tests_may_change=may_change or self._questions.approver is not None,
            can_block="blocked" in self._toolbox,
            places=await self._places(first_run) if first_run else (),
        )
        return Message.user(self._redact(note))

    async def end(self) -> None:
        if self._has_begun:
            self._recorder.while_asking.remove(self._keeper.while_asking)
        await self._keeper.leave()  # even if it never began, or the turn would seem killed
        if self._must_withdraw_prompt:
            self._conversation.withdraw_prompt()

    @property
    def is_outdated(self) -> bool:
        """Whether a call may have changed something since the latest verdict."""
        return self._recorder.changes_begun != self._changes_when_judged

    async def __call__(self, so_far: TurnResult) -> str | None:
        keeper, users_edits = self._keeper, None
        commands = CutCommands(self._resources.shell, self._resources.output_keeper())
        while users_edits != keeper.users_edits:  # the user may edit while being asked
            users_edits = keeper.users_edits
            try:
                checked, strict, lenient = await self._judge(commands.shell)
                proof = await self._expectations.settle(strict, lenient, keeper.baseline)
            except STORAGE_FAILURES as error:
                self.proof, self.obstacle = None, explain(error)
                return None
        if proof.ok:
            proof = _with_earlier_gains(proof, checked, keeper.baseline.fixed)
            await keeper.move_on(proof, checked.outcome, read_only=self._read_only())
        self.proof = proof
        keeper.save()
        self._emit(CheckJudged(proof, self._retries_left))
        if proof.ok:
            return None
        self._retries_left -= 1
        await checked.wait_until_edits_are_noticed()
        if proof.verdict == "failed":
            kept = await commands.note(checked.run, self.command, feedback.OUTPUT_CHARACTERS)
            places = await self._places(checked)
            return self._redact(feedback.write_feedback(self.command, checked.output, kept, places))
        objection = feedback.write_suspicion(
            self.command,
            evidence(proof),
            refusal=self._expectations.refusal,
            can_block="blocked" in self._toolbox,
        )
        return self._redact(objection)

    async def _places(self, checked: CheckResult) -> list[str]:
        from elelem.proof.locating.places import places_behind

        return await finish_off_loop(places_behind, checked, self._resources.shell.workspace)

    # Before the first request.

    async def _prepare_baseline(self) -> CheckResult | None:
        """Gives the check's first run, if one was called for."""
        keeper, command = self._keeper, self._redact(self.command)
        prover = self._prover(None, None)
        had_turns = any(message.role == "assistant" for message in self._conversation.messages)
        if not await keeper.take_up(is_expected=had_turns):
            first_run = await self._run_first(prover)
            await keeper.start()
            self._keep(prover.before)
            return first_run
        baseline = keeper.baseline
        is_new_command = baseline.command != command
        if is_new_command or (baseline.read_only and not self._read_only()):
            baseline.forget_runs()
        if baseline.outcome and self._model_knows_the_command():
            return None
        if await keeper.equals_the_project():
            async with keeper.taking_in_litter():
                first_run = await self._run_first(prover)
            self._keep(prover.before)
            return first_run
        # Now a run tells nothing of the baseline, but a new command may name a missing program.
        run_now = await self._run_first(prover) if is_new_command else None
        baseline.command = command
        return run_now

    async def _run_first(self, prover: Prover) -> CheckResult:
        self._emit(FirstCheckStarted(self.command))
        await self._resources.secrets.before_a_call((), may_see_all=True)
        async with self._recorder.changing():
            checked = await prover.run_first(
                self._resources.shell, read_only=self._read_only(), on_output=self._show_output
            )
        self._emit(FirstCheckFinished(self.command, checked.run))
        return checked

    def _keep(self, outcome: RunOutcome | None) -> None:
        baseline = self._keeper.baseline
        baseline.command, baseline.read_only = self._redact(self.command), self._read_only()
        baseline.outcome = outcome

    def _model_knows_the_command(self) -> bool:
        """A compaction or an undo may have taken the note away."""
        for message in reversed(self._conversation.messages):
            if message.role == "user" and feedback.is_note(message.text):
                return feedback.is_note(message.text, self._redact(self.command))
        return False

    # When the model is done.

    async def _judge(self, shell: Shell) -> tuple[CheckResult, Proof, Proof]:
        """The check's run, the verdict, and the verdict if changed expectations were accepted."""
        patches = await self._keeper.patches_beside_the_users()
        self._emit(CheckStarted(self.command))
        await self._resources.secrets.before_a_call((), may_see_all=True)
        async with self._recorder.changing():
            judged = await self._prove(shell, patches)
        self._changes_when_judged = self._recorder.changes_begun
        return judged

    async def _prove(
        self, shell: Shell, patches: list[Finding] | None
    ) -> tuple[CheckResult, Proof, Proof]:
        baseline = self._keeper.baseline
        # The prover cannot tell the user's patches from others, so then it looks for none.
        prover = self._prover(baseline.outcome, baseline.began if patches is None else time.time())
        judgement = await prover.judge(
            shell,
            self._resources.snapshots,
            baseline.snapshot,
            read_only=self._read_only(),
            on_output=self._show_output,
            on_checked=self._announce,
        )
        if baseline.outcome is None:
            baseline.outcome, baseline.read_only = prover.before, False
        proofs = judgement.proof, judgement.if_tests_may_change
        strict, lenient = (_doubted(proof, patches or ()) for proof in proofs)
        self._keeper.note_patches(strict.suspect)
        return judgement.check, strict, lenient

    def _prover(self, before: RunOutcome | None, began: float | None) -> Prover:
        return Prover(
            self.command,
            shell_in=self._resources.shell_in,
            timeout=self._settings.check_timeout,
            patience=self._patience(),
            locate=self._patience() is None,  # it takes a while, and prints nothing
            before=before,
            began=began,
            on_step=lambda text: self._emit(JudgingStep(text)),
        )

    def _announce(self, checked: CheckResult) -> None:
        self._emit(CheckFinished(self.command, checked.run, self._retries_left))

    def _show_output(self, text: str) -> None:
        self._emit(ToolOutput(None, text))


def _with_earlier_gains(proof: Proof, checked: CheckResult, earlier: Sequence[str] | None) -> Proof:
    """A verdict is on all that has changed since the conversation's first check."""
    if earlier is None:
        return proof
    passing = checked.outcome.with_outcome("passed")
    kept = [id for id in earlier if id in passing]
    if earlier and not kept:
        return proof
    return replace(proof, verdict="proven", fixed=tuple(dict.fromkeys([*kept, *proof.fixed])))


def _doubted(proof: Proof, findings: Sequence[Finding]) -> Proof:
    if not findings or proof.verdict == "failed":
        return proof
    return replace(proof, verdict="suspect", suspect=(*dict.fromkeys([*proof.suspect, *findings]),))
