"""The built-in task `approve`, on a terminal."""

import os
import sys
import threading
from typing import Any

from elelem.agentlang import ExecutionError
from elelem.host.text import visible

_one_at_a_time = threading.Lock()


def has_person() -> bool:
    return os.isatty(0)


def ask_person(question: str) -> dict[str, Any]:
    """Anything but a yes is a no, and its text is the feedback."""
    if not has_person():
        raise ExecutionError("there is no terminal to ask on; use --durable to answer later")
    with _one_at_a_time:
        answer = ""
        while not answer:
            sys.stderr.write(f"{visible(question)}\nApprove? (y, n, or what to change) ")
            sys.stderr.flush()
            # Not sys.stdin: a thread left waiting in that aborts the interpreter at exit.
            if not (line := os.read(0, 65536)):
                raise ExecutionError("the input ended before an answer came")
            answer = line.decode(errors="replace").strip()
    plain = answer.lower() in ("y", "yes", "n", "no")
    return {"approved": answer.lower() in ("y", "yes"), "feedback": "" if plain else answer}
