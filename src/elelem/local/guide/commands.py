"""Choose and run commands, and have `repair` mend one that fails."""

import posixpath
import re
import shlex

from msgspec import Struct

from elelem.base.text import both_ends
from elelem.local.guide import pieces, prompt, source, words
from elelem.local.guide.job import Job
from elelem.local.guide.journal import Question, Unfinished
from elelem.local.guide.plan import Step
from elelem.local.guide.project import stem
from elelem.proof.change.file_names import is_source, is_test_file
from elelem.repair import result_text

_CANNOT_START = re.compile(
    r"\A(?i:usage):|\A.*(not found$|can't open file|: No module named|Permission denied$)"
    r"|no known parent package|^EOFError|^Ran 0 tests|Missing script|No rule to make",
    re.MULTILINE,
)
_CHANGING = re.compile(r"^(cp|mv|rm|mkdir|chmod|touch|sed|ln|git|tar|zip)\b| install | > ")
_SPELT_OUT = re.compile(
    r"`([^` \n]+ [^`\n]+)`|(?<![\w./-])((?:(?:python3?|node|sh|bash) (?:-|[\w/.-]+\.\w)"
    r"|npm (?:run|test|start)|(?:go|cargo) (?:test|run|build))[ -_a-~]*)",
    re.ASCII,
)
_PROGRAMS = {".py": "python3", ".js": "node", ".mjs": "node", ".sh": "bash"}
_SCRIPTS = {"package.json": ("npm run", r'"([\w:-]+)":'), "Makefile": ("make", r"^(\w[\w-]*):")}
_ENTRIES = ("main", "__main__", "app", "index")
_RUNNERS = {"go.mod": "go test ./...", "Cargo.toml": "cargo test"}


class Ran(Struct, frozen=True):
    command: str
    output: str
    failed: bool

    @property
    def could_not_start(self) -> bool:
        return self.failed and bool(_CANNOT_START.search(self.output))

    @property
    def was_refused_a_change(self) -> bool:
        """A test that fails is a result to report, and a copy that fails is not."""
        return self.failed and bool(_CHANGING.search(self.command))

    @property
    def is_silent(self) -> bool:
        return self.output.strip() == "(no output)"

    @property
    def only_made_a_change(self) -> bool:
        return self.is_silent and not self.failed and bool(_CHANGING.search(self.command))

    def failure(self) -> Unfinished:
        return Unfinished(f"`{self.command}` failed: {both_ends(self.output, 300)}")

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
        raise ran.failure()


async def choose_and_run(job: Job, step: Step) -> Ran:
    """The model sees no program's text, or it would guess the output."""
    named = job.project.named(job.request.text)
    given = await _spelt_out(job, step) if step.verb == "run" else None
    if given and ">" in step.text and ">" not in given:
        given = None
    if not given and step.verb == "run" and is_about_tests(step) and all(map(is_test_file, named)):
        given = test_command(job)
    if given:
        return run(job, given)
    tables = job.project.read(filter(pieces.is_table, named))
    heads = [f"{path} begins:\n" + "\n".join(job.project.files[path][:3])[:300] for path in tables]
    order = _which_command(job, step)
    if step.verb == "answer":  # left alone, it takes pandas for granted
        awk = "awk -F," if any(path.endswith(".csv") for path in tables) else "awk"
        order += f" Use `{awk}`, `grep` or `wc`."
    talk: tuple[str, ...] = (job.prompt([job.listing(), _scripts(job), *heads], order),)
    for attempt in range(2):
        reply = await job.journal.ask(Question(talk, prompt.COMMAND, 120, attempt))
        if not (ran := run(job, _runnable(reply))).could_not_start:
            break
        talk += (reply, f"{ran}\n\nThat did not start. Write another command, and install nothing.")
    return ran


def _which_command(job: Job, step: Step) -> str:
    is_one_of_several = sum(other.verb != "answer" for other in job.plan) > 1
    return f"Now only this: {step}. " * is_one_of_several + prompt.WHICH_COMMAND


async def _spelt_out(job: Job, step: Step) -> str | None:
    """A command that is in the request. The model says only which, and where it ends."""
    options = []
    for quoted, bare in _SPELT_OUT.findall(job.request.text):
        parts = bare.split()[:12]
        starts = (" ".join(parts[:end]) for end in range(2, len(parts) + 1))
        options += [quoted] if quoted else [start.rstrip(".,?!:") for start in starts]
    options = [f"$ {option}" for option in dict.fromkeys(options)]
    if len(options) > 1:
        asked = f"Request: {job.request.text}\n{_which_command(job, step)}"
        grammar = prompt.one_of(options + [f"{option}\n" for option in options])
        options = [await job.journal.ask(Question((asked,), grammar, max_tokens=120))]
    return _runnable(options[0]) if options else None


def _scripts(job: Job) -> str:
    """The commands that the project itself defines."""
    project, found = job.project, []
    for path in project.read(path for path in _SCRIPTS if path in project.paths):
        command, pattern = _SCRIPTS[path]
        text = "\n".join(project.files[path])
        if path == "package.json":
            text = text.partition('"scripts"')[2].partition("}")[0]
        found += [f"{command} {name}" for name in re.findall(pattern, text, re.MULTILINE)]
    return f"Commands: {', '.join(found[:20])}" if found else ""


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
    if script := re.search(r"(npm run|make) test(?=,|$)", _scripts(job)):
        return script[0]
    if any(path.endswith("js") for path in every):
        return shlex.join(["node", "--test", *(tests or every)])
    return next((command for path, command in _RUNNERS.items() if path in project.paths), None)


async def failing(job: Job, step: Step) -> Ran | None:
    """The first command that shows the fault, or else the last one tried."""
    named, commands = job.project.named(job.request.text), [await _spelt_out(job, step)]
    if not any(commands) and not is_about_tests(step):
        if named and not any(map(is_source, named)):
            return None
        if not named and {"crash", "error"} & words.terms(step.text):
            sources = [path for path in job.project.paths if is_source(path)]
            named = [path for path in sources if stem(path) in _ENTRIES or len(sources) == 1]
        commands += [_script_command(job, path) for path in named[:1] if not is_test_file(path)]
    ran = None
    for command in dict.fromkeys(filter(None, [*commands, test_command(job)])):
        if (ran := run(job, command)).failed and not ran.could_not_start:
            break
    return ran


def meets_broken_data(job: Job, ran: Ran) -> bool:
    """Then the traceback points at sound code, which `repair` would bend around the fault."""
    kinds = tuple(f".{kind}" for kind in ("json", "toml", "yaml") if kind in ran.output)
    paths = [path for path in job.project.paths if path.endswith(kinds) and "test" not in path]
    return any(
        source.new_syntax_error(path, [], job.project.files[path])
        for path in job.project.read(paths[:8])
    )


def is_about_tests(step: Step) -> bool:
    return "test" in words.terms(step.text)  # as the opening has the model spell it


def _script_command(job: Job, path: str) -> str | None:
    folder, suffix = posixpath.dirname(path), posixpath.splitext(path)[1]
    if suffix == ".py" and f"{folder}/__init__.py" in job.project.paths:
        return shlex.join(["python3", "-m", path.removesuffix(suffix).replace("/", ".")])
    program = _PROGRAMS.get(suffix)
    return f"{program} {shlex.quote(path)}" if program and not path.startswith("-") else None


def _runnable(reply: str) -> str:
    """Many systems have no `python`."""
    return re.sub(r"^python(?= )", "python3", reply.removeprefix("$ ").strip())


def repair(job: Job, command: str | None) -> bool:
    """With no command, it is the turn's check that is mended. Gives False if there is no lead."""
    arguments = {"task": job.request.text} | ({"command": command} if command else {})
    result = job.journal.call(result_text.TOOL, **arguments)
    found = result_text.read_found(result.text)
    if result_text.NO_LEAD in result.text and not found:
        return False
    if result.is_error or not found:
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
    job.repaired += [edit.path for edit in edits]
    return True
