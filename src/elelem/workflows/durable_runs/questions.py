"""Task calls that need a person. A question is stored, so any process can answer it later."""

import time

from elelem.agentlang import ExecutionError
from elelem.agentlang.calls import Outcome, TaskCall
from elelem.base.threads import run_blocking
from elelem.durable.runtime import Halt
from elelem.host.access import Question, UserAnswer
from elelem.host.display.streams import say
from elelem.workflows.approve_task import approve_result, ask_on_terminal, has_person
from elelem.workflows.durable_runs.records import StoredQuestion, StoredStep
from elelem.workflows.durable_runs.store import RunStore
from elelem.workflows.workflow_run import WorkflowRun


class Asker:
    def __init__(self, store: RunStore, run_id: str, workflow_run: WorkflowRun) -> None:
        self._store, self._run_id, self._workflow_run = store, run_id, workflow_run
        self._asked = {question.call.path for question in store.questions(run_id)}
        self.left_waiting: set[str] = set()

    def consult(self, call: TaskCall) -> StoredQuestion | None:
        """The answered question, if the call needs one. Raises Halt if it has to wait."""
        store, run_id = self._store, self._run_id
        stored = store.question(run_id, call.path) if call.path in self._asked else None
        if not (stored and stored.answered):
            if question := self._workflow_run.question(call):
                self._ask(call, question)
            elif stored:  # this time there is --yes, or a rule
                store.withdraw(run_id, call.path)
            else:
                return None
        # Read again: an answer from another process may have come first.
        settled = store.question(run_id, call.path)
        if ended := settled or stored:
            self._workflow_run.session.questions.decided(ended.question, ended.question.answer)
        return settled

    def _ask(self, call: TaskCall, question: Question) -> None:
        self._store.ask(self._run_id, call, question.preview)
        self._workflow_run.session.questions.asked(question)
        with self._workflow_run.terminal():
            answer = self._answer_on_terminal(question)
            if answer is None:
                say(f"Waiting for an answer: {question.preview}")
                self.left_waiting.add(call.path)
                raise Halt
            if not self._store.answer(self._run_id, answer, call.path):
                say("This was answered elsewhere first, and that answer stands.")

    def _answer_on_terminal(self, question: Question) -> UserAnswer | None:
        if not has_person():
            return None
        try:
            answer = run_blocking(
                self._workflow_run.session.questions.put(question, ask_on_terminal)
            )
        except ExecutionError:  # the input ended
            return None
        return answer and UserAnswer(answer.approved, self._workflow_run.host.redact(answer.text))


def as_step(stored: StoredQuestion) -> StoredStep | None:
    """The step that an answer amounts to. None if the task is now to be performed."""
    call, answer = stored.call, stored.question.answer or UserAnswer(False)
    if call.task == "approve":
        outcome = Outcome(approve_result(answer))
    elif answer.approved:
        return None
    else:
        reason = f"denied by the user: {answer.text}".removesuffix(": ")
        outcome = Outcome(error=f"Task '{call.task}' was {reason}", cause=f"Denied: {reason}")
    return StoredStep(call, outcome, stored.asked, stored.answered or time.time())
