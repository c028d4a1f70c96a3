"""Task calls that need a person. A question is stored, so any process can answer it later."""

import time

from elelem.agentlang import ExecutionError
from elelem.agentlang.calls import Outcome, TaskCall
from elelem.durable.runtime import Halt
from elelem.host.display.streams import say
from elelem.workflows.approve_task import ask_person, has_person
from elelem.workflows.durable_runs.records import StoredQuestion, StoredStep
from elelem.workflows.durable_runs.store import RunStore
from elelem.workflows.workflow_run import WorkflowRun


class Asker:
    def __init__(self, store: RunStore, run_id: str, job: WorkflowRun) -> None:
        self._store, self._run_id, self._job = store, run_id, job
        self._asked = {question.call.path for question in store.questions(run_id)}
        self.left_waiting: set[str] = set()

    def consult(self, call: TaskCall) -> StoredQuestion | None:
        """The answered question, if the call needs one. Raises Halt if it has to wait."""
        store, run_id, job = self._store, self._run_id, self._job
        question = store.question(run_id, call.path) if call.path in self._asked else None
        if question and question.answered:
            return question
        if (text := job.question(call)) is None:
            if question:  # this time there is --yes, or a rule
                store.withdraw(run_id, call.path)
            return question and store.question(run_id, call.path)
        store.ask(run_id, call, text := job.host.redact(text))
        with job.terminal():
            if not self._asks_now(call, text):
                say(f"Waiting for an answer: {text}")
                self.left_waiting.add(call.path)
                raise Halt
        return store.question(run_id, call.path)

    def _asks_now(self, call: TaskCall, text: str) -> bool:
        if not has_person():
            return False
        try:
            answer = ask_person(text)
        except ExecutionError:  # the input ended
            return False
        feedback = self._job.host.redact(answer["feedback"])
        if not self._store.answer(self._run_id, answer["approved"], feedback, call.path):
            say("This was answered elsewhere first, and that answer stands.")
        return True


def as_step(question: StoredQuestion) -> StoredStep | None:
    """The step that an answer amounts to. None if the task is now to be performed."""
    call = question.call
    if call.task == "approve":
        outcome = Outcome({"approved": question.approved, "feedback": question.feedback})
    elif question.approved:
        return None
    else:
        reason = f"denied by the user: {question.feedback}".removesuffix(": ")
        outcome = Outcome(error=f"Task '{call.task}' was {reason}", cause=f"Denied: {reason}")
    return StoredStep(call, outcome, question.asked, question.answered or time.time())
