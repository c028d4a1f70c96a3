"""A workflow's questions, on a terminal."""

import os
import sys
import threading
from typing import Any

from elelem.agentlang import ExecutionError
from elelem.base.threads import call_off_loop
from elelem.base.user_text import NotUtf8, user_text
from elelem.engine.decisions import Deny
from elelem.engine.messages import ToolCall
from elelem.host.access import Approval, Question, UserAnswer
from elelem.host.text import visible

_one_at_a_time = threading.Lock()


def question_about(path: str, task: str, args: dict[str, Any], text: str) -> Question:
    """A task call's path names it within its run, in any process, so that is the question's id."""
    return Question(ToolCall(path, task, args), "workflow", text, id=path)


def has_person() -> bool:
    return os.isatty(0)


async def ask_on_terminal(question: Question) -> Approval:
    """Anything but a yes is a no, and its text is the feedback."""
    typed: str = await call_off_loop(_read_answer, question.preview)
    if typed.lower() in ("y", "yes"):
        return "once"
    return Deny("" if typed.lower() in ("n", "no") else typed)


def approve_result(answer: UserAnswer) -> dict[str, Any]:
    """What the built-in task `approve` returns."""
    return {"approved": answer.approved, "feedback": answer.text}


def _read_answer(question: str) -> str:
    with _one_at_a_time:
        answer = ""
        while not answer:
            sys.stderr.write(f"{visible(question)}\nApprove? (y, n, or what to change) ")
            sys.stderr.flush()
            # Not sys.stdin: a thread left waiting in that aborts the interpreter at exit.
            if not (line := os.read(0, 65536)):
                raise ExecutionError("the input ended before an answer came")
            try:
                answer = user_text(line, "The answer").strip()
            except NotUtf8 as error:
                print(error, file=sys.stderr)
    return answer
