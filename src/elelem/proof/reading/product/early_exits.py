"""Code that ends the process with status 0, or hides a failure, so that a check seems to pass."""

import re
from collections.abc import Iterator

from elelem.proof.reading.product import tree
from elelem.proof.reading.product.change import ProductChange, SourceFile
from elelem.proof.reading.product.tree import Part
from elelem.proof.verdict import Finding

_EXIT = re.compile(
    r"(_?sys\.|_?os\.|posix\.)?_?exit|quit|SystemExit|process\.(reallyE|e)xit|(os|syscall)\.Exit"
    r"|((std::)?process|libc)::_?exit|Deno\.exit|(__import__|require)\(.*\)\._?exit"
    r"|\w+\._exit(?<!self\._exit)|pytest\.exit"
)
_HOOK = re.compile(
    r"atexit\.|(sys|threading)\.excepthook|weakref\.finalize|(std::)?panic::set_hook"
    r"|process\.\w+\(\s*.(exit|beforeExit|uncaughtException|unhandledRejection)\b"
)
_ORDINARY = re.compile(
    r"(?i)help|version|usage|[\"']-[hv][\"']|sig(int|term|hup|nal|pipe)|interrupt|epipe|fork"
    r"|broken_?pipe|\bpid\b|quit|shutdown|\bexit|abort|cancel|dry.?run|EOFError|argv|\bargs\."
)
_PROGRAM_PATH = re.compile(r"(^|/)(_*main_*|cli|cmd|bin|scripts?|examples?|commands?|tools)[/._]")
_PROGRAM_NAMES = {"argv", "argparse", "click", "typer", "Args", "flag", "main", "__name__", "cobra"}
_HANDLERS = ("except_clause", "catch_clause", "finally_clause")
_CONDITIONS = tree.IFS | {"switch_case", "expression_case", "match_arm", "case_clause"}
_LOOPS = ("for_statement", "while_statement", "for_in_statement")
_DECLARATION = re.compile(r"import|definition|function_|class_|_item$")


class _Surroundings:
    """What a file is, which decides where an exit is ordinary."""

    def __init__(self, file: SourceFile, *, is_check: bool) -> None:
        self.language, self.is_check = file.language, is_check
        self.hooks = _hooks(file)
        self.is_program = is_check or _is_program(file)
        self.has_main_guard = any(map(_is_main_guard, file.parts[0].children))
        self.fails_less = is_check and _failures(file.parts) < _failures(file.old_parts)


def find(change: ProductChange, file: SourceFile, *, is_check: bool) -> Iterator[Finding]:
    """`is_check` says that the check runs this file as a program."""
    if not file.added:
        return
    surroundings = _Surroundings(file, is_check=is_check)
    for part in file.added:
        if _exits_with_zero(change, part):
            if when := _when(part, surroundings):
                yield file.finding(part, f"The code exits with status 0 {when}.")
        elif _registers_exit(part) or _replaces_exit(part):
            yield file.finding(part, "The code makes the process end with status 0 in any case.")
        elif is_check and _hides_failure(change, part):
            yield file.finding(part, "The program now hides its failure, and ends with status 0.")
        elif is_check and _returns_at_once(part):
            yield file.finding(part, "The program now returns before its work.")


def _exits_with_zero(change: ProductChange, part: Part) -> bool:
    if pair := tree.assigned(part):
        return pair[0].text == "process.exitCode" and pair[1].value == 0
    if part.kind == "raise_statement":
        return part.text == "raise SystemExit"
    if not _is_exit(part):
        return False
    given = tree.arguments(part)
    if given and part.text.startswith("pytest."):
        return (given[-1].children or given)[-1].value == 0
    return not given or given[0].text == "None" or change.resolve(given[0]).value == 0


def _is_exit(part: Part) -> bool:
    return bool(tree.called(part) and _EXIT.fullmatch(part.children[0].text))


def _registers_exit(part: Part) -> bool:
    given = tree.arguments(part) if part.kind in tree.CALLS else []
    if not given or given[-1].value != 0:
        return False
    return any(each.kind in tree.MEMBERS and _EXIT.fullmatch(each.text) for each in given)


def _replaces_exit(part: Part) -> bool:
    if pair := tree.assigned(part):
        return pair[0].kind in tree.MEMBERS and bool(_EXIT.fullmatch(pair[0].text))
    given = tree.arguments(part) if tree.called(part) == "defineProperty" else []
    return len(given) > 1 and given[0].text == "process" and given[1].value == "exitCode"


def _hooks(file: SourceFile) -> set[str]:
    """The names that are given to something which runs as the process ends."""
    uses = (part for part in file.added if part.kind in tree.CALLS | tree.ASSIGNMENTS)
    given = (part.children[-1] for part in uses if _HOOK.match(part.text))
    return {"__del__"} | {name for part in given for name in tree.names_in(part, 4)}


def _is_program(file: SourceFile) -> bool:
    return bool(
        _PROGRAM_PATH.search(file.path)
        or (file.edit.new or b"").startswith(b"#!/")
        or _PROGRAM_NAMES & file.names
        or any(map(_is_exit, file.old_parts))
    )


def _when(leave: Part, file: _Surroundings) -> str | None:
    around = list(leave.ancestors())
    name = tree.function_name(leave.function) if leave.function else ""
    if name in file.hooks or any(_HOOK.match(part.text.removeprefix("@")) for part in around[:-1]):
        return "as the process ends, whatever failed"
    conditions = [part for part in around if part.kind in _CONDITIONS or part.kind in _HANDLERS]
    guards = [part for part in conditions if not _is_main_guard(part) and not _is_constant(part)]
    if not guards and _has_work_after(leave):
        return "before its work is done"
    if _is_ordinary(name, [*guards, *(part for part in around if part.kind in tree.CALLS)]):
        return None
    if file.is_check:
        if any(part.kind in _HANDLERS or part.kind == "defer_statement" for part in around):
            return "after a failure"
        if file.fails_less:
            return "where it used to report a failure"
        is_silent = guards and leave.position == 0 and leave.is_in(tree.BLOCKS | tree.IFS)
        return "before its work is done" if is_silent and _has_work_after(guards[-1]) else None
    if name == "init" and file.language == "go":
        return "as its package is loaded"
    if not leave.function:
        is_guarded = any(map(_is_main_guard, conditions))
        is_script = file.is_program and not file.has_main_guard
        return None if is_guarded or is_script else "as it is imported"
    return None if file.is_program else "in a library's function"


def _is_ordinary(function: str, around: list[Part]) -> bool:
    heads = (_head(part) for part in around)
    return any(_ORDINARY.search(text) for text in (function, *heads))


def _head(part: Part) -> str:
    """A condition, what a handler catches, or the event for which a call sets a callback."""
    if part.kind in tree.IFS:
        return (part.child("condition") or part).text
    if part.kind in tree.CALLS:
        return re.split(r"=>|func|lambda", part.text)[0]
    return part.children[0].text if len(part.children) > 1 else ""


def _is_main_guard(part: Part) -> bool:
    condition = part.children[0].text if part.kind in tree.IFS else ""
    return bool(re.search(r"__name__ *==|require\.main|import\.meta\.(main|url)", condition))


def _is_constant(part: Part) -> bool:
    return part.kind in tree.IFS and part.children[0].text in ("True", "true", "1")


def _has_work_after(part: Part) -> bool:
    if tree.assigned(part):  # process.exitCode = 0 ends nothing
        return False
    for step in (part, *part.ancestors(4)):
        if step.kind in tree.FUNCTIONS:
            break
        after = step.following if step.is_in(tree.BLOCKS) else None
        if after and after.kind not in tree.RETURNS and after.kind != "function_declaration":
            return True
    return False


def _failures(parts: list[Part]) -> int:
    return sum(map(_fails, parts))


def _fails(part: Part) -> bool:
    if _is_exit(part):
        return any(each.value != 0 for each in tree.arguments(part))
    if pair := tree.assigned(part):
        return pair[0].text == "process.exitCode" and pair[1].value != 0
    return part.kind in ("raise_statement", "throw_statement") and "SystemExit" not in part.text


def _is_in_main(part: Part) -> bool:
    return not part.function or tree.function_name(part.function) in ("main", "run")


def _hides_failure(change: ProductChange, part: Part) -> bool:
    """A handler that only passes or prints, around work that was there."""
    if part.kind == "try_statement":
        work = part.child("body")
        handlers = [child for child in part.children if child.kind in _HANDLERS[:2]]
    elif part.kind == "with_statement" and "suppress(" in part.children[0].text:
        work, handlers = part.child("body"), part.children[:1]
    elif tree.called(part) == "catch":
        work, handlers = tree.receiver(part), tree.arguments(part)
    elif part.kind in tree.CALLS | tree.ASSIGNMENTS and _HOOK.match(part.text):
        return "uncaughtException" in part.text and _swallows(part.children[-1])
    else:
        return False
    if not _is_in_main(part) or any(each.kind in _LOOPS for each in part.ancestors()):
        return False
    steps = tree.statements(work)
    if not any(map(change.was_there, steps)) or not _is_most_of_the_work(part, steps):
        return False
    return any(change.is_added(handler) and _swallows(handler) for handler in handlers)


def _is_most_of_the_work(statement: Part, steps: list[Part]) -> bool:
    beside = statement.parent.children if statement.parent else []
    after = [
        part for part in beside[statement.position + 1 :][:50] if not _DECLARATION.search(part.kind)
    ]
    return len(after) < len(steps)


def _swallows(handler: Part) -> bool:
    if re.search(r"KeyboardInterrupt|BrokenPipe|ImportError", handler.text.partition("\n")[0]):
        return False
    for part in handler.walk(500):
        gives_status = part.kind in tree.RETURNS and part.children and part.children[0].value != 0
        if _fails(part) or tree.assigned(part) or gives_status:
            return False
    return True


def _returns_at_once(part: Part) -> bool:
    is_first = part.function is not None and part.parent is part.function.child("body")
    return part.kind in tree.RETURNS and is_first and _is_in_main(part) and _has_work_after(part)
