"""Reopen a failed run, so that the calls at which it ended are made again."""

from collections.abc import Iterable, Iterator

from elelem.host.errors import HostError
from elelem.workflows.durable_runs.records import StoredRun
from elelem.workflows.durable_runs.store import RunStore


def reopen(store: RunStore, run: StoredRun) -> None:
    """Parents go first: a crash halfway leaves a run that fails as it did before."""
    steps, questions = store.steps(run), store.questions(run.id)
    answers = {each.call.path: each.question.answer for each in questions}
    denied = {path for path, answer in answers.items() if answer and not answer.approved}
    failed = {step.call.path for step in steps if step.outcome.error is not None} - denied
    recorded = [step.call.path for step in steps] + [each.call.path for each in questions]
    recorded += [each.workflow_id.partition(":")[2] for each in store.parts(run.id)]
    if not (again := failed & followed_by_nothing(recorded)):
        raise HostError(
            f"run {run.id} did not end at a failed task, so there is nothing to retry; "
            f"see `elelem runs show {run.id}`"
        )
    if run.spec.queue:
        store.rewind(run.id, drop_last_step=False)
        store.forget([f"{run.id}:{path}" for path in again])
        return
    owners = {path.rpartition("/")[0] for path in again}
    for branch in sorted({branch for path in again for branch, _ in _places(path)}, key=len):
        store.rewind(f"{run.id}:{branch}" if branch else run.id, drop_last_step=branch in owners)


def followed_by_nothing(paths: Iterable[str]) -> set[str]:
    """No other call or branch can have seen the result of these, so it is safe to change."""
    places = {path: list(_places(path)) for path in paths}
    last: dict[str, int] = {}
    for each in places.values():
        for branch, number in each:
            last[branch] = max(last.get(branch, 0), number)
    return {path for path, each in places.items() if all(last[b] == n for b, n in each)}


def _places(path: str) -> Iterator[tuple[str, int]]:
    """`3.0/1` lies at step 3 of the run, and at step 1 of the branch `3.0`."""
    parts = path.split("/")
    for depth, part in enumerate(parts):
        yield "/".join(parts[:depth]), int(part.partition(".")[0])
