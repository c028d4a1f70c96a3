"""The search: the check says what fails and where, and judges each try."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from msgspec import Struct

from elelem.proof.locating.project_code import ProjectCode
from elelem.proof.locating.ranking import likeliest_places, place_of
from elelem.proof.locating.statements import Statement
from elelem.proof.trial_copy import trial_copy
from elelem.repair.candidates import Candidate
from elelem.repair.diagnosis import Diagnosis, diagnose, what_is_missing
from elelem.repair.sampling import Model, Sampler
from elelem.repair.small_changes import SmallChanges
from elelem.repair.tester import Tester
from elelem.repair.workbench import Deadline, Workbench
from elelem.workspace.shell import Shell

# Shares of the time: for small changes, the model, small changes again, and the model again.
_TURNS = (0.22, 0.35, 0.13, 1.0)
_PLACES_NAMED, _MOST_FAULTS = 3, 3
_PLAIN = 0.3  # a less likely change that passes may only suit the tests, so the model is asked too
_SECOND_OPINION_SECONDS = 45


class SearchResult(Struct, frozen=True):
    """With no `changes`, either the check `passes` already, or `obstacle` says why not."""

    changes: tuple[Candidate, ...] = ()
    tries: int = 0
    obstacle: str = ""
    passes: bool = False


class RepairSearch:
    """`say` is given the progress."""

    def __init__(
        self,
        command: str,
        task: str,
        *,
        shell_in: Callable[[Path], AbstractAsyncContextManager[Shell]],
        model: Model | None,
        seconds: float,
        say: Callable[[str], None],
    ) -> None:
        self._command, self._task, self._shell_in = command, task, shell_in
        self._model, self._seconds, self._say = model, seconds, say
        self._testers: list[Tester] = []

    async def run(self, root: Path, *, hangs: bool = False) -> SearchResult:
        """The project itself is only read."""
        deadline = Deadline.after(self._seconds)
        async with trial_copy(root, {}, None) as folder, self._shell_in(folder) as shell:
            _cut_off(shell)
            self._bench = bench = Workbench(shell, self._command, deadline)
            self._say("Running the check in a private copy, to see which lines the tests run")
            code = bench.code()
            diagnosis = await diagnose(bench, code, self._task, hangs=hangs)
            if diagnosis.checked.passed:
                return SearchResult(passes=True)
            if missing := what_is_missing(diagnosis, code):
                return SearchResult(
                    obstacle=f"`{self._command}` needs {missing}, which is not installed. Install "
                    "it, or activate the environment that has it, and try again"
                )
            changes = await self._mend(diagnosis, code, _MOST_FAULTS) if diagnosis.ranked else ()
        tries = sum(tester.count for tester in self._testers)
        return SearchResult(changes, tries, "" if changes else self._why_not(diagnosis, tries))

    async def _mend(
        self, diagnosis: Diagnosis, code: ProjectCode, faults: int
    ) -> tuple[Candidate, ...]:
        self._testers.append(tester := Tester(self._bench, diagnosis))
        small = SmallChanges(diagnosis, tester)
        sampler = self._model and Sampler(self._model, diagnosis, code, tester, self._task)
        # A part of the time is kept for the whole check's run on the last candidate.
        end = Deadline(self._bench.deadline.at - min(1.5 * diagnosis.seconds, self._seconds / 4))

        def progress(doing: str) -> Callable[[Statement], None]:
            def tell(statement: Statement) -> None:
                left = f"{small.left:,} small changes and {end.left:.0f} s left"
                self._say(f"{doing} {place_of(statement)}: {tester.count:,} tried; {left}")

            return tell

        for number, share in enumerate(_TURNS if sampler else (_TURNS[0], 0, 1)):
            until = end.or_after(share * self._seconds)
            if number % 2 == 0:
                found = await small.search(until, progress("Trying small changes from"))
            else:
                found = sampler and await sampler.search(until, progress("Asking the model about"))
            if found and sampler and found.likelihood < _PLAIN:
                until = end.or_after(_SECOND_OPINION_SECONDS)
                found = (
                    await sampler.improve(found, until, progress("Asking the model about")) or found
                )
            if found:
                return (found,)
            if changes := await self._go_on_from(small.partial, faults):
                return changes
        return ()

    async def _go_on_from(self, partial: list[Candidate], faults: int) -> tuple[Candidate, ...]:
        """Where tests fail for several reasons, keep one mend and look for the next."""
        plain = [each for each in partial if each.likelihood >= _PLAIN][:1]
        partial.clear()
        if not plain or faults == 1 or not self._bench.deadline.left:
            return ()
        self._say(f"A change at {place_of(plain[0].near)} mends some of the tests")
        model, self._model = self._model, None
        seconds, deadline = self._seconds, self._bench.deadline
        self._bench.deadline = deadline.or_after(_TURNS[0] * seconds)
        try:
            with self._bench.with_change(plain[0]):
                code = self._bench.code()
                diagnosis = await diagnose(self._bench, code, self._task, hangs=False)
                if diagnosis.checked.passed:
                    return (plain[0],)
                rest = await self._mend(diagnosis, code, faults - 1)
            return (plain[0], *rest) if rest else ()
        finally:
            self._model, self._bench.deadline = model, deadline

    def _why_not(self, diagnosis: Diagnosis, tries: int) -> str:
        if diagnosis.checked.run.timed_out and not diagnosis.ranked:
            return (
                f"`{self._command}` runs out of time, and does not show where. If it is only slow, "
                "set check_timeout"
            )
        if not diagnosis.ranked:
            return f"`{self._command}` fails, and its output leads to none of the project's code"
        places = ", ".join(likeliest_places(diagnosis.ranked, _PLACES_NAMED))
        return (
            f"none of {tries:,} changes makes `{self._command}` pass, so the project is as it was. "
            f"The likeliest places are {places}"
        )


def _cut_off(shell: Shell) -> None:
    """Code that was changed at random gets none of what the user granted to their own."""
    workspace = shell.workspace
    workspace.readable_dirs += workspace.extra_dirs
    workspace.extra_dirs.clear()
    shell.network, shell.hosts, shell.gatekeeper = False, (), None
