"""Choose and run commands, and have `repair` mend one that fails."""

import re
import shlex

from msgspec import Struct

from elelem.base.text import both_ends
from elelem.local.guide import prompt
from elelem.local.guide.job import Job
from elelem.local.guide.journal import Question, Unfinished
from elelem.local.guide.plan import Step
from elelem.proof.change.file_names import is_test_file
from elelem.repair import result_text

_CANNOT_START = re.compile(
    r"(?m)not found$|can't open file|: No module named|Permission denied$|^(?i:usage):"
    r"|no known parent package|^EOFError|^Ran 0 tests|Missing script|No rule to make"
)
_RUNNERS = {"go.mod": "go test ./...", "Cargo.toml": "cargo test"}


class Ran(Struct, frozen=True):
    command: str
    output: str
    failed: bool

    @property
    def could_not_start(self) -> bool:
        return self.failed and bool(_CANNOT_START.search(self.output))

    def __str__(self) -> str:
        output = re.sub(r"(?m)^[-=~^ ]*\n|[-=_]{9,}", "", self.output)  # rulers cost time
        return f"$ {self.command}\n{both_ends(output, 1500)}"


def run(job: Job, command: str) -> Ran:
    result = job.journal.call("shell", command=command)
    job.project.forget()
    if result.is_error and not re.search(r"(?m)^\[Exit status \d+\.\]", result.text):
        raise Unfinished(f"`{command}` gave no result. {result.text.rpartition(chr(10))[2]}")
    return Ran(command, result.text, result.is_error)


def must_run(job: Job, command: str) -> None:
    if (ran := run(job, command)).failed:
        raise Unfinished(f"`{command}` failed: {both_ends(ran.output, 300)}")


async def choose_and_run(job: Job, order: str) -> Ran:
    """The model sees no program's text, or it would guess the output."""
    tests = test_command(job)
    talk: tuple[str, ...] = (job.prompt([job.listing(), f"Tests: $ {tests}" * bool(tests)], order),)
    ran = None
    for _ in range(2):
        reply = await job.journal.ask(Question(talk, prompt.COMMAND, max_tokens=120))
        command = re.sub(r"^python(?= )", "python3", reply.removeprefix("$ ").strip())
        if ran and command == ran.command:
            break
        ran = run(job, command)
        if not ran.could_not_start:
            break
        talk += (reply, f"{ran}\n\nThat did not start. Install nothing. {order}")
    assert ran
    return ran


def test_command(job: Job) -> str | None:
    project = job.project
    if job.request.check:
        return job.request.check
    tests = [path for path in project.named(job.request.text) if is_test_file(path)]
    every = [path for path in project.paths if is_test_file(path)]
    if python := [path for path in tests or every if path.endswith(".py")]:
        texts = ["\n".join(project.files[path]) for path in project.read(python[:8])]
        if all("TestCase" in text for text in texts):
            folders = {path.rpartition("/")[0] for path in python}
            is_found = not tests and all(
                not f or f"{f}/__init__.py" in project.paths for f in folders
            )
            return shlex.join(["python3", "-m", "unittest", *([] if is_found else python)])
        if not any("def test" in text for text in texts):
            return " && ".join(shlex.join(["python3", path]) for path in python)
        return shlex.join(["python3", "-m", "pytest", "-q", *tests])
    for path, mark, command in (
        ("package.json", '"test":', "npm test"),
        ("Makefile", "test:", "make test"),
    ):
        if path in project.paths and any(
            mark in row for p in project.read([path]) for row in project.files[p]
        ):
            return command
    if any(path.endswith("js") for path in every):
        return shlex.join(["node", "--test", *(tests or every)])
    return next((command for path, command in _RUNNERS.items() if path in project.paths), None)


async def failing(job: Job, step: Step) -> Ran:
    """The command that shows the fault, or else the last one tried."""
    tests = test_command(job)
    ran = await choose_and_run(job, f"Which command shows the failure ({step.text})? Only run it.")
    if tests and tests != ran.command and (ran.could_not_start or not ran.failed):
        return run(job, tests)
    return ran


def repair(job: Job, command: str | None) -> None:
    """With no command, it is the turn's check that is mended."""
    arguments = {"task": job.request.text} | ({"command": command} if command else {})
    result = job.journal.call(result_text.TOOL, **arguments)
    if result.is_error or not (found := result_text.read_found(result.text)):
        raise Unfinished(both_ends(result.text, 600))
    summary, edits = found
    if any(
        line in edit.new and line not in edit.old for edit in edits for line in job.project.replaced
    ):
        raise Unfinished(
            "the check fails with the change that you asked for, and passes without it"
        )
    calls = [("edit", {"path": each.path, "old": each.old, "new": each.new}) for each in edits]
    for edit, saved in zip(edits, job.journal.call_all(calls), strict=True):
        if saved.is_error:
            raise Unfinished(f"{edit.path} was not changed. {saved.text}")
    job.project.forget()
    if command and run(job, command).failed:
        raise Unfinished(f"`{command}` still fails")
    job.done.append(summary)
