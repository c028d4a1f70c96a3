"""What may happen next. A small model does well when every move that it is offered is sound."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from elelem.drivers import ToolSpec
from elelem.local.guide import parts, source
from elelem.local.guide.prompt import BLOCK, MEND, NEXT, TEXT, spec
from elelem.local.guide.task import is_test
from elelem.local.guide.task_record import MAX_FAILURES, MAX_STEPS, TaskRecord, stem

Routine = list[tuple[str, dict[str, Any]]]
_MAX_READS, _MAX_CHOICES = 16, 200


class NextStep(Struct, frozen=True):
    """`open` steps may also answer or use a plugin's tool. With no `moves`, only those remain."""

    moves: tuple[ToolSpec, ...] = ()
    hint: str = ""
    open: bool = True
    thought: bool = False
    optional: bool = False  # it is no failure if the model finds nothing to change


def routine(work: TaskRecord) -> Routine:
    """The calls that need no judgement: looking around, and running the tests after a change."""
    task = work.task
    small = len(work.paths) <= _MAX_READS
    unfound = [
        file for file in task.files if not any(f"/{p}".endswith(f"/{file}") for p in work.paths)
    ]
    searches = [{"glob": "*"}]
    searches += [{"glob": f"**/{file}"} for file in unfound if work.more_paths]
    if not small and task.words and (task.renames or not task.files):
        # Identifiers, and then long words, say most about where to look.
        words = sorted(task.words, key=lambda w: (w.islower() and w.isalpha(), -len(w), w))
        searches += [{"pattern": word} for word in words[: 2 + task.renames]]
    if due := [s for s in searches if ("search", *s.values()) not in work.asked]:
        return [("search", {"pattern": ""} | search) for search in due]
    # A hidden or ignored file is in no list, and must not be taken for a new one.
    wanted = [path for path in work.paths if task.names(path)] + unfound
    if task.runs and not (task.changes or task.runs_tests):
        return []
    wanted += work.paths if small else work.found
    unread = [path for path in dict.fromkeys(wanted[:_MAX_READS]) if path not in work.files]
    if unread := [path for path in unread if ("read", path) not in work.asked]:
        return [("read", {"path": path}) for path in unread]

    command = work.check or (_tests(work) if task.runs_tests else None)
    if task.mends_crash and not command:
        command = next(filter(None, map(source.run_command, filter(task.names, work.files))), None)
    if work.obstacle:
        return []
    if command and command not in work.ran and not (work.changed and _loose_end(work)):
        return [("shell", {"command": command})]
    return []


def _tests(work: TaskRecord) -> str | None:
    if work.task.command:
        return None
    tests = {path: text for path, text in work.files.items() if is_test(path)}
    return source.test_command({p: t for p, t in tests.items() if work.task.names(p)} or tests)


def verdict(work: TaskRecord) -> str | None:
    """Why the work ends unfinished, if it does. The model would claim success."""
    if work.obstacle:
        return work.obstacle
    if work.failing and (work.failures > MAX_FAILURES or work.steps >= MAX_STEPS):
        return f"`{work.check}` still fails"
    return None


def next_step(work: TaskRecord) -> NextStep:
    task = work.task
    if work.steps >= MAX_STEPS:
        return NextStep(hint="Say what was done and what was not.")
    given = task.command and not (work.ran or task.moves_files)
    shell = spec("shell", command={"enum": [task.command]} if given else TEXT)
    if task.moves_files and not work.acted:
        return NextStep((shell,), "Use a command.", open=False)
    if (task.mends_crash or task.mends_tests) and not (work.ran or work.changed):
        return NextStep((shell,), "First run it to see the error.", open=False)
    if task.runs and not work.ran and (work.acted or not task.changes):
        return NextStep((shell,), open=False)
    if work.acted and (step := _loose_end(work)):
        return step
    if work.failing:
        hint = f"The tests are right. {MEND}" if task.mends_tests else MEND
        moves = (*_changes(work, _editable(work)), *_reads(work))
        return NextStep(moves, hint, open=False, thought=True)
    if not task.changes:
        moves = () if work.ran and task.runs else _reads(work)
        moves += (shell,) if task.runs and work.stumbled and len(work.ran) < 3 else ()
        if not (task.only_asks or task.runs):
            moves += (shell, *_changes(work, _editable(work)))
        return NextStep(moves)
    if work.check:
        return NextStep(hint="It works now.")
    named = [path for path in _editable(work) if task.names(path)]
    if not work.acted and not ((task.runs or task.mends_tests) and work.ran and not work.stumbled):
        moves = _changes(work, named or _editable(work))
        moves += (shell,) if task.runs else ()
        moves += () if named or _missing(work) else _reads(work)
        return NextStep(
            moves, MEND * task.describes_fault, open=False, thought=task.describes_fault
        )
    others = [p for p in named or _editable(work) if p not in work.changed or work.is_long(p)]
    moves = _changes(work, others)
    return NextStep(moves, NEXT if moves else "", optional=True)


def _editable(work: TaskRecord) -> list[str]:
    """Tests that the user wants to pass are not for changing."""
    paths = [path for path in work.shown if path in work.files]
    return [path for path in paths if not (work.task.mends_tests and is_test(path))]


def _missing(work: TaskRecord) -> list[str]:
    known = [f"/{path}" for path in (*work.paths, *work.original)]
    return [file for file in work.task.files if not any(p.endswith(f"/{file}") for p in known)]


def _reads(work: TaskRecord) -> tuple[ToolSpec, ...]:
    unseen = [path for path in work.paths if path not in work.shown and work.files.get(path) != ""]
    unseen = [path for path in unseen if path in work.files or ("read", path) not in work.asked]
    moves = [spec("read", path={"enum": unseen[:_MAX_CHOICES]})] if unseen else []
    everything_read = not work.more_paths and all(path in work.files for path in work.paths)
    return (*moves, *([] if everything_read else [spec("search", pattern=TEXT)]))


def _changes(work: TaskRecord, paths: list[str]) -> tuple[ToolSpec, ...]:
    moves = [_change(work, path) for path in (*paths, *_missing(work))]
    needs_new_file = work.failing or work.task.creates or not moves
    if needs_new_file and not work.task.files and not work.changed:
        moves.append(spec("write", path=TEXT, content=BLOCK))
    return tuple(moves)


def _change(work: TaskRecord, path: str, line: str | None = None) -> ToolSpec:
    if not work.is_long(path):
        return spec("write", path={"enum": [path]}, content=BLOCK)
    excerpt = work.excerpt(path)
    old = {"enum": [h for h in parts.heads(work.files[path], line or "") if line or h in excerpt]}
    return spec("edit", path={"enum": [path]}, old=old, new=BLOCK)


def _loose_end(work: TaskRecord) -> NextStep | None:
    """The first thing that the changes so far have left half done. Each is raised only once."""
    for path, hint, lines in _loose_ends(work):
        if hint not in work.nudges and (path in _editable(work) or path in _missing(work)):
            return NextStep((_change(work, path, lines),), hint, open=False, optional=True)
    return None


def _loose_ends(work: TaskRecord) -> Iterator[tuple[str, str, str | None]]:
    task, files = work.task, work.files
    gone = {stem(path) for path in work.original if path not in files and task.names(path)}
    gone -= {stem(path) for path in files}
    if task.renames:
        before, after = ("".join(texts.values()) for texts in (work.original, files))
        gone |= {w for w in task.words if source.uses(w, after) < source.uses(w, before)}
    for word in sorted(gone):
        for path, text in files.items():
            for number, line in enumerate(text.split("\n"), 1):
                if source.uses(word, line):
                    yield path, f"{path} still has {word} in line {number}. Update it.", line
    old = set(source.loose_ends(work.original))
    for path, hint in source.loose_ends(files):
        if (path, hint) not in old:
            yield path, f"{hint} Change {path}.", None
    for path, text in files.items() if task.relocates else ():
        for word in task.words & source.definitions(text) & source.definitions(work.original[path]):
            for home in (other for other in work.changed if other != path):
                if word in source.definitions(files[home]):
                    yield path, f"{word} is now in {home}. Remove it from {path}.", None
    for path in task.files if task.relocates or task.creates else ():
        if path in _missing(work):
            yield path, f"Now write {path}.", None
        elif task.relocates and not task.moves_files and path not in work.changed:
            yield path, f"Now change {path}.", None
