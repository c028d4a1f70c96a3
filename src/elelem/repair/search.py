"""The search: the check says what fails and where, and judges each try."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from msgspec import Struct

from elelem.proof.locating.places import likeliest_places, place_of
from elelem.proof.locating.statements import Statement
from elelem.proof.trial_copy import trial_copy
from elelem.repair.candidates import Candidate
from elelem.repair.diagnosis import Diagnosis, diagnose, what_is_missing
from elelem.repair.finalists import Finalists
from elelem.repair.missing_definitions import missing_definition
from elelem.repair.result_text import NO_LEAD
from elelem.repair.sampling import Sampler
from elelem.repair.small_changes import SmallChanges
from elelem.repair.small_model import SmallModel
from elelem.repair.tester import Tester
from elelem.repair.workbench import Deadline, Workbench
from elelem.workspace.shell import Shell

# Shares of the time: for small changes, the model, small changes again, and the model again.
_TURNS = (0.22, 0.38, 0.14, 1.0)
_PLACES_NAMED, _MOST_FAULTS, _PARTIALS_READ = 3, 3, 2
_PATIENCE_ONCE_IT_HAS_HUNG = 2.0
_PLAIN = 0.3  # the least likelihood of a change that is kept although it mends only some tests
# Once a change passes that does not convince: for more small ones, and then for the model.
_SECONDS_FOR_A_BETTER_ONE, _SECOND_OPINION_SECONDS = 20, 30


class SearchResult(Struct, frozen=True):
    """With no `changes`, `obstacle` says why. It `is_final` unless other work might still help."""

    changes: tuple[Candidate, ...] = ()
    tries: int = 0
    obstacle: str = ""
    is_final: bool = True


class RepairSearch:
    """`patience` is how long the check may print nothing. `say` is given the progress."""

    def __init__(
        self,
        command: str,
        task: str,
        *,
        shell_in: Callable[[Path], AbstractAsyncContextManager[Shell]],
        model: SmallModel | None,
        seconds: float,
        patience: float | None,
        say: Callable[[str], None],
    ) -> None:
        self._command, self._task, self._shell_in = command, task, shell_in
        self._model, self._seconds, self._patience, self._say = model, seconds, patience, say
        self._testers: list[Tester] = []
        self._accident: Candidate | None = None

    async def run(self, root: Path, *, hangs: bool = False) -> SearchResult:
        """The project is only read. `hangs` spares the wait for a check that was seen to hang."""
        deadline = Deadline.after(self._seconds)
        async with trial_copy(root, {}, None) as folder, self._shell_in(folder) as shell:
            _cut_off(shell)
            bench = Workbench(shell, self._command, deadline)
            self._say("Running the check in a private copy, to see which lines the tests run")
            patience = _PATIENCE_ONCE_IT_HAS_HUNG if hangs else self._patience
            diagnosis = await diagnose(bench, self._task, patience)
            if nothing_to_try := self._before_trying(diagnosis):
                return nothing_to_try
            changes = await self._mend(bench, diagnosis)
        if changes:
            return SearchResult(changes, self._tries)
        places = ", ".join(likeliest_places(diagnosis.ranked, _PLACES_NAMED))
        why = f"none of {self._tries:,} changes mends `{self._command}`, so none was made"
        if self._accident:
            why += f". One at {place_of(self._accident.near)} suits the tests, but makes no sense"
        return SearchResult(obstacle=f"{why}. The likeliest places are {places or 'not known'}")

    @property
    def _tries(self) -> int:
        return sum(tester.count for tester in self._testers)

    def _before_trying(self, diagnosis: Diagnosis) -> SearchResult | None:
        command = f"`{self._command}`"
        if diagnosis.checked.passed:
            return SearchResult(obstacle=f"{command} passes in a private copy", is_final=False)
        if missing := what_is_missing(diagnosis):
            return SearchResult(
                obstacle=f"{command} needs {missing}, which is not installed. Install it, or "
                "activate the environment that has it, and try again"
            )
        if diagnosis.ranked or missing_definition(diagnosis):
            return None
        if diagnosis.checked.run.timed_out:
            return SearchResult(
                obstacle=f"{command} runs out of time, and does not show where. If it is only "
                "slow, set check_timeout"
            )
        return SearchResult(obstacle=f"{command} {NO_LEAD}", is_final=False)

    async def _mend(self, bench: Workbench, diagnosis: Diagnosis) -> tuple[Candidate, ...]:
        self._testers.append(tester := Tester(bench, diagnosis))
        small = SmallChanges(diagnosis, tester)
        sampler = Sampler(self._model, diagnosis, tester, self._task) if self._model else None
        # Time is kept for the whole check's run on the last candidate.
        end = Deadline(bench.deadline.at - min(1.5 * diagnosis.seconds + 2, self._seconds / 4))

        def trying(statement: Statement) -> None:
            counts = f"{self._tries:,} tried, {small.left:,} to go, {end.left:.0f} s left"
            self._say(f"{counts}; at {place_of(statement)}")

        def asking(statement: Statement) -> None:
            self._say(f"{end.left:.0f} s left; asking the model about {place_of(statement)}")

        finalists = Finalists(self._model, tester)
        if sampler and sampler.missing:
            passed = await sampler.write_what_is_missing(end.or_after(self._seconds / 2), asking)
            if found := await finalists.add(passed, end):
                return (found,)
        for number, share in enumerate(_TURNS):
            until, search = end.or_after(share * self._seconds), partial(small.search, tell=trying)
            if sampler and number % 2:
                search = partial(sampler.search, tell=asking)
                if passing := finalists.leader or finalists.accident:
                    sampler.look_first_at(passing.near)
                if finalists.leader:
                    until = until.or_after(_SECOND_OPINION_SECONDS)
            while passed := await search(until):
                self._say(f"Weighing a change that passes, at {place_of(passed[0].near)}")
                if found := await finalists.add(passed, end):
                    return (found,)
                self._say("It may pass by chance, so the search goes on")
                if finalists.leader and number % 2 == 0:
                    until = until.or_after(_SECONDS_FOR_A_BETTER_ONE)
            if leader := finalists.leader:
                if number or not sampler:
                    return (leader,)
            elif changes := await self._go_on_from(bench, small, _MOST_FAULTS):
                return changes
        self._accident = finalists.accident
        return ()

    async def _go_on_from(
        self, bench: Workbench, earlier: SmallChanges, faults: int
    ) -> tuple[Candidate, ...]:
        """Where tests fail for several reasons, keep one mend and look for the next."""
        plain = [each for each in earlier.partial if each.likelihood >= _PLAIN][:_PARTIALS_READ]
        earlier.partial.clear()
        if faults == 1 or not bench.deadline.left:
            return ()
        if not (
            kept := await Finalists(self._model, self._testers[-1]).first_that_makes_sense(plain)
        ):
            return ()
        self._say(f"A change at {place_of(kept.near)} mends some of the tests")
        with bench.with_change(kept):
            diagnosis = await diagnose(bench, self._task, self._patience)
            if diagnosis.checked.passed:
                return (kept,)
            self._testers.append(tester := Tester(bench, diagnosis))
            small = SmallChanges(diagnosis, tester)
            until = bench.deadline.or_after(_TURNS[2] * self._seconds)
            passed = await small.search(until, lambda statement: None)
            finalists = Finalists(self._model, tester)
            found = await finalists.add(passed, until) or finalists.leader
            rest = (found,) if found else await self._go_on_from(bench, small, faults - 1)
        return (kept, *rest) if rest else ()


def _cut_off(shell: Shell) -> None:
    """Code that was changed at random gets none of what the user granted to their own."""
    workspace = shell.workspace
    workspace.readable_dirs += workspace.extra_dirs
    workspace.extra_dirs.clear()
    shell.network, shell.hosts, shell.gatekeeper = False, (), None
