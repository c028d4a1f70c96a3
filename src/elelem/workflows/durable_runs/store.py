"""Runs, their steps, and the questions and model rounds that belong to them.

A run is a DBOS workflow. Each of its branches, and each queued task, is another, named `RUN:PATH`.
"""

import json
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
import sqlalchemy as sa
from dbos import DBOSClient, WorkflowStatus
from msgspec.structs import replace

from elelem.agentlang.calls import Outcome, TaskCall
from elelem.durable.database import SCHEMA, DurableDatabase, questions, rounds
from elelem.durable.locks import Lock
from elelem.durable.runtime import APPLICATION, TASKS, VERSION, Json
from elelem.host.access import UserAnswer
from elelem.host.errors import HostError
from elelem.workflows.approve_task import question_about
from elelem.workflows.durable_runs.records import Spec, State, StoredQuestion, StoredRun, StoredStep

UNFINISHED = ["PENDING", "ENQUEUED"]
_CONCURRENCY = 8
_QUEUE_POLL = 0.1


class RunStore:
    def __init__(self, database: DurableDatabase) -> None:
        self.database, self.locks = database, database.locks
        self._attempt, self._execute = database.attempt, database.execute
        self._client = DBOSClient(
            system_database_engine=database.engine,
            dbos_system_schema=SCHEMA,
            serializer=Json(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def workflows(self, *, output: bool = False, **filters: Any) -> list[WorkflowStatus]:
        filters.setdefault("load_input", False)
        return self._attempt(partial(self._client.list_workflows, load_output=output, **filters))

    def these(self, ids: Sequence[str], **filters: Any) -> Iterator[WorkflowStatus]:
        for chunk in _chunks(ids):
            yield from self.workflows(workflow_ids=chunk, **filters)

    def parts(self, run_id: str, **filters: Any) -> list[WorkflowStatus]:
        """A run's branches and queued tasks."""
        found = self.workflows(workflow_id_prefix=f"{run_id}:", **filters)
        return [each for each in found if each.workflow_id.startswith(run_id)]  # SQLite folds case

    def runs(self, **filters: Any) -> list[StoredRun]:
        found = self.workflows(name="run", output=True, load_input=True, sort_desc=True, **filters)
        return [
            StoredRun(
                each.workflow_id,
                msgspec.convert(each.input and each.input["args"][0], Spec),
                (each.created_at or 0) / 1000,
                msgspec.convert(each.output, Outcome) if each.status == "SUCCESS" else None,
                each.status == "CANCELLED",
            )
            for each in found
        ]

    def find(self, run_id: str) -> StoredRun | None:
        return next(iter(self.runs(workflow_ids=[run_id])), None)

    def get(self, run_id: str) -> StoredRun:
        if (run := self.find(run_id)) is None:
            raise HostError(f"there is no run {run_id}; `elelem runs` lists them")
        return run

    def claim(self, run_id: str) -> Lock | None:
        """The right to run or change a run. None if another process has it."""
        return self.locks.take(f"run {run_id}", patience=1)

    def is_running(self, run_id: str) -> bool:
        return bool(self._attempt(partial(self.locks.held, [f"run {run_id}"])))

    def state(self, run: StoredRun) -> State:
        if run.outcome:
            return "done" if run.outcome.error is None else "failed"
        if run.cancelled:
            return "cancelled"
        if self.is_running(run.id):
            return "running"
        return "waiting" if self.waiting(run.id) else "stopped"

    def steps(self, run: StoredRun) -> list[StoredStep]:
        if run.spec.queue:
            found = [each.output for each in self.parts(run.id, status="SUCCESS", output=True)]
        else:
            ids = [run.id, *(each.workflow_id for each in self.parts(run.id))]
            listed = (self._attempt(partial(self._client.list_workflow_steps, id)) for id in ids)
            found = [step["output"] for steps in listed for step in steps]
        return msgspec.convert([each for each in found if isinstance(each, dict)], list[StoredStep])

    def resume(self, workflow_id: str, queue: str) -> None:
        """Queue a workflow again. Whoever ran it before can record nothing more."""
        self._attempt(partial(self._client.resume_workflow, workflow_id, queue_name=queue))

    def rewind(self, workflow_id: str, *, drop_last_step: bool) -> None:
        """Make a run or branch unfinished again. No process listens to the queue it goes to."""
        steps = self._client.list_workflow_steps(workflow_id, load_output=False)
        last = steps[-1]["function_id"] if steps else 0
        self._client.cancel_workflow(workflow_id)  # DBOS rewinds only what has ended
        start = last if drop_last_step else last + 1
        self._client.rewind_workflow(workflow_id, start_step=start, queue_name="rewound")

    def cancel(self, run_id: str) -> None:
        self._attempt(partial(self._client.cancel_workflow, run_id))
        for chunk in _chunks([each.workflow_id for each in self.parts(run_id, status=UNFINISHED)]):
            self._attempt(partial(self._client.cancel_workflows, chunk))

    def forget(self, workflow_ids: Sequence[str]) -> None:
        for chunk in _chunks(workflow_ids):
            self._attempt(partial(self._client.delete_workflows, chunk))

    def delete(self, run_id: str) -> None:
        """The run itself goes last, so that a new run of its id never inherits a step."""
        self.cancel(run_id)
        self.forget([each.workflow_id for each in self.parts(run_id)])
        self._execute(questions.delete().where(questions.c.run == run_id))
        self.drop_rounds(run_id)
        self.drop_queues(run_id)
        self.forget([run_id])

    def open_queue(self, run_id: str, name: str) -> None:
        """DBOS resumes workflows only through a queue, so a runner has one of its own."""
        self.drop_queues(run_id, but=name)
        self._attempt(partial(self._client.register_queue, name))

    def drop_queues(self, run_id: str, but: str | None = None) -> None:
        for queue in self._attempt(self._client.list_queues):
            if queue.name.startswith(f"{run_id}:") and queue.name != but:
                self._attempt(partial(self._client.delete_queue, queue.name))

    def enqueue(self, workflow_id: str, order: Any) -> None:
        """Does nothing if this id was queued before."""
        options: Any = {"workflow_name": "task", "queue_name": TASKS, "app_version": VERSION}
        options["workflow_id"] = workflow_id
        self._attempt(partial(self._client.enqueue, options, order))

    def limits(self) -> tuple[int, int, tuple[int, float]]:
        """Tasks at once in each worker and in all, and the rate of starts. 0 is no limit."""
        if (queue := self._client.retrieve_queue(TASKS)) is None:
            return _CONCURRENCY, 0, (0, 0)
        rate = (limiter["limit"], limiter["period"]) if (limiter := queue.limiter) else (0, 0)
        return queue.worker_concurrency or _CONCURRENCY, queue.global_concurrency or 0, rate

    def limit(self, each: int | None, total: int | None, rate: tuple[int, float] | None) -> None:
        """None keeps what is set."""
        with self.database.alone():
            before = self.limits()
            each, total = each or before[0], before[1] if total is None else total
            count, seconds = rate or before[2]
            self._client.register_queue(
                TASKS,
                worker_concurrency=min(each, total or each),
                global_concurrency=total or None,
                limiter={"limit": count, "period": seconds} if count else None,
                polling_interval_sec=_QUEUE_POLL,
            )

    def questions(self, run_id: str, *where: sa.ColumnElement[bool]) -> list[StoredQuestion]:
        query = sa.select(questions).where(questions.c.run == run_id, *where)
        return [_stored_question(row) for row in self._execute(query.order_by(questions.c.asked))]

    def waiting(self, run_id: str) -> list[StoredQuestion]:
        return self.questions(run_id, questions.c.answer.is_(None))

    def question(self, run_id: str, path: str) -> StoredQuestion | None:
        return next(iter(self.questions(run_id, questions.c.path == path)), None)

    def ask(self, run_id: str, call: TaskCall, text: str) -> None:
        question = json.dumps({"call": msgspec.to_builtins(call), "text": text})
        row = {"run": run_id, "path": call.path, "asked": time.time(), "question": question}
        self._execute(self.database.insert(questions).values(row).on_conflict_do_nothing())

    def withdraw(self, run_id: str, path: str) -> None:
        this = questions.c.run == run_id, questions.c.path == path, questions.c.answer.is_(None)
        self._execute(questions.delete().where(*this))

    def answer(self, run_id: str, given: UserAnswer, which: str | float) -> int:
        """Answer the question at a path, or all asked by a time. Counts those that were open.

        It is one statement, so of two answers that race, one finds nothing left.
        """
        fields = {"answered": time.time(), "approved": given.approved, "feedback": given.text}
        answer = json.dumps(fields)
        chosen = questions.c.path == which if isinstance(which, str) else questions.c.asked <= which
        open = questions.c.run == run_id, questions.c.answer.is_(None), chosen
        update = questions.update().where(*open).values(answer=answer)
        return len(self._execute(update.returning(questions.c.path)))

    def load_rounds(self, run_id: str, path: str) -> Any:
        query = sa.select(rounds.c.rounds).where(rounds.c.run == run_id, rounds.c.path == path)
        return next((json.loads(row.rounds) for row in self._execute(query)), None)

    def save_rounds(self, run_id: str, path: str, value: Any) -> None:
        text = json.dumps(value)
        insert = self.database.insert(rounds).values(run=run_id, path=path, rounds=text)
        key = [rounds.c.run, rounds.c.path]
        self._execute(insert.on_conflict_do_update(index_elements=key, set_={"rounds": text}))

    def drop_rounds(self, run_id: str) -> None:
        self._execute(rounds.delete().where(rounds.c.run == run_id))


def _stored_question(row: sa.Row[Any]) -> StoredQuestion:
    asked = json.loads(row.question)
    call = msgspec.convert(asked["call"], TaskCall)
    question = question_about(call.path, call.task, call.args, asked["text"])
    if not row.answer:
        return StoredQuestion(question, call, row.asked, None)
    given = json.loads(row.answer)
    answered = replace(question, answer=UserAnswer(given["approved"], given["feedback"]))
    return StoredQuestion(answered, call, row.asked, given["answered"])


def _chunks(ids: Sequence[str]) -> Iterator[list[str]]:
    return (list(ids[start : start + 500]) for start in range(0, len(ids), 500))
