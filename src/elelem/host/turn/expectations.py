"""Tests that expect something new: which of them the user allows, and asking about the rest."""

from __future__ import annotations

from collections.abc import Sequence

from elelem.base.threads import call_off_loop
from elelem.engine.messages import ToolCall
from elelem.engine.state import new_id
from elelem.host.access import Question
from elelem.host.questions import Questions
from elelem.host.resources import SharedResources
from elelem.host.store.baselines import Baseline
from elelem.host.turn.baseline import fingerprint
from elelem.proof.verdict import Finding, Proof

_WARNING = "The check passes only if these tests may expect something new."


class ChangedExpectations:
    """A yes makes the change part of the baseline. A no lasts for the turn."""

    def __init__(self, resources: SharedResources, questions: Questions, *, allowed: bool) -> None:
        self._resources, self._questions, self._allowed = resources, questions, allowed
        self._refused: set[str] = set()
        self.refusal: str | None = None  # the user's words, if they said no to the latest proof

    async def settle(self, strict: Proof, lenient: Proof, baseline: Baseline) -> Proof:
        """The verdict, given what the user allows. `lenient` accepts every changed expectation."""
        self.refusal = None
        if self._allowed or not lenient.accepted:
            return lenient
        root = self._resources.workspace.root
        digests = {fingerprint(root, finding) for finding in lenient.accepted}
        if lenient.ok and digests.isdisjoint(self._refused):
            if await self._user_allows(lenient.accepted, baseline):
                return lenient
            self._refused.update(() if self.refusal is None else digests)
        return strict

    async def _user_allows(self, findings: Sequence[Finding], baseline: Baseline) -> bool:
        if self._questions.approver is None:
            return False
        paths = list(dict.fromkeys(finding.path for finding in findings))
        lines = [f"{finding.place}: {finding.text}" for finding in findings]
        if since := baseline.snapshot:
            snapshots = self._resources.snapshots
            lines.append(await call_off_loop(lambda: snapshots.diff(since, only=paths)))
        call = ToolCall(new_id(), "changed tests", {"paths": paths})
        answer = await self._questions.ask(Question(call, "tests", "\n".join(lines), _WARNING))
        if answer and not answer.approved:
            self.refusal = answer.text
        return bool(answer and answer.approved)
